cimport cython
from libc.stdint cimport uint16_t

from simkern._engine.memory cimport CACHE_LINE, round_up
from simkern._engine.metric cimport Metric
from simkern._engine.postings cimport Listing, PostingBlock, Postings
from simkern._engine.rows cimport Rows
from simkern._kernels.rounded_tables cimport MAX_ROUNDED_PANEL, RoundedKernels


@cython.final
cdef class RoundedPostings(Postings):
    cdef const RoundedKernels* kernels
    cdef Rows rows
    cdef bint has_head_starts  # as its row terms, for Euclidean distances
    cdef uint16_t* earlier_copies  # of each row in its block, or fewer

    cdef void encode(
        self, PostingBlock* block, const Listing* listing, const double* gains, double* lengths
    ) noexcept nogil


cdef RoundedPostings build_rounded_postings(Metric metric, Rows y, n_threads)


cdef inline int rounded_up(double value) noexcept nogil:
    return <int>value + 1


cdef inline Py_ssize_t column_words(const PostingBlock* block) noexcept nogil:
    """Of a dense column, skewed so that several do not meet in the cache's sets."""
    return (round_up(block.rows.count, MAX_ROUNDED_PANEL) + CACHE_LINE) // 2
