from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, sqrt

from simkern._engine.blocks cimport Blocks
from simkern._engine.screen cimport Screen


# A distance d from blocks is within absolute + relative |d| of the scorer's.
cdef struct Errors:
    double absolute  # for dot products, relative to |x| |y|
    double relative


cdef Errors errors_of(Blocks blocks) noexcept
cdef Screen block_screen(Blocks blocks)
cdef Screen chord_screen(Blocks chords)


cdef inline double error_of_products(
    Errors errors, double x_length, double y_length
) noexcept nogil:
    """Given squared lengths. Adding the least squares makes up for those that underflowed."""
    return errors.absolute * sqrt(x_length + DBL_MIN) * sqrt(y_length + DBL_MIN)


cdef inline double longest(const double* lengths, Py_ssize_t n) noexcept nogil:
    """A compensated sum that overflows is NaN."""
    cdef double most = 0
    cdef Py_ssize_t i
    for i in range(n):
        most = max(most, lengths[i] if lengths[i] == lengths[i] else INFINITY)
    return most
