from simkern._engine.codes cimport Panels
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.screen cimport Screen


cdef class BitPanels(Panels):
    cdef bint sliced


cdef BitPanels build_bit_panels(Rows y, Py_ssize_t n_queries, n_threads)
cdef Screen bit_screen(Metric metric, BitPanels panels, Rows x, n_threads)
