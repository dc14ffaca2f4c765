"""Blocks of distances from the register tile: pack, tile, finish.

Each worker packs for itself, a block at a time, so no copy of the whole input is made. Rows wider
than SEGMENT are taken a segment at a time. A pair's result depends on its two rows and, for the
Euclidean centre, on Y, but never on the other rows of X.
"""

cimport numpy as cnp
from libc.float cimport DBL_MIN, FLT_MIN
from libc.string cimport memset

from simkern._engine.bits cimport BitRows, as_bits, holds_bits
from simkern._engine.blocks cimport SEARCH, TRIANGLE, Scores
from simkern._engine.sample cimport Sample, sample_rows
from simkern._engine.dispatch cimport float_kernels, kernel_table
from simkern._engine.loader cimport Loader, Row
from simkern._engine.memory cimport ceil_div, clamp, round_up
from simkern._engine.metric cimport MEMBERSHIP, SPHERE, roundoff
from simkern._engine.rows cimport convert_block, span_of
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport *

import numpy as np

cnp.import_array()

cdef enum:
    SEGMENT = 2048  # with SUM_CHUNK, keeps a float32 sum within 96 roundings
    X_BLOCK_BYTES = 4 << 20  # the more rows of X, the less often Y is packed
    Y_BLOCK_BYTES = 384 << 10  # for the L2 cache
    SUMS_BYTES = 24 << 10  # for the L1 cache
    STAGE_ROWS = 16
    LEAST_COLUMNS_FOR_PRODUCTS = 48


# The rows of X or of Y that a worker holds packed.
cdef struct Side:
    Span rows
    Py_ssize_t segment
    Block packed
    void* storage
    Row loaded
    Affine* affines
    double* lengths  # squared, of the packed rows
    void* terms


cdef struct Worker:
    Side x
    Side y
    void* stage  # rows of Y on their way into a panel
    double* wide_row
    void* sums
    void* totals  # and carries, for rows of several segments
    void* results  # if their precision is not that of the sums


cdef class Operand:
    """What the tile reads for X or for Y."""

    cdef Rows rows
    cdef Loader loader
    cdef BitRows bits
    cdef bint in_place


