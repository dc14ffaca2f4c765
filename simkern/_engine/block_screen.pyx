"""The screen that works for everything: distances as a matrix would have them, give or take
what the accuracy contract allows."""

from cython cimport floating
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdint cimport INT64_MAX

from simkern._engine.blocks cimport Scores
from simkern._engine.collector cimport Candidate, Collector, Slot, are_concluded
from simkern._engine.memory cimport ceil_div
from simkern._engine.metric cimport Metric, roundoff, tolerance
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport FLOAT32, MOST_RANKED, POWER, Sieve, Span


cdef inline void keep_flagged(floating* values, const char* flags, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    cdef floating value
    for j in range(n):
        value = values[j]
        values[j] = value if flags[j] else <floating>INFINITY


cdef class BlockScreen(Screen):
    """A query is given to `aim` and `bound` as a pointer to its absolute error."""

    cdef Blocks blocks
    cdef Errors errors

    cdef Screen bind(self, Blocks blocks, Errors errors):
        self.blocks, self.metric, self.kernels = blocks, blocks.metric, blocks.kernels
        self.x_block, self.y_block, self.errors = blocks.x_block, blocks.y_block, errors
        self.pair_cost = blocks.pair_cost - 0.3  # nothing is written
        return self

    cdef int allocate(self, int n_workers) except -1:
        self.blocks.x_block = self.x_block
        return self.blocks.allocate(n_workers)

    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Py_ssize_t y_index, x_index, i, row_bytes
        cdef double error = self.errors.absolute, y_length = 0
        cdef Span y_rows, strip
        cdef Scores scores
        cdef Status status
        cdef Slot* slot
        cdef char* row
        for y_index in range(ceil_div(rows.count, self.y_block)):
            y_rows = span_of(y_index, self.y_block, rows.count)
            y_rows.start += rows.start
            for x_index in range(ceil_div(queries.count, self.blocks.x_strip)):
                strip = span_of(x_index, self.blocks.x_strip, queries.count)
                if x_index and are_concluded(collector, strip):
                    continue
                scores.block.values = scores.destination.rows = NULL
                status = self.blocks.compute(
                    worker, queries, Span(queries.start + strip.start, strip.count), y_rows, &scores
                )
                if status != OK:
                    return status
                if scores.y_lengths and self.metric.is_dot() and x_index == 0:
                    y_length = longest(scores.y_lengths, y_rows.count)
                row_bytes = scores.block.stride * self.kernels.itemsize
                for i in range(strip.count):
                    if scores.x_lengths and self.metric.is_dot():
                        error = error_of_products(self.errors, scores.x_lengths[i], y_length)
                    slot = &collector.slots[strip.start + i]
                    row = <char*>scores.block.values + i * row_bytes
                    if slot.allowed and collector.allowed.column_stride == 1:
                        self.put_out_of_reach(row, slot.allowed + y_rows.start, y_rows.count)
                    if slot.limit == INFINITY and slot.limit_position == INT64_MAX:
                        self.seed(collector, slot, &error, row, y_rows)
                    self.harvest(collector, slot, &error, row, y_rows)
        return OK

    cdef inline void put_out_of_reach(
        self, void* distances, const char* allowed, Py_ssize_t n
    ) noexcept nogil:
        """Which is quicker than picking the rows that are not allowed, only to turn them away."""
        if self.kernels.dtype == FLOAT32:
            keep_flagged(<float*>distances, allowed, n)
        else:
            keep_flagged(<double*>distances, allowed, n)

    cdef inline void seed(
        self, Collector collector, Slot* slot, double* error, const void* distances, Span rows
    ) noexcept nogil:
        """Give a query a limit before it is offered any row."""
        cdef Candidate bounds = Candidate(INFINITY, 0, -INFINITY)
        cdef Py_ssize_t k = collector.k + collector.self_search
        if collector.k and k <= MOST_RANKED and rows.count >= 2 * k and not slot.allowed:
            self.bound(error, self.kernels.bound_rank(distances, rows.count, k), &bounds)
            slot.limit = bounds.upper

    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil:
        # Rounding the bar to the sums' precision cannot move it past one of them.
        cdef double most = limit + (<double*>query)[0] + 2 * self.errors.relative * fabs(limit)
        if not ties and self.metric.is_count():
            most -= 1e-15 * most
        return Sieve(-1, 0, -most, NULL)

    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil:
        cdef double error = (<double*>query)[0] + self.errors.relative * fabs(value)
        if isfinite(value + error):
            candidate.lower, candidate.upper = value - error, value + error


cdef class ChordScreen(BlockScreen):
    """A distance is c² / 2 for the chord c between two rows of length 1. Normalising and rounding
    them moves c by at most the blur b, and so the distance by b c + b² / 2 for either value of c.
    That comes on top of the sum's relative error and the scorer's absolute one."""

    cdef double blur

    cdef inline double blurring(self, double distance) noexcept nogil:
        return self.blur * (sqrt(2 * max(distance, 0)) + self.blur) * (1 + self.errors.relative)

    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil:
        limit += self.blurring(limit + (<double*>query)[0])
        return BlockScreen.aim(self, query, limit, ties)

    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil:
        cdef double error = (<double*>query)[0] + self.blurring(value)
        BlockScreen.bound(self, &error, value, candidate)


cdef Errors errors_of(Blocks blocks) noexcept:
    """Counts must be finished in float64, which makes them exact."""
    cdef Metric metric = blocks.metric
    cdef double error = tolerance(blocks.kernels.dtype == FLOAT32) + metric.scorer_error()
    if metric.is_angular() or metric.is_dot():
        return Errors(error, 0)
    if metric.finish.formula == POWER and metric.terms.p < 1:
        error /= metric.terms.p
        return Errors(DBL_MIN if error <= 0.25 else INFINITY, error)  # or too coarse to screen with
    return Errors(0, 0 if metric.is_count() else error)


cdef Screen block_screen(Blocks blocks):
    return (<BlockScreen>BlockScreen.__new__(BlockScreen)).bind(blocks, errors_of(blocks))


cdef Screen chord_screen(Blocks chords):
    cdef ChordScreen screen = ChordScreen.__new__(ChordScreen)
    cdef bint single = chords.kernels.dtype == FLOAT32
    screen.blur = 2 * (roundoff(single) + tolerance(False))
    return screen.bind(chords, Errors(1.01 * chords.metric.scorer_error(), tolerance(single)))
