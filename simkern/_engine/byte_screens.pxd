from simkern._engine.codes cimport Codes, Encoder, Rounded
from simkern._engine.collector cimport Collector
from simkern._engine.panel_screen cimport PanelScreen, Worker
from simkern._engine.rows cimport Rows
from simkern._engine.screen cimport Screen
from simkern._kernels.tables cimport Block, Hit, Span


cdef class ByteScreen(PanelScreen):
    cdef Codes codes
    cdef Encoder encoder
    cdef double unit  # of the frame, in the data's own terms
    cdef Py_ssize_t spare_seeds  # to bound beyond k, since the tile may rank them wrongly

    cdef int bind_codes(self, Codes codes, Encoder encoder) except -1
    cdef void encode(self, Worker* worker, Span queries, Rounded* rounded) noexcept nogil
    cdef void file_queries(self, Worker* worker, Span queries, Rounded* rounded) noexcept nogil
    cdef void sum_rows(self, Worker* worker, Span queries, Span rows, Block sums) noexcept nogil
    cdef const double* widen(self, Worker* worker, Py_ssize_t query) noexcept nogil
    cdef void refine(self, Worker* worker, Hit* hits, Py_ssize_t n) noexcept nogil
    cdef void seed_slot(
        self, Worker* worker, Collector collector, Py_ssize_t index, Span rows
    ) noexcept nogil


cdef class EuclideanScreen(ByteScreen):
    cdef double slack  # the scorer's own absolute error
    cdef double squared_unit
    cdef double per_typical


cdef Screen code_screen(Codes codes, Rows x)
