"""The distance of each row of X to the same row of Y."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isnan, sqrt

from simkern._engine.batch_scorer cimport BatchScorer, Bench, make_batch_scorer, suits_batches
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport ceil_div, round_up
from simkern._engine.metric cimport CENTRED_UNIT, PLAIN, UNIT, Metric
from simkern._engine.rows cimport Rows, convert_block, get, is_column_major, put, span_of
from simkern._engine.scorer cimport Desk, Scorer, make_scorer
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport *

cnp.import_array()

cdef enum:
    MOST_BATCHED_COLUMNS = 48  # wider rows cost more to transpose than to score one by one
    PLAIN_SUM_COLUMNS = 1024  # up to which even a float32 cosine needs no compensation


cdef class Paired(Job):
    cdef char* out
    cdef const FloatKernels* target
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t task_rows

    cdef int divide(self, cnp.ndarray out, double pair_cost, int multiple, n_threads) except -1:
        self.out, self.target = cnp.PyArray_BYTES(out), float_kernels(out.itemsize == 4)
        self.n_rows = out.shape[0]
        self.task_rows = round_up(1 + <Py_ssize_t>(5e4 / pair_cost), multiple)
        self.n_tasks = ceil_div(self.n_rows, self.task_rows)
        self.n_workers = min(count_workers(n_threads, self.n_rows * pair_cost), self.n_tasks)
        return 0


cdef class InPlace(Paired):
    """Sums rows where they lie, in their own precision. They need no survey, since a value that is
    not finite leaves a sum that is not. Such a pair is a suspect, as is one that is too close."""

    cdef Metric metric
    cdef RowView x
    cdef RowView y
    cdef double least_sum  # in which no underflow can matter
    cdef bint has_suspects

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.n_rows)
        cdef Py_ssize_t i
        cdef double distance
        for i in range(rows.start, rows.start + rows.count):
            distance = self.distance(
                self.x.values + i * self.x.row_stride, self.y.values + i * self.y.row_stride
            )
            if isnan(distance) and not self.has_suspects:
                self.has_suspects = True
            put(self.out, i, distance, self.target.dtype)
        return OK

    cdef inline double distance(self, const char* x, const char* y) noexcept nogil:
        cdef double total = self.sum(x, y)
        if self.metric.is_angular():
            total /= sqrt(self.sum(x, x)) * sqrt(self.sum(y, y))
            return min(1 - total, 2) if total < 0.9999 else NAN
        return self.metric.distance(self.metric.finish.scale * total)

    cdef inline double sum(self, const char* x, const char* y) noexcept nogil:
        cdef Py_ssize_t n = self.metric.n_columns
        cdef double total = self.target.reduce(&self.metric.terms, x, y, n, n > PLAIN_SUM_COLUMNS)
        return total if self.least_sum < fabs(total) < INFINITY else NAN


cdef class Scored(Paired):
    cdef Scorer scorer
    cdef BatchScorer batches  # or None
    cdef void** workers  # a desk for each, or a bench
    cdef bint only_suspects

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.n_rows)
        cdef Py_ssize_t i, stop = rows.start + rows.count
        cdef Dtype dtype = self.target.dtype
        cdef Block distances
        if self.batches is None:
            for i in range(rows.start, stop):
                if not self.only_suspects or isnan(get(self.out, i, dtype)):
                    put(self.out, i, self.scorer.score(<Desk*>self.workers[worker], i, i), dtype)
            return OK
        for i from rows.start <= i < stop by self.batches.x_block:
            distances = self.batches.score_pairs(
                <Bench*>self.workers[worker], Span(i, min(self.batches.x_block, stop - i))
            )
            convert_block(&distances, FLOAT64, self.out + i * self.target.itemsize, 0, self.target)
        return OK


cdef bint lies_as(Rows rows, const FloatKernels* target) noexcept:
    cdef const RowView* view = &rows.view
    return view.dtype == target.dtype and view.column_stride == target.itemsize and not view.offsets


cdef bint suits_in_place(Metric metric, Rows x, Rows y, const FloatKernels* target) noexcept:
    return (
        lies_as(x, target) and lies_as(y, target)
        and (metric.form == PLAIN or metric.form == UNIT) and not metric.terms.weights
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and metric.n_columns >= (16 if metric.form == UNIT else 6)
    )


cdef bint prefers_batches(Scorer scorer) noexcept:
    cdef Rows x = scorer.x.rows, y = scorer.y.rows
    return (
        suits_batches(scorer.metric, x, y)
        and not (scorer.metric.form == CENTRED_UNIT or scorer.x.listed)
        and (x.view.n_columns <= MOST_BATCHED_COLUMNS or is_column_major(x) or is_column_major(y))
    )


def fill_paired(
    Metric metric, Rows x, Rows y, cnp.ndarray out, check_values, *, n_threads, bint progress
):
    """Write the distances into the contiguous `out`. The rows are yet to be surveyed: a call of
    `check_values` must do that, and raise if any value is not finite."""
    cdef InPlace quick = InPlace.__new__(InPlace)
    cdef Scored job = Scored.__new__(Scored)
    cdef int worker
    if suits_in_place(metric, x, y, float_kernels(out.itemsize == 4)):
        quick.metric, quick.x, quick.y = metric, x.view, y.view
        quick.least_sum = 1e-20 if out.itemsize == 4 else 1e-250
        quick.divide(out, 8 + 0.2 * metric.n_columns, 1, n_threads)
        quick.run(progress)
        if not quick.has_suspects:
            return
        job.only_suspects, progress = True, False

    check_values()
    job.scorer = make_scorer(metric, x, y)
    if not job.only_suspects and prefers_batches(job.scorer):
        job.batches = make_batch_scorer(job.scorer, True)
        job.divide(out, 1 + 0.6 * metric.n_columns, job.batches.x_block, n_threads)
    else:
        job.divide(out, job.scorer.pair_cost, 1, n_threads)
    job.workers = <void**>job.scorer.arena.take(job.n_workers * sizeof(void*))
    for worker in range(job.n_workers):
        if job.batches is None:
            job.workers[worker] = job.scorer.new_desk()
        else:
            job.workers[worker] = job.batches.new_bench()
    job.run(progress)
