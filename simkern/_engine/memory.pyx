"""Scratch memory for jobs."""

cimport numpy as cnp
from libc.string cimport memset

from simkern._scratch import scratch_array

cnp.import_array()

cdef Py_ssize_t SMALL = 1 << 20  # bytes that are not worth a call to Python


cdef class Arena:
    """Owns memory until it is collected. No two pieces share a cache line.

    The memory comes from NumPy, which reports it to tracemalloc and asks for huge pages.
    """

    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, Py_ssize_t n_bytes) except NULL:
        cdef cnp.npy_intp size = n_bytes + 2 * CACHE_LINE
        if size < SMALL:
            block = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        else:
            block = scratch_array(size, "u1")
        self.blocks.append(block)
        return <void*>((<size_t>cnp.PyArray_DATA(block) | (CACHE_LINE - 1)) + 1)

    cdef void* zeros(self, Py_ssize_t n_bytes) except NULL:
        return memset(self.take(n_bytes), 0, n_bytes)
