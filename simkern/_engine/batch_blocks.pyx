"""Blocks of the scorer's own distances, for a Y so small that a tile would spend its time on
preparing the rows of X."""

from simkern._engine.batch_scorer cimport (
    BatchScorer, Bench, batch_pair_cost, make_batch_scorer, suits_batches
)
from simkern._engine.blocks cimport Scores, scored_blocks
from simkern._engine.memory cimport round_up
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport *


cdef struct Worker:
    Bench* bench
    double* distances


cdef class BatchBlocks(Blocks):
    cdef BatchScorer batches

    cdef void* new_worker(self) except NULL:
        cdef Worker* worker = <Worker*>self.arena.take(sizeof(Worker))
        self.batches.x_block = self.x_strip
        worker.bench = self.batches.new_bench()
        worker.distances = <double*>self.arena.zeros(self.x_strip * self.y_block * sizeof(double))
        return worker

    cdef Status compute(
        self, int worker_index, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef Worker* worker = <Worker*>self.workers[worker_index]
        cdef Py_ssize_t first
        cdef Block turned
        cdef Block* out = &scores.block
        if not out.values:
            out[0] = Block(worker.distances, self.y_block, x_strip.count, y_block.count)
        self.batches.take(worker.bench, x_strip, y_block)
        for first from 0 <= first < x_strip.count by self.kernels.n_lanes:
            turned = self.batches.score_vector(worker.bench, first)
            self.kernels.transpose(&turned, <double*>out.values + first * out.stride, out.stride)
        scores.has_suspects, scores.x_lengths, scores.y_lengths = False, NULL, NULL
        return OK


cdef bint prefers_batches(Metric metric, Rows y) noexcept:
    """The cosine gains most, since the tile must normalise each row, and score the close pairs."""
    cdef Py_ssize_t most = 64 if metric.is_angular() else 12
    return (
        y.view.n_rows <= most and metric.n_columns <= most and not metric.is_count()
        and suits_batches(metric, y, y)
    )


cdef Blocks batch_blocks(Metric metric, Rows x, Rows y):
    """Where X holds values that batches cannot take, the scorer gives the same bits."""
    if not suits_batches(metric, x, y):
        return scored_blocks(metric, x, y)
    cdef BatchBlocks blocks = BatchBlocks.__new__(BatchBlocks)
    blocks.bind(metric, x, y)
    blocks.batches, blocks.kernels = make_batch_scorer(blocks.scorer, False), blocks.scorer.kernels
    blocks.x_block, blocks.x_strip = 8192, min(blocks.batches.x_block, 128)
    blocks.y_block = round_up(y.view.n_rows, blocks.kernels.n_lanes)
    blocks.keeps_in_bounds, blocks.pair_cost = True, 0.5 + batch_pair_cost(blocks.scorer)
    return blocks
