from simkern._engine.metric cimport Metric
from simkern._engine.postings cimport FloatPostings
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen


cdef bint suits_sparse_screen(Metric metric, Rows x, Rows y, bint single) noexcept
cdef Screen sparse_screen(Scorer scorer, FloatPostings postings)
