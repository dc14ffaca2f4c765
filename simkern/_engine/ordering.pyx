"""Ordering many candidates by value rather than by comparison, where their values allow it."""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset

from simkern._engine.memory cimport reserve

cdef enum:
    FEW = 16  # are sorted by insertion
    LEAST_BINNED = 8
    MOST_BINS = 512


# Cuts the range of the upper bounds into equal bins. -inf falls in the first.
cdef struct Bins:
    double low
    double scale  # 0 if the range is empty or unbounded


cdef inline Bins fit_bins(const Candidate* items, Py_ssize_t n, Py_ssize_t n_bins) noexcept nogil:
    cdef double low = INFINITY, high = -INFINITY
    cdef Py_ssize_t i
    for i in range(n):
        high = max(high, items[i].upper)
        if -INFINITY < items[i].upper < low:
            low = items[i].upper
    return Bins(low, (n_bins - 0.5) / (high - low) if 1e-290 < high - low < INFINITY else 0)


cdef inline Py_ssize_t bin_of(Bins bins, const Candidate* item) noexcept nogil:
    return <Py_ssize_t>(max(item.upper - bins.low, 0) * bins.scale)


cdef Candidate cutoff(Candidate* items, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """A place in the order that at least k of n >= k items reach, and not many more."""
    cdef Py_ssize_t n_bins = min(2 * n, <Py_ssize_t>MOST_BINS)
    cdef Bins bins = fit_bins(items, n, n_bins)
    cdef uint32_t counts[MOST_BINS]
    cdef Py_ssize_t i, last = -1, n_reached = 0
    cdef Candidate edge
    if bins.scale and n < 1 << 30:
        memset(counts, 0, n_bins * sizeof(uint32_t))
        for i in range(n):
            counts[bin_of(bins, &items[i])] += 1
        while n_reached < k:
            last += 1
            n_reached += counts[last]
        edge = Candidate(bins.low + (last + 1.001) / bins.scale, 0, 0)
        if bin_of(bins, &edge) == last + 1 < n_bins and n_reached + counts[last + 1] <= k + k // 4:
            return edge
    select(items, n, k - 1)
    return items[k - 1]


cdef void quicksort(Candidate* items, Py_ssize_t n) noexcept nogil:
    cdef uint64_t random = n
    cdef Py_ssize_t place
    while n > FEW:
        place = partition(items, n, &random)
        quicksort(items, place)
        items, n = items + place + 1, n - place - 1
    for place in range(1, n):
        insert(items, place, items[place])


cdef bint is_soon_sorted(Candidate* items, Py_ssize_t n) noexcept nogil:
    """Sort by insertion while that takes few moves, as it does for ties that came in order."""
    cdef Py_ssize_t i, n_moves = 0
    for i in range(1, n):
        if precedes(&items[i], &items[i - 1]):
            n_moves += i - insert(items, i, items[i])
            if n_moves > 4 * i:
                return False
    return True


cdef void sort(Candidate* items, Py_ssize_t n, Buffer* scratch) noexcept nogil:
    cdef Py_ssize_t i, place, start = 0, n_bins = (4 if n < 4096 else 2) * n
    cdef Bins bins = fit_bins(items, n, n_bins) if LEAST_BINNED <= n < 1 << 30 else Bins(0, 0)
    if not bins.scale or not reserve(scratch, n * sizeof(Candidate) + n_bins * sizeof(uint32_t)):
        if not is_soon_sorted(items, n):
            quicksort(items, n)
        return
    cdef Candidate* dealt = <Candidate*>scratch.data
    cdef uint32_t* ends = <uint32_t*>memset(dealt + n, 0, n_bins * sizeof(uint32_t))
    cdef uint32_t fullest = 0
    for i in range(n):
        place = bin_of(bins, &items[i])
        ends[place] += 1
        fullest = max(fullest, ends[place])
    for i in range(n_bins):
        ends[i], start = start, start + ends[i]
    for i in range(n):
        place = bin_of(bins, &items[i])
        dealt[ends[place]] = items[i]
        ends[place] += 1
    start = 0
    for i in range(n_bins if fullest > FEW else 0):
        if ends[i] - start > FEW and not is_soon_sorted(dealt + start, ends[i] - start):
            quicksort(dealt + start, ends[i] - start)
        start = ends[i]
    for i in range(n):
        insert(items, i, dealt[i])
