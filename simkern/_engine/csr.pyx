"""The passes that bring sparse input to CSR rows whose columns are valid and in order."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from simkern._engine.memory cimport CACHE_LINE, Arena, ceil_div, round_up
from simkern._engine.rows cimport Rows, span_of, stored_entries
from simkern._engine.sorting cimport Sort, numpy_sort
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport RowView, Span

import numpy as np

cnp.import_array()

cdef enum:
    TASK_ENTRIES = 1 << 14

ctypedef fused Index:
    int32_t
    int64_t

ctypedef fused Key:
    uint32_t
    uint64_t

ctypedef fused Item:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef class RowPass(Job):
    cdef RowView view
    cdef Py_ssize_t task_rows

    cdef int divide(self, Rows rows, double entry_cost, n_threads) except -1:
        cdef double n_entries = rows.mean_entries() + 2
        self.view, self.task_rows = rows.view, 1 + <Py_ssize_t>(TASK_ENTRIES / n_entries)
        self.n_tasks = ceil_div(rows.view.n_rows, self.task_rows)
        self.n_workers = min(
            count_workers(n_threads, entry_cost * n_entries * rows.view.n_rows), self.n_tasks
        )
        return 0


cdef class Check(RowPass):
    cdef bint out_of_range
    cdef bint out_of_order

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.view.n_rows)
        if self.view.long_indices:
            check(self, <const int64_t*>self.view.columns, rows)
        else:
            check(self, <const int32_t*>self.view.columns, rows)
        return OK


cdef void check(Check job, const Index* columns, Span rows) noexcept nogil:
    """In a pass over all the entries, since rows may be too short for loops of their own."""
    cdef const Index* offsets = <const Index*>job.view.offsets + rows.start
    cdef Py_ssize_t row, k, first = offsets[0], stop = offsets[rows.count]
    if first == stop:
        return
    cdef Index least = columns[first], most = least, n_falls = 0
    for k in range(first + 1, stop):
        least, most = min(least, columns[k]), max(most, columns[k])
        n_falls += columns[k] <= columns[k - 1]
    for row in range(1, rows.count):  # a new row may start lower
        k = offsets[row]
        if first < k < offsets[row + 1]:
            n_falls -= columns[k] <= columns[k - 1]
    if least < 0 or most >= job.view.n_columns:
        job.out_of_range = True
    if n_falls:
        job.out_of_order = True


def check_columns(Rows rows, n_threads):
    """Whether every column is in range, and whether those of each row strictly rise."""
    cdef Check job = Check.__new__(Check)
    job.divide(rows, 0.3, n_threads)
    job.run()
    return not job.out_of_range, not job.out_of_order


cdef class Sorting(RowPass):
    """An entry's key is its column, followed by `shift` bits for its place in the row."""

    cdef char* columns
    cdef char* values
    cdef char* keys
    cdef Py_ssize_t key_bytes  # for each worker
    cdef bint long_keys
    cdef int shift
    cdef Sort sort

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span entries, rows = span_of(task, self.task_rows, self.view.n_rows)
        cdef char* keys = self.keys + worker * self.key_bytes
        cdef Py_ssize_t row
        for row in range(rows.start, rows.start + rows.count):
            entries = stored_entries(&self.view, row)
            if self.view.long_indices:
                sort_row(self, entries, <uint64_t*>keys, <int64_t*>self.columns)
            elif self.long_keys:
                sort_row(self, entries, <uint64_t*>keys, <int32_t*>self.columns)
            else:
                sort_row(self, entries, <uint32_t*>keys, <int32_t*>self.columns)
        return OK


cdef inline void sort_row(Sorting job, Span entries, Key* keys, Index* out) noexcept nogil:
    cdef const Index* columns = <const Index*>job.view.columns + entries.start
    cdef Py_ssize_t k, size = job.view.column_stride
    cdef int shift = job.shift
    for k in range(entries.count):
        keys[k] = <Key>columns[k] << shift | <Key>k
    if entries.count > 1:
        job.sort(keys, entries.count, NULL)
    for k in range(entries.count):
        out[entries.start + k] = keys[k] >> shift
    if size == 8:
        move_values(job, entries, keys, <uint64_t*>job.values)
    elif size == 4:
        move_values(job, entries, keys, <uint32_t*>job.values)
    elif size == 2:
        move_values(job, entries, keys, <uint16_t*>job.values)
    else:
        move_values(job, entries, keys, <uint8_t*>job.values)


cdef inline void move_values(Sorting job, Span entries, const Key* keys, Item* out) noexcept nogil:
    cdef const Item* values = <const Item*>job.view.values + entries.start
    cdef Key mask = (<Key>1 << job.shift) - 1
    cdef Py_ssize_t k
    for k in range(entries.count):
        out[entries.start + k] = values[keys[k] & mask]


def sort_columns(Rows rows, n_threads):
    """A copy with each row's entries in order; or the rows themselves, if too wide for a key."""
    cdef Sorting job = Sorting.__new__(Sorting)
    cdef Arena arena = Arena()
    job.shift = int(rows.longest_row).bit_length()
    n_bits = int(rows.view.n_columns).bit_length() + job.shift
    if n_bits > 64:
        return rows
    job.long_keys = n_bits > 32 or rows.view.long_indices
    job.sort = numpy_sort(np.dtype(np.uint64 if job.long_keys else np.uint32))
    job.divide(rows, 3, n_threads)
    job.key_bytes = round_up(8 * rows.longest_row, CACHE_LINE)
    job.keys = <char*>arena.take(job.n_workers * job.key_bytes)
    values, columns = np.empty_like(rows.values), np.empty_like(rows.columns)
    job.values, job.columns = cnp.PyArray_BYTES(values), cnp.PyArray_BYTES(columns)
    job.run()
    return Rows.csr(values, columns, rows.offsets, rows.view.n_columns)


def offsets_of(cnp.ndarray rows, Py_ssize_t n_rows):
    """CSR offsets from the row of each entry, in an array that is sorted and in range."""
    offsets = np.zeros(n_rows + 1, rows.dtype if rows.size < 2**31 else np.int64)
    cdef cnp.ndarray alike = rows.astype(offsets.dtype, copy=False)
    if offsets.itemsize == 8:
        mark_ends(<int64_t*>cnp.PyArray_DATA(alike), rows.size, <int64_t*>cnp.PyArray_DATA(offsets))
    else:
        mark_ends(<int32_t*>cnp.PyArray_DATA(alike), rows.size, <int32_t*>cnp.PyArray_DATA(offsets))
    return offsets if offsets[1:].all() else np.maximum.accumulate(offsets)


cdef void mark_ends(Index* rows, Py_ssize_t n, Index* offsets) noexcept:
    cdef Py_ssize_t k
    for k in range(n):
        offsets[rows[k] + 1] = k + 1
