"""The exact scorer's distances, to the bit, for blocks of narrow rows.

With a row of X in each lane of a vector, a pair costs its arithmetic and nothing else. Batches take
only rows whose sums are sure to stay in range; the scorer itself takes any.
"""

from libc.math cimport INFINITY

from simkern._engine.loader cimport make_loader
from simkern._engine.memory cimport clamp, round_up
from simkern._engine.metric cimport CENTRED_UNIT, PLAIN
from simkern._engine.packer cimport make_packer
from simkern._engine.rows cimport is_column_major
from simkern._kernels.tables cimport *

cdef enum:
    MOST_COLUMNS = 512  # beyond which a vector of rows outgrows the L1 cache
    BLOCK_BYTES = 384 << 10  # of each side, for the L2 cache
    PAIRED_BYTES = 12 << 10  # for the L1 cache


cdef bint suits_batches(Metric metric, Rows x, Rows y) noexcept:
    cdef Step step = metric.terms.step
    return (
        (metric.form == PLAIN or metric.is_angular())
        and step != REAL_POWER
        and metric.n_columns > 0 and not metric.needs_compensation()
        and (not metric.terms.weights or step in (SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE))
        and not metric.needs_exact_integers(x, y)
        and metric.stays_in_range(x, y)
    )


cdef double narrow_pair_cost(Scorer scorer) noexcept:
    """Rough nanoseconds, with a pair's share of the loading and of the lanes left empty."""
    cdef Metric metric = scorer.metric
    cdef Formula formula = metric.finish.formula
    cdef Py_ssize_t width = metric.n_columns, n_lanes = scorer.kernels.n_lanes
    cdef Py_ssize_t n_x = max(scorer.x.rows.view.n_rows, 1), n_y = scorer.y.rows.view.n_rows
    if width > MOST_COLUMNS:
        return INFINITY
    cdef double column = 0.35 if metric.terms.step == PRODUCT else 1.5 if formula == POWER else 0.6
    cdef double finish = 9 if formula == ANGULAR else 8 if formula == SQUARE_ROOT else 2
    cdef double summing = 15 * (formula == POWER) + 4 * (metric.form == CENTRED_UNIT) + (
        (finish + column * width) / max(n_lanes, 2)
    )
    cdef double loading = 0.5 * scorer.pair_cost if not scorer.x.listed else 8 + 0.3 * width
    return summing * round_up(n_x, n_lanes) / n_x + 0.8 * width / max(n_y, 1) + (
        (loading + 0.15 * width) / (n_x if n_y <= MOST_ROWS else min(n_x, block_rows(width)))
    )


