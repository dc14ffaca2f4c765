from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._engine.tasks cimport Status
from simkern._kernels.tables cimport Block, Destination, FloatKernels, Span


cdef enum Purpose:
    RECTANGLE  # a matrix of X against Y
    TRIANGLE  # half of a symmetric matrix, to be mirrored
    SEARCH


cdef struct Scores:
    Destination destination  # set by the consumer
    Block block  # each row has room for its last vector, unless the rows lie end to end
    bint has_suspects  # NaNs, which are left to the scorer
    const double* x_lengths  # for dot products in a search: the squared lengths of these rows
    const double* y_lengths


cdef class Blocks:
    cdef Metric metric
    cdef Rows x
    cdef Rows y
    cdef Scorer scorer
    cdef Arena arena
    cdef const FloatKernels* kernels  # of the results' precision
    cdef Py_ssize_t x_block
    cdef Py_ssize_t x_strip
    cdef Py_ssize_t y_block
    cdef bint takes_any_rows  # of Y, up to `y_block`, rather than only whole blocks
    cdef bint keeps_in_bounds  # whether it writes no further than a row's end, even within a panel
    cdef bint sums_every_pair  # so that only a sum out of range makes a suspect of a dot product
    cdef bint triangle  # whether results below the diagonal may be anything
    cdef const double* covered  # NaN for each row of X that these blocks leave out; NULL if none
    cdef double pair_cost  # roughly, in nanoseconds
    cdef void** workers

    cdef int bind(self, Metric metric, Rows x, Rows y, bint listed=*) except -1
    cdef int allocate(self, int n_workers) except -1
    cdef void* new_worker(self) except NULL
    cdef Status compute(
        self, int worker, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil


cdef Blocks scored_blocks(Metric metric, Rows x, Rows y)
