from simkern._engine.choice cimport Holdings
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen


cdef class Corpus(Holdings):
    cdef Rows floats  # a copy that is quicker to score, once one has been made
    cdef tuple last_first_copies  # how many, and their flags

    cdef void count_queries(self, Rows x) noexcept
    cdef Scorer scorer(self, Rows x)
    cdef double query_cost(self, Scorer scorer, double k) except? -1
    cdef Screen screen(self, Scorer scorer, double k, bint may_rank, n_threads)
    cdef Screen fallback(self, Rows x, str method)
    cdef Screen by_chords(self, Rows x, bint single)
    cdef bint can_find_copies(self, Rows x) noexcept
    cdef Rows first_copies(self, Py_ssize_t n_kept)
    cdef Screen plain_screen(self, Rows x, bint single, n_threads)
