"""The parts of an `LSHIndex`. None changes once built, so a query needs no lock."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._bands import Banding, share_a_band
from simkern._copies import Groups, group_copies, spread_pairs
from simkern._engine.band_join import BandTable
from simkern._engine.prefix_join import PrefixIndex, PrefixProbe
from simkern._engine.prefixes import Frequencies
from simkern._engine.set_passes import take_sets
from simkern._engine.sets import Sets
from simkern._ids import Ids, present_ids
from simkern._joins import Join, exact_join_cost, find_pairs
from simkern._set_input import concatenate

Keys = NDArray[np.uint32]

_GROWTH = 4  # a segment is at least so many times as large as the next
_SMALL = 2**14  # members and keys that cost less to copy than a segment costs a query
_LEAST_LIVE = 0.75  # which keeps the tables within 16 bytes for each live set and band


class Scheme(NamedTuple):
    threshold: float
    banding: Banding | None  # None where LSH cannot deliver
    seed: int

    def keys(self, sets: Sets, n_threads: int | None, progress: bool = False) -> Keys:
        if self.banding is None:
            return np.empty((0, len(sets)), np.uint32)
        return self.banding.keys(sets, self.seed, n_threads, progress)


class _Bands(NamedTuple):
    scheme: Scheme
    banding: Banding
    table: BandTable
    live: NDArray[np.bool_] | None = None

    def among(self, live: NDArray[np.bool_]) -> "_Bands":
        return self._replace(live=live)

    def pairs(self, x: Sets, keys: Keys, n_threads: int | None, progress: bool) -> NDArray[np.void]:
        y, threshold = self.table.sets, self.scheme.threshold
        budget = 1e6 + exact_join_cost(len(x) + len(y), len(x.members) + len(y.members), threshold)
        probe = self.table.probe(x, keys, "jaccard", threshold)
        if (pairs := probe.pairs_within(budget, n_threads, progress)) is not None:
            return pairs

        # The buckets are crowded with copies, or with sets that have only boilerplate in common.
        # A join can deal with both. It must not find more, or answers would depend on batching.
        rows = None if self.live is None else np.flatnonzero(self.live)
        y = y if rows is None else take_sets(y, rows, n_threads)
        join = Join(x, y, "jaccard", threshold, n_threads)
        pairs = find_pairs(join, [self.banding], self.scheme.seed, progress)
        if rows is not None:
            pairs["right"] = rows[pairs["right"]]
        return pairs.compress(share_a_band(keys, pairs["left"], self.table.keys, pairs["right"]))


class _Prefixes(NamedTuple):
    groups: Groups
    postings: PrefixIndex

    def among(self, live: NDArray[np.bool_]) -> "_Prefixes":
        return self._replace(groups=self.groups.among(live))

    def pairs(self, x: Sets, keys: Keys, n_threads: int | None, progress: bool) -> NDArray[np.void]:
        left = group_copies(x, n_threads)
        pairs = PrefixProbe(left.sets, self.postings, n_threads).pairs(n_threads, progress)
        return spread_pairs(pairs, left, self.groups)


@dataclass(frozen=True)
class Segment:
    """Sets, some perhaps removed, with their band keys and the means to find them."""

    ids: Ids
    sets: Sets
    keys: Keys
    finder: _Bands | _Prefixes

    @staticmethod
    def of(scheme: Scheme, ids: Ids, sets: Sets, keys: Keys, n_threads: int | None) -> "Segment":
        if scheme.banding is not None:
            table = BandTable(sets, keys, n_threads)
            return Segment(ids, sets, keys, _Bands(scheme, scheme.banding, table))
        groups = group_copies(sets, n_threads)
        postings = PrefixIndex(
            groups.sets, Frequencies(groups.sets), "jaccard", scheme.threshold, False, n_threads
        )
        return Segment(ids, sets, keys, _Prefixes(groups, postings))

    @property
    def weight(self) -> int:
        return _weight(self.sets, self.keys)

    def among(self, ids: Ids) -> "Segment":
        """With fewer live ids. The finder may still return the others, but not masses of copies."""
        if ids is self.ids or ids.live is None:
            return self
        return replace(self, ids=ids, finder=self.finder.among(ids.live))

    def live_sets(self, n_threads: int | None) -> Sets:
        if self.ids.live is None:
            return self.sets
        return take_sets(self.sets, np.flatnonzero(self.ids.live), n_threads)


def after_adding(
    scheme: Scheme, segments: list[Segment], ids: Ids, sets: Sets, keys: Keys, n_threads: int | None
) -> list[Segment]:
    """Merge the new sets with the small segments at the end, so that segments stay few."""
    n_kept, weight = len(segments), _weight(sets, keys)
    while n_kept and segments[n_kept - 1].weight < _GROWTH * weight + _SMALL:
        n_kept -= 1
        weight += segments[n_kept].weight
    parts = [*map(partial(_live_part, n_threads=n_threads), segments[n_kept:]), (ids, sets, keys)]
    if len(parts) > 1:
        all_ids, all_sets, all_keys = zip(*parts, strict=True)
        ids, sets, keys = Ids(present_ids(all_ids)), concatenate(all_sets), np.hstack(all_keys)
    return [*segments[:n_kept], Segment.of(scheme, ids, sets, keys, n_threads)]


def after_removing(
    scheme: Scheme, segments: list[Segment], remaining: list[Ids], n_threads: int | None
) -> list[Segment]:
    """Give each segment its `remaining` ids, and rebuild those that have lost many."""
    marked = [s.among(ids) for s, ids in zip(segments, remaining, strict=True) if ids.n_live]
    return [
        segment
        if segment.ids.n_live >= _LEAST_LIVE * segment.ids.n_rows
        else Segment.of(scheme, *_live_part(segment, n_threads), n_threads)
        for segment in marked
    ]


def _weight(sets: Sets, keys: Keys) -> int:
    return len(sets.members) + len(sets) + keys.size


def _live_part(segment: Segment, n_threads: int | None) -> tuple[Ids, Sets, Keys]:
    if segment.ids.live is None:
        return segment.ids, segment.sets, segment.keys
    keys = np.compress(segment.ids.live, segment.keys, axis=1)
    return Ids(segment.ids.present()), segment.live_sets(n_threads), keys
