"""Near-duplicate texts."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simkern._duplicates import Links, components, representatives
from simkern._minhash import as_seed
from simkern._set_input import concatenate, joinable
from simkern._similar_pairs import as_share
from simkern._table import Table
from simkern.text._tokens import read_shingles

_LINKAGES = {"representative": representatives, "connected": components}


@dataclass(frozen=True, eq=False, repr=False)
class Duplicates(Table):
    """For each text: whether to keep it, the kept text that stands for it, and how similar."""

    keep: NDArray[np.bool_]
    representative: NDArray[np.int64]
    similarity: NDArray[np.float64]


def find_duplicates(
    texts: Iterable[str],
    threshold: float = 0.8,
    *,
    size: int = 5,
    unit: str = "word",
    recall: float = 0.99,
    seed: int = 0,
    linkage: str = "representative",
    n_threads: int | None = None,
    progress: bool = False,
) -> Duplicates:
    """Choose the texts to keep so that near-duplicates are gone.

    Similarity is the exact Jaccard similarity of two texts' `shingles`. Texts without any word
    match only identical strings.

    Parameters
    ----------
    texts : iterable of str
        Read once.
    threshold : float, default 0.8
        Above 0 and at most 1.
    size, unit
        As for `shingles`.
    recall : float, default 0.99
        The least probability, over `seed`, with which a pair that reaches the threshold is found.
        With 1, every pair is.
    seed : int, default 0
    linkage : {"representative", "connected"}, default "representative"
        By default texts are taken in order, and one is dropped only if an earlier kept text
        reaches the threshold with it. ``"connected"`` keeps the first text of each connected
        component, so a chain of small changes can drop a text that is unlike any kept one.
    n_threads, progress
        As for `shingles`.

    Returns
    -------
    table
        A row for each text: ``keep``; ``representative``, the position of the earliest kept text
        found for it, or its own; and its ``similarity`` to that text.

    Examples
    --------
    >>> find_duplicates(["Oak", "elm", "oak!"])
    Duplicates: 3 rows
     keep  representative  similarity
     True               0           1
     True               1           1
    False               0           1
    """
    threshold, recall = as_share(threshold, "threshold"), as_share(recall, "recall")
    seed = as_seed(seed)
    if not isinstance(linkage, str) or linkage not in _LINKAGES:
        raise ValueError(f"linkage must be 'representative' or 'connected', not {linkage!r}")

    parts, n_texts = [], 0
    first_seen: dict[str, int] = {}
    wordless, originals = [], []
    for batch in read_shingles(
        texts, "texts", n_threads, progress, size=size, unit=unit, distinct=True
    ):
        parts.append(batch.sets)
        for row in np.flatnonzero(batch.sets.sizes == 0).tolist():
            wordless.append(n_texts + row)
            originals.append(first_seen.setdefault(batch.texts[row], n_texts + row))
        n_texts += len(batch.texts)
    sets = joinable(concatenate(parts))
    parts.clear()

    leaders, similarity = _LINKAGES[linkage](Links(sets, threshold, recall, seed, n_threads))
    leaders[wordless] = originals
    return Duplicates(leaders == np.arange(n_texts), leaders, similarity)
