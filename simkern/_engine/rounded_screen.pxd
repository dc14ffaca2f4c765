from simkern._engine.metric cimport Metric
from simkern._engine.postings cimport Postings
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen


cdef bint suits_rounded_screen(Metric metric, Rows x, Rows y) except -1
cdef bint has_even_lengths(Metric metric, Rows y) except -1
cdef Screen rounded_screen(Scorer scorer, Postings postings)
