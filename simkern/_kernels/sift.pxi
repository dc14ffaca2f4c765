# Picks out the few sums of a row that a search, or the scorer, has to look at.


cdef inline Py_ssize_t sift_with(
    bint has_scales, bint has_terms, const Sieve* sieve, const real* sums, Span* rest,
    int32_t* found,
) noexcept nogil:
    cdef const real* scales = <const real*>sieve.scales
    cdef const real* terms = <const real*>sieve.terms
    cdef vec offset = v_splat(sieve.offset), gain = v_splat(sieve.gain)
    cdef vec weight = v_splat(sieve.weight), bar = v_splat(sieve.bar), value, needed = bar
    cdef Py_ssize_t k, start = rest.start, stop = rest.start + rest.count, count = 0
    cdef uint64_t hits
    cdef int j
    while start < stop and count < SIFT_BATCH:
        hits = 0
        for j in range(TILE_VECTORS):
            k = start + j * LANES
            value = v_load(sums + k)
            if has_scales:
                value = v_mul(v_add(value, offset), v_load(scales + k))
            else:
                value = v_mul(value, gain)
            if has_terms:
                needed = v_fma(weight, v_load(terms + k), bar)
            hits |= <uint64_t>v_mask_bits(v_not_less(value, needed)) << (j * LANES)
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
    if sieve.scales:
        return sift_with(True, True, sieve, <const real*>sums, rest, found)
    if sieve.terms:
        return sift_with(False, True, sieve, <const real*>sums, rest, found)
    return sift_with(False, False, sieve, <const real*>sums, rest, found)
