from simkern._engine.codes cimport Codes
from simkern._engine.rows cimport Rows
from simkern._engine.screen cimport Screen


cdef Screen projected_screen(Codes codes, Rows x)
