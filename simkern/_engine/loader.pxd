from libc.stdint cimport int64_t

from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport SCORE_LANES, Affine, FloatKernels, Terms


cdef enum:
    # Wider rows have their sizes summed with compensation, since postings subtract from them.
    PLAIN_SIZE_COLUMNS = 1 << 12


# The running sums of `reduce`, for terms that come one at a time in the order of their columns.
cdef struct LaneSums:
    double totals[SCORE_LANES]
    double carries[SCORE_LANES]


cdef struct Row:
    Py_ssize_t index
    Py_ssize_t count
    double* values  # the input itself, if the loader has no need to change it
    int64_t* columns  # NULL if the row is dense; else followed by INT64_MAX, whose value is 0
    double* remainders  # what rounding took from 64-bit integers, or NULL
    LaneSums* sums  # scratch, all zeros between uses
    # For the forms that scale or count:
    double total
    double squared_length  # about the mean, for CENTRED_UNIT
    Affine shift  # from the stored row to the values, unless it had to be scaled
    Affine to_unit  # from the stored row to length 1; its scale is NaN if that is out of range


cdef class Loader:
    cdef Rows rows
    cdef Metric metric
    cdef const FloatKernels* kernels
    cdef Arena arena
    cdef bint listed
    cdef bint in_place
    cdef bint exact_integers
    cdef bint compensated
    cdef Py_ssize_t capacity
    cdef double* ones
    cdef const double* lengths  # squared, of all the rows, if somebody has measured them
    cdef object lender

    cdef int allocate(self, Row* row) except -1
    cdef void load(self, Py_ssize_t index, Row* row) noexcept nogil
    cdef double sum_of(self, const Row* row, bint squares) noexcept nogil
    cdef void prefetch(self, Py_ssize_t index) noexcept nogil


cdef Loader make_loader(Metric metric, Rows rows, bint listed, bint exact_integers=*)
cdef Py_ssize_t lanes_capacity(Py_ssize_t n_entries, Py_ssize_t n_columns) noexcept nogil
cdef int scale_to_one(const double* values, Py_ssize_t n, double* out) noexcept nogil


cdef inline bint needs_no_scaling(double squared_length) noexcept nogil:
    """Whether the product of two such lengths, about their means too, is safely in range."""
    return 1e-100 < squared_length < 1e100


cdef inline bint is_never_scaled(Rows rows) noexcept:
    return 1e-49 < rows.least and rows.most < 1e40


cdef inline void add_term(
    LaneSums* sums, int64_t column, double term, bint compensated
) noexcept nogil:
    cdef Py_ssize_t lane = column & (SCORE_LANES - 1)
    cdef double total = sums.totals[lane], rounded = total + term, taken = rounded - total
    sums.totals[lane] = rounded
    if compensated:
        sums.carries[lane] += (total - (rounded - taken)) + (term - taken)


cdef inline double finish_sums(LaneSums* sums, bint compensated) noexcept nogil:
    """Leaves zeros behind."""
    cdef double total = 0
    cdef int lane, half = SCORE_LANES // 2
    if compensated:
        for lane in range(SCORE_LANES):
            sums.totals[lane] += sums.carries[lane]
            sums.carries[lane] = 0
    for lane in range(half):
        total += sums.totals[lane] + sums.totals[half + lane]
        sums.totals[lane] = sums.totals[half + lane] = 0
    return total


# Deals a list's entries into the lanes that their columns would have in a dense row.
cdef struct Dealer:
    Py_ssize_t next_place[SCORE_LANES]


cdef inline void start_dealing(Dealer* dealer) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(SCORE_LANES):
        dealer.next_place[lane] = lane


cdef inline Py_ssize_t deal(Dealer* dealer, int64_t column) noexcept nogil:
    cdef Py_ssize_t place = dealer.next_place[column & (SCORE_LANES - 1)]
    dealer.next_place[column & (SCORE_LANES - 1)] = place + SCORE_LANES
    return place


cdef inline Py_ssize_t dealt_length(const Dealer* dealer) noexcept nogil:
    cdef Py_ssize_t lane, n = 0
    for lane in range(SCORE_LANES):
        n = max(n, dealer.next_place[lane] - lane)
    return n


cdef inline Py_ssize_t deal_row(const Row* row, double* lanes) noexcept nogil:
    """Return the length of what was dealt into the lanes, which must hold zeros."""
    cdef Py_ssize_t k
    cdef Dealer dealer
    start_dealing(&dealer)
    for k in range(row.count):
        lanes[deal(&dealer, row.columns[k])] = row.values[k]
    return dealt_length(&dealer)
