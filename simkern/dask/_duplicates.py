"""The graph of deduplication. `_stages` has its tasks."""

import math
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np

from simkern import text
from simkern.dask import _stages as stages
from simkern.dask._graph import Graph, threads_per_task, warn_of_progress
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
    settings = stages.Settings(
        threshold, size, unit, recall, seed, linkage, threads_per_task(n_threads)
    )
    text.find_duplicates([], **vars(settings))  # to check them

    warn_of_progress(progress)
    graph = Graph()
    call = graph.call
    parts = [
        call(stages.read, part, number)
        for number, part in enumerate(graph.include(texts.to_delayed()))
    ]

    def each(stage: Any, *inputs: list[Any]) -> list[Any]:
        return [call(stage, settings, *arguments) for arguments in zip(*inputs, strict=True)]

    buckets = shuffle(graph, each(stages.sketch, parts))
    candidates = each(stages.distinct, shuffle(graph, each(stages.pair, buckets)))
    offers = shuffle(graph, each(stages.offer, parts, candidates))
    plan = call(stages.group, *each(stages.verify, parts, candidates, offers))
    plans = [graph.item(plan, number) for number in range(len(parts))]

    heads = shuffle(graph, each(stages.announce, parts, plans))
    followed = each(stages.follow, parts, plans, heads)
    undecided = [graph.item(results, 1) for results in followed]
    if linkage == "connected":
        open_groups = call(stages.union, *(graph.item(results, 2) for results in followed))
        undecided = [call(stages.narrow, records, open_groups) for records in undecided]
    answers = shuffle(graph, each(stages.settle, shuffle(graph, undecided)))
    starts = call(stages.count, *(call(len, part) for part in parts))
    tables = [
        call(stages.tabulate, starts, number, graph.item(followed[number], 0), answers[number])
        for number in range(len(parts))
    ]

    chunks = [[math.nan] * len(parts)]
    dtypes = {"keep": bool, "representative": np.int64, "similarity": np.float64}
    columns = (
        graph.array(name, [graph.item(table, column) for table in tables], chunks, dtype)
        for column, (name, dtype) in enumerate(dtypes.items())
    )
    return LazyDuplicates(*columns)
