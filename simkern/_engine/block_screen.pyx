"""The screen that works for everything: distances as a matrix would have them, give or take
what the accuracy contract allows."""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdint cimport INT64_MAX

from simkern._engine.blocks cimport Scores
from simkern._engine.collector cimport Candidate, Collector, Slot, are_concluded
from simkern._engine.memory cimport ceil_div
from simkern._engine.metric cimport tolerance
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport FLOAT32, MOST_RANKED, POWER, Sieve, Span


cdef class BlockScreen(Screen):
    """A query is given to `aim` and `bound` as a pointer to its absolute error."""

    cdef Blocks blocks
    cdef double relative_error
    cdef double absolute_error  # for dot products, relative to |x| |y|

    cdef int allocate(self, int n_workers) except -1:
        self.blocks.x_block = self.x_block
        return self.blocks.allocate(n_workers)

    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Py_ssize_t y_index, x_index, i, j, row_bytes
        cdef double error = self.absolute_error, y_length = 0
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
                    y_length = 0
                    for j in range(y_rows.count):
                        y_length = max(y_length, scores.y_lengths[j])
                row_bytes = scores.block.stride * self.kernels.itemsize
                for i in range(strip.count):
                    if scores.x_lengths and self.metric.is_dot():
                        # Adding the least squares makes up for those that underflowed.
                        error = self.absolute_error * sqrt(scores.x_lengths[i] + DBL_MIN) * sqrt(
                            y_length + DBL_MIN
                        )
                    slot = &collector.slots[strip.start + i]
                    row = <char*>scores.block.values + i * row_bytes
                    if slot.limit == INFINITY and slot.limit_position == INT64_MAX:
                        self.seed(collector, slot, &error, row, y_rows)
                    self.harvest(collector, slot, &error, row, y_rows)
        return OK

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
        cdef double most = limit + (<double*>query)[0] + 2 * self.relative_error * fabs(limit)
        if not ties and self.metric.is_count():
            most -= 1e-15 * most
        return Sieve(-1, 0, -most, NULL)

    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil:
        cdef double error = (<double*>query)[0] + self.relative_error * fabs(value)
        if isfinite(value + error):
            candidate.lower, candidate.upper = value - error, value + error


cdef Screen block_screen(Blocks blocks):
    """Counts must be finished in float64, which makes them exact."""
    cdef BlockScreen screen = BlockScreen.__new__(BlockScreen)
    cdef double error = 1.1 * tolerance(blocks.kernels.dtype == FLOAT32)  # with the scorer's own
    screen.blocks, screen.metric, screen.kernels = blocks, blocks.metric, blocks.kernels
    screen.x_block, screen.y_block = blocks.x_block, blocks.y_block
    screen.pair_cost = blocks.pair_cost - 0.3  # nothing is written
    if blocks.metric.is_angular() or blocks.metric.is_dot():
        screen.absolute_error = error
    elif blocks.metric.finish.formula == POWER and blocks.metric.terms.p < 1:
        screen.relative_error, screen.absolute_error = error / blocks.metric.terms.p, DBL_MIN
    elif not blocks.metric.is_count():
        screen.relative_error = error
    if screen.relative_error > 0.25:  # too coarse to screen with
        screen.absolute_error = float("inf")
    return screen
