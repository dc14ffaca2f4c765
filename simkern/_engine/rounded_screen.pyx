"""The screen for products of sparse rows without negative values: postings rounded up to whole
codes, and summed in 16 bits.

A row's *merit* is its product with the query. For Euclidean distances it has a head start of
(L - |y|²) / 2 besides, L being the block's largest |y|², so that |x - y|² = |x|² + L - 2 merit.
Sums count merit in a unit that leaves room for the largest there can be, and for its errors.

Every term is a b / 65536 for real a and b below 65536, which are rounded up to A and B:

- A sparse column's term is floor(A B / 65536) + 1. That is too large, by at most
  (A + B) / 65536 + 1 < 3.
- A dense column's B is a multiple of 256, and its term floor(A B / 65536). That is too small by
  less than 1, or too large by at most (256 A + B) / 65536 < A / 256 + 1.
- The head start is floor(A B / 65536): too small by less than 1, or too large by less than 2.

One more unit each way is far beyond the float64 roundings here and in the scorer, which are
relative to the largest merit. A sum that saturates is still above its merit.

The *ceiling* is the term of a dense column of lengths over the dense columns. By the Cauchy-Schwarz
inequality it is at least their merit, less 1, so a row that it leaves below the bar is no answer.

A shared column adds at least 1 unless it is dense with A < 256, or *faint*. Without those, a sum
shows that a row shares nothing, and the many such rows get their exact distances here.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY, ceil, floor, sqrt
from libc.stdint cimport INT64_MAX, uint16_t

from simkern._engine.collector cimport (
    Candidate, Collector, Slot, admits, doubts_exceed, is_closed, offer
)
from simkern._engine.loader cimport Loader, Row, is_never_scaled, make_loader
from simkern._engine.memory cimport clamp, prefetch_line, reserve
from simkern._engine.metric cimport UNIT
from simkern._engine.overlaps cimport overlap_pair_cost
from simkern._engine.posting_screen cimport PostingScreen, Reader
from simkern._engine.postings cimport (
    DENSE, Entry, ListedRow, Place, PostingBlock, home_slot, listed_row, slot_of
)
from simkern._engine.rounded_postings cimport RoundedPostings, column_words, rounded_up
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Status
from simkern._kernels.rounded_tables cimport *
from simkern._kernels.tables cimport SQUARED_DIFFERENCE, Span

cdef enum:
    N_SAMPLED_ROWS = 32
    MOST_QUERY_ENTRIES = 8192  # whose errors leave half the range of a sum
    MOST_MEAN_ENTRIES = 1024  # beyond which bounds are too wide to be of use


# One worker, and the query that it is at.
cdef struct Query:
    Reader reader
    RoundedQuery columns
    uint16_t* zeros
    Panels panels
    double size
    double base  # the total at no merit
    double unit  # what a sum of 1 takes from the total
    double per_unit
    int excess  # the most by which a sum is too large
    int deficit  # or too small
    bint faint


@cython.final
cdef class RoundedScreen(PostingScreen):
    cdef RoundedPostings postings
    cdef bint is_euclidean
    cdef bint whole_products  # of rows whose cosine is wanted

    cdef Reader* new_reader(self) except NULL:
        cdef Query* query = <Query*>self.arena.zeros(sizeof(Query))
        query.zeros = <uint16_t*>self.arena.zeros(2 * self.y_block)
        query.panels.sums = <uint16_t*>self.arena.take(3 * self.y_block)
        query.panels.peaks = query.panels.sums + self.y_block
        query.panels.starts = query.panels.peaks + self.y_block // 4
        return &query.reader

    cdef Status scan_block(self, Reader* reader, Collector collector) noexcept nogil:
        cdef Py_ssize_t i, n_queries = reader.listing.rows.count
        cdef Slot* slot
        if not reserve(&reader.room, 2 * (self.scorer.x.capacity + 1) * sizeof(RoundedColumn)):
            return OUT_OF_MEMORY
        for i in range(n_queries):
            slot = &collector.slots[i]
            if not is_closed(slot, reader.block.rows.start < slot.limit_position):
                self.find(<Query*>reader, i)
                self.search_block(<Query*>reader, collector, slot)
            if doubts_exceed(collector, collector.doubts_allowed * (i + n_queries / 4.0)):
                collector.abandoned = True
                break
        return OK

    cdef inline double choose_unit(self, Query* query, Py_ssize_t n) noexcept nogil:
        """Return the units in a merit of 1, for a query of n entries."""
        cdef double most, size = query.size, largest_size = query.reader.block.largest_size
        query.base = self.metric.finish.offset
        if self.metric.form == UNIT:
            size = largest_size = 1
        if self.is_euclidean:
            query.base = size + largest_size
            most = query.base / 2
        else:  # by the Cauchy-Schwarz inequality, over all of a row or n of its values
            most = sqrt(size * min(largest_size, n * query.reader.block.largest_value ** 2))
        cdef double gain = (65000 - 4 * n) / (most or 1)
        query.per_unit = gain / 2 if self.is_euclidean else gain
        query.unit = 1 / query.per_unit
        return gain

    cdef inline void find(self, Query* query, Py_ssize_t i) noexcept nogil:
        """List what the block holds of the columns of the listing's row i."""
        cdef ListedRow row = listed_row(&query.reader.listing, i)
        cdef const Entry* entries = row.entries
        cdef PostingBlock block = query.reader.block[0]
        cdef Py_ssize_t k, n = row.count, n_dense = 0, n_sparse = 0
        cdef RoundedColumn* dense = <RoundedColumn*>query.reader.room.data
        cdef RoundedColumn* sparse = dense + n + 1
        cdef Py_ssize_t words = column_words(&block)
        cdef Place place
        query.size = row.size
        cdef double gain = self.choose_unit(query, n), step = block.largest_value / 65535
        # Each column goes on both lists, so that nothing branches and the lookups overlap.
        for k in range(n):
            place = block.places[slot_of(&block, entries[k].column)]
            sparse[n_sparse] = RoundedColumn(
                <const uint16_t*>block.values + place.start, block.members + place.start,
                place.count, rounded_up(entries[k].value * (65536 * gain * step)),
            )
            prefetch_line(sparse[n_sparse].codes)
            prefetch_line(sparse[n_sparse].rows)
            dense[n_dense].count, dense[n_dense].x = place.start, k
            n_dense += place.count == DENSE
            n_sparse += (place.count != DENSE) & (place.count != 0)

        cdef const uint16_t* dense_codes = <const uint16_t*>block.dense
        cdef int x, total = 0, least = 256
        cdef double value, squares = 0
        for k in range(n_dense):
            value = entries[dense[k].x].value
            x = rounded_up(value * block.dense_steps[dense[k].count] * (256 * gain))
            dense[k].codes = dense_codes + dense[k].count * words
            dense[k].x, total, least = x, total + x, min(least, x)
            squares += value * value
        cdef RoundedColumn none = RoundedColumn(NULL, NULL, 0, 0)
        query.columns = RoundedQuery(dense, n_dense, sparse, n_sparse, none, none, block.rows.count)
        value = sqrt(squares) * block.dense_steps[block.n_dense] * (256 * gain)
        if value < 65534:
            query.columns.ceiling.codes = dense_codes + block.n_dense * words
            query.columns.ceiling.x = rounded_up(value)
        if self.is_euclidean:
            query.columns.head_start.codes = <const uint16_t*>block.row_terms
            query.columns.head_start.x = rounded_up(block.largest_size * gain * (32768 / 65534.0))
        query.excess, query.deficit = 3 * n_sparse + total // 256 + n_dense + 4, n_dense + 2
        query.faint = least < 256
        if i + 1 < query.reader.listing.rows.count:
            row = listed_row(&query.reader.listing, i + 1)
            for k in range(row.count):
                prefetch_line(block.places + home_slot(&block, row.entries[k].column))

    cdef inline int bar(self, const Query* query, double limit, bint ties) noexcept nogil:
        """The least sum of a row closer than `limit`, or at it if `ties` matter."""
        cdef double least = (query.base - self.metric.total(limit)) * query.per_unit
        cdef bint must_share = (least > 0 or (least == 0 and not ties)) and not (
            query.faint or self.is_euclidean
        )
        cdef double size = query.reader.block.largest_size, lengths, product
        if self.whole_products and not ties and query.reader.block.least_size == size:
            # Rows of one length beat the limit by a whole step of their product, or not at all.
            lengths = sqrt(query.size * size)
            if 0 < lengths < 1e6:
                product = floor((1 - limit) * lengths + 1e-3)
                product += 1 - product / lengths >= limit
                least = product / lengths * query.per_unit
        return <int>min(max(least - query.deficit, <double>must_share), 65536.0)

    cdef inline double distance(self, const Query* query, int units) noexcept nogil:
        cdef double total = query.base - units * query.unit
        return self.metric.distance(max(total, 0)) if self.is_euclidean else total

    cdef inline void search_block(
        self, Query* query, Collector collector, Slot* slot
    ) noexcept nogil:
        cdef const RoundedKernels* kernels = self.postings.kernels
        cdef Span rows = query.reader.block.rows
        cdef int reached, bar = self.bar(query, slot.limit, rows.start < slot.limit_position)
        cdef const uint16_t* copies = self.postings.earlier_copies + rows.start
        cdef RoundedPick picked[MOST_ROUNDED_PICKS]
        cdef Py_ssize_t k, n, row, rank
        cdef double limit
        cdef bint ties
        if bar > 65535 or (bar and not (
            query.columns.n_dense or query.columns.n_sparse or self.is_euclidean
        )):
            return
        kernels.add(&query.columns, query.zeros, bar, &query.panels)

        # A row that so many others in the block precede is no answer. Finding out beforehand which
        # do spares offering it, whether they have larger sums or are copies of it.
        rank = collector.k + (rows.start <= slot.own_position < rows.start + rows.count)
        if slot.allowed or not collector.k:
            rank = PY_SSIZE_T_MAX
        if rank < rows.count and (bar <= 1 or query.panels.count > rank):
            reached = kernels.reach(&query.panels, rank)
            limit = self.distance(query, reached - query.excess)
            if reached and limit < slot.limit:
                slot.limit, slot.limit_position = limit, INT64_MAX

        cdef Span rest = Span(0, query.panels.count)
        while rest.count:
            ties = rows.start + query.panels.starts[rest.start] < slot.limit_position
            bar = self.bar(query, slot.limit, ties)
            if bar > 65535 or is_closed(slot, ties):
                break
            n = kernels.pick(&query.panels, bar, &rest, picked)
            for k in range(n):
                row = picked[k].row
                if row >= rows.count or (n >= ROUNDED_BATCH and copies[row] >= rank):
                    continue
                if admits(collector, slot, rows.start + row):
                    offer(collector, slot, self.candidate(query, row, picked[k].sum))

    cdef inline Candidate candidate(self, const Query* query, int row, int total) noexcept nogil:
        cdef Py_ssize_t position = query.reader.block.rows.start + row
        cdef RoundedColumn head_start = query.columns.head_start
        cdef int unshared = <unsigned>head_start.x * head_start.codes[row] >> 16 if (
            head_start.codes
        ) else 0
        cdef double apart = query.base
        if total == unshared and not (query.faint and self.postings.sizes[position]):
            if head_start.codes:
                apart = self.metric.distance(query.size + self.postings.sizes[position])
            return Candidate(apart, position, apart)
        cdef double lengths, product
        if self.whole_products:  # bounds that enclose one whole product settle the distance
            lengths = sqrt(query.size * self.postings.sizes[position])
            product = floor((total + query.deficit) * query.unit * lengths)
            if product == ceil((total - query.excess) * query.unit * lengths):
                apart = max(1 - product / lengths, 0) if lengths else 1
                return Candidate(apart, position, apart)
        return Candidate(
            self.distance(query, total - query.excess), position,
            self.distance(query, total + query.deficit),
        )


