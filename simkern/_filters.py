"""Turns `allow`, which speaks of ids, into what a search of one segment needs."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from simkern._engine.corpus import Corpus
from simkern._engine.metric import Metric
from simkern._engine.rows import Rows
from simkern._ids import Ids, Integers, as_ids, distinct
from simkern._row_arrays import offsets_of, take
from simkern._rows import as_rows, is_sparse
from simkern._segments import Segment

# Rough costs for a row, in units of screening it for one query.
_COPY_COST = 250
_READ_COST = 5
_SCORE_COST = 64
_FEW_ROWS = 32  # which a search would score anyway
_QUERIES_PER_COPIED_ROW = 8  # beyond which a copy costs less than a mask, whatever it leaves out


# What to search, the ids of its rows, and the engine's `allowed`.
Scope: TypeAlias = tuple[Corpus, Ids, Rows | None]


class Filter:
    """Allows every row that has not been removed."""

    def scope(self, segment: Segment, metric: Metric, n_queries: int) -> Scope:
        if (live := segment.ids.live) is None:
            return segment.corpus, segment.ids, None
        if n_queries > _QUERIES_PER_COPIED_ROW * len(live):
            return _copy_of(segment, live.nonzero()[0], metric, n_queries)
        return segment.corpus, segment.ids, _for_every_query(live, n_queries)


class SharedFilter(Filter):
    """The same rows for every query, as ids or as a mask."""

    def __init__(self, allow: NDArray[Any]) -> None:
        self.allow = allow

    def scope(self, segment: Segment, metric: Metric, n_queries: int) -> Scope:
        ids = segment.ids
        # A few rows are searched sooner in a copy than among the rest.
        share = min(0.25, 0.5 * (n_queries + _READ_COST) / (n_queries + _COPY_COST))
        share = max(share, min(0.25, _FEW_ROWS / ids.n_rows))
        most_copied = max(share * ids.n_rows, n_queries / _QUERIES_PER_COPIED_ROW)
        if self.allow.dtype == bool:
            flags = _by_position(self.allow, ids)
            if np.count_nonzero(flags) > most_copied:
                return segment.corpus, ids, _for_every_query(flags, n_queries)
            return _copy_of(segment, flags.nonzero()[0], metric, n_queries)
        positions = ids.find(self.allow)[1]
        if len(positions) <= most_copied:
            return _copy_of(segment, distinct(positions), metric, n_queries)
        flags = np.zeros(ids.n_rows, bool)
        flags[positions] = True
        return segment.corpus, ids, _for_every_query(flags, n_queries)


class DenseFilter(Filter):
    """A mask with a row for each query."""

    def __init__(self, mask: NDArray[np.bool_]) -> None:
        self.mask = mask

    def scope(self, segment: Segment, metric: Metric, n_queries: int) -> Scope:
        return segment.corpus, segment.ids, Rows.dense(_by_position(self.mask, segment.ids))


class ListedFilter(Filter):
    """Distinct pairs of a query and an id, ordered by query. Only they are scored."""

    def __init__(self, queries: Integers, ids: Integers) -> None:
        self.queries, self.ids = queries, ids

    def scope(self, segment: Segment, metric: Metric, n_queries: int) -> Scope:
        found, positions = segment.ids.find(self.ids)
        offsets = offsets_of(np.bincount(self.queries[found], minlength=n_queries))
        allowed = Rows.csr(np.ones(len(positions), bool), positions, offsets, segment.ids.n_rows)
        return segment.corpus, segment.ids, allowed


NO_FILTER = Filter()


def as_filter(allow: Any, n_queries: int, n_rows: int) -> Filter:
    if is_sparse(allow):
        mask = as_rows(allow, "allow", None)
        _require_row_per_query((len(mask), mask.n_columns), n_queries)
        queries, stored = np.arange(n_queries).repeat(np.diff(mask.offsets)), mask.values != 0
        return ListedFilter(queries[stored], mask.columns[stored].astype(np.int64))
    if isinstance(allow, Iterable) and not hasattr(allow, "__array__"):
        allow = list(allow)
    try:
        array = np.asarray(allow)
    except ValueError as error:
        raise ValueError(f"allow must be ids or a boolean mask: {error}") from error
    if array.ndim <= 1:
        return SharedFilter(array if array.dtype == bool and array.ndim else as_ids(allow, "allow"))
    _require_row_per_query(array.shape, n_queries)
    if array.dtype != bool:
        raise TypeError(f"a 2-D allow must be a boolean mask, not of dtype {array.dtype}")
    if np.count_nonzero(array) * _SCORE_COST < n_queries * n_rows:
        return ListedFilter(*np.divmod(np.flatnonzero(array), array.shape[1]))
    return DenseFilter(array)


def _require_row_per_query(shape: tuple[int, ...], n_queries: int) -> None:
    if len(shape) != 2 or shape[0] != n_queries:
        raise ValueError(
            f"allow must be 1-D, or have a row for each of {n_queries} queries, not shape {shape}"
        )


def _copy_of(segment: Segment, positions: Integers, metric: Metric, n_queries: int) -> Scope:
    corpus = Corpus(metric, take(segment.corpus.rows, positions), n_queries)
    return corpus, Ids(segment.ids.at(positions)), None


def _for_every_query(flags: NDArray[np.bool_], n_queries: int) -> Rows:
    return Rows.dense(
        flags[None] if n_queries == 1 else np.broadcast_to(flags, (n_queries, len(flags)))
    )


def _by_position(mask: NDArray[np.bool_], ids: Ids) -> NDArray[np.bool_]:
    """A mask over ids, on its last axis, as one over live positions. Ids past its end are out."""
    width = mask.shape[-1]
    if ids.lowest >= width:
        return np.zeros((*mask.shape[:-1], ids.n_rows), bool)
    if ids.counts_up and ids.highest < width:
        flags = mask[..., ids.lowest : ids.highest + 1]
    else:
        flags = mask.take(ids.all(), axis=-1, mode="clip")
        if ids.highest >= width:
            flags &= ids.all() < width
    return flags if ids.live is None else flags & ids.live
