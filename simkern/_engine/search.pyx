"""The search driver: screen, bound, re-score.

A task is a block of queries against a *part* of Y. There is one part unless the queries are too
few to occupy the workers; the caller then merges the parts' answers.
"""

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from simkern._engine.collector cimport (
    Candidate, Collector, Slot, are_concluded, doubts_exceed, is_concluded, make_collector
)
from simkern._engine.corpus cimport Corpus
from simkern._engine.few_rows cimport nearest_of_few
from simkern._engine.memory cimport Arena, ceil_div, clamp, round_up
from simkern._engine.rows cimport Rows, span_of
from simkern._engine.scorer cimport Desk, Scorer
from simkern._engine.screen cimport Screen, listed_screen
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, REFUTED, Job, Status, count_workers
from simkern._kernels.tables cimport Span

import math

from simkern._engine.tasks import UnmetConditions

cnp.import_array()

cdef enum:
    PILE_BYTES = 4 << 20  # for a worker
    LEAST_K_TO_GUESS = 48
    CANDIDATE_COST = 8  # nanoseconds to bound and file a row that passes a screen


cdef double estimate_found(Scorer scorer, double radius) except -1:
    """About how many rows a query has within the radius, if that is a good share of Y."""
    cdef Py_ssize_t n_x = scorer.x.rows.view.n_rows, n_y = scorer.y.rows.view.n_rows
    cdef double n_all = <double>n_x * n_y
    cdef Py_ssize_t n_pairs = <Py_ssize_t>min(n_all / 128, 64 + n_all / 16384, 1024)
    cdef Py_ssize_t n_within = 0, i
    cdef Desk* desk = scorer.new_desk() if n_pairs else NULL
    for i in range(n_pairs):
        n_within += scorer.score(desk, i * n_x // n_pairs, (i * 40_503 + 1) % n_y) <= radius
    return max(1, (n_within - 1.0) * n_y / max(n_pairs, 1))


cdef class Search(Job):
    """A task's steps scan chunks of its part, and then conclude its queries a few at a time.
    A second such sweep serves the queries whose limits were guessed too low."""

    cdef int run(self, bint progress=False) except -1:
        try:
            return Job.run(self, progress)
        except UnmetConditions:
            if self.successor is None:
                raise
        except MemoryError:
            if self.failure is None:
                raise
        if self.failure is not None:
            raise self.failure
        self.start_with(self.successor)
        return self.run(progress)

    cdef void emit(self, Collector collector, Slot* slot, Py_ssize_t task) noexcept nogil:
        """Write out a concluded slot."""

    cdef Span queries(self, Py_ssize_t task) noexcept nogil:
        return span_of(task // self.n_parts, self.screen.x_block, self.n_x)

    cdef Span chunk(self, Py_ssize_t index) noexcept nogil:
        cdef Span rows = span_of(index, self.chunk_rows, self.n_y - self.lead)
        if index == 0:
            return Span(0, self.lead + rows.count)
        return Span(self.lead + rows.start, rows.count)

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil:
        return self.n_sweeps * self.sweep_steps(task)

    cdef Py_ssize_t sweep_steps(self, Py_ssize_t task) noexcept nogil:
        return self.n_chunks + ceil_div(self.queries(task).count, self.n_concluded)

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        return self.advance(<Collector>self.collectors[worker], worker, task, step)

    cdef Status advance(
        self, Collector collector, int worker, Py_ssize_t task, Py_ssize_t step
    ) noexcept nogil:
        cdef Span queries = self.queries(task), rows, slots
        cdef Py_ssize_t i, part = task % self.n_parts
        cdef Status status = OK
        cdef Slot* slot
        cdef bint again = step >= self.sweep_steps(task)
        if step == 0:
            self.judge_order(collector)
            collector.begin(queries, part == 0)
        elif again and are_concluded(collector, Span(0, queries.count)):
            return OK
        step -= again * self.sweep_steps(task)
        if step < self.n_chunks:
            collector.optimistic = self.screen.likely_error and self.k and not again
            if self.expects and not again:
                self.expect(collector, step + 1)
            # Striding through the chunks spares a Y that is sorted farthest first its worst case.
            rows = self.chunk(step * self.chunk_stride % self.n_chunks * self.n_parts + part)
            if rows.count > 0 and rows.start + rows.count > self.halves * queries.start:
                status = self.scan(collector, worker, queries, rows, step + again * self.n_chunks)
        else:
            slots = span_of(step - self.n_chunks, self.n_concluded, queries.count)
            for i in range(slots.start, slots.start + slots.count):
                slot = &collector.slots[i]
                if self.scorer.y.listed and i + 1 < queries.count:
                    collector.foresee(slot + 1)
                if not is_concluded(slot) and collector.conclude(slot):
                    self.restore_own_row(collector, slot)
                    self.emit(collector, slot, task)
                    self.note_order(collector, slot)
                    collector.release(slot)
        return OUT_OF_MEMORY if collector.out_of_memory else status

    cdef void expect(self, Collector collector, double n_scanned) noexcept nogil:
        cdef double lead = <double>self.lead / self.chunk_rows
        if collector.looks_shuffled:
            collector.expect((n_scanned + lead) / (self.n_chunks + lead))
        else:  # a few chunks say little about sorted rows
            collector.expect((n_scanned + 2) / self.n_chunks if self.k >= LEAST_K_TO_GUESS else 1)

    cdef void note_order(self, Collector collector, const Slot* slot) noexcept nogil:
        cdef const Candidate* best = <const Candidate*>slot.best.data
        cdef Py_ssize_t i
        for i in range(1, min(slot.n_best, 32) if self.expects else 0):
            collector.n_answer_pairs += 1
            collector.n_close_pairs += (
                llabs(best[i].position - best[i - 1].position) < self.chunk_rows
            )

    cdef void judge_order(self, Collector collector) noexcept nogil:
        """Y is as good as shuffled if answers lie close together no more than by chance."""
        cdef double by_chance = 2.0 * self.chunk_rows / self.n_y * collector.n_answer_pairs
        cdef double most = 1.3 * by_chance + 2 * sqrt(by_chance)
        collector.looks_shuffled = collector.n_close_pairs + 1 < most
        collector.n_answer_pairs = collector.n_close_pairs = 0

    cdef Status scan(
        self, Collector collector, int worker, Span queries, Span rows, Py_ssize_t step
    ) noexcept nogil:
        """Scan with a screen until its doubts cost more than it saves, then with its fallback.
        Long before that, see whether they come from copies."""
        cdef Status status = self.fall_back(collector) if collector.stage < self.last_stage else OK
        if status != OK:
            return status
        cdef PyObject* screen = self.stages[collector.stage]
        cdef double allowed = self.doubts_allowed(<Screen>screen, step + 1), usual = INFINITY
        if collector.may_meet_copies:  # with a share of what looking for them would cost
            usual = 30 * self.k + 0.02 * step * self.chunk_rows
            usual += 0.25 * self.n_y / self.corpus.n_queries
        collector.doubts_allowed = min(allowed, usual) if step == 0 else INFINITY
        status = (<Screen>screen).scan(worker, queries, rows, collector)
        if status != OK:
            return status
        if collector.may_meet_copies and (
            collector.abandoned or collector.n_doubted > usual * queries.count
        ):
            status = self.pass_over_copies(collector)
        elif collector.abandoned or doubts_exceed(collector, allowed * queries.count):
            status = self.fall_back(collector)
        if status != OK or not collector.abandoned:
            return status
        collector.begin(queries, collector.adds_self)
        return self.scan(collector, worker, queries, rows, step)

    cdef Status fall_back(self, Collector collector) noexcept with gil:
        """Move on to the last stage, after making another if the collector is there already.
        It takes over the blocks of queries, unless they are many, small and hardly begun."""
        cdef Screen fallback
        try:
            with self.changing:
                if collector.stage == self.last_stage:
                    fallback = self.corpus.fallback(
                        self.scorer.x.rows, (<Screen>self.stages[self.last_stage]).method
                    )
                    if self.k and self.next_task <= self.n_workers < self.n_tasks // 2 and (
                        self.n_parts == 1 and fallback.x_block > 2 * self.screen.x_block
                    ):
                        self.successor = fallback
                        return REFUTED
                    fallback.x_block = self.screen.x_block
                    fallback.allocate(self.n_workers)
                    self.fallbacks.append(fallback)
                    self.stages[self.last_stage + 1] = <PyObject*>fallback
                    self.last_stage += 1
                collector.stage = self.last_stage
        except BaseException as error:  # building answers Ctrl-C too
            self.failure = error
            return OUT_OF_MEMORY
        collector.all_settled, collector.n_doubted, collector.n_rejected = False, 0, 0
        return self.pass_over_copies(collector) if collector.may_meet_copies else OK

    cdef Status pass_over_copies(self, Collector collector) noexcept with gil:
        """A row can have k + 1 copies that matter, since one of them may be the query itself."""
        try:
            with self.changing:
                if not self.has_sought_copies:
                    self.first_copies = self.corpus.first_copies(self.k + 1)
                    if self.first_copies is not None:
                        self.screen.pass_over(self.first_copies.view.values)
                    self.has_sought_copies = True
        except BaseException as error:
            self.failure = error
            return OUT_OF_MEMORY
        if self.first_copies is not None:
            collector.pass_over_copies(&self.first_copies.view)
        collector.may_meet_copies = False
        return OK

    cdef double doubts_allowed(self, Screen screen, Py_ssize_t n_scanned) noexcept nogil:
        """For a query. The limits start loose, so the screen has credit: what it would save on a
        share of the whole task, and some doubts for each neighbour wanted."""
        if not screen.fallback_cost:
            return INFINITY
        cdef double doubt_cost = CANDIDATE_COST + self.scorer.pair_cost * (0.35 if self.k else 1)
        cdef double saving = max(screen.fallback_cost - screen.pair_cost, 0)
        cdef double n_rows = self.lead + n_scanned * self.chunk_rows + 0.2 * self.n_y / self.n_parts
        return saving * n_rows / doubt_cost + 4 * self.n_found

    cdef void restore_own_row(self, Collector collector, Slot* slot) noexcept nogil:
        cdef Candidate* own = <Candidate*>slot.best.data
        if collector.adds_self:
            own.upper, own.position = 0, slot.query
            if self.scorer.metric.is_dot():
                own.upper = self.scorer.score(collector.desk, slot.query, slot.query)

    cdef int plan(
        self, Corpus corpus, Rows x, Py_ssize_t k, double radius, bint self_search,
        bint include_self, Rows allowed, n_threads,
    ) except -1:
        cdef double n_found = k
        cdef Screen screen
        self.n_x, self.n_y = x.view.n_rows, corpus.rows.view.n_rows
        self.k = min(k, self.n_y)
        self.scorer, self.arena = corpus.scorer(x), Arena.__new__(Arena)
        self.radius, self.self_search, self.include_self = radius, self_search, include_self
        self.n_threads = n_threads
        if allowed is not None and allowed.view.offsets:
            screen = listed_screen(allowed, self.scorer.pair_cost)
        else:
            n_found = self.k or estimate_found(self.scorer, radius)
            self.corpus, self.allowed = corpus, allowed
            screen = corpus.screen(self.scorer, n_found, allowed is None, n_threads)
        self.n_found = min(n_found, self.n_y)
        return self.start_with(screen)

    cdef int start_with(self, Screen screen) except -1:
        cdef Collector collector
        cdef int worker
        self.screen, self.successor, self.fallbacks = screen, None, []
        self.stages[0], self.last_stage, self.lead = <PyObject*>screen, 0, 0
        self.divide()
        self.screen.allocate(self.n_workers)

        self.collector_list = []
        self.collectors = <PyObject**>self.arena.take(self.n_workers * sizeof(PyObject*))
        for worker in range(self.n_workers):
            collector = make_collector(
                self.scorer, self.screen.x_block, self.k, self.radius, self.screen.nearest_first
            )
            collector.self_search, collector.include_self = self.self_search, self.include_self
            collector.likely_error = self.screen.likely_error
            collector.all_settled = self.screen.is_exact
            collector.without_floors = self.screen.is_exact and not self.screen.fallback_cost
            collector.may_meet_copies = (
                self.k and self.allowed is None and self.corpus is not None
                and self.corpus.can_find_copies(self.scorer.x.rows)
            )
            collector.allowed = NULL if self.allowed is None else &self.allowed.view
            self.collector_list.append(collector)
            self.collectors[worker] = <PyObject*>collector
        return 0

    cdef int divide(self) except -1:
        cdef Screen screen = self.screen
        cdef double scan_cost = screen.pair_cost * self.n_y
        cdef double answer_cost = (self.n_found + 1) * (
            CANDIDATE_COST if screen.is_exact else self.scorer.pair_cost + 4 * CANDIDATE_COST
        )
        # A few queries wait for memory, which costs as much as several more would.
        cdef double cost = (self.n_x + 5) * scan_cost + self.n_x * answer_cost
        self.n_workers = count_workers(self.n_threads, cost)

        cdef Py_ssize_t n_piled = (3 * self.k // 2 if screen.is_exact else 3 * self.k) + 8
        cdef Py_ssize_t x_block = clamp(
            PILE_BYTES // (n_piled * sizeof(Candidate)), 1, min(screen.x_block, 2048)
        )
        if not self.k and screen.y_block >= self.n_y > 1 << 16:  # a step may list all of Y for each
            x_block = min(x_block, 4)
        cdef Py_ssize_t n_blocks = ceil_div(self.n_x, x_block), multiple = screen.x_multiple or 6
        # Each part finds its own neighbours, so parts only pay if scanning is most of the work.
        cdef bint has_parts = (
            self.n_x < 24 * self.n_workers and screen.y_block < self.n_y and not self.include_self
            and not self.n_parts  # a search that starts again keeps the shape of its result
            and (self.n_x < 2 * self.n_workers or not self.k or scan_cost > 4 * answer_cost)
        )
        self.n_parts = 1
        if not has_parts:
            if screen.least_x_block:  # several tasks each let workers of unequal speed end together
                n_blocks = max(n_blocks, min(8 * self.n_workers, self.n_x // screen.least_x_block))
            n_blocks = round_up(n_blocks, self.n_workers)
        elif n_blocks < self.n_workers:
            self.n_parts = min(self.n_workers, ceil_div(self.n_y, screen.y_block))
        if self.n_x <= multiple or (screen.is_exact and n_blocks == self.n_workers):  # to be even
            multiple = 1
        screen.x_block = min(x_block, round_up(ceil_div(self.n_x, n_blocks), multiple), self.n_x)
        self.n_tasks = ceil_div(self.n_x, screen.x_block) * self.n_parts
        self.n_workers = min(self.n_workers, self.n_tasks)

        self.chunk_rows = screen.y_block * clamp(
            <Py_ssize_t>(5e4 / ((screen.x_block + 5) * screen.pair_cost * screen.y_block)),
            1, ceil_div(self.n_y, 64 * screen.y_block),
        )
        if 0 < self.k < LEAST_K_TO_GUESS and self.n_parts == 1:
            self.lead = min(screen.lead, (self.n_y - 1) // screen.y_block * screen.y_block)
        self.n_chunks = ceil_div(self.n_y - self.lead, self.chunk_rows * self.n_parts)
        self.chunk_stride = <Py_ssize_t>(0.618 * self.n_chunks) if self.k else 1
        while self.n_chunks > 2 and math.gcd(self.chunk_stride, self.n_chunks) != 1:
            self.chunk_stride += 1
        self.expects = self.n_chunks >= 8 and (
            self.k >= LEAST_K_TO_GUESS or (self.k > 16 and self.n_tasks > self.n_workers)
        )
        self.n_sweeps = 2 if self.expects or (self.k and screen.likely_error) else 1
        if not self.k:  # a radius may take in far more than was estimated
            answer_cost = max(answer_cost, min(CANDIDATE_COST * self.n_y, 3e4))
        self.n_concluded = 1 + <Py_ssize_t>(1e5 / answer_cost)
        return 0


cdef class Nearest(Search):
    cdef double* distances
    cdef int64_t* positions
    cdef Py_ssize_t width  # the k that was asked for

    cdef void emit(self, Collector collector, Slot* slot, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = (task % self.n_parts * self.n_x + slot.query) * self.width
        collector.write(slot, self.distances + start, self.positions + start, self.width)


def nearest(
    Corpus corpus, Rows x, Py_ssize_t k, *, bint self_search=False, bint include_self=False,
    Rows allowed=None, double radius=INFINITY, n_threads, bint progress,
):
    """Each part's (distances, positions), of shape (len(x), k). There are none for empty input.

    `allowed` has a row per query and a column per row of Y: dense flags, or sparse, in which
    case every stored entry is allowed. No neighbour lies beyond `radius`.
    """
    cdef Nearest job = Nearest.__new__(Nearest)
    if not (x.view.n_rows and corpus.rows.view.n_rows):
        return []
    corpus.count_queries(x)
    if type(corpus) is Corpus and allowed is None and radius == INFINITY and not self_search:
        if (answer := nearest_of_few(corpus, x, k, n_threads, progress)) is not None:
            return [answer]
    job.plan(corpus, x, k, radius, self_search, include_self, allowed, n_threads)
    cdef cnp.npy_intp shape[3]
    cdef int is_whole = job.n_parts == 1
    shape[:] = [job.n_parts, job.n_x, k]
    distances = cnp.PyArray_EMPTY(3 - is_whole, &shape[is_whole], cnp.NPY_FLOAT64, 0)
    positions = cnp.PyArray_EMPTY(3 - is_whole, &shape[is_whole], cnp.NPY_INT64, 0)
    job.distances, job.width = <double*>cnp.PyArray_DATA(distances), k
    job.positions = <int64_t*>cnp.PyArray_DATA(positions)
    job.run(progress)
    return [(distances, positions)] if is_whole else list(zip(distances, positions))
