"""The results of searches, and how those of several parts of Y become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.merging import merge_lists

Distances = NDArray[np.float64]
Indices = NDArray[np.int64]


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first; a missing one is index -1 at distance inf."""

    distances: Distances
    indices: Indices


class RadiusNeighbors(NamedTuple):
    """Query i's neighbours, nearest first, are at ``[offsets[i]:offsets[i + 1]]``."""

    distances: Distances
    indices: Indices
    offsets: Indices


def merge_nearest(
    parts: Sequence[tuple[Distances, Indices]],
    n_queries: int,
    k: int,
    n_threads: int | None = 1,
    *,
    by_part: bool = False,
) -> Neighbors:
    """Ties go to the lower index or, with `by_part`, keep the order of the parts."""
    if not parts:
        return Neighbors(np.full((n_queries, k), np.inf), np.full((n_queries, k), -1, np.int64))
    if len(parts) == 1:
        return tuple.__new__(Neighbors, parts[0])  # in half the time of the constructor
    shape = n_queries, min(k, sum(distances.shape[1] for distances, _ in parts))
    merged = np.empty(shape), np.empty(shape, np.int64)
    merge_lists(parts, merged, n_queries, by_part, n_threads)
    return Neighbors(*merged)


def merge_within(
    parts: Sequence[tuple[Distances, Indices, Indices]],
    n_queries: int,
    n_threads: int | None = 1,
    *,
    by_part: bool = False,
) -> RadiusNeighbors:
    if not parts:
        return RadiusNeighbors(
            np.empty(0), np.empty(0, np.int64), np.zeros(n_queries + 1, np.int64)
        )
    if len(parts) == 1:
        return RadiusNeighbors(*parts[0])
    offsets = np.sum([part[2] for part in parts], axis=0)
    merged = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64), offsets
    merge_lists(parts, merged, n_queries, by_part, n_threads)
    return RadiusNeighbors(*merged)
