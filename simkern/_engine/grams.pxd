from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from simkern._engine.memory cimport Arena
from simkern._engine.tasks cimport Job, Status


cdef enum:
    NOWHERE = -1
    TAG_PADDING = 16  # readable bytes on either side of the tags


cdef class Words:
    cdef Arena arena
    cdef readonly object offsets
    cdef readonly Py_ssize_t n_texts, n_words
    cdef const int64_t* bounds  # the data of `offsets`
    cdef uint32_t* codes
    cdef uint8_t* tags  # a byte of each code, to compare eight words at once


cdef class Grams(Job):
    cdef Words words
    cdef Grams shorter, index
    cdef Arena arena
    cdef Arena spare  # owns the entries
    cdef Py_ssize_t size, n_chunks, n_parts, scratch_size
    cdef int phase
    cdef int32_t* first
    cdef int32_t* later
    cdef uint64_t* entries
    cdef int32_t* part_ends
    cdef int64_t* table_bounds
    cdef uint64_t* tables
    cdef uint64_t* scratch

    cdef int run_phase(self, int phase, Py_ssize_t n_tasks) except -1
    cdef int link(self, bint searchable) except -1


cdef inline Py_ssize_t text_at(Words words, Py_ssize_t position) noexcept nogil:
    """The last text that starts at or before a position."""
    cdef Py_ssize_t text = 0, n = words.n_texts, half
    while n > 1:
        half = n >> 1
        text += half if words.bounds[text + half] <= position else 0
        n -= half
    return text
