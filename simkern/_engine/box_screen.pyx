"""The screen for few columns: walk the tree, nearest box first, and skip those out of reach.

Rounding is monotonic, so a box's total never exceeds that of a row inside it; and a row's total
is the scorer's to the bit, so its distance is final. Only libm's `pow` lacks the first guarantee,
and chords on the sphere the second. An angular distance is half a squared chord.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, M_PI, fabs, pow, sin, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from simkern._engine.collector cimport Candidate, Collector, Slot, admits, is_within, offer
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport prefetch_line
from simkern._engine.metric cimport PLAIN, SPHERE
from simkern._engine.sphere cimport arc_of_squared_sine, as_points
from simkern._engine.tasks cimport OK, Status
from simkern._engine.tree cimport Level
from simkern._kernels.tables cimport *


cdef extern from "platform.h" nogil:
    int first_set_bit(uint32_t bits)


cdef double CHORD_ERROR = 1e-13  # of a chord from rounded coordinates, with the scorer's own
cdef double ANGLE_ERROR = 1e-12  # the same, for half its square


cdef struct Walk:
    Slot* slot
    double x[MOST_ORDERED_COLUMNS]
    double limit  # the slot's, when `bar` was set
    double bar  # no total above it is within the limit


cdef class BoxScreen(Screen):
    cdef Tree tree
    cdef Rows points
    cdef Terms terms
    cdef bint on_sphere
    cdef double margin

    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Py_ssize_t i
        cdef Walk walk
        for i in range(queries.count):
            if collector.slots[i].limit < max(collector.slots[i].floor, 0):  # it wants no other row
                continue
            self.kernels.gather(
                &self.points.view, Span(queries.start + i, 1), Span(0, self.tree.n_columns),
                walk.x, 0,
            )
            walk.slot, walk.limit, walk.bar = &collector.slots[i], INFINITY, INFINITY
            self.follow_limit(&walk)
            self.visit(collector, &walk, &self.tree.levels[self.tree.n_levels - 1], 0)
        return OK

    cdef inline void follow_limit(self, Walk* walk) noexcept nogil:
        if walk.limit == walk.slot.limit:
            return
        walk.limit = walk.slot.limit
        if self.on_sphere:  # a chord is no longer than its arc
            walk.bar = walk.limit if walk.limit < 0.1 else 2 * sin(0.5 * min(walk.limit, M_PI))
            walk.bar = (walk.bar + CHORD_ERROR) * (walk.bar + CHORD_ERROR)
        elif self.metric.is_angular():
            walk.bar = 2 * (walk.limit + ANGLE_ERROR)
        else:  # a root of order below 1 may underflow
            walk.bar = self.metric.total(walk.limit + DBL_MIN) * self.margin

    cdef void visit(
        self, Collector collector, Walk* walk, const Level* level, Py_ssize_t node
    ) noexcept nogil:
        cdef Py_ssize_t width = self.tree.n_columns, first = node * FAN_OUT
        cdef const int64_t* positions = level.positions + first
        cdef double totals[FAN_OUT]
        cdef uint64_t keys[FAN_OUT]
        prefetch_line(positions)
        prefetch_line(positions + FAN_OUT // 2)
        cdef uint32_t within = self.kernels.reach(
            &self.terms, walk.x, level.lows + first * width,
            level.highs + first * width if level.highs else NULL, width, walk.bar, totals,
        )
        cdef int i, n = 0
        cdef uint64_t least
        if level.n_items - first < FAN_OUT:
            within &= (1u << (level.n_items - first)) - 1
        # A total's bits order as it does, and its lowest can hold its place in the node.
        memcpy(keys, totals, sizeof(keys))
        while within:
            i = first_set_bit(within)
            within &= within - 1
            keys[n] = keys[i] & -FAN_OUT | i
            n += 1
        if not level.highs:
            self.offer_rows(collector, walk, keys, n, totals, positions)
            return
        while n:
            least = keys[0]
            for i in range(1, n):  # moves the others down by one
                keys[i - 1], least = max(least, keys[i]), min(least, keys[i])
            n, i = n - 1, least % FAN_OUT
            if totals[i] > walk.bar * (1 + 1e-14):  # beyond doubt from the bits given up
                return
            if n and level == &self.tree.levels[1]:
                fetch_leaf(self.tree, first + keys[0] % FAN_OUT)
            if not self.only_ties_later(walk, totals[i], positions[i]):
                self.visit(collector, walk, level - 1, first + i)

    cdef inline void offer_rows(
        self, Collector collector, Walk* walk, const uint64_t* keys, int n, const double* totals,
        const int64_t* positions,
    ) noexcept nogil:
        """For a sorted list nearest first, so that each is filed at its end or turned away."""
        cdef uint8_t order[FAN_OUT]
        cdef uint64_t least
        cdef int i, rank, first = 0
        if collector.in_order and collector.k > 1 and n > 1:
            sort_places(keys, n, order)
        else:
            for i in range(n):
                order[i] = keys[i] % FAN_OUT
        if collector.k == 1 and n:  # only the first matters
            least = keys[0]
            for i in range(1, n):
                first, least = i if keys[i] < least else first, min(keys[i], least)
            order[0], order[first] = order[first], order[0]
        for rank in range(n):
            i = order[rank]
            if totals[i] <= walk.bar and admits(collector, walk.slot, positions[i]):
                offer(collector, walk.slot, self.candidate(walk, totals[i], positions[i]))
                self.follow_limit(walk)

    cdef inline bint only_ties_later(
        self, const Walk* walk, double total, int64_t earliest
    ) noexcept nogil:
        """Whether a box at the very limit holds only rows that would lose the tie."""
        if walk.limit <= max(walk.slot.floor, 0):
            return earliest > walk.slot.limit_position
        if total * self.margin * self.margin < walk.bar:
            return False
        return (
            self.is_exact and self.metric.finish.formula != POWER
            and not is_within(walk.slot, self.metric.distance(total), earliest)
        )

    cdef inline Candidate candidate(
        self, const Walk* walk, double total, int64_t position
    ) noexcept nogil:
        if self.metric.is_angular():
            return angle_bounds(total, position, walk.slot.floor)
        cdef double distance = sqrt(total) if self.on_sphere else self.metric.distance(total)
        if not self.on_sphere:
            return Candidate(distance, position, distance)
        if distance < 0.1:  # the arc is between the chord c and c + c³ / 20
            return Candidate(
                distance * (1 + total * 0.05) + CHORD_ERROR, position, distance - CHORD_ERROR
            )
        return Candidate(
            2 * arc_of_squared_sine((0.5 * distance + CHORD_ERROR) ** 2), position,
            2 * arc_of_squared_sine((0.5 * distance - CHORD_ERROR) ** 2),
        )


cdef inline void sort_places(const uint64_t* keys, int n, uint8_t* order) noexcept nogil:
    """By the upper halves of the keys, which every CPU can compare in vectors. Only the speed of
    the search depends on the order."""
    cdef int32_t halves[FAN_OUT]
    cdef int32_t ranks[FAN_OUT]
    cdef int i, j
    for i in range(FAN_OUT):
        halves[i], ranks[i] = <int32_t>(keys[i] >> 32) & -FAN_OUT | i, 0
    for j in range(n):
        for i in range(FAN_OUT):
            ranks[i] += halves[j] < halves[i]
    for i in range(n):
        order[ranks[i]] = keys[i] % FAN_OUT


cdef inline Candidate angle_bounds(double total, int64_t position, double floor) noexcept nogil:
    """A row without a direction is at 1 from any other, and so is their squared chord."""
    if floor == 1:
        return Candidate(1, position, 1)
    cdef double upper = 1 if fabs(total - 1) < ANGLE_ERROR else 0.5 * total + ANGLE_ERROR
    return Candidate(upper, position, 0.5 * total - ANGLE_ERROR)


cdef inline void fetch_leaf(Tree tree, Py_ssize_t leaf) noexcept nogil:
    cdef Py_ssize_t k, n = FAN_OUT * tree.n_columns
    for k from 0 <= k < n by 8:
        prefetch_line(tree.levels[0].lows + leaf * n + k)


cdef bint suits_boxes(Metric metric, Rows x, Rows y) noexcept:
    """Whether the tree applies, and every total is one that the scorer takes as it comes."""
    if y.view.n_rows >= 1LL << 32:
        return False
    if metric.form == SPHERE:
        return max(x.most, y.most) < 100  # beyond, the scorer's differences of angles are coarse
    return (
        (metric.is_norm() or metric.is_angular())
        and 0 < metric.n_columns <= MOST_ORDERED_COLUMNS
        and not metric.needs_exact_integers(x, y)
        and 1e-3 < metric.terms.p
        and metric.stays_in_range(x, y)
    )


cdef double box_query_cost(Metric metric, Py_ssize_t n_rows, double k) noexcept:
    """In nanoseconds, for rows that fill their space."""
    cdef double width = metric.n_columns
    return 130 + 45 * k + min(30 * pow(1.9, width) * pow(k, 0.35), 0.2 * n_rows * width)


cdef Screen box_screen(Metric metric, Rows x, Tree tree, double k, n_threads):
    cdef BoxScreen screen = BoxScreen.__new__(BoxScreen)
    screen.metric, screen.tree, screen.kernels = metric, tree, float_kernels(False)
    screen.on_sphere, screen.nearest_first = metric.form == SPHERE, True
    screen.points, screen.is_exact = as_points(metric, x, n_threads), metric.form == PLAIN
    screen.terms = Terms(SQUARED_DIFFERENCE, 2, NULL) if metric.is_angular() else metric.terms
    screen.margin = 1 + 1e-12 * max(metric.terms.p, 1)
    screen.x_block, screen.y_block = 32, tree.levels[0].n_items
    screen.pair_cost = box_query_cost(metric, screen.y_block, k) / screen.y_block
    return screen
