"""A few evenly spread rows, from which a driver learns where the data lie. They affect speed,
and the rounding of a matrix within its contract, but never a search's answer."""

from libc.math cimport INFINITY, frexp, isfinite, ldexp, sqrt
from libc.string cimport memset

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.loader cimport Loader, Row, make_loader
from simkern._engine.memory cimport round_up
from simkern._kernels.tables cimport *

cdef enum:
    MOST_VALUES = 1 << 20


cdef class Sample:
    cdef double squared_distance(self, const double* x, const double* y) noexcept nogil:
        return self.kernels.reduce(&self.squares, x, y, self.n_columns, False)

    cdef double share_of_close_pairs(
        self, const Terms* terms, double floor, double slack
    ) noexcept nogil:
        """How many pairs have a sum within `floor` plus `slack` times their squared radii."""
        cdef Py_ssize_t i, j, n_close = 0
        cdef double total
        for i in range(self.n_rows):
            for j in range(i):
                total = self.kernels.reduce(
                    terms, self.rows + i * self.stride, self.rows + j * self.stride,
                    self.n_columns, False,
                )
                total -= slack * (self.squared_radii[i] + self.squared_radii[j])
                n_close += not total > floor
        return n_close / (0.5 * self.n_rows * (self.n_rows - 1))

    cdef double long_length(self, const Terms* terms, const double* centre) except? -1:
        """The sum against that centre that only one row of the sample exceeds."""
        return sorted([
            self.kernels.reduce(terms, self.rows + i * self.stride, centre, self.n_columns, False)
            for i in range(self.n_rows)
        ])[self.n_rows - 2]


cdef Sample sample_rows(Metric metric, Rows rows, Py_ssize_t n_rows):
    """Up to `n_rows` rows, of length 1 for an angular metric; None if that yields no centre."""
    cdef Sample sample = Sample.__new__(Sample)
    cdef Loader loader = make_loader(metric, rows, False)
    cdef Py_ssize_t i, index, width = metric.n_columns
    cdef double* values
    cdef Block one_row
    cdef Row row
    cdef Terms products = Terms(PRODUCT, 1, metric.terms.weights)
    sample.stride = round_up(width + 1, SCORE_LANES)
    n_rows = min(n_rows, rows.view.n_rows, MOST_VALUES // sample.stride)
    if n_rows < 8:
        return None
    sample.arena, sample.kernels = Arena(), float_kernels(False)
    sample.n_rows, sample.n_columns = n_rows, width
    sample.squares = Terms(SQUARED_DIFFERENCE, 2, metric.terms.weights)
    sample.rows = <double*>sample.arena.zeros((n_rows + 1) * sample.stride * sizeof(double))
    sample.centre = sample.rows + n_rows * sample.stride
    sample.squared_radii = <double*>sample.arena.zeros(n_rows * sizeof(double))
    loader.allocate(&row)
    for i in range(n_rows):
        values = sample.rows + i * sample.stride
        index = spread_index(i, n_rows, rows.view.n_rows)
        sample.kernels.gather(&rows.view, Span(index, 1), Span(0, width), values, 0)
        if metric.is_angular():
            loader.load(index, &row)
            one_row = Block(values, 0, 1, width)
            sample.kernels.transform(&row.to_unit, Frame(NULL, 1, NULL), &one_row, values, 0)

    # The second mean leaves out what the first shows to be far away.
    move_to_mean(sample, INFINITY)
    move_to_mean(sample, 4 * median_squared_radius(sample))
    # A mean that is only the sample's noise would add to the length of the shortest rows.
    if sample.kernels.reduce(&products, sample.centre, sample.centre, width, False) < (
        3 * median_squared_radius(sample) / n_rows
    ):
        move_to_mean(sample, -1)
    sample.typical_radius = sqrt(median_squared_radius(sample))
    return sample if isfinite(sample.typical_radius) else None


cdef void move_to_mean(Sample sample, double most_squared_radius) noexcept:
    """Centre on the mean of the rows within that radius; on the origin if there are none."""
    cdef Py_ssize_t i, k, count = 0
    memset(sample.centre, 0, sample.n_columns * sizeof(double))
    for i in range(sample.n_rows):
        if sample.squared_radii[i] <= most_squared_radius:
            count += 1
            for k in range(sample.n_columns):
                sample.centre[k] += sample.rows[i * sample.stride + k]
    for k in range(sample.n_columns):
        sample.centre[k] /= max(count, 1)
    for i in range(sample.n_rows):
        sample.squared_radii[i] = sample.squared_distance(
            sample.rows + i * sample.stride, sample.centre
        )


cdef double median_squared_radius(Sample sample) except? -1:
    return sorted([sample.squared_radii[i] for i in range(sample.n_rows)])[sample.n_rows // 2]


cdef double power_of_two_below(double value) noexcept:
    cdef int exponent
    frexp(value, &exponent)
    return ldexp(0.5, exponent)
