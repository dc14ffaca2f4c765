"""Turns every accepted form of input into checked `Rows`, without modifying it."""

import sys
from copy import copy
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from simkern._engine.csr import check_columns, offsets_of, sort_columns
from simkern._engine.rows import SUPPORTED_DTYPES, Rows, ready_rows, survey
from simkern._packed_bits import PackedBits

# A 2-D array-like, a SciPy sparse matrix or array, or PackedBits.
RowsLike: TypeAlias = Any


def is_sparse(data: object) -> bool:
    # Importing scipy.sparse is slow, and whoever holds a sparse matrix has done it already.
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def as_rows(data: RowsLike, name: str, n_threads: int | None, presume: bool = False) -> Rows:
    """Check `data`, which error messages call `name`. CSR rows come back sorted and summed.

    With `presume`, the values of a large array of floats are left to be checked as they are used.
    """
    if (rows := ready_rows(data, n_threads, presume)) is None:
        rows = as_unsurveyed_rows(data, name, n_threads)
        check_values(rows, name, n_threads)
    return rows


def as_unsurveyed_rows(data: RowsLike, name: str, n_threads: int | None) -> Rows:
    """The same, but for `check_values`."""
    if isinstance(data, PackedBits):
        return Rows.bits(data.array, data.n_bits)
    if is_sparse(data):
        return _as_csr(data, name, n_threads)
    array = as_numeric_array(data, name)
    _require_matrix(array.shape, name)
    return Rows.dense(array)


def as_row_pair(
    X: RowsLike,
    Y: RowsLike | None,
    n_threads: int | None,
    presume_x: bool = False,
    presume_y: bool = False,
) -> tuple[Rows, Rows]:
    """X and Y as rows of one width. With ``Y=None``, X twice."""
    x = as_rows(X, "X", n_threads, presume_x)
    y = x if Y is None or Y is X else as_rows(Y, "Y", n_threads, presume_y)
    require_one_width(x, y)
    return x, y


def require_one_width(x: Rows, y: Rows) -> None:
    if x.n_columns != y.n_columns:
        raise ValueError(f"X has {x.n_columns} columns, but Y has {y.n_columns}")


def as_numeric_array(data: Any, name: str) -> NDArray[Any]:
    """An aligned array of a supported dtype, copied only if it must be."""
    if type(data) is np.ndarray:
        array = data
    elif np.ma.is_masked(data):
        raise ValueError(f"{name} has masked values; fill or drop them first")
    else:
        try:
            array = np.asarray(data.detach() if hasattr(data, "detach") else data)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} cannot be read as an array of numbers: {error}") from error
    if array.dtype in SUPPORTED_DTYPES and array.flags.aligned:
        return array
    if array.dtype == object:
        return _from_objects(array, name)
    native = array.dtype.newbyteorder("=")
    if native not in SUPPORTED_DTYPES:
        raise TypeError(
            f"{name} must hold booleans, integers or floats of up to 64 bits, not {array.dtype}"
        )
    return array.astype(native)


def check_values(rows: Rows, name: str, n_threads: int | None) -> None:
    """Refuse NaN and infinity, and record the range of the magnitudes."""
    if not survey(rows, n_threads):
        row, value = _first_non_finite(rows)
        raise ValueError(f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} in row {row}")


def _as_csr(matrix: Any, name: str, n_threads: int | None) -> Rows:
    """A sparse matrix as valid CSR rows whose columns strictly rise."""
    _require_matrix(matrix.shape, name)
    if matrix.format != "csr":
        matrix = _to_csr(matrix, name)
    values, columns, offsets = csr_arrays(matrix, name)
    n_columns = matrix.shape[1]
    rows = Rows.csr(values, columns, offsets, n_columns)
    in_range, rising = check_columns(rows, n_threads)
    if not in_range:
        row = _row_of(rows, ((columns < 0) | (columns >= n_columns)).argmax())
        raise _malformed(name, f"row {row} has a column index outside [0, {n_columns})")
    if not rising:
        rows = sort_columns(rows, n_threads)
        rising = check_columns(rows, n_threads)[1]
    return rows if rising else _sum_duplicates(rows)


def _row_of(rows: Rows, entry: np.integer[Any]) -> int:
    return int(np.searchsorted(rows.offsets, entry, "right") - 1)


