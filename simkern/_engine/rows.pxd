from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from simkern._kernels.tables cimport *


cdef class Rows:
    cdef RowView view
    cdef readonly object values
    cdef readonly object offsets
    cdef readonly object columns
    cdef readonly Py_ssize_t longest_row
    cdef public double least
    cdef public double most
    cdef public bint whole
    cdef bint is_presumed  # to be like its first values, instead of surveyed
    cdef object negatives

    cdef double mean_entries(self) noexcept
    cdef bint has_negatives(self) except -1
    cdef Rows reinterpreted(self, dtype)


cdef bint keeps_to_bounds(Rows rows, const FloatKernels* kernels, Span some) noexcept nogil
cdef int confirm(Rows rows, n_threads) except -1


cdef inline Span span_of(Py_ssize_t index, Py_ssize_t size, Py_ssize_t n) noexcept nogil:
    """The index-th piece of range(n) cut into pieces of `size`."""
    return Span(index * size, min(size, n - index * size))


cdef inline bint is_column_major(Rows rows) noexcept nogil:
    return not rows.view.offsets and rows.view.n_columns > 1 and (
        llabs(rows.view.row_stride) < llabs(rows.view.column_stride)
    )


cdef inline bint holds_float_rows(const RowView* view) noexcept nogil:
    """Dense ones, which a kernel can sum where they lie."""
    return not view.offsets and view.dtype in (FLOAT32, FLOAT64) and (
        view.column_stride == (4 if view.dtype == FLOAT32 else 8)
    )


cdef inline Span stored_entries(const RowView* view, Py_ssize_t row) noexcept nogil:
    cdef int64_t start = csr_offset(view, row)
    return Span(start, csr_offset(view, row + 1) - start)


cdef inline void convert_block(
    const Block* block, Dtype dtype, void* out, Py_ssize_t out_stride, const FloatKernels* target
) noexcept nogil:
    """Copy a block of float64 or 32-bit numbers into the target's precision."""
    cdef Py_ssize_t size = 8 if dtype == FLOAT64 else 4
    cdef RowView view = RowView(
        <const char*>block.values, dtype, block.n_rows, block.n_columns, block.stride * size, size,
        NULL, NULL, False,
    )
    target.gather(&view, Span(0, block.n_rows), Span(0, block.n_columns), out, out_stride)


cdef inline void put(void* values, Py_ssize_t k, double value, Dtype dtype) noexcept nogil:
    if dtype == FLOAT32:
        (<float*>values)[k] = <float>value
    else:
        (<double*>values)[k] = value


cdef inline double get(const void* values, Py_ssize_t k, Dtype dtype) noexcept nogil:
    return (<const float*>values)[k] if dtype == FLOAT32 else (<const double*>values)[k]
