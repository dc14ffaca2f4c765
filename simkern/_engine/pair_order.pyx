"""Puts pairs in order: a counting sort into groups by the left row, then a sort of each group.

A group spans 2**shift left rows, so that there are no more groups than pairs. A pair's key is the
rest of its left row, then its right row, then in 32 - shift bits its place in its group.
"""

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
    """Runs on one thread."""

    cdef int shift
    cdef const Pair* pairs
    cdef Py_ssize_t n_pairs
    cdef const int64_t* offsets
    cdef int64_t* n_placed
    cdef uint64_t* keys
    cdef double* similarities

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span part = span_of(task, PAIRS_PER_TASK, self.n_pairs)
        cdef Py_ssize_t k, group, place
        cdef uint64_t rest
        cdef Pair pair
        for k in range(part.start, part.start + part.count):
            pair = self.pairs[k]
            group = pair.left >> self.shift
            rest, place = pair.left - (group << self.shift), self.n_placed[group]
            self.n_placed[group] += 1
            self.keys[self.offsets[group] + place] = (
                (rest << 31 | pair.right) << (32 - self.shift) | place
            )
            self.similarities[self.offsets[group] + place] = pair.similarity
        return OK


cdef class Ordering(SetsJob):
    """Its sets are the keys, each of which it turns into its right row."""

    cdef int shift
    cdef Sort sort
    cdef const double* grouped
    cdef int64_t* left
    cdef double* similarities

    cdef Status visit(self, int worker, Span groups) noexcept nogil:
        cdef uint64_t* keys = <uint64_t*>self.sets.view.members
        cdef int place_bits = 32 - self.shift
        cdef Py_ssize_t group, k
        cdef Span span
        for group in range(groups.start, groups.start + groups.count):
            span = members_of(&self.sets.view, group)
            if span.count > 1:
                self.sort(keys + span.start, span.count, NULL)
            for k in range(span.start, span.start + span.count):
                self.similarities[k] = self.grouped[span.start + keys[k] % (1ULL << place_bits)]
                self.left[k] = group << self.shift | keys[k] >> place_bits >> 31
                keys[k] = keys[k] >> place_bits & 0x7fffffff
        return OK


def order_pairs(cnp.ndarray pairs, n_threads):
    """Contiguous `PAIR` records as three columns, in order of left and then right."""
    cdef Py_ssize_t n = len(pairs)
    cdef int shift = (int(pairs["left"].max(initial=0)) // (n or 1)).bit_length()
    cdef cnp.ndarray counts = np.bincount(pairs["left"] >> shift).astype(np.int64, copy=False)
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
    grouping.shift = shift
    grouping.run()

    cdef cnp.ndarray left = np.empty(n, np.int64), similarities = np.empty(n)
    cdef Ordering job = Ordering.__new__(Ordering)
    job.shift, job.sort, job.grouped = shift, numpy_sort(keys.dtype), grouping.similarities
    job.left = <int64_t*>cnp.PyArray_DATA(left)
    job.similarities = <double*>cnp.PyArray_DATA(similarities)
    job.plan(Sets(offsets, keys), 2, 10, n_threads)
    job.run()
    return left, keys, similarities
