"""The graph of deduplication. `_groups` and `_blocks` have its tasks."""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product
from typing import Any

import dask
import numpy as np

from simkern import text
from simkern.dask import _blocks, _groups
from simkern.dask._graph import Graph, Ref, threads_per_task, warn_of_progress
from simkern.dask._shuffle import shuffle
from simkern.text._duplicates import Duplicates


@dataclass(frozen=True, eq=False, repr=False)
class LazyDuplicates(Duplicates):
    """Its columns are Dask arrays, with a chunk for each partition of the texts."""

    def compute(self, **options: Any) -> Duplicates:
        """The whole table in memory, from one run. `options` go to `dask.compute`."""
        return Duplicates(*dask.compute(*self.to_dict().values(), **options))

    def __len__(self) -> int:
        if dask.is_dask_collection(self.keep):
            raise TypeError("the number of texts is unknown until the table is computed")
        return super().__len__()

    def __repr__(self) -> str:
        if dask.is_dask_collection(self.keep):
            return f"Duplicates, not yet computed: {', '.join(self.to_dict())}"
        return super().__repr__()


def find_duplicates(
    texts: Any,
    threshold: float = 0.8,
    *,
    size: int = 5,
    unit: str = "word",
    recall: float = 0.99,
    seed: int = 0,
    linkage: str = "representative",
    n_threads: int | None = None,
    progress: bool = False,
) -> LazyDuplicates:
    """`simkern.text.find_duplicates` for a corpus in partitions.

    Parameters
    ----------
    texts : dask.bag.Bag or dask.dataframe.Series of str
        Their order is that of the partitions, and then that within each.
    threshold, size, unit, recall, seed, linkage
        As on one machine.
    n_threads, progress
        As for `pairwise_distances`.

    Returns
    -------
    table
        ``keep``, ``representative`` and ``similarity`` as Dask arrays, with a chunk for each
        partition. Its ``compute()`` gives the table that one machine would.
    """
    if not hasattr(texts, "map_partitions") or getattr(texts, "ndim", 1) != 1:
        raise TypeError(f"texts must be a Dask bag or series, not a {type(texts).__name__}")
    settings = _groups.Settings(
        threshold, size, unit, recall, seed, linkage, threads_per_task(n_threads)
    )
    text.find_duplicates([], **vars(settings))  # to check them

    warn_of_progress(progress)
    graph = Graph()
    call = graph.call
    parts = [
        call(_groups.read, part, number)
        for number, part in enumerate(graph.include(texts.to_delayed()))
    ]
    sketches = [call(_groups.sketch, settings, part) for part in parts]
    keys, lengths = ([graph.item(sketch, i) for sketch in sketches] for i in range(2))
    edges = [call(_groups.chain, buckets) for buckets in shuffle(graph, keys)]
    edges = [call(_groups.thin, records) for records in shuffle(graph, edges)]
    plan = call(_groups.plan, edges, lengths)
    routes = [graph.item(plan, number) for number in range(len(parts))]
    whole, cut = (
        shuffle(graph, [call(_groups.deal, *own, cut) for own in zip(parts, routes, strict=True)])
        for cut in (False, True)
    )

    verdicts = [[call(_blocks.settle, settings, block)] for block in whole]
    cut = cut[: _groups.count_blocks(len(parts))]
    stars = _stars(graph, replace(settings, linkage="representative"), cut)
    pieces = _components(graph, settings, cut, stars) if linkage == "connected" else stars
    for own, piece in zip(verdicts, pieces, strict=False):
        own.append(piece)
    answers = shuffle(graph, [call(_blocks.dropped, *own) for own in verdicts])
    starts = call(_blocks.count, lengths)
    tables = [call(_blocks.tabulate, starts, *own) for own in enumerate(answers)]

    chunks = [[math.nan] * len(parts)]
    dtypes = {"keep": bool, "representative": np.int64, "similarity": np.float64}
    columns = (
        graph.array(name, [graph.item(table, column) for table in tables], chunks, dtype)
        for column, (name, dtype) in enumerate(dtypes.items())
    )
    return LazyDuplicates(*columns)


def _stars(graph: Graph, settings: _groups.Settings, blocks: list[Ref]) -> list[Ref]:
    """The verdicts on the groups that are cut into `blocks`, with texts taken in order."""
    settled: list[Ref] = []
    offers: list[Ref] = []
    for block in blocks:
        verdicts = graph.call(_blocks.begin, block)
        for offer in offers:
            verdicts = graph.call(_blocks.follow, settings, block, verdicts, offer)
        settled.append(graph.call(_blocks.settle, settings, block, verdicts))
        offers.append(graph.call(_blocks.offer_kept, block, settled[-1]))
    return settled


def _components(
    graph: Graph, settings: _groups.Settings, blocks: list[Ref], stars: list[Ref]
) -> list[Ref]:
    """The verdicts once the `stars` that any link joins are merged."""
    call, pairs = graph.call, list(zip(blocks, stars, strict=True))
    largest = call(_blocks.largest_stars, stars)
    outsiders = [call(_blocks.offer_outsiders, *pair, largest) for pair in pairs]
    edges = [None] * len(pairs)
    for (j, pair), (i, offer) in product(enumerate(pairs), enumerate(outsiders)):
        among = largest if i > j else None  # two outsiders need meet only once
        edges[j] = call(_blocks.bridge, settings, *pair, edges[j], offer, among)
    merged = call(_blocks.merge, edges, stars)
    heads = [call(_blocks.offer_heads, block, merged) for block in blocks]
    verdicts = stars.copy()
    for i, j in combinations_with_replacement(range(len(blocks)), 2):
        verdicts[j] = call(_blocks.rebase, settings, blocks[j], verdicts[j], merged, heads[i])
    return verdicts
