"""The byte screen for queries that each want one row of Y in some hundreds, or more.

With a query's sums for all of Y at hand, a close guess at its limit is cheap. Nearly every row
that passes the sieve then has to be scored, so none is bounded first. The queries of a task share
those rows many times over, and they are scored a block of Y at a time, so that most come from a
cache.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memset

from simkern._engine.byte_screens cimport ByteScreen, code_screen
from simkern._engine.codes cimport code_pair_cost
from simkern._engine.collector cimport (
    Candidate, Collector, Slot, admits, are_concluded, doubts_exceed, hope_for_the_best,
    is_closed, is_concluded,
)
from simkern._engine.memory cimport Arena, Buffer, ceil_div, clamp, reserve, round_up
from simkern._engine.panel_screen cimport Query, Worker, as_mesh
from simkern._engine.rows cimport span_of
from simkern._engine.scorer cimport MOST_SCORED_ROWS
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Status
from simkern._kernels.tables cimport *

cdef enum:
    LEAST_QUERIES = 12  # which fill whole tiles on every instruction set
    MOST_ROWS = 1 << 16
    SUMS_BYTES = 3 << 20  # for a worker, unless that is little beside the codes
    BLOCK_BYTES = 384 << 10  # for the L2 cache
    LEAST_RUN = 24  # rows of a block for each query, which repay loading it

cdef double STEP_NANOSECONDS = 5e7


cdef struct Ranker:
    Block sums
    float* merits
    Buffer listed  # the rows that pass, query after query, each in the order of Y
    Span* lists  # what is left of each query's


cdef class RankedScreen(Screen):
    cdef ByteScreen inner  # which takes the queries, aims their sieves and gives bounds
    cdef Arena arena
    cdef Ranker* rankers
    cdef int n_rankers
    cdef Py_ssize_t least_block_rows

    def __dealloc__(self):
        cdef int worker
        for worker in range(self.n_rankers):
            free(self.rankers[worker].listed.data)

    cdef int allocate(self, int n_workers) except -1:
        cdef Py_ssize_t stride = round_up(self.y_block, MAX_PANEL_ROWS)
        cdef Py_ssize_t row_bytes = max(SUMS_BYTES // stride, self.inner.codes.n_words // n_workers)
        cdef Py_ssize_t n_strips = clamp(row_bytes // (4 * LEAST_QUERIES), 1, 4)
        cdef Py_ssize_t n_summed = min(n_strips * LEAST_QUERIES, self.x_block)
        cdef Ranker* ranker
        cdef int worker
        self.inner.x_block, self.inner.lead = self.x_block, 0
        self.inner.allocate(n_workers)
        self.rankers = <Ranker*>self.arena.zeros(n_workers * sizeof(Ranker))
        self.n_rankers = n_workers
        for worker in range(n_workers):
            ranker = &self.rankers[worker]
            ranker.sums = Block(self.arena.take(4 * n_summed * stride), stride, n_summed, stride)
            ranker.merits = <float*>self.arena.take(stride * sizeof(float))
            ranker.lists = <Span*>self.arena.take(self.x_block * sizeof(Span))
        return 0

    cdef Status scan(self, int index, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Worker* worker = self.inner.workers[index]
        cdef Ranker* ranker = &self.rankers[index]
        cdef bint is_second_sweep = not self.inner.take_if_new(worker, queries)
        cdef Py_ssize_t i, n_listed = 0, n_summed = ranker.sums.n_rows
        cdef const int32_t* sums
        cdef int32_t* listed
        cdef Span group
        cdef Slot* slot
        for i in range(queries.count):
            slot, group = &collector.slots[i], span_of(i // n_summed, n_summed, queries.count)
            if i == group.start and not are_concluded(collector, group):
                self.inner.sum_rows(worker, group, rows, ranker.sums)
            ranker.lists[i] = Span(n_listed, 0)
            if is_concluded(slot):
                continue
            sums = <const int32_t*>ranker.sums.values + (i - group.start) * ranker.sums.stride
            if not reserve(&ranker.listed, 4 * (n_listed + ranker.sums.stride + MAX_PANEL_ROWS)):
                return OUT_OF_MEMORY
            listed = <int32_t*>ranker.listed.data + n_listed
            if collector.k:
                guess_limit(self, collector, slot, &worker.queries[i], sums, ranker.merits)
            ranker.lists[i].count = list_rows(self, worker, collector, i, sums, listed)
            if collector.k and is_second_sweep:  # this guess, or a tighter one, has failed
                prove_limit(self, collector, slot, &worker.queries[i], sums, ranker, i)
                ranker.lists[i].count = list_rows(self, worker, collector, i, sums, listed)
            n_listed += ranker.lists[i].count
            collector.n_doubted += ranker.lists[i].count
            if doubts_exceed(collector, collector.doubts_allowed * (i + 4)):
                collector.abandoned = True
                return OK
        if n_listed == 0:
            return OK
        memset(<int32_t*>ranker.listed.data + n_listed, 0, PICKS_AHEAD * sizeof(int32_t))
        cdef Py_ssize_t block_rows = max(
            self.least_block_rows, LEAST_RUN * queries.count * rows.count // n_listed
        )
        for i in range(ceil_div(rows.count, block_rows)):
            score_block(collector, ranker, queries.count, (i + 1) * block_rows)
        return OK


cdef void guess_limit(
    RankedScreen self, Collector collector, Slot* slot, Query* query, const int32_t* sums,
    float* merits,
) noexcept nogil:
    """The upper bound of a row that the sums rank just beyond k."""
    cdef Mesh mesh = as_mesh(self.inner.aim(query, 0, True))
    cdef Candidate edge = Candidate(INFINITY, -1, -INFINITY)
    if mesh.terms:
        edge.position = self.inner.codes.kernels.row_of_rank(
            &mesh, self.inner.scales, sums, self.y_block - self.y_block % MAX_PANEL_ROWS,
            collector.k + 2, merits,
        )
    if edge.position >= 0:
        self.inner.bound(query, sums[edge.position], &edge)
        hope_for_the_best(collector, slot, &edge)
    if edge.upper < slot.limit:
        slot.limit, slot.limit_position, slot.guessed = edge.upper, INT64_MAX, True


cdef void prove_limit(
    RankedScreen self, Collector collector, Slot* slot, Query* query, const int32_t* sums,
    const Ranker* ranker, Py_ssize_t index,
) noexcept nogil:
    """In place of the guess, the highest upper bound among the first k rows that it let through;
    or the radius, if they are fewer."""
    cdef const int32_t* listed = <const int32_t*>ranker.listed.data + ranker.lists[index].start
    cdef Py_ssize_t i, n_bounded = 0
    cdef double highest = -INFINITY
    cdef Candidate candidate
    slot.limit, slot.limit_position, slot.guessed = collector.radius, INT64_MAX, False
    for i in range(ranker.lists[index].count):
        candidate = Candidate(INFINITY, listed[i], -INFINITY)
        self.inner.bound(query, sums[listed[i]], &candidate)
        if candidate.upper < slot.limit and admits(collector, slot, listed[i]):
            highest, n_bounded = max(highest, candidate.upper), n_bounded + 1
        if n_bounded == collector.k:
            slot.limit = highest
            return


cdef Py_ssize_t list_rows(
    RankedScreen self, Worker* worker, Collector collector, Py_ssize_t index, const int32_t* sums,
    int32_t* listed,
) noexcept nogil:
    self.inner.aim_meshes(worker, collector, Span(index, 1), 0)
    return self.inner.codes.kernels.list_passing(
        self.inner.step, &worker.meshes[2 * index], self.inner.scales, sums, self.y_block, listed
    )


cdef void score_block(
    Collector collector, Ranker* ranker, Py_ssize_t n_queries, Py_ssize_t stop
) noexcept nogil:
    """What is left of each list before the row `stop`."""
    cdef const int32_t* listed = <const int32_t*>ranker.listed.data
    cdef int64_t rows[MOST_SCORED_ROWS + PICKS_AHEAD]
    cdef Py_ssize_t i = 0, j, n, n_most, following
    cdef Span* rest
    cdef Slot* slot
    while i < n_queries:
        slot, rest, n = &collector.slots[i], &ranker.lists[i], 0
        n_most = min(rest.count, <Py_ssize_t>MOST_SCORED_ROWS)
        while n < n_most and listed[rest.start + n] < stop:
            rows[n] = listed[rest.start + n]
            n += 1
        rest[0] = Span(rest.start + n, rest.count - n)
        i += n < MOST_SCORED_ROWS
        following = ranker.lists[i if i < n_queries else 0].start
        for j in range(PICKS_AHEAD):
            rows[n + j] = listed[following + j]
        if n and not is_closed(slot, rows[0] < slot.limit_position):
            settle_rows(collector, slot, rows, n)


cdef inline void settle_rows(
    Collector collector, Slot* slot, const int64_t* rows, Py_ssize_t n
) noexcept nogil:
    cdef double distances[MOST_SCORED_ROWS]
    cdef Candidate found[MOST_SCORED_ROWS]
    cdef Py_ssize_t i, n_found = 0
    collector.scorer.score_rows(collector.desk, slot.query, rows, n, distances)
    for i in range(n):
        found[n_found] = Candidate(distances[i], rows[i], distances[i])
        n_found += (distances[i] <= slot.limit) & admits(collector, slot, rows[i])
    collector.accept_settled(slot, found, n_found, False)


cdef double query_cost(Scorer scorer, double k) except -1:
    cdef double pair_cost = code_pair_cost(scorer.metric.n_columns)
    return scorer.y.rows.view.n_rows * pair_cost + 2 * k * scorer.pair_cost


cdef bint suits_ranking(Scorer scorer, double k) except -1:
    """It scores more rows than a collector would, so it pays for a larger Y where scoring is cheap,
    and where the width leaves a collector many doubts."""
    cdef double most_rows = ROWS_PER_NEIGHBOR * k * (k >= 32)
    if scorer.reads_in_place and not scorer.whole_totals and k >= 10:
        most_rows = k * min(600 + 2 * scorer.metric.n_columns, 1200)
    return (
        scorer.x.rows.view.n_rows >= LEAST_QUERIES
        and 2 * k + MAX_PANEL_ROWS < scorer.y.rows.view.n_rows <= min(most_rows, MOST_ROWS)
        and LEAST_QUERIES * query_cost(scorer, k) < STEP_NANOSECONDS
    )


cdef Screen ranked_screen(Codes codes, Scorer scorer, double k):
    cdef RankedScreen screen = RankedScreen.__new__(RankedScreen)
    screen.inner = <ByteScreen>code_screen(codes, scorer.x.rows)
    if screen.inner is None:
        return None
    screen.metric, screen.kernels, screen.arena = codes.metric, screen.inner.kernels, Arena()
    screen.x_block = min(<Py_ssize_t>(STEP_NANOSECONDS / query_cost(scorer, k)), 512)
    screen.y_block, screen.is_exact = codes.n_rows, True
    screen.pair_cost = query_cost(scorer, k) / codes.n_rows
    screen.likely_error = screen.inner.likely_error or 1  # a guess may fail all the same
    screen.least_block_rows = ceil_div(
        BLOCK_BYTES, scorer.y.rows.values.itemsize * codes.metric.n_columns
    )
    return screen
