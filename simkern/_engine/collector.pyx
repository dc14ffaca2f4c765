"""The top-k and radius sinks. They take bounds from a screen, and score as late as they can.

The k least upper bounds already limit the search, so most candidates are overtaken before the
scorer ever sees them. Order is by distance, then by position.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport free

from simkern._engine.memory cimport reserve

cdef enum:
    FIRST_DOUBTS = 32
    MOST_DOUBTS = 1024  # beyond k; that many are scored rather than kept
    LOOKAHEAD = 4  # rows that are fetched while one is scored


cdef Collector make_collector(Scorer scorer, Py_ssize_t n_slots, Py_ssize_t k, double radius):
    cdef Collector collector = Collector.__new__(Collector)
    cdef Py_ssize_t i
    collector.scorer, collector.desk, collector.arena = scorer, scorer.new_desk(), Arena()
    collector.k, collector.radius = k, radius
    collector.slots = <Slot*>collector.arena.zeros(n_slots * sizeof(Slot))
    collector.n_slots = n_slots
    cdef Candidate* heaps = <Candidate*>collector.arena.take(n_slots * (k + 1) * sizeof(Candidate))
    for i in range(n_slots if k else 0):
        collector.slots[i].best.data = heaps + i * (k + 1)
    return collector


@cython.final
cdef class Collector:
    """One worker's slots, one for each query of its task."""

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_slots):
            free(self.slots[i].doubts.data)
            if not self.k:
                free(self.slots[i].best.data)

    cdef void begin(self, Span queries, bint first_part) noexcept nogil:
        cdef Py_ssize_t i, query
        cdef Slot* slot
        self.n_passed = self.n_doubted = 0
        for i in range(queries.count):
            slot, query = &self.slots[i], queries.start + i
            slot.query, slot.n_best, slot.n_doubts = query, 0, 0
            slot.limit, slot.limit_position = self.radius, INT64_MAX
            slot.floor = self.scorer.least_score(self.desk, query)
            slot.own_position = query if self.self_search else -1
            if self.allowed:
                slot.allowed = self.allowed.values + query * self.allowed.row_stride
            if self.include_self and first_part:  # at a distance that puts it first
                self.accept(slot, Candidate(-INFINITY, query, -INFINITY))

    cdef void accept(self, Slot* slot, Candidate candidate) noexcept nogil:
        cdef Candidate* heap = <Candidate*>slot.best.data
        cdef Candidate displaced
        if slot.n_best < self.k:
            heap[slot.n_best] = candidate
            slot.n_best += 1
            if slot.n_best == self.k:
                heapify(heap, self.k)
                set_limit(slot)
            return
        if not is_within(slot, candidate.upper, candidate.position):
            self.n_doubted += 1
        elif self.k:
            displaced = heap[0]
            sift_down(heap, self.k, 0, candidate)
            set_limit(slot)
            if not is_within(slot, displaced.lower, displaced.position):
                return
            candidate = displaced
        if (slot.n_doubts + 1) * sizeof(Candidate) > slot.doubts.capacity:
            make_room(self, slot)
        if not self.out_of_memory:
            (<Candidate*>slot.doubts.data)[slot.n_doubts] = candidate
            slot.n_doubts += 1

    cdef void conclude(self, Slot* slot) noexcept nogil:
        """Leave the answers in `best`, settled and in order."""
        resolve(self, slot)
        sort(<Candidate*>slot.best.data, slot.n_best)


cdef inline bint precedes(const Candidate* a, const Candidate* b) noexcept nogil:
    return (a.upper < b.upper) | ((a.upper == b.upper) & (a.position < b.position))


cdef inline void sift_down(
    Candidate* heap, Py_ssize_t n, Py_ssize_t hole, Candidate item
) noexcept nogil:
    cdef Py_ssize_t child = 2 * hole + 1
    while child < n:
        if child + 1 < n:
            child += precedes(&heap[child], &heap[child + 1])
        if not precedes(&item, &heap[child]):
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = item


