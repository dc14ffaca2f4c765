from libc.stdint cimport int32_t

from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.sample cimport Sample
from simkern._kernels.tables cimport Block


cdef class Basis:
    cdef Block words  # signed bytes, a row for each direction
    cdef const int32_t* sums  # of each row's bytes
    cdef double gain  # with which the projection lengthens no vector
    cdef double share_passed  # of the pairs, in a search for a few neighbours
    cdef tuple arrays


cdef Py_ssize_t count_directions(Py_ssize_t n_columns) noexcept
cdef bint has_few_directions(Sample sample) noexcept
cdef Basis learn_basis(Metric metric, Rows y, n_threads)
