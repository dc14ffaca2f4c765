from simkern._engine.metric cimport Metric
from simkern._engine.postings cimport Postings
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen


cdef bint suits_term_screen(Scorer scorer) noexcept
cdef double term_pair_cost(Scorer scorer) except -1
cdef Postings build_term_postings(Metric metric, Rows y, n_threads)
cdef Screen term_screen(Scorer scorer, Postings postings)
