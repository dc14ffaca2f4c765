"""The interface between what computes blocks of distances and what consumes them."""

from libc.math cimport NAN

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport clamp
from simkern._engine.scorer cimport make_scorer
from simkern._engine.tasks cimport OK


cdef class Blocks:
    """Distances within the accuracy contract, a strip of X against a block of Y at a time.

    A worker keeps its current blocks of X and of Y packed, so a consumer should run through the
    strips of a block of X innermost, then through the blocks of Y. Before `allocate`, it may
    lower `x_block`. `compute` may leave its results in `scores.block` if the consumer has set that
    to a place of whole panels. This base class leaves every pair to the scorer.
    """

    cdef int bind(self, Metric metric, Rows x, Rows y, bint listed=False) except -1:
        self.metric, self.x, self.y = metric, x, y
        self.scorer, self.arena = make_scorer(metric, x, y, listed), Arena.__new__(Arena)
        return 0

    cdef int allocate(self, int n_workers) except -1:
        cdef int worker
        self.x_strip = min(self.x_strip, self.x_block)
        self.workers = <void**>self.arena.take(n_workers * sizeof(void*))
        for worker in range(n_workers):
            self.workers[worker] = self.new_worker()
        return 0

    cdef void* new_worker(self) except NULL:
        return self.arena.take(self.x_strip * self.y_block * sizeof(double))

    cdef Status compute(
        self, int worker, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef double* values = <double*>self.workers[worker]
        cdef Py_ssize_t k
        for k in range(x_strip.count * self.y_block):
            values[k] = NAN
        scores.block = Block(values, self.y_block, x_strip.count, y_block.count)
        scores.has_suspects, scores.x_lengths, scores.y_lengths = True, NULL, NULL
        return OK


cdef Blocks scored_blocks(Metric metric, Rows x, Rows y):
    cdef Blocks blocks = Blocks.__new__(Blocks)
    blocks.bind(metric, x, y)
    blocks.kernels, blocks.pair_cost = float_kernels(False), blocks.scorer.pair_cost
    blocks.y_block = 64
    blocks.x_block = blocks.x_strip = clamp(<Py_ssize_t>(1e4 / blocks.pair_cost), 1, 64)
    return blocks
