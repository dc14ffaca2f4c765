"""The nearest of a few rows for many queries, as when points are assigned to centroids.

A query has so little work that a collector would cost more than all of it. Here each has a lane of
a vector instead, in which its nearest rows are chosen, and goes straight to the result.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.string cimport memset

from simkern._engine.batch_scorer cimport BatchScorer, Bench, suits_batches
from simkern._engine.block_screen cimport Errors, error_of_products, errors_of, longest
from simkern._engine.blocks cimport SEARCH, Scores
from simkern._engine.memory cimport ceil_div, round_up
from simkern._engine.metric cimport SPHERE, Metric
from simkern._engine.ordering cimport Candidate, insert
from simkern._engine.routes cimport is_narrow, screens_in_float32
from simkern._engine.rows cimport get, holds_float_rows, put, span_of
from simkern._engine.scorer cimport Desk, Scorer
from simkern._engine.suspects cimport Suspects, find_suspects, next_suspect
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._engine.tile_plans cimport suits_rounding, tiled_blocks
from simkern._engine.tiles cimport SEGMENT, Tiles
from simkern._engine.wide_scorer cimport batch_pair_cost, choose_batch_scorer
from simkern._engine.words cimport compares_bits
from simkern._kernels.tables cimport *

import numpy as np

cnp.import_array()

cdef enum:
    LEAST_QUERIES = 64
    MOST_K = 20
    MOST_ROWS = 1024
    MOST_VALUES = 1 << 17  # of Y, for the L2 cache
    MOST_QUERY_LANES = 16
    COLLECTOR_COST = 40  # nanoseconds for a query


# The least few distances of a vector of queries, as `keep_least` leaves them.
cdef struct Least:
    double values[(MOST_K + 1) * MOST_QUERY_LANES]
    double rows[(MOST_K + 1) * MOST_QUERY_LANES]


cdef class Assign(Job):
    cdef const FloatKernels* kernels
    cdef Py_ssize_t n_x
    cdef Py_ssize_t n_y
    cdef Py_ssize_t k
    cdef Py_ssize_t block_rows  # of X
    cdef Py_ssize_t task_rows
    cdef double query_cost  # roughly, in nanoseconds
    cdef bint abandoned
    cdef double no_bars[MOST_QUERY_LANES]
    cdef double* distances
    cdef int64_t* positions

    cdef int allocate(self) except -1:
        return 0

    cdef void answer(self, int worker, Span queries) noexcept nogil:
        """For a block of them."""

    cdef inline void write(
        self, Py_ssize_t query, const Least* least, Py_ssize_t lane
    ) noexcept nogil:
        """From exact distances, kept in float64."""
        cdef Py_ssize_t i, k = self.k, n_lanes = self.kernels.n_lanes
        for i in range(k):
            self.distances[query * k + i] = least.values[i * n_lanes + lane]
            self.positions[query * k + i] = <int64_t>least.rows[i * n_lanes + lane]

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span queries = span_of(task, self.task_rows, self.n_x)
        cdef Py_ssize_t start, stop = queries.start + queries.count
        for start from queries.start <= start < stop by self.block_rows:
            if self.abandoned:
                break
            self.answer(worker, Span(start, min(self.block_rows, stop - start)))
        return OK


cdef class ByBatches(Assign):
    """Scores every pair. Batches take only rows whose distances are finite, so k are kept."""

    cdef BatchScorer batches
    cdef Bench** benches

    cdef int allocate(self) except -1:
        cdef int worker
        self.benches = <Bench**>self.batches.arena.take(self.n_workers * sizeof(Bench*))
        for worker in range(self.n_workers):
            self.benches[worker] = self.batches.new_bench()
        return 0

    cdef void answer(self, int worker, Span queries) noexcept nogil:
        cdef Py_ssize_t first, lane, k = self.k, n_lanes = self.kernels.n_lanes
        cdef Block distances
        cdef Least least
        self.batches.take(self.benches[worker], queries, Span(0, self.n_y))
        for first from 0 <= first < queries.count by n_lanes:
            distances = self.batches.score_vector(self.benches[worker], first)
            self.kernels.keep_least(&distances, k, self.no_bars, least.values, least.rows)
            for lane in range(distances.n_columns):
                self.write(queries.start + first + lane, &least, lane)


cdef struct Worker:
    Desk* desk
    double credit  # rows that it may yet score


cdef class ByTiles(Assign):
    """Screens with the tile, whose panels are the queries. One more than k is kept: if its bounds
    put it beyond the k-th, as they nearly always do, only those k need scoring. Where masses of
    ties prevent that, the job is abandoned."""

    cdef Tiles tiles
    cdef Scorer scorer
    cdef Errors errors
    cdef Worker** workers
    cdef double allowance  # of rows to score, for each query

    cdef int allocate(self) except -1:
        cdef int worker
        self.tiles.x_block = self.tiles.x_strip = self.n_y
        self.tiles.y_block = self.tiles.y_piece = self.block_rows
        self.workers = <Worker**>self.scorer.arena.take(self.n_workers * sizeof(Worker*))
        for worker in range(self.n_workers):
            self.workers[worker] = <Worker*>self.scorer.arena.take(sizeof(Worker))
            self.workers[worker][0] = Worker(self.scorer.new_desk(), 256 * self.allowance)
        return self.tiles.allocate(self.n_workers)

    cdef void answer(self, int worker, Span queries) noexcept nogil:
        cdef Py_ssize_t i, lane, n_lanes = self.kernels.n_lanes
        cdef Worker* own = self.workers[worker]
        cdef char has_suspects[MAX_PANEL_ROWS]
        cdef Errors errors = self.errors
        cdef double y_length = 0
        cdef Suspects suspects
        cdef Scores scores
        cdef Block lanes
        cdef Least least
        scores.block.values = scores.destination.rows = NULL
        self.tiles.compute(worker, Span(0, self.n_y), Span(0, self.n_y), queries, &scores)
        memset(has_suspects, 0, queries.count)
        find_suspects(&suspects, &scores.block, self.kernels)
        while scores.has_suspects and next_suspect(&suspects):
            has_suspects[suspects.j] = True
        if self.scorer.metric.is_dot():
            y_length = longest(scores.x_lengths, self.n_y)
        for i in range(queries.count):
            lane, lanes = i % n_lanes, scores.block
            lanes.values = <char*>lanes.values + i * self.kernels.itemsize
            if lane == 0:
                self.kernels.keep_least(&lanes, self.k + 1, self.no_bars, least.values, least.rows)
            if self.scorer.metric.is_dot():
                errors.absolute = error_of_products(self.errors, scores.y_lengths[i], y_length)
            self.settle(own, queries.start + i, &lanes, &least, lane, errors, has_suspects[i])
        own.credit += queries.count * self.allowance
        if own.credit < 0:
            self.abandoned = True

    cdef inline void settle(
        self, Worker* worker, Py_ssize_t query, const Block* column, const Least* least,
        Py_ssize_t lane, Errors errors, bint has_suspects,
    ) noexcept nogil:
        cdef Py_ssize_t i, row, n = 0, k = self.k, n_lanes = self.kernels.n_lanes
        cdef Dtype dtype = self.kernels.dtype
        cdef Candidate best[MOST_K + 1]
        if self.scorer.metric.is_count():  # the tile's own are exact
            self.write(query, least, lane)
            return
        # No row beyond this can be as near as the k-th, whose error counts as well as its own.
        cdef double reach = get(least.values, (k - 1) * n_lanes + lane, dtype)
        reach += 3 * (errors.absolute + errors.relative * fabs(reach))
        cdef bint is_clear = not has_suspects and reach < get(
            least.values, k * n_lanes + lane, dtype
        )
        for i in range(k if is_clear else self.n_y):
            row = <Py_ssize_t>get(least.rows, i * n_lanes + lane, dtype) if is_clear else i
            if is_clear or not get(column.values, row * column.stride, dtype) > reach:
                insert(best, n, Candidate(self.scorer.score(worker.desk, query, row), row, 0))
                n, worker.credit = min(n + 1, k), worker.credit - 1
        for i in range(k):
            self.distances[query * k + i] = best[i].upper
            self.positions[query * k + i] = best[i].position


cdef Assign by_batches(Scorer scorer, Py_ssize_t k):
    cdef ByBatches job = ByBatches.__new__(ByBatches)
    cdef Py_ssize_t n_y = scorer.y.rows.view.n_rows
    if not suits_batches(scorer.metric, scorer.x.rows, scorer.y.rows):
        return None
    job.batches, job.kernels = choose_batch_scorer(scorer), scorer.kernels
    job.block_rows, job.query_cost = job.batches.x_block, n_y * (batch_pair_cost(scorer) + 0.1 * k)
    return job if job.batches.y_block == n_y else None


cdef double tiled_cost(Scorer scorer, Py_ssize_t k) noexcept:
    cdef Metric metric = scorer.metric
    cdef Rows x = scorer.x.rows, y = scorer.y.rows
    cdef double width = metric.n_columns / (12.0 if compares_bits(metric, x, y) else 1)
    cdef double pair_cost = 0.25 + 0.06 * k + 1.5 * (metric.form == SPHERE) + width * (
        0.015 if metric.suits_float32(x, y) or suits_rounding(metric, y, x) else 0.03
    )
    if metric.is_count():  # which are finished in float64, and need no scoring
        return 10 + 0.3 * width + y.view.n_rows * (pair_cost + 0.5)
    cdef double loading = 10 + 30 * (not holds_float_rows(&x.view)) + 20 * metric.is_angular()
    return loading + 0.3 * width + k * scorer.pair_cost + y.view.n_rows * pair_cost


cdef Assign by_tiles(Scorer scorer, Py_ssize_t k, n_threads):
    cdef Metric metric = scorer.metric
    cdef ByTiles job = ByTiles.__new__(ByTiles)
    job.tiles = tiled_blocks(
        metric, scorer.y.rows, scorer.x.rows, screens_in_float32(metric), SEARCH, n_threads
    )
    if job.tiles is None:
        return None
    job.scorer, job.kernels, job.errors = scorer, job.tiles.kernels, errors_of(job.tiles)
    job.block_rows, job.query_cost = MAX_PANEL_ROWS, tiled_cost(scorer, k)
    job.allowance = k + 1 + job.query_cost / scorer.pair_cost
    return job


cdef Assign choose_job(Corpus corpus, Rows x, Py_ssize_t k, n_threads):
    """None if a screen would be quicker."""
    cdef Scorer scorer = corpus.scorer(x)
    cdef double tiled = tiled_cost(scorer, k)
    if corpus.method is not None:
        return by_tiles(scorer, k, n_threads)
    cdef double screened = corpus.query_cost(scorer, k) + COLLECTOR_COST
    cdef Assign job = by_batches(scorer, k)
    if job is not None and job.query_cost < min(tiled, screened):
        return job
    return by_tiles(scorer, k, n_threads) if tiled < screened else None


cdef tuple nearest_of_few(Corpus corpus, Rows x, Py_ssize_t k, n_threads, bint progress):
    """(distances, positions), or None for a job that is better left to a screen."""
    cdef Metric metric = corpus.metric
    cdef Rows y = corpus.rows
    cdef Py_ssize_t lane, n_x = x.view.n_rows, n_y = y.view.n_rows, width = metric.n_columns
    if not (
        n_x >= LEAST_QUERIES and k <= min(n_y, <Py_ssize_t>MOST_K) and n_y <= MOST_ROWS
        and 0 < width <= SEGMENT and n_y * width <= MOST_VALUES and is_narrow(metric, x, y)
        and corpus.method in (None, "tiles of queries")
    ):
        return None
    cdef Assign job = choose_job(corpus, x, k, n_threads)
    if job is None:
        return None
    distances, positions = np.empty((n_x, k)), np.empty((n_x, k), np.int64)
    job.n_x, job.n_y, job.k = n_x, n_y, k
    job.distances = <double*>cnp.PyArray_DATA(distances)
    job.positions = <int64_t*>cnp.PyArray_DATA(positions)
    for lane in range(job.kernels.n_lanes):
        put(job.no_bars, lane, INFINITY, job.kernels.dtype)
    job.task_rows = round_up(1 + <Py_ssize_t>(3e4 / (5 + job.query_cost)), job.block_rows)
    job.n_tasks = ceil_div(n_x, job.task_rows)
    job.n_workers = min(count_workers(n_threads, n_x * (5 + job.query_cost)), job.n_tasks)
    job.allocate()
    job.run(progress)
    return None if job.abandoned else (distances, positions)
