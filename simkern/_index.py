"""Exact search in rows that are kept, changed and stored."""

import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkern._engine.metric import Metric
from simkern._engine.radius import within
from simkern._engine.rows import Rows
from simkern._engine.search import nearest
from simkern._engine.tasks import count_workers
from simkern._filters import NO_FILTER, Scope, as_filter
from simkern._ids import ID_LIMIT, Ids, IdsLike, assign_ids, present_ids, remove_ids
from simkern._locks import Guarded
from simkern._metrics import as_metric, find_recipe
from simkern._neighbor_lists import Neighbors, RadiusNeighbors, merge_nearest, merge_within
from simkern._packed_bits import PackedBits
from simkern._parameters import as_integer
from simkern._row_arrays import arrays_of, checked_rows, private_copy
from simkern._rows import RowsLike, as_numeric_array, as_rows, is_sparse
from simkern._search import as_radius
from simkern._segments import Segment, build_screens, make_segment, tidied
from simkern._storage import Contents, PathLike, Selection, read_file, write_file


class _Space(NamedTuple):
    """What the first rows settle."""

    n_columns: int
    metric: Metric


class _Snapshot(NamedTuple):
    """All that changes. It is replaced whole, so searches need no lock."""

    space: _Space | None
    segments: tuple[Segment, ...]
    next_id: int


