"""The loop that every set join shares: gather a set's candidates, verify them, keep the pairs.

There are fewer than 2**31 sets on a side, each with fewer than 2**31 members, which strictly rise.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from simkern._engine.memory cimport ceil_div, clamp, prefetch_line
from simkern._engine.rows cimport span_of
from simkern._engine.sets cimport set_kernels
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, count_workers
from simkern._kernels.set_tables cimport (
    CONTAINMENT, JACCARD_INDEX, SET_COSINE, SetMetric, SetView, least_shared, members_of
)
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()


PAIR = np.dtype([("left", np.int32), ("right", np.int32), ("similarity", np.float64)])
METRICS = {"jaccard": JACCARD_INDEX, "cosine": SET_COSINE, "containment": CONTAINMENT}


cdef Measure measure_of(str metric, double threshold) except *:
    return Measure(METRICS[metric], threshold, threshold * (1 - 1e-12))


cdef class Probe(Job):
    """Subclasses call `prepare` and override `gather`. Each probe is run once."""

    def __dealloc__(self):
        for worker in range(self.n_workers if self.probers else 0):
            free(self.probers[worker].candidates.data)
            free(self.probers[worker].seen)
            free(self.probers[worker].scratch.data)
            free(self.probers[worker].pairs.data)
        free(self.probers)

    cdef int prepare(self, Sets x, Sets y, Measure measure, Py_ssize_t n_probes) except -1:
        """With `x` None, join `y` with itself."""
        self.self_join, self.kernels = x is None, set_kernels()
        self.x, self.y, self.measure, self.n_probes = y if x is None else x, y, measure, n_probes
        return 0

    cdef bint gather(self, Prober* prober, Py_ssize_t index) noexcept nogil:
        """Set `left` and list its distinct candidates. Return False if memory ran out."""
        return True

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil:
        cdef Span probes = span_of(task, self.probes_per_task, self.n_probes)
        return ceil_div(probes.count, self.probes_per_step)

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Prober* prober = &self.probers[worker]
        cdef Span probes = span_of(task, self.probes_per_task, self.n_probes)
        cdef Span part = span_of(step, self.probes_per_step, probes.count)
        cdef Py_ssize_t k
        if not prober.seen:
            prober.seen = <uint64_t*>calloc(self.y.view.n_sets // 64 + 1, 8)
            if not prober.seen:
                return OUT_OF_MEMORY
        for k in range(0 if self.over_budget else part.count):
            prober.n_candidates = 0
            if not self.gather(prober, probes.start + part.start + k):
                return OUT_OF_MEMORY
            if prober.n_candidates and not verify(self, prober):
                return OUT_OF_MEMORY
        if prober.cost > self.budget:
            self.over_budget = True
        return OK

    cdef int probe_all(self, n_threads, bint progress) except -1:
        cdef Py_ssize_t n_members = len(self.y.members)
        # A probe can take anything from a few look-ups to a pass over all of y.
        cdef double typical = 100 + 0.002 * n_members
        self.n_workers = count_workers(n_threads, self.n_probes * min(typical, 2000.0))
        self.probes_per_task = clamp(self.n_probes // (32 * self.n_workers), 1, 256)
        self.probes_per_step = clamp((1 << 27) // (n_members + 1), 1, 256)
        self.n_tasks = ceil_div(self.n_probes, self.probes_per_task)
        self.probers = <Prober*>calloc(self.n_workers, sizeof(Prober))
        if not self.probers:
            raise MemoryError
        return self.run(progress)

    def cost(self, n_threads):
        """The modelled nanoseconds that the candidates would take, without verifying any."""
        self.dry_run, self.budget = True, INFINITY
        self.probe_all(n_threads, False)
        return sum([self.probers[worker].cost for worker in range(self.n_workers)])

    def pairs(self, n_threads, bint progress):
        """The pairs, as `PAIR` records in no particular order."""
        return self.pairs_within(INFINITY, n_threads, progress)

    def pairs_within(self, double budget, n_threads, bint progress):
        """The pairs, or None once a worker has spent `budget` on candidates that are no pair."""
        self.budget = budget
        self.probe_all(n_threads, progress)
        if self.over_budget:
            return None
        counts = [self.probers[worker].n_pairs for worker in range(self.n_workers)]
        cdef cnp.ndarray pairs = np.empty(sum(counts), PAIR)
        cdef Pair* out = <Pair*>cnp.PyArray_DATA(pairs)
        cdef Py_ssize_t count
        for worker, count in enumerate(counts):
            if count:
                memcpy(out, self.probers[<int>worker].pairs.data, count * sizeof(Pair))
                out += count
        return pairs


cdef inline double similarity_of(
    SetMetric metric, double shared, double a, double b
) noexcept nogil:
    if metric == JACCARD_INDEX:
        return shared / (a + b - shared)
    return shared / (sqrt(a * b) if metric == SET_COSINE else a)


cdef bint verify(Probe probe, Prober* prober) noexcept nogil:
    cdef const SetView* x = &probe.x.view
    cdef const SetView* y = &probe.y.view
    cdef const int32_t* candidates = <const int32_t*>prober.candidates.data
    cdef Py_ssize_t n = prober.n_candidates, needed, spare, shared = 0, k
    cdef Span a = members_of(x, prober.left), b
    cdef double similarity
    cdef Pair pair
    if not reserve(&prober.pairs, (prober.n_pairs + n) * sizeof(Pair)):
        return False
    for k in range(n):
        prefetch_line(y.offsets + candidates[min(k + 4, n - 1)])
        prefetch_line(
            <const char*>y.members + y.offsets[candidates[min(k + 2, n - 1)]] * (8 if y.wide else 4)
        )
        b = members_of(y, candidates[k])
        needed = least_shared(&probe.measure, a.count, b.count)
        spare = min(a.count, b.count) - needed
        if spare < 0:
            prober.cost += 15
            continue
        if not probe.dry_run:
            shared = probe.kernels.count_shared(x, a, y, b, needed)
        similarity = similarity_of(probe.measure.metric, shared, a.count, b.count)
        if similarity < probe.measure.threshold:
            prober.cost += 60 + 3 * spare  # a merge stops once it has passed the spare members
            continue
        pair = Pair(prober.left, candidates[k], similarity)
        if probe.self_join and probe.measure.metric != CONTAINMENT and pair.left > pair.right:
            pair.left, pair.right = pair.right, pair.left
        (<Pair*>prober.pairs.data)[prober.n_pairs] = pair
        prober.n_pairs += 1
    return True


cdef class ListedProbe(Probe):
    """The candidates are given: ``x[left[i]]`` and ``y[right[i]]``, which must exist."""

    cdef cnp.ndarray left, right

    def __init__(self, Sets x, Sets y, left, right, str metric, double threshold):
        self.left, self.right = [np.ascontiguousarray(rows, np.int32) for rows in (left, right)]
        self.prepare(x, y, measure_of(metric, threshold), len(left))

    cdef bint gather(self, Prober* prober, Py_ssize_t index) noexcept nogil:
        if not make_room(prober, 1):
            return False
        prober.left, prober.n_candidates = (<int32_t*>cnp.PyArray_DATA(self.left))[index], 1
        (<int32_t*>prober.candidates.data)[0] = (<int32_t*>cnp.PyArray_DATA(self.right))[index]
        return True
