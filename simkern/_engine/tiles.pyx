"""Blocks of distances from the register tile: pack, tile, finish.

Each worker packs for itself, a block at a time, so no copy of the whole input is made. Rows wider
than SEGMENT are taken a segment at a time. A pair's result depends on its two rows and, for the
Euclidean centre, on Y, but never on the other rows of X.
"""

cimport numpy as cnp
from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport INFINITY
from libc.string cimport memset

from simkern._engine.bits cimport BitRows, as_bits, holds_bits
from simkern._engine.blocks cimport SEARCH, TRIANGLE, Scores
from simkern._engine.sample cimport Sample, power_of_two_below, sample_rows
from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.memory cimport ceil_div, clamp, round_up
from simkern._engine.metric cimport MEMBERSHIP, SPHERE, fits_float32, roundoff
from simkern._engine.packer cimport STAGE_ROWS, Packer, Packing, make_packer, on_unit_sphere
from simkern._engine.rows cimport convert_block, span_of
from simkern._engine.suspects cimport Suspects, find_suspects, next_suspect, settle_suspect
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport *

import numpy as np

cnp.import_array()

cdef enum:
    SEGMENT = 2048  # with SUM_CHUNK, keeps a float32 sum within 96 roundings
    X_BLOCK_BYTES = 6 << 20  # the more rows of X, the less often Y is packed
    Y_BLOCK_BYTES = 384 << 10  # for the L2 cache
    SUMS_BYTES = 24 << 10  # for the L1 cache
    LEAST_COLUMNS_TO_CENTRE = 48
    SAMPLE_ROWS = 32

cdef double MOST_CLOSE = 0.03  # the share of pairs; each costs as much as five others


cdef struct Side:
    Packing* packing
    Packing* plain
    Py_ssize_t segment  # that is packed
    void* terms


cdef struct Worker:
    Side x
    Side y
    Block x_packed
    void* panels
    void* sums
    void* totals  # and carries, for rows of several segments
    void* results  # if their precision is not that of the sums


