/* v_split and v_scale for instruction sets that lack them, from the bits of a real. */

/* A whole number added to 2^FRACTION_BITS sits in the low bits of the sum. */
enum { FRACTION_BITS = BY_PRECISION(23, 52), EXPONENT_BIAS = BY_PRECISION(127, 1023) };
#define WHOLE ((real)(1ULL << FRACTION_BITS))

OPERATION vec v_split(vec a, vec *octave) {
    mask subnormal = v_less(a, v_splat(REAL_MIN));
    vec normal = v_select(subnormal, v_mul(a, v_splat(WHOLE)), a), one = v_splat(1);
    /* From sqrt(2) up, this carries into the exponent. */
    vec raised = sub_bits(normal, sub_bits(v_splat((real)M_SQRT1_2), one));
    vec field = shift_bits_right(raised, FRACTION_BITS);
    vec offset = v_fma(a, v_splat(0), v_splat(WHOLE + EXPONENT_BIAS));
    *octave = v_sub(
        or_bits(field, v_splat(WHOLE)), v_add_where(subnormal, offset, v_splat(FRACTION_BITS)));
    return sub_bits(normal, sub_bits(shift_bits_left(field, FRACTION_BITS), one));
}

/* In two steps, so that neither factor leaves the range. */
OPERATION vec v_scale(vec a, vec n) {
    vec bounded = v_max(v_min(n, v_splat(2 * EXPONENT_BIAS - 2)), v_splat(2 - 2 * EXPONENT_BIAS));
    vec both = v_add(bounded, v_splat(WHOLE + 2 * EXPONENT_BIAS)), half = shift_bits_right(both, 1);
    return v_mul(
        v_mul(a, shift_bits_left(half, FRACTION_BITS)),
        shift_bits_left(sub_bits(both, half), FRACTION_BITS));
}
