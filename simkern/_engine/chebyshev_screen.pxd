from simkern._engine.metric cimport Metric
from simkern._engine.postings cimport Postings
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen


cdef bint suits_chebyshev_screen(Metric metric, Rows x, Rows y) noexcept
cdef Postings build_chebyshev_postings(Metric metric, Rows y, n_threads)
cdef Screen chebyshev_screen(Scorer scorer, Postings postings)
