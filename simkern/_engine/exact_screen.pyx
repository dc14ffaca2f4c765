"""The screen that is none: it scores every pair, which is the quickest way to search a small Y,
or to find a large share of any."""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, log

from simkern._engine.batch_scorer cimport MOST_ROWS, BatchScorer, Bench
from simkern._engine.collector cimport Candidate, Collector, Slot, admits
from simkern._engine.memory cimport ceil_div
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Status
from simkern._engine.wide_scorer cimport batch_pair_cost, choose_batch_scorer
from simkern._kernels.tables cimport Block, Span

cdef enum:
    MOST_SORTED = 48  # neighbours that are chosen in the lanes
    MOST_LANES = 8


cdef class ExactScreen(Screen):
    cdef BatchScorer scorer
    cdef Bench** benches

    cdef int allocate(self, int n_workers) except -1:
        cdef int worker
        self.scorer.x_block = self.x_block
        self.benches = <Bench**>self.scorer.arena.take(n_workers * sizeof(Bench*))
        for worker in range(n_workers):
            self.benches[worker] = self.scorer.new_bench()
        return 0

    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Py_ssize_t block, first
        cdef Block distances
        cdef Span y_rows
        cdef Slot* slots
        for block in range(ceil_div(rows.count, self.y_block)):
            y_rows = span_of(block, self.y_block, rows.count)
            y_rows.start += rows.start
            self.scorer.take(self.benches[worker], queries, y_rows)
            for first from 0 <= first < queries.count by self.kernels.n_lanes:
                distances = self.scorer.score_vector(self.benches[worker], first)
                slots = collector.slots + first
                strike_out(collector, slots, &distances, y_rows.start)
                if 0 < collector.k <= MOST_SORTED:
                    self.offer_least(collector, slots, &distances, y_rows.start)
                else:
                    offer_within(collector, slots, &distances, y_rows.start)
        return OK

    cdef inline void offer_least(
        self, Collector collector, Slot* slots, const Block* distances, Py_ssize_t start
    ) noexcept nogil:
        cdef double bars[MOST_LANES]
        cdef double least[MOST_SORTED * MOST_LANES]
        cdef double places[MOST_SORTED * MOST_LANES]
        cdef Candidate found[MOST_SORTED]
        cdef Py_ssize_t i, n, at, k = min(collector.k, distances.n_rows)
        for i in range(distances.stride):
            bars[i] = slots[i].limit if i < distances.n_columns else -INFINITY
            if i < distances.n_columns and start < slots[i].limit_position:  # ties may win
                bars[i] += 1e-15 * fabs(bars[i]) + DBL_MIN
        self.kernels.keep_least(distances, k, bars, least, places)
        for i in range(distances.n_columns):
            n, at = 0, i
            while n < k and places[at] >= 0 and least[at] <= slots[i].limit:
                found[n] = Candidate(least[at], start + <Py_ssize_t>places[at], least[at])
                n, at = n + 1, at + distances.stride
            collector.accept_settled(&slots[i], found, n, True)


cdef inline void strike_out(
    Collector collector, const Slot* slots, const Block* distances, Py_ssize_t start
) noexcept nogil:
    """Make NaN the distance of each row that its query does not admit."""
    cdef double* values = <double*>distances.values
    cdef Py_ssize_t i, j
    for i in range(distances.n_columns if collector.allowed or collector.self_search else 0):
        if 0 <= slots[i].own_position - start < distances.n_rows:
            values[(slots[i].own_position - start) * distances.stride + i] = NAN
        for j in range(distances.n_rows if collector.allowed else 0):
            if not admits(collector, &slots[i], start + j):
                values[j * distances.stride + i] = NAN


cdef inline void offer_within(
    Collector collector, Slot* slots, const Block* distances, Py_ssize_t start
) noexcept nogil:
    cdef Candidate found[MOST_ROWS]
    cdef Py_ssize_t i, j, n
    cdef double distance
    cdef Slot slot
    for i in range(distances.n_columns):
        n, slot = 0, slots[i]
        for j in range(distances.n_rows):
            distance = (<const double*>distances.values)[j * distances.stride + i]
            found[n] = Candidate(distance, start + j, distance)
            n += distance <= slot.limit
        collector.accept_settled(&slots[i], found, n, False)


cdef double exact_query_cost(Scorer scorer, double k) noexcept:
    """In nanoseconds, for k neighbours."""
    cdef Py_ssize_t n_lanes = scorer.kernels.n_lanes
    cdef double n_rows = scorer.y.rows.view.n_rows
    cdef double choosing = n_rows + k * (15 + 12 * log(n_rows / k))
    if k <= MOST_SORTED:
        choosing = 0.15 * k * min(n_rows, n_lanes * k * (1 + log(1 + n_rows / (n_lanes * k))))
    return choosing + n_rows * batch_pair_cost(scorer)


cdef Screen exact_screen(Scorer scorer, double k):
    cdef ExactScreen screen = ExactScreen.__new__(ExactScreen)
    screen.scorer = choose_batch_scorer(scorer)
    screen.metric, screen.kernels = scorer.metric, scorer.kernels
    screen.x_block, screen.y_block = screen.scorer.x_block, screen.scorer.y_block
    screen.x_multiple, screen.is_exact = screen.kernels.n_lanes, True
    screen.nearest_first = True
    screen.pair_cost = exact_query_cost(scorer, k) / scorer.y.rows.view.n_rows
    return screen
