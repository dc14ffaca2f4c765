"""Rows as the sets of their non-zero columns, a bit for each."""

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.memory cimport ceil_div
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport *

import numpy as np

cnp.import_array()

cdef enum:
    PIECE = 1024  # columns converted at a time


cdef class BitRows:
    """`words` holds 32 columns an element, typed as float32 so that float kernels can move them.
    `counts` holds each row's members."""


cdef bint holds_bits(Rows rows) noexcept:
    return rows.view.dtype == BIT or rows.view.dtype == BOOL


cdef class PackBits(Job):
    cdef RowView view
    cdef const FloatKernels* floats
    cdef const IntegerKernels* kernels
    cdef uint32_t* words
    cdef double* counts
    cdef Py_ssize_t n_words
    cdef Py_ssize_t task_rows

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef const RowView* view = &self.view
        cdef Span rows = span_of(task, self.task_rows, view.n_rows)
        cdef bint bytewise = view.column_stride == 1 and not view.offsets
        cdef const uint8_t* source
        cdef uint32_t* words
        cdef Py_ssize_t row
        for row in range(rows.start, rows.start + rows.count):
            source = <const uint8_t*>view.values + row * view.row_stride
            words = self.words + row * self.n_words
            if bytewise and view.dtype == BIT:
                self.copy_bits(source, words)
            elif bytewise and (view.dtype == BOOL or view.dtype == UINT8 or view.dtype == INT8):
                self.kernels.pack(source, view.n_columns, words)
            else:
                self.convert(row, words)
            self.counts[row] = self.kernels.count(words, self.n_words)
        return OK

    cdef void copy_bits(self, const uint8_t* source, uint32_t* words) noexcept nogil:
        cdef Py_ssize_t n_bytes = ceil_div(self.view.n_columns, 8)
        if n_bytes:
            words[self.n_words - 1] = 0
            memcpy(words, source, n_bytes)
            (<uint8_t*>words)[n_bytes - 1] &= 0xff << (-self.view.n_columns & 7)

    cdef void convert(self, Py_ssize_t row, uint32_t* words) noexcept nogil:
        cdef double values[PIECE]
        cdef uint8_t flags[PIECE]
        cdef Py_ssize_t piece, k
        cdef Span columns
        for piece in range(ceil_div(self.view.n_columns, PIECE)):
            columns = span_of(piece, PIECE, self.view.n_columns)
            self.floats.gather(&self.view, Span(row, 1), columns, values, 0)
            for k in range(columns.count):
                flags[k] = values[k] != 0
            self.kernels.pack(flags, columns.count, words + columns.start // 32)


cdef BitRows as_bits(Rows rows, object n_threads):
    cdef PackBits job = PackBits.__new__(PackBits)
    cdef BitRows bits = BitRows.__new__(BitRows)
    cdef Py_ssize_t n_rows = rows.view.n_rows, n_columns = rows.view.n_columns
    job.view, job.n_words = rows.view, ceil_div(n_columns, 32)
    job.floats, job.kernels = float_kernels(False), integer_kernels()
    words = np.empty((n_rows, job.n_words), np.float32)
    bits.words, bits.arena = Rows.dense(words), Arena()
    job.words = <uint32_t*>cnp.PyArray_DATA(words)
    job.counts = bits.counts = <double*>bits.arena.take(n_rows * sizeof(double))
    job.task_rows = ceil_div(1 << 18, n_columns + 64)
    job.n_tasks = ceil_div(n_rows, job.task_rows)
    job.n_workers = count_workers(n_threads, n_rows * 10 + 0.05 * rows.values.nbytes)
    job.run()
    return bits
