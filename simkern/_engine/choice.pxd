cimport cython

from simkern._engine.code_building cimport Projection
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer


cdef class Holdings:
    cdef Metric metric
    cdef readonly Rows rows
    cdef Py_ssize_t n_queries
    cdef Py_ssize_t most_queries  # that it may come to expect
    cdef dict built
    cdef object even  # whether the rows are of about one length, once that is known
    cdef public str method


@cython.final
cdef class Choice:
    cdef str wanted
    cdef str method
    cdef double cost

    cdef void consider(self, str method, double cost) noexcept
    cdef Choice insist(self, str method)


cdef Choice choose(Holdings corpus, Scorer scorer, double k)
cdef Projection choose_projection(Holdings corpus, double k) except *
cdef double fallback_cost(Holdings corpus, Rows x, str method) except -1
