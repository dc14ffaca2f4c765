from simkern._engine.blocks cimport Blocks
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows


cdef bint suits_rowwise(Metric metric, Rows x, Rows y) noexcept
cdef Blocks rowwise_blocks(Metric metric, Rows x, Rows y, bint single)
