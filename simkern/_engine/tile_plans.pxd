from simkern._engine.blocks cimport Blocks, Purpose
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows


cdef Blocks tiled_blocks(Metric metric, Rows x, Rows y, bint single, Purpose purpose, n_threads)
cdef bint suits_byte_blocks(Metric metric, Rows x, Rows y) except -1
cdef int byte_size(Metric metric) except -1
cdef Blocks byte_blocks(Metric metric, Rows x, Rows y, Purpose purpose, n_threads)
cdef bint suits_rounding(Metric metric, Rows x, Rows y) noexcept
cdef Blocks chord_blocks(Metric metric, Rows x, Rows y, bint single)
