from simkern._engine.codes cimport Codes
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows


# Whether to project the rows too.
cdef enum Projection:
    NEVER
    IF_IT_PAYS
    ALWAYS


cdef Codes build_codes(Metric metric, Rows y, Projection projection, n_threads)
