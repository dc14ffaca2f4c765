from libc.stdint cimport int32_t, uint32_t

from simkern._engine.codes cimport EncoderState, Panels, Rounded
from simkern._engine.collector cimport Collector
from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.ordering cimport Candidate
from simkern._engine.screen cimport Screen
from simkern._kernels.tables cimport *


cdef enum:
    Y_BLOCK_BYTES = 256 << 10  # for the L2 cache
    HIT_BATCH = 64
    MOST_HITS = HIT_BATCH + (SCREEN_BATCH + 8) * MAX_PANEL_ROWS


cdef struct Query:
    double limit  # at which its mesh is aimed; NaN if it has none yet
    bint ties
    Rounded row
    const uint32_t* words
    double bias  # what the bias of each code of Y adds to a sum
    double fuzz  # the error of a float32 sum, less the bias
    double code_norm  # at least |x̂|
    double shift  # for dot products, x·centre; for Manhattan, its way to the grid
    double shift_error
    Query* whole  # if this is its projection
    Sieve whole_sieve


cdef struct Worker:
    Span rows
    bint passes_copies  # as the meshes are aimed
    Screening job
    Query* queries
    Mesh* meshes
    float* mirror_terms
    EncoderState* encoder
    uint32_t* panel
    double* wide_row
    int32_t* sums  # for those that are stored before they are sifted
    Worker* whole  # if these queries are projections
    Py_ssize_t n_hits
    Hit hits[MOST_HITS]
    Candidate candidates[MOST_HITS]


cdef class PanelScreen(Screen):
    cdef Panels panels
    cdef Step step
    cdef const float* scales
    cdef const float* open_terms[2]  # that a sieve may have, or NULL
    cdef const float* barred_terms[2]  # the same, with which no copy passes
    cdef Arena arena
    cdef Worker** workers

    cdef int bind(self, Metric metric, Panels panels, Step step) except -1
    cdef int equip(self, Worker* worker) except -1
    cdef void take(self, Worker* worker, Span queries) noexcept nogil
    cdef bint take_if_new(self, Worker* worker, Span queries) noexcept nogil
    cdef void seed(self, Worker* worker, Collector collector, Span strip, Span rows) noexcept nogil
    cdef void sift(
        self, Worker* worker, Collector collector, Span strip, Span rest, Py_ssize_t stop
    ) noexcept nogil
    cdef void offer_hits(self, Worker* worker, Collector collector, Py_ssize_t stop) noexcept nogil
    cdef Sieve mirror_sieve(self, const Query* query) noexcept nogil
    cdef double mirror_term(self, Py_ssize_t position, double limit) noexcept nogil
    cdef void aim_mirror(self, Worker* worker, Collector mirror, Span rows) noexcept nogil
    cdef void offer_to_mirror(self, Worker* worker, Collector mirror, Py_ssize_t n) noexcept nogil
    cdef void aim_meshes(
        self, Worker* worker, Collector collector, Span strip, Py_ssize_t position
    ) noexcept nogil


cdef inline Mesh as_mesh(Sieve sieve) noexcept nogil:
    return Mesh(sieve.factor, sieve.weight, sieve.bar, <float*>sieve.terms)
