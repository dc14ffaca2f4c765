from libc.math cimport sqrt

from simkern._engine.loader cimport Loader, Row
from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport FloatKernels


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


cdef class Scorer:
    cdef Metric metric
    cdef Loader x
    cdef Loader y
    cdef const FloatKernels* kernels
    cdef Arena arena
    cdef Py_ssize_t capacity
    cdef bint whole_totals
    cdef bint exact_sums  # in any order
    cdef bint adds_sizes
    cdef bint reads_in_place
    cdef bint multiplies_in_place
    cdef double pair_cost

    cdef Desk* new_desk(self) except NULL
    cdef double score(self, Desk* desk, Py_ssize_t i, Py_ssize_t j) noexcept nogil
    cdef double least_score(self, Desk* desk, Py_ssize_t i) noexcept nogil
    cdef double own_total(self, Desk* desk, const Row* row) noexcept nogil


cdef Scorer make_scorer(Metric metric, Rows x, Rows y, bint listed=*)


cdef inline double angular(double product, double x_length, double y_length) noexcept nogil:
    if x_length <= 0 or y_length <= 0:
        return 1
    # For equal rows this is 1 - s / sqrt(s * s), which is exactly 0.
    return min(max(1 - product / sqrt(x_length * y_length), 0), 2)
