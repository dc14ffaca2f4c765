"""The passes that bring sparse input to CSR rows whose columns are valid and in order."""

cimport numpy as cnp
from libc.stdint cimport (
    INT32_MAX, INT64_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

from simkern._engine.memory cimport CACHE_LINE, Arena, ceil_div, round_up
from simkern._engine.rows cimport Rows, span_of, stored_entries
from simkern._engine.sets cimport set_kernels
from simkern._engine.sorting cimport Sort, numpy_sort
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.set_tables cimport SetKernels, SetView, members_of_all
from simkern._kernels.tables cimport RowView, Span, csr_offset

import numpy as np

cnp.import_array()

cdef enum:
    TASK_ENTRIES = 1 << 14
    CHECKED_ROWS = 256  # at a time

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
    cdef const SetKernels* kernels
    cdef bint out_of_range
    cdef bint out_of_order

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.view.n_rows)
        cdef Py_ssize_t start, stop = rows.start + rows.count
        for start from rows.start <= start < stop by CHECKED_ROWS:
            self.check(Span(start, min(<Py_ssize_t>CHECKED_ROWS, stop - start)))
        return OK

    cdef void check(self, Span rows) noexcept nogil:
        """As sets, whose members are unsigned, so that a negative column is too large."""
        cdef int64_t offsets[CHECKED_ROWS + 1]
        cdef SetView sets = SetView(&offsets[0], self.view.columns, self.view.long_indices, 0)
        cdef Py_ssize_t i, size = 8 if sets.wide else 4
        cdef int64_t last = min(self.view.n_columns - 1, INT64_MAX if sets.wide else INT32_MAX)
        for i in range(rows.count + 1):
            offsets[i] = csr_offset(&self.view, rows.start + i)
        cdef Span entries = members_of_all(&sets, Span(0, rows.count))
        if entries.count and (last < 0 or not self.kernels.within(
            <const char*>sets.members + entries.start * size, entries.count, size, 0, last
        )):
            self.out_of_range = True
        if not self.kernels.rising(&sets, Span(0, rows.count)):
            self.out_of_order = True


def check_columns(Rows rows, n_threads):
    """Whether every column is in range, and whether those of each row strictly rise."""
    cdef Check job = Check.__new__(Check)
    job.kernels = set_kernels()
    job.divide(rows, 0.2, n_threads)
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
