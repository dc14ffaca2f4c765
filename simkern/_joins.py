"""The exact join and the LSH join, and the choice between them.

Sets here have strictly rising members, and ``x=None`` joins y with itself. An unread matrix is
sampled and counted unchecked, and raises `UnmetConditions` before any pair is verified. Costs are
modelled nanoseconds, never measured ones, so the choice is the same on every machine.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from simkern._bands import Banding, bandings
from simkern._copies import group_copies, spread_pairs, spread_self_pairs
from simkern._engine.band_join import BandTable, self_probe
from simkern._engine.prefix_join import PrefixIndex, PrefixProbe
from simkern._engine.prefixes import Frequencies
from simkern._engine.set_passes import require_sorted
from simkern._engine.set_probe import Probe
from simkern._engine.sets import Sets
from simkern._set_input import sample

_MOST_SLOTS = 1024
_COST_OF_CHOOSING = 200_000


@dataclass
class Join:
    x: Sets | None
    y: Sets
    metric: str
    threshold: float
    n_threads: int | None

    def probe(self, banding: Banding | None, seed: int) -> Probe:
        """The LSH join with these bands or, without any, the exact join."""
        return self._probe(self.x, self.y, banding, seed)

    def cheapest(self, options: list[Banding]) -> Banding | None:
        """The one of `options` that costs least; None if the exact join costs less still."""
        n_pairs = len(self.y) * len(self.y if self.x is None else self.x)
        exact_cost = self._fixed_cost(None)
        if not options or n_pairs == 0 or exact_cost + n_pairs < _COST_OF_CHOOSING:
            return None

        # The rest of the cost grows with the number of pairs, of which a sample has enough.
        size = 3 * math.isqrt(len(self.y) + len(self.x or ()))
        x = None if self.x is None else sample(self.x, size, self.n_threads)
        y = sample(self.y, size, self.n_threads)
        scale = n_pairs / (len(y) * len(y if x is None else x))
        fixed_costs = {None: exact_cost} | {option: self._fixed_cost(option) for option in options}
        best, least = None, math.inf
        for option in sorted(fixed_costs, key=fixed_costs.__getitem__):
            if fixed_costs[option] >= least:
                break
            # Its own seed: recall is promised over the caller's, so the choice must not use it.
            probe = self._probe(x, y, option, 0x5EED)
            cost = fixed_costs[option] + scale * probe.cost(self.n_threads)
            if cost < least:
                best, least = option, cost
        return best

    @cached_property
    def _frequencies(self) -> Frequencies:
        return Frequencies(self.y)

    def _probe(self, x: Sets | None, y: Sets, banding: Banding | None, seed: int) -> Probe:
        metric, threshold, n_threads = self.metric, self.threshold, self.n_threads
        if banding is None:
            for sets in [y] if x is None or x is y else [x, y]:
                require_sorted(sets, n_threads)
            index = PrefixIndex(y, self._frequencies, metric, threshold, x is None, n_threads)
            return PrefixProbe(x, index, n_threads)
        if x is None:
            return self_probe(y, banding.keys(y, seed, n_threads), metric, threshold, n_threads)
        table = BandTable(y, banding.keys(y, seed, n_threads), n_threads)
        return table.probe(x, banding.keys(x, seed, n_threads), metric, threshold)

    def _fixed_cost(self, banding: Banding | None) -> float:
        """What a join costs even if it meets no candidate."""
        sides = [sets for sets in (self.x, self.y) if sets is not None]
        n_sets, n_members = sum(map(len, sides)), sum(len(sets.members) for sets in sides)
        if banding is None:
            return exact_join_cost(n_sets, n_members, self.threshold)
        n_open = banding.n_slots * math.exp(-n_members / max(1, n_sets) / banding.n_slots)
        per_set = 0.6 * banding.n_slots + 10 * banding.n_bands
        return n_sets * per_set + n_members * (1.2 + 0.025 * n_open)


def find_pairs(join: Join, options: list[Banding], seed: int, progress: bool) -> NDArray[np.void]:
    """`PAIR` records in no order, by the exact join or by whichever of `options` is cheaper."""
    right = group_copies(join.y, join.n_threads)
    left = right if join.x is None or join.x is join.y else group_copies(join.x, join.n_threads)
    distinct = replace(join, x=None if join.x is None else left.sets, y=right.sets)
    pairs = distinct.probe(distinct.cheapest(options), seed).pairs(join.n_threads, progress)
    if join.x is None:
        return spread_self_pairs(pairs, right, ordered=join.metric == "containment")
    return spread_pairs(pairs, left, right)


def exact_join_cost(n_sets: int, n_members: int, threshold: float) -> float:
    return 80 * n_sets + (6 + 35 * (1 - threshold)) * n_members


def bandings_worth_trying(metric: str, threshold: float, recall: float) -> list[Banding]:
    """A few bandings of clearly different costs, leaving out those too shallow to filter."""
    # The least Jaccard similarity of a pair, which has one set inside the other.
    jaccard = {"jaccard": threshold, "cosine": threshold**2, "containment": 0}[metric]
    options = list(bandings(jaccard, recall, _MOST_SLOTS))
    kept: list[Banding] = []
    for option in options:
        if jaccard**option.depth <= 0.5 and (not kept or option.n_slots > 1.5 * kept[-1].n_slots):
            kept.append(option)
    return kept or options[-1:]
