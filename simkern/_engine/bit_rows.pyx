"""Blocks for so few rows of X that packing the bits of Y again would be most of the work: they are
counted where they lie. The counts, and so the results, are those of the tile."""

from libc.stdint cimport int32_t

from simkern._engine.blocks cimport Scores
from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.rows cimport convert_block, put
from simkern._engine.tasks cimport OK, Status
from simkern._engine.words cimport Words, as_bits, compares_bits, count_scale
from simkern._kernels.tables cimport *

cdef enum:
    MOST_QUERIES = 12
    BLOCK_ROWS = 512


cdef class BitRows(Blocks):
    cdef const IntegerKernels* integers
    cdef Words queries

    cdef void* new_worker(self) except NULL:
        """The sizes of a block of Y, and then the sums."""
        return self.arena.zeros((1 + self.x_strip) * BLOCK_ROWS * sizeof(double))

    cdef Status compute(
        self, int worker, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef const RowView* x = &self.queries.rows.view
        cdef double* y_sizes = <double*>self.workers[worker]
        cdef Block sums = Block(y_sizes + BLOCK_ROWS, BLOCK_ROWS, x_strip.count, y_block.count)
        cdef int32_t common[BLOCK_ROWS]
        cdef int32_t sizes[BLOCK_ROWS]
        cdef double x_sizes[MOST_QUERIES]
        cdef Block counts = Block(&common[0], 0, 1, y_block.count)
        cdef const char* query
        cdef Py_ssize_t i
        for i in range(x_strip.count):
            query = x.values + (x_strip.start + i) * x.row_stride
            self.integers.count_common(query, 0, &self.y.view, y_block, common, sizes)
            convert_block(
                &counts, INT32, <char*>sums.values + i * BLOCK_ROWS * self.kernels.itemsize, 0,
                self.kernels,
            )
            put(x_sizes, i, self.queries.terms[x_strip.start + i], self.kernels.dtype)
        counts.values = &sizes[0]
        convert_block(&counts, INT32, y_sizes, 0, self.kernels)
        cdef Finish finish = self.metric.finish
        finish.scale = count_scale(self.metric)
        finish.x_terms, finish.y_terms = &x_sizes[0], y_sizes
        self.kernels.finish(&finish, &sums, &sums)
        scores.block, scores.has_suspects = sums, False
        scores.x_lengths = scores.y_lengths = NULL
        return OK


cdef bint suits_bit_rows(Metric metric, Rows x, Rows y) noexcept:
    return (
        x.view.n_rows <= MOST_QUERIES and y.view.dtype == BIT and y.view.column_stride == 1
        and compares_bits(metric, x, y)
    )


cdef Blocks bit_row_blocks(Metric metric, Rows x, Rows y, bint single):
    cdef BitRows blocks = BitRows.__new__(BitRows)
    blocks.bind(metric, x, y)
    blocks.kernels, blocks.integers = float_kernels(single), integer_kernels()
    blocks.queries = as_bits(x, 1)
    blocks.x_block = blocks.x_strip = x.view.n_rows
    blocks.y_block, blocks.pair_cost = BLOCK_ROWS, 1 + metric.n_columns / 512.0
    return blocks
