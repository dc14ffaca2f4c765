"""Cutting signatures into bands, so that a pair is found with a promised probability."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.sets import Sets
from simkern._engine.sketch import write_band_keys

_MOST_DEPTH = 32


class Banding(NamedTuple):
    """Two sets are candidates if, in some band, all `depth` slots of their signatures agree."""

    n_bands: int
    depth: int

    @property
    def n_slots(self) -> int:
        return self.n_bands * self.depth

    def keys(
        self, sets: Sets, seed: int, n_threads: int | None, progress: bool = False
    ) -> NDArray[np.uint32]:
        """A row for each band and a column for each set."""
        keys = np.empty((self.n_bands, len(sets)), np.uint32)
        write_band_keys(sets, seed, self.depth, keys, n_threads, progress)
        return keys


def bandings(jaccard: float, recall: float, most_slots: int) -> Iterator[Banding]:
    """The ways to find a pair of this Jaccard similarity with probability `recall`.

    Each is deeper than the last: it costs more, and lets fewer dissimilar sets through.

    Independent slots would miss a pair with probability ``(1 - jaccard**depth) ** n_bands``. But
    two slots that members fall in cannot share a winner, which gives them a correlation of down
    to -0.41 / n_slots. To first order that raises the miss rate by at most a tenth, so aiming at
    half the permitted rate is ample.
    """
    if jaccard == 1:  # equal sets agree in every slot
        yield Banding(1, 4 * _MOST_DEPTH)
        return
    for depth in range(1, _MOST_DEPTH + 1):
        per_band = -math.log1p(-(jaccard**depth))
        needed = -math.log((1 - recall) / 2) if recall < 1 else math.inf
        if needed > most_slots // depth * per_band:
            return
        yield Banding(math.ceil(needed / per_band), depth)


def share_a_band(
    x_keys: NDArray[np.uint32], left: NDArray[Any], y_keys: NDArray[np.uint32], right: NDArray[Any]
) -> NDArray[np.bool_]:
    """Which pairs of sets LSH would have found: those with the same key in some band."""
    shared, unmatched = np.ones(len(left), bool), np.arange(len(left))
    for ours, theirs in zip(x_keys, y_keys, strict=True):
        unmatched = unmatched[ours[left[unmatched]] != theirs[right[unmatched]]]
    shared[unmatched] = False
    return shared
