"""Groups of near-duplicate sets, without listing the pairs inside a large group.

Two sets are *linked* if they reach the threshold and, under LSH, agree in some band. The bands
depend on the threshold and the recall alone, so whether a pair is linked does not depend on the
other sets, nor on how the work is divided. Rows with few links are joined at once; *crowded*
ones, whose links would grow with their square, are halved until most links can be skipped.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from simkern._bands import Banding, bandings, share_a_band
from simkern._copies import group_copies
from simkern._engine.band_join import BandTable, self_probe
from simkern._engine.clusters import follow_earliest, roots, unite
from simkern._engine.pair_order import order_pairs
from simkern._engine.set_passes import take_sets
from simkern._engine.set_probe import ListedProbe
from simkern._engine.sets import Sets
from simkern._joins import Join, exact_join_cost
from simkern._table import Pairs

Positions: TypeAlias = NDArray[np.int64]
# Each row's representative, and its similarity to that.
Assignment: TypeAlias = tuple[Positions, NDArray[np.float64]]

_USUAL_SLOTS, _MOST_SLOTS = 128, 1024
_HARMLESS_LINKS = 16  # of the average row
_MANY_LINKS = 2**20  # beyond which their memory counts too, and a quarter as many are harmless
_FEW_ROWS = 256  # all of whose pairs are cheaper to list than to avoid


def banding_for(threshold: float, recall: float) -> Banding | None:
    """The deepest bands of the usual size, else the smallest; None for the exact join."""
    options = list(bandings(threshold, recall, _MOST_SLOTS))
    usual = [option for option in options if option.n_slots <= _USUAL_SLOTS]
    return usual[-1] if usual else next(iter(options), None)


@dataclass
class Links:
    """Finds the links among some of `sets`, whose members strictly rise."""

    sets: Sets
    keys: NDArray[np.uint32] | None  # of their bands, in C order; None for the exact join
    threshold: float
    n_threads: int | None

    def find(self, left: Positions, right: Positions | None = None) -> Pairs:
        """The links within `left` or from there to `right`, in the order of `left`."""
        indexed = left if right is None else right
        x, y = None if right is None else self._take(left), self._take(indexed)
        pairs = self._by_bands(x, left, y, indexed)
        exact = pairs is None
        if pairs is None:
            probe = Join(x, y, "jaccard", self.threshold, self.n_threads).probe(None, 0)
            pairs = probe.pairs(self.n_threads, False)
        first, second, similarity = order_pairs(pairs, self.n_threads)
        first, second = left[first], indexed[second]
        if not exact or self.keys is None:
            return Pairs(first, second, similarity)
        agree = share_a_band(self.keys, first, self.keys, second)
        return Pairs(first[agree], second[agree], similarity[agree])

    def are_crowded(self, left: Positions, right: Positions | None = None) -> bool:
        """Whether `find` would list many links for each row, to judge by a sample."""
        sides = [left] if right is None else [left, right]
        n_rows = sum(map(len, sides))
        if n_rows <= _FEW_ROWS or min(map(len, sides)) <= _HARMLESS_LINKS:
            return False
        # At random, since evenly spaced rows would miss the groups that stand together.
        choose, size = np.random.default_rng(0).choice, math.isqrt(n_rows)
        samples = [choose(rows, min(size, len(rows)), replace=False) for rows in sides]
        scale = len(left) * len(sides[-1]) / (len(samples[0]) * len(samples[-1]))
        n_links, harmless = len(self.find(*samples)) * scale, _HARMLESS_LINKS * n_rows
        return n_links > (harmless / 4 if n_links > _MANY_LINKS else harmless)

    def _by_bands(
        self, x: Sets | None, x_rows: Positions, y: Sets, y_rows: Positions
    ) -> NDArray[np.void] | None:
        """None if the exact join is quicker, as it is for texts that are mostly one template."""
        if self.keys is None:
            return None
        keys = self.keys if y is self.sets else self.keys.take(y_rows, axis=1)
        if x is None:
            probe = self_probe(y, keys, "jaccard", self.threshold, self.n_threads)
        else:
            table = BandTable(y, keys, self.n_threads)
            probe = table.probe(x, self.keys.take(x_rows, axis=1), "jaccard", self.threshold)
        sides = [y] if x is None else [x, y]
        budget = sum(exact_join_cost(len(s), len(s.members), self.threshold) for s in sides)
        return probe.pairs_within(budget, self.n_threads, False)

    def _take(self, rows: Positions) -> Sets:
        if len(rows) == len(self.sets) and (rows[1:] > rows[:-1]).all():
            return self.sets
        return take_sets(self.sets, rows, self.n_threads)


def representatives(links: Links) -> Assignment:
    """Taken in order, a row follows the earliest kept row that it is linked to, or is kept."""
    rows = np.arange(len(links.sets), dtype=np.int64)
    leaders, similarity = rows.copy(), np.ones(len(rows))

    def follow(pairs: Pairs) -> None:
        used = follow_earliest(leaders, pairs.left, pairs.right)
        similarity[pairs.right[used]] = pairs.similarity[used]

    def kept(rows: Positions) -> Positions:
        return rows.compress(leaders[rows] == rows)

    def settle(rows: Positions) -> None:
        if links.are_crowded(rows):
            earlier, later = np.array_split(rows, 2)
            settle(earlier)
            follow(links.find(kept(earlier), later))
            settle(kept(later))
        else:
            follow(links.find(rows))

    settle(rows)
    return leaders, similarity


def components(links: Links) -> Assignment:
    """Each row follows the earliest that any chain of links leads to."""
    sets, n_threads = links.sets, links.n_threads
    rows = np.arange(len(sets), dtype=np.int64)
    leaders, distinct = rows.copy(), rows
    if links.are_crowded(rows):
        leaders = representatives(links)[0]
        # Equal sets have equal representatives and equal links, so one can stand for all.
        _, order, offsets = group_copies(sets, n_threads)
        if order is not None and offsets is not None:
            distinct = order[offsets[:-1]]
        # Side by side, the rows of a large group fill whole halves, which need no join.
        distinct = distinct[np.argsort(leaders[distinct], kind="stable")]

    def connect(*sides: Positions) -> None:
        groups = roots(leaders, np.concatenate(sides))
        if (groups == groups[:1]).all():
            return
        if not links.are_crowded(*sides):
            pairs = links.find(*sides)
            unite(leaders, pairs.left, pairs.right)
        elif len(sides) == 1:
            first, second = np.array_split(sides[0], 2)
            connect(first)
            connect(second)
            connect(first, second)
        else:
            smaller, larger = sorted(sides, key=len)
            for half in np.array_split(larger, 2):
                connect(smaller, half)

    connect(distinct)
    leaders = roots(leaders, rows)
    similarity = (leaders == rows).astype(np.float64)
    followers = np.flatnonzero(leaders != rows)
    overlapping = ListedProbe(sets, sets, followers, leaders[followers], "jaccard", 1e-300)
    pairs = overlapping.pairs(n_threads, False)
    similarity[pairs["left"]] = pairs["similarity"]
    return leaders, similarity
