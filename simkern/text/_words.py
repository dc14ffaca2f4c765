"""Batches of words joined into one sequence, for the jobs in which the order of words counts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.grams import Words
from simkern._row_arrays import offsets_of
from simkern.text._tokens import Tokens

MOST_WORDS = 2**31 - 2  # positions have 32 bits


class Located(NamedTuple):
    """Words and, still in their batches, the characters of its text that each comes from."""

    words: Words
    batch_offsets: NDArray[np.int64]
    starts: list[NDArray[np.int32]]
    ends: list[NDArray[np.int32]]

    def characters(
        self, start: NDArray[np.int64], end: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Turn ranges of words, each inside one text, into ranges of that text's characters."""
        order = np.argsort(start)
        edges = np.searchsorted(start[order], self.batch_offsets)
        first, last = np.empty_like(start), np.empty_like(end)
        for batch in np.flatnonzero(np.diff(edges)):
            rows, offset = order[edges[batch] : edges[batch + 1]], self.batch_offsets[batch]
            first[rows] = self.starts[batch][start[rows] - offset]
            last[rows] = self.ends[batch][end[rows] - 1 - offset]
        return first, last


def join_words(batches: Iterable[Tokens], name: str) -> Located:
    sizes, codes, starts, ends, n_words = [], [], [], [], 0
    for batch in batches:
        n_words += len(batch.hashes)
        if n_words > MOST_WORDS:
            raise ValueError(f"{name} hold more than {MOST_WORDS:,} words, the most for one index")
        sizes.append(np.diff(batch.offsets))
        codes.append(batch.hashes.astype(np.uint32))
        starts.append(batch.starts)
        ends.append(batch.ends)
    words = Words(offsets_of(np.concatenate(sizes)), codes)
    return Located(words, offsets_of(np.array([len(part) for part in codes])), starts, ends)
