from simkern._engine.blocks cimport Blocks
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport Finish, Terms


cdef Terms shared_terms(Metric metric, double* factor) noexcept
cdef double sum_error(Metric metric, Py_ssize_t n_terms, bint single) noexcept nogil
cdef Finish overlap_finish(Metric metric, Rows x, Rows y, Py_ssize_t n_terms) noexcept
cdef double overlap_pair_cost(Metric metric, Rows x, Rows y) noexcept
cdef Blocks overlap_blocks(Metric metric, Rows x, Rows y, n_threads)
