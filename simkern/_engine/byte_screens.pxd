from simkern._engine.codes cimport Codes
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.screen cimport Screen


cdef double code_pair_cost(Metric metric) except -1
cdef Screen code_screen(Codes codes, Rows x)
