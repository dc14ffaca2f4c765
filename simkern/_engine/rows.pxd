from libc.stdint cimport int64_t

from simkern._kernels.tables cimport Block, Dtype, FloatKernels, RowView, Span, csr_offset


cdef class Rows:
    cdef RowView view
    cdef readonly object values
    cdef readonly object offsets
    cdef readonly object columns
    cdef readonly Py_ssize_t longest_row
    cdef public double least
    cdef public double most


cdef inline RowView view_of_block(const Block* block, const FloatKernels* kernels) noexcept nogil:
    return RowView(
        <const char*>block.values, kernels.dtype, block.n_rows, block.n_columns,
        block.stride * kernels.itemsize, kernels.itemsize, NULL, NULL, False,
    )


cdef inline Span span_of(Py_ssize_t index, Py_ssize_t size, Py_ssize_t n) noexcept nogil:
    """The index-th piece of range(n) cut into pieces of `size`."""
    return Span(index * size, min(size, n - index * size))


cdef inline Span stored_entries(const RowView* view, Py_ssize_t row) noexcept nogil:
    cdef int64_t start = csr_offset(view, row)
    return Span(start, csr_offset(view, row + 1) - start)
