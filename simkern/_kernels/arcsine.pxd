# asin(x) = x + x s P(s) for s = x² up to 1/4, and pi / 2 - 2 asin(sqrt((1 - x) / 2)) beyond.

cdef enum:
    ARCSINE_TERMS = 12


cdef inline void arcsine_coefficients(double* out) noexcept nogil:
    """Of P, which interpolates at Chebyshev's nodes. The arcsine's relative error is 6e-17."""
    out[0], out[1], out[2] = 0.1666666666666665, 0.07500000000020764, 0.044642857103423646
    out[3], out[4], out[5] = 0.03038194736709848, 0.02237204763174451, 0.017355259955786323
    out[6], out[7], out[8] = 0.013929652902326633, 0.011875494382636922, 0.0078029494773533175
    out[9], out[10], out[11] = 0.01603551434914882, -0.010749050339697808, 0.028169218060881414
