"""Scratch memory for jobs."""

cimport numpy as cnp
from libc.string cimport memset

from simkern._scratch import scratch_array

cnp.import_array()


cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define SANITIZED 1
    #else
    #define ASAN_POISON_MEMORY_REGION(start, n_bytes)
    #define ASAN_UNPOISON_MEMORY_REGION(start, n_bytes)
    #define SANITIZED 0
    #endif
    """
    const bint SANITIZED
    void poison "ASAN_POISON_MEMORY_REGION"(void* start, size_t n_bytes)
    void unpoison "ASAN_UNPOISON_MEMORY_REGION"(void* start, size_t n_bytes)


cdef Py_ssize_t SMALL = 1 << 20  # bytes that are not worth a call to Python
# NumPy recycles blocks under 1 KB without freeing them, which would leave them poisoned.
cdef Py_ssize_t PADDING = 1024 if SANITIZED else 2 * CACHE_LINE


cdef class Arena:
    """Owns memory until it is collected. No two pieces share a cache line.

    The memory comes from NumPy, which reports it to tracemalloc and asks for huge pages.
    """

    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, Py_ssize_t n_bytes) except NULL:
        cdef cnp.npy_intp size = n_bytes + PADDING
        if size < SMALL:
            block = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        else:
            block = scratch_array(size, "u1")
        self.blocks.append(block)
        cdef void* piece = <void*>((<size_t>cnp.PyArray_DATA(block) | (CACHE_LINE - 1)) + 1)
        if SANITIZED and block.flags.owndata:  # or the padding would hide small overruns
            poison(cnp.PyArray_DATA(block), size)
            unpoison(piece, n_bytes)
        return piece

    cdef void* zeros(self, Py_ssize_t n_bytes) except NULL:
        return memset(self.take(n_bytes), 0, n_bytes)
