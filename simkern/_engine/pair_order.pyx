"""Puts pairs in order: a counting sort by the left row, then a sort within each row."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from simkern._engine.memory cimport ceil_div
from simkern._engine.rows cimport span_of
from simkern._engine.set_probe cimport Pair
from simkern._engine.sets cimport Sets, SetsJob
from simkern._engine.sorting cimport Sort, numpy_sort
from simkern._engine.tasks cimport OK, Job, Status
from simkern._kernels.set_tables cimport members_of
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()

cdef enum:
    PAIRS_PER_TASK = 1 << 16


cdef class Grouping(Job):
    """Runs on one thread. A pair's key is its right row, then its place among its left row's."""

    cdef const Pair* pairs
    cdef Py_ssize_t n_pairs
    cdef const int64_t* offsets
    cdef int64_t* n_placed
    cdef uint64_t* keys
    cdef double* similarities

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span part = span_of(task, PAIRS_PER_TASK, self.n_pairs)
        cdef Py_ssize_t k, place
        cdef Pair pair
        for k in range(part.start, part.start + part.count):
            pair = self.pairs[k]
            place = self.n_placed[pair.left]
            self.n_placed[pair.left] += 1
            self.keys[self.offsets[pair.left] + place] = <uint64_t>pair.right << 32 | place
            self.similarities[self.offsets[pair.left] + place] = pair.similarity
        return OK


cdef class Ordering(SetsJob):
    """Its sets are the keys, each of which it turns into its right row."""

    cdef Sort sort
    cdef const double* grouped
    cdef int64_t* left
    cdef double* similarities

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef uint64_t* keys = <uint64_t*>self.sets.view.members
        cdef Py_ssize_t row, k
        cdef Span span
        for row in range(rows.start, rows.start + rows.count):
            span = members_of(&self.sets.view, row)
            if span.count > 1:
                self.sort(keys + span.start, span.count, NULL)
            for k in range(span.start, span.start + span.count):
                self.similarities[k] = self.grouped[span.start + (keys[k] & 0xffffffffULL)]
                self.left[k], keys[k] = row, keys[k] >> 32
        return OK


def order_pairs(cnp.ndarray pairs, n_threads):
    """Contiguous `PAIR` records as three columns, in order of left and then right."""
    cdef Py_ssize_t n = len(pairs)
    cdef cnp.ndarray counts = np.bincount(pairs["left"]).astype(np.int64, copy=False)
    cdef cnp.ndarray offsets = np.zeros(len(counts) + 1, np.int64)
    cdef cnp.ndarray keys = np.empty(n, np.int64), grouped = np.empty(n)
    np.cumsum(counts, out=offsets[1:])
    counts.fill(0)

    cdef Grouping grouping = Grouping.__new__(Grouping)
    grouping.pairs, grouping.n_pairs = <const Pair*>cnp.PyArray_DATA(pairs), n
    grouping.offsets = <const int64_t*>cnp.PyArray_DATA(offsets)
    grouping.n_placed = <int64_t*>cnp.PyArray_DATA(counts)
    grouping.keys = <uint64_t*>cnp.PyArray_DATA(keys)
    grouping.similarities = <double*>cnp.PyArray_DATA(grouped)
    grouping.n_tasks, grouping.n_workers = ceil_div(n, PAIRS_PER_TASK), 1
    grouping.run()

    cdef cnp.ndarray left = np.empty(n, np.int64), similarities = np.empty(n)
    cdef Ordering job = Ordering.__new__(Ordering)
    job.sort, job.grouped = numpy_sort(keys.dtype), grouping.similarities
    job.left = <int64_t*>cnp.PyArray_DATA(left)
    job.similarities = <double*>cnp.PyArray_DATA(similarities)
    job.plan(Sets(offsets, keys), 2, 10, n_threads)
    job.run()
    return left, keys, similarities