cdef void heapify(Candidate* heap, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t hole
    for hole in range(n // 2 - 1, -1, -1):
        sift_down(heap, n, hole, heap[hole])


cdef void sort(Candidate* items, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t end
    cdef Candidate last
    heapify(items, n)
    for end in range(n - 1, 0, -1):
        last, items[end] = items[end], items[0]
        sift_down(items, end, 0, last)


cdef inline void set_limit(Slot* slot) noexcept nogil:
    cdef const Candidate* worst = <const Candidate*>slot.best.data
    slot.limit, slot.limit_position = worst.upper, worst.position


cdef inline bint settle(
    Collector self, const Slot* slot, Candidate* items, Py_ssize_t i, Py_ssize_t n
) noexcept nogil:
    """Score items[i] if need be, and say if it was, fetching a later one meanwhile."""
    if items[i].lower == items[i].upper:
        return False
    cdef Py_ssize_t ahead
    for ahead in range(i + LOOKAHEAD if i else 1, min(i + LOOKAHEAD + 1, n)):
        self.scorer.y.prefetch(items[ahead].position)
    items[i].lower = items[i].upper = self.scorer.score(self.desk, slot.query, items[i].position)
    return True


cdef void settle_best(Collector self, Slot* slot) noexcept nogil:
    cdef Candidate* heap = <Candidate*>slot.best.data
    cdef bint changed = False
    cdef Py_ssize_t i
    for i in range(slot.n_best if self.k else 0):
        changed |= settle(self, slot, heap, i, slot.n_best)
    if changed and slot.n_best == self.k:
        heapify(heap, self.k)
        set_limit(slot)


cdef void drop_overtaken(Slot* slot) noexcept nogil:
    cdef Candidate* doubts = <Candidate*>slot.doubts.data
    cdef Py_ssize_t i, n = 0
    for i in range(slot.n_doubts):
        doubts[n] = doubts[i]
        n += is_within(slot, doubts[i].lower, doubts[i].position)
    slot.n_doubts = n


cdef void resolve(Collector self, Slot* slot) noexcept nogil:
    """Score until no doubt is left."""
    cdef Candidate* doubts = <Candidate*>slot.doubts.data
    cdef Py_ssize_t i
    settle_best(self, slot)
    drop_overtaken(slot)
    if not self.k and not reserve(&slot.best, (slot.n_best + slot.n_doubts) * sizeof(Candidate)):
        self.out_of_memory, slot.n_doubts = True, 0
    cdef Candidate* best = <Candidate*>slot.best.data
    for i in range(slot.n_doubts):
        if not is_within(slot, doubts[i].lower, doubts[i].position):
            continue
        settle(self, slot, doubts, i, slot.n_doubts)
        if not is_within(slot, doubts[i].upper, doubts[i].position):
            continue
        if self.k:
            sift_down(best, self.k, 0, doubts[i])
            set_limit(slot)
        else:
            best[slot.n_best] = doubts[i]
            slot.n_best += 1
    slot.n_doubts = 0


cdef void make_room(Collector self, Slot* slot) noexcept nogil:
    """Free half of the list of doubts by the cheapest means that does it, or else grow it."""
    cdef Py_ssize_t capacity = slot.n_doubts
    drop_overtaken(slot)
    if 2 * slot.n_doubts > capacity >= 4 * FIRST_DOUBTS + self.k:
        settle_best(self, slot)
        drop_overtaken(slot)
    if 2 * slot.n_doubts > capacity >= MOST_DOUBTS + self.k:
        resolve(self, slot)
    if 2 * slot.n_doubts >= capacity and not reserve(
        &slot.doubts, max(2 * capacity, <Py_ssize_t>FIRST_DOUBTS) * sizeof(Candidate)
    ):
        self.out_of_memory = True
