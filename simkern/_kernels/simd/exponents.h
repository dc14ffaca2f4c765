/* v_exponent and v_scale for instruction sets that lack them, from the bits of a real. */

/* A whole number added to 2^FRACTION_BITS sits in the low bits of the sum. */
enum { FRACTION_BITS = BY_PRECISION(23, 52), EXPONENT_BIAS = BY_PRECISION(127, 1023) };
#define WHOLE ((real)(1ULL << FRACTION_BITS))

OPERATION vec v_exponent(vec a) {
    mask subnormal = v_less(a, v_splat(REAL_MIN));
    vec normal = v_select(subnormal, v_mul(a, v_splat(WHOLE)), a);
    vec field = or_bits(shift_bits_right(normal, FRACTION_BITS), v_splat(WHOLE));
    return v_add_where(
        subnormal, v_sub(field, v_splat(WHOLE + EXPONENT_BIAS)), v_splat(-FRACTION_BITS));
}
OPERATION vec power_of_two(vec n) {
    return shift_bits_left(v_add(n, v_splat(WHOLE + EXPONENT_BIAS)), FRACTION_BITS);
}
OPERATION vec v_scale(vec a, vec n) {
    vec bounded = v_max(v_min(n, v_splat(2 * EXPONENT_BIAS - 2)), v_splat(2 - 2 * EXPONENT_BIAS));
    vec half = v_round(v_mul(bounded, v_splat(0.5)));
    return v_mul(v_mul(a, power_of_two(half)), power_of_two(v_sub(bounded, half)));
}
