# From sums to results, in place or not, as the Finish struct describes.
# Whole vectors are read and written, so rows and `y_terms` need their padding.

from libc.math cimport M_PI, NAN

from simkern._kernels.arcsine cimport ARCSINE_TERMS, arcsine_coefficients


cdef inline vec signed_power(vec base, const Exponent* exponent) noexcept nogil:
    """base ** p as C's pow has it, for p > 0."""
    if exponent.whole:
        return whole_power(base, exponent.whole)
    cdef vec power = v_select(v_less(v_splat(REAL_MAX), base), base, real_power(base, exponent))
    return v_select(v_less(base, v_splat(0)), v_splat(NAN), power)


cdef inline vec arc(vec squared_chord) noexcept nogil:
    cdef double coefficients[ARCSINE_TERMS]
    cdef vec half = v_splat(0.5), sine = v_mul(v_sqrt(squared_chord), half)
    cdef mask is_large = v_less(half, sine)
    cdef vec s = v_select(is_large, v_sub(half, v_mul(half, sine)), v_mul(sine, sine))
    cdef vec x = v_select(is_large, v_sqrt(s), sine)
    arcsine_coefficients(coefficients)
    cdef vec angle = v_fma(v_mul(x, s), polynomial(s, coefficients, ARCSINE_TERMS), x)
    angle = v_select(is_large, v_fma(v_splat(-4), angle, v_splat(M_PI)), v_add(angle, angle))
    # The arcsine magnifies rounding near the antipode, which makes such a pair a suspect.
    return v_select(v_less(sine, v_splat(0.999999)), angle, v_splat(NAN))


cdef inline vec evaluate(
    Formula formula, vec total, vec raw, const Exponent* exponent
) noexcept nogil:
    if formula == SQUARE_ROOT:
        return v_sqrt(total)
    if formula == POWER:
        return signed_power(total, exponent)
    if formula == FRACTION:
        return v_div(total, v_splat(exponent.p))
    if formula == ANGULAR:
        return v_min(v_splat(2), v_max(v_splat(0), total))
    if formula == JACCARD:
        return v_select(
            v_less(v_splat(0), total), v_sub(v_splat(1), v_div(raw, total)), v_splat(0)
        )
    if formula == ARC:
        return arc(total)
    if formula == EXPONENTIAL:
        return exponential(total)
    if formula == HYPERBOLIC_TANGENT:
        return hyperbolic_tangent(total)
    return total


cdef inline bint finish_with(
    Formula formula, const Finish* how, const Block* sums, const Block* results
) noexcept nogil:
    cdef const real* x_terms = <const real*>how.x_terms
    cdef const real* y_terms = <const real*>how.y_terms
    cdef vec scale = v_splat(how.scale), slack = v_splat(how.slack), floor = v_splat(how.floor)
    cdef vec offset = v_splat(how.offset), least = floor, x_term = offset, raw, total, result
    cdef Py_ssize_t i, j, n = sums.n_columns
    cdef bint checked = how.checked
    cdef uint32_t suspects = 0, found
    cdef Exponent exponent
    cdef const real* row
    cdef real* out
    exponent.p = how.parameter
    if formula == POWER:
        exponent = split_exponent(how.parameter)
    for i in range(sums.n_rows):
        row = <const real*>sums.values + i * sums.stride
        out = <real*>results.values + i * results.stride
        if y_terms:
            x_term = v_splat(x_terms[i])
        for j from 0 <= j < n by LANES:
            raw = v_load(row + j)
            if y_terms and formula == ANGULAR:
                raw = v_mul(v_mul(raw, x_term), v_load(y_terms + j))
            elif y_terms:
                offset = v_add(x_term, v_load(y_terms + j))
                least = v_fma(slack, offset, floor)
            total = v_fma(scale, raw, offset)
            result = evaluate(formula, total, raw, &exponent)
            if checked:
                # Adding 0 * total turns an overflow into NaN too.
                result = v_fma(total, v_splat(0), result)
                result = v_select(v_less(v_abs(total), least), v_splat(NAN), result)
                found = v_mask_bits(v_not_equal(result, result))
                suspects |= found if j + LANES <= n else found & ((1u << (n - j)) - 1)
            v_store(out + j, result)
    return suspects != 0


cdef bint finish(const Finish* how, const Block* sums, const Block* results) noexcept nogil:
    """Return whether any result is a suspect."""
    if how.formula == SQUARE_ROOT:
        return finish_with(SQUARE_ROOT, how, sums, results)
    if how.formula == POWER:
        return finish_with(POWER, how, sums, results)
    if how.formula == FRACTION:
        return finish_with(FRACTION, how, sums, results)
    if how.formula == ANGULAR:
        return finish_with(ANGULAR, how, sums, results)
    if how.formula == JACCARD:
        return finish_with(JACCARD, how, sums, results)
    if how.formula == ARC:
        return finish_with(ARC, how, sums, results)
    if how.formula == EXPONENTIAL:
        return finish_with(EXPONENTIAL, how, sums, results)
    if how.formula == HYPERBOLIC_TANGENT:
        return finish_with(HYPERBOLIC_TANGENT, how, sums, results)
    return finish_with(IDENTITY, how, sums, results)
