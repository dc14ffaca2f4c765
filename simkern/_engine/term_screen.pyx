"""The screen that settles every sparse row at once, from the terms that the postings give it.

Products are added into the running sums that the scorer would use, so their time follows the terms
and the answers, whatever the size of Y. For a p-norm, rows that share nothing are as far apart as
their sizes say, and the others are scored. That suits rows which seldom share a column, a small Y,
and a k or radius that takes in much of any.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memset

from simkern._engine.collector cimport Candidate, Collector, Slot, admits, is_within
from simkern._engine.loader cimport LaneSums, Loader, Row, add_term, finish_sums, make_loader
from simkern._engine.memory cimport Buffer, clamp, prefetch_line, reserve
from simkern._engine.metric cimport UNIT
from simkern._engine.posting_screen cimport PostingScreen, Reader
from simkern._engine.postings cimport (
    MOST_ROW_ENTRIES, Entry, FloatPostings, ListedRow, Place, PostingBlock, even_block_rows,
    listed_row, slot_of,
)
from simkern._engine.scorer cimport angular
from simkern._engine.sparse_screen cimport suits_sparse_screen
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Status
from simkern._kernels.hashing cimport mix
from simkern._kernels.tables cimport POWER, SQUARED_DIFFERENCE, Span

cdef enum:
    MOST_BLOCK_ROWS = 1 << 15
    BATCH = 32  # of rows that go to the collector together
    SAMPLE_ENTRIES = 512  # of each side, or fewer for a small search
    LEAST_SAMPLE_ROWS = 8
    SAMPLE_SLOTS = 2048


cdef struct Query:
    Reader reader  # whose room holds running sums, zeros between queries, for each seat
    uint16_t* seats  # for each row of the block: from 1 on if it shares a column, else 0
    uint16_t* sharers  # the row in each seat
    Py_ssize_t n_sharers


@cython.final
cdef class TermScreen(PostingScreen):
    cdef Postings postings

    cdef Reader* new_reader(self) except NULL:
        cdef Query* query = <Query*>self.arena.zeros(sizeof(Query))
        query.reader.listing.unscaled = True
        query.seats = <uint16_t*>self.arena.zeros(2 * self.y_block)
        query.sharers = <uint16_t*>self.arena.take(2 * (self.y_block + 2))
        return &query.reader

    cdef Status scan_block(self, Reader* reader, Collector collector) noexcept nogil:
        cdef const double* sizes = self.postings.sizes + reader.block.rows.start
        cdef Query* query = <Query*>reader
        cdef Py_ssize_t i, seat
        cdef ListedRow x
        for i in range(reader.listing.rows.count):
            x = listed_row(&reader.listing, i)
            if add_terms(query, x, sizes, self.scorer.compensated) != OK:
                return OUT_OF_MEMORY
            if self.metric.is_norm():
                self.offer_differences(query, x.size, collector, &collector.slots[i])
            else:
                self.offer_products(query, x.size, collector, &collector.slots[i])
            for seat in range(1, query.n_sharers + 1):
                query.seats[query.sharers[seat]] = 0
        return OK

    cdef inline double take_product(self, Query* query, Py_ssize_t seat) noexcept nogil:
        return finish_sums(<LaneSums*>query.reader.room.data + seat, self.scorer.compensated)

    cdef inline void offer_differences(
        self, Query* query, double x_size, Collector collector, Slot* slot
    ) noexcept nogil:
        cdef Span rows = query.reader.block.rows
        cdef Candidate found[BATCH]
        cdef Py_ssize_t position, seat, n = 0
        cdef double total, distance
        for position in range(rows.start, rows.start + rows.count):
            seat, total = query.seats[position - rows.start], x_size + self.postings.sizes[position]
            if seat:
                total -= 2 * self.take_product(query, seat)
            if seat and not has_exact_squares(self.scorer):
                distance = collector.scorer.score(collector.desk, slot.query, position)
            else:
                distance = self.metric.distance(total)
            found[n] = Candidate(distance, position, distance)
            n += is_within(slot, distance, position) & admits(collector, slot, position)
            if n == BATCH:
                collector.accept_settled(slot, found, n, False)
                n = 0
        collector.accept_settled(slot, found, n, False)

    cdef inline void offer_products(
        self, Query* query, double x_size, Collector collector, Slot* slot
    ) noexcept nogil:
        cdef Py_ssize_t i, position, n = 0, start = query.reader.block.rows.start
        cdef Py_ssize_t n_wanted = collector.k or self.y_block
        cdef double distance, apart = self.metric.finish.offset
        cdef Candidate found[BATCH]
        cdef double product, y_size, least = least_square(slot, x_size)
        cdef bint is_kept
        for i in range(1, query.n_sharers + 1):
            position = start + query.sharers[i]
            product = self.take_product(query, i)
            distance = 0 + self.metric.finish.scale * product
            if self.metric.form == UNIT:
                y_size = self.postings.sizes[position]
                if product * fabs(product) < least * y_size:
                    continue
                distance = angular(product, x_size, y_size)
            found[n] = Candidate(distance, position, distance)
            is_kept = is_within(slot, distance, position) & admits(collector, slot, position)
            n += is_kept
            n_wanted -= is_kept & (distance < apart)
            if n == BATCH:
                collector.accept_settled(slot, found, n, False)
                n, least = 0, least_square(slot, x_size)

        # The other rows all tie, so only the first few can be answers.
        cdef bint in_order = n == 0
        for position in range(start, start + query.reader.block.rows.count):
            if n_wanted <= 0 or not is_within(slot, apart, position):
                break
            if not query.seats[position - start] and admits(collector, slot, position):
                found[n] = Candidate(apart, position, apart)
                n, n_wanted = n + 1, n_wanted - 1
            if n == BATCH:
                collector.accept_settled(slot, found, n, False)
                n = 0
        if n:
            collector.accept_settled(slot, found, n, in_order)


cdef inline bint has_exact_squares(Scorer scorer) noexcept nogil:
    return scorer.exact_sums and scorer.metric.terms.step == SQUARED_DIFFERENCE


cdef inline double least_square(const Slot* slot, double x_size) noexcept nogil:
    """A little less than the squared product with a row of length 1 at a cosine's limit."""
    cdef double similarity = 1 - slot.limit - 1e-12
    return similarity * similarity * x_size if similarity > 0 else -INFINITY


