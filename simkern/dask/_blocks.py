"""The second half of deduplication: one machine's method, on one or two blocks of texts at a time.

A *block* is `Records` of (address, id, group) with their texts. Most groups lie whole in one, and
`settle` decides them. A group that is too large is cut, in order, into consecutive blocks. Each of
those first `follow`s the texts that the earlier ones kept. Only kept texts are offered, so a group
of duplicates costs linear time however large it is.

A kept text and its followers are a *star*. Connected components are stars that links join: `bridge`
finds those links, and `rebase` moves each text to the earliest of its component.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern import text
from simkern._engine.set_probe import ListedProbe
from simkern._set_input import concatenate
from simkern.dask._groups import Ids, Settings, connect, thin
from simkern.dask._shuffle import ROW_BITS, ROW_MASK, Records
from simkern.text._tokens import read_shingles


class Verdicts(Records):
    """For each text of a block: its id, its leader's, the bits of their similarity, its group."""

    @property
    def leaders(self) -> Ids:
        return self.numbers[1, :]

    @property
    def kept(self) -> NDArray[np.bool_]:
        return np.asarray(self.numbers[0] == self.leaders)

    @property
    def copies(self) -> NDArray[np.bool_]:
        """These have the same links as their leaders."""
        return np.asarray((self.numbers[2].view(np.float64) == 1) & ~self.kept)

    def changed(self, rows: Ids, leaders: Ids, similarity: NDArray[np.float64]) -> "Verdicts":
        numbers = self.numbers.copy()
        numbers[1:3, rows] = leaders, similarity.view(np.int64)
        return Verdicts(numbers)


def begin(block: Records) -> Verdicts:
    """Every text is its own leader."""
    _, ids, groups = block.numbers
    return Verdicts(np.stack([ids, ids, np.ones(len(ids)).view(np.int64), groups]))


def follow(settings: Settings, block: Records, verdicts: Verdicts, offer: Records) -> Verdicts:
    """Drop the texts that are linked to one of `offer`, which an earlier block kept."""
    offer, rows = _meeting(offer, block, verdicts.kept)
    if not len(rows):
        return verdicts
    leaders, similarity = _deduplicate(settings, offer, block.take(rows))
    # No two that were kept are linked, so all of them are kept again, and come first.
    followers = np.flatnonzero(leaders[len(offer) :] < len(offer)) + len(offer)
    return verdicts.changed(
        rows[followers - len(offer)], offer.numbers[1, leaders[followers]], similarity[followers]
    )


def settle(settings: Settings, block: Records, verdicts: Verdicts | None = None) -> Verdicts:
    """Decide among the texts that no earlier block has dropped."""
    verdicts = begin(block) if verdicts is None else verdicts
    rows = _in_order(block, verdicts.kept)
    leaders, similarity = _deduplicate(settings, block.take(rows))
    return verdicts.changed(rows, block.numbers[1, rows[leaders]], similarity)


def offer_kept(block: Records, verdicts: Verdicts) -> Records:
    return block.take(_in_order(block, verdicts.kept))


def largest_stars(verdicts: list[Verdicts]) -> Ids:
    """The leader of the largest star in each group."""
    leaders, groups = np.hstack([block.numbers[1::2] for block in verdicts])
    stars, rows, sizes = np.unique(leaders, return_index=True, return_counts=True)
    order = np.argsort(-sizes)
    return stars[order[np.unique(groups[rows[order]], return_index=True)[1]]]


def offer_outsiders(block: Records, verdicts: Verdicts, largest: Ids) -> Records:
    """A link between two stars has an end outside the largest."""
    return block.take(np.flatnonzero(~np.isin(verdicts.leaders, largest) & ~verdicts.copies))


def bridge(
    settings: Settings,
    block: Records,
    verdicts: Verdicts,
    edges: Records | None,
    offer: Records,
    among: Ids | None,
) -> Records:
    """Add to `edges` those from `offer` to the block, or only to the stars `among` it."""
    edges = Records(np.empty((2, 0), np.int64)) if edges is None else edges
    wanted = ~verdicts.copies & (among is None or np.isin(verdicts.leaders, among))
    offer, rows = _meeting(offer, block, wanted)
    if not len(rows):
        return edges
    leaders, _ = _deduplicate(replace(settings, linkage="connected"), offer, block.take(rows))
    ids = np.concatenate([offer.numbers[1], verdicts.leaders[rows]])
    return thin(Records(np.hstack([edges.numbers, [ids, ids[leaders]]])))


