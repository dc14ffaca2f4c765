from simkern._engine.blocks cimport Blocks, Purpose
from simkern._engine.metric cimport Metric
from simkern._engine.postings cimport Listing, Postings
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Desk
from simkern._engine.tasks cimport Status
from simkern._kernels.tables cimport Block, Finish, Overlap, Span, Terms


cdef struct OverlapWorker:
    Desk* desk
    Listing x
    Overlap* found
    void* sums
    void* partial_sums  # and their carries, for rows of several runs


cdef class Overlaps(Blocks):
    cdef Postings postings
    cdef Terms terms
    cdef Finish finish
    cdef int n_allocated

    cdef void sum_row(
        self, OverlapWorker* worker, const Terms* terms, Py_ssize_t row, Py_ssize_t block, void* out
    ) noexcept nogil
    cdef double sum_error(self, Py_ssize_t n_entries) noexcept nogil


cdef Overlaps overlaps_with(Metric metric, Rows x, Rows y, Postings postings)
cdef Blocks overlap_blocks(Metric metric, Rows x, Rows y, Purpose purpose, n_threads)
