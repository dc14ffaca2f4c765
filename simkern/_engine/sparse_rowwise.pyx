"""Blocks of many sparse rows against so few others that postings would not repay their making.

The few are expanded, and each of the many is summed along its entries, where they lie. The sums and
their errors are those of overlaps.pyx, but not their roundings.
"""

from libc.math cimport NAN, sqrt

from simkern._engine.blocks cimport Scores
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.lists cimport are_disjoint
from simkern._engine.loader cimport Loader, Row, make_loader, needs_no_scaling
from simkern._engine.metric cimport PLAIN, UNIT
from simkern._engine.overlaps cimport overlap_finish
from simkern._engine.rows cimport stored_entries
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport *

cdef enum:
    MOST_FEW = 32  # beyond which the expanded rows outgrow the caches
    LEAST_SHARERS = 3  # in a sample
    BLOCK_ROWS = MAX_PANEL_ROWS


cdef struct Worker:
    double sums[BLOCK_ROWS * MAX_PANEL_ROWS]
    double turned[MOST_FEW * BLOCK_ROWS]
    double terms[BLOCK_ROWS]


cdef class SparseRowwise(Blocks):
    cdef Rows many
    cdef bint few_in_x
    cdef Block expanded
    cdef double few_terms[MAX_PANEL_ROWS]
    cdef Finish finish

    cdef void* new_worker(self) except NULL:
        return self.arena.zeros(sizeof(Worker))

    cdef Status compute(
        self, int worker_index, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef Worker* worker = <Worker*>self.workers[worker_index]
        cdef Span many = y_block if self.few_in_x else x_strip
        cdef Block sums = Block(
            &worker.sums[0], MAX_PANEL_ROWS, many.count, self.expanded.n_columns
        )
        cdef Py_ssize_t i, j, n_entries
        self.kernels.overlap_expanded(
            self.metric.terms.step, &self.many.view, many.start, &self.expanded, &sums, worker.terms
        )
        for j in range(many.count):
            n_entries = stored_entries(&self.many.view, many.start + j).count
            worker.terms[j] = as_term(self.metric, worker.terms[j], n_entries == 0)
            for i in range(sums.n_columns if n_entries > ENTRY_RUN * ENTRY_RUN else 0):
                worker.sums[j * sums.stride + i] = NAN  # of too many runs, so left to the scorer
        scores.block = sums
        if self.few_in_x:
            scores.block = Block(&worker.turned[0], BLOCK_ROWS, x_strip.count, y_block.count)
            self.kernels.transpose(&sums, worker.turned, BLOCK_ROWS)
            scores.block.values = worker.turned + x_strip.start * BLOCK_ROWS
        cdef const double* x_terms = &self.few_terms[x_strip.start if self.few_in_x else 0]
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


cdef double sparse_rowwise_pair_cost(Rows few, Rows many) except -1:
    cdef double per_entry = 0.8 / max(few.view.n_rows, 1) + 1.0 / float_kernels(False).n_lanes
    return 2 + per_entry * (many.mean_entries() + 8)


cdef Blocks sparse_rowwise_blocks(Metric metric, Rows x, Rows y, bint few_in_x):
    cdef SparseRowwise self = SparseRowwise.__new__(SparseRowwise)
    cdef Rows few = x if few_in_x else y
    cdef Py_ssize_t i, n_few = few.view.n_rows, width = metric.n_columns
    cdef bint multiplies = metric.terms.step != ABSOLUTE_DIFFERENCE
    cdef Terms terms = Terms(PRODUCT if multiplies else ABSOLUTE_DIFFERENCE, 1, NULL)
    self.bind(metric, x, y)
    cdef const double* zeros = NULL if multiplies else <double*>self.arena.zeros(8 * width)
    cdef double* row
    cdef double size
    self.many, self.few_in_x, self.kernels = y if few_in_x else x, few_in_x, float_kernels(False)
    self.sums_every_pair = self.many.longest_row <= ENTRY_RUN * ENTRY_RUN
    self.finish = overlap_finish(metric, x, y, 2 * ENTRY_RUN)
    self.expanded = Block(self.arena.take(8 * n_few * width), n_few, width, n_few)
    row = <double*>(self.arena.take(8 * width) if n_few > 1 else self.expanded.values)
    if n_few > 1:
        self.kernels.gather_columns(
            &few.view, Span(0, n_few), Span(0, width), self.expanded.values, n_few
        )
    for i in range(n_few):
        self.kernels.gather(&few.view, Span(i, 1), Span(0, width), row, 0)
        size = self.kernels.reduce(&terms, row, zeros or row, width, True)
        self.few_terms[i] = as_term(metric, size, size == 0 and few.least > 1e-150)
    self.pair_cost = sparse_rowwise_pair_cost(few, self.many)
    if few_in_x:
        self.x_block, self.x_strip, self.y_block = n_few, n_few, BLOCK_ROWS
    else:
        self.x_block, self.x_strip, self.y_block = 1024, BLOCK_ROWS, MAX_PANEL_ROWS
    return self