def merge(edges: list[Records], verdicts: list[Verdicts]) -> Ids:
    """Two rows: the leaders of stars that join an earlier one, rising, and the earliest of each."""
    stars = [block.numbers[:2] for block in verdicts]
    ids, heads = connect(np.hstack([*stars, *(records.numbers for records in edges)]))
    leaders = np.concatenate([block.numbers[0, block.kept] for block in verdicts])
    return np.stack([ids, heads]).compress(np.isin(ids, leaders) & (ids != heads), axis=1)


def offer_heads(block: Records, merged: Ids) -> Records:
    return block.take(_in_order(block, np.isin(block.numbers[1], merged[1])))


def rebase(
    settings: Settings, block: Records, verdicts: Verdicts, merged: Ids, offer: Records
) -> Verdicts:
    """Give the texts of the stars that join one of `offer` that leader, and their similarity."""
    stars, heads = merged.compress(np.isin(merged[1], offer.numbers[1]), axis=1)
    if not len(rows := np.flatnonzero(np.isin(verdicts.leaders, stars))):
        return verdicts
    leaders = heads[np.searchsorted(stars, verdicts.leaders[rows])]
    texts, n_threads = _texts(block.take(rows), offer), settings.n_threads
    batches = read_shingles(
        texts, "texts", n_threads, size=settings.size, unit=settings.unit, distinct=True
    )
    sets = concatenate([batch.sets for batch in batches])
    others = len(rows) + np.searchsorted(offer.numbers[1], leaders)
    overlapping = ListedProbe(sets, sets, np.arange(len(rows)), others, "jaccard", 1e-300)
    pairs, similarity = overlapping.pairs(n_threads, False), np.zeros(len(rows))
    similarity[pairs["left"]] = pairs["similarity"]
    return verdicts.changed(rows, leaders, similarity)


def dropped(*verdicts: Verdicts) -> Records:
    """(id, leader, bits of similarity), to go back to the partitions."""
    return Records(np.hstack([each.numbers[:3].compress(~each.kept, axis=1) for each in verdicts]))


def count(lengths: list[NDArray[np.uint32]]) -> Ids:
    """The position of each partition's first text, and the total."""
    return np.cumsum([0, *map(len, lengths)], dtype=np.int64)


def tabulate(starts: Ids, number: int, answers: Records) -> list[NDArray[Any]]:
    """A partition's rows of keep, representative and similarity."""
    positions = np.arange(starts[number], starts[number + 1])
    leaders, similarity = positions.copy(), np.ones(len(positions))
    ids, chosen, bits = answers.numbers
    leaders[ids & ROW_MASK] = starts[chosen >> ROW_BITS] + (chosen & ROW_MASK)
    similarity[ids & ROW_MASK] = bits.view(np.float64)
    return [leaders == positions, leaders, similarity]


def _in_order(block: Records, wanted: NDArray[np.bool_]) -> Ids:
    rows = np.flatnonzero(wanted)
    return rows[np.argsort(block.numbers[1, rows])]


def _meeting(offer: Records, block: Records, wanted: NDArray[np.bool_]) -> tuple[Records, Ids]:
    """The offered texts and the wanted rows of the block that are in a group with one another."""
    rows = np.flatnonzero(wanted & np.isin(block.numbers[2], offer.numbers[2]))
    return offer.take(np.flatnonzero(np.isin(offer.numbers[2], block.numbers[2, rows]))), rows


def _deduplicate(settings: Settings, *blocks: Records) -> tuple[Ids, NDArray[np.float64]]:
    found = text.find_duplicates(_texts(*blocks), **vars(settings))
    return found.representative, found.similarity


def _texts(*blocks: Records) -> list[str]:
    return [text for block in blocks for text in block.texts or ()]
