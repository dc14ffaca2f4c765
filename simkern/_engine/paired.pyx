"""The distance of each row of X to the same row of Y."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, isnan, sqrt
from libc.stdint cimport int32_t

from simkern._engine.batch_scorer cimport BatchScorer, Bench, make_batch_scorer, suits_batches
from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.loader cimport make_loader
from simkern._engine.memory cimport ceil_div, clamp, round_up
from simkern._engine.metric cimport CENTRED_UNIT, PLAIN, UNIT, Metric
from simkern._engine.packer cimport Packer, Packing, make_packer
from simkern._engine.rows cimport Rows, convert_block, get, is_column_major, put, span_of
from simkern._engine.scorer cimport Desk, Scorer, make_scorer
from simkern._engine.screen cimport distance_of_counts
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._engine.words cimport as_bits, compares_bits, count_scale
from simkern._kernels.tables cimport *

cnp.import_array()

cdef enum:
    MOST_BATCHED_COLUMNS = 48  # wider rows cost more to transpose than to score one by one
    MOST_BATCHED_RUNS = 512  # of column-major floats; more leave too few rows to a batch
    MOST_EXPANDED_COLUMNS = 256  # of two sparse rows
    COUNTED_ROWS = 256  # at a time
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


cdef class Unsurveyed(Paired):
    """Sums rows of floats in the precision of the result. They need no survey, since a value that
    is not finite leaves a sum that is not. Such a pair is a suspect, as is one too close."""

    cdef Metric metric
    cdef Packer x
    cdef Packer y
    cdef Packing** packings  # two for each worker
    cdef Py_ssize_t block_rows
    cdef double least_sum  # in which no underflow can matter
    cdef bint compensated
    cdef bint has_suspects

    cdef int plan(self, Metric metric, Rows x, Rows y, cnp.ndarray out, n_threads) except -1:
        cdef Py_ssize_t worker, width = metric.n_columns
        cdef bint single = out.itemsize == 4
        self.metric, self.least_sum = metric, 1e-20 if single else 1e-250
        self.compensated = metric.needs_compensation() or (single and width > PLAIN_SUM_COLUMNS)
        self.block_rows = clamp(2048 // width, 1, 64)
        if is_column_major(x) or is_column_major(y):  # whose columns are best read in long runs
            self.block_rows = clamp(min((1 << 19) // width, out.shape[0] // 4), 1, 64)
        self.divide(out, 8 + 0.2 * width, self.block_rows, n_threads)
        self.x, self.y = make_packer(x, self.target, width), make_packer(y, self.target, width)
        if metric.form == CENTRED_UNIT:
            self.x.normalise(make_loader(metric, x, False))
            self.y.normalise(make_loader(metric, y, False))
        self.packings = <Packing**>self.x.arena.take(2 * self.n_workers * sizeof(Packing*))
        for worker in range(self.n_workers):
            self.packings[2 * worker] = self.x.new_packing(self.block_rows, self.block_rows)
            self.packings[2 * worker + 1] = self.y.new_packing(self.block_rows, self.block_rows)
        return 0

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.n_rows)
        cdef Span some, columns = Span(0, self.metric.n_columns)
        cdef Py_ssize_t i, start, size = self.target.itemsize
        cdef double distance
        cdef Block x, y
        for start from 0 <= start < rows.count by self.block_rows:
            some = Span(rows.start + start, min(self.block_rows, rows.count - start))
            self.x.take(self.packings[2 * worker], some)
            self.y.take(self.packings[2 * worker + 1], some)
            x = self.x.convert(self.packings[2 * worker], some, columns)
            y = self.y.convert(self.packings[2 * worker + 1], some, columns)
            for i in range(some.count):
                distance = self.distance(
                    <char*>x.values + i * x.stride * size, <char*>y.values + i * y.stride * size
                )
                if isnan(distance) and not self.has_suspects:
                    self.has_suspects = True
                put(self.out, some.start + i, distance, self.target.dtype)
        return OK

    cdef inline double distance(self, const char* x, const char* y) noexcept nogil:
        cdef double total = self.sum(x, y)
        if self.metric.form == UNIT:
            total /= sqrt(self.sum(x, x)) * sqrt(self.sum(y, y))
        if self.metric.is_angular():
            return min(1 - total, 2) if total < 0.9999 else NAN
        return self.metric.distance(self.metric.finish.scale * total)

    cdef inline double sum(self, const char* x, const char* y) noexcept nogil:
        cdef Py_ssize_t n = self.metric.n_columns
        cdef double total = self.target.reduce(&self.metric.terms, x, y, n, self.compensated)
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


cdef class Counted(Paired):
    cdef Metric metric
    cdef const IntegerKernels* kernels
    cdef Rows x
    cdef Rows y

    cdef int plan(self, Metric metric, Rows x, Rows y, cnp.ndarray out, n_threads) except -1:
        self.metric, self.kernels = metric, integer_kernels()
        self.x, self.y = as_packed(x, n_threads), as_packed(y, n_threads)
        return self.divide(out, 3 + metric.n_columns / 256.0, COUNTED_ROWS, n_threads)

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span some, rows = span_of(task, self.task_rows, self.n_rows)
        cdef int32_t common[COUNTED_ROWS]
        cdef int32_t x_sizes[COUNTED_ROWS]
        cdef int32_t y_sizes[COUNTED_ROWS]
        cdef double sizes, distance, scale = -count_scale(self.metric)
        cdef Py_ssize_t i, start, stop = rows.start + rows.count
        for start from rows.start <= start < stop by COUNTED_ROWS:
            some = Span(start, min(<Py_ssize_t>COUNTED_ROWS, stop - start))
            self.count(&self.x.view, &self.y.view, some, common, y_sizes)
            self.count(&self.y.view, &self.x.view, some, common, x_sizes)
            for i in range(some.count):
                sizes = x_sizes[i] + y_sizes[i]
                distance = distance_of_counts(self.metric, sizes, scale * common[i])
                put(self.out, start + i, distance, self.target.dtype)
        return OK

    cdef inline void count(
        self, const RowView* x, const RowView* y, Span rows, int32_t* common, int32_t* y_sizes
    ) noexcept nogil:
        cdef const char* first = x.values + rows.start * x.row_stride
        self.kernels.count_common(first, x.row_stride, y, rows, common, y_sizes)


cdef Rows as_packed(Rows rows, n_threads):
    if rows.view.dtype == BIT and rows.view.column_stride == 1:
        return rows
    return Rows.bits(as_bits(rows, n_threads).rows.values.view("u1"), rows.view.n_columns)


cdef bint holds_floats(Rows rows, Dtype widest) noexcept:
    return FLOAT16 <= rows.view.dtype <= widest and (
        rows.view.n_columns > MOST_BATCHED_RUNS or not is_column_major(rows)
    )


cdef bint suits_expanding(Metric metric, Rows x, Rows y) noexcept:
    """Not by the number of entries, or a pair's bits would depend on the others. Products of sparse
    rows are often zero, which would make them suspects."""
    return metric.is_norm() and (
        metric.n_columns <= MOST_EXPANDED_COLUMNS or not (x.view.offsets and y.view.offsets)
    )


cdef bint needs_no_survey(Metric metric, Rows x, Rows y, Dtype result) noexcept:
    return (
        holds_floats(x, result) and holds_floats(y, result)
        and (not (x.view.offsets or y.view.offsets) or suits_expanding(metric, x, y))
        and (metric.form == PLAIN or metric.is_angular()) and not metric.terms.weights
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and metric.n_columns >= (16 if metric.form == UNIT else 6)
        and not (metric.form == CENTRED_UNIT and metric.n_columns > PLAIN_SUM_COLUMNS)
    )


cdef bint prefers_batches(Scorer scorer) noexcept:
    cdef Rows x = scorer.x.rows, y = scorer.y.rows
    return (
        suits_batches(scorer.metric, x, y)
        and not (scorer.metric.form == CENTRED_UNIT or scorer.x.listed)
        and not (scorer.adds_sizes and scorer.x.compensated)
        and (x.view.n_columns <= MOST_BATCHED_COLUMNS or is_column_major(x) or is_column_major(y))
    )


def fill_paired(
    Metric metric, Rows x, Rows y, cnp.ndarray out, check_values, *, n_threads, bint progress
):
    """Write the distances into the contiguous `out`. The rows are yet to be surveyed:
    `check_values` must do that, and raise if any value is not finite."""
    cdef Unsurveyed quick = Unsurveyed.__new__(Unsurveyed)
    cdef Counted counted = Counted.__new__(Counted)
    cdef Scored job = Scored.__new__(Scored)
    cdef int worker
    if needs_no_survey(metric, x, y, FLOAT32 if out.itemsize == 4 else FLOAT64):
        quick.plan(metric, x, y, out, n_threads)
        quick.run(progress)
        if not quick.has_suspects:
            return
        job.only_suspects, progress = True, False

    check_values(x, "X", n_threads)
    check_values(y, "Y", n_threads)
    if compares_bits(metric, x, y) and (
        metric.n_columns <= 32 * (min(x.mean_entries(), y.mean_entries()) + 2)
    ):
        counted.plan(metric, x, y, out, n_threads)
        counted.run(progress)
        return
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
