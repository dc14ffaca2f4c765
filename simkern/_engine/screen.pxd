from simkern._engine.collector cimport Candidate, Collector, Slot
from simkern._engine.metric cimport Metric
from simkern._engine.rows cimport Rows
from simkern._engine.tasks cimport Status
from simkern._kernels.tables cimport FloatKernels, Picked, Sieve, Span


cdef class Screen:
    cdef Metric metric
    cdef const FloatKernels* kernels  # in the precision of the sums
    cdef Py_ssize_t x_block
    cdef Py_ssize_t least_x_block  # that is about as efficient; 0 if none smaller is
    cdef Py_ssize_t y_block
    cdef Py_ssize_t lead  # rows that it would like added to its first scan for a few neighbours
    cdef double pair_cost  # roughly, in nanoseconds
    cdef double likely_error  # as a share of what its bounds allow; 0 if it cannot say
    cdef str method  # the corpus's name for it
    cdef double fallback_cost  # for a pair, if a search may turn to another screen; else 0
    cdef Py_ssize_t x_multiple  # of queries that wastes no work; 0 for that of a tile
    cdef bint is_exact  # whether it offers only settled rows
    cdef bint nearest_first  # whether it offers rows roughly in order
    cdef bint can_mirror  # whether it can serve a collector's mirror
    cdef Py_ssize_t mirror_rows  # the most that it will be asked to, set before `allocate`

    cdef int allocate(self, int n_workers) except -1
    cdef int pass_over(self, const char* flags) except -1
    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil
    cdef Span harvest(
        self, Collector collector, Slot* slot, void* query, void* sums, Span rows
    ) noexcept nogil
    cdef Py_ssize_t pick(
        self, void* query, const Sieve* sieve, void* sums, Span* rest, Picked* picked
    ) noexcept nogil
    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil
    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil


cdef Screen listed_screen(Rows allowed, double pair_cost)
cdef Sieve aim_at_counts(
    Metric metric, double size, double factor, double limit, bint ties, const void* sizes
) noexcept nogil
cdef double distance_of_counts(Metric metric, double sizes, double shared) noexcept nogil
