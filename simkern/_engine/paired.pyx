"""The distance of each row of X to the same row of Y."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, sqrt

from simkern._engine.batch_scorer cimport BatchScorer, Bench, make_batch_scorer, suits_batches
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport ceil_div, round_up
from simkern._engine.metric cimport CENTRED_UNIT, PLAIN, UNIT, Metric
from simkern._engine.rows cimport Rows, convert_block, is_column_major, put, span_of
from simkern._engine.scorer cimport Desk, Scorer, make_scorer
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport *

cnp.import_array()

cdef enum:
    MOST_BATCHED_COLUMNS = 48  # wider rows cost more to transpose than to score one by one


cdef class Paired(Job):
    cdef Scorer scorer
    cdef BatchScorer batches  # or None
    cdef void** workers  # a desk for each, or a bench
    cdef char* out
    cdef const FloatKernels* target
    cdef Py_ssize_t task_rows
    cdef bint is_narrow  # whether float32 rows can be summed where they lie

    cdef inline double score_narrow(self, Py_ssize_t i) noexcept nogil:
        """NaN where a sum may have left the range of float32, or the rows are nearly parallel."""
        cdef const RowView* x = &self.scorer.x.rows.view
        cdef const RowView* y = &self.scorer.y.rows.view
        cdef const char* x_row = x.values + i * x.row_stride
        cdef const char* y_row = y.values + i * y.row_stride
        cdef double total = self.sum_narrow(x_row, y_row)
        if self.scorer.metric.is_angular():
            total /= sqrt(self.sum_narrow(x_row, x_row) * self.sum_narrow(y_row, y_row))
            return min(1 - total, 2) if total < 0.9999 else NAN
        return -total if self.scorer.metric.is_dot() else self.scorer.metric.distance(total)

    cdef inline double sum_narrow(self, const char* x, const char* y) noexcept nogil:
        cdef Py_ssize_t n = self.scorer.metric.n_columns
        cdef double total = self.target.reduce(&self.scorer.metric.terms, x, y, n, n > 1024)
        return total if 1e-20 < fabs(total) < INFINITY else NAN

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.scorer.x.rows.view.n_rows)
        cdef Py_ssize_t i, stop = rows.start + rows.count
        cdef Block distances
        cdef double distance
        if self.batches is None:
            for i in range(rows.start, stop):
                distance = self.score_narrow(i) if self.is_narrow else NAN
                if distance != distance:
                    distance = self.scorer.score(<Desk*>self.workers[worker], i, i)
                put(self.out, i, distance, self.target.dtype)
            return OK
        for i from rows.start <= i < stop by self.batches.x_block:
            distances = self.batches.score_pairs(
                <Bench*>self.workers[worker], Span(i, min(self.batches.x_block, stop - i))
            )
            convert_block(&distances, FLOAT64, self.out + i * self.target.itemsize, 0, self.target)
        return OK


cdef bint is_plain_float32(Rows rows) noexcept:
    return rows.view.dtype == FLOAT32 and rows.view.column_stride == 4 and not rows.view.offsets


def fill_paired(Metric metric, Rows x, Rows y, cnp.ndarray out, *, n_threads, bint progress):
    """Write the distances into the contiguous `out`."""
    cdef Paired job = Paired.__new__(Paired)
    cdef int worker
    job.scorer = make_scorer(metric, x, y)
    job.out, job.target = cnp.PyArray_BYTES(out), float_kernels(out.itemsize == 4)
    cdef double pair_cost = job.scorer.pair_cost
    cdef bint turned = is_column_major(x) or is_column_major(y)
    job.is_narrow = (
        out.itemsize == 4 and is_plain_float32(x) and is_plain_float32(y)
        and (metric.form == PLAIN or metric.form == UNIT) and not metric.terms.weights
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and metric.n_columns > MOST_BATCHED_COLUMNS
    )
    if suits_batches(metric, x, y) and metric.form != CENTRED_UNIT and not job.scorer.x.listed and (
        turned or metric.n_columns <= MOST_BATCHED_COLUMNS
    ):
        job.batches, pair_cost = make_batch_scorer(job.scorer, True), 1 + 0.6 * metric.n_columns
    job.task_rows = round_up(1 + <Py_ssize_t>(5e4 / pair_cost), 1 if job.batches is None else 16)
    job.n_tasks = ceil_div(x.view.n_rows, job.task_rows)
    job.n_workers = min(count_workers(n_threads, x.view.n_rows * pair_cost), job.n_tasks)
    job.workers = <void**>job.scorer.arena.take(job.n_workers * sizeof(void*))
    for worker in range(job.n_workers):
        if job.batches is None:
            job.workers[worker] = job.scorer.new_desk()
        else:
            job.workers[worker] = job.batches.new_bench()
    job.run(progress)
