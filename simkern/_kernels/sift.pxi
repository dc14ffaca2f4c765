# Picks out the few sums of a row that a search, or the scorer, has to look at.


cdef struct Sifting:
    vec factor
    vec weight
    vec bar
    const real* terms


cdef inline Sifting prepare_sieve(const Sieve* sieve) noexcept nogil:
    cdef Sifting sifting
    sifting.factor = v_splat(sieve.factor)
    sifting.weight = v_splat(sieve.weight)
    sifting.bar = v_splat(sieve.bar)
    sifting.terms = <const real*>sieve.terms
    return sifting


cdef inline bint sift_panel(
    const Sifting* sieve, const vec* sums, Py_ssize_t start, mask* passed
) noexcept nogil:
    """Mark the sums of a panel that pass, and return whether there are any."""
    cdef vec needed = sieve.bar
    cdef mask some
    cdef int j
    for j in range(TILE_VECTORS):
        if sieve.terms:
            needed = v_fma(sieve.weight, v_load(sieve.terms + start + j * LANES), sieve.bar)
        passed[j] = v_not_less(v_mul(sums[j], sieve.factor), needed)
        some = v_either(some, passed[j]) if j else passed[j]
    return v_mask_bits(some) != 0


cdef inline Py_ssize_t pick(
    const mask* passed, const vec* sums, Py_ssize_t start, Py_ssize_t stop, Picked* picked,
    Py_ssize_t count,
) noexcept nogil:
    cdef uint64_t hits = panel_bits(passed)
    cdef real values[PANEL_ROWS]
    cdef int j
    for j in range(TILE_VECTORS):
        v_store(values + j * LANES, sums[j])
    while hits and start + lowest_bit(hits) < stop:
        picked[count] = Picked(start + lowest_bit(hits), values[lowest_bit(hits)])
        count += 1
        hits &= hits - 1
    return count


cdef Py_ssize_t sift(
    const Sieve* sieve, const void* row, Span* rest, Picked* picked
) noexcept nogil:
    """List the first sums in `rest` that pass, and move `rest` beyond them.

    Stopping after a batch lets the caller tighten the sieve. `picked` needs room for MOST_PICKED.
    """
    cdef Py_ssize_t start = rest.start, stop = rest.start + rest.count, count = 0
    cdef Sifting sifting = prepare_sieve(sieve)
    cdef vec sums[TILE_VECTORS]
    cdef mask passed[TILE_VECTORS]
    cdef int j
    while start < stop and count < SIFT_BATCH:
        for j in range(TILE_VECTORS):
            sums[j] = v_load(<const real*>row + start + j * LANES)
        if sift_panel(&sifting, sums, start, passed):
            count = pick(passed, sums, start, stop, picked, count)
        start += PANEL_ROWS
    rest[0] = Span(start, stop - start)
    return count


cdef double bound_rank(const void* row, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """A value that at least k <= MOST_RANKED of n sums do not exceed, and not many more; or
    infinity. It is the k-th among the minima of about 2 k groups."""
    cdef real minima[2 * MOST_RANKED]
    cdef Py_ssize_t i, j, n_below, n_groups = (2 * k + LANES - 1) // LANES * LANES
    cdef real bound = INFINITY
    cdef vec least
    for i from 0 <= i < n_groups by LANES:
        least = v_splat(INFINITY)
        for j from i <= j <= n - LANES by n_groups:
            least = v_min(v_load(<const real*>row + j), least)
        v_store(minima + i, least)
    for i in range(n_groups):
        n_below = 0
        for j from 0 <= j < n_groups by LANES:
            n_below += count_bits(v_mask_bits(v_not_less(v_splat(minima[i]), v_load(minima + j))))
        bound = min(bound, minima[i] if n_below >= k else <real>INFINITY)
    return bound
