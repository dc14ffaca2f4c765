"""The tasks of deduplication, in the order in which they run.

Whether two texts are linked does not depend on the other texts. So any *group* of texts that no
link leaves can be deduplicated alone, with the answer that the whole corpus would give.

The first half finds such groups. `sketch` makes (band key, id) records; `pair` turns buckets of
equal keys into candidates; `offer` and `verify` check those on the texts; and `group` joins the
edges. The second half decides each group. Its earliest text, the *head*, is certainly kept, and
is the earliest that any other could follow: `announce` and `follow` compare it with the others
where they lie. Only those that it leaves undecided are brought together, for `settle`.
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from simkern import text
from simkern._bands import Banding
from simkern._duplicates import banding_for
from simkern._engine.clusters import roots, unite
from simkern._engine.set_probe import ListedProbe
from simkern._engine.sets import Sets
from simkern._engine.sketch import write_band_keys
from simkern._set_input import concatenate
from simkern.dask._shuffle import ROW_BITS, Records
from simkern.text._tokens import Tokens, read_shingles

Ids: TypeAlias = NDArray[np.int64]

_ROW_MASK = 2**ROW_BITS - 1
_LARGEST_LISTED_BUCKET = 16  # the pairs in a larger one are too many to verify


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

    @property
    def banding(self) -> Banding | None:
        return banding_for(self.threshold, self.recall)

    def shingle(self, texts: list[str], distinct: bool, name: str = "texts") -> Iterator[Tokens]:
        return read_shingles(
            texts, name, self.n_threads, size=self.size, unit=self.unit, distinct=distinct
        )


@dataclass(frozen=True)
class Partition:
    number: int
    texts: list[str]

    def at(self, ids: Ids) -> list[str]:
        return [self.texts[row] for row in (ids & _ROW_MASK).tolist()]

    def __len__(self) -> int:
        return len(self.texts)

    def __sizeof__(self) -> int:
        some = self.texts[:: len(self) // 256 + 1]
        return sum(map(sys.getsizeof, some)) * len(self) // max(len(some), 1)


class Plan(NamedTuple):
    """One partition's share of the groups."""

    members: Ids  # its texts that are in a group, heads included
    heads: Ids  # the head of each
    requests: Ids  # two rows: an address in a partition that has members, and their head here


def read(texts: Iterable[str], number: int) -> Partition:
    return Partition(number, texts.tolist() if hasattr(texts, "tolist") else list(texts))


def sketch(settings: Settings, part: Partition) -> Records:
    """(key, id) records, such that linked texts share a key."""
    keys, ids, first = [], [], part.number << ROW_BITS
    banding, name = settings.banding, f"partition {part.number} of texts"
    for batch in settings.shingle(part.texts, banding is None, name):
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
        wordless = np.flatnonzero(sizes == 0)
        keys.append(np.array([_digest(batch.texts[row]) for row in wordless], np.uint64))
        ids.append(own[wordless])
        first += len(own)
    addresses = np.concatenate(keys).view(np.int64) & (2**63 - 1)
    return Records(np.stack([addresses, np.concatenate(ids)]))


def pair(settings: Settings, buckets: Records) -> Records:
    """(later, earlier, trusted) for the texts that share a key.

    A large bucket goes into one group unverified, by a trusted edge from each text to the first.
    """
    keys, ids = buckets.numbers.take(np.argsort(buckets.numbers[0]), axis=1)
    repeats = keys[1:] == keys[:-1]
    shared = np.zeros(len(keys), bool)
    shared[1:] = repeats
    shared[:-1] |= repeats
    keys, ids = keys[shared], ids[shared]
    ids = ids[np.lexsort((ids, keys))]
    _, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    firsts, large = starts.repeat(sizes), (sizes > _LARGEST_LISTED_BUCKET).repeat(sizes)
    ranks = np.arange(len(keys)) - firsts

    later = np.flatnonzero(large & (ranks > 0))
    edges = [np.stack([ids[later], ids[firsts[later]], np.ones_like(later)])]
    later = np.flatnonzero(~large)
    for distance in range(1, _LARGEST_LISTED_BUCKET):
        later = later[ranks[later] >= distance]
        edges.append(np.stack([ids[later], ids[later - distance], np.zeros_like(later)]))
    return distinct(settings, Records(np.concatenate(edges, axis=1)))


