"""The exact scorer's distances, to the bit, for blocks of wide rows.

Rows are converted a stretch of columns at a time, so that they stay in the cache at any width, and
each pair carries its running sums from one stretch to the next. The smaller block is *held*, and
the rows of the other are *streamed* past it, a few at a time.
"""

from libc.math cimport NAN, isnan
from libc.stdint cimport UINT64_MAX, uint64_t

from simkern._engine.batch_scorer cimport Bench, make_batch_scorer, narrow_pair_cost
from simkern._engine.loader cimport Loader, Row, make_loader
from simkern._engine.memory cimport CACHE_LINE, Arena, ceil_div, clamp, round_up
from simkern._engine.metric cimport CENTRED_UNIT, UNIT, Metric
from simkern._engine.rows cimport Rows, is_column_major
from simkern._engine.scorer cimport Desk, angular
from simkern._kernels.tables cimport *

cdef enum:
    SIDE_ROWS = 64  # of either side, so that each has a bit of a word
    MOST_COLUMNS = 512  # in a stretch, of which STRETCH_ROWS stay in the L1 cache
    PAIR_BYTES = SCORE_LANES * 8

cdef Terms PRODUCTS = Terms(PRODUCT, 1, NULL)
cdef Block NO_BLOCK = Block(NULL, 0, 0, 0)


cdef struct Side:
    const RowView* view
    Span rows
    bint is_new  # since the last block of distances
    Py_ssize_t n_converted  # rows at a time
    Block converted
    double* storage  # NULL if the rows are read in place
    char* running  # of the squared lengths
    double sizes[SIDE_ROWS]  # squared lengths, or own totals
    # For correlation:
    double totals[SIDE_ROWS]
    Affine shifts[SIDE_ROWS]
    Row row


cdef struct Worker:
    Bench bench
    Side x
    Side y
    Side* held
    Side* streamed
    char* running
    double* totals  # a row for each streamed row
    Desk* desk
    # Sets of held rows:
    uint64_t apart[SIDE_ROWS]  # that share no column with each streamed row
    uint64_t filled[MOST_COLUMNS]  # that are not zero in each column of the stretch
    Py_ssize_t n_filled  # columns, as far as it has been needed


cdef class WideScorer(BatchScorer):
    cdef Scorer scorer
    cdef Py_ssize_t depth  # of a stretch

    cdef Bench* new_bench(self) except NULL:
        cdef Worker* worker = <Worker*>self.arena.zeros(sizeof(Worker))
        cdef Py_ssize_t n_held = min(self.x_block, self.y_block)
        cdef Py_ssize_t n_streamed = round_up(max(self.x_block, self.y_block), STRETCH_ROWS)
        cdef bint holds_x = n_held == self.x_block
        worker.held = &worker.x if holds_x else &worker.y
        worker.streamed = &worker.y if holds_x else &worker.x
        worker.held.n_converted, worker.streamed.n_converted = n_held, STRETCH_ROWS
        if is_column_major(self.y if holds_x else self.x):
            worker.streamed.n_converted = n_streamed
        allocate(self, &worker.x, self.x, self.x_loader, self.y_block)
        allocate(self, &worker.y, self.y, self.y_loader, self.x_block)
        worker.running = <char*>self.arena.take(n_held * n_streamed * PAIR_BYTES)
        worker.totals = <double*>self.arena.take(n_streamed * SIDE_ROWS * sizeof(double))
        worker.desk = self.scorer.new_desk() if self.has_sizes else NULL
        worker.bench.distances = <double*>self.arena.zeros(SIDE_ROWS * self.kernels.n_lanes * 8)
        return &worker.bench

    cdef void take(self, Bench* bench, Span x_rows, Span y_rows) noexcept nogil:
        cdef Worker* worker = <Worker*>bench
        cdef Py_ssize_t i, start, width = self.metric.n_columns
        cdef Span columns
        begin(&worker.x, x_rows, self.x_loader)
        begin(&worker.y, y_rows, self.y_loader)
        for i in range(worker.streamed.rows.count):
            worker.apart[i] = UINT64_MAX >> (64 - worker.held.rows.count) if self.has_sizes else 0
        for start from 0 <= start < width by self.depth:
            columns, worker.n_filled = Span(start, min(self.depth, width - start)), 0
            if worker.held.is_new or columns.count < width:
                for i from 0 <= i < worker.held.rows.count by STRETCH_ROWS:
                    load(self, worker.held, i, columns)
            for i from 0 <= i < worker.streamed.rows.count by STRETCH_ROWS:
                stream(self, worker, i, columns)
        for i in range(worker.streamed.rows.count):
            if worker.apart[i]:
                add_sizes(self.scorer, worker, i)

    cdef Block score_vector(self, Bench* bench, Py_ssize_t first) noexcept nogil:
        cdef const Worker* worker = <const Worker*>bench
        cdef const Side* x = &worker.x
        cdef const Side* y = &worker.y
        cdef Py_ssize_t i, j, n_lanes = self.kernels.n_lanes, n = min(x.rows.count - first, n_lanes)
        cdef double total
        for j in range(y.rows.count):
            for i in range(first, first + n):
                total = worker.totals[j * SIDE_ROWS + i if worker.held == x else i * SIDE_ROWS + j]
                if self.metric.form == CENTRED_UNIT:
                    total -= x.totals[i] * y.totals[j] / self.metric.n_columns
                if self.metric.is_angular():
                    total = angular(total, x.sizes[i], y.sizes[j])
                bench.distances[j * n_lanes + i - first] = total
        self.finish(Block(bench.distances, 0, 1, y.rows.count * n_lanes))
        return Block(bench.distances, n_lanes, y.rows.count, n)


