"""The screen for the Chebyshev distance between wide sparse rows.

A row's *peak* is its entry of the largest magnitude. The distance is at least the difference in the
column of either row's peak, to the bit, since the scorer takes the same differences. Most rows lack
the query's peak column, and once k are as close as that peak is high, only the column's postings
are left to look at. Without negative values, no distance exceeds the higher of the two peaks.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from simkern._engine.collector cimport Candidate, Collector, Slot, is_within
from simkern._engine.posting_screen cimport PostingScreen, Reader
from simkern._engine.postings cimport (
    MOST_ROW_ENTRIES, Entry, FloatPostings, ListedRow, Listing, PostingBlock, listed_row
)
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport *

cdef Terms PRODUCTS = Terms(PRODUCT, 1, NULL)
cdef double LEAST_DOUBLE = 5e-324


cdef Entry peak_of(ListedRow row) noexcept nogil:
    cdef Entry peak = Entry(0, 0)
    cdef Py_ssize_t k
    for k in range(row.count):
        if fabs(row.entries[k].value) > fabs(peak.value):
            peak = row.entries[k]
    return peak


cdef inline double value_at(const Entry* entries, Py_ssize_t n, Py_ssize_t column) noexcept nogil:
    while n > 1:
        entries += (n >> 1) * (entries[n >> 1].column <= column)
        n -= n >> 1
    return entries.value if n and entries.column == column else 0


@cython.final
cdef class PeakedPostings(FloatPostings):
    cdef Entry* peaks

    cdef Status fill(self, PostingBlock* block, const Listing* listing) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(block.rows.count):
            self.peaks[block.rows.start + i] = peak_of(listed_row(listing, i))
        return FloatPostings.fill(self, block, listing)


# One worker, and the query that it is at.
cdef struct Query:
    Reader reader
    double* values  # of a block's rows in the peak's column, times its sign
    Overlap[2] room
    SharedColumns shared
    const Slot* slot
    ListedRow row
    Entry peak


@cython.final
cdef class ChebyshevScreen(PostingScreen):
    cdef PeakedPostings postings

    cdef Reader* new_reader(self) except NULL:
        cdef Query* query = <Query*>self.arena.zeros(sizeof(Query))
        query.values = <double*>self.arena.zeros(self.y_block * sizeof(double))
        return &query.reader

    cdef Status scan_block(self, Reader* reader, Collector collector) noexcept nogil:
        cdef Query* query = <Query*>reader
        cdef Py_ssize_t i
        cdef Entry column
        cdef Slot* slot
        for i in range(reader.listing.rows.count):
            query.slot = slot = &collector.slots[i]
            query.row = listed_row(&reader.listing, i)
            query.peak = peak_of(query.row)
            column = Entry(query.peak.column, -1 if query.peak.value < 0 else 1)
            query.shared = self.postings.find(reader.block, &column, 1, &PRODUCTS, query.room)
            query.shared.dense_length = INFINITY  # so that no panel is skipped
            if self.harvest(collector, slot, query, query.values, reader.block.rows).count > 0:
                memset(query.values, 0, self.y_block * sizeof(double))
        return OK

    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil:
        """Passes the values that come within the limit of the peak, from the side of zero."""
        cdef double height = fabs((<Query*>query).peak.value)
        cdef double least = height * (1 - 1e-15) - limit * (1 + 1e-15)
        if limit < height or (limit == height and not ties):
            least = max(least, LEAST_DOUBLE)
        return Sieve(1, 0, least, NULL)

    cdef Py_ssize_t pick(
        self, void* query, const Sieve* sieve, void* sums, Span* rest, Picked* picked
    ) noexcept nogil:
        return self.kernels.overlap(&PRODUCTS, &(<Query*>query).shared, sieve, sums, rest, picked)

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        """What the bounds leave open is scored at once, for only that can lower the limit."""
        cdef Query* query = <Query*>query_pointer
        cdef Entry peak = self.postings.peaks[candidate.position]
        candidate.lower = max(
            fabs(fabs(query.peak.value) - value),
            fabs(value_at(query.row.entries, query.row.count, peak.column) - peak.value) if (
                peak.value
            ) else 0,
        )
        if not (self.postings.has_negatives or query.reader.listing.has_negatives):
            candidate.upper = max(query.peak.value, peak.value)
        if candidate.lower < candidate.upper and is_within(
            query.slot, candidate.lower, candidate.position
        ):
            candidate.lower = candidate.upper = self.scorer.score(
                query.reader.desk, query.slot.query, candidate.position
            )


cdef bint suits_chebyshev_screen(Metric metric, Rows x, Rows y) noexcept:
    return (
        metric.terms.step == LARGEST_DIFFERENCE and y.longest_row <= MOST_ROW_ENTRIES
        and not (metric.terms.weights or metric.needs_exact_integers(x, y))
        and max(x.most, y.most) < 1e300 and min(x.least, y.least) > 1e-290
    )


cdef Postings build_chebyshev_postings(Metric metric, Rows y, n_threads):
    cdef PeakedPostings postings = PeakedPostings.__new__(PeakedPostings)
    postings.peaks = <Entry*>postings.arena.take(y.view.n_rows * sizeof(Entry))
    postings.build_in(metric, y, False, 0, n_threads)
    return postings


cdef Screen chebyshev_screen(Scorer scorer, Postings postings):
    cdef ChebyshevScreen screen = ChebyshevScreen.__new__(ChebyshevScreen)
    screen.bind(scorer, postings)
    screen.postings = postings
    screen.kernels = screen.postings.kernels
    # A step is short even if it comes to scoring every pair.
    screen.x_block = 1 + <Py_ssize_t>(5e7 / (postings.block_rows * screen.scorer.pair_cost))
    screen.pair_cost = 0.2 + 0.01 * screen.scorer.pair_cost
    return screen