def csr_arrays(matrix: Any, name: str) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The values, columns and offsets of a 2-D CSR matrix, of which only offsets are checked."""
    n_rows = matrix.shape[0]
    values = np.asarray(as_numeric_array(matrix.data, name), order="C")
    columns, offsets = np.asarray(matrix.indices), np.asarray(matrix.indptr)

    if columns.dtype.kind not in "iu" or offsets.dtype.kind not in "iu":
        problem = "indices and indptr must be integers"
    elif offsets.shape != (n_rows + 1,) or offsets[0] != 0:
        problem = f"indptr must have {n_rows + 1} entries and start at 0"
    elif values.ndim != 1 or values.shape != columns.shape or offsets[-1] > len(values):
        problem = "data and indices must be 1-D, equally long, and as long as indptr says"
    elif (falling := offsets[1:] < offsets[:-1]).any():
        problem = f"indptr decreases at row {falling.argmax()}"
    else:
        index_dtype = np.int32 if columns.dtype == offsets.dtype == np.int32 else np.int64
        columns, offsets = (np.require(a, index_dtype, ["C", "A"]) for a in (columns, offsets))
        return values[: offsets[-1]], columns[: offsets[-1]], offsets
    raise _malformed(name, problem)


def _malformed(name: str, problem: str) -> ValueError:
    return ValueError(f"{name} is a malformed CSR matrix: {problem}")


def _require_matrix(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        hint = "; use reshape(1, -1) for one row or reshape(-1, 1) for one column"
        raise ValueError(
            f"{name} must be 2-D, not of shape {shape}{hint if len(shape) == 1 else ''}"
        )


def _from_objects(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Numbers held as objects, as a data frame of mixed dtypes gives them."""
    for kind in set(map(type, array.flat)):
        if not issubclass(kind, Real | np.bool_):
            index, value = next(item for item in np.ndenumerate(array) if type(item[1]) is kind)
            place = f" in row {index[0]}" if index else ""
            raise TypeError(f"{name} must hold real numbers, but has {value!r}{place}")
    numbers = np.array(array.tolist()).reshape(array.shape)
    return numbers if numbers.dtype in SUPPORTED_DTYPES else array.astype(np.float64)


def _first_non_finite(rows: Rows) -> tuple[int, float]:
    values = rows.values.reshape(-1, 1) if rows.is_sparse else rows.values
    size = max(1, 2**20 // values.shape[1])
    start = next(i for i in range(0, len(values), size) if not np.isfinite(values[i:][:size]).all())
    row, column = np.argwhere(~np.isfinite(values[start:][:size]))[0] + (start, 0)
    return _row_of(rows, row) if rows.is_sparse else int(row), values[row, column]


def _summable(values: NDArray[Any]) -> NDArray[Any]:
    """A copy in a dtype that SciPy can add up, and in which duplicate entries do not wrap."""
    if values.dtype.kind in "iu" and values.itemsize < 8:
        return values.astype(np.int64)
    return values.astype(np.float32 if values.dtype == np.float16 else values.dtype)


def _to_csr(matrix: Any, name: str) -> Any:
    from scipy import sparse

    # SciPy converts without checking, and its checks may replace a matrix's arrays.
    try:
        if matrix.format in ("csc", "bsr"):
            matrix = copy(matrix)
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():  # which SciPy overlooks if it ends at 0
                raise ValueError("indptr must be a non-decreasing sequence")
        # CSC and sorted COO keep their duplicate entries; others are widened, lest a sum wrap.
        is_usable = matrix.dtype in SUPPORTED_DTYPES - {np.dtype(np.float16)}
        if matrix.format == "csc" and is_usable:
            return matrix.tocsr()
        entries = matrix.tocoo()
        values = entries.data if is_usable else _summable(as_numeric_array(entries.data, name))
        entries = sparse.coo_array((values, entries.coords), shape=matrix.shape)
        if (entries.row[:-1] <= entries.row[1:]).all():
            offsets = offsets_of(np.require(entries.row, None, ["C", "A"]), matrix.shape[0])
            return sparse.csr_array((values, entries.col, offsets), shape=matrix.shape)
        entries.data = _summable(values)
        return entries.tocsr()
    except ValueError as error:
        raise ValueError(
            f"{name} is a malformed {matrix.format.upper()} matrix: {error}"
        ) from error


def _sum_duplicates(rows: Rows) -> Rows:
    from scipy import sparse

    matrix = sparse.csr_array(
        (_summable(rows.values), rows.columns.copy(), rows.offsets.copy()),
        shape=(len(rows), rows.n_columns),
    )
    matrix.sum_duplicates()
    return Rows.csr(matrix.data, matrix.indices, matrix.indptr, rows.n_columns)
