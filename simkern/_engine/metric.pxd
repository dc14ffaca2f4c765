cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport pow, sqrt

from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport *


# What a row is turned into before its columns are compared.
cdef enum Form:
    PLAIN
    UNIT  # scaled to length 1
    CENTRED_UNIT  # less its mean, then scaled
    MEMBERSHIP  # 1 where it is not zero
    SPHERE  # (latitude, longitude) as a point on the unit sphere


@cython.final
cdef class Metric:
    cdef Form form
    cdef Terms terms  # with float64 weights
    cdef Finish finish
    cdef object weights
    cdef object roots  # of those
    cdef double least_weight  # of those above zero
    cdef double most_weight
    cdef Py_ssize_t n_columns

    cdef inline bint is_norm(self) noexcept nogil:
        """Whether this is a p-norm of the difference, p > 0, or its square."""
        return self.form == PLAIN and self.terms.step != PRODUCT and self.terms.step != NOT_EQUAL

    cdef inline bint is_angular(self) noexcept nogil:
        return self.finish.formula == ANGULAR

    cdef inline bint has_moderate_weights(self) noexcept nogil:
        return 1e-12 < self.least_weight <= self.most_weight < 1e12

    cdef inline bint is_dot(self) noexcept nogil:
        return self.form == PLAIN and self.terms.step == PRODUCT

    cdef inline bint is_count(self) noexcept nogil:
        """Whether sums are whole numbers, which carry no rounding error."""
        return self.form == MEMBERSHIP or (self.terms.step == NOT_EQUAL and not self.terms.weights)

    cdef inline bint needs_compensation(self) noexcept nogil:
        """Whether the scorer's plain sums could leave the contract."""
        return self.n_columns > (1 << 17) // self.n_sums()

    cdef inline double scorer_error(self) noexcept nogil:
        """A bound, in the contract's terms."""
        cdef Py_ssize_t n_added = 0 if self.needs_compensation() else self.n_columns // SCORE_LANES
        return (n_added + 24) * self.n_sums() * roundoff(False)

    cdef inline int n_sums(self) noexcept nogil:
        """How many times the error of one sum a distance may have."""
        return 8 if self.form == CENTRED_UNIT else 2 if self.form == UNIT else 1

    cdef inline double distance(self, double total) noexcept nogil:
        """A sum of differences, finished in float64."""
        if self.finish.formula == SQUARE_ROOT:
            return sqrt(total)
        if self.finish.formula == POWER:
            return pow(total, self.finish.parameter)
        return total / self.finish.parameter if self.finish.formula == FRACTION else total

    cdef inline double total(self, double distance) noexcept nogil:
        """The inverse of `distance`, up to rounding."""
        if self.finish.formula == SQUARE_ROOT:
            return distance * distance
        if self.finish.formula == POWER:
            return pow(distance, self.terms.p)
        return distance * self.finish.parameter if self.finish.formula == FRACTION else distance

    cdef const double* root_weights(self) noexcept
    cdef double total_tolerance(self, bint single) noexcept nogil
    cdef double underflow_floor(self, Rows x, Rows y, bint single) noexcept
    cdef double least_cancelled(self, Rows x, Rows y, bint single) noexcept
    cdef bint suits_float32(self, Rows x, Rows y) noexcept
    cdef bint may_overflow(self, Rows x, Rows y, bint single) noexcept
    cdef bint stays_in_range(self, Rows x, Rows y) noexcept
    cdef bint needs_exact_integers(self, Rows x, Rows y) noexcept


cdef bint fits_float32(Metric metric, Rows rows) noexcept


cdef inline double tolerance(bint single) noexcept nogil:
    """The error that the accuracy contract allows."""
    return 1e-5 if single else 1e-12


cdef inline double roundoff(bint single) noexcept nogil:
    return (FLT_EPSILON if single else DBL_EPSILON) / 2


cdef inline double jaccard(double n_shared, double sum_of_sizes) noexcept nogil:
    return 1 - n_shared / (sum_of_sizes - n_shared) if sum_of_sizes else 0
