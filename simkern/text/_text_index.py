"""Ranked search in texts that are kept, changed and stored."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkern._engine.tasks import count_workers
from simkern._engine.terms import Vocabulary
from simkern._ids import ID_LIMIT, IdsLike, assign_ids, remove_ids
from simkern._locks import Guarded
from simkern._parameters import as_integer
from simkern._storage import Contents, PathLike, read_file, write_file
from simkern.text._documents import Documents, describe, from_arrays, merged, to_arrays
from simkern.text._ranker import Hits, Ranker
from simkern.text._signals import as_weights
from simkern.text._terms import count_terms
from simkern.text._tokens import read_words

# BM25 scores are some twenty times as large as cosines.
_DEFAULT_WEIGHTS = {
    "tfidf": {"text": 1.0, "prominence": 0.1, "location": 0.2, "history": 0.2},
    "bm25": {"text": 1.0, "prominence": 2.0, "location": 4.0, "history": 0.2},
}


class TextIndex(Guarded):
    """A search engine: ranks texts by their words, prominence, location and a reader's history.

    Rankings are exact. Any number of threads may search; each search sees all of a change or none
    of it. A change alters the weight of every word, so the first search after any number of
    changes weighs the index anew, without tokenizing it again.

    Parameters
    ----------
    texts : iterable of str
        Read once, and not kept. Their ids count up from 0.
    scoring : {"tfidf", "bm25"}, default "tfidf"
        The cosine of scikit-learn's default TF-IDF, or Lucene's BM25 with k1 = 1.5 and b = 0.75.
    prominence : array-like of shape (n,), optional
        How important each text is, whatever the query: non-negative, such as `pagerank` gives.
    locations : array-like of shape (n, 2), optional
        Each text's (latitude, longitude) in degrees; NaN if unknown.
    n_threads, progress
        As for `shingles`.

    Attributes
    ----------
    weights_ : dict
        The weight of each signal: ``text``, ``prominence``, ``location`` and ``history``.

    Examples
    --------
    >>> TextIndex(["green tea", "black coffee", "tea for two"]).search("Tea?", k=3).indices
    array([ 0,  2, -1])
    """

    weights_: dict[str, float]
    _parts: list[Documents]
    _next_id: int
    _n_dead_words: int  # those that no text had when the index was last weighed
    _ranker: Ranker | None  # None after a change

    def __init__(
        self,
        texts: Iterable[str],
        *,
        scoring: str = "tfidf",
        prominence: ArrayLike | None = None,
        locations: ArrayLike | None = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self._start(scoring)
        self.add(
            texts,
            prominence=prominence,
            locations=locations,
            n_threads=n_threads,
            progress=progress,
        )
        self._current_ranker(n_threads)

    def search(
        self,
        queries: str | Iterable[str],
        k: int = 10,
        *,
        near: ArrayLike | None = None,
        history: Iterable[str] | Iterable[Iterable[str]] | None = None,
        weights: Mapping[str, float] | None = None,
        allow: Any = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> Hits:
        """The k best texts for each query, among those that share a word with it.

        The score is the weighted sum of the signals that were given:

        - ``text``: the TF-IDF cosine with the query, or BM25;
        - ``prominence``: p / (p + the median p);
        - ``location``: 1 / (1 + d / 50 km) at great-circle distance d, or 0 if unknown;
        - ``history``: the text score for the earlier queries, joined into one.

        Parameters
        ----------
        queries : str or iterable of str
            One string gives 1-D results.
        k : int, default 10
            The number of hits for each query.
        near : array-like of shape (2,) or (n_queries, 2), optional
            The reader's (latitude, longitude) in degrees; NaN if unknown.
        history : optional
            For each query, a list of the reader's earlier queries; for one string, just that list.
        weights : dict, optional
            Weights to use in place of those in `weights_`, by the signals' names.
        allow : array-like or sparse matrix, optional
            The texts that may be returned, as for `simkern.Index.search`.
        n_threads, progress
            As for `shingles`.

        Returns
        -------
        Hits
            ``scores`` and ``indices``, which are ids, best first and of two equals the earlier.
            Missing hits are id -1 with score 0.
        """
        k = as_integer(k, "k", least=1)
        chosen = self._weights() | ({} if weights is None else as_weights(weights))
        ranker = self._current_ranker(n_threads)
        if is_one := isinstance(queries, str):
            read = ranker.read([queries], near, None if history is None else [history], n_threads)
        else:
            read = ranker.read(queries, near, history, n_threads)
        hits = ranker.search(read, k, chosen, allow, n_threads, progress)
        return Hits(hits.scores[0], hits.indices[0]) if is_one else hits

    def fit_weights(
        self,
        queries: Iterable[str],
        relevant: Iterable[IdsLike],
        *,
        near: ArrayLike | None = None,
        history: Iterable[Iterable[str]] | None = None,
        n_threads: int | None = None,
    ) -> Self:
        """Learn `weights_` from judgments, and return the index. It needs scikit-learn.

        A logistic regression learns to put each query's relevant hits above its others. The
        weights are scaled so that the text's has size 1; a signal that is not given gets its
        default.

        Parameters
        ----------
        queries : iterable of str
        relevant : iterable of collections of int
            For each query, the ids of the relevant texts.
        near, history, n_threads
            As for `search`.
        """
        from simkern.text._learning import learn_weights

        ranker = self._current_ranker(n_threads)
        read = ranker.read(queries, near, history, n_threads)
        defaults = _DEFAULT_WEIGHTS[self._scoring]
        self.weights_ = learn_weights(ranker, read, relevant, defaults, n_threads)
        return self

    def add(
        self,
        texts: Iterable[str],
        *,
        prominence: ArrayLike | None = None,
        locations: ArrayLike | None = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> NDArray[np.int64]:
        """Add texts, and return their ids, which are never reused. If it raises, nothing is added.

        The parameters are the constructor's. Either all texts of an index have a `prominence` or
        none has. Without `locations`, theirs are unknown.
        """
        words = read_words(texts, "texts", n_threads, progress)
        with self._changing:
            vocabulary = self._pruned_vocabulary(n_threads)
            counts = count_terms(words, vocabulary, n_threads, learn=True)
            if vocabulary is not self._vocabulary:
                raise RuntimeError("the index was changed by the iterable of texts being added")
            ids, next_id = assign_ids(None, counts.n_texts, (), self._next_id)
            new = describe(ids, counts, prominence, locations)
            if self._parts and (prominence is None) != (self._parts[0].prominence is None):
                if len(self) and counts.n_texts:
                    raise ValueError("prominence must be given for all of an index's texts or none")
                if not counts.n_texts:
                    return ids.all()
                self._parts = []
            self._next_id, self._ranker = next_id, None
            self._parts.append(new)  # last, so that Ctrl-C or a fork finds the index in order
        return ids.all()

    def remove(self, ids: IdsLike) -> None:
        """Remove the texts with these ids. An unknown id raises ValueError and changes nothing."""
        with self._changing:
            remaining = remove_ids(ids, [part.ids for part in self._parts])
            parts = [p._replace(ids=left) for p, left in zip(self._parts, remaining, strict=True)]
            self._parts, self._ranker = parts, None

    def __len__(self) -> int:
        return sum(part.ids.n_live for part in self._parts)

    def __repr__(self) -> str:
        return f"<TextIndex: {len(self):,} texts, scoring {self._scoring!r}>"

    def save(self, path: PathLike) -> None:
        """Write the index to one file, which replaces any at `path` only once it is complete."""
        write_file(path, "TextIndex", Contents(*self.__getstate__()))

    @classmethod
    def load(cls, path: PathLike, *, n_threads: int | None = None) -> Self:
        """Read an index that `save` wrote; raise ValueError if the file is not a whole one."""
        count_workers(n_threads, 0)
        index = cls.__new__(cls)
        with read_file(path, "TextIndex") as contents:
            index._restore(contents, n_threads)
        return index

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        with self._changing:
            metadata = {
                "scoring": self._scoring,
                "weights": self._weights(),
                "next_id": self._next_id,
            }
            return metadata, to_arrays(merged(self._parts), self._vocabulary)

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, NDArray[Any]]]) -> None:
        self._restore(Contents(*state), None)

    def _start(self, scoring: str) -> None:
        if not isinstance(scoring, str) or scoring not in _DEFAULT_WEIGHTS:
            raise ValueError(f"scoring must be 'tfidf' or 'bm25', not {scoring!r}")
        self._scoring, self.weights_ = scoring, dict(_DEFAULT_WEIGHTS[scoring])
        self._vocabulary, self._n_dead_words, self._next_id = Vocabulary(), 0, 0
        self._parts, self._ranker = [], None
        self._guard_with(threading.RLock)

    def _restore(self, contents: Contents, n_threads: int | None) -> None:
        metadata, arrays = contents
        self._start(metadata["scoring"])
        self.weights_ |= as_weights(metadata["weights"])
        documents, self._vocabulary = from_arrays(arrays, n_threads)
        self._parts, least = [documents], documents.ids.highest + 1
        self._next_id = as_integer(metadata["next_id"], "next_id", least=least, most=ID_LIMIT)
        self._current_ranker(n_threads)

    def _pruned_vocabulary(self, n_threads: int | None) -> Vocabulary:
        """Forget the words of removed texts once they are the majority."""
        if 2 * self._n_dead_words > len(self._vocabulary):
            arrays = to_arrays(merged(self._parts), self._vocabulary)
            documents, vocabulary = from_arrays(arrays, n_threads)
            self._parts, self._vocabulary, self._n_dead_words = [documents], vocabulary, 0
        return self._vocabulary

    def _weights(self) -> dict[str, float]:
        """`weights_`, which users may assign to."""
        return _DEFAULT_WEIGHTS[self._scoring] | as_weights(self.weights_)

    def _current_ranker(self, n_threads: int | None) -> Ranker:
        if (ranker := self._ranker) is not None:
            return ranker
        with self._changing:
            if self._ranker is None:
                self._parts = [merged(self._parts)]
                vocabulary = self._vocabulary.copy()
                self._ranker = Ranker(self._parts[0], vocabulary, self._scoring, n_threads)
                self._n_dead_words = self._ranker.n_dead_words
            return self._ranker
