"""The first half of deduplication: which texts must meet. Only numbers leave a partition.

Whether two texts are linked does not depend on the other texts, and linked texts share a key. So
a *group*, the texts that chains of shared keys connect, can be deduplicated alone, with the answer
that the whole corpus would give. A text that shares no key is kept, and never moves.
"""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from simkern._duplicates import banding_for
from simkern._engine.clusters import roots, unite
from simkern._engine.sketch import write_band_keys
from simkern.dask._shuffle import ROW_BITS, ROW_MASK, Records
from simkern.text._tokens import read_shingles

Ids: TypeAlias = NDArray[np.int64]

_WEIGHT_OF_A_TEXT = 64  # what it takes in memory besides its characters


@dataclass(frozen=True)
class Settings:
    """The arguments of `text.find_duplicates`."""

    threshold: float
    size: int
    unit: str
    recall: float
    seed: int
    linkage: str
    n_threads: int


@dataclass(frozen=True)
class Partition:
    number: int
    texts: list[str]

    def __sizeof__(self) -> int:
        some = self.texts[:: len(self.texts) // 256 + 1]
        return sum(map(sys.getsizeof, some)) * len(self.texts) // max(len(some), 1)


class Routes(NamedTuple):
    """Where a partition's texts go. Both have three rows: a block's address, an id, its group."""

    whole: Ids  # for the groups that fit in a block
    cut: Ids  # for the others


def read(texts: Iterable[str], number: int) -> Partition:
    return Partition(number, texts.tolist() if hasattr(texts, "tolist") else list(texts))


def sketch(settings: Settings, part: Partition) -> tuple[Records, NDArray[np.uint32]]:
    """(key, id) records, such that linked texts share a key; and the length of each text."""
    keys, ids, first = [], [], part.number << ROW_BITS
    banding = banding_for(settings.threshold, settings.recall)
    for batch in read_shingles(
        part.texts,
        f"partition {part.number} of texts",
        settings.n_threads,
        size=settings.size,
        unit=settings.unit,
        distinct=banding is None,
    ):
        sets, own = batch.sets, first + np.arange(len(batch.texts))
        sizes = sets.sizes
        if banding is None:  # similar sets share one of their least few members
            n_needed = sizes - (settings.threshold * sizes).astype(np.int64) + 1
            ends = (sets.offsets[:-1] + n_needed).repeat(sizes)
            leading = np.arange(len(sets.members)) < ends
            keys.append(sets.members[leading])
            ids.append(own.repeat(sizes)[leading])
        else:
            bands = np.empty((banding.n_bands, len(sets)), np.uint64)
            write_band_keys(sets, settings.seed, banding.depth, bands, settings.n_threads, False)
            keys.append(bands.compress(sizes > 0, axis=1).ravel())
            ids.append(np.tile(own[sizes > 0], banding.n_bands))
        ids.append(own[sizes == 0])  # texts without words share one key
        keys.append(np.zeros(len(ids[-1]), np.uint64))
        first += len(own)
    addresses = np.concatenate(keys).view(np.int64) & (2**63 - 1)
    lengths = np.fromiter(map(len, part.texts), np.uint32, len(part.texts))
    return Records(np.stack([addresses, np.concatenate(ids)])), lengths


def chain(buckets: Records) -> Records:
    """Edges that connect the texts of each key: fewer than the texts, however many share it."""
    keys, ids = buckets.numbers.take(np.argsort(buckets.numbers[0]), axis=1)
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    return thin(Records(np.stack([ids[repeats], ids[repeats + 1]])))


def thin(edges: Records) -> Records:
    """The fewest edges that connect the same texts."""
    members, heads = connect(edges.numbers)
    return Records(np.stack([members, heads]).compress(members != heads, axis=1))


def connect(edges: Ids) -> tuple[Ids, Ids]:
    """The ids in two rows of edges, rising, and the least that each is connected to."""
    ids, ends = np.unique(edges.ravel(), return_inverse=True)
    leaders = np.arange(len(ids), dtype=np.int64)
    unite(leaders, *ends.astype(np.int64, copy=False).reshape(2, -1))
    return ids, ids[roots(leaders, np.arange(len(ids), dtype=np.int64))]


def count_blocks(n_partitions: int) -> int:
    """For the groups that are cut. Each pair of blocks is a task, so there cannot be too many."""
    return min(n_partitions, 16 * math.isqrt(n_partitions))


def plan(edges: list[Records], lengths: list[NDArray[np.uint32]]) -> list[Routes]:
    """The one task that hears from all partitions. It packs the groups into even blocks."""
    members, groups = connect(np.hstack([records.numbers for records in edges]))
    bounds = np.searchsorted(members, np.arange(len(lengths) + 1, dtype=np.int64) << ROW_BITS)
    shares = [slice(*ends) for ends in pairwise(bounds)]
    weights = np.concatenate(
        [part[members[own] & ROW_MASK] for part, own in zip(lengths, shares, strict=True)]
    ) + np.int64(_WEIGHT_OF_A_TEXT)
    capacity = max(1, *(int(part.sum()) + _WEIGHT_OF_A_TEXT * len(part) for part in lengths))

    # Mixed, since a regular order could send many texts through one place of the shuffle.
    order = np.argsort(groups.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15), kind="stable")
    weights, firsts = weights[order], np.flatnonzero((members == groups)[order])
    totals, sizes = np.add.reduceat(weights, firsts), np.diff(firsts, append=len(order))
    is_large = totals > capacity
    blocks, is_cut = np.empty_like(members), np.empty(len(members), bool)
    is_cut[order] = in_large = is_large.repeat(sizes)
    blocks[order] = _pack(totals * ~is_large, len(lengths), 1).repeat(sizes)
    blocks[order[in_large]] = _pack(weights[in_large], count_blocks(len(lengths)), capacity)
    routes = np.stack([blocks << ROW_BITS, members, groups])
    return [
        Routes(*(routes[:, own].compress(is_cut[own] == cut, axis=1) for cut in (False, True)))
        for own in shares
    ]


def deal(part: Partition, routes: Routes, cut: bool) -> Records:
    numbers = routes.cut if cut else routes.whole
    return Records(numbers, [part.texts[row] for row in (numbers[1] & ROW_MASK).tolist()])


def _pack(weights: Ids, n_blocks: int, least_capacity: int) -> Ids:
    """A block for each weight, in order. A block's last may overfill it."""
    starts = np.cumsum(weights) - weights
    blocks: Ids = starts // max(least_capacity, weights.sum() // n_blocks + 1)
    return blocks