cdef inline Status add_terms(
    Query* query, ListedRow x, const double* sizes, bint compensated
) noexcept nogil:
    cdef const PostingBlock* block = query.reader.block
    cdef const double* values = <const double*>block.values
    cdef const uint16_t* members = block.members
    cdef uint16_t* seats = query.seats
    cdef uint16_t* sharers = query.sharers
    cdef Py_ssize_t k, at, row, seat, n = 0
    cdef LaneSums* sums
    cdef Entry entry
    cdef Place place
    for k in range(x.count):
        entry = x.entries[k]
        place = block.places[slot_of(block, entry.column)]
        if not place.count:
            continue
        if not reserve_zeros(&query.reader.room, (n + place.count + 1) * sizeof(LaneSums)):
            return OUT_OF_MEMORY
        sums = <LaneSums*>query.reader.room.data
        for at in range(place.start, <Py_ssize_t>place.start + place.count):
            row = sharers[n + 1] = members[at]
            prefetch_line(sizes + row)
            seat = seats[row]
            n += not seat
            seat = seats[row] = seat | n & -<Py_ssize_t>(not seat)
            add_term(sums + seat, entry.column, entry.value * values[at], compensated)
    query.n_sharers = n
    return OK


cdef inline bint reserve_zeros(Buffer* buffer, size_t n_bytes) noexcept nogil:
    cdef size_t n_old = buffer.capacity
    if n_bytes > n_old and reserve(buffer, n_bytes):
        memset(<char*>buffer.data + n_old, 0, buffer.capacity - n_old)
    return n_bytes <= buffer.capacity


