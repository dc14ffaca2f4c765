"""Completes a radius search among the rows themselves that has looked at each pair once."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from simkern._engine.memory cimport Buffer, ceil_div, reserve
from simkern._engine.ordering cimport Candidate, sort
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Job, Status, count_workers
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()

cdef enum:
    TASK_ROWS = 64


cdef class Sort(Job):
    """Puts each row's neighbours in order, with itself first."""

    cdef double* distances
    cdef int64_t* positions
    cdef const int64_t* offsets
    cdef Py_ssize_t n_rows

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, TASK_ROWS, self.n_rows)
        cdef Buffer held = Buffer(NULL, 0), scratch = Buffer(NULL, 0)
        cdef Py_ssize_t row, i, start, n, position
        cdef double distance
        cdef Status status = OK
        cdef Candidate* items
        for row in range(rows.start, rows.start + rows.count):
            start, n = self.offsets[row], self.offsets[row + 1] - self.offsets[row]
            if not reserve(&held, (n + 1) * sizeof(Candidate)):
                status = OUT_OF_MEMORY
                break
            items = <Candidate*>held.data
            for i in range(n):
                distance, position = self.distances[start + i], self.positions[start + i]
                items[i] = Candidate(distance, position, distance)
                if position == row:  # in a place that no row can precede
                    items[i].upper, items[i].position = -INFINITY, -1
            sort(items, n, &scratch)
            for i in range(n):
                self.distances[start + i] = items[i].lower
                self.positions[start + i] = row if items[i].position < 0 else items[i].position
        free(held.data)
        free(scratch.data)
        return status


cdef tuple mirrored(cnp.ndarray distances, cnp.ndarray positions, cnp.ndarray offsets, n_threads):
    """The whole lists, from those of each row's neighbours that do not come before it."""
    cdef const double* half_distances = <const double*>cnp.PyArray_DATA(distances)
    cdef const int64_t* half_positions = <const int64_t*>cnp.PyArray_DATA(positions)
    cdef const int64_t* half_offsets = <const int64_t*>cnp.PyArray_DATA(offsets)
    cdef Py_ssize_t row, other, k, n_rows = len(offsets) - 1
    cdef cnp.ndarray ends = np.zeros(n_rows + 1, np.int64)
    cdef int64_t* end = <int64_t*>cnp.PyArray_DATA(ends) + 1
    for row in range(n_rows):
        for k in range(half_offsets[row], half_offsets[row + 1]):
            end[row] += 1
            end[half_positions[k]] += half_positions[k] != row

    cdef Sort job = Sort.__new__(Sort)
    cdef cnp.ndarray starts = ends.cumsum()
    whole = np.empty(starts[n_rows]), np.empty(starts[n_rows], np.int64), starts
    job.distances = <double*>cnp.PyArray_DATA(whole[0])
    job.positions = <int64_t*>cnp.PyArray_DATA(whole[1])
    job.offsets, job.n_rows = <const int64_t*>cnp.PyArray_DATA(starts), n_rows
    ends[1:] = starts[:n_rows]
    for row in range(n_rows):  # earlier rows come first in each list, which leaves ties in order
        PyErr_CheckSignals()
        for k in range(half_offsets[row], half_offsets[row + 1]):
            other = half_positions[k]
            job.distances[end[row]], job.positions[end[row]] = half_distances[k], other
            end[row] += 1
            if other != row:
                job.distances[end[other]], job.positions[end[other]] = half_distances[k], row
                end[other] += 1
    job.n_tasks = ceil_div(n_rows, TASK_ROWS)
    job.n_workers = count_workers(n_threads, 10.0 * job.offsets[n_rows])
    job.run()
    return whole
