from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen


cdef double exact_query_cost(Scorer scorer, double k) noexcept
cdef Screen exact_screen(Scorer scorer, double k)
