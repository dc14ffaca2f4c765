"""Searching one unchanging state of a `TextIndex`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkern._engine.corpus import Corpus
from simkern._engine.rows import Rows
from simkern._engine.search import nearest
from simkern._engine.signals import SIGNALS, Blend
from simkern._engine.terms import Vocabulary, count_documents
from simkern._filters import NO_FILTER, as_filter
from simkern._metrics import as_metric
from simkern._neighbor_lists import merge_nearest
from simkern._segments import make_segment
from simkern.text._documents import Documents
from simkern.text._signals import Floats, as_degrees, joined_histories, on_sphere, saturated
from simkern.text._terms import count_terms, smooth_idf
from simkern.text._tokens import read_words

_K1, _B = 1.5, 0.75  # BM25's saturation and length normalisation
# A document that shares no word has the text score 0, and in a blend an infinite distance.
_LEAST_SCORE, _LARGEST_SCORE = 1e-30, 1e200


class Hits(NamedTuple):
    """Each query's documents, best first; a missing one is index -1 with score 0."""

    scores: NDArray[np.float64]
    indices: NDArray[np.int64]


class Queries(NamedTuple):
    text: Rows
    near: Floats | None
    history: Rows | None


class Ranker:
    """Weighs terms so that a text score is a dot product. It owns `vocabulary`."""

    def __init__(
        self, documents: Documents, vocabulary: Vocabulary, scoring: str, n_threads: int | None
    ) -> None:
        self.ids, counts, prominence, locations = documents
        self._vocabulary, self._is_cosine = vocabulary, scoring == "tfidf"
        n, frequencies = counts.n_texts, count_documents(counts.terms, len(vocabulary), n_threads)
        self.n_dead_words = len(vocabulary) - int(np.count_nonzero(frequencies))
        if self._is_cosine:
            self._query_factors = smooth_idf(frequencies, n) * (frequencies > 0)
            rows = counts.weighted(self._query_factors, n_threads, to_unit_length=True)
        else:
            self._query_factors = (frequencies > 0).astype(np.float64)
            idf = np.log1p((n - frequencies + 0.5) / (frequencies + 0.5))
            per_token = _K1 * _B * n / max(1, int(counts.counts.sum(dtype=np.int64)))
            rows = counts.weighted(idf, n_threads, fixed=_K1 * (1 - _B), per_token=per_token)
        self._metric = as_metric("negative_dot", None, None, len(vocabulary))
        self._segment = make_segment(self._metric, rows, self.ids)
        self._segment.corpus.method = "postings"  # few words mean many copies, which those skip
        self._segment.corpus.prepare(n_threads)
        self._prominence = None if prominence is None else saturated(prominence)
        self._places = None if locations is None else on_sphere(locations)

    def read(
        self,
        texts: Iterable[str],
        near: ArrayLike | None,
        history: Iterable[Any] | None,
        n_threads: int | None,
    ) -> Queries:
        if near is not None and self._places is None:
            raise ValueError("near was given, but the index has no locations")
        x = self._rows(texts, n_threads)
        return Queries(
            x,
            None if near is None else on_sphere(as_degrees(near, "near", len(x), shared=True)),
            None if history is None else self._rows(joined_histories(history, len(x)), n_threads),
        )

    def given(self, queries: Queries) -> list[str]:
        """The names of the signals that these queries have."""
        sources = queries.text, self._prominence, queries.near, queries.history
        return [name for name, source in zip(SIGNALS, sources, strict=True) if source is not None]

    def search(
        self,
        queries: Queries,
        k: int,
        weights: Mapping[str, float],
        allow: Any,
        n_threads: int | None,
        progress: bool = False,
    ) -> Hits:
        x = queries.text
        rule = NO_FILTER if allow is None else as_filter(allow, len(x), self.ids.n_rows)
        corpus, ids, allowed = rule.scope(self._segment, self._metric, len(x))
        active = {name: weights[name] for name in self.given(queries) if weights[name]}
        radius = -_LEAST_SCORE
        if active != {"text": 1}:
            subset = slice(None) if ids is self.ids else self.ids.find(ids.all())[1]
            corpus, radius = self._blend(corpus, subset, queries, active), _LARGEST_SCORE
        parts = nearest(
            corpus, x, k, allowed=allowed, radius=radius, n_threads=n_threads, progress=progress
        )
        distances, positions = merge_nearest(parts, len(x), k)
        return Hits(np.where(positions < 0, 0, 0 - distances), ids.at(positions))

    def signals(self, queries: Queries, rows: NDArray[np.int64], ids: NDArray[np.int64]) -> Floats:
        """The values of the `given` signals, in a row for each pair of a query and a document."""
        names = self.given(queries)
        blend = self._blend(self._segment.corpus, slice(None), queries, dict.fromkeys(names, 1))
        values = blend.signals(queries.text, rows, self.ids.find(ids)[1])
        return values[:, [SIGNALS.index(name) for name in names]]

    def _rows(self, texts: Iterable[str], n_threads: int | None) -> Rows:
        words = read_words(texts, "queries", n_threads)
        counts = count_terms(words, self._vocabulary, n_threads, learn=False)
        return counts.weighted(self._query_factors, n_threads, to_unit_length=self._is_cosine)

    def _blend(
        self, corpus: Corpus, subset: Any, queries: Queries, weights: Mapping[str, float]
    ) -> Blend:
        def of_documents(name: str, values: Floats | None) -> Floats | None:
            return values[..., subset] if values is not None and name in weights else None

        return Blend(
            corpus,
            len(queries.text),
            [weights.get(name, 0) for name in SIGNALS],
            of_documents("prominence", self._prominence),
            of_documents("location", self._places),
            queries.near if "location" in weights else None,
            queries.history if "history" in weights else None,
        )
