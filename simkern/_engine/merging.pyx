"""Merges the neighbours that were found in several parts of Y."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from simkern._engine.memory cimport Arena, ceil_div
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport Span

cnp.import_array()


cdef struct Lists:
    double* distances
    int64_t* positions
    const int64_t* offsets  # NULL if every query has `width`
    Py_ssize_t width


cdef inline int64_t start_of(const Lists* lists, Py_ssize_t query) noexcept nogil:
    return lists.offsets[query] if lists.offsets else query * lists.width


# What is left of a part's list for one query.
cdef struct Head:
    const double* distance
    const int64_t* position
    const double* end


cdef class Merge(Job):
    cdef Lists* parts
    cdef Py_ssize_t n_parts
    cdef Lists merged
    cdef uint64_t tie_mask  # the bits of a position that decide a tie
    cdef Py_ssize_t n_queries
    cdef Py_ssize_t task_queries
    cdef Head** heads  # for each worker

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span queries = span_of(task, self.task_queries, self.n_queries)
        cdef Py_ssize_t query
        for query in range(queries.start, queries.start + queries.count):
            self.merge_query(self.heads[worker], query)
        return OK

    cdef inline bint precedes(self, const Head* a, const Head* b) noexcept nogil:
        if a.distance[0] != b.distance[0]:
            return a.distance[0] < b.distance[0]
        # As unsigned, -1 follows every real position, that of a row at an infinite distance too.
        return <uint64_t>a.position[0] & self.tie_mask < <uint64_t>b.position[0] & self.tie_mask

    cdef void merge_query(self, Head* heads, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t i, at, first, n = 0
        cdef const Lists* part
        for i in range(self.n_parts):
            part = &self.parts[i]
            at = start_of(part, query)
            heads[n] = Head(
                part.distances + at, part.positions + at, part.distances + start_of(part, query + 1)
            )
            n += heads[n].distance < heads[n].end
        for at in range(start_of(&self.merged, query), start_of(&self.merged, query + 1)):
            first = 0
            for i in range(1, n):
                first = i if self.precedes(&heads[i], &heads[first]) else first
            self.merged.distances[at] = heads[first].distance[0]
            self.merged.positions[at] = heads[first].position[0]
            heads[first].distance += 1
            heads[first].position += 1
            if heads[first].distance == heads[first].end:
                n -= 1
                for i in range(first, n):
                    heads[i] = heads[i + 1]


cdef Lists as_lists(tuple arrays):
    cdef cnp.ndarray distances = arrays[0]
    cdef Lists lists = Lists(
        <double*>cnp.PyArray_DATA(distances), <int64_t*>cnp.PyArray_DATA(arrays[1]), NULL, 0
    )
    if len(arrays) == 3:
        lists.offsets = <const int64_t*>cnp.PyArray_DATA(arrays[2])
    else:
        lists.width = distances.shape[1]
    return lists


def merge_lists(parts, tuple merged, Py_ssize_t n_queries, bint by_part, n_threads):
    """Fill `merged` with the nearest of each query's neighbours in the parts, which must hold
    enough. Each is (distances, positions) with a row for each query, or has offsets besides."""
    cdef Merge job = Merge.__new__(Merge)
    cdef Arena arena = Arena()
    cdef Py_ssize_t i
    cdef list held = [  # contiguous and aligned, which an array from another process may not be
        tuple([cnp.PyArray_FROM_OF(array, cnp.NPY_ARRAY_IN_ARRAY) for array in part])
        for part in parts
    ]
    job.n_parts, job.n_queries, job.merged = len(held), n_queries, as_lists(merged)
    job.parts = <Lists*>arena.take(job.n_parts * sizeof(Lists))
    for i in range(job.n_parts):
        job.parts[i] = as_lists(held[i])
    job.tie_mask = 1ULL << 63 if by_part else ~0ULL
    cdef double cost = job.n_parts * 3.0 * (n_queries + start_of(&job.merged, n_queries))
    job.task_queries = 1 + <Py_ssize_t>(2e4 * n_queries / (cost + 1))
    job.n_tasks = ceil_div(n_queries, job.task_queries)
    job.n_workers = count_workers(n_threads, cost)
    job.heads = <Head**>arena.take(job.n_workers * sizeof(Head*))
    for i in range(job.n_workers):
        job.heads[i] = <Head*>arena.take(job.n_parts * sizeof(Head))
    job.run()
