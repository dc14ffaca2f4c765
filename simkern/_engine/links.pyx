"""Rank flowing along links, for PageRank."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t, uint64_t

from simkern._engine.sets cimport Sets, SetsJob
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.set_tables cimport SetView
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()

ctypedef fused Position:
    uint32_t
    uint64_t


cdef inline double sum_of_four(const double* values, const Position* at) noexcept nogil:
    return (values[at[0]] + values[at[1]]) + (values[at[2]] + values[at[3]])


cdef void add_up(
    const int64_t* offsets, const Position* sources, Span rows, const double* given, double* out
) noexcept nogil:
    cdef Py_ssize_t row, k = offsets[rows.start]
    cdef double total
    for row in range(rows.start, rows.start + rows.count):
        total = 0
        while k + 8 <= offsets[row + 1]:  # or each addition would wait for the last
            total += sum_of_four(given, sources + k) + sum_of_four(given, sources + k + 4)
            k += 8
        while k < offsets[row + 1]:
            total += given[sources[k]]
            k += 1
        out[row] = total


cdef class Following(SetsJob):
    cdef const double* given
    cdef double* received

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef SetView view = self.sets.view
        if view.wide:
            add_up(view.offsets, <const uint64_t*>view.members, rows, self.given, self.received)
        else:
            add_up(view.offsets, <const uint32_t*>view.members, rows, self.given, self.received)
        return OK


def follow_links(Sets sources, cnp.ndarray given, n_threads):
    """For each document, the sum of `given`, which is contiguous float64, over its sources."""
    cdef cnp.ndarray received = np.empty(len(sources))
    cdef Following job = Following.__new__(Following)
    job.given = <const double*>cnp.PyArray_DATA(given)
    job.received = <double*>cnp.PyArray_DATA(received)
    # A tenth of the true cost, since each worker has first to fetch all of `given` to its cache.
    job.plan(sources, 0.2, 0.05, n_threads)
    job.run()
    return received
