"""The top-k and radius sinks. They take bounds from a screen, and score as late as they can.

The k least upper bounds already limit the search, so most candidates are overtaken before the
scorer ever sees them. Order is by distance, then by position.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t
from libc.stdlib cimport free

from simkern._engine.memory cimport ceil_div, reserve
from simkern._engine.ordering cimport cutoff, insert, sort
from simkern._engine.rows cimport span_of
from simkern._kernels.tables cimport PICKS_AHEAD

cdef enum:
    MOST_KEPT_IN_ORDER = 16
    FIRST_DOUBTS = 32
    MOST_DOUBTS = 1024  # beyond k; that many are scored rather than kept
    KEPT_BYTES = 128 << 10
    BATCH = 16  # rows that are scored before the limit is looked at again


cdef Collector make_collector(
    Scorer scorer, Py_ssize_t n_slots, Py_ssize_t k, double radius, bint nearest_first=False
):
    cdef Collector collector = Collector.__new__(Collector)
    cdef Py_ssize_t i
    collector.scorer, collector.desk = scorer, scorer.new_desk()
    collector.arena = Arena.__new__(Arena)
    collector.k, collector.radius = k, radius
    collector.in_order = 0 < k <= MOST_KEPT_IN_ORDER * (3 if nearest_first else 1)
    collector.slots = <Slot*>collector.arena.zeros(n_slots * sizeof(Slot))
    collector.n_slots = n_slots
    cdef Py_ssize_t n_bytes = (k + 1 if collector.in_order else 2 * k) * sizeof(Candidate)
    cdef char* piles = <char*>collector.arena.take(n_slots * n_bytes)
    for i in range(n_slots if k else 0):
        collector.slots[i].best.data = piles + i * n_bytes
    return collector


@cython.final
cdef class Collector:
    """One worker's slots, one for each query of its task."""

    def __dealloc__(self):
        cdef Py_ssize_t i
        free(self.scratch.data)
        for i in range(self.n_slots):
            free(self.slots[i].doubts.data)
            if not self.k:
                free(self.slots[i].best.data)

    cdef void begin(self, Span queries, bint first_part) noexcept nogil:
        cdef Py_ssize_t i, query
        cdef Slot* slot
        self.n_doubted, self.n_rejected, self.abandoned = 0, 0, False
        self.adds_self = self.include_self and first_part
        self.expect(1)
        for i in range(queries.count):
            slot, query = &self.slots[i], queries.start + i
            slot.query, slot.own_position = query, query if self.self_search else -1
            slot.floor = -INFINITY
            if not self.without_floors:
                slot.floor = self.scorer.least_score(self.desk, query)
            if self.allowed:
                slot.allowed = self.allowed.values + query * self.allowed.row_stride
            reset(self, slot)

    cdef void pass_over_copies(self, const RowView* flags) noexcept nogil:
        """From now on, admit only the rows that are flagged, to any query."""
        cdef Py_ssize_t i
        self.allowed, self.passes_copies = flags, True
        self.n_doubted = self.n_rejected = 0
        for i in range(self.n_slots):
            self.slots[i].allowed = flags.values

    cdef void expect(self, double share) noexcept nogil:
        """With only this share of Y scanned, guess that few of the best so far will stay so.

        That tightens a limit long before k rows would. `conclude` finds out if it went too far.
        """
        cdef double mean = self.k * share, most = 1.2 * mean + 4 * sqrt(1.2 * mean) + 16
        if self.looks_shuffled:
            most = mean + 3.5 * sqrt(mean * max(1 - share, 0)) + 4
        self.n_wanted, self.capacity = <Py_ssize_t>most, 2 * self.k
        if self.n_wanted < self.k:
            self.capacity = min(self.n_wanted * 4 // 3 + 24, self.capacity)
        else:
            self.n_wanted = self.k

    cdef void accept(self, Slot* slot, double upper, int64_t position, double lower) noexcept nogil:
        """Takes the fields singly: copying a struct that was just written stalls the CPU."""
        cdef Candidate candidate = Candidate(upper, position, lower)
        if not is_within(slot, candidate.upper, candidate.position):
            self.n_doubted += 1
            doubt(self, slot, candidate)
        elif self.k:
            keep(self, slot, candidate)
        elif lower == upper:
            self.accept_settled(slot, &candidate, 1, False)
        else:
            doubt(self, slot, candidate)
        if slot.n_doubts >= slot.next_review:
            review(self, slot)

    cdef void accept_settled(
        self, Slot* slot, const Candidate* candidates, Py_ssize_t n, bint in_order
    ) noexcept nogil:
        """Many rows at once. At most k if they are in order, and all within the radius."""
        cdef Py_ssize_t i
        if not (self.k or reserve(&slot.best, (slot.n_best + n) * sizeof(Candidate))):
            self.out_of_memory = True
            return
        cdef Candidate* best = <Candidate*>slot.best.data
        if not self.k or (in_order and self.in_order and slot.n_best == 0):
            for i in range(n):
                best[slot.n_best + i] = settled(&candidates[i])
            slot.n_best += n
            if n and n == self.k:
                cut_to_k(self, slot)
            return
        for i in range(n):
            if not is_within(slot, candidates[i].upper, candidates[i].position):
                continue
            if self.in_order or slot.n_best + 1 >= self.capacity:
                keep(self, slot, settled(&candidates[i]))
            else:  # without the trim that k rows would bring, for there may be no more
                best[slot.n_best] = settled(&candidates[i])
                slot.n_best += 1

    cdef void foresee(self, const Slot* slot) noexcept nogil:
        """Fetch the first rows that concluding the slot will score."""
        cdef const Candidate* best = <const Candidate*>slot.best.data
        cdef Py_ssize_t i
        if self.all_settled or is_concluded(slot):
            return
        self.scorer.x.prefetch(slot.query)
        for i in range(min(slot.n_best, <Py_ssize_t>PICKS_AHEAD)):
            self.scorer.y.prefetch(max(best[i].position, 0))

    cdef bint conclude(self, Slot* slot) noexcept nogil:
        """Leave the answers in `best`, settled and in order. If a guessed limit has let fewer than
        k rows through, return False instead, with the slot ready to start again."""
        if slot.n_doubts or not self.all_settled:
            resolve(self, slot)
        elif self.k and slot.n_best > self.k + self.k // 4:
            trim(self, slot)
        if slot.guessed and slot.n_best < self.k and has_narrowed(self, slot):
            self.likely_error = min(1.2 * self.likely_error, 1)
            reset(self, slot)
            return False
        if not self.in_order:
            sort(<Candidate*>slot.best.data, slot.n_best, &self.scratch)
        if self.k:
            slot.n_best = min(slot.n_best, self.k)
        slot.limit, slot.limit_position = -INFINITY, INT64_MIN
        return True

    cdef void write(
        self, const Slot* slot, double* distances, int64_t* positions, Py_ssize_t n
    ) noexcept nogil:
        """A concluded slot's answers, padded to n."""
        cdef const Candidate* best = <const Candidate*>slot.best.data
        cdef Py_ssize_t i
        for i in range(slot.n_best):
            distances[i], positions[i] = best[i].upper, best[i].position
        for i in range(slot.n_best, n):
            distances[i], positions[i] = INFINITY, -1

    cdef void release(self, Slot* slot) noexcept nogil:
        """Give back what a concluded slot has grown to, if that is much."""
        if slot.doubts.capacity > KEPT_BYTES:
            free(slot.doubts.data)
            slot.doubts = Buffer(NULL, 0)
        if slot.best.capacity > KEPT_BYTES:  # only a radius search grows it
            free(slot.best.data)
            slot.best = Buffer(NULL, 0)


cdef inline Candidate settled(const Candidate* candidate) noexcept nogil:
    """A copy made field by field, as the original just was."""
    cdef double distance = candidate.lower
    return Candidate(distance, candidate.position, distance)


cdef void reset(Collector self, Slot* slot) noexcept nogil:
    slot.n_best, slot.n_doubts, slot.next_review, slot.guessed = 0, 0, FIRST_DOUBTS, False
    slot.limit, slot.limit_position = self.radius, INT64_MAX
    if self.adds_self:  # in a place that no row can precede
        self.accept(slot, -INFINITY, -1, -INFINITY)


cdef inline bint has_narrowed(Collector self, const Slot* slot) noexcept nogil:
    """A limit at the radius itself may still turn away the later rows that lie there."""
    return slot.limit < self.radius or slot.limit_position < INT64_MAX


cdef inline void doubt(Collector self, Slot* slot, Candidate candidate) noexcept nogil:
    if reserve(&slot.doubts, max(slot.n_doubts + 1, <Py_ssize_t>FIRST_DOUBTS) * sizeof(Candidate)):
        (<Candidate*>slot.doubts.data)[slot.n_doubts] = candidate
        slot.n_doubts += 1
    else:
        self.out_of_memory = True


cdef inline void cut_to_k(Collector self, Slot* slot) noexcept nogil:
    """With the k-th candidate in its place, make it the limit and move out those after it."""
    cdef const Candidate* best = <const Candidate*>slot.best.data
    cdef Py_ssize_t i
    slot.limit, slot.limit_position = best[self.k - 1].upper, best[self.k - 1].position
    for i in range(self.k, slot.n_best):
        if is_within(slot, best[i].lower, best[i].position):
            doubt(self, slot, best[i])
    slot.n_best = self.k


cdef inline void keep(Collector self, Slot* slot, Candidate candidate) noexcept nogil:
    """A few are kept in order. Many are only piled up, and selected from when the pile is full."""
    cdef Candidate* best = <Candidate*>slot.best.data
    slot.n_best += 1
    if self.in_order:
        insert(best, slot.n_best - 1, candidate)
        if slot.n_best >= self.k:
            cut_to_k(self, slot)
    else:
        best[slot.n_best - 1] = candidate
        if slot.n_best >= self.capacity or (slot.n_best == self.k and slot.limit == INFINITY):
            trim(self, slot)


cdef void trim(Collector self, Slot* slot) noexcept nogil:
    """Set the limit anew, and keep little more than the k best."""
    cdef Candidate* best = <Candidate*>slot.best.data
    if self.in_order:
        sort(best, slot.n_best, &self.scratch)
        if slot.n_best >= self.k:
            cut_to_k(self, slot)
        return
    if slot.n_best < self.n_wanted:
        return
    slot.guessed |= self.n_wanted < self.k
    if not reserve(&slot.doubts, (slot.n_doubts + slot.n_best) * sizeof(Candidate)):
        self.out_of_memory, slot.n_best = True, 0
        return
    cdef Candidate item, last = cutoff(best, slot.n_best, self.n_wanted)
    cdef Candidate* doubts = <Candidate*>slot.doubts.data
    cdef Py_ssize_t i, n_best = 0, n_doubts = slot.n_doubts
    cdef bint kept
    if is_within(slot, last.upper, last.position):
        slot.limit, slot.limit_position = last.upper, last.position
    cdef Slot fixed = slot[0]  # a copy, which the stores below cannot alias
    for i in range(fixed.n_best):  # written to both lists, so that nothing branches
        item = best[i]
        best[n_best] = doubts[n_doubts] = item
        kept = is_within(&fixed, item.upper, item.position - 1)
        n_best += kept
        n_doubts += (not kept) & is_within(&fixed, item.lower, item.position)
    slot.n_best, slot.n_doubts = n_best, n_doubts


cdef bint settle(
    Collector self, const Slot* slot, Candidate* items, Span batch, Py_ssize_t n
) noexcept nogil:
    """Score those in a batch of the n items that need it, and say if any did."""
    cdef int64_t rows[BATCH + PICKS_AHEAD]
    cdef Candidate* unsettled[BATCH]
    cdef double distances[BATCH]
    cdef Py_ssize_t i, count = 0, stop = batch.start + batch.count
    for i in range(batch.start, stop):
        rows[count], unsettled[count] = items[i].position, items + i
        count += (items[i].lower != items[i].upper) & is_within(slot, items[i].lower, rows[count])
    if count == 0:
        return False
    for i in range(PICKS_AHEAD):
        rows[count + i] = max(items[min(stop + i, n - 1)].position, 0)
    if batch.start == 0 and not self.scorer.reads_in_place:  # which reads the first few together
        for i in range(min(count, <Py_ssize_t>PICKS_AHEAD)):
            self.scorer.y.prefetch(rows[i])
    self.scorer.score_rows(self.desk, slot.query, rows, count, distances)
    for i in range(count):
        unsettled[i].lower = unsettled[i].upper = distances[i]
    return True


cdef void settle_best(Collector self, Slot* slot) noexcept nogil:
    cdef bint changed = False
    cdef Candidate* best = <Candidate*>slot.best.data
    cdef Py_ssize_t i, n = 0
    if not self.k:
        return
    if not self.in_order:
        trim(self, slot)
    for i in range(ceil_div(slot.n_best, BATCH)):
        changed |= settle(self, slot, best, span_of(i, BATCH, slot.n_best), slot.n_best)
    for i in range(slot.n_best):
        best[n] = best[i]
        n += is_within(slot, best[i].upper, best[i].position - 1)  # unless a hope has failed
    slot.n_best = n
    if changed:
        trim(self, slot)


cdef void drop_overtaken(Slot* slot) noexcept nogil:
    cdef Candidate* doubts = <Candidate*>slot.doubts.data
    cdef Py_ssize_t i, n = 0
    for i in range(slot.n_doubts):
        doubts[n] = doubts[i]
        n += is_within(slot, doubts[i].lower, doubts[i].position)
    slot.n_doubts = n


cdef void resolve(Collector self, Slot* slot) noexcept nogil:
    """Score until no doubt is left. From here on all is settled, so no new one arises."""
    cdef Py_ssize_t i
    settle_best(self, slot)
    drop_overtaken(slot)
    if not self.k and not reserve(&slot.best, (slot.n_best + slot.n_doubts) * sizeof(Candidate)):
        self.out_of_memory, slot.n_doubts = True, 0
    cdef Candidate* doubts
    for i in range(slot.n_doubts):
        doubts = <Candidate*>slot.doubts.data  # which trimming may move
        if i % BATCH == 0:
            settle(self, slot, doubts, span_of(i // BATCH, BATCH, slot.n_doubts), slot.n_doubts)
        if not is_within(slot, doubts[i].upper, doubts[i].position):
            continue
        if self.k:
            keep(self, slot, doubts[i])
        else:
            (<Candidate*>slot.best.data)[slot.n_best] = doubts[i]
            slot.n_best += 1
    slot.n_doubts = 0


cdef void review(Collector self, Slot* slot) noexcept nogil:
    """Halve the list of doubts by the cheapest means that does it, or else let it grow."""
    cdef Py_ssize_t n = slot.n_doubts
    drop_overtaken(slot)
    if 2 * slot.n_doubts > n >= 4 * FIRST_DOUBTS + self.k:
        settle_best(self, slot)
        drop_overtaken(slot)
        self.n_doubted += 2 * slot.n_doubts  # which have lasted, and will mostly be scored
    if 2 * slot.n_doubts > n >= MOST_DOUBTS + self.k:
        resolve(self, slot)
    slot.next_review = max(2 * slot.n_doubts, <Py_ssize_t>FIRST_DOUBTS)
