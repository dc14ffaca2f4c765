"""Fuzzy matching of short strings."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern._engine.corpus import Corpus
from simkern._engine.matches import list_pairs
from simkern._engine.search import nearest
from simkern._engine.terms import Vocabulary, count_documents
from simkern._metrics import as_metric
from simkern._neighbor_lists import merge_nearest
from simkern._parameters import as_integer, as_number
from simkern._table import Pairs
from simkern.text._terms import Counts, count_terms, smooth_idf
from simkern.text._tokens import read_shingles

# With a larger k, texts start with a few places for matches, and those that fill them all are
# searched again with more. So memory follows the result, and not k or the number of close pairs.
_MOST_PLACES = 256
_FIRST_PLACES, _GROWTH = 32, 8


def match(
    texts: Iterable[str],
    choices: Iterable[str] | None = None,
    *,
    k: int = 1,
    threshold: float = 0.0,
    size: int = 3,
    unit: str = "char",
    n_threads: int | None = None,
    progress: bool = False,
) -> Pairs:
    """Find each text's most similar choices, by the TF-IDF cosine of their shingles.

    The search is exact. Shingles are weighted by how rare they are among the choices, so a text's
    matches do not depend on the other texts.

    Parameters
    ----------
    texts : iterable of str
    choices : iterable of str, optional
        By default each text is matched with the other texts.
    k : int, default 1
        The most matches for a text.
    threshold : float, default 0.0
        The least similarity, from 0 to 1. Texts that share no shingle never match.
    size, unit, n_threads, progress
        As for `shingles`.

    Returns
    -------
    table
        Columns ``left`` (a position in `texts`), ``right`` (one in `choices`) and ``similarity``,
        in the order of the texts. A text's best match comes first, and the earlier of two equals.

    Examples
    --------
    >>> match(["Semens AG", "???", "NOKIA"], ["Nokia", "Siemens AG"]).right
    array([1, 0])
    """
    k, threshold = as_integer(k, "k", least=1), as_number(threshold, "threshold", least=0)
    if threshold > 1:
        raise ValueError(f"threshold must be at most 1, not {threshold:g}")
    vocabulary = Vocabulary()

    def count(strings: Iterable[str], name: str) -> Counts:
        batches = read_shingles(strings, name, n_threads, size=size, unit=unit, distinct=False)
        return count_terms(batches, vocabulary, n_threads, learn=True)

    # A shingle that no choice has is learnt too: it must still count against a match.
    left = count(texts, "texts")
    right = left if choices is None or choices is texts else count(choices, "choices")
    idf = smooth_idf(count_documents(right.terms, len(vocabulary), n_threads), right.n_texts)
    y = right.weighted(idf, n_threads)
    x = y if left is right else left.weighted(idf, n_threads)

    corpus = Corpus(as_metric("cosine", None, None, len(idf)), y, len(x))
    corpus.method = "postings"  # few shingles mean many copies, which those skip
    alone, k = choices is None, max(1, min(k, len(y)))
    # A radius of about 1 would make a candidate of every choice that shares nothing.
    radius = 1 - threshold + 1e-15 if threshold > 1e-9 else np.inf
    rows, places = np.arange(len(x), dtype=np.int64), k if k <= _MOST_PLACES else _FIRST_PLACES
    rounds: list[tuple[NDArray[Any], ...]] = []
    while True:
        skip_self = alone and not rounds  # the engine can only do so while it has all the texts
        parts = nearest(
            corpus,
            x,
            places,
            radius=radius,
            self_search=skip_self,
            n_threads=n_threads,
            progress=progress,
        )
        distances, found = merge_nearest(parts, len(x), places)
        similarity = np.subtract(1, distances, out=distances)
        good = similarity >= threshold if threshold else similarity > 0
        unfinished = good[:, -1] & (places < k + (alone and not skip_self))
        good[unfinished] = False
        if alone and not skip_self:
            good &= found != rows[:, None]
            good[:, -1] &= good[:, :-1].sum(axis=1) < k
        rounds.append(list_pairs(good, rows, found, similarity, n_threads))
        if not unfinished.any():
            return _in_order(rounds)
        rows, left = rows[unfinished], left.where(unfinished)
        x, places = left.weighted(idf, n_threads), min(_GROWTH * places, k + alone)


def _in_order(rounds: list[tuple[NDArray[Any], ...]]) -> Pairs:
    if len(rounds) == 1:
        return Pairs(*rounds[0])
    left, right, similarity = map(np.concatenate, zip(*rounds, strict=True))
    order = np.argsort(left, kind="stable")
    return Pairs(left[order], right[order], similarity[order])
