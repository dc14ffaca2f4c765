from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from simkern._engine.memory cimport Arena, Buffer
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Desk, Scorer
from simkern._engine.tasks cimport Status
from simkern._kernels.tables cimport FloatKernels, Overlap, SharedColumns, Span, Terms


cdef enum:
    STRIP_ROWS = 24  # of X, that go through a block's dense columns together
    MOST_ROW_ENTRIES = 1 << 22  # so that 32 bits address a block's postings


cdef struct Entry:
    int64_t column
    double value


# Consecutive rows as lists of entries, in the form that the postings hold.
cdef struct Listing:
    Span rows
    Buffer entries
    Buffer ends  # Py_ssize_t: where each row's entries start, and where the last one's end
    Buffer sizes  # double: each row's own total, or for dot products its squared length
    bint has_negatives


cdef struct Place:
    uint32_t start
    uint32_t count  # DENSE if `start` counts dense columns


cdef struct PostingBlock:
    Span rows
    Py_ssize_t n_dense
    Py_ssize_t n_slots
    int shift
    int64_t* keys  # an open-addressed table of columns; NULL if a column is its own slot
    Place* places
    uint16_t* members
    char* values
    char* dense
    char* dense_lengths  # of each row, over the dense columns
    void* memory
    double largest_size


cdef class Postings:
    cdef const FloatKernels* kernels
    cdef PostingBlock* blocks
    cdef Py_ssize_t n_blocks
    cdef Py_ssize_t block_rows
    cdef double* sizes  # of the rows, as in a Listing, padded
    cdef void* terms  # the sizes in the postings' precision
    cdef Arena arena
    cdef bint has_negatives

    cdef SharedColumns find(
        self, Py_ssize_t b, const Entry* entries, Py_ssize_t n, const Terms* terms, Overlap* room
    ) noexcept nogil


cdef Status list_rows(Scorer scorer, Desk* desk, bint of_x, Span rows, Listing* out) noexcept nogil
cdef void free_listing(Listing* listing) noexcept nogil
cdef Postings build_postings(Metric metric, Rows y, bint single, n_threads)
