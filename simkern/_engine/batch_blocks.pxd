from simkern._engine.blocks cimport Blocks
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows


cdef bint prefers_batches(Metric metric, Rows x, Rows y, bint single) noexcept
cdef Blocks batch_blocks(Metric metric, Rows x, Rows y)