cdef class Tiles(Blocks):
    cdef Packer x_packer
    cdef Packer y_packer
    cdef Packer x_plain  # beside packers that centre
    cdef Packer y_plain
    cdef double plain_floor
    cdef BitRows x_bits
    cdef BitRows y_bits
    cdef Tile tile
    cdef Terms terms
    cdef Finish finish
    cdef Sample sample  # whose centre is taken from every row, if any
    cdef object weights
    cdef bint has_terms
    cdef bint sums_are_results

    cdef int pack_as(self, Rows x, Rows y, bint narrow, bint single) except -1:
        """Sum over these rows in float32 if `narrow`, and finish in it if `single` too."""
        self.x_packer = make_packer(x, float_kernels(narrow), SEGMENT)
        self.y_packer = make_packer(y, float_kernels(narrow), SEGMENT)
        self.kernels, self.tile = float_kernels(narrow and single), self.x_packer.lanes.tile
        return 0

    cdef void* new_worker(self) except NULL:
        cdef Worker* worker = <Worker*>self.arena.zeros(sizeof(Worker))
        cdef Py_ssize_t size = self.x_packer.lanes.itemsize, n_sums = self.x_strip * self.y_block
        worker.x.packing = self.x_packer.new_packing(self.x_block, self.x_block)
        worker.y.packing = self.y_packer.new_packing(self.y_block, STAGE_ROWS)
        if self.sample is not None:
            worker.x.plain = self.x_plain.new_packing(1, 1)
            worker.y.plain = self.y_plain.new_packing(1, 1)
        if self.has_terms:
            worker.x.terms = self.arena.zeros(self.x_block * sizeof(double))
            worker.y.terms = self.arena.zeros(self.y_block * sizeof(double))
        worker.panels = self.arena.zeros(self.y_block * self.y_packer.stride * size)
        worker.sums = self.arena.zeros(n_sums * size)
        if self.x_packer.rows.view.n_columns > SEGMENT:
            worker.totals = self.arena.take(2 * n_sums * size)
        if self.kernels != self.x_packer.lanes:
            worker.results = self.arena.zeros(n_sums * self.kernels.itemsize)
        return worker

    cdef void pack(self, Worker* worker, Py_ssize_t segment, Span columns) noexcept nogil:
        cdef Packing* x = worker.x.packing
        if worker.x.segment != segment:
            worker.x_packed = self.x_packer.convert(x, x.rows, columns)
            self.set_terms(&worker.x, self.x_bits)
        if worker.y.segment != segment:
            self.y_packer.fill_panels(worker.y.packing, columns, worker.panels)
            self.set_terms(&worker.y, self.y_bits)
        worker.x.segment = worker.y.segment = segment

    cdef void set_terms(self, Side* side, BitRows bits) noexcept nogil:
        cdef Span rows = side.packing.rows
        cdef Block terms = Block(side.packing.lengths, 0, 1, rows.count)
        if bits is not None:
            terms.values = bits.counts + rows.start
        if self.has_terms:
            convert_block(&terms, self.scorer.kernels, side.terms, 0, self.kernels)

    cdef bint subtract_close_pairs(
        self, Worker* worker, const Block* results, Span x_rows, Span y_rows
    ) noexcept nogil:
        """Settle the suspects of centred rows by differences, which is several times cheaper
        than the scorer. Return whether any is left."""
        cdef const FloatKernels* lanes = self.x_packer.lanes
        cdef Span columns = Span(0, self.metric.n_columns)
        cdef Suspects suspects
        cdef bint left = False
        cdef double total
        cdef Block x, y
        find_suspects(&suspects, results, self.kernels)
        while next_suspect(&suspects):
            x = self.x_plain.convert(worker.x.plain, Span(x_rows.start + suspects.i, 1), columns)
            y = self.y_plain.convert(worker.y.plain, Span(y_rows.start + suspects.j, 1), columns)
            total = lanes.reduce(
                &self.metric.terms, x.values, y.values, columns.count, columns.count > SEGMENT
            )
            if self.plain_floor <= total < INFINITY:
                settle_suspect(&suspects, self.metric.distance(total))
            else:
                left = True
        return left

    cdef Status compute(
        self, int worker_index, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef Worker* worker = <Worker*>self.workers[worker_index]
        cdef const FloatKernels* lanes = self.x_packer.lanes
        cdef Block sums = Block(worker.sums, self.y_block, x_strip.count, y_block.count), strip
        cdef Py_ssize_t segment, size = lanes.itemsize, first = x_strip.start - x_block.start
        cdef Py_ssize_t width = self.x_packer.rows.view.n_columns
        cdef Py_ssize_t n_bytes = x_strip.count * self.y_block * size
        cdef Terms terms = self.terms
        cdef Block* results = &scores.block
        cdef bint prefetches = results.values and not (worker.totals or worker.results)
        cdef Span columns
        if prefetches and self.sums_are_results:
            sums = results[0]
        if self.x_packer.take(worker.x.packing, x_block):
            worker.x.segment = -1
        if self.y_packer.take(worker.y.packing, y_block):
            worker.y.segment = -1
        if worker.totals:
            memset(worker.totals, 0, 2 * n_bytes)
        for segment in range(max(ceil_div(width, SEGMENT), 1)):
            columns = span_of(segment, SEGMENT, width)
            self.pack(worker, segment, columns)
            strip = worker.x_packed
            strip.values = <char*>strip.values + first * strip.stride * size
            strip.n_rows = x_strip.count
            if terms.weights:
                terms.weights = <const char*>self.terms.weights + columns.start * size
            self.tile(&terms, &strip, worker.panels, &sums, results if prefetches else NULL)
            if worker.totals:
                lanes.merge(terms.step, &sums, worker.totals, <char*>worker.totals + n_bytes)
        if worker.totals:
            sums.values = worker.totals
        if worker.results:
            convert_block(&sums, lanes, worker.results, sums.stride, self.kernels)
            sums.values = worker.results

        cdef Finish finish = self.finish
        if self.has_terms:
            finish.x_terms = <char*>worker.x.terms + first * self.kernels.itemsize
            finish.y_terms = worker.y.terms
        if not results.values:
            results[0] = sums
        scores.has_suspects = False
        if not (self.sums_are_results and sums.values == results.values):
            scores.has_suspects = self.kernels.finish(&finish, &sums, results)
        if scores.has_suspects and self.sample is not None:
            scores.has_suspects = self.subtract_close_pairs(worker, results, x_strip, y_block)
        scores.x_lengths = scores.y_lengths = NULL
        if worker.x.packing.lengths:
            scores.x_lengths = worker.x.packing.lengths + first
            scores.y_lengths = worker.y.packing.lengths
        return OK


cdef Blocks tiled_blocks(Metric metric, Rows x, Rows y, bint single, Purpose purpose, n_threads):
    """The tile for these rows, in float32 if `single` permits it; None if no tile is exact."""
    cdef Tiles tiles = Tiles.__new__(Tiles)
    tiles.bind(metric, x, y)
    tiles.terms, tiles.finish, tiles.takes_any_rows = metric.terms, metric.finish, True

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
        # For a matrix only Y's range counts; rows of X beyond it become suspects.
        in_range = fits_float32(x) and metric.suits_float32(x if purpose == SEARCH else y, y)
        use_numbers(tiles, (single or counts_fit) and in_range, single, purpose)

    if metric.terms.weights and tiles.x_packer.lanes.dtype == FLOAT32:
        tiles.weights = metric.weights.astype(np.float32)
        tiles.terms.weights = cnp.PyArray_DATA(tiles.weights)
    tiles.sums_are_results = tiles.finish.formula == IDENTITY and tiles.finish.scale == 1 and not (
        tiles.finish.checked or tiles.has_terms
    )
    choose_sizes(tiles, purpose)
    return tiles


cdef int use_bits(Tiles tiles, bint single, n_threads) except -1:
    tiles.x_bits = as_bits(tiles.x, n_threads)
    tiles.y_bits = tiles.x_bits if tiles.y is tiles.x else as_bits(tiles.y, n_threads)
    tiles.pack_as(tiles.x_bits.words, tiles.y_bits.words, True, single)
    tiles.tile, tiles.terms.step, tiles.has_terms = integer_kernels().tile, COMMON_BITS, True
    tiles.finish.scale = -1 if tiles.metric.form == MEMBERSHIP else -2
    return 0


cdef bint has_integer_keys(Rows x, Rows y) noexcept:
    return x.view.dtype == y.view.dtype and x.view.dtype in (INT32, UINT32, INT64, UINT64)


cdef int use_integer_keys(Tiles tiles, bint single, bint counts_fit) except -1:
    """Compare integers as bits, by moving them into lanes of their own size."""
    cdef bint narrow = tiles.x.values.itemsize == 4
    if narrow and not counts_fit:
        return tiles.pack_as(tiles.x, tiles.y, False, single)
    dtype = np.float32 if narrow else np.float64
    tiles.terms.step = BITS_DIFFER
    return tiles.pack_as(tiles.x.reinterpreted(dtype), tiles.y.reinterpreted(dtype), narrow, single)


cdef int use_numbers(Tiles tiles, bint narrow, bint single, Purpose purpose) except -1:
    cdef Metric metric = tiles.metric
    tiles.finish.checked = metric.terms.step != NOT_EQUAL
    if metric.form == SPHERE:
        tiles.finish.floor = 1e-6  # coordinates rounded to 1e-16 are too coarse for shorter chords
        return tiles.pack_as(on_unit_sphere(tiles.x), on_unit_sphere(tiles.y), False, single)
    tiles.pack_as(tiles.x, tiles.y, narrow, single)
    if metric.is_angular():
        tiles.x_packer.normalise(tiles.scorer.x)
        tiles.y_packer.normalise(tiles.scorer.y)
        tiles.finish.floor = 2 * product_error(metric.n_columns, narrow)
    elif tiles.finish.checked:
        tiles.finish.floor = metric.underflow_floor(tiles.x, tiles.y, narrow)
        tiles.finish.checked = tiles.finish.floor or metric.may_overflow(tiles.x, tiles.y, narrow)
        if metric.is_dot() and purpose == SEARCH:  # whose bounds need the lengths
            tiles.x_packer.reframe(Frame(NULL, 1))
            tiles.y_packer.reframe(Frame(NULL, 1))
        elif metric.terms.step == SQUARED_DIFFERENCE and not metric.terms.weights:
            consider_products(tiles, narrow)
        elif metric.terms.step == ABSOLUTE_DIFFERENCE and narrow and not metric.terms.weights:
            consider_maxima(tiles)
    return 0


cdef double product_error(Py_ssize_t width, bint single) noexcept:
    """Bounds the error of a tile's dot product of rounded rows, relative to |x| |y|."""
    cdef Py_ssize_t chunk = SUM_CHUNK if single else 4 * SUM_CHUNK
    return (min(width, chunk) + min(width, <Py_ssize_t>SEGMENT) // chunk + 6) * roundoff(single)


cdef int consider_products(Tiles tiles, bint single) except -1:
    """Take squared distances from centred dot products, if few pairs are close.

    A product is one instruction and a squared difference two, but |x|² + |y|² - 2 x·y has an
    error of up to e (|x|² + |y|²), where e adds the rounding of the centred rows and of their
    lengths to that of the product. Pairs too close for that are suspects.
    """
    cdef Py_ssize_t width = tiles.metric.n_columns
    if width < LEAST_COLUMNS_TO_CENTRE or not worth_sampling(tiles):
        return 0
    cdef double length_error = (SEGMENT / 32 + width / <double>SEGMENT) * roundoff(False)
    cdef double error = product_error(width, single) + 4 * roundoff(single) + length_error
    cdef double slack = error / tiles.metric.total_tolerance(single)
    cdef Sample sample = sample_rows(tiles.metric, tiles.y, SAMPLE_ROWS)
    if sample is None or sample.share_of_close_pairs(&tiles.metric.terms, 0, slack) > MOST_CLOSE:
        return 0
    centre_rows(tiles, sample, 1)
    tiles.terms.step, tiles.finish.scale, tiles.finish.slack = PRODUCT, -2, slack
    tiles.finish.floor = (FLT_MIN if single else DBL_MIN) * width * 16
    return 0


cdef int consider_maxima(Tiles tiles) except -1:
    """Take float32 Manhattan distances from rows in fixed point, if few pairs are close.

    |a - b| = 2 max(a, b) - a - b takes two instructions instead of three, and integers sum
    exactly. Rounding moves a distance by at most one unit a column, so pairs at less than
    width / tolerance units are suspects, as are those of a row too long for 32 bits.
    """
    cdef Py_ssize_t width = tiles.metric.n_columns
    if not (LEAST_COLUMNS_TO_CENTRE <= width <= SEGMENT - 2 and worth_sampling(tiles)):
        return 0
    cdef Sample sample = sample_rows(tiles.metric, tiles.y, SAMPLE_ROWS)
    cdef double length = 0 if sample is None else sample.long_length(&tiles.metric.terms)
    if not 1e-25 < length < 1e25:
        return 0
    cdef double gain = power_of_two_below(FIXED_POINT_LENGTH / (2 * length))
    cdef double floor = (width + 2) / gain / tiles.metric.total_tolerance(True)
    if sample.share_of_close_pairs(&tiles.metric.terms, floor, 0) > MOST_CLOSE:
        return 0
    centre_rows(tiles, sample, gain)
    tiles.x_packer.fix_point(0)
    tiles.y_packer.fix_point(1)
    tiles.tile, tiles.terms.step = integer_kernels().tile, WORD_MAXIMA
    tiles.finish.scale, tiles.finish.floor = 2 / gain, floor
    return 0


cdef bint worth_sampling(Tiles tiles) noexcept:
    return tiles.x_packer.lanes.n_lanes > 1 and tiles.y.view.n_rows >= 256


cdef int centre_rows(Tiles tiles, Sample sample, double gain) except -1:
    """Pack rows about the sample's centre, and keep their plain forms at hand for close pairs."""
    tiles.sample, tiles.plain_floor = sample, tiles.finish.floor
    tiles.has_terms = tiles.finish.checked = True
    tiles.x_plain = make_packer(tiles.x, tiles.x_packer.lanes, tiles.metric.n_columns)
    tiles.y_plain = make_packer(tiles.y, tiles.x_packer.lanes, tiles.metric.n_columns)
    tiles.x_packer.reframe(Frame(sample.centre, gain))
    tiles.y_packer.reframe(Frame(sample.centre, gain))
    return 0


cdef int choose_sizes(Tiles tiles, Purpose purpose) except -1:
    cdef const FloatKernels* lanes = tiles.x_packer.lanes
    cdef Py_ssize_t size = lanes.itemsize, panel = lanes.panel_rows
    cdef Py_ssize_t width = tiles.x_packer.rows.view.n_columns
    cdef double step_cost = (
        25 if tiles.terms.step == REAL_POWER else 6 if tiles.terms.step == WHOLE_POWER else 1.5
    )
    tiles.pair_cost = 0.4 + width * step_cost / panel

    cdef Py_ssize_t row_bytes = tiles.x_packer.depth * size, sums = SUMS_BYTES // tiles.kernels.itemsize
    cdef Py_ssize_t y_rows = min(Y_BLOCK_BYTES // row_bytes, sums // lanes.tile_rows)
    if purpose == TRIANGLE:  # squarer blocks mirror better
        y_rows = min(y_rows, 512 // tiles.kernels.itemsize)
    tiles.y_block = clamp(y_rows // panel * panel, panel, round_up(tiles.y.view.n_rows, panel))
    tiles.x_strip = max(sums // tiles.y_block // lanes.tile_rows, 1) * lanes.tile_rows
    tiles.x_block = 8192 if tiles.x_packer.in_place else clamp(X_BLOCK_BYTES // row_bytes, 1, 8192)
    if width > SEGMENT:  # every strip packs anew, so make it tall, but keep a step short
        tiles.x_block = tiles.x_strip = lanes.tile_rows * clamp(
            <Py_ssize_t>(2e7 / (tiles.pair_cost * tiles.y_block * lanes.tile_rows)), 1, 64
        )
    return 0
