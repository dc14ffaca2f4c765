from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen


cdef class Corpus:
    cdef Metric metric
    cdef readonly Rows rows
    cdef Rows floats  # a copy that is quicker to score, once one has been made
    cdef Py_ssize_t n_queries
    cdef Py_ssize_t most_queries  # that it may come to expect
    cdef dict built
    cdef object even  # whether the rows are of about one length, once that is known
    cdef public str method

    cdef void count_queries(self, Rows x) noexcept
    cdef Scorer scorer(self, Rows x)
    cdef double query_cost(self, Scorer scorer, double k) except? -1
    cdef Screen screen(self, Scorer scorer, double k, bint may_rank, n_threads)
    cdef Screen fallback(self, Rows x, str method)
    cdef Screen plain_screen(self, Rows x, n_threads)