cdef bint suits_rounded_screen(Metric metric, Rows x, Rows y) except -1:
    """Given that float32 postings would do. Those settle ties between whole totals themselves."""
    if metric.form != UNIT and (
        not (metric.is_dot() or metric.terms.step == SQUARED_DIFFERENCE) or metric.terms.weights
        or (x.whole and y.whole)
    ):
        return False
    return (
        x.longest_row <= MOST_QUERY_ENTRIES and x.mean_entries() <= MOST_MEAN_ENTRIES
        and not (x.has_negatives() or y.has_negatives())
    )


cdef bint has_even_lengths(Metric metric, Rows y) except -1:
    """Judging by a sample. Else the longest rows would set a unit far too coarse for Euclidean
    distances, whose nearest rows are then mostly the shortest."""
    cdef Loader loader = make_loader(metric, y, True)
    cdef double size, least = INFINITY, most = 0
    cdef Py_ssize_t i, n = min(y.view.n_rows, <Py_ssize_t>N_SAMPLED_ROWS)
    cdef Row row
    loader.allocate(&row)
    for i in range(n):
        loader.load(i * y.view.n_rows // n, &row)
        size = loader.sum_of(&row, True)
        least, most = min(least, size or INFINITY), max(most, size)
    return most <= 3 * least


cdef Screen rounded_screen(Scorer scorer, Postings postings):
    cdef Metric metric = scorer.metric
    cdef Rows x = scorer.x.rows, y = scorer.y.rows
    cdef RoundedScreen screen = RoundedScreen.__new__(RoundedScreen)
    screen.bind(scorer, postings)
    screen.postings = postings
    screen.is_euclidean = screen.postings.has_head_starts
    screen.whole_products = (
        metric.form == UNIT and x.whole and y.whole and is_never_scaled(x) and is_never_scaled(y)
    )
    screen.pair_cost = 0.4 * overlap_pair_cost(metric, x, y)
    screen.x_block = clamp(<Py_ssize_t>(2e4 / (x.mean_entries() + 1)), 16, 1024)
    return screen
