from libc.math cimport sqrt
from libc.stdint cimport int64_t

from simkern._engine.lists cimport Desk
from simkern._engine.loader cimport Loader, Row
from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport FloatKernels


cdef enum:
    MOST_SCORED_ROWS = 64  # by `score_rows`


cdef class Scorer:
    cdef Metric metric
    cdef Loader x
    cdef Loader y
    cdef const FloatKernels* kernels
    cdef Arena arena
    cdef Py_ssize_t capacity
    cdef bint whole_totals
    cdef bint exact_sums  # in any order
    cdef bint compensated  # the sums of pairs
    cdef bint adds_sizes
    cdef bint seeks_apart  # dense rows without a shared column, unless any order gives their sum
    cdef bint reads_in_place
    cdef bint multiplies_in_place
    cdef bint subtracts_lists
    cdef double pair_cost

    cdef Desk* new_desk(self) except NULL
    cdef double score(self, Desk* desk, Py_ssize_t i, Py_ssize_t j) noexcept nogil
    cdef void score_rows(
        self, Desk* desk, Py_ssize_t i, const int64_t* rows, Py_ssize_t n, double* out
    ) noexcept nogil
    cdef double least_score(self, Desk* desk, Py_ssize_t i) noexcept nogil
    cdef double own_total(self, Desk* desk, const Row* row) noexcept nogil


cdef bint is_mostly_zeros(Metric metric, Rows rows) noexcept
cdef Scorer make_scorer(Metric metric, Rows x, Rows y, bint listed=*)


cdef inline double angular(double product, double x_length, double y_length) noexcept nogil:
    if x_length <= 0 or y_length <= 0:
        return 1
    # For equal rows this is 1 - s / sqrt(s * s), which is exactly 0.
    return min(max(1 - product / sqrt(x_length * y_length), 0), 2)
