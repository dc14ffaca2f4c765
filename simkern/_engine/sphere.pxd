# Great-circle distances. The series serve the angles that a search for neighbours meets: unlike
# libm's functions they are inlined, so that their latencies overlap.

from libc.math cimport M_PI_2, cos, fabs, sin, sqrt

from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._kernels.arcsine cimport ARCSINE_TERMS, arcsine_coefficients


cdef Rows on_unit_sphere(Rows rows, n_threads)
cdef Rows as_points(Metric metric, Rows rows, n_threads)


cdef inline double sine(double t) noexcept nogil:
    """Up to a right angle by Taylor's series, whose next term is below 2e-18 t."""
    if not fabs(t) <= M_PI_2:
        return sin(t)
    cdef double s = t * t, s2 = s * s, s4 = s2 * s2
    return t + t * s * (
        (-1 / 6.0 + s * (1 / 120.0)) + s2 * (-1 / 5040.0 + s * (1 / 362880.0))
        + s4 * (
            (-1 / 39916800.0 + s * (1 / 6227020800.0))
            + s2 * (-1 / 1307674368000.0 + s * (1 / 355687428096000.0))
            + s4 * (-1 / 121645100408832000.0 + s * (1 / 51090942171709440000.0))
        )
    )


cdef inline double cosine(double t) noexcept nogil:
    """The last number is what M_PI_2 lacks, which matters near a pole."""
    return sine((M_PI_2 - fabs(t)) + 6.123233995736766e-17) if fabs(t) <= M_PI_2 else cos(t)


cdef inline double small_arc(double s) noexcept nogil:
    cdef double c[ARCSINE_TERMS]
    cdef double x = sqrt(s), s2 = s * s, total = 0
    cdef int k
    arcsine_coefficients(c)
    for k from ARCSINE_TERMS - 4 >= k >= 0 by 4:
        total = total * (s2 * s2) + ((c[k] + s * c[k + 1]) + s2 * (c[k + 2] + s * c[k + 3]))
    return x + x * s * total


cdef inline double arc_of_squared_sine(double s) noexcept nogil:
    if s <= 0.25:
        return small_arc(s)
    return M_PI_2 - 2 * small_arc(0.5 - 0.5 * sqrt(min(s, 1)))


cdef inline double haversine(const double* x, const double* y) noexcept nogil:
    cdef double north = sine(0.5 * x[0] - 0.5 * y[0]), east = sine(0.5 * x[1] - 0.5 * y[1])
    cdef double widths = cosine(x[0]) * cosine(y[0])
    if widths < 0:  # a latitude beyond a pole, for which this equal form does not cancel
        north *= cos(0.5 * x[1] - 0.5 * y[1])
        widths = cos(0.5 * x[0] + 0.5 * y[0])
        widths *= widths
    return 2 * arc_of_squared_sine(north * north + widths * east * east)
