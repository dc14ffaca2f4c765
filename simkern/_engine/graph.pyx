"""Self-search in which each tile serves both its rows and its columns, at half the products.

The rows are cut into blocks, which meet as teams do in a round-robin tournament: first each
itself, then every other once. No block plays twice in a round, so nothing needs a lock. Between
its games a row's whole state is its settled neighbours so far, which live in the result.
"""

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t

from simkern._engine.collector cimport Candidate, Collector, Slot, make_collector
from simkern._engine.corpus cimport Corpus
from simkern._engine.memory cimport Arena, ceil_div, round_up
from simkern._engine.rows cimport span_of
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Job, Status, count_workers
from simkern._kernels.tables cimport MAX_PANEL_ROWS, Span

from simkern._engine.tasks import with_progress

import numpy as np

cnp.import_array()

cdef enum:
    MOST_BLOCK_ROWS = 3072
    LEAST_BLOCK_ROWS = 1024
    MOST_K = 32


cdef class Round(Job):
    """A task is a game; a step is some rows of the first block against all of the second."""

    cdef Screen screen
    cdef list collector_list
    cdef PyObject** collectors  # for each worker, that of the rows and that of the columns
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t block_rows
    cdef Py_ssize_t n_blocks  # even; the last may be empty
    cdef Py_ssize_t turn  # -1 while each block meets itself
    cdef double* distances
    cdef int64_t* positions
    cdef Py_ssize_t stride
    cdef bint abandoned

    cdef Span player(self, Py_ssize_t task, bint second) noexcept nogil:
        """The last block stays put while the others move round a circle."""
        cdef Py_ssize_t block = task, circle = self.n_blocks - 1
        if self.turn >= 0:
            block = (self.turn + (circle - task if second else task)) % circle
            if task == 0 and second:
                block = circle
        return span_of(block, self.block_rows, max(self.n_rows, block * self.block_rows))

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil:
        if not self.player(task, True).count:
            return 0
        return ceil_div(self.player(task, False).count, self.screen.x_block)

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        return self.play(
            <Collector>self.collectors[2 * worker], <Collector>self.collectors[2 * worker + 1],
            worker, task, step,
        )

    cdef Status play(
        self, Collector rows, Collector columns, int worker, Py_ssize_t task, Py_ssize_t step
    ) noexcept nogil:
        cdef Span first = self.player(task, False), second = self.player(task, True)
        cdef Span queries = span_of(step, self.screen.x_block, first.count)
        cdef bint away = self.turn >= 0
        if self.abandoned:
            return OK
        queries.start += first.start
        self.resume(rows, queries)
        if away and step == 0:
            self.resume(columns, second)
        rows.mirror = <PyObject*>columns if away else NULL
        # A screen that doubts this much of a row's own block is better left to its fallback.
        rows.doubts_allowed = INFINITY if away else 0.04 * second.count + 4 * rows.k
        self.screen.scan(worker, queries, second, rows)
        if rows.abandoned:
            self.abandoned = True
            return OK
        self.suspend(rows, queries)
        if away and step == self.n_steps(task) - 1:
            self.suspend(columns, second)
        return OUT_OF_MEMORY if rows.out_of_memory or columns.out_of_memory else OK

    cdef void resume(self, Collector collector, Span queries) noexcept nogil:
        """The neighbours so far stay where they are, and give only their limit."""
        cdef Py_ssize_t i, last
        cdef Slot* slot
        collector.without_floors = self.turn >= 0
        collector.begin(queries, False)
        for i in range(queries.count if self.turn >= 0 else 0):
            slot, last = &collector.slots[i], (queries.start + i) * self.stride + collector.k - 1
            if self.positions[last] >= 0:
                slot.limit, slot.limit_position = self.distances[last], self.positions[last]
            slot.floor = 0  # only a row without a direction has a higher one, at 1
            if slot.limit >= 1:
                slot.floor = collector.scorer.least_score(collector.desk, slot.query)

    cdef void suspend(self, Collector collector, Span queries) noexcept nogil:
        cdef Py_ssize_t i, start
        cdef Slot* slot
        for i in range(queries.count):
            slot, start = &collector.slots[i], (queries.start + i) * self.stride
            if self.turn < 0:
                collector.conclude(slot)
                collector.write(slot, self.distances + start, self.positions + start, collector.k)
            elif slot.n_best or slot.n_doubts:
                collector.conclude(slot)
                add_neighbors(slot, self.distances + start, self.positions + start, collector.k)


