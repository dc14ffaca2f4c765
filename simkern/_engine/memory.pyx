"""Scratch memory for jobs."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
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


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Arena:
    """Owns memory until it is collected. No two pieces share a cache line.

    All of it is reported to tracemalloc. Large pieces come from NumPy, which asks for huge pages.
    """

    def __dealloc__(self):
        cdef void** block
        while self.last_small:
            block, self.last_small = self.last_small, <void**>self.last_small[0]
            PyMem_RawFree(block)

    cdef void* take(self, Py_ssize_t n_bytes) except NULL:
        cdef Py_ssize_t size = n_bytes + 2 * CACHE_LINE
        cdef void** block
        cdef bint owned = True
        cdef Py_ssize_t start = self.n_used + (-<size_t>&self.room[self.n_used] & (CACHE_LINE - 1))
        if 0 <= n_bytes < <Py_ssize_t>sizeof(self.room) - CACHE_LINE - start and not SANITIZED:
            self.n_used = start + max(n_bytes, 1)
            return &self.room[start]
        if 0 <= n_bytes < SMALL:
            block = <void**>PyMem_RawMalloc(size)
            if not block:
                raise MemoryError
            block[0], self.last_small = self.last_small, block
        else:
            array = scratch_array(size, "u1")
            self.large = self.large or []
            self.large.append(array)
            block, owned = <void**>cnp.PyArray_DATA(array), array.flags.owndata
        cdef void* piece = <void*>((<size_t>block | (CACHE_LINE - 1)) + 1)
        if SANITIZED and owned:  # or the padding would hide small overruns
            poison(block + 1, size - sizeof(void*))
            unpoison(piece, n_bytes)
        return piece

    cdef void* zeros(self, Py_ssize_t n_bytes) except NULL:
        return memset(self.take(n_bytes), 0, n_bytes)