cdef inline Py_ssize_t block_rows(Py_ssize_t width) noexcept:
    return min(BLOCK_BYTES // (8 * width), <Py_ssize_t>MOST_ROWS)


cdef BatchScorer make_batch_scorer(Scorer scorer, bint paired):
    """There is none for the correlation of paired rows."""
    cdef BatchScorer self = BatchScorer.__new__(BatchScorer)
    cdef Py_ssize_t width = scorer.metric.n_columns, n_lanes = scorer.kernels.n_lanes
    cdef Py_ssize_t n_rows = block_rows(width)
    if paired and not is_column_major(scorer.y.rows):  # whose columns are best read in long runs
        n_rows = PAIRED_BYTES // (8 * width)
    self.metric, self.x, self.y = scorer.metric, scorer.x.rows, scorer.y.rows
    self.kernels, self.arena = scorer.kernels, Arena.__new__(Arena)
    self.has_sizes = self.metric.is_angular() or scorer.seeks_apart
    if self.has_sizes:
        self.zeros = <double*>self.arena.zeros(max(width, <Py_ssize_t>MOST_ROWS) * sizeof(double))
    self.x_block = clamp(n_rows // n_lanes * n_lanes, n_lanes, MOST_ROWS)
    self.y_block = min(clamp(n_rows // 4 * 4, 4, MOST_ROWS), self.y.view.n_rows)
    if not paired:
        if self.y.view.n_rows <= MOST_ROWS:  # a worker then loads it only once
            self.y_block = self.y.view.n_rows
        self.y_packer = make_packer(self.y, self.kernels, width)
    if self.metric.form == CENTRED_UNIT:
        self.x_loader = make_loader(self.metric, self.x, False)
        self.y_loader = make_loader(self.metric, self.y, False)
        self.y_packer.in_place = False  # so that it has room for the centred rows
    return self


cdef class BatchScorer:
    """A consumer may lower `x_block` before it asks for a bench."""

    cdef Bench* new_bench(self) except NULL:
        cdef Bench* bench = <Bench*>self.arena.zeros(sizeof(Bench))
        cdef Batch* batch = &bench.batch
        cdef Py_ssize_t width = self.metric.n_columns, n_lanes = self.kernels.n_lanes
        # An odd number of vectors spreads the columns over the cache's sets.
        cdef Py_ssize_t stride = round_up(self.x_block, n_lanes) | n_lanes
        batch.terms = self.metric.terms
        batch.x = Block(self.arena.zeros(width * stride * sizeof(double)), stride, width, 0)
        batch.paired = self.y_packer is None
        if batch.paired:
            batch.y = Block(self.arena.zeros(width * stride * sizeof(double)), stride, width, 0)
        else:
            bench.y_packing = self.y_packer.new_packing(self.y_block, self.y_block)
        if self.has_sizes:
            batch.x_sizes = self.arena.take(stride * sizeof(double))
            batch.y_sizes = self.arena.take(max(stride, self.y_block) * sizeof(double))
        if self.x_loader is not None:
            self.x_loader.allocate(&bench.x_row)
            self.y_loader.allocate(&bench.y_row)
            batch.x_totals = self.arena.zeros(stride * sizeof(double))
            batch.y_totals = self.arena.take(self.y_block * sizeof(double))
        bench.distances = <double*>self.arena.take(max(stride, self.y_block * n_lanes) * 8)
        return bench

    cdef void take(self, Bench* bench, Span x_rows, Span y_rows) noexcept nogil:
        """Up to a block of each side, of which one that is there already costs nothing."""
        cdef Batch* batch = &bench.batch
        cdef Py_ssize_t j, width = self.metric.n_columns
        cdef const double* row
        if x_rows.start != bench.x_rows.start or x_rows.count != bench.x_rows.count:
            bench.x_rows = x_rows
            if self.x_loader is None:
                fill_lanes(self, self.x, x_rows, &batch.x, batch.x_sizes)
            else:
                batch.x.n_columns = x_rows.count
                load_centred(
                    self.x_loader, &bench.x_row, x_rows, <double*>batch.x.values, 1, batch.x.stride,
                    <double*>batch.x_sizes, <double*>batch.x_totals,
                )
        if not self.y_packer.take(bench.y_packing, y_rows):
            return
        if self.y_loader is not None:
            batch.y = Block(bench.y_packing.storage, self.y_packer.stride, y_rows.count, width)
            load_centred(
                self.y_loader, &bench.y_row, y_rows, <double*>batch.y.values, batch.y.stride, 1,
                <double*>batch.y_sizes, <double*>batch.y_totals,
            )
            return
        batch.y = self.y_packer.convert(bench.y_packing, y_rows, Span(0, width))
        for j in range(y_rows.count if self.has_sizes else 0):
            row = <const double*>batch.y.values + j * batch.y.stride
            (<double*>batch.y_sizes)[j] = self.kernels.reduce(
                &batch.terms, row, row if self.metric.is_angular() else self.zeros, width, False
            )

    cdef Block score_vector(self, Bench* bench, Py_ssize_t first) noexcept nogil:
        """A vector of distances for each row of Y, to the rows of X's block from `first` on."""
        cdef Batch batch = bench.batch
        batch.x.values = <double*>batch.x.values + first
        batch.x.n_columns = min(batch.x.n_columns - first, self.kernels.n_lanes)
        if self.has_sizes:
            batch.x_sizes = <double*>batch.x_sizes + first
        if batch.x_totals:
            batch.x_totals = <double*>batch.x_totals + first
        cdef Block out = Block(
            bench.distances, self.kernels.n_lanes, batch.y.n_rows, batch.x.n_columns
        )
        self.kernels.reduce_lanes(&batch, &out)
        self.finish(Block(out.values, 0, 1, out.n_rows * out.stride))
        return out

    cdef Block score_pairs(self, Bench* bench, Span rows) noexcept nogil:
        """One row of distances, from these rows of X to the same of Y."""
        cdef Batch* batch = &bench.batch
        cdef Block out = Block(bench.distances, 0, 1, rows.count)
        fill_lanes(self, self.x, rows, &batch.x, batch.x_sizes)
        fill_lanes(self, self.y, rows, &batch.y, batch.y_sizes)
        self.kernels.reduce_lanes(batch, &out)
        self.finish(out)
        return out

    cdef void finish(self, Block row) noexcept nogil:
        cdef const Finish* how = &self.metric.finish
        cdef double* totals = <double*>row.values
        cdef Py_ssize_t k
        if how.formula == POWER:  # for which the kernels have a faster rounding of their own
            for k in range(row.n_columns):
                totals[k] = self.metric.distance(totals[k])
        elif how.formula != ANGULAR and (how.formula != IDENTITY or how.scale != 1):
            self.kernels.finish(how, &row, &row)


cdef void fill_lanes(
    BatchScorer self, Rows rows, Span span, Block* lanes, const void* sizes
) noexcept nogil:
    """A row's size is its total against itself for the cosine, and else against zeros."""
    cdef Batch own
    cdef Block out = Block(<void*>sizes, 0, 1, span.count)
    lanes.n_columns = span.count
    self.kernels.gather_columns(&rows.view, span, Span(0, lanes.n_rows), lanes.values, lanes.stride)
    if sizes:
        own = Batch(self.metric.terms, True, lanes[0], lanes[0], NULL, NULL, NULL, NULL)
        if not self.metric.is_angular():
            own.y.values, own.y.stride = <void*>self.zeros, 0
        self.kernels.reduce_lanes(&own, &out)


cdef void load_centred(
    Loader loader, Row* row, Span rows, double* out, Py_ssize_t down, Py_ssize_t across,
    double* squared_lengths, double* totals,
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(rows.count):
        loader.load(rows.start + i, row)
        squared_lengths[i], totals[i] = row.squared_length, row.total
        for k in range(row.count):
            out[i * down + k * across] = row.values[k]
