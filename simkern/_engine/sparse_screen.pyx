"""The screen for sparse rows: sums over shared columns, from the postings.

Most rows share nothing with a query and many of them tie, so those get their exact distances
here, without the scorer.
"""

from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport INFINITY, fabs, log2, sqrt
from libc.stdint cimport INT64_MAX
from libc.string cimport memset

from simkern._engine.collector cimport Candidate, Collector, Slot, is_closed
from simkern._engine.memory cimport ceil_div, clamp, reserve
from simkern._engine.metric cimport CENTRED_UNIT, MEMBERSHIP
from simkern._engine.ordering cimport cutoff
from simkern._engine.overlaps cimport overlap_pair_cost, shared_terms, sum_error
from simkern._engine.posting_screen cimport PostingScreen, Reader
from simkern._engine.postings cimport STRIP_ROWS, ListedRow, PostingBlock, listed_row
from simkern._engine.rows cimport get, span_of
from simkern._engine.screen cimport aim_at_counts, distance_of_counts
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Status
from simkern._kernels.tables cimport *

cdef enum:
    N_GROUPS = 32


# One worker, and the query that it is at.
cdef struct Query:
    Reader reader
    char* sums  # zeros between queries
    void* counts  # of shared columns, if `counted`
    bint counted
    bint cancels  # whether shared columns may sum to zero
    SharedColumns shared
    SharedColumns unswept  # those that are not in the sums yet
    double size
    double error  # as `sum_error` has it


