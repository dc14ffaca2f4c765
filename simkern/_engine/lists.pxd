from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from simkern._engine.loader cimport Row
from simkern._kernels.tables cimport Dtype


# One worker's rows, and the pair as `reduce` takes it.
cdef struct Desk:
    Row x
    Row y
    double* x_lanes
    double* y_lanes
    double* weight_lanes
    Py_ssize_t n_dealt  # beyond which the lanes of listed rows are zeros
    Py_ssize_t* places  # an open-addressed table of x's entries
    Py_ssize_t tabled  # the x that it holds
    int shift
    Py_ssize_t* matches  # the entries of y that x may have too


ctypedef fused Column:
    int32_t
    int64_t


cdef bint are_disjoint(const Row* x, const Row* y) noexcept nogil
cdef Py_ssize_t deal_pair(
    Desk* desk, const Row* x, const Row* y, const double* weights
) noexcept nogil
cdef double subtract(
    const Row* x, const Row* y, bint squares, bint compensated, bint* are_apart
) noexcept nogil
cdef double multiply(
    Desk* desk, const Column* columns, const void* values, Dtype dtype, Py_ssize_t n,
    bint compensated,
) noexcept nogil
cdef double multiply_dense(
    const Row* x, const void* y, Dtype dtype, bint compensated
) noexcept nogil
cdef int table_bits(Py_ssize_t n_entries) noexcept nogil


cdef inline void clear_lanes(Desk* desk) noexcept nogil:
    memset(desk.x_lanes, 0, desk.n_dealt * sizeof(double))
    memset(desk.y_lanes, 0, desk.n_dealt * sizeof(double))