def distinct(settings: Settings, candidates: Records) -> Records:
    """Each pair once, and trusted if any of its records is."""
    later, earlier, trusted = candidates.numbers
    numbers = candidates.numbers.take(np.lexsort((-trusted, earlier, later)), axis=1)
    return Records(numbers.compress(np.diff(numbers[:2], prepend=-1).any(axis=0), axis=1))


def offer(settings: Settings, part: Partition, candidates: Records) -> Records:
    """(earlier, later) with the later text, for the pairs to verify."""
    later, earlier, _ = candidates.numbers.compress(candidates.numbers[2] == 0, axis=1)
    return Records(np.stack([earlier, later]), part.at(later))


def verify(settings: Settings, part: Partition, candidates: Records, offers: Records) -> Ids:
    """Two rows, of texts and of the earliest that the edges known here connect each to."""
    earlier = offers.numbers[0]
    similar = _Comparison(settings, part.at(earlier), offers.texts or []).similarity > 0
    trusted = candidates.numbers[:2].compress(candidates.numbers[2] == 1, axis=1)
    members, heads = _connect(np.hstack([trusted, offers.numbers.compress(similar, axis=1)]))
    return np.stack([members, heads]).compress(members != heads, axis=1)


def group(*edges: Ids) -> list[Plan]:
    """The one task that hears from all partitions. It sees ids, and only those in a group."""
    members, heads = _connect(np.hstack(edges))
    bounds = np.arange(len(edges) + 1, dtype=np.int64) << ROW_BITS
    shares = [slice(*ends) for ends in pairwise(np.searchsorted(members, bounds))]
    followed = [np.unique(heads[own][heads[own] != members[own]]) for own in shares]
    requests = np.stack([bounds[:-1].repeat(list(map(len, followed))), np.concatenate(followed)])
    requests = requests.take(np.argsort(requests[1]), axis=1)
    asked = pairwise(np.searchsorted(requests[1], bounds))
    return [
        Plan(members[own], heads[own], requests[:, start:end])
        for own, (start, end) in zip(shares, asked, strict=True)
    ]


def announce(settings: Settings, part: Partition, plan: Plan) -> Records:
    """Each head with its text, once for each partition that has others of its group."""
    return Records(plan.requests, part.at(plan.requests[1]))


def follow(
    settings: Settings, part: Partition, plan: Plan, heads: Records
) -> tuple[Records, Records, Ids]:
    """Answers for the texts linked to their heads; those `settle` may need; groups left open."""
    is_head = plan.members == plan.heads
    members, own_heads = plan.members[~is_head], plan.heads[~is_head]
    text_of = dict(zip(heads.numbers[1].tolist(), heads.texts or (), strict=True))
    comparison = _Comparison(settings, [text_of[i] for i in own_heads.tolist()], part.at(members))
    linked = comparison.linked
    answers = _answers(members[linked], own_heads[linked], comparison.similarity[linked])
    # A dropped text affects no other; but in a component, any but a copy may be a bridge.
    connected = settings.linkage == "connected"
    pending = is_head & connected
    pending[~is_head] = ~(comparison.equal if connected else linked)
    ids = plan.members[pending]
    undecided = Records(np.stack([_address_of(plan.heads[pending]), ids]), part.at(ids))
    return answers, undecided, _address_of(np.unique(own_heads[~linked]))


def union(*groups: Ids) -> Ids:
    return np.unique(np.concatenate(groups))


