from simkern._engine.codes cimport Codes
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen


cdef enum:
    ROWS_PER_NEIGHBOR = 128  # of Y, up to which ranking them all pays for any large k


cdef bint suits_ranking(Scorer scorer, double k) except -1
cdef Screen ranked_screen(Codes codes, Scorer scorer, double k)
