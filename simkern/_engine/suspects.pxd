# Walks through the suspects, the NaNs, of a block of results.

from simkern._engine.rows cimport put
from simkern._kernels.tables cimport MOST_PICKED, Block, FloatKernels, Picked, Sieve, Span


cdef struct Suspects:
    Py_ssize_t i  # the current one's row and column
    Py_ssize_t j
    const Block* block
    const FloatKernels* kernels
    Span rest  # of row i
    Py_ssize_t n_found
    Picked found[MOST_PICKED]


cdef inline void find_suspects(
    Suspects* suspects, const Block* block, const FloatKernels* kernels
) noexcept nogil:
    suspects.block, suspects.kernels = block, kernels
    suspects.i, suspects.rest, suspects.n_found = -1, Span(0, 0), 0


cdef inline bint next_suspect(Suspects* suspects) noexcept nogil:
    cdef const Block* block = suspects.block
    cdef Sieve only_nan = Sieve(0, 0, 1, NULL)
    while not suspects.n_found:
        if suspects.rest.count <= 0:
            suspects.i += 1
            suspects.rest = Span(0, block.n_columns)
        if suspects.i == block.n_rows:
            return False
        suspects.n_found = suspects.kernels.sift(
            &only_nan, <char*>block.values + suspects.i * block.stride * suspects.kernels.itemsize,
            &suspects.rest, suspects.found,
        )
    suspects.n_found -= 1
    suspects.j = suspects.found[suspects.n_found].index
    return True


cdef inline void settle_suspect(const Suspects* suspects, double result) noexcept nogil:
    cdef Py_ssize_t place = suspects.i * suspects.block.stride + suspects.j
    put(suspects.block.values, place, result, suspects.kernels.dtype)
