# Selection and sorting of items that are all different. Partitioning has no data-dependent branch,
# and pivots are random, so no order of the input is slow.

from libc.stdint cimport int64_t, uint64_t

from simkern._engine.memory cimport Buffer


# A row of Y whose distance lies in [lower, upper]. It is *settled* if the two are equal.
cdef struct Candidate:
    double upper
    int64_t position
    double lower


cdef Candidate cutoff(Candidate* items, Py_ssize_t n, Py_ssize_t k) noexcept nogil
cdef void sort(Candidate* items, Py_ssize_t n, Buffer* scratch) noexcept nogil


ctypedef fused Item:
    uint64_t
    Candidate


cdef inline bint precedes(const Item* a, const Item* b) noexcept nogil:
    if Item is Candidate:
        return a.upper < b.upper if a.upper != b.upper else a.position < b.position
    else:
        return a[0] < b[0]


cdef inline Py_ssize_t partition(Item* items, Py_ssize_t n, uint64_t* random) noexcept nogil:
    """Put a pivot in its place, with the lesser items before it, and return that place."""
    random[0] = random[0] * 6364136223846793005ULL + 1442695040888963407ULL
    cdef Py_ssize_t a = (random[0] >> 32) * <uint64_t>min(n, 0xffffffffLL) >> 32
    cdef Py_ssize_t b = (a + n // 3) % n, chosen = (b + n // 3) % n, i, n_less = 0
    cdef bint above_a = precedes(&items[a], &items[chosen])
    if above_a == precedes(&items[b], &items[chosen]):  # take the median of the three
        chosen = b if above_a == precedes(&items[a], &items[b]) else a
    cdef Item item, pivot = items[chosen]
    items[chosen] = items[n - 1]
    for i in range(n - 1):
        item = items[i]
        items[i] = items[n_less]
        items[n_less] = item
        n_less += precedes(&item, &pivot)
    items[n - 1] = items[n_less]
    items[n_less] = pivot
    return n_less


cdef inline void select(Item* items, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """Put the item of this rank in its place, with the lesser items before it."""
    cdef uint64_t random = n
    cdef Py_ssize_t place
    while n > 1:
        place = partition(items, n, &random)
        if place == rank:
            return
        if rank < place:
            n = place
        else:
            items, n, rank = items + place + 1, n - place - 1, rank - place - 1


cdef inline Py_ssize_t insert(Candidate* items, Py_ssize_t n, Candidate item) noexcept nogil:
    """Add an item to n that are in order, and return its place."""
    while n and precedes(&item, &items[n - 1]):
        items[n] = items[n - 1]
        n -= 1
    items[n] = item
    return n
