from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport FloatKernels, Terms


cdef class Sample:
    cdef Arena arena
    cdef const FloatKernels* kernels
    cdef Terms squares  # with the metric's weights
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t n_columns
    cdef Py_ssize_t stride
    cdef double* rows
    cdef double* centre
    cdef double* squared_radii  # of the rows, about the centre
    cdef double typical_radius

    cdef double squared_distance(self, const double* x, const double* y) noexcept nogil
    cdef double share_of_close_pairs(
        self, const Terms* terms, double floor, double slack
    ) noexcept nogil
    cdef double long_length(self, const Terms* terms, const double* centre) except? -1


cdef Sample sample_rows(Metric metric, Rows rows, Py_ssize_t n_rows)
cdef double power_of_two_below(double value) noexcept


cdef inline Py_ssize_t spread_index(Py_ssize_t i, Py_ssize_t n, Py_ssize_t total) noexcept:
    """A place in the i-th of n strata, irregular so as not to fall in step with the data."""
    cdef Py_ssize_t start = i * total // n
    return start + i * 40_503 % ((i + 1) * total // n - start)
