"""Blocks of the scorer's own distances, mostly for a Y of a few rows. They cost least to set up,
and leave no pair a suspect."""

from simkern._engine.batch_scorer cimport BatchScorer, Bench, suits_batches
from simkern._engine.blocks cimport Scores, scored_blocks
from simkern._engine.memory cimport round_up
from simkern._engine.metric cimport CENTRED_UNIT
from simkern._engine.tasks cimport OK, Status
from simkern._engine.wide_scorer cimport batch_pair_cost, choose_batch_scorer
from simkern._kernels.tables cimport *


cdef struct Worker:
    Bench* bench
    double* distances


cdef class BatchBlocks(Blocks):
    cdef BatchScorer batches

    cdef void* new_worker(self) except NULL:
        cdef Worker* worker = <Worker*>self.arena.take(sizeof(Worker))
        self.batches.x_block, self.batches.y_block = self.x_strip, self.y_block
        worker.bench = self.batches.new_bench()
        worker.distances = <double*>self.arena.zeros(
            (self.x_strip * self.y_block + self.kernels.n_lanes) * sizeof(double)
        )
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


cdef bint prefers_batches(Metric metric, Rows x, Rows y, bint single) noexcept:
    """The angles of narrow rows gain most, since the tile leaves their close pairs to the scorer.
    Otherwise the tile is quicker if it can work in float32, or has to centre the rows."""
    cdef bint has_close_pairs = metric.is_angular() and metric.n_columns <= 4
    cdef Py_ssize_t most = 64 if metric.is_angular() and metric.n_columns <= 64 else 12
    if metric.is_angular() and y.view.offsets and y.mean_entries() < 1.5 and metric.n_columns <= 24:
        has_close_pairs, most = True, y.view.n_rows  # rows of one entry are parallel if they meet
    return y.view.n_rows <= most and not metric.is_count() and suits_batches(metric, y, y) and (
        has_close_pairs or not (metric.form == CENTRED_UNIT or (single and x.is_single))
    )


cdef Blocks batch_blocks(Metric metric, Rows x, Rows y):
    """Where X holds values that batches cannot take, the scorer gives the same bits."""
    if not suits_batches(metric, x, y):
        return scored_blocks(metric, x, y)
    cdef BatchBlocks blocks = BatchBlocks.__new__(BatchBlocks)
    blocks.bind(metric, x, y)
    blocks.batches, blocks.kernels = choose_batch_scorer(blocks.scorer), blocks.scorer.kernels
    blocks.x_block, blocks.x_strip = 8192, min(blocks.batches.x_block, 128)
    # One block, or whole vectors of rows; both scorers take at least that many.
    blocks.y_block = min(y.view.n_rows, round_up(blocks.batches.y_block, MAX_PANEL_ROWS))
    blocks.keeps_in_bounds, blocks.pair_cost = True, 0.5 + batch_pair_cost(blocks.scorer)
    return blocks
