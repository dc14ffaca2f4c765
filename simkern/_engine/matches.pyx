"""Some of a search's neighbours, as a list of pairs."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from simkern._engine.memory cimport ceil_div
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()


cdef struct Pairs:
    int64_t* rows
    int64_t* columns
    double* values


cdef class ListPairs(Job):
    """Counts what each task's rows have chosen or, once `out` is set, lists it."""

    cdef const char* chosen
    cdef Pairs source, out
    cdef Py_ssize_t n_rows, width, rows_per_task
    cdef int64_t* offsets  # for each task

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.rows_per_task, self.n_rows)
        cdef Py_ssize_t row, k, n = 0, width = self.width
        cdef Pairs source = self.source, out = self.out
        if not out.rows:
            for k in range(rows.start * width, (rows.start + rows.count) * width):
                n += self.chosen[k]
            self.offsets[task + 1] = n
            return OK
        n = self.offsets[task]
        for row in range(rows.start, rows.start + rows.count):
            for k in range(row * width, (row + 1) * width):
                if self.chosen[k]:
                    out.rows[n], out.columns[n] = source.rows[row], source.columns[k]
                    out.values[n] = source.values[k]
                    n += 1
        return OK


cdef Pairs pairs_of(cnp.ndarray rows, cnp.ndarray columns, cnp.ndarray values) noexcept:
    return Pairs(
        <int64_t*>cnp.PyArray_DATA(rows), <int64_t*>cnp.PyArray_DATA(columns),
        <double*>cnp.PyArray_DATA(values),
    )


def list_pairs(cnp.ndarray chosen, rows, columns, values, n_threads):
    """``rows.repeat(chosen.sum(axis=1)), columns[chosen], values[chosen]``, in parallel."""
    cdef ListPairs job = ListPairs.__new__(ListPairs)
    chosen, rows, columns, values = map(np.ascontiguousarray, (chosen, rows, columns, values))
    job.chosen, job.source = cnp.PyArray_BYTES(chosen), pairs_of(rows, columns, values)
    job.n_rows, job.width = chosen.shape[0], chosen.shape[1]
    job.rows_per_task = ceil_div(1 << 15, job.width)
    job.n_tasks = ceil_div(job.n_rows, job.rows_per_task)
    job.n_workers = count_workers(n_threads, 3.0 * job.n_rows * job.width)
    offsets = np.zeros(job.n_tasks + 1, np.int64)
    job.offsets = <int64_t*>cnp.PyArray_DATA(offsets)
    job.run()
    n = offsets.cumsum(out=offsets)[job.n_tasks]
    listed = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    job.out = pairs_of(listed[0], listed[1], listed[2])
    job.run()
    return listed
