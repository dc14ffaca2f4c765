from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from simkern._engine.memory cimport Arena, Buffer
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Desk, Scorer
from simkern._engine.tasks cimport Status
from simkern._kernels.tables cimport FloatKernels, Overlap, SharedColumns, Span, Terms


cdef enum:
    STRIP_ROWS = 24  # of X, that go through a block's dense columns together
    MOST_ROW_ENTRIES = 1 << 22  # so that 32 bits address a block's postings
    DENSE = 0x7fffffff
    NO_KEY = -1
    N_FLAGS = 1 << 15


cdef struct Entry:
    int64_t column
    double value


# Consecutive rows as lists of entries, in the form that the postings hold.
cdef struct Listing:
    Span rows
    Buffer entries
    Buffer ends  # Py_ssize_t: where each row's entries start, and where the last one's end
    Buffer sizes  # double: each row's own total, or for products its squared length
    bint has_negatives
    bint unscaled  # whether even the rows of an angular metric keep their lengths
    const char* wanted  # NULL, or flags: a column is left out unless that of its last bits is set


cdef struct ListedRow:
    const Entry* entries
    Py_ssize_t count
    double size


cdef struct Place:
    uint32_t start  # until the column is placed, the bits of its largest magnitude in float32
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
    char* row_terms  # a number for each row, whose meaning is the subclass's
    void* memory
    double largest_size
    double least_size  # above zero
    double pivot  # what float postings take from the sizes
    double largest_value  # these two for rounded postings only
    double* dense_steps


cdef class Postings:
    cdef PostingBlock* blocks
    cdef Py_ssize_t n_blocks
    cdef Py_ssize_t block_rows
    cdef double* sizes  # of the rows, as in a Listing, padded
    cdef Arena arena
    cdef bint has_negatives
    cdef bint is_plain  # whether the rows are unscaled, and no column is dense
    cdef const char* wanted  # as in a Listing

    cdef int build(self, Metric metric, Rows y, Py_ssize_t block_rows, n_threads) except -1
    cdef Status fill(self, PostingBlock* block, const Listing* listing) noexcept nogil
    cdef void lend_lengths(self, Scorer scorer) noexcept


cdef class FloatPostings(Postings):
    cdef const FloatKernels* kernels
    cdef void* terms  # the sizes, less their block's pivot, in the postings' precision
    cdef bint has_pivots

    cdef int build_in(
        self, Metric metric, Rows y, bint single, Py_ssize_t block_rows, n_threads
    ) except -1
    cdef SharedColumns find(
        self, const PostingBlock* table, const Entry* entries, Py_ssize_t n, const Terms* terms,
        Overlap* room,
    ) noexcept nogil


cdef Status list_rows(Scorer scorer, Desk* desk, bint of_x, Span rows, Listing* out) noexcept nogil
cdef void free_listing(Listing* listing) noexcept nogil
cdef Py_ssize_t even_block_rows(Rows y, Py_ssize_t most, Py_ssize_t multiple, n_threads) except -1
cdef FloatPostings build_postings(
    Metric metric, Rows y, bint single, n_threads, Py_ssize_t block_rows=*
)


cdef inline ListedRow listed_row(const Listing* listing, Py_ssize_t i) noexcept nogil:
    cdef const Py_ssize_t* ends = <const Py_ssize_t*>listing.ends.data + i
    return ListedRow(
        <const Entry*>listing.entries.data + ends[0], ends[1] - ends[0],
        (<const double*>listing.sizes.data)[i],
    )


cdef inline Py_ssize_t home_slot(const PostingBlock* block, int64_t column) noexcept nogil:
    return (<uint64_t>column * 0x9e3779b97f4a7c15ULL) >> block.shift if block.keys else column


cdef inline Py_ssize_t slot_of(const PostingBlock* block, int64_t column) noexcept nogil:
    """The column's slot or, if it has none, an empty one."""
    cdef Py_ssize_t slot = home_slot(block, column)
    while block.keys and block.keys[slot] != column and block.keys[slot] != NO_KEY:
        slot = (slot + 1) & (block.n_slots - 1)
    return slot


cdef inline double largest_value(Place place) noexcept nogil:
    """A little above every magnitude in a column that is not placed yet."""
    cdef float largest
    memcpy(&largest, &place.start, 4)
    return largest * (1 + 2.0**-22)


cdef inline void place_column(
    PostingBlock* block, Place* place, Py_ssize_t frequent, Py_ssize_t* n_sparse
) noexcept nogil:
    """Make a counted column the next dense one, or give it an empty list of the right length."""
    if place.count > frequent:
        place[0] = Place(block.n_dense, DENSE)
        block.n_dense += 1
    else:
        n_sparse[0] += place.count
        place[0] = Place(n_sparse[0] - place.count, 0)
