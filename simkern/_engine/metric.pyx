"""A metric as the engine sees it, and what its arithmetic can be trusted with."""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport INFINITY, log2, pow

from simkern._kernels.tables cimport *

import math

cnp.import_array()

cdef dict FORMS = {
    "plain": PLAIN,
    "unit": UNIT,
    "centred_unit": CENTRED_UNIT,
    "membership": MEMBERSHIP,
    "sphere": SPHERE,
}
cdef dict STEPS = {
    "product": PRODUCT,
    "squared_difference": SQUARED_DIFFERENCE,
    "absolute_difference": ABSOLUTE_DIFFERENCE,
    "largest_difference": LARGEST_DIFFERENCE,
    "cubed_difference": CUBED_DIFFERENCE,
    "whole_power": WHOLE_POWER,
    "real_power": REAL_POWER,
    "not_equal": NOT_EQUAL,
}
FORMULAS = {
    "identity": IDENTITY,
    "square_root": SQUARE_ROOT,
    "power": POWER,
    "fraction": FRACTION,
    "angular": ANGULAR,
    "jaccard": JACCARD,
    "arc": ARC,
    "exponential": EXPONENTIAL,
    "hyperbolic_tangent": HYPERBOLIC_TANGENT,
}


@cython.final
cdef class Metric:
    """One row of the metric table, bound to a width and to column weights."""

    def __init__(self, form, step, formula, double p, double scale, Py_ssize_t n_columns, weights):
        self.form, self.n_columns = FORMS[form], n_columns
        self.terms = Terms(STEPS[step], p, NULL)
        self.finish.formula, self.finish.scale = FORMULAS[formula], scale
        self.finish.offset = self.finish.formula == ANGULAR
        self.least_weight = self.most_weight = 1
        if weights is not None:
            self.weights, self.roots = weights, weights ** 0.5
            self.terms.weights = cnp.PyArray_DATA(self.weights)
            if weights.any():
                self.least_weight, self.most_weight = weights[weights > 0].min(), weights.max()
        if self.finish.formula == POWER:
            self.finish.parameter = 1 / p
        elif self.finish.formula == FRACTION:
            self.finish.parameter = (n_columns if weights is None else math.fsum(weights)) or 1

    cdef const double* root_weights(self) noexcept:
        return <const double*>cnp.PyArray_DATA(self.roots) if self.terms.weights else NULL

    cdef double total_tolerance(self, bint single) noexcept nogil:
        """The relative error of a sum that its root brings within the contract, with a margin."""
        cdef bint rooted = self.finish.formula == SQUARE_ROOT or self.finish.formula == POWER
        return 0.9 * tolerance(single) * (max(self.terms.p, 1) if rooted else 1)

    cdef double underflow_floor(self, Rows x, Rows y, bint single) noexcept:
        """The sum below which underflow may have mattered; 0 if no term can underflow."""
        cdef double smallest_normal = FLT_MIN if single else DBL_MIN
        # Two different numbers are at least a rounding error of the smaller apart.
        cdef double least_difference = min(x.least, y.least) * roundoff(single)
        cdef double least_term = pow(least_difference, self.terms.p)
        if self.terms.step == PRODUCT:  # with room, so that only a sum of 0 could be near the floor
            least_term = x.least * y.least * roundoff(single) ** 2 / (4 * self.n_columns + 1)
        if least_term * min(self.least_weight, 1) >= smallest_normal:
            return 0
        return smallest_normal * self.n_columns * max(self.most_weight, 1)

    cdef double least_cancelled(self, Rows x, Rows y, bint single) noexcept:
        """A dot product beyond this can be a suspect only since its rounded terms cancelled."""
        if not self.is_dot() or self.may_overflow(x, y, single):
            return INFINITY
        return 3 * self.underflow_floor(x, y, single) or INFINITY

    cdef bint suits_float32(self, Rows x, Rows y) noexcept:
        """Whether float32 holds these rows exactly, and their typical sums comfortably."""
        if self.form == SPHERE or not (fits_float32(self, x) and fits_float32(self, y)):
            return False
        if self.form != PLAIN:
            return True
        if self.terms.p > 16 or not self.has_moderate_weights():
            return False
        return max(x.most, y.most) == 0 or (
            largest_term_octaves(self, x, y) + log2(self.least_weight) > -80
            and not self.may_overflow(x, y, True)
        )

    cdef bint may_overflow(self, Rows x, Rows y, bint single) noexcept:
        cdef double sum_octaves = log2(max(self.most_weight, 1) * (self.n_columns + 1.0))
        cdef double octaves = max(largest_term_octaves(self, x, y), log2(2 * max(x.most, y.most)))
        return octaves + sum_octaves > (127 if single else 1023)

    cdef bint stays_in_range(self, Rows x, Rows y) noexcept:
        """Whether every sum in float64 is one that the scorer takes as it comes."""
        cdef double most = max(x.most, y.most), least = min(x.least, y.least)
        if self.is_angular():
            return 1e-49 < least and most * most * self.n_columns < 1e99
        cdef double spread = log2(max(self.most_weight, 1) / min(self.least_weight, 1))
        if self.is_norm() and not self.terms.p * (log2(least) - 53) - spread > -900:
            return False
        return self.terms.step == NOT_EQUAL or not self.may_overflow(x, y, False)

    cdef bint needs_exact_integers(self, Rows x, Rows y) noexcept:
        """Whether rounding 64-bit integers to float64 could change their differences."""
        cdef bint subtracts = self.form == CENTRED_UNIT or self.terms.step != PRODUCT
        return subtracts and self.form != SPHERE and (is_wide(x) or is_wide(y))


cdef double largest_term_octaves(Metric metric, Rows x, Rows y) noexcept:
    if metric.is_dot():
        return log2(x.most) + log2(y.most)
    return metric.terms.p * log2(2 * max(x.most, y.most))


cdef bint is_wide(Rows rows) noexcept:
    return (rows.view.dtype == INT64 or rows.view.dtype == UINT64) and rows.most >= 2.0**53


cdef bint fits_float32(Metric metric, Rows rows) noexcept:
    if rows.view.dtype == FLOAT64 and not (rows.whole and metric.is_count()):
        return False
    return rows.view.dtype == FLOAT32 or rows.most <= 2.0**24
