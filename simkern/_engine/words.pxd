from libc.stdint cimport uint32_t

from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport FloatKernels, IntegerKernels, Span


cdef class Words:
    cdef Rows rows
    cdef double* terms
    cdef double* lengths  # squared; for bytes only
    cdef Py_ssize_t n_packed
    cdef Arena arena
    cdef const FloatKernels* floats
    cdef const IntegerKernels* kernels

    cdef void fill_slices(self, Span rows, uint32_t* slices) noexcept nogil


# How bytes are packed: each less `bias`, and a row's term from its sum and its sum of squares.
cdef struct ByteLayout:
    bint widened  # to 16 bits
    int bias
    double sum_factor
    double squares_factor
    double per_column  # those that pad the last word included


cdef bint holds_bits(Rows rows) noexcept
cdef bint compares_bits(Metric metric, Rows x, Rows y) noexcept
cdef double count_scale(Metric metric) noexcept nogil
cdef Words as_bits(Rows rows, n_threads)
cdef bint prefers_slices(Words like_x, Py_ssize_t n_x, Py_ssize_t n_y) except -1
cdef Words as_bytes(Rows rows, ByteLayout layout, bint all_or_none, n_threads)
