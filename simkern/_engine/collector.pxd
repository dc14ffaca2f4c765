cimport cython
from cpython.ref cimport PyObject
from libc.math cimport ceil, fabs, floor
from libc.stdint cimport INT64_MIN, int64_t

from simkern._engine.memory cimport Arena, Buffer
from simkern._engine.metric cimport Metric
from simkern._engine.ordering cimport Candidate
from simkern._engine.scorer cimport Desk, Scorer
from simkern._kernels.tables cimport RowView, Span


# One query's search so far. No row after (limit, limit_position) in that order can be an answer.
cdef struct Slot:
    double limit
    int64_t limit_position
    double floor  # below which no row can lie
    bint guessed  # whether the limit may be below the k-th distance
    Py_ssize_t query
    int64_t own_position  # with Y=None, else -1
    const char* allowed  # a flag per row of Y, or NULL
    Buffer best  # holds the k least upper bounds; for a radius, the rows within it
    Py_ssize_t n_best
    Buffer doubts  # other candidates whose lower bound is within the limit
    Py_ssize_t n_doubts
    Py_ssize_t next_review  # at so many doubts


@cython.final
cdef class Collector:
    cdef Scorer scorer
    cdef Desk* desk
    cdef Arena arena
    cdef Buffer scratch
    cdef Slot* slots
    cdef Py_ssize_t n_slots
    cdef Py_ssize_t k  # 0 for a radius search
    cdef bint in_order  # whether the best are kept sorted, rather than piled up
    cdef Py_ssize_t n_wanted  # k, or fewer while guessing
    cdef Py_ssize_t capacity  # at which a pile of the best is trimmed
    cdef double radius
    cdef double likely_error  # as a share of what a screen's bounds allow
    cdef bint optimistic  # whether limits rest on that, rather than on the bounds themselves
    cdef bint looks_shuffled  # Y does, by the answers of the task before
    cdef Py_ssize_t n_answer_pairs  # of this task, that have been looked at for that
    cdef Py_ssize_t n_close_pairs
    cdef bint all_settled  # whether the screen offers no other rows
    cdef bint without_floors  # for a screen that has no use for them, and no fallback
    cdef bint self_search
    cdef bint include_self
    cdef bint adds_self  # in this task
    cdef const RowView* allowed
    cdef PyObject* mirror  # in a self-search, a collector whose queries are the rows being scanned
    cdef Py_ssize_t n_doubted  # candidates that a perfect screen might have spared the scorer
    cdef Py_ssize_t n_rejected  # those that their bounds turned away, at a fraction of the cost
    cdef double doubts_allowed  # for each query; beyond that a screen may abandon its scan
    cdef bint abandoned
    cdef int stage  # how often its search has fallen back on another screen
    cdef bint passes_copies
    cdef bint may_meet_copies  # that have yet to be looked for
    cdef bint out_of_memory

    cdef void begin(self, Span queries, bint first_part) noexcept nogil
    cdef void pass_over_copies(self, const RowView* flags) noexcept nogil
    cdef void expect(self, double share) noexcept nogil
    cdef void accept(self, Slot* slot, double upper, int64_t position, double lower) noexcept nogil
    cdef void accept_settled(
        self, Slot* slot, const Candidate* candidates, Py_ssize_t n, bint in_order
    ) noexcept nogil
    cdef void foresee(self, const Slot* slot) noexcept nogil
    cdef bint conclude(self, Slot* slot) noexcept nogil
    cdef void write(
        self, const Slot* slot, double* distances, int64_t* positions, Py_ssize_t n
    ) noexcept nogil
    cdef void release(self, Slot* slot) noexcept nogil


cdef Collector make_collector(
    Scorer scorer, Py_ssize_t n_slots, Py_ssize_t k, double radius, bint nearest_first=*
)


cdef inline bint is_within(const Slot* slot, double distance, int64_t position) noexcept nogil:
    return (distance < slot.limit) | ((distance == slot.limit) & (position < slot.limit_position))


cdef inline bint doubts_exceed(Collector collector, double n) noexcept nogil:
    return collector.n_doubted + 0.25 * collector.n_rejected > n


cdef inline bint is_closed(const Slot* slot, bint ties) noexcept nogil:
    """Whether no row can be an answer any more, given whether one could still win a tie."""
    return slot.limit < slot.floor or (slot.limit == slot.floor and not ties)


cdef inline bint is_concluded(const Slot* slot) noexcept nogil:
    return slot.limit_position == INT64_MIN


cdef inline bint are_concluded(Collector collector, Span slots) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(slots.start, slots.start + slots.count):
        if not is_concluded(&collector.slots[i]):
            return False
    return True


cdef inline bint admits(Collector collector, const Slot* slot, int64_t position) noexcept nogil:
    return position != slot.own_position and (
        not slot.allowed or slot.allowed[position * collector.allowed.column_stride]
    )


cdef inline void narrow_to_whole_totals(Metric metric, Candidate* candidate) noexcept nogil:
    """Bounds that enclose one whole total settle it, so rows of counts need no scoring to tie."""
    cdef double low = metric.total(candidate.lower), high = metric.total(candidate.upper)
    if high - low < 1 and fabs(high) < 1e12:
        low, high = ceil(low - 1e-3), floor(high + 1e-3)
        if low == high:
            candidate.lower = candidate.upper = metric.distance(low + 0.0)


cdef inline double limit_to_aim_at(Collector collector, const Slot* slot, bint ties) noexcept nogil:
    """The slot's limit or, if ties are lost and totals are whole, the last distance short of it."""
    cdef double total
    if ties or not collector.scorer.whole_totals:
        return slot.limit
    total = floor(collector.scorer.metric.total(slot.limit) + 1e-3)
    if not fabs(total) < 1e12:
        return slot.limit
    return collector.scorer.metric.distance(
        total - (collector.scorer.metric.distance(total) >= slot.limit)
    )


cdef inline void hope_for_the_best(
    Collector collector, Slot* slot, Candidate* candidate
) noexcept nogil:
    """Bounds allow for all roundings falling one way, which they hardly ever do. A likely upper
    bound turns far more rows away, and `conclude` finds out if it was too low."""
    cdef double width = candidate.upper - candidate.lower
    if collector.optimistic and 2 * width < candidate.lower - slot.floor:
        candidate.upper -= 0.5 * (1 - collector.likely_error) * width
        slot.guessed = True


cdef inline void offer(Collector collector, Slot* slot, Candidate candidate) noexcept nogil:
    """Hand over a row that the slot admits. No row may be offered twice."""
    candidate.lower = max(slot.floor, candidate.lower)
    if collector.scorer.whole_totals:
        narrow_to_whole_totals(collector.scorer.metric, &candidate)
    if is_within(slot, candidate.lower, candidate.position):
        hope_for_the_best(collector, slot, &candidate)
        collector.accept(slot, candidate.upper, candidate.position, candidate.lower)
    else:
        collector.n_rejected += 1


cdef inline void offer_all(
    Collector collector, Slot* slot, const Candidate* candidates, Py_ssize_t n
) noexcept nogil:
    """From the nearer end, so that in sorted rows the first turn the others away."""
    cdef bint backward = collector.k and n > 8 and candidates[n - 1].upper < candidates[0].upper
    cdef Py_ssize_t i
    for i in range(n):
        offer(collector, slot, candidates[n - 1 - i if backward else i])
