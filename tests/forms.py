"""The metrics, dtypes and storage forms that table-driven tests run over."""

import os

import numpy as np
import pytest
from scipy import sparse

from simkern import PackedBits

# Keyword arguments by test name. Haversine takes only two columns, and has its own tests.
METRICS = {
    name: {"metric": name}
    for name in (
        *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming"),
        *("cosine", "correlation", "jaccard", "negative_dot"),
    )
} | {f"p={p}": {"metric": "minkowski", "p": p} for p in (0, 0.5, 1.5, 3)}
P_NORMS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "p=0", "p=0.5", "p=1.5", "p=3")
WEIGHTED = (*P_NORMS, "hamming")

FLOATS = ("float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
DTYPES = ("float16", *FLOATS, *INTEGERS, "bool")

on_demand = pytest.mark.skipif(
    not os.environ.get("SIMKERN_LARGE"), reason="takes minutes and 9 GB; set SIMKERN_LARGE=1"
)

# AddressSanitizer reserves terabytes of addresses, and has an allocator of its own, which a fork
# can catch locked.
unsanitized = pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="sanitized")
replaces_a_mapped_file = pytest.mark.skipif(os.name == "nt", reason="Windows refuses that")


def over_metrics(*names):
    """Parametrize `metric`, a dict of keyword arguments, over these names or over all."""
    names = names or tuple(METRICS)
    return pytest.mark.parametrize("metric", [METRICS[name] for name in names], ids=names)


def over(name, values):
    """Parametrize over a sequence, or over a dict's values with its keys as ids."""
    if isinstance(values, dict):
        return pytest.mark.parametrize(name, values.values(), ids=list(values))
    return pytest.mark.parametrize(name, values, ids=str)


def random_rows(rng, n_rows, n_columns, dtype="float64", density=0.7):
    """Rows with zeros and repeated values, so that no metric is constant on them."""
    dtype, shape = np.dtype(dtype), (n_rows, n_columns)
    if dtype.kind == "f":
        values = rng.normal(size=shape).astype(dtype)
    elif dtype.kind == "b":
        values = rng.random(shape) < 0.6
    else:
        limits = np.iinfo(dtype)
        values = rng.integers(max(limits.min, -(2**40)), min(limits.max, 2**40), shape, dtype, True)
    values[rng.random(shape) < 0.2] = 1
    values[rng.random(shape) >= density] = 0
    return values


def with_special_rows(X, Y):
    """Plant a zero row, a constant row and a duplicate in each, and a row that both share."""
    for rows in (X, Y):
        rows[1], rows[3], rows[-1] = 0, 1, rows[2]
    Y[4] = X[0]
    return X, Y


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def _strided(array):
    return np.repeat(np.repeat(array, 2, axis=0), 3, axis=1)[::2, ::3]


def _unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def _raw_csr(values, columns, offsets, shape, index_dtype=np.int32):
    """Read-only CSR exactly as given: the constructor would tidy it."""
    matrix = sparse.csr_array(shape, dtype=values.dtype)
    matrix.data = read_only(values)
    matrix.indices, matrix.indptr = (read_only(a.astype(index_dtype)) for a in (columns, offsets))
    return matrix


def _csr_int64(array):
    m = sparse.csr_array(array)
    return _raw_csr(m.data, m.indices, m.indptr, m.shape, np.int64)


def _csr_unsorted(array):
    m = sparse.csr_array(array[:, ::-1])
    return _raw_csr(m.data, m.shape[1] - 1 - m.indices, m.indptr, m.shape)


def _csr_stored_zeros(array):
    stored = (array != 0) | (np.arange(array.size).reshape(array.shape) % 3 == 0)
    m = sparse.csr_array(stored)
    return _raw_csr(array[stored], m.indices, m.indptr, m.shape)


def _csr_duplicates(array):
    m = sparse.csr_array(array)
    half = m.data / 2 if m.dtype.kind == "f" else m.data // 2
    parts = (m.data, m.data) if m.dtype == bool else (half, m.data - half)
    return _raw_csr(np.column_stack(parts).ravel(), m.indices.repeat(2), 2 * m.indptr, m.shape)


def _coo_duplicates(array):
    m = _csr_duplicates(array)
    rows = np.arange(len(array)).repeat(np.diff(m.indptr))
    return sparse.coo_array((m.data[::-1], (rows[::-1], m.indices[::-1])), shape=m.shape)


def packed(array):
    """Packed bits whose spare bits are set, since they must be ignored."""
    return PackedBits(~np.packbits(array == 0, axis=1), array.shape[1])


DENSE_FORMS = {
    "c_order": np.ascontiguousarray,
    "f_order": np.asfortranarray,
    "strided": _strided,
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "read_only": read_only,
    "unaligned": _unaligned,
    "byte_swapped": lambda array: array.astype(array.dtype.newbyteorder()),
}
SPARSE_FORMS = {
    "csr": sparse.csr_array,
    "csr_matrix": sparse.csr_matrix,
    "csr_int64": _csr_int64,
    "csr_unsorted": _csr_unsorted,
    "csr_stored_zeros": _csr_stored_zeros,
    "csr_duplicates": _csr_duplicates,
    "csc": sparse.csc_array,
    "coo_duplicates": _coo_duplicates,
    "bsr": sparse.bsr_array,
    "lil": sparse.lil_array,
    "dok": sparse.dok_array,
}
FORMS = DENSE_FORMS | SPARSE_FORMS
STORAGES = {"dense": np.asarray, "sparse": sparse.csr_array}


def widened(array, n_columns):
    """The rows as CSR, with their columns spread evenly over `n_columns`."""
    m = sparse.csr_array(array)
    columns = m.indices.astype(np.int64) * ((n_columns - 1) // max(1, m.shape[1] - 1))
    return sparse.csr_array((m.data, columns, m.indptr), shape=(m.shape[0], n_columns))