cdef inline void add_neighbors(
    const Slot* slot, double* distances, int64_t* positions, Py_ssize_t k
) noexcept nogil:
    """Merge a concluded slot's with the k so far, from the far end. As unsigned, the position of a
    missing one follows any other."""
    cdef const Candidate* new = <const Candidate*>slot.best.data
    cdef Py_ssize_t i, at = k
    for i in reversed(range(slot.n_best)):
        while at and (
            distances[at - 1] > new[i].upper if distances[at - 1] != new[i].upper
            else <uint64_t>positions[at - 1] > <uint64_t>new[i].position
        ):
            at -= 1
            if at + i + 1 < k:
                distances[at + i + 1], positions[at + i + 1] = distances[at], positions[at]
        if at + i < k:
            distances[at + i], positions[at + i] = new[i].upper, new[i].position


def nearest_among_themselves(
    Corpus corpus, Py_ssize_t k, *, bint include_self, n_threads, bint progress
):
    """(distances, positions) for the corpus's own rows; None where symmetry would not pay."""
    cdef Round job = Round.__new__(Round)
    cdef Py_ssize_t n = corpus.rows.view.n_rows, n_others = k - include_self
    cdef Arena arena = Arena()
    cdef Collector collector
    if not (0 < n_others <= MOST_K and n >= 4 * LEAST_BLOCK_ROWS and corpus.metric.n_columns >= 64):
        return None
    cdef Scorer scorer = corpus.scorer(corpus.rows)
    job.screen, job.n_rows = corpus.screen(scorer, k, False, n_threads), n
    job.n_workers = count_workers(n_threads, 0.5 * n * n * job.screen.pair_cost)
    job.n_blocks = round_up(ceil_div(n, MOST_BLOCK_ROWS), 2 * job.n_workers)
    job.block_rows = round_up(ceil_div(n, job.n_blocks), MAX_PANEL_ROWS)
    # Settling after every game scores a row's neighbours several times over.
    if not job.screen.can_mirror or job.block_rows < LEAST_BLOCK_ROWS or (
        n * job.screen.pair_cost < 38 * k * scorer.pair_cost and corpus.method is None
    ):
        return None

    job.screen.mirror_rows = job.block_rows
    job.screen.allocate(job.n_workers)
    job.collectors = <PyObject**>arena.take(2 * job.n_workers * sizeof(PyObject*))
    job.collector_list = [
        make_collector(scorer, n_slots, n_others, INFINITY)
        for n_slots in [job.screen.x_block, job.block_rows] * job.n_workers
    ]
    for index, collector in enumerate(job.collector_list):
        collector.self_search, job.collectors[index] = True, <PyObject*>collector
    distances, positions = np.empty((n, k)), np.empty((n, k), np.int64)
    job.distances, job.stride = <double*>cnp.PyArray_DATA(distances) + include_self, k
    job.positions = <int64_t*>cnp.PyArray_DATA(positions) + include_self
    for turn in with_progress(range(-1, job.n_blocks - 1), progress):
        job.turn, job.n_tasks = turn, job.n_blocks if turn < 0 else job.n_blocks // 2
        job.run()
        if job.abandoned:
            return None
    if include_self:
        distances[:, 0], positions[:, 0] = 0, np.arange(n)
    return distances, positions
