from simkern._engine.blocks cimport Blocks
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows


cdef bint suits_sparse_rowwise(Metric metric, Rows few, Rows many, double most_expanded) noexcept
cdef bint have_many_sharers(Metric metric, Rows x, Rows y, double k) except -1
cdef double sparse_rowwise_pair_cost(Rows few, Rows many) except -1
cdef Blocks sparse_rowwise_blocks(Metric metric, Rows x, Rows y, bint few_in_x)
