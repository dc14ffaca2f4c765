"""The results of searches, and how those of several parts of Y become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    parts: Sequence[tuple[Distances, Indices]], n_queries: int, k: int, *, by_part: bool = False
) -> Neighbors:
    """Ties go to the lower index or, with `by_part`, keep the order of the parts."""
    if not parts:
        return Neighbors(np.full((n_queries, k), np.inf), np.full((n_queries, k), -1, np.int64))
    if len(parts) == 1:
        return Neighbors(*parts[0])
    distances, positions = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    # As unsigned, -1 follows every real position, that of a row at an infinite distance too.
    order = np.lexsort((positions < 0 if by_part else positions.view(np.uint64), distances))[:, :k]
    rows = np.arange(n_queries)[:, None]
    return Neighbors(distances[rows, order], positions[rows, order])


def merge_within(
    parts: Sequence[tuple[Distances, Indices, Indices]], n_queries: int, *, by_part: bool = False
) -> RadiusNeighbors:
    if not parts:
        return RadiusNeighbors(
            np.empty(0), np.empty(0, np.int64), np.zeros(n_queries + 1, np.int64)
        )
    if len(parts) == 1:
        return RadiusNeighbors(*parts[0])
    distances, positions, offsets = zip(*parts, strict=True)
    queries = np.concatenate([np.repeat(np.arange(n_queries), np.diff(ends)) for ends in offsets])
    all_distances, all_positions = np.concatenate(distances), np.concatenate(positions)
    # Complex numbers sort by one part and then the other, and a stable sort merges sorted runs.
    keys = all_distances if by_part else all_distances + 1j * all_positions
    order = np.argsort(keys, kind="stable")
    order = order[np.argsort(queries.astype(np.min_scalar_type(n_queries))[order], kind="stable")]
    return RadiusNeighbors(all_distances[order], all_positions[order], np.sum(offsets, axis=0))
