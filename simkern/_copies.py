"""Setting copies of a set aside during a join, whose work would grow with their square."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.set_passes import fingerprints, require_sorted, take_sets
from simkern._engine.set_probe import PAIR, ListedProbe
from simkern._engine.sets import Sets
from simkern._row_arrays import offsets_of
from simkern._set_input import sample

_HARMLESS_COPIES = 8  # of the average set


class Groups(NamedTuple):
    """Distinct sets. Set g stands for the original ``rows[offsets[g]:offsets[g + 1]]``."""

    sets: Sets
    rows: NDArray[np.intp] | None = None  # None if each stands only for itself
    offsets: NDArray[np.intp] | None = None

    def among(self, live: NDArray[np.bool_]) -> "Groups":
        """The same groups, with the rows that are not `live` left out of any lists."""
        if self.rows is None or self.offsets is None:
            return self
        kept = live[self.rows]
        return Groups(self.sets, self.rows[kept], offsets_of(kept)[self.offsets])


def group_copies(sets: Sets, n_threads: int | None) -> Groups:
    """Group equal sets, whose members must rise, if there are enough of them to matter."""
    if not _has_many_copies(sets, n_threads):
        return Groups(sets)
    require_sorted(sets, n_threads)
    prints = fingerprints(sets, n_threads)
    _, firsts, inverse = np.unique(prints, return_index=True, return_inverse=True)
    leaders = np.arange(len(sets))
    later = np.flatnonzero(firsts[inverse] != leaders)
    probe = ListedProbe(sets, sets, later, firsts[inverse[later]], "jaccard", 1.0)
    equal = probe.pairs(n_threads, False)
    leaders[equal["left"]] = equal["right"]
    distinct, counts = np.unique(leaders, return_counts=True)
    return Groups(
        take_sets(sets, distinct, n_threads),
        np.argsort(leaders, kind="stable"),
        offsets_of(counts),
    )


def spread_pairs(pairs: NDArray[np.void], x: Groups, y: Groups) -> NDArray[np.void]:
    """Turn pairs of groups into the pairs of their rows."""
    for side, groups in (("left", x), ("right", y)):
        if groups.rows is not None and groups.offsets is not None:
            starts = groups.offsets[pairs[side]]
            counts = groups.offsets[pairs[side] + 1] - starts
            pairs = np.repeat(pairs, counts)
            shifts = np.repeat(starts - (np.cumsum(counts) - counts), counts)
            pairs[side] = groups.rows[shifts + np.arange(len(pairs))]
    return pairs


def spread_self_pairs(pairs: NDArray[np.void], groups: Groups, ordered: bool) -> NDArray[np.void]:
    """The same for a self-join, in which the copies of a set pair with each other too."""
    if groups.offsets is None:
        return pairs
    between = spread_pairs(pairs, groups, groups)
    copied = np.flatnonzero(np.diff(groups.offsets) > 1)
    within = np.empty(len(copied), PAIR)
    within["left"], within["right"], within["similarity"] = copied, copied, 1
    within = spread_pairs(within, groups, groups)
    if ordered:
        return np.concatenate([between, within.compress(within["left"] != within["right"])])
    left, right = between["left"], between["right"]
    left[:], right[:] = np.minimum(left, right), np.maximum(left, right)
    return np.concatenate([between, within.compress(within["left"] < within["right"])])


def _has_many_copies(sets: Sets, n_threads: int | None) -> bool:
    some = sample(sets, 2 * math.isqrt(len(sets)) + _HARMLESS_COPIES, n_threads)
    prints = np.sort(fingerprints(some, n_threads)[some.sizes > 0])
    n_equal_pairs = int((np.arange(len(prints)) - np.searchsorted(prints, prints)).sum())
    return 2 * n_equal_pairs * len(sets) > _HARMLESS_COPIES * len(some) ** 2