cdef class Tiles(Blocks):
    cdef Operand left
    cdef Operand right
    cdef const FloatKernels* lanes  # of the sums' precision
    cdef Tile tile
    cdef Terms terms
    cdef Finish finish
    cdef Sample sample  # whose centre is taken from every row, if any
    cdef object weights
    cdef bint transformed
    cdef bint has_terms
    cdef Py_ssize_t width
    cdef Py_ssize_t depth  # of a segment
    cdef Py_ssize_t row_stride  # of packed rows

    cdef int allocate_side(self, Side* side, Operand operand, Py_ssize_t n_rows) except -1:
        side.rows.start = -1
        if self.transformed:
            side.affines = <Affine*>self.arena.take(n_rows * sizeof(Affine))
            side.lengths = <double*>self.arena.take(n_rows * sizeof(double))
        if self.metric.is_angular():
            operand.loader.allocate(&side.loaded)
        if self.has_terms:
            side.terms = self.arena.zeros(n_rows * sizeof(double))
        return 0

    cdef void* new_worker(self) except NULL:
        cdef Worker* worker = <Worker*>self.arena.zeros(sizeof(Worker))
        cdef Py_ssize_t size = self.lanes.itemsize, n_sums = self.x_strip * self.y_block
        self.allocate_side(&worker.x, self.left, self.x_block)
        self.allocate_side(&worker.y, self.right, self.y_block)
        worker.y.storage = self.arena.zeros(self.y_block * self.depth * size)
        if not self.left.in_place:
            worker.x.storage = self.arena.take(self.x_block * self.row_stride * size)
        if not self.right.in_place:
            worker.stage = self.arena.take(STAGE_ROWS * self.row_stride * size)
        if self.transformed:
            worker.wide_row = <double*>self.arena.take(self.depth * sizeof(double))
        worker.sums = self.arena.zeros(n_sums * size)
        if self.width > SEGMENT:
            worker.totals = self.arena.take(2 * n_sums * size)
        if self.kernels != self.lanes:
            worker.results = self.arena.zeros(n_sums * self.kernels.itemsize)
        return worker

    cdef void take(self, Side* side, Operand operand, Span rows) noexcept nogil:
        """Make `rows` the side's rows, and work out how each is to be transformed."""
        cdef Py_ssize_t i
        if side.rows.start == rows.start and side.rows.count == rows.count:
            return
        side.rows, side.segment = rows, -1
        for i in range(rows.count if self.transformed else 0):
            side.affines[i] = Affine(NULL, 0, 0, 1)
            if self.metric.is_angular():
                operand.loader.load(rows.start + i, &side.loaded)
                side.affines[i] = side.loaded.to_unit

    cdef Block convert(
        self, Worker* worker, Side* side, Operand operand, Span rows, Span columns, void* out
    ) noexcept nogil:
        """These rows in the lanes' precision: where they lie if possible, else in `out`."""
        cdef const RowView* view = &operand.rows.view
        cdef Py_ssize_t i, place, size = self.lanes.itemsize
        cdef Affine affine
        if operand.in_place:
            out = <void*>(view.values + rows.start * view.row_stride + columns.start * size)
            return Block(out, view.row_stride // size, rows.count, columns.count)
        if not self.transformed:
            self.lanes.gather(view, rows, columns, out, self.row_stride)
        for i in range(rows.count if self.transformed else 0):
            place = rows.start + i - side.rows.start
            affine = side.affines[place]
            if self.sample is not None:
                affine.centre = self.sample.centre + columns.start
            self.scorer.kernels.gather(view, Span(rows.start + i, 1), columns, worker.wide_row, 0)
            side.lengths[place] = (side.lengths[place] if columns.start else 0) + (
                self.lanes.transform(
                    &affine, worker.wide_row, columns.count, <char*>out + i * self.row_stride * size
                )
            )
        return Block(out, self.row_stride, rows.count, columns.count)

    cdef void pack(self, Worker* worker, Py_ssize_t segment, Span columns) noexcept nogil:
        cdef Py_ssize_t panel_rows = self.lanes.panel_rows, size = self.lanes.itemsize
        cdef Py_ssize_t start, n_staged = min(panel_rows, <Py_ssize_t>STAGE_ROWS)
        cdef Side* y = &worker.y
        cdef Block staged
        if worker.x.segment != segment:
            worker.x.packed = self.convert(
                worker, &worker.x, self.left, worker.x.rows, columns, worker.x.storage
            )
            self.set_terms(&worker.x, self.left)
        if y.segment != segment:
            for start from 0 <= start < y.rows.count by n_staged:
                staged = self.convert(
                    worker, y, self.right,
                    Span(y.rows.start + start, min(n_staged, y.rows.count - start)),
                    columns, worker.stage,
                )
                self.lanes.transpose(
                    &staged,
                    <char*>y.storage
                    + ((start - start % panel_rows) * columns.count + start % panel_rows) * size,
                    panel_rows,
                )
            self.set_terms(y, self.right)
        worker.x.segment = y.segment = segment

    cdef void set_terms(self, Side* side, Operand operand) noexcept nogil:
        cdef Block terms = Block(side.lengths, 0, 1, side.rows.count)
        if not self.has_terms:
            return
        if operand.bits is not None:
            terms.values = operand.bits.counts + side.rows.start
        convert_block(&terms, self.scorer.kernels, side.terms, 0, self.kernels)

    cdef Status compute(
        self, int worker_index, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef Worker* worker = <Worker*>self.workers[worker_index]
        cdef Block sums = Block(worker.sums, self.y_block, x_strip.count, y_block.count), strip
        cdef Py_ssize_t segment, size = self.lanes.itemsize, first = x_strip.start - x_block.start
        cdef Py_ssize_t n_bytes = x_strip.count * self.y_block * size
        cdef Terms terms = self.terms
        cdef Span columns
        self.take(&worker.x, self.left, x_block)
        self.take(&worker.y, self.right, y_block)
        if worker.totals:
            memset(worker.totals, 0, 2 * n_bytes)
        for segment in range(max(ceil_div(self.width, SEGMENT), 1)):
            columns = span_of(segment, SEGMENT, self.width)
            self.pack(worker, segment, columns)
            strip = worker.x.packed
            strip.values = <char*>strip.values + first * strip.stride * size
            strip.n_rows = x_strip.count
            if terms.weights:
                terms.weights = <const char*>self.terms.weights + columns.start * size
            self.tile(&terms, &strip, worker.y.storage, &sums)
            if worker.totals:
                self.lanes.merge(terms.step, &sums, worker.totals, <char*>worker.totals + n_bytes)
        if worker.totals:
            sums.values = worker.totals
        if worker.results:
            convert_block(&sums, self.lanes, worker.results, sums.stride, self.kernels)
            sums.values = worker.results

        cdef Finish finish = self.finish
        if self.has_terms:
            finish.x_terms = <char*>worker.x.terms + first * self.kernels.itemsize
            finish.y_terms = worker.y.terms
        scores[0] = Scores(sums, self.kernels.finish(&finish, &sums), NULL, NULL)
        if self.transformed:
            scores.x_lengths, scores.y_lengths = worker.x.lengths + first, worker.y.lengths
        return OK


cdef Blocks tiled_blocks(Metric metric, Rows x, Rows y, bint single, Purpose purpose, n_threads):
    """The tile for these rows, in float32 if `single` permits it; None if no tile is exact."""
    cdef Tiles tiles = Tiles.__new__(Tiles)
    tiles.bind(metric, x, y)
    tiles.left, tiles.right = Operand.__new__(Operand), Operand.__new__(Operand)
    tiles.left.rows, tiles.left.loader = x, tiles.scorer.x
    tiles.right.rows, tiles.right.loader = y, tiles.scorer.y
    tiles.terms, tiles.finish, tiles.width = metric.terms, metric.finish, metric.n_columns

    # Float32 lanes count exactly up to 2**24.
    cdef bint counts_fit = metric.is_count() and metric.n_columns < 1 << 24
    if counts_fit and (metric.form == MEMBERSHIP or (holds_bits(x) and holds_bits(y))):
        use_bits(tiles, single, n_threads)
    elif metric.form == MEMBERSHIP:
        return None
    elif metric.terms.step == NOT_EQUAL and has_integer_keys(x, y):
        use_integer_keys(tiles, single, counts_fit)
    elif metric.needs_exact_integers(x, y):
        return None
    else:
        use_numbers(tiles, (single or counts_fit) and metric.suits_float32(x, y), single, purpose)

    if not tiles.tile:
        tiles.tile = tiles.lanes.tile
    if metric.terms.weights and tiles.lanes.dtype == FLOAT32:
        tiles.weights = metric.weights.astype(np.float32)
        tiles.terms.weights = cnp.PyArray_DATA(tiles.weights)
    choose_sizes(tiles, purpose)
    return tiles


cdef int use_bits(Tiles tiles, bint single, n_threads) except -1:
    cdef BitRows x = as_bits(tiles.x, n_threads)
    cdef BitRows y = x if tiles.y is tiles.x else as_bits(tiles.y, n_threads)
    tiles.left.rows, tiles.left.bits = x.words, x
    tiles.right.rows, tiles.right.bits = y.words, y
    tiles.lanes, tiles.kernels = float_kernels(True), float_kernels(single)
    tiles.tile = (<const BitKernels*>kernel_table("bits")).tile
    tiles.width, tiles.has_terms = x.words.view.n_columns, True
    tiles.finish.scale = -1 if tiles.metric.form == MEMBERSHIP else -2
    return 0


cdef bint has_integer_keys(Rows x, Rows y) noexcept:
    return x.view.dtype == y.view.dtype and x.view.dtype in (INT32, UINT32, INT64, UINT64)


cdef int use_integer_keys(Tiles tiles, bint single, bint counts_fit) except -1:
    """Compare integers as bits, by moving them into lanes of their own size."""
    cdef bint narrow = tiles.x.values.itemsize == 4
    if narrow and not counts_fit:
        return use_numbers(tiles, False, single, SEARCH)
    tiles.lanes, tiles.kernels = float_kernels(narrow), float_kernels(narrow and single)
    tiles.left.rows = tiles.x.reinterpreted(np.float32 if narrow else np.float64)
    tiles.right.rows = tiles.y.reinterpreted(np.float32 if narrow else np.float64)
    tiles.terms.step = BITS_DIFFER
    return 0


cdef int use_numbers(Tiles tiles, bint narrow, bint single, Purpose purpose) except -1:
    cdef Metric metric = tiles.metric
    tiles.lanes, tiles.kernels = float_kernels(narrow), float_kernels(narrow and single)
    tiles.finish.checked = metric.terms.step != NOT_EQUAL
    if metric.form == SPHERE:
        tiles.left.rows, tiles.right.rows = on_unit_sphere(tiles.x), on_unit_sphere(tiles.y)
        # Coordinates are rounded to 1e-16, which is too coarse for shorter chords.
        tiles.width, tiles.finish.floor = 3, 1e-6
    elif metric.is_angular():
        tiles.transformed, tiles.finish.floor = True, 2 * product_error(tiles.width, narrow)
    elif tiles.finish.checked:
        tiles.transformed = metric.is_dot() and purpose == SEARCH
        tiles.finish.floor = metric.underflow_floor(tiles.x, tiles.y, narrow)
        if metric.terms.step == SQUARED_DIFFERENCE and not metric.terms.weights:
            consider_products(tiles, narrow)
    return 0


cdef double product_error(Py_ssize_t width, bint single) noexcept:
    """Bounds the error of a tile's dot product of rounded rows, relative to |x| |y|."""
    cdef Py_ssize_t chunk = SUM_CHUNK if single else 4 * SUM_CHUNK
    return (min(width, chunk) + min(width, <Py_ssize_t>SEGMENT) // chunk + 6) * roundoff(single)


cdef int consider_products(Tiles tiles, bint single) except -1:
    """Take squared distances from centred dot products, if few pairs would need the scorer.

    A product is one instruction and a squared difference two, but |x|² + |y|² - 2 x·y has an
    error of up to e (|x|² + |y|²), where e adds the rounding of the centred rows and of their
    lengths to that of the product. Pairs too close for that are suspects.
    """
    if tiles.width < LEAST_COLUMNS_FOR_PRODUCTS or tiles.y.view.n_rows < 64:
        return 0
    cdef double length_error = (SEGMENT / 32 + tiles.width / <double>SEGMENT) * roundoff(False)
    cdef double error = product_error(tiles.width, single) + 4 * roundoff(single) + length_error
    cdef double slack = error / tiles.metric.total_tolerance(single)
    cdef Sample sample = sample_rows(tiles.metric, tiles.y, 32)
    if sample is not None and sample.share_of_close_pairs(slack) <= 0.01:
        tiles.sample, tiles.transformed, tiles.has_terms = sample, True, True
        tiles.terms.step, tiles.finish.scale, tiles.finish.slack = PRODUCT, -2, slack
        tiles.finish.floor = (FLT_MIN if single else DBL_MIN) * tiles.width * 16
    return 0


cdef Rows on_unit_sphere(Rows rows):
    angles = np.empty((rows.view.n_rows, 2))
    float_kernels(False).gather(
        &rows.view, Span(0, rows.view.n_rows), Span(0, 2), cnp.PyArray_DATA(angles), 2
    )
    latitude, longitude = angles.T
    radius = np.cos(latitude)
    return Rows.dense(
        np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])
    )


cdef int choose_sizes(Tiles tiles, Purpose purpose) except -1:
    cdef const FloatKernels* lanes = tiles.lanes
    cdef Py_ssize_t size = lanes.itemsize, panel = lanes.panel_rows
    cdef Operand operand
    for operand in (tiles.left, tiles.right):
        operand.in_place = (
            not tiles.transformed
            and not operand.rows.view.offsets
            and operand.rows.view.dtype == lanes.dtype
            and operand.rows.view.column_stride == size
        )
    tiles.depth = clamp(tiles.width, 1, SEGMENT)
    # Rows a multiple of 4 KB apart would compete for the same cache sets.
    tiles.row_stride = tiles.depth + (16 if tiles.depth * size % 1024 == 0 else 0)
    cdef double step_cost = (
        25 if tiles.terms.step == REAL_POWER else 6 if tiles.terms.step == WHOLE_POWER else 1.5
    )
    tiles.pair_cost = 0.4 + tiles.width * step_cost / panel

    cdef Py_ssize_t row_bytes = tiles.depth * size, sums = SUMS_BYTES // tiles.kernels.itemsize
    cdef Py_ssize_t y_rows = min(Y_BLOCK_BYTES // row_bytes, sums // lanes.tile_rows)
    if purpose == TRIANGLE:  # squarer blocks mirror better
        y_rows = min(y_rows, 512 // tiles.kernels.itemsize)
    tiles.y_block = clamp(y_rows // panel * panel, panel, round_up(tiles.y.view.n_rows, panel))
    tiles.x_strip = max(sums // tiles.y_block // lanes.tile_rows, 1) * lanes.tile_rows
    tiles.x_block = 8192 if tiles.left.in_place else clamp(X_BLOCK_BYTES // row_bytes, 1, 8192)
    if tiles.width > SEGMENT:  # every strip packs anew, so make it tall, but keep a step short
        tiles.x_block = tiles.x_strip = lanes.tile_rows * clamp(
            <Py_ssize_t>(2e7 / (tiles.pair_cost * tiles.y_block * lanes.tile_rows)), 1, 64
        )
    return 0