cdef int allocate(
    WideScorer self, Side* side, Rows rows, Loader loader, Py_ssize_t n_uses
) except -1:
    """Rows that are read many times repay a copy even in float64, for its alignment."""
    cdef const RowView* view = &rows.view
    side.view = view
    if loader is not None:
        loader.allocate(&side.row)
    if view.offsets or view.dtype != FLOAT64 or view.column_stride != 8 or side.row.values or (
        n_uses > 16
    ):
        side.storage = <double*>self.arena.take(side.n_converted * (self.depth + 8) * 8)
    side.running = <char*>self.arena.take(SIDE_ROWS * PAIR_BYTES)
    return 0


cdef void begin(Side* side, Span rows, Loader loader) noexcept nogil:
    cdef Py_ssize_t i
    side.is_new = rows.start != side.rows.start or rows.count != side.rows.count
    side.rows = rows
    for i in range(rows.count if side.is_new else 0):
        side.sizes[i] = NAN
        if loader is not None:
            loader.load(rows.start + i, &side.row)
            side.sizes[i], side.totals[i] = side.row.squared_length, side.row.total
            side.shifts[i] = side.row.shift


cdef inline RowView stored_from(const Side* side, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef RowView view = side.view[0]
    view.values += (side.rows.start + row) * view.row_stride + column * view.column_stride
    return view


cdef Block load(WideScorer self, Side* side, Py_ssize_t first, Span columns) noexcept nogil:
    """Up to STRETCH_ROWS of the side's rows, which must be asked for in order."""
    cdef Span rows = Span(side.rows.start + first, min(side.n_converted, side.rows.count - first))
    cdef Block* block = &side.converted
    cdef Stretch own
    if first % side.n_converted == 0:
        # An odd number of cache lines spreads the rows over the cache's sets.
        block[0] = Block(side.storage, self.depth + 8, rows.count, columns.count)
        if side.storage:
            self.kernels.gather(side.view, rows, columns, block.values, block.stride)
        else:
            block.values = <void*>stored_from(side, first, columns.start).values
            block.stride = side.view.row_stride // 8
        if self.metric.form == CENTRED_UNIT:
            self.kernels.transform(
                side.shifts + first, Frame(NULL, 1, NULL), block, block.values, block.stride
            )
    own.y = Block(
        <double*>block.values + first % side.n_converted * block.stride, block.stride,
        min(rows.count, <Py_ssize_t>STRETCH_ROWS), columns.count,
    )
    if self.metric.form == UNIT and side.is_new:
        own.terms, own.x, own.totals, own.next.values = PRODUCTS, NO_BLOCK, NO_BLOCK, NULL
        own.running, own.is_first = side.running + first * PAIR_BYTES, not columns.start
        if columns.start + columns.count == side.view.n_columns:
            own.totals = Block(&side.sizes[first], 1, own.y.n_rows, 1)
        self.kernels.reduce_stretch(&own)
    return own.y


cdef void stream(WideScorer self, Worker* worker, Py_ssize_t first, Span columns) noexcept nogil:
    cdef Side* side = worker.streamed
    cdef Py_ssize_t i, stop = columns.start + columns.count
    cdef bint is_last = stop == side.view.n_columns
    cdef Stretch stretch = Stretch(
        self.metric.terms, worker.held.converted, load(self, side, first, columns), worker.running,
        not columns.start, NO_BLOCK, stored_from(side, first + STRETCH_ROWS, columns.start),
    )
    if stretch.terms.weights:
        stretch.terms.weights = <const double*>stretch.terms.weights + columns.start
    if not (stretch.is_first and is_last):  # else nothing is carried
        stretch.running = worker.running + first * stretch.x.n_rows * PAIR_BYTES
    if is_last:
        stretch.totals = Block(worker.totals + first * SIDE_ROWS, SIDE_ROWS, 0, 0)
    if first + STRETCH_ROWS >= side.rows.count:
        stretch.next = stored_from(side, side.rows.count * is_last, 0 if is_last else stop)
    if side.n_converted > STRETCH_ROWS or side.view.offsets or side.view.column_stride > CACHE_LINE:
        stretch.next.values = NULL
    self.kernels.reduce_stretch(&stretch)
    for i in range(stretch.y.n_rows):
        worker.apart[first + i] = still_apart(
            worker, <const double*>stretch.y.values + i * stretch.y.stride, worker.apart[first + i]
        )


cdef inline uint64_t still_apart(Worker* worker, const double* row, uint64_t apart) noexcept nogil:
    """Which of these held rows share no column of the stretch with the row."""
    cdef const Block* held = &worker.held.converted
    cdef const double* values = <const double*>held.values
    cdef Py_ssize_t i, column = 0
    cdef uint64_t filled
    while apart and column < held.n_columns:
        if column == worker.n_filled:
            filled = 0
            for i in range(held.n_rows):
                filled |= <uint64_t>(values[i * held.stride + column] != 0) << i
            worker.filled[column], worker.n_filled = filled, column + 1
        apart &= ~(worker.filled[column] * (row[column] != 0))
        column += 1
    return apart


cdef void add_sizes(Scorer scorer, Worker* worker, Py_ssize_t j) noexcept nogil:
    """The totals that the scorer gives rows without a shared column."""
    cdef Py_ssize_t i
    cdef double size = size_of(scorer, worker, worker.streamed, j)
    for i in range(worker.held.rows.count):
        if worker.apart[j] >> i & 1:
            worker.totals[j * SIDE_ROWS + i] = size + size_of(scorer, worker, worker.held, i)


cdef inline double size_of(Scorer scorer, Worker* worker, Side* side, Py_ssize_t i) noexcept nogil:
    cdef Row* row = &worker.desk.x if side == &worker.x else &worker.desk.y
    if isnan(side.sizes[i]):
        if side == &worker.x:
            scorer.x.load(side.rows.start + i, row)
        else:
            scorer.y.load(side.rows.start + i, row)
        side.sizes[i] = scorer.own_total(worker.desk, row)
    return side.sizes[i]


cdef double reading_cost(Metric metric, Rows rows) noexcept:
    """Of a column, in nanoseconds."""
    cdef double cost = 0.9 if is_column_major(rows) else 0.25
    return 3 * cost + 0.4 if metric.form == CENTRED_UNIT else cost + 0.05 * (metric.form == UNIT)


cdef double wide_pair_cost(Scorer scorer) noexcept:
    cdef Metric metric = scorer.metric
    cdef Rows x = scorer.x.rows, y = scorer.y.rows
    cdef Formula formula = metric.finish.formula
    cdef double column = 0.35 if metric.terms.step == PRODUCT else 1.5 if formula == POWER else 0.5
    column /= max(scorer.kernels.n_lanes, 2)
    return 5 + 4 * (formula == ANGULAR) + 15 * (formula == POWER) + (
        metric.n_columns * column
        + (10 + metric.n_columns * reading_cost(metric, x)) / clamp(y.view.n_rows, 1, SIDE_ROWS)
        + (10 + metric.n_columns * reading_cost(metric, y)) / clamp(x.view.n_rows, 1, SIDE_ROWS)
    )


cdef double batch_pair_cost(Scorer scorer) noexcept:
    """Rough nanoseconds, with a pair's share of the loading, by the scorer that suits the rows."""
    return min(wide_pair_cost(scorer), narrow_pair_cost(scorer))


cdef BatchScorer choose_batch_scorer(Scorer scorer):
    if narrow_pair_cost(scorer) < wide_pair_cost(scorer):
        return make_batch_scorer(scorer, False)
    cdef WideScorer self = WideScorer.__new__(WideScorer)
    cdef Py_ssize_t width = scorer.metric.n_columns, n_y = scorer.y.rows.view.n_rows
    self.metric, self.x, self.y, self.scorer = scorer.metric, scorer.x.rows, scorer.y.rows, scorer
    self.kernels, self.arena = scorer.kernels, Arena.__new__(Arena)
    self.has_sizes = scorer.seeks_apart
    self.depth = round_up(ceil_div(width, ceil_div(width, MOST_COLUMNS)), SCORE_LANES)
    # Few queries share out Y, and gain nothing from long blocks of it.
    cdef Py_ssize_t most = SIDE_ROWS
    if not is_column_major(self.y):
        most = clamp(round_up(4 * self.x.view.n_rows, 16), 16, SIDE_ROWS)
    self.y_block = min(round_up(ceil_div(n_y, ceil_div(n_y, most)), STRETCH_ROWS), n_y)
    self.x_block = 8 * clamp(  # in a step of at most about 20 ms
        <Py_ssize_t>(2e7 / (8 * self.y_block * wide_pair_cost(scorer))), 1, SIDE_ROWS // 8
    )
    if self.metric.form == CENTRED_UNIT:
        self.x_loader = make_loader(self.metric, self.x, False)
        self.y_loader = make_loader(self.metric, self.y, False)
    return self
