from simkern._engine.loader cimport Loader, Row
from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.packer cimport Packer, Packing
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._kernels.tables cimport Batch, Block, FloatKernels, Span


cdef enum:
    MOST_ROWS = 256  # in a block


# One worker's rows.
cdef struct Bench:
    Batch batch
    Span x_rows
    Packing* y_packing
    double* distances
    # For correlation:
    Row x_row
    Row y_row


cdef class BatchScorer:
    cdef Metric metric
    cdef Rows x
    cdef Rows y
    cdef Packer y_packer  # None for paired rows
    cdef Loader x_loader  # for correlation, else None
    cdef Loader y_loader
    cdef const FloatKernels* kernels
    cdef Arena arena
    cdef bint has_sizes
    cdef const double* zeros
    cdef Py_ssize_t x_block
    cdef Py_ssize_t y_block

    cdef Bench* new_bench(self) except NULL
    cdef void take(self, Bench* bench, Span x_rows, Span y_rows) noexcept nogil
    cdef Block score_vector(self, Bench* bench, Py_ssize_t first) noexcept nogil
    cdef Block score_pairs(self, Bench* bench, Span rows) noexcept nogil
    cdef void finish(self, Block row) noexcept nogil


cdef bint suits_batches(Metric metric, Rows x, Rows y) noexcept
cdef double narrow_pair_cost(Scorer scorer) noexcept
cdef BatchScorer make_batch_scorer(Scorer scorer, bint paired)
