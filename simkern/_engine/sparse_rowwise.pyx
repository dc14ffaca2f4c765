"""Blocks of many sparse rows against so few others that postings would not repay their making.

The few are expanded, and each of the many is summed along its entries, where they lie. The sums and
their errors are those of overlaps.pyx, but not their roundings.
"""

from libc.math cimport NAN, fabs, sqrt
from libc.stdint cimport int32_t, int64_t

from simkern._engine.blocks cimport Scores
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.lists cimport Column, are_disjoint
from simkern._engine.loader cimport Loader, Row, make_loader, needs_no_scaling
from simkern._engine.metric cimport PLAIN, UNIT
from simkern._engine.overlaps cimport overlap_finish
from simkern._engine.rows cimport get, stored_entries
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport *

cdef enum:
    MOST_FEW = 8
    RUN = 512  # entries that are summed apart; a row of more runs than this is left to the scorer
    LEAST_SHARERS = 3  # in a sample
    BLOCK_ROWS = 256

cdef struct Sums:
    double shared
    double size  # of the sparse row


cdef struct Worker:
    double sums[MOST_FEW * BLOCK_ROWS + MAX_PANEL_ROWS]
    double terms[BLOCK_ROWS + MAX_PANEL_ROWS]


cdef class SparseRowwise(Blocks):
    cdef Rows many
    cdef bint few_in_x
    cdef double* expanded
    cdef double few_terms[MOST_FEW + MAX_PANEL_ROWS]
    cdef Finish finish

    cdef void* new_worker(self) except NULL:
        return self.arena.zeros(sizeof(Worker))

    cdef Status compute(
        self, int worker_index, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef Worker* worker = <Worker*>self.workers[worker_index]
        cdef Span few = x_strip if self.few_in_x else y_block
        cdef Span many = y_block if self.few_in_x else x_strip
        cdef Py_ssize_t i, j, stride = BLOCK_ROWS if self.few_in_x else MAX_PANEL_ROWS
        cdef bint is_empty
        cdef Sums sums
        for i in range(few.count):
            for j in range(many.count):
                sums = sum_row(
                    self.metric.terms.step, &self.many.view, many.start + j,
                    self.expanded + (few.start + i) * self.metric.n_columns,
                )
                worker.sums[i * stride + j if self.few_in_x else j * stride + i] = sums.shared
                is_empty = stored_entries(&self.many.view, many.start + j).count == 0
                worker.terms[j] = as_term(self.metric, sums.size, is_empty)
        scores.block = Block(&worker.sums[0], stride, x_strip.count, y_block.count)
        cdef const double* x_terms = &self.few_terms[few.start]
        cdef const double* y_terms = &worker.terms[0]
        cdef Finish finish = self.finish
        if not self.few_in_x:
            x_terms, y_terms = y_terms, x_terms
        if self.metric.is_dot():
            scores.x_lengths, scores.y_lengths = x_terms, y_terms
        else:
            scores.x_lengths, scores.y_lengths = NULL, NULL
            finish.x_terms, finish.y_terms = x_terms, y_terms
        scores.has_suspects = self.kernels.finish(&finish, &scores.block, &scores.block)
        return OK


cdef inline double as_term(Metric metric, double size, bint is_zero) noexcept nogil:
    """A row's size or, for the cosine, what brings it to length 1."""
    if metric.form == UNIT and not is_zero:
        return 1 / sqrt(size) if needs_no_scaling(size) else NAN
    return size


cdef inline Sums sum_row(
    Step step, const RowView* view, Py_ssize_t row, const double* other
) noexcept nogil:
    cdef Span entries = stored_entries(view, row)
    cdef bint multiplies = step != ABSOLUTE_DIFFERENCE
    cdef Py_ssize_t start, stop = entries.start + entries.count
    cdef Sums part, sums = Sums(0 if entries.count <= RUN * RUN else NAN, 0)
    cdef Span run
    for start from entries.start <= start < stop by RUN:
        run = Span(start, min(<Py_ssize_t>RUN, stop - start))
        if view.long_indices:
            part = sum_entries(multiplies, view, <const int64_t*>view.columns, run, other)
        else:
            part = sum_entries(multiplies, view, <const int32_t*>view.columns, run, other)
        sums = Sums(sums.shared + part.shared, sums.size + part.size)
    return sums


cdef inline Sums sum_entries(
    bint multiplies, const RowView* view, const Column* columns, Span entries, const double* other
) noexcept nogil:
    cdef double x, y, shared = 0, size = 0
    cdef Py_ssize_t k
    for k in range(entries.start, entries.start + entries.count):
        x, y = other[columns[k]], get(view.values, k, view.dtype)
        shared += x * y if multiplies else fabs(x) + fabs(y) - fabs(x - y)
        size += y * y if multiplies else fabs(y)
    return Sums(shared, size)


cdef bint suits_sparse_rowwise(Metric metric, Rows few, Rows many, double most_expanded) noexcept:
    return (
        few.view.n_rows <= MOST_FEW
        and <double>few.view.n_rows * metric.n_columns <= most_expanded
        and many.view.offsets != NULL and many.view.dtype in (FLOAT32, FLOAT64)
        and metric.form in (PLAIN, UNIT) and not metric.terms.weights
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
    )


cdef bint have_many_sharers(Metric metric, Rows x, Rows y, double k) except -1:
    """Whether a sample shows each query to share columns with well over k rows. The others may all
    tie, and these blocks would leave each of them to the scorer."""
    cdef Loader queries = make_loader(metric, x, True), rows = make_loader(metric, y, True)
    cdef Py_ssize_t i, j, n_sharers, stride = <Py_ssize_t>max(2 * k, 61)
    cdef Row query, row
    queries.allocate(&query)
    rows.allocate(&row)
    for i in range(x.view.n_rows):
        queries.load(i, &query)
        n_sharers, j = 0, 0
        while n_sharers < LEAST_SHARERS and j < y.view.n_rows:
            rows.load(j, &row)
            n_sharers, j = n_sharers + (not are_disjoint(&query, &row)), j + stride
        if n_sharers < LEAST_SHARERS:
            return False
    return True


cdef double sparse_rowwise_pair_cost(Rows many) noexcept:
    return 8 + 0.7 * many.mean_entries()


cdef Blocks sparse_rowwise_blocks(Metric metric, Rows x, Rows y, bint few_in_x):
    cdef SparseRowwise self = SparseRowwise.__new__(SparseRowwise)
    cdef Rows few = x if few_in_x else y
    cdef Py_ssize_t i, n_few = few.view.n_rows, width = metric.n_columns
    cdef bint multiplies = metric.terms.step != ABSOLUTE_DIFFERENCE
    cdef Terms terms = Terms(PRODUCT if multiplies else ABSOLUTE_DIFFERENCE, 1, NULL)
    self.bind(metric, x, y)
    cdef const double* zeros = NULL if multiplies else <double*>self.arena.zeros(8 * width)
    cdef const double* row
    cdef double size
    self.many, self.few_in_x, self.kernels = y if few_in_x else x, few_in_x, float_kernels(False)
    self.finish = overlap_finish(metric, x, y, 2 * RUN)
    self.expanded = <double*>self.arena.take(n_few * width * sizeof(double))
    self.kernels.gather(&few.view, Span(0, n_few), Span(0, width), self.expanded, width)
    for i in range(n_few):
        row = self.expanded + i * width
        size = self.kernels.reduce(&terms, row, zeros or row, width, True)
        self.few_terms[i] = as_term(metric, size, size == 0 and few.least > 1e-150)
    self.pair_cost = sparse_rowwise_pair_cost(self.many)
    if few_in_x:
        self.x_block, self.x_strip, self.y_block = n_few, n_few, BLOCK_ROWS
    else:
        self.x_block, self.x_strip = 1024, MOST_FEW * BLOCK_ROWS // MAX_PANEL_ROWS
        self.y_block = MAX_PANEL_ROWS
    return self
