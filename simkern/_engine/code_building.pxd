from simkern._engine.codes cimport Codes, Panels
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows


# Whether to project the rows too.
cdef enum Projection:
    NEVER
    IF_IT_PAYS
    ALWAYS


cdef Codes build_codes(Metric metric, Rows y, Projection projection, n_threads)
cdef Panels build_bit_panels(Rows y, n_threads)
