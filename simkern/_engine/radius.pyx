"""Radius search, whose answers are kept by the tasks until their number is known."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from simkern._engine.collector cimport Candidate, Collector, Slot
from simkern._engine.corpus cimport Corpus
from simkern._engine.memory cimport Buffer, reserve
from simkern._engine.mirror cimport mirrored
from simkern._engine.rows cimport Rows
from simkern._engine.search cimport Search
from simkern._engine.tasks cimport OK, Job, Status, count_workers

import numpy as np

cnp.import_array()


cdef struct Answer:
    double distance
    int64_t position


cdef struct Answers:
    Buffer buffer
    Py_ssize_t count
    char padding[104]  # keeps the tasks of two workers off one cache line


cdef class Within(Search):
    cdef Answers* answers  # for each task
    cdef int64_t* counts  # for each part, a zero and then a count for each query

    def __dealloc__(self):
        cdef Py_ssize_t task
        for task in range(self.n_tasks if self.answers else 0):
            free(self.answers[task].buffer.data)

    cdef void emit(self, Collector collector, Slot* slot, Py_ssize_t task) noexcept nogil:
        cdef const Candidate* best = <const Candidate*>slot.best.data
        cdef Answers* found = &self.answers[task]
        cdef Py_ssize_t i, n = found.count
        if not reserve(&found.buffer, (n + slot.n_best) * sizeof(Answer)):
            collector.out_of_memory = True
            return
        cdef Answer* answers = <Answer*>found.buffer.data
        for i in range(slot.n_best):
            answers[n] = Answer(best[i].upper, best[i].position)
            n += (
                best[i].upper <= collector.radius  # a row's dot product with itself may not be
                and best[i].position >= self.halves * slot.query
            )
        cdef int64_t* counts = self.counts + task % self.n_parts * (self.n_x + 1)
        counts[slot.query + 1], found.count = n - found.count, n


cdef class Gather(Job):
    """Moves the tasks' answers for one part into the result, freeing them as it goes."""

    cdef Within search
    cdef Py_ssize_t part
    cdef const int64_t* offsets
    cdef double* distances
    cdef int64_t* positions

    cdef Status step(self, int worker, Py_ssize_t block, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t i, task = block * self.search.n_parts + self.part
        cdef Py_ssize_t start = self.offsets[self.search.queries(task).start]
        cdef Answer* answers = <Answer*>self.search.answers[task].buffer.data
        for i in range(self.search.answers[task].count):
            self.distances[start + i] = answers[i].distance
            self.positions[start + i] = answers[i].position
        free(answers)
        self.search.answers[task].buffer.data = NULL
        return OK


def within(
    Corpus corpus, Rows x, double radius, *, bint self_search=False, bint include_self=False,
    Rows allowed=None, n_threads, bint progress,
):
    """Each part's (distances, positions, offsets). The rest is as for `nearest`."""
    cdef Within job = Within.__new__(Within)
    cdef Gather gather = Gather.__new__(Gather)
    if not (x.view.n_rows and corpus.rows.view.n_rows):
        return []
    corpus.count_queries(x)
    job.plan(corpus, x, 0, radius, self_search, include_self, allowed, n_threads)
    job.halves = self_search and job.n_parts == 1 and job.n_chunks >= 8 and job.n_tasks >= 8
    counts = np.zeros((job.n_parts, job.n_x + 1), np.int64)
    job.counts = <int64_t*>cnp.PyArray_DATA(counts)
    job.answers = <Answers*>job.arena.zeros(job.n_tasks * sizeof(Answers))
    job.run(progress)

    parts = []
    gather.search, gather.n_tasks = job, job.n_tasks // job.n_parts
    for part, offsets in enumerate(counts.cumsum(axis=1)):
        total = offsets[job.n_x]
        distances, positions = np.empty(total), np.empty(total, np.int64)
        gather.part, gather.offsets = part, <const int64_t*>cnp.PyArray_DATA(offsets)
        gather.distances = <double*>cnp.PyArray_DATA(distances)
        gather.positions = <int64_t*>cnp.PyArray_DATA(positions)
        gather.n_workers = count_workers(n_threads, 5 * total)
        gather.run()
        parts.append((distances, positions, offsets))
    return [mirrored(distances, positions, offsets, n_threads)] if job.halves else parts


def split_lists(cnp.ndarray values, cnp.ndarray offsets):
    """An array of objects, with a view of `values` for each query. Both arrays are contiguous, and
    the offsets int64. Slicing would take longer than most searches."""
    cdef cnp.ndarray lists = np.empty(len(offsets) - 1, object), view
    cdef const int64_t* ends = <const int64_t*>cnp.PyArray_DATA(offsets)
    cdef cnp.npy_intp i, length
    cdef char* start
    for i in range(len(lists)):
        start, length = <char*>cnp.PyArray_GETPTR1(values, ends[i]), ends[i + 1] - ends[i]
        view = cnp.PyArray_SimpleNewFromData(1, &length, cnp.PyArray_TYPE(values), start)
        cnp.set_array_base(view, values)
        cnp.PyArray_SETITEM(lists, cnp.PyArray_GETPTR1(lists, i), view)
    return lists
