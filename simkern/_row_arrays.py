"""Copying, selecting and joining `Rows`, exactly, through the arrays that hold them."""

import mmap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern._engine.copying import concatenated, row_major_copy
from simkern._engine.rows import Rows
from simkern._packed_bits import PackedBits
from simkern._rows import as_rows, check_values
from simkern._storage import Selection

_INT32_LIMIT = 2**31


def arrays_of(rows: Rows, keep: NDArray[np.bool_] | None = None) -> dict[str, Any]:
    """The arrays under `rows`, by their names in a file. With `keep`, `Selection`s of them."""
    if not rows.is_sparse:
        values = rows.values if keep is None else Selection(rows.values, keep)
        return {"bits" if rows.is_packed else "values": values}
    if keep is None:
        return {"values": rows.values, "columns": rows.columns, "offsets": rows.offsets}
    lengths = np.diff(rows.offsets)
    entries = keep.repeat(lengths)
    return {
        "values": Selection(rows.values, entries),
        "columns": Selection(rows.columns, entries),
        "offsets": offsets_of(lengths[keep], rows.offsets.dtype),
    }


def checked_rows(arrays: Mapping[str, Any], n_columns: int, n_threads: int | None) -> Rows:
    """The inverse of `arrays_of`, which trusts the arrays no more than any other input."""
    data: Any
    if "bits" in arrays:
        data = PackedBits(arrays["bits"], n_columns)
    elif "offsets" in arrays:
        from scipy import sparse

        # The constructor would narrow the indices, and so copy those of a mapped file.
        data = sparse.csr_array((len(arrays["offsets"]) - 1, n_columns))
        data.data, data.indices, data.indptr = (arrays[n] for n in ("values", "columns", "offsets"))
    else:
        data = arrays["values"]
    return as_rows(data, "a segment", n_threads)


def offsets_of(lengths: NDArray[Any], dtype: Any = np.int64) -> NDArray[Any]:
    offsets = np.zeros(len(lengths) + 1, dtype)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def n_bytes(rows: Rows) -> int:
    return sum(array.nbytes for array in arrays_of(rows).values())


def is_read_only_map(array: NDArray[Any]) -> bool:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap) and memoryview(owner).readonly


def private_copy(rows: Rows, n_threads: int | None) -> Rows:
    """Rows that no one else can write to."""

    def own(array: NDArray[Any]) -> NDArray[Any]:
        return array if is_read_only_map(array) else row_major_copy(array, n_threads)

    return _rebuilt(rows, own, own(rows.offsets) if rows.is_sparse else None)


def take(rows: Rows, positions: NDArray[np.int64]) -> Rows:
    if not rows.is_sparse:
        return _rebuilt(rows, lambda values: np.ascontiguousarray(values[positions]), None)
    starts = rows.offsets[positions]
    lengths = rows.offsets[positions + 1] - starts
    offsets = offsets_of(lengths, rows.offsets.dtype)
    entries = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1], dtype=offsets.dtype)
    return _rebuilt(rows, lambda array: array[entries], offsets)


def can_stack(parts: Sequence[Rows]) -> bool:
    """Whether one dtype holds all their values. None does for large integers beside floats."""
    wide = [rows for rows in parts if rows.dtype.kind in "iu" and rows.most >= 2**53]
    return not wide or _common_dtype(parts).kind in "iu"


def stacked_bytes(parts: Sequence[Rows]) -> int:
    """About the most that `stack(parts)` can take."""
    if all(rows.is_packed for rows in parts):
        return sum(rows.values.nbytes for rows in parts)
    itemsize, n_columns = _common_dtype(parts).itemsize, parts[0].n_columns
    n_entries = sum(r.n_stored if r.is_sparse else len(r) * n_columns for r in parts)
    return min(n_entries * (itemsize + 4), sum(map(len, parts)) * n_columns * itemsize)


def stack(parts: Sequence[Rows], n_threads: int | None) -> Rows:
    """The parts one after the other. Those of mixed storage get whichever is smaller."""
    dtype, n_columns = _common_dtype(parts), parts[0].n_columns
    if all(rows.is_packed for rows in parts):
        return Rows.bits(np.concatenate([rows.values for rows in parts]), n_columns)
    if _suits_csr(parts, dtype):
        entries, columns, lengths = zip(*map(_entries, parts), strict=True)
        largest = max(n_columns, sum(map(len, entries)))
        index_dtype = np.int32 if largest < _INT32_LIMIT else np.int64
        stacked = Rows.csr(
            np.concatenate(entries, dtype=dtype),
            np.concatenate(columns, dtype=index_dtype),
            offsets_of(np.concatenate(lengths), index_dtype),
            n_columns,
        )
    else:
        values = concatenated([_dense(rows).ravel() for rows in parts], n_threads)
        stacked = Rows.dense(values.reshape(sum(map(len, parts)), n_columns))
    if any(rows.dtype != dtype for rows in parts):  # a small integer's `most` is only its dtype's
        check_values(stacked, "rows", n_threads)
    else:
        stacked.least, stacked.most = min(r.least for r in parts), max(r.most for r in parts)
        stacked.whole = all(rows.whole for rows in parts)
    return stacked


def _rebuilt(
    rows: Rows, change: Callable[[NDArray[Any]], NDArray[Any]], offsets: NDArray[Any] | None
) -> Rows:
    """Rows of the same storage, whose values are among those of `rows`."""
    values = change(rows.values)
    if offsets is not None:
        rebuilt = Rows.csr(values, change(rows.columns), offsets, rows.n_columns)
    else:
        rebuilt = Rows.bits(values, rows.n_columns) if rows.is_packed else Rows.dense(values)
    rebuilt.least, rebuilt.most, rebuilt.whole = rows.least, rows.most, rows.whole
    return rebuilt


def _common_dtype(parts: Sequence[Rows]) -> np.dtype[Any]:
    return np.result_type(*{rows.dtype for rows in parts})


def _suits_csr(parts: Sequence[Rows], dtype: np.dtype[Any]) -> bool:
    n_sparse = sum(rows.is_sparse for rows in parts)
    if n_sparse in (0, len(parts)):
        return n_sparse > 0
    n_entries = sum(r.n_stored if r.is_sparse else np.count_nonzero(_dense(r)) for r in parts)
    n_values = sum(map(len, parts)) * parts[0].n_columns
    return int(n_entries) * (dtype.itemsize + 4) < n_values * dtype.itemsize


def _dense(rows: Rows) -> NDArray[Any]:
    if rows.is_packed:
        return np.unpackbits(rows.values, axis=1, count=rows.n_columns).view(bool)
    if not rows.is_sparse:
        return rows.values
    values = np.zeros((len(rows), rows.n_columns), rows.dtype)
    values[np.arange(len(rows)).repeat(np.diff(rows.offsets)), rows.columns] = rows.values
    return values


def _entries(rows: Rows) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The stored values, their columns, and how many each row has."""
    if rows.is_sparse:
        return rows.values, rows.columns, np.diff(rows.offsets)
    values = _dense(rows)
    owners, columns = values.nonzero()
    return values[owners, columns], columns, np.bincount(owners, minlength=len(rows))