cdef bint suits_term_screen(Scorer scorer) noexcept:
    cdef Metric metric = scorer.metric
    cdef Rows x = scorer.x.rows, y = scorer.y.rows
    return (
        (metric.form == UNIT or metric.is_dot() or (metric.is_norm() and scorer.adds_sizes))
        and (x.view.offsets or y.view.offsets)
        and y.longest_row <= MOST_ROW_ENTRIES and not metric.needs_exact_integers(x, y)
        and suits_sparse_screen(metric, x, y, False)
    )


# Counts the columns of a sample of rows. Of those that meet in a slot, the first keeps it.
cdef struct Tally:
    int64_t column
    Py_ssize_t count


cdef double tally_sample(
    Metric metric, Rows rows, double n_entries, Tally* tallies, bint adds
) except -1:
    """Add some rows' entries to the tallies, and return the rows' number; or else return the mean
    over the rows of their columns' counts."""
    cdef Py_ssize_t i, k, total = 0, n = <Py_ssize_t>(n_entries / (rows.mean_entries() + 1))
    n = min(max(n, <Py_ssize_t>LEAST_SAMPLE_ROWS), rows.view.n_rows)
    cdef Loader loader = make_loader(metric, rows, True)
    cdef Tally* tally
    cdef Row row
    loader.allocate(&row)
    for i in range(n):
        loader.load((2 * i + adds) * rows.view.n_rows // (2 * n), &row)
        for k in range(row.count):
            tally = &tallies[mix(row.columns[k]) % SAMPLE_SLOTS]
            if adds and not tally.count:
                tally.column = row.columns[k]
            if tally.column == row.columns[k]:
                total += tally.count
                tally.count += adds
    return n if adds else total / <double>max(n, 1)


cdef double term_pair_cost(Scorer scorer) except -1:
    """Rough nanoseconds, from the columns that samples of the two sides share."""
    cdef Metric metric = scorer.metric
    cdef Rows x = scorer.x.rows, y = scorer.y.rows
    cdef Tally tallies[SAMPLE_SLOTS]
    memset(tallies, 0, sizeof(tallies))
    cdef double n_entries = min(0.004 * x.view.n_rows * y.view.n_rows, <double>SAMPLE_ENTRIES)
    cdef double n_rows = tally_sample(metric, y, n_entries, tallies, True)
    cdef double n_terms = tally_sample(metric, x, n_entries, tallies, False) / max(n_rows, 1)
    # Long rows fill the table, and leave most of their columns out.
    n_terms *= 1 + n_rows * min(x.mean_entries(), y.mean_entries()) / (2 * SAMPLE_SLOTS)
    cdef double cost = 2 * n_terms + 8 * min(n_terms, 1)
    if metric.is_norm():
        cost += 20 if metric.finish.formula == POWER else 4
        cost += 0 if has_exact_squares(scorer) else min(n_terms, 1) * scorer.pair_cost
    return cost


cdef Postings build_term_postings(Metric metric, Rows y, n_threads):
    cdef FloatPostings postings = FloatPostings.__new__(FloatPostings)
    postings.is_plain = True
    block_rows = even_block_rows(y, MOST_BLOCK_ROWS, 1, n_threads)
    postings.build_in(metric, y, False, block_rows, n_threads)
    return postings


cdef Screen term_screen(Scorer scorer, Postings postings):
    cdef TermScreen screen = TermScreen.__new__(TermScreen)
    screen.bind(scorer, postings)
    screen.postings, screen.is_exact, screen.nearest_first = postings, True, True
    screen.pair_cost = term_pair_cost(scorer) + (
        (40 + 4 * scorer.x.rows.mean_entries()) / screen.y_block
    )
    screen.x_block = clamp(<Py_ssize_t>(1e6 / (screen.pair_cost * screen.y_block)), 1, 256)
    return screen
