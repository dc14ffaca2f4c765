# The steps of the float families, and the names under which tile.pxi uses them.
# `step` and `weighted` are constants wherever these are inlined, so the branches vanish.

ctypedef real Lane
ctypedef vec Lanes


cdef inline Exponent exponent_for(Step step, const Terms* terms) noexcept nogil:
    if step == WHOLE_POWER or step == REAL_POWER:
        return split_exponent(terms.p)
    return Exponent(0, 0, 0, 0)


cdef inline vec term(Step step, vec x, vec y, const Exponent* exponent) noexcept nogil:
    """What a column adds to the sum, before its weight."""
    cdef vec difference = v_sub(x, y)
    if step == PRODUCT:
        return v_mul(x, y)
    if step == SQUARED_DIFFERENCE:
        return v_mul(difference, difference)
    if step == CUBED_DIFFERENCE:
        return v_mul(v_mul(difference, difference), v_abs(difference))
    if step == WHOLE_POWER:
        return whole_power(v_abs(difference), exponent.whole)
    if step == REAL_POWER:
        return real_power(v_abs(difference), exponent)
    if step == NOT_EQUAL:
        return v_select(v_not_equal(x, y), v_splat(1), v_splat(0))
    return v_abs(difference)


cdef inline vec first_lanes(Step step, const real* row, Py_ssize_t start) noexcept nogil:
    return v_splat(0)


cdef inline vec advance(
    Step step, bint weighted, vec total, vec x, vec y, vec weight, const Exponent* exponent
) noexcept nogil:
    """total + weight * term, in the fewest instructions. Without weights, `weight` is 1."""
    cdef vec difference = v_sub(x, y)
    if step == PRODUCT:
        return v_fma(x, y, total)
    if step == SQUARED_DIFFERENCE:
        return v_fma(v_mul(difference, weight) if weighted else difference, difference, total)
    if step == CUBED_DIFFERENCE and not weighted:
        return v_fma(v_mul(difference, difference), v_abs(difference), total)
    if step == LARGEST_DIFFERENCE:
        difference = v_sub_beside_max(x, y)
        return v_max_abs(total, v_mul(difference, weight) if weighted else difference)
    if step == NOT_EQUAL:
        return v_add_where(v_not_equal(x, y), total, weight)
    if step == BITS_DIFFER:
        return v_add_where(v_bits_differ(x, y), total, weight)
    return v_fma(term(step, x, y, exponent), weight, total)


cdef inline vec combine(Step step, vec total, vec part) noexcept nogil:
    return v_max(total, part) if step == LARGEST_DIFFERENCE else v_add(total, part)


cdef inline bint is_lean(Step step, bint weighted) noexcept nogil:
    return step == PRODUCT or (step == SQUARED_DIFFERENCE and not weighted)


cdef inline Py_ssize_t chunk_length(Step step) noexcept nogil:
    # Float64 has digits to spare, and longer chunks save trips to memory.
    return SUM_CHUNK if sizeof(real) == 4 else 4 * SUM_CHUNK


cdef inline vec splat_lanes(real value) noexcept nogil:
    return v_splat(value)


cdef inline vec load_lanes(const real* values) noexcept nogil:
    return v_load(values)


cdef inline vec lanes_as_reals(Step step, vec lanes) noexcept nogil:
    return lanes


cdef inline void tile_weighted_or_not(
    Step step, const Terms* terms, const Block* x, const void* panels, const Block* sums,
    Destination next,
) noexcept nogil:
    cdef Exponent exponent = exponent_for(step, terms)
    if terms.weights and step != PRODUCT:
        tile_block(step, True, <const real*>terms.weights, &exponent, x, panels, sums, next)
    else:
        tile_block(step, False, NULL, &exponent, x, panels, sums, next)


cdef void tile(
    const Terms* terms, const Block* x, const void* panels, const Block* sums, Destination next
) noexcept nogil:
    if terms.step == PRODUCT:
        tile_weighted_or_not(PRODUCT, terms, x, panels, sums, next)
    elif terms.step == SQUARED_DIFFERENCE:
        tile_weighted_or_not(SQUARED_DIFFERENCE, terms, x, panels, sums, next)
    elif terms.step == ABSOLUTE_DIFFERENCE:
        tile_weighted_or_not(ABSOLUTE_DIFFERENCE, terms, x, panels, sums, next)
    elif terms.step == LARGEST_DIFFERENCE:
        tile_weighted_or_not(LARGEST_DIFFERENCE, terms, x, panels, sums, next)
    elif terms.step == CUBED_DIFFERENCE:
        tile_weighted_or_not(CUBED_DIFFERENCE, terms, x, panels, sums, next)
    elif terms.step == WHOLE_POWER:
        tile_weighted_or_not(WHOLE_POWER, terms, x, panels, sums, next)
    elif terms.step == REAL_POWER:
        tile_weighted_or_not(REAL_POWER, terms, x, panels, sums, next)
    elif terms.step == NOT_EQUAL:
        tile_weighted_or_not(NOT_EQUAL, terms, x, panels, sums, next)
    else:
        tile_weighted_or_not(BITS_DIFFER, terms, x, panels, sums, next)