class Index(Guarded):
    """Rows prepared for many exact searches, which can be added to, removed from and saved.

    Searches give the answers of `knn` and `radius_neighbors`, with ids in place of positions.
    Any number of threads may search, beside `add` and `remove` too; each search sees all of a
    change or none of it.

    Parameters
    ----------
    Y : 2-D array-like, sparse matrix or PackedBits, optional
        The first rows. They are copied, unless they lie in a read-only memory map.
    metric, p, w, n_threads
        As for `pairwise_distances`.
    ids : array of int, optional
        As for `add`.
    """

    def __init__(
        self,
        Y: RowsLike | None = None,
        metric: str = "euclidean",
        *,
        p: float | None = None,
        w: ArrayLike | None = None,
        ids: IdsLike | None = None,
        n_threads: int | None = None,
    ) -> None:
        find_recipe(metric, p)
        self._metric_name, self._p = str(metric), None if p is None else float(p)
        self._w = None if w is None else as_numeric_array(w, "w").astype(np.float64)
        self._snapshot = _Snapshot(None, (), 0)
        self._guard_with(threading.Lock)
        if Y is not None:
            self._add(Y, "Y", ids, n_threads)
        elif ids is not None:
            raise ValueError("ids were given without Y")
        elif self._w is not None:
            self._snapshot = _Snapshot(self._space(self._w.size), (), 0)

    def search(
        self,
        X: RowsLike,
        k: int,
        *,
        allow: Any = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> Neighbors:
        """The k rows nearest to each query.

        Parameters
        ----------
        X : 2-D array-like, sparse matrix or PackedBits
            The queries. One 1-D query gives 1-D results.
        k : int
            The number of neighbours of each query.
        allow : array-like or sparse matrix, optional
            The rows that may be returned: their ids, a boolean mask indexed by id, or a 2-D mask
            with a row for each query. Ids that are not in the index are ignored, and those past
            the end of a mask are not allowed.
        n_threads, progress
            As for `pairwise_distances`.

        Returns
        -------
        Neighbors
            ``distances`` and ``indices``, which are ids, ordered by distance and then by order of
            insertion. Missing neighbours are id -1 at distance inf.
        """
        k = as_integer(k, "k", least=1)
        x, is_vector = _as_queries(X, n_threads)
        n_queries, answers = len(x), []
        for corpus, ids, allowed in self._scopes(x, allow):
            parts = nearest(corpus, x, k, allowed=allowed, n_threads=n_threads, progress=progress)
            distances, positions = merge_nearest(parts, n_queries, k, n_threads)
            answers.append((distances, ids.at(positions)))
        found = merge_nearest(answers, n_queries, k, n_threads, by_part=True)
        return Neighbors(found.distances[0], found.indices[0]) if is_vector else found

    def search_radius(
        self,
        X: RowsLike,
        radius: float,
        *,
        allow: Any = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> RadiusNeighbors:
        """The rows at a distance of at most `radius` from each query.

        The other parameters, and the order of each query's neighbours, are those of `search`.

        Returns
        -------
        RadiusNeighbors
            ``distances``, ``indices`` (ids) and ``offsets``; query i has
            ``[offsets[i]:offsets[i + 1]]``.
        """
        radius = as_radius(radius, self._metric_name)
        x, _ = _as_queries(X, n_threads)
        answers = []
        for corpus, ids, allowed in self._scopes(x, allow):
            parts = within(
                corpus, x, radius, allowed=allowed, n_threads=n_threads, progress=progress
            )
            distances, positions, offsets = merge_within(parts, len(x), n_threads)
            answers.append((distances, ids.at(positions), offsets))
        return merge_within(answers, len(x), n_threads, by_part=True)

    def add(
        self, rows: RowsLike, ids: IdsLike | None = None, *, n_threads: int | None = None
    ) -> NDArray[np.int64]:
        """Add rows, and return their ids. If it raises, nothing has changed.

        Parameters
        ----------
        rows : 2-D array-like, sparse matrix or PackedBits
            Of the index's width, and of any dtype and storage.
        ids : array of int, optional
            Distinct non-negative ids, none of which is in the index. By default they count up
            from above the highest id that the index has ever held.
        n_threads : int, optional
            As for `pairwise_distances`.
        """
        return self._add(rows, "rows", ids, n_threads).all().copy()

    def remove(self, ids: IdsLike, *, n_threads: int | None = None) -> None:
        """Remove the rows with these ids. An unknown id raises ValueError and changes nothing."""
        count_workers(n_threads, 0)
        with self._changing:
            space, segments, next_id = self._snapshot
            remaining = remove_ids(ids, [segment.ids for segment in segments])
            if space is not None:
                rest = (s._replace(ids=left) for s, left in zip(segments, remaining, strict=True))
                self._publish(space, rest, next_id, n_threads)

    @property
    def ids(self) -> NDArray[np.int64]:
        """The ids of the rows, in order of insertion, as a new array."""
        return present_ids(segment.ids for segment in self._snapshot.segments)

    def __len__(self) -> int:
        return sum(segment.ids.n_live for segment in self._snapshot.segments)

    def __repr__(self) -> str:
        space = self._snapshot.space
        width = "" if space is None else f" of {space.n_columns:,} columns"
        return f"<Index: {len(self):,} rows{width}, metric {self._metric_name!r}>"

    def save(self, path: PathLike) -> None:
        """Write the index to one file, which replaces any at `path` only once it is complete."""
        write_file(path, "Index", self._contents())

    @classmethod
    def load(cls, path: PathLike, *, mmap: bool = False, n_threads: int | None = None) -> Self:
        """Read an index that `save` wrote.

        Parameters
        ----------
        path : str or os.PathLike
        mmap : bool
            Leave the rows in the file, where processes share them. The index can still be
            changed; only `save` writes.
        n_threads : int, optional
            As for `pairwise_distances`.

        Raises
        ------
        ValueError
            If the file is truncated, damaged, of another kind or from a newer format version.
        """
        count_workers(n_threads, 0)
        index = cls.__new__(cls)
        with read_file(path, "Index", mapped=mmap) as contents:
            index._restore(contents, n_threads)
        return index

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        metadata, arrays = self._contents()
        return metadata, {
            name: item.array[item.keep] if isinstance(item, Selection) else item
            for name, item in arrays.items()
        }

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, NDArray[Any]]]) -> None:
        self._restore(Contents(*state), None)

    def _space(self, n_columns: int) -> _Space:
        return _Space(n_columns, as_metric(self._metric_name, self._p, self._w, n_columns))

    def _scopes(self, x: Rows, allow: Any) -> list[Scope]:
        space, segments, _ = self._snapshot
        n_queries = len(x)
        rule = NO_FILTER if allow is None else as_filter(allow, n_queries, len(self))
        if space is None:
            return []
        if x.n_columns != space.n_columns:
            raise ValueError(f"X has {x.n_columns} columns, but the index has {space.n_columns}")
        return [rule.scope(segment, space.metric, n_queries) for segment in segments]

    def _add(self, data: RowsLike, name: str, ids: IdsLike | None, n_threads: int | None) -> Ids:
        count_workers(n_threads, 0)
        rows = self._keep(as_rows(data, name, n_threads), n_threads)
        with self._changing:
            space, segments, next_id = self._snapshot
            space = space or self._space(rows.n_columns)
            if rows.n_columns != space.n_columns:
                raise ValueError(
                    f"{name} has {rows.n_columns} columns, but the index has {space.n_columns}"
                )
            new, next_id = assign_ids(ids, len(rows), (s.ids for s in segments), next_id)
            self._publish(
                space, (*segments, make_segment(space.metric, rows, new)), next_id, n_threads
            )
        return new

    def _publish(
        self, space: _Space, segments: Iterable[Segment], next_id: int, n_threads: int | None
    ) -> None:
        segments = tidied(segments, space.metric, n_threads)
        prepared = {segment.corpus for segment in self._snapshot.segments}
        self._prepare(
            [segment for segment in segments if segment.corpus not in prepared], n_threads
        )
        self._snapshot = _Snapshot(space, segments, next_id)

    def _keep(self, rows: Rows, n_threads: int | None) -> Rows:
        return private_copy(rows, n_threads)

    def _prepare(self, segments: list[Segment], n_threads: int | None) -> None:
        build_screens(segments, n_threads)

    def _contents(self) -> Contents:
        """What docs/file-format.md describes."""
        space, segments, next_id = self._snapshot
        arrays: dict[str, Any] = {} if self._w is None else {"w": self._w}
        for number, (corpus, ids, _) in enumerate(segments):
            named = arrays_of(corpus.rows, ids.live) | {"ids": ids.present()}
            arrays |= {f"{number}/{name}": array for name, array in named.items()}
        metadata = {
            "metric": self._metric_name,
            "p": None if self._p is None else repr(self._p),  # JSON has no infinity
            "n_columns": None if space is None else space.n_columns,
            "n_segments": len(segments),
            "next_id": next_id,
        }
        return Contents(metadata, arrays)

    def _restore(self, contents: Contents, n_threads: int | None) -> None:
        metadata, arrays = contents
        p = None if metadata["p"] is None else float(metadata["p"])
        Index.__init__(self, metric=metadata["metric"], p=p, w=arrays.get("w"))
        if metadata["n_columns"] is None and not metadata["n_segments"]:
            return
        space = self._space(as_integer(metadata["n_columns"], "n_columns", least=0))
        next_id = as_integer(metadata["next_id"], "next_id", least=0, most=ID_LIMIT)
        segments: list[Segment] = []
        for number in range(metadata["n_segments"]):
            names = ("values", "bits", "columns", "offsets")
            named = {name: arrays[key] for name in names if (key := f"{number}/{name}") in arrays}
            rows = checked_rows(named, space.n_columns, n_threads)
            if rows.n_columns != space.n_columns:
                raise ValueError(f"a segment has {rows.n_columns} columns, not {space.n_columns}")
            held = (segment.ids for segment in segments)
            ids, next_id = assign_ids(arrays[f"{number}/ids"], len(rows), held, next_id)
            segments.append(make_segment(space.metric, rows, ids))
        self._publish(space, segments, next_id, n_threads)


class BorrowingIndex(Index):
    """For an owner that keeps the rows unchanged and may never search: it copies no rows, and
    leaves its screen to the first search."""

    def _keep(self, rows: Rows, n_threads: int | None) -> Rows:
        return rows

    def _prepare(self, segments: list[Segment], n_threads: int | None) -> None:
        pass


def _as_queries(X: RowsLike, n_threads: int | None) -> tuple[Rows, bool]:
    """The queries, and whether they were one 1-D query."""
    if type(X) is not np.ndarray:
        if isinstance(X, PackedBits):
            return as_rows(X, "X", n_threads), False
        if not is_sparse(X):
            X = as_numeric_array(X, "X")
    is_vector = X.ndim == 1
    return as_rows(X.reshape(1, X.shape[0]) if is_vector else X, "X", n_threads), is_vector
