"""Functions of rows, computed block by block."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

import simkern
from simkern._neighbor_lists import Neighbors, merge_nearest
from simkern._rows import RowsLike, as_numeric_array, is_sparse
from simkern.dask._graph import Graph, LazyArray, Ref, threads_per_task, warn_of_progress

_MERGED_AT_ONCE = 8


class Blocks(NamedTuple):
    """Whole rows, in consecutive blocks."""

    refs: list[Ref]
    sizes: tuple[int, ...]
    empty: RowsLike  # no rows, of this width and dtype: to check parameters at no cost

    @property
    def starts(self) -> list[int]:
        return [0, *accumulate(self.sizes[:-1])]


def pairwise_distances(
    X: RowsLike,
    Y: RowsLike | None = None,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> LazyArray:
    """`simkern.pairwise_distances`, with a block for each block of X and each block of Y.

    Parameters
    ----------
    X, Y : dask.array.Array
        Blocks may be NumPy arrays or SciPy sparse matrices. Rows in memory are one block.
    metric, p, w, dtype
        As on one machine.
    n_threads : int, default 1
        For each task. Dask already runs a task on each core.
    progress : bool
        Nothing runs yet, so True only gives a warning that names Dask's progress bars.

    Returns
    -------
    (len(X), len(Y)) dask.array.Array
    """
    warn_of_progress(progress)
    graph = Graph()
    x, y = _pair_of_blocks(graph, X, Y)
    options: dict[str, Any] = {"metric": metric, "p": p, "w": w}
    options["n_threads"] = threads_per_task(n_threads)
    options["dtype"] = simkern.pairwise_distances(x.empty, y.empty, dtype=dtype, **options).dtype
    blocks: dict[tuple[int, int], Ref] = {}
    for i, (rows, start) in enumerate(zip(x.refs, x.starts, strict=True)):
        for j, (others, other_start) in enumerate(zip(y.refs, y.starts, strict=True)):
            if Y is None and j < i:  # half the work, and exact symmetry
                blocks[i, j] = graph.call(np.transpose, blocks[j, i])
            else:
                sides = (rows,) if Y is None and i == j else (rows, others)
                starts = (start, other_start)[: len(sides)]
                blocks[i, j] = graph.call(
                    _run, simkern.pairwise_distances, starts, *sides, **options
                )
    return graph.array("distances", list(blocks.values()), (x.sizes, y.sizes), options["dtype"])


def knn(
    X: RowsLike,
    Y: RowsLike | None = None,
    *,
    k: int,
    metric: str = "euclidean",
    p: float | None = None,
    w: ArrayLike | None = None,
    include_self: bool = False,
    n_threads: int | None = None,
    progress: bool = False,
) -> Neighbors:
    """`simkern.knn`. Each block of X searches each block of Y, and the lists merge in a tree.

    `X`, `Y`, `n_threads` and `progress` are as for `pairwise_distances`.

    Returns
    -------
    Neighbors
        ``distances`` and ``indices`` as Dask arrays. ``dask.compute(*neighbors)`` gets both from
        one search.
    """
    warn_of_progress(progress)
    graph = Graph()
    x, y = _pair_of_blocks(graph, X, Y)
    options: dict[str, Any] = {"k": k, "metric": metric, "p": p, "w": w}
    options["n_threads"] = threads_per_task(n_threads)
    simkern.knn(x.empty, None if Y is None else y.empty, include_self=include_self, **options)
    found = []
    for i, (rows, start) in enumerate(zip(x.refs, x.starts, strict=True)):
        lists = [
            graph.call(_search, (start, other_start), rows, others, **options)
            for j, (others, other_start) in enumerate(zip(y.refs, y.starts, strict=True))
            if Y is not None or i != j
        ]
        while len(lists) > 1:
            groups = (lists[n : n + _MERGED_AT_ONCE] for n in range(0, len(lists), _MERGED_AT_ONCE))
            lists = [graph.call(_merge, 0, *group) for group in groups]
        if Y is None:
            own = graph.call(_search, (start,), rows, include_self=include_self, **options)
            lists = [graph.call(_merge, int(include_self), own, *lists)]
        found += lists
    chunks = x.sizes, (k,)
    return Neighbors(
        graph.array("distances", [graph.item(part, 0) for part in found], chunks, np.float64),
        graph.array("indices", [graph.item(part, 1) for part in found], chunks, np.int64),
    )


def minhash(
    sets: RowsLike,
    n_hashes: int = 128,
    *,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool = False,
) -> LazyArray:
    """`simkern.minhash` of the non-zero columns of each row.

    `sets`, `n_threads` and `progress` are as for `pairwise_distances`.

    Returns
    -------
    (len(sets), n_hashes) uint32 dask.array.Array
    """
    warn_of_progress(progress)
    graph = Graph()
    rows = _as_blocks(graph, sets, "sets")
    options: dict[str, Any] = {"n_hashes": n_hashes, "seed": seed}
    options["n_threads"] = threads_per_task(n_threads)
    simkern.minhash(rows.empty, **options)
    blocks = [
        graph.call(_run, simkern.minhash, (start,), block, **options)
        for block, start in zip(rows.refs, rows.starts, strict=True)
    ]
    return graph.array("minhash", blocks, (rows.sizes, (n_hashes,)), np.uint32)


def _pair_of_blocks(graph: Graph, X: RowsLike, Y: RowsLike | None) -> tuple[Blocks, Blocks]:
    x = _as_blocks(graph, X, "X")
    return x, x if Y is None else _as_blocks(graph, Y, "Y")


def _as_blocks(graph: Graph, rows: RowsLike, name: str) -> Blocks:
    if isinstance(rows, dask.array.Array):
        if np.isnan(rows.shape).any():
            raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes()")
    elif dask.is_dask_collection(rows):
        raise TypeError(f"{name} must be a Dask array, not a {type(rows).__name__}")
    elif not (is_sparse(rows) or isinstance(rows, simkern.PackedBits)):
        rows = as_numeric_array(rows, name)
    if len(rows.shape) != 2:
        raise ValueError(f"{name} must be 2-D, not of shape {rows.shape}")

    dtype = np.dtype(getattr(rows, "dtype", bool)).newbyteorder("=")
    empty = sparse.csr_array((0, rows.shape[1]), dtype=np.float32 if dtype.char == "e" else dtype)
    if not isinstance(rows, dask.array.Array):
        return Blocks(graph.include([dask.delayed(rows, traverse=False)]), rows.shape[:1], empty)
    if rows.numblocks[1] > 1:
        rows = rows.rechunk({1: -1})
    blocks = rows.to_delayed(optimize_graph=False).ravel().tolist()
    return Blocks(graph.include(blocks), rows.chunks[0], empty)


def _run(
    function: Callable[..., Any], starts: tuple[int, ...], *blocks: RowsLike, **options: Any
) -> Any:
    try:
        return function(*blocks, **options)
    except (ValueError, TypeError) as error:
        places = " and ".join(map(str, starts))
        raise type(error)(f"{error} (in the blocks that start at row {places})") from error


def _search(starts: tuple[int, ...], *blocks: RowsLike, **options: Any) -> Neighbors:
    distances, indices = _run(simkern.knn, starts, *blocks, **options)
    return Neighbors(distances, np.where(indices < 0, -1, indices + starts[-1]))


def _merge(n_pinned: int, first: Neighbors, *others: Neighbors) -> Neighbors:
    """The first `n_pinned` neighbours in `first` stay in front, whatever their distance."""
    n_queries, k = first.indices.shape
    parts = [(first.distances[:, n_pinned:], first.indices[:, n_pinned:]), *others]
    rest = merge_nearest(parts, n_queries, k - n_pinned)
    return Neighbors(*(np.hstack([a[:, :n_pinned], b]) for a, b in zip(first, rest, strict=True)))
