from simkern._engine.blocks cimport Blocks, Purpose, Scores
from simkern._engine.packer cimport Packer, Packing
from simkern._engine.rows cimport Rows
from simkern._engine.sample cimport Sample
from simkern._engine.tasks cimport Status
from simkern._engine.words cimport Words
from simkern._kernels.tables cimport *


cdef enum:
    SEGMENT = 2048  # with SUM_CHUNK, keeps a float32 sum within 96 roundings


cdef struct Side:
    Packing* packing
    Packing* plain
    Py_ssize_t segment  # that is packed
    void* terms
    void* factors


cdef struct Worker:
    Side x
    Side y
    Block x_packed
    void* panels
    void* sums
    void* totals  # and carries, for rows of several segments
    void* results  # if their precision is not that of the sums


cdef class Tiles(Blocks):
    cdef Packer x_packer
    cdef Packer y_packer
    cdef Packer x_plain  # beside packers that centre
    cdef Packer y_plain
    cdef double plain_floor
    cdef Words x_words
    cdef Words y_words
    cdef Tile tile
    cdef Terms terms
    cdef Dtype sums_dtype
    cdef Finish finish
    cdef Sample sample  # whose centre is taken from every row, if any
    cdef object weights
    cdef Py_ssize_t y_piece  # of a block, whose panels fit the L2 cache
    cdef bint has_terms
    cdef bint has_factors  # by which the finish brings rows to length 1, after any terms
    cdef bint has_chords  # between rows of length 1, whose terms make up for a row of zeros
    cdef bint sums_are_results

    cdef int pack_as(self, Rows x, Rows y, bint narrow, bint single) except -1
    cdef void choose_sizes(self, Purpose purpose) noexcept
    cdef void pack(self, Worker* worker, Py_ssize_t segment, Span columns) noexcept nogil
    cdef void set_terms(self, Side* side, Words words) noexcept nogil
    cdef bint subtract_close_pairs(
        self, Worker* worker, const Block* results, Span x_rows, Span y_rows
    ) noexcept nogil
