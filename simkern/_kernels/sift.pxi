# Picks out the few sums of a row that a search, or the scorer, has to look at.


cdef inline Py_ssize_t sift_with(
    bint has_terms, const Sieve* sieve, const real* sums, Span* rest, int32_t* found
) noexcept nogil:
    cdef const real* terms = <const real*>sieve.terms
    cdef vec factor = v_splat(sieve.factor), weight = v_splat(sieve.weight)
    cdef vec bar = v_splat(sieve.bar), needed = bar
    cdef Py_ssize_t k, start = rest.start, stop = rest.start + rest.count, count = 0
    cdef mask passed[TILE_VECTORS]
    cdef uint64_t hits
    cdef mask some
    cdef int j
    while start < stop and count < SIFT_BATCH:
        for j in range(TILE_VECTORS):
            k = start + j * LANES
            if has_terms:
                needed = v_fma(weight, v_load(terms + k), bar)
            passed[j] = v_not_less(v_mul(v_load(sums + k), factor), needed)
            some = v_either(some, passed[j]) if j else passed[j]
        hits = panel_bits(passed) if v_mask_bits(some) else 0
        while hits and start + lowest_bit(hits) < stop:
            found[count] = start + lowest_bit(hits)
            count += 1
            hits &= hits - 1
        start += PANEL_ROWS
    rest[0] = Span(start, stop - start)
    return count


cdef Py_ssize_t sift(
    const Sieve* sieve, const void* sums, Span* rest, int32_t* found
) noexcept nogil:
    """List the first sums in `rest` that pass, and move `rest` beyond them.

    Stopping after a batch lets the caller tighten the sieve. `found` needs room for
    SIFT_BATCH + PANEL_ROWS.
    """
    if sieve.terms:
        return sift_with(True, sieve, <const real*>sums, rest, found)
    return sift_with(False, sieve, <const real*>sums, rest, found)
