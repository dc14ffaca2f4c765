cimport cython
from cpython.ref cimport PyObject

from simkern._engine.collector cimport Collector, Slot
from simkern._engine.corpus cimport Corpus
from simkern._engine.memory cimport Arena
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen
from simkern._engine.tasks cimport Job, Status
from simkern._kernels.tables cimport Span


cdef class Search(Job):
    cdef Screen screen
    cdef PyObject* stages[3]  # that screen, and the fallback of each that has failed
    cdef int last_stage
    cdef list fallbacks
    cdef Screen successor  # with which the search had better start again
    cdef cython.pymutex changing  # the stages, or what is known of copies
    cdef Rows first_copies  # of Y's rows, once they have been sought; or None
    cdef bint has_sought_copies
    cdef object failure  # what such a change raised
    cdef Corpus corpus
    cdef Scorer scorer
    cdef Rows allowed  # flags, or None
    cdef double radius
    cdef bint self_search
    cdef bint include_self
    cdef object n_threads
    cdef Arena arena
    cdef list collector_list
    cdef PyObject** collectors
    cdef Py_ssize_t n_x
    cdef Py_ssize_t n_y
    cdef Py_ssize_t k
    cdef double n_found  # by a query, roughly
    cdef Py_ssize_t n_parts
    cdef Py_ssize_t chunk_rows
    cdef Py_ssize_t lead  # rows by which the first chunk is longer
    cdef Py_ssize_t n_chunks  # in a part
    cdef Py_ssize_t chunk_stride
    cdef Py_ssize_t n_concluded  # in a step
    cdef bint expects  # whether the first chunks set the limits for all
    cdef bint halves  # whether a query passes over the rows before it, to be mirrored later
    cdef int n_sweeps

    cdef void emit(self, Collector collector, Slot* slot, Py_ssize_t task) noexcept nogil
    cdef Span queries(self, Py_ssize_t task) noexcept nogil
    cdef Span chunk(self, Py_ssize_t index) noexcept nogil
    cdef Py_ssize_t sweep_steps(self, Py_ssize_t task) noexcept nogil
    cdef Status advance(
        self, Collector collector, int worker, Py_ssize_t task, Py_ssize_t step
    ) noexcept nogil
    cdef void expect(self, Collector collector, double n_scanned) noexcept nogil
    cdef void note_order(self, Collector collector, const Slot* slot) noexcept nogil
    cdef void judge_order(self, Collector collector) noexcept nogil
    cdef Status scan(
        self, Collector collector, int worker, Span queries, Span rows, Py_ssize_t step
    ) noexcept nogil
    cdef Status fall_back(self, Collector collector) noexcept with gil
    cdef Status pass_over_copies(self, Collector collector) noexcept with gil
    cdef double doubts_allowed(self, Screen screen, Py_ssize_t n_scanned) noexcept nogil
    cdef void restore_own_row(self, Collector collector, Slot* slot) noexcept nogil
    cdef int plan(
        self, Corpus corpus, Rows x, Py_ssize_t k, double radius, bint self_search,
        bint include_self, Rows allowed, n_threads,
    ) except -1
    cdef int start_with(self, Screen screen) except -1
    cdef int divide(self) except -1