def narrow(undecided: Records, open_groups: Ids) -> Records:
    """Where every text is linked to the head, no bridge is needed."""
    return undecided.take(np.flatnonzero(np.isin(undecided.numbers[0], open_groups)))


def settle(settings: Settings, undecided: Records) -> Records:
    """Whole groups are here, so one machine's method gives their answers."""
    ordered = undecided.take(np.argsort(undecided.numbers[1]))
    found, ids = text.find_duplicates(ordered.texts or (), **vars(settings)), ordered.numbers[1]
    dropped = ~found.keep
    return _answers(ids[dropped], ids[found.representative[dropped]], found.similarity[dropped])


def count(*lengths: int) -> Ids:
    """The position of each partition's first text, and the total."""
    return np.cumsum([0, *lengths], dtype=np.int64)


def tabulate(starts: Ids, number: int, *answers: Records) -> list[NDArray[Any]]:
    """A partition's rows of keep, representative and similarity."""
    positions = np.arange(starts[number], starts[number + 1])
    leaders, similarity = positions.copy(), np.ones(len(positions))
    for ids, chosen, bits in (records.numbers for records in answers):
        leaders[ids & _ROW_MASK] = starts[chosen >> ROW_BITS] + (chosen & _ROW_MASK)
        similarity[ids & _ROW_MASK] = bits.view(np.float64)
    return [leaders == positions, leaders, similarity]


class _Comparison:
    """Of each text in one list with the one at its place in another."""

    def __init__(self, settings: Settings, left: list[str], right: list[str]) -> None:
        self._settings, self._places = settings, dict[str, int]()
        self._left, self._right = (
            np.array([self._places.setdefault(t, len(self._places)) for t in texts], np.int64)
            for texts in (left, right)
        )
        self.equal: NDArray[np.bool_] = self._left == self._right

    @cached_property
    def _sets(self) -> Sets:
        batches = self._settings.shingle(list(self._places), distinct=True)
        return concatenate([batch.sets for batch in batches])

    @cached_property
    def similarity(self) -> NDArray[np.float64]:
        """0 if it is below the threshold."""
        sets, n, threshold = self._sets, len(self._sets), self._settings.threshold
        codes, inverse = np.unique(self._left * n + self._right, return_inverse=True)
        probe = ListedProbe(sets, sets, *np.divmod(codes, max(n, 1)), "jaccard", threshold)
        found, similarity = probe.pairs(self._settings.n_threads, False), np.zeros(len(codes))
        found_codes = found["left"].astype(np.int64) * n + found["right"]
        similarity[np.searchsorted(codes, found_codes)] = found["similarity"]
        return np.where(self.equal, 1, similarity[inverse])  # texts without words too

    @property
    def linked(self) -> NDArray[np.bool_]:
        """As one machine finds: similar, and agreeing in some band."""
        settings, similar = self._settings, self.similarity > 0
        if (banding := settings.banding) is None:
            return similar
        agree = np.zeros(len(similar), bool)
        for band in banding.keys(self._sets, settings.seed, settings.n_threads):
            agree |= band[self._left] == band[self._right]
        return similar & agree


def _connect(edges: Ids) -> tuple[Ids, Ids]:
    """The ids in two rows of edges, rising, and the least that each is connected to."""
    ids, ends = np.unique(edges.ravel(), return_inverse=True)
    leaders = np.arange(len(ids), dtype=np.int64)
    unite(leaders, *ends.astype(np.int64, copy=False).reshape(2, -1))
    return ids, ids[roots(leaders, np.arange(len(ids), dtype=np.int64))]


def _address_of(heads: Ids) -> Ids:
    """Heads are mostly in the first partitions, so a hash of them spreads the groups better."""
    return (heads.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(1)).view(np.int64)


def _answers(ids: Ids, leaders: Ids, similarity: NDArray[np.float64]) -> Records:
    return Records(np.stack([ids, leaders, similarity.view(np.int64)]))


def _digest(string: str) -> int:
    encoded = string.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(encoded, digest_size=8).digest())
