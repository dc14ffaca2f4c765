# Elementary functions on vectors, from their Taylor series, good to a few units in the last place.

from libc.math cimport M_LN2, M_LOG2E, frexp, ldexp, rint


cdef struct Exponent:
    # p = leading + rest, where `leading` is so short that its product with a binary exponent
    # is exact. That keeps a power's error independent of the magnitude of its base.
    real p
    real leading
    real rest
    unsigned int whole  # p, if it is a whole number that repeated squaring should handle


cdef inline Exponent split_exponent(double p) noexcept nogil:
    cdef int magnitude
    cdef double fraction = frexp(p, &magnitude)
    cdef double leading = ldexp(rint(fraction * 4096), magnitude - 12)
    return Exponent(p, leading, p - leading, <unsigned int>p if p == rint(p) and p < 2e9 else 0)


cdef inline vec polynomial(vec a, const double* coefficients, int n) noexcept nogil:
    """The odd terms beside the even ones, since the wait for each step is what takes the time."""
    cdef vec square = v_mul(a, a)
    cdef vec totals[2]
    cdef int k
    for k in range(n - 1, -1, -1):
        if k >= n - 2:
            totals[k % 2] = v_splat(coefficients[k])
        else:
            totals[k % 2] = v_fma(totals[k % 2], square, v_splat(coefficients[k]))
    return v_fma(totals[1], a, totals[0])


cdef inline vec expm1_series(vec a) noexcept nogil:
    """exp(a) - 1 for |a| <= ln(2) / 2."""
    cdef int k, n_terms = 7 if sizeof(real) == 4 else 12
    cdef double coefficients[12]
    for k in range(n_terms):
        coefficients[k] = coefficients[k - 1] / (k + 1) if k else 1
    return v_mul(polynomial(a, coefficients, n_terms), a)


cdef inline vec log2_series(vec a) noexcept nogil:
    """log2(a) for a within a factor sqrt(2) of 1, as 2 atanh((a - 1) / (a + 1)) / ln(2)."""
    cdef int k, n_terms = 4 if sizeof(real) == 4 else 10
    cdef vec ratio = v_div(v_sub(a, v_splat(1)), v_add(a, v_splat(1)))
    cdef double coefficients[10]
    for k in range(n_terms):
        coefficients[k] = 2 * M_LOG2E / (2 * k + 1)
    return v_mul(polynomial(v_mul(ratio, ratio), coefficients, n_terms), ratio)


cdef inline vec real_power(vec base, const Exponent* exponent) noexcept nogil:
    """base ** p for base >= 0 and p > 0. An infinite base gives NaN."""
    cdef vec octave
    cdef vec mantissa = v_split(base, &octave)
    cdef vec exact = v_mul(octave, v_splat(exponent.leading))
    cdef vec rest = v_fma(
        log2_series(mantissa), v_splat(exponent.p), v_mul(octave, v_splat(exponent.rest))
    )
    cdef vec n = v_round(v_add(exact, rest))
    cdef vec remainder = v_mul(v_add(v_sub(exact, n), rest), v_splat(M_LN2))
    cdef vec power = v_scale(v_add(expm1_series(remainder), v_splat(1)), n)
    return v_select(v_not_equal(base, v_splat(0)), power, v_splat(0))


cdef inline vec whole_power(vec base, unsigned int p) noexcept nogil:
    """base ** p for p >= 1, by repeated squaring."""
    while not p & 1:
        base = v_mul(base, base)
        p >>= 1
    cdef vec power = base
    while p > 1:
        base = v_mul(base, base)
        p >>= 1
        if p & 1:
            power = v_mul(power, base)
    return power


cdef inline vec expm1_reduced(vec a, vec* n) noexcept nogil:
    """The m and n with exp(a) = (1 + m) * 2**n."""
    # Beyond these limits the result is 0 or infinite. The first part of ln(2) has nine bits.
    cdef real limit = 120 if sizeof(real) == 4 else 800
    a = v_max(v_splat(-limit), v_min(v_splat(limit), a))
    n[0] = v_round(v_mul(a, v_splat(M_LOG2E)))
    a = v_fma(n[0], v_splat(-355.0 / 512), a)
    return expm1_series(v_fma(n[0], v_splat(2.1219444005469058277e-4), a))


cdef inline vec exponential(vec a) noexcept nogil:
    cdef vec n
    cdef vec m = expm1_reduced(a, &n)
    return v_scale(v_add(m, v_splat(1)), n)


cdef inline vec hyperbolic_tangent(vec a) noexcept nogil:
    # tanh|a| = -e / (e + 2) with e = exp(-2|a|) - 1, which neither overflows nor cancels.
    cdef vec n
    cdef vec m = expm1_reduced(v_mul(v_abs(a), v_splat(-2)), &n)
    cdef vec scale = v_scale(v_splat(1), n)
    cdef vec e = v_fma(m, scale, v_sub(scale, v_splat(1)))
    cdef vec negative = v_div(e, v_add(e, v_splat(2)))
    return v_select(v_less(a, v_splat(0)), negative, v_abs(negative))
