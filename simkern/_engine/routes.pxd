from simkern._engine.blocks cimport Blocks, Purpose
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows


cdef bint is_narrow(Metric metric, Rows x, Rows y) noexcept
cdef bint prefers_postings(Metric metric, Rows x, Rows y) noexcept
cdef bint prefers_sparse_rowwise(Metric metric, Rows x, Rows y) noexcept
cdef bint screens_in_float32(Metric metric) noexcept
cdef Blocks choose_blocks(Metric metric, Rows x, Rows y, bint single, Purpose purpose, n_threads)
cdef list matrix_blocks(Metric metric, Rows x, Rows y, bint single, Purpose purpose, n_threads)
