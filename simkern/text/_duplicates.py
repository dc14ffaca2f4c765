"""Near-duplicate texts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from simkern._bands import Banding
from simkern._duplicates import Links, banding_for, components, representatives
from simkern._engine.band_join import have_candidates
from simkern._engine.copying import concatenated
from simkern._engine.sets import Sets
from simkern._parameters import as_seed, as_share
from simkern._row_arrays import offsets_of
from simkern._scratch import join_in_file, spilling
from simkern._set_input import MAX_JOINED, joinable
from simkern._table import Table
from simkern.text._held import HeldTexts
from simkern.text._tokens import Tokens, read_shingles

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
        Read once. An iterator with more than 64 MB of texts is kept in temporary files.
    threshold : float, default 0.8
        Above 0 and at most 1.
    size, unit
        As for `shingles`.
    recall : float, default 0.99
        The least probability, over `seed`, with which a pair that reaches the threshold is found.
        With 1, every pair is.
    seed : int, default 0
        Chooses the hash functions of LSH.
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
    banding = banding_for(threshold, recall)
    read = partial(read_shingles, name="texts", n_threads=n_threads, size=size, unit=unit)

    # Most texts have no candidate, so only the others are shingled again, sorted and compared.
    with HeldTexts(texts) as held:
        batches = read(texts, progress=progress, distinct=False)
        rows, keys, wordless = _sketch(batches, held, banding, seed, n_threads)
        with spilling(held.spilled):
            sets = _join(read(held.select(rows), distinct=True), held.spilled, n_threads)
            found, alike = _LINKAGES[linkage](Links(sets, keys, threshold, n_threads))
        leaders, similarity = np.arange(held.count, dtype=np.int64), np.ones(held.count)
        leaders[rows], similarity[rows] = rows[found], alike
        first_seen: dict[str, int] = {}
        leaders[wordless] = list(map(first_seen.setdefault, held.select(wordless), wordless))
    return Duplicates(leaders == np.arange(held.count), leaders, similarity)


def _sketch(
    batches: Iterable[Tokens],
    held: HeldTexts,
    banding: Banding | None,
    seed: int,
    n_threads: int | None,
) -> tuple[NDArray[np.intp], NDArray[np.uint32] | None, NDArray[np.intp]]:
    """The texts that have a candidate, their band keys, and the texts without a word."""
    sizes, keys = [], []
    for batch in batches:
        held.add(batch.texts)
        if held.count > MAX_JOINED:
            raise ValueError(f"texts must be at most {MAX_JOINED:,} strings")
        sizes.append(batch.sets.sizes)
        if banding is not None:
            keys.append(banding.keys(batch.sets, seed, n_threads))
    n_shingles = np.concatenate(sizes)
    wordless = np.flatnonzero(n_shingles == 0)
    if banding is None:
        return np.flatnonzero(n_shingles), None, wordless
    keys = [np.concatenate(keys, axis=1)]
    rows = np.flatnonzero(have_candidates(offsets_of(n_shingles), keys[0], n_threads))
    return rows, keys[0].take(rows, axis=1), wordless


def _join(batches: Iterable[Tokens], in_file: bool, n_threads: int | None) -> Sets:
    sizes = []

    def members() -> Iterator[NDArray[np.uint64]]:
        for batch in batches:
            sizes.append(batch.sets.sizes)
            yield batch.hashes

    joined = (
        join_in_file(members(), np.uint64) if in_file else concatenated([*members()], n_threads)
    )
    return joinable(Sets(offsets_of(np.concatenate(sizes)), joined))
