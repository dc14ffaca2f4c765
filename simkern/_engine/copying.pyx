"""Copying large arrays on many threads, which also share the faults of the new pages."""

cimport numpy as cnp
from libc.string cimport memcpy

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport Arena, ceil_div, round_up
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport FLOAT64, MAX_PANEL_ROWS, FloatKernels, RowView, Span

import numpy as np

cnp.import_array()

cdef enum:
    BYTES_PER_TASK = 1 << 21  # a huge page


cdef struct Piece:
    char* target
    const char* source
    Py_ssize_t n_bytes


cdef class Copying(Job):
    cdef Piece* pieces

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        memcpy(self.pieces[task].target, self.pieces[task].source, self.pieces[task].n_bytes)
        return OK


def concatenated(parts, n_threads):
    """As `numpy.concatenate` of 1-D arrays of numbers, but one alone is not copied."""
    if len(parts) == 1:
        return parts[0]
    dtype = np.result_type(*{array.dtype for array in parts})
    parts = [np.ascontiguousarray(array, dtype) for array in parts]
    cdef cnp.ndarray out = np.empty(sum(map(len, parts)), dtype), part
    cdef char* target = cnp.PyArray_BYTES(out)
    cdef Py_ssize_t n_bytes = cnp.PyArray_NBYTES(out), size, start
    cdef Copying job = Copying.__new__(Copying)
    cdef Arena arena = Arena()
    job.n_workers = count_workers(n_threads, 0.05 * n_bytes)
    size = min(BYTES_PER_TASK, n_bytes // (4 * job.n_workers) + 1)
    job.pieces = <Piece*>arena.take((ceil_div(n_bytes, size) + len(parts)) * sizeof(Piece))
    for part in parts:
        n_bytes = cnp.PyArray_NBYTES(part)
        for start from 0 <= start < n_bytes by size:
            job.pieces[job.n_tasks] = Piece(
                target + start, cnp.PyArray_BYTES(part) + start, min(size, n_bytes - start)
            )
            job.n_tasks += 1
        target += n_bytes
    job.run()
    return out


cdef class CopyingRows(Job):
    cdef RowView view
    cdef const FloatKernels* kernels
    cdef char* out
    cdef Py_ssize_t task_rows

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.view.n_rows)
        cdef Py_ssize_t width = self.view.n_columns
        cdef char* out = self.out + rows.start * width * self.kernels.itemsize
        self.kernels.gather(&self.view, rows, Span(0, width), out, width)
        return OK


def row_major_copy(values, n_threads):
    """As `values.copy()`, which is several times slower on a matrix in Fortran order."""
    if values.nbytes < BYTES_PER_TASK or not (
        values.ndim == 2 and values.dtype.kind in "fiu" and values.itemsize in (4, 8)
        and values.flags.aligned
    ):
        return values.copy()
    cdef CopyingRows job = CopyingRows.__new__(CopyingRows)
    cdef Rows floats = Rows.dense(values.view(f"f{values.itemsize}"))  # which are only moved
    out = np.empty(values.shape, values.dtype)
    job.view, job.kernels = floats.view, float_kernels(values.itemsize == 4)
    job.out = cnp.PyArray_BYTES(out)
    job.task_rows = round_up(ceil_div(BYTES_PER_TASK, out.strides[0]), MAX_PANEL_ROWS)
    job.n_tasks = ceil_div(len(values), job.task_rows)
    job.n_workers = count_workers(n_threads, 0.1 * values.nbytes)
    job.run()
    return out


cdef Rows as_floats(Rows rows):
    """A few surveyed rows, in C order and the narrower precision that holds them."""
    cdef Py_ssize_t n_rows = rows.view.n_rows, width = rows.view.n_columns
    cdef bint single = rows.is_single or (rows.view.dtype != FLOAT64 and rows.most <= 2.0**24)
    cdef Rows floats = Rows.dense(np.empty((n_rows, width), np.float32 if single else np.float64))
    float_kernels(single).gather(
        &rows.view, Span(0, n_rows), Span(0, width), <void*>floats.view.values, width
    )
    floats.least, floats.most, floats.whole = rows.least, rows.most, rows.whole
    return floats