cdef class SparseScreen(PostingScreen):
    cdef FloatPostings postings
    cdef Terms terms
    cdef double factor  # of a sum, in the total

    cdef Reader* new_reader(self) except NULL:
        cdef Py_ssize_t row_bytes = (self.y_block + MAX_PANEL_ROWS) * self.kernels.itemsize
        cdef Query* query = <Query*>self.arena.zeros(sizeof(Query))
        query.sums = <char*>self.arena.zeros(min(self.x_block, <Py_ssize_t>STRIP_ROWS) * row_bytes)
        query.counts = self.arena.take(row_bytes)
        return &query.reader

    cdef Status scan_block(self, Reader* reader, Collector collector) noexcept nogil:
        cdef Query* query = <Query*>reader
        cdef Py_ssize_t i, n_queries = reader.listing.rows.count
        cdef Py_ssize_t n_entries = (<Py_ssize_t*>reader.listing.ends.data)[n_queries]
        n_entries = min(n_entries, STRIP_ROWS * (self.scorer.x.capacity + 1))
        if not reserve(&reader.room, (n_entries + STRIP_ROWS) * sizeof(Overlap)):
            return OUT_OF_MEMORY
        query.cancels = self.postings.has_negatives or reader.listing.has_negatives or (
            self.terms.step not in (PRODUCT, ABSOLUTE_DIFFERENCE)
        )
        for i in range(ceil_div(n_queries, STRIP_ROWS)):
            self.scan_strip(query, span_of(i, STRIP_ROWS, n_queries), collector)
        return OK

    cdef void scan_strip(self, Query* query, Span strip, Collector collector) noexcept nogil:
        cdef const PostingBlock* block = query.reader.block
        cdef Py_ssize_t i, n_dense = 0, size = self.kernels.itemsize
        cdef Py_ssize_t stride = self.y_block + MAX_PANEL_ROWS  # skewed, for the cache's sets
        cdef Block sums = Block(query.sums, stride, strip.count, block.rows.count)
        cdef SharedColumns shared[STRIP_ROWS]
        cdef Overlap* room = <Overlap*>query.reader.room.data
        cdef Slot* slots = collector.slots + strip.start
        cdef bint is_open[STRIP_ROWS]
        cdef char* row = query.sums
        cdef ListedRow x
        for i in range(strip.count):
            is_open[i] = not is_closed(&slots[i], block.rows.start < slots[i].limit_position)
            x = listed_row(&query.reader.listing, strip.start + i)
            x.count *= is_open[i]
            shared[i] = self.postings.find(block, x.entries, x.count, &self.terms, room)
            room += x.count + 1
            n_dense += shared[i].n_dense
        # Only products can skip dense columns, and it pays only where rows have few of them.
        cdef bint together = n_dense > strip.count * (10 if self.terms.step == PRODUCT else 2)
        if together:
            self.kernels.overlap_dense(&self.terms, shared, &sums)
        for i in range(strip.count):
            if not is_open[i]:
                continue
            query.shared = query.unswept = shared[i]
            if together:
                row, query.unswept.n_dense = query.sums + i * stride * size, 0
            x = listed_row(&query.reader.listing, strip.start + i)
            query.size, query.error = x.size, sum_error(self.metric, x.count, size == 4)
            query.counted = False
            if block.rows.start == 0 and size == 4 and not (query.cancels or slots[i].allowed):
                self.seed(query, collector, &slots[i], <float*>row)
            if self.harvest(collector, &slots[i], query, row, block.rows).count > 0:
                memset(row, 0, self.y_block * size)

    cdef void seed(self, Query* query, Collector collector, Slot* slot, float* sums) noexcept nogil:
        """Set a first limit from the best row in each of some groups. No term is negative, so a
        sum that still lacks its dense columns only understates how near its row is."""
        cdef Py_ssize_t group, start, n = query.reader.block.rows.count
        cdef Py_ssize_t rank = collector.k + collector.self_search
        cdef Sieve sieve = self.aim(query, 0, True)
        cdef const float* terms = <const float*>sieve.terms
        cdef float factor = sieve.factor, value
        cdef float most[N_GROUPS]
        cdef Candidate winners[N_GROUPS]
        if not (collector.k and 2 * rank <= N_GROUPS <= n // 8) or self.metric.is_count():
            return
        self.kernels.overlap(&self.terms, &query.unswept, NULL, sums, NULL, NULL)
        query.unswept.n_sparse = 0
        for group in range(N_GROUPS):
            most[group] = -INFINITY
        for start from 0 <= start <= n - N_GROUPS by N_GROUPS:
            for group in range(N_GROUPS):
                value = factor * sums[start + group] - terms[start + group] if terms else (
                    sums[start + group]
                )
                most[group] = max(most[group], value)
        for group in range(N_GROUPS):
            winners[group] = Candidate(-most[group], group, 0)
        cdef double limit = self.limit_reached(query, -cutoff(winners, N_GROUPS, rank).upper)
        if limit < slot.limit:
            slot.limit, slot.limit_position = limit, INT64_MAX

    cdef double limit_reached(self, const Query* query, double merit) noexcept nogil:
        """A distance that holds each row of the first block whose sum, times its factor and less
        its term, is at least `merit`."""
        return INFINITY

    cdef Py_ssize_t pick(
        self, void* query, const Sieve* sieve, void* sums, Span* rest, Picked* picked
    ) noexcept nogil:
        return self.kernels.overlap(
            &self.terms, &(<Query*>query).unswept, sieve, sums, rest, picked
        )

    cdef bint shares_columns(self, Query* query, double total, Py_ssize_t position) noexcept nogil:
        """Tells a sum of nothing from one that has cancelled, by counting if it must."""
        cdef Block counts = Block(query.counts, 0, 1, query.reader.block.rows.count)
        cdef Terms counting = Terms(NOT_EQUAL, 0, NULL)
        if total != 0 or self.metric.form == CENTRED_UNIT:
            return True
        if self.terms.weights:  # a weight of zero hides a column from the count
            return query.size != 0 and self.postings.sizes[position] != 0
        if not query.cancels:
            return False
        if not query.counted:
            self.kernels.overlap_dense(&counting, &query.shared, &counts)
            self.kernels.overlap(&counting, &query.shared, NULL, query.counts, NULL, NULL)
            query.counted = True
        return get(query.counts, position - query.reader.block.rows.start, self.kernels.dtype) != 0


cdef class CountScreen(SparseScreen):
    """Hamming and Jaccard, whose sums are exact."""

    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil:
        return aim_at_counts(self.metric, (<Query*>query).size, 1, limit, ties, self.postings.terms)

    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil:
        cdef double sizes = (<Query*>query).size + self.postings.sizes[candidate.position]
        candidate.lower = candidate.upper = distance_of_counts(self.metric, sizes, value)


cdef class DifferenceScreen(SparseScreen):
    """The total t = size(x) + size(y) + factor * sum is off by at most e (size(x) + size(y) + |t|).
    The error e allows for 16 roundings more than the sum has, which covers the sieve's."""

    cdef double limit_reached(self, const Query* query, double merit) noexcept nogil:
        cdef double total = max(query.size - (merit - query.reader.block.pivot), 0)
        # A row's size is at most twice that of the query and its total together, for p <= 2.
        return self.metric.distance(total + 8 * query.error * (query.size + total))

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double error = 2 * query.error, most = self.metric.total(limit)
        cdef double pivot = query.reader.block.pivot, bar
        if query.cancels or not pivot:  # only a row of zeros is smaller than the pivot
            bar = query.size * (1 - error) + pivot * (1 - 2 * error) - most * (1 + 2 * error)
            return Sieve(-self.factor, 1 - error, bar, self.postings.terms)
        # Here a sum is off only in proportion to itself, so the many rows that share nothing are
        # sifted as finely as their terms allow, and as the sizes and the scorer are accurate.
        bar = (query.size + pivot) * (1 - 1e-12) - most * (1 + 1e-12)
        return Sieve(
            -self.factor * (1 + error), 1 - 1e-6, bar - 4e-6 * fabs(bar), self.postings.terms
        )

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef Query* query = <Query*>query_pointer
        cdef double sizes = query.size + self.postings.sizes[candidate.position]
        cdef double total = sizes + self.factor * value
        cdef double error = query.error * (sizes + fabs(total))
        if not self.shares_columns(query, value, candidate.position):
            candidate.lower = candidate.upper = self.metric.distance(sizes)
        else:
            candidate.lower = self.metric.distance(max(total - error, 0))
            candidate.upper = self.metric.distance(total + error)


cdef class ProductScreen(SparseScreen):
    """A sum of products is off by at most e |x| |y|; with no negative value, by e times itself."""

    cdef inline double error(self, const Query* query, double value, double y_size) noexcept nogil:
        if not query.cancels:
            return query.error * fabs(value)
        return query.error * (sqrt(query.size * y_size) if self.metric.is_dot() else 1)

    cdef double limit_reached(self, const Query* query, double merit) noexcept nogil:
        return self.metric.finish.offset * (1 + 1e-15) - merit * (1 - 2 * query.error)

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double least = self.metric.finish.offset - limit
        if least == 0 and not ties and not query.cancels:
            least = FLT_MIN if self.kernels.dtype == FLOAT32 else DBL_MIN  # any product at all
        elif least > -INFINITY:
            least -= 1e-15 * self.metric.finish.offset + 2 * self.error(
                query, least, query.reader.block.largest_size
            )
        return Sieve(1, 0, least, NULL)

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef Query* query = <Query*>query_pointer
        cdef double offset = self.metric.finish.offset, error = 0
        if self.shares_columns(query, value, candidate.position):
            error = self.error(query, value, self.postings.sizes[candidate.position])
            error += 1e-15 * offset
        candidate.lower, candidate.upper = offset - value - error, offset - value + error


cdef bint suits_sparse_screen(Metric metric, Rows x, Rows y, bint single) noexcept:
    """Whether, in this precision, counts are exact and no term overflows or underflows."""
    cdef double n = max(x.longest_row, y.longest_row, 1), octaves = 110 if single else 400
    cdef double most = max(x.most, y.most), least = min(x.least, y.least, most), p = metric.terms.p
    if metric.form == MEMBERSHIP or most == 0:
        return not single or n < 1 << 22
    if metric.terms.step == NOT_EQUAL:  # values are compared as stored, so they must fit
        return not single or (metric.is_count() and n < 1 << 22 and metric.suits_float32(x, y))
    if single and n > 1 << 16:  # sums are not compensated
        return False
    if metric.form == CENTRED_UNIT and single:  # rows that share nothing differ only minutely
        return False
    if metric.is_angular():
        return log2(n) + 2 * log2(most / least) < octaves
    if metric.is_dot():
        p = 2
    elif p != 1 and p != 2 and single:  # powers magnify the rounding of values that nearly cancel
        return False
    if single and not metric.has_moderate_weights():
        return False
    if log2(least) - 53 + log2(min(metric.least_weight, 1)) / p < -1000:  # a root may underflow
        return False
    # Tiny values do not make up for a huge weight, beside which the scorer rescales small totals.
    return (
        max(p * log2(2 * most), 0) + log2(n * max(metric.most_weight, 1)) < octaves
        and p * log2(least) + log2(min(metric.least_weight, 1)) > -octaves
        and p < 1e6
    )


cdef Screen sparse_screen(Scorer scorer, FloatPostings postings):
    cdef Metric metric = scorer.metric
    cdef Rows x = scorer.x.rows
    cdef SparseScreen screen
    if metric.is_count():
        screen = CountScreen.__new__(CountScreen)
    elif metric.terms.step == PRODUCT:
        screen = ProductScreen.__new__(ProductScreen)
    else:
        screen = DifferenceScreen.__new__(DifferenceScreen)
    screen.bind(scorer, postings)
    screen.postings, screen.kernels = postings, postings.kernels
    screen.terms = shared_terms(metric, &screen.factor)
    # About a millisecond against a block, since workers wait for each other's step after a wave.
    screen.x_block = STRIP_ROWS * clamp(<Py_ssize_t>(8000 / (x.mean_entries() + 1) ** 2), 4, 80)
    screen.x_block = clamp((1 << 20) // (x.longest_row + 1), 1, screen.x_block)
    screen.pair_cost = overlap_pair_cost(metric, x, scorer.y.rows)
    return screen
