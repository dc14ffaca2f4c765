from simkern._engine.batch_scorer cimport BatchScorer
from simkern._engine.scorer cimport Scorer


cdef double batch_pair_cost(Scorer scorer) noexcept
cdef BatchScorer choose_batch_scorer(Scorer scorer)
