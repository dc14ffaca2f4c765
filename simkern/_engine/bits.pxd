from simkern._engine.memory cimport Arena
from simkern._engine.rows cimport Rows


cdef class BitRows:
    cdef Rows words
    cdef double* counts
    cdef Arena arena


cdef bint holds_bits(Rows rows) noexcept
cdef BitRows as_bits(Rows rows, object n_threads)
