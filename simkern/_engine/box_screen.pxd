from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.screen cimport Screen
from simkern._engine.tree cimport Tree


cdef bint suits_boxes(Metric metric, Rows x, Rows y) noexcept
cdef double box_query_cost(Metric metric, Py_ssize_t n_rows, double k) noexcept
cdef Screen box_screen(Metric metric, Rows x, Tree tree, double k, n_threads)
