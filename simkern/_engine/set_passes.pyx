"""Passes that get sets ready for a join: sorting, selecting and fingerprinting them."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from simkern._engine.set_sorting cimport copy_sorted
from simkern._engine.sets cimport Sets, SetsJob, meets_conditions
from simkern._engine.sorting cimport Sort, numpy_sort
from simkern._engine.tasks cimport OK, REFUTED, Status
from simkern._kernels.set_tables cimport members_of
from simkern._kernels.tables cimport Span

import numpy as np

from simkern._engine.tasks import UnmetConditions
from simkern._scratch import scratch_array

cnp.import_array()


cdef class Inspection(SetsJob):
    cdef bint disordered

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        if not meets_conditions(self.kernels, &self.sets.view, &self.sets.conditions, rows):
            return REFUTED
        if not self.disordered and not self.kernels.rising(&self.sets.view, rows):
            self.disordered = True
        return OK


cdef class Sorting(SetsJob):
    cdef Sort sort
    cdef void* out
    cdef int64_t* sizes

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef Py_ssize_t row
        cdef Span span
        for row in range(rows.start, rows.start + rows.count):
            span = members_of(&self.sets.view, row)
            if self.sets.view.wide:
                self.sizes[row] = copy_sorted(
                    <const uint64_t*>self.sets.view.members + span.start, span.count,
                    <uint64_t*>self.out + span.start, self.sort,
                )
            else:
                self.sizes[row] = copy_sorted(
                    <const uint32_t*>self.sets.view.members + span.start, span.count,
                    <uint32_t*>self.out + span.start, self.sort,
                )
        return OK


cdef bint are_sorted(Sets sets, n_threads) except -1:
    cdef Inspection inspection = Inspection.__new__(Inspection)
    inspection.plan(sets, 2, 0.3, n_threads)
    inspection.run()
    return not inspection.disordered


def require_sorted(Sets sets, n_threads):
    """Raise `UnmetConditions` for an unread matrix that a join cannot take as it is."""
    if sets.is_unread and not are_sorted(sets, n_threads):
        raise UnmetConditions


def sort_sets(Sets sets, n_threads):
    """The same sets with strictly rising members. Raises `UnmetConditions`."""
    if are_sorted(sets, n_threads):
        return Sets(sets.offsets, sets.members, sets.n_columns)

    cdef cnp.ndarray members = np.empty_like(sets.members), sizes = np.empty(len(sets), np.int64)
    cdef Sorting job = Sorting.__new__(Sorting)
    job.sort = numpy_sort(members.dtype)
    job.out, job.sizes = cnp.PyArray_DATA(members), <int64_t*>cnp.PyArray_DATA(sizes)
    job.plan(sets, 20, 3, n_threads)
    job.run()
    if sizes.sum() == len(members):
        return Sets(sets.offsets, members, sets.n_columns)
    return gather(members, sets.offsets, sizes, sets.n_columns, n_threads)


cdef class Gathering(SetsJob):
    """Fills its sets with members from elsewhere."""

    cdef const char* source
    cdef const int64_t* starts

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef Py_ssize_t row, itemsize = 8 if self.sets.view.wide else 4
        cdef Span span
        for row in range(rows.start, rows.start + rows.count):
            span = members_of(&self.sets.view, row)
            memcpy(
                <char*>self.sets.view.members + span.start * itemsize,
                self.source + self.starts[row] * itemsize, span.count * itemsize,
            )
        return OK


cdef Sets gather(cnp.ndarray members, cnp.ndarray starts, sizes, n_columns, n_threads):
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    cdef Gathering job = Gathering.__new__(Gathering)
    job.source, job.starts = cnp.PyArray_BYTES(members), <const int64_t*>cnp.PyArray_DATA(starts)
    unfilled = Sets(offsets, scratch_array(offsets[len(sizes)], members.dtype), n_columns)
    job.plan(unfilled, 10, 1, n_threads)
    job.run()
    return job.sets


def take_sets(Sets sets, rows, n_threads):
    """A copy of the sets at these positions."""
    starts = sets.offsets[rows]
    return gather(sets.members, starts, sets.offsets[rows + 1] - starts, sets.n_columns, n_threads)


cdef class Fingerprinting(SetsJob):
    cdef uint64_t* out

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(rows.start, rows.start + rows.count):
            self.out[row] = self.kernels.sum_hashes(
                &self.sets.view, members_of(&self.sets.view, row)
            )
        return OK


def fingerprints(Sets sets, n_threads):
    """A 64-bit hash of each set, which must have no repeats; 0 for an empty one."""
    cdef cnp.ndarray out = np.empty(len(sets), np.uint64)
    cdef Fingerprinting job = Fingerprinting.__new__(Fingerprinting)
    job.out = <uint64_t*>cnp.PyArray_DATA(out)
    job.plan(sets, 10, 0.4, n_threads)
    job.run()
    return out
