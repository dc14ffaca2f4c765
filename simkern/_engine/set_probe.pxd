from libc.stdint cimport int32_t, uint64_t

from simkern._engine.memory cimport Buffer, reserve
from simkern._engine.sets cimport Sets
from simkern._engine.tasks cimport Job, Status
from simkern._kernels.set_tables cimport Measure, SetKernels


cdef struct Pair:
    int32_t left
    int32_t right
    double similarity


cdef struct Prober:
    int32_t left  # the row of x whose candidates these are
    Buffer candidates  # int32
    Py_ssize_t n_candidates
    uint64_t* seen  # a bit for each set of y, all clear between probes
    Buffer scratch
    Buffer pairs
    Py_ssize_t n_pairs
    double cost  # modelled nanoseconds so far: the same on every machine
    char padding[128]


cdef class Probe(Job):
    cdef Sets x, y
    cdef const SetKernels* kernels
    cdef Measure measure
    cdef bint self_join
    cdef bint dry_run
    cdef double budget
    cdef bint over_budget
    cdef Py_ssize_t n_probes, probes_per_task, probes_per_step
    cdef Prober* probers

    cdef int prepare(self, Sets x, Sets y, Measure measure, Py_ssize_t n_probes) except -1
    cdef bint gather(self, Prober* prober, Py_ssize_t index) noexcept nogil
    cdef int probe_all(self, n_threads, bint progress) except -1


cdef Measure measure_of(str metric, double threshold) except *


cdef inline bint make_room(Prober* prober, Py_ssize_t n_more) noexcept nogil:
    return reserve(&prober.candidates, (prober.n_candidates + n_more + 1) * sizeof(int32_t))


cdef inline Py_ssize_t add_if_new(
    int32_t* candidates, Py_ssize_t n, uint64_t* seen, int32_t candidate, bint wanted
) noexcept nogil:
    """Return the new count. It has no branch, since nothing predicts `wanted`."""
    cdef uint64_t word = seen[candidate >> 6]
    seen[candidate >> 6] = word | <uint64_t>wanted << (candidate & 63)
    candidates[n] = candidate
    return n + (wanted & ~(word >> (candidate & 63)))


cdef inline void forget_seen(Prober* prober) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(prober.n_candidates):
        prober.seen[(<int32_t*>prober.candidates.data)[k] >> 6] = 0
