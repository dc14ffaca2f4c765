cimport cython
from libc.stdlib cimport realloc


cdef extern from "platform.h" nogil:
    void prefetch_line(const void* p)
    void prefetch_to_l2(const void* p)  # which can await more lines at once


cdef enum:
    CACHE_LINE = 64


@cython.final
@cython.no_gc
cdef class Arena:
    cdef void** last_small  # each begins with a pointer to the one before
    cdef list large
    cdef Py_ssize_t n_used
    cdef char room[1536]  # for the first pieces, which spares a tiny job most calls to malloc
    cdef void* take(self, Py_ssize_t n_bytes) except NULL
    cdef void* zeros(self, Py_ssize_t n_bytes) except NULL


# An array that a worker grows without the GIL. It starts zeroed; its owner frees `data`.
cdef struct Buffer:
    void* data
    size_t capacity  # in bytes


cdef inline bint reserve(Buffer* buffer, size_t n_bytes) noexcept nogil:
    """Make room for `n_bytes` in all, keeping the contents. Return False if memory ran out."""
    if n_bytes <= buffer.capacity:
        return True
    n_bytes = max(n_bytes, 2 * buffer.capacity)
    cdef void* grown = realloc(buffer.data, n_bytes)
    if grown:
        buffer.data, buffer.capacity = grown, n_bytes
    return grown != NULL


cdef inline Py_ssize_t ceil_div(Py_ssize_t n, Py_ssize_t divisor) noexcept nogil:
    return (n + divisor - 1) // divisor


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t multiple) noexcept nogil:
    return ceil_div(n, multiple) * multiple


cdef inline Py_ssize_t clamp(Py_ssize_t n, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    return max(low, min(n, high))
