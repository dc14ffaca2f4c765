"""Blocks for a search with so few queries that packing Y would be most of the work: each pair is
summed along its rows, where they lie. The rounding is not a tile's, so no matrix uses them."""

from cython cimport floating
from libc.math cimport INFINITY, NAN, sqrt, sqrtf

from simkern._engine.blocks cimport Scores
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport Arena, clamp, round_up
from simkern._engine.metric cimport PLAIN, UNIT
from simkern._engine.rows cimport holds_float_rows, put
from simkern._engine.tasks cimport OK, REFUTED, Status
from simkern._kernels.tables cimport *

cdef enum:
    MOST_QUERIES = 4
    LEAST_COLUMNS = 16
    # A lane adds a sixteenth of the columns, which keeps even a cosine within the contract.
    MOST_FLOAT32_COLUMNS = 1 << 10
    MOST_COLUMNS = 1 << 15
    BLOCK_ROWS = 256


cdef inline void invert_roots(const double* lengths, Py_ssize_t n, floating* out) noexcept nogil:
    """In a loop that compilers turn into vectors. A row of zeros has the product 0 with any."""
    cdef Py_ssize_t j
    cdef floating length
    for j in range(n):
        length = <floating>lengths[j]
        length = length if length != 0 else <floating>1
        if floating is float:
            out[j] = <float>1 / sqrtf(length)
        else:
            out[j] = 1 / sqrt(length)


cdef class Rowwise(Blocks):
    cdef char* queries  # in the precision of the sums
    cdef double x_lengths[MOST_QUERIES]  # squared
    cdef double x_factors[MOST_QUERIES]  # that bring them to length 1, in the sums' precision
    cdef Finish finish
    cdef double least_sum  # in which no underflow can matter

    cdef void* new_worker(self) except NULL:
        """The squared lengths of a block of Y, their factors, and then the sums."""
        return self.arena.zeros((2 + self.x_strip) * self.y_block * sizeof(double))

    cdef Status compute(
        self, int worker, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef double* y_lengths = <double*>self.workers[worker]
        cdef Block sums = Block(
            y_lengths + 2 * self.y_block, self.y_block, x_strip.count, y_block.count
        )
        cdef Py_ssize_t i, size = self.kernels.itemsize
        cdef Finish finish = self.finish
        cdef char* row
        for i in range(x_strip.count):
            row = <char*>sums.values + i * sums.stride * size
            self.kernels.reduce_rows(
                self.metric.terms.step,
                self.queries + (x_strip.start + i) * self.metric.n_columns * size, &self.y.view,
                Picks(NULL, y_block.start, y_block.count), row, y_lengths,
            )
            if self.y.is_presumed and not self.are_sound(row, y_lengths, y_block.count):
                return REFUTED
        if self.metric.is_angular():
            finish.x_terms = <char*>self.x_factors + x_strip.start * size
            finish.y_terms = self.find_factors(y_lengths, y_block.count, y_lengths + self.y_block)
        scores.block, scores.has_suspects = sums, self.kernels.finish(&finish, &sums, &sums)
        scores.x_lengths, scores.y_lengths = &self.x_lengths[x_strip.start], y_lengths
        return OK

    cdef void* find_factors(self, const double* lengths, Py_ssize_t n, void* out) noexcept nogil:
        if self.kernels.dtype == FLOAT32:
            invert_roots(lengths, n, <float*>out)
        else:
            invert_roots(lengths, n, <double*>out)
        return out

    cdef bint are_sound(self, void* sums, const double* lengths, Py_ssize_t n) noexcept nogil:
        """A value that is not finite leaves a sum or a length that is not. A row that may have
        underflowed becomes a suspect, here or in the finish."""
        cdef Findings found = Findings(INFINITY, 0, True, False)
        cdef Py_ssize_t j, n_suspects = 0
        cdef double most = 1 / self.least_sum
        if self.metric.terms.step != PRODUCT:
            self.kernels.survey(sums, n, &found)
            return found.finite
        for j in range(n):
            if not lengths[j] < most:
                return False
            if lengths[j] < self.least_sum:
                put(sums, j, NAN, self.kernels.dtype)
                n_suspects += 1
        return 4 * n_suspects <= n  # or a survey costs less than scoring them


cdef bint is_moderate(Rows x, Rows y, double most) noexcept:
    return 1 / most < min(x.least, y.least) and max(x.most, y.most) < most


cdef bint suits_rowwise(Metric metric, Rows x, Rows y) noexcept:
    """Only values whose every term and sum is in range, so that no surveyed row is a suspect."""
    return (
        x.view.n_rows <= (MOST_QUERIES if metric.n_columns >= 3 * LEAST_COLUMNS else 2)
        and (LEAST_COLUMNS if y.view.n_rows > BLOCK_ROWS else 1) <= metric.n_columns <= MOST_COLUMNS
        and (metric.form == PLAIN or metric.form == UNIT)
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and not (metric.terms.weights or metric.needs_exact_integers(x, y))
        and holds_float_rows(&y.view) and is_moderate(x, y, 1e60)
    )


cdef Blocks rowwise_blocks(Metric metric, Rows x, Rows y, bint single):
    cdef Rowwise blocks = Rowwise.__new__(Rowwise)
    cdef Py_ssize_t i, width = metric.n_columns, n_x = x.view.n_rows
    cdef Terms products = Terms(PRODUCT, 1, NULL)
    cdef const char* query
    blocks.metric, blocks.x, blocks.y, blocks.arena = metric, x, y, Arena.__new__(Arena)
    blocks.kernels = float_kernels(
        single and width <= MOST_FLOAT32_COLUMNS and metric.suits_float32(x, y)
        and is_moderate(x, y, 1e11)
    )
    blocks.finish = metric.finish
    if y.is_presumed:
        blocks.least_sum = 1e-22 if blocks.kernels.itemsize == 4 else 1e-120
        blocks.finish.checked, blocks.finish.floor = True, blocks.least_sum * metric.is_norm()
    blocks.queries = <char*>blocks.arena.take(n_x * width * blocks.kernels.itemsize)
    blocks.kernels.gather(&x.view, Span(0, n_x), Span(0, width), blocks.queries, width)
    for i in range(n_x if metric.terms.step == PRODUCT else 0):
        query = blocks.queries + i * width * blocks.kernels.itemsize
        blocks.x_lengths[i] = blocks.kernels.reduce(&products, query, query, width, False)
    blocks.find_factors(blocks.x_lengths, n_x, blocks.x_factors)
    blocks.x_block = blocks.x_strip = n_x
    blocks.y_block = clamp(
        round_up(min(y.view.n_rows, (1 << 16) // width), MAX_PANEL_ROWS), MAX_PANEL_ROWS, BLOCK_ROWS
    )
    blocks.pair_cost = 1 + 0.03 * width  # a search adds the wait for memory
    return blocks
