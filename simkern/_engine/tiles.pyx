"""Blocks of distances from the register tile: pack, tile, finish.

Each worker packs for itself, a block at a time, so no copy of the whole input is made. Rows wider
than SEGMENT are taken a segment at a time. A pair's result depends on its two rows and on a
sample of Y, but never on the other rows of X.
"""

from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport uint32_t
from libc.string cimport memset

from simkern._engine.blocks cimport RECTANGLE, TRIANGLE
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport ceil_div, clamp, round_up
from simkern._engine.packer cimport STAGE_ROWS, make_packer
from simkern._engine.rows cimport convert_block, put, span_of
from simkern._engine.suspects cimport Suspects, find_suspects, next_suspect, settle_suspect
from simkern._engine.tasks cimport OK

cdef enum:
    X_BLOCK_BYTES = 6 << 20  # the more rows of X, the less often Y is packed
    Y_BLOCK_BYTES = 384 << 10  # for the L2 cache
    SUMS_BYTES = 24 << 10  # for the L1 cache
    LONG_STRIP_BYTES = 256 << 10
    LEAST_TRIMMED_COLUMNS = 512  # a sum left out of a triangle may cost a look as a suspect


cdef void invert_lengths(
    Side* side, const double* lengths, Dtype dtype, bint zeros_are_true
) noexcept nogil:
    """A row whose products may leave the range gets NaN, which makes suspects of its pairs."""
    cdef double squared, factor, most = 1e28 if dtype == FLOAT32 else 1e200
    cdef Py_ssize_t i
    for i in range(side.packing.rows.count):
        squared = lengths[i]
        factor = 0 if squared == 0 and zeros_are_true else NAN
        put(side.factors, i, 1 / sqrt(squared) if 1 / most < squared < most else factor, dtype)


cdef class Tiles(Blocks):
    cdef int pack_as(self, Rows x, Rows y, bint narrow, bint single) except -1:
        """Sum over these rows in float32 if `narrow`, and finish in it if `single` too."""
        self.x_packer = make_packer(x, float_kernels(narrow), SEGMENT)
        self.y_packer = make_packer(y, float_kernels(narrow), SEGMENT)
        self.kernels, self.tile = float_kernels(narrow and single), self.x_packer.lanes.tile
        self.sums_dtype = self.x_packer.lanes.dtype
        return 0

    cdef void choose_sizes(self, Purpose purpose) noexcept:
        cdef const FloatKernels* lanes = self.x_packer.lanes
        cdef Py_ssize_t size = lanes.itemsize, panel = lanes.panel_rows
        cdef Py_ssize_t width = self.x_packer.rows.view.n_columns
        cdef double step_cost = (
            25 if self.terms.step == REAL_POWER else 6 if self.terms.step == WHOLE_POWER else 1.5
        )
        self.pair_cost = 0.4 + width * step_cost / panel

        cdef Py_ssize_t row_bytes = self.x_packer.depth * size
        cdef Py_ssize_t sums = SUMS_BYTES // self.kernels.itemsize
        cdef Py_ssize_t y_rows = min(Y_BLOCK_BYTES // row_bytes, sums // lanes.tile_rows)
        if purpose == RECTANGLE and width <= SUM_CHUNK:
            # Writing is the limit. Whole rows reach a new page while clearing has it in the cache.
            y_rows = min(
                Y_BLOCK_BYTES // row_bytes,
                LONG_STRIP_BYTES // (self.kernels.itemsize * lanes.tile_rows),
            )
        elif purpose == TRIANGLE:  # squarer blocks mirror better
            y_rows = min(y_rows, 512 // self.kernels.itemsize)
        if self.terms.step == SLICED_BITS:
            panel, sums = MAX_SLICE_ROWS, max(sums, 48 * MAX_SLICE_ROWS * (purpose == TRIANGLE))
        self.y_block = clamp(y_rows // panel * panel, panel, round_up(self.y.view.n_rows, panel))
        self.x_strip = max(sums // self.y_block // lanes.tile_rows, 1) * lanes.tile_rows
        # A Y of one block is packed only once, however X is cut.
        cdef Py_ssize_t x_bytes = X_BLOCK_BYTES // (1 if self.y.view.n_rows > self.y_block else 8)
        self.x_block = min(8192 if self.x_packer.copies_nothing() else x_bytes // row_bytes, 8192)
        self.y_piece = self.y_block
        if width > SEGMENT:  # every strip packs anew, so make it large, but keep a step short
            if not self.x_packer.copies_nothing():
                y_rows = min(self.x.view.n_rows, self.y.view.n_rows // 2, 128)
                self.y_block *= max(y_rows // self.y_piece, 1)
            self.x_block = self.x_strip = lanes.tile_rows * clamp(
                <Py_ssize_t>(2e7 / (self.pair_cost * self.y_block * lanes.tile_rows)), 1, 64
            )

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
        if self.has_factors:
            worker.x.factors = self.arena.zeros(self.x_block * sizeof(double))
            worker.y.factors = self.arena.zeros(self.y_block * sizeof(double))
        worker.panels = self.arena.take(self.y_block * self.y_packer.stride * size)
        worker.sums = self.arena.take(n_sums * size)
        if self.x_packer.rows.view.n_columns > SEGMENT:
            worker.totals = self.arena.take(2 * n_sums * size)
        if self.kernels != self.x_packer.lanes:
            worker.results = self.arena.zeros(n_sums * self.kernels.itemsize)
        return worker

    cdef void pack(self, Worker* worker, Py_ssize_t segment, Span columns) noexcept nogil:
        cdef Packing* x = worker.x.packing
        if worker.x.segment != segment:
            worker.x_packed = self.x_packer.convert(x, x.rows, columns)
            self.set_terms(&worker.x, self.x_words)
        if worker.y.segment != segment:
            if self.terms.step == SLICED_BITS:
                self.y_words.fill_slices(worker.y.packing.rows, <uint32_t*>worker.panels)
            else:
                self.y_packer.fill_panels(worker.y.packing, columns, worker.panels)
            self.set_terms(&worker.y, self.y_words)
        worker.x.segment = worker.y.segment = segment

    cdef void set_terms(self, Side* side, Words words) noexcept nogil:
        cdef Span rows = side.packing.rows
        cdef Block terms = Block(side.packing.lengths, 0, 1, rows.count)
        cdef Py_ssize_t i
        if words is not None:
            terms.values = words.terms + rows.start
        if self.has_factors:
            invert_lengths(
                side, side.packing.lengths if words is None else words.lengths + rows.start,
                self.kernels.dtype, words is not None or min(self.x.least, self.y.least) > 1e-150,
            )
        if self.has_chords:
            for i in range(rows.count):
                put(side.terms, i, 0.5 * (side.packing.affines[i].scale == 0), self.kernels.dtype)
        elif self.has_terms:
            convert_block(&terms, FLOAT64, side.terms, 0, self.kernels)

    cdef bint subtract_close_pairs(
        self, Worker* worker, const Block* results, Span x_rows, Span y_rows
    ) noexcept nogil:
        """Settle the suspects of centred rows by differences, which is several times cheaper
        than the scorer. Return whether any is left."""
        cdef const FloatKernels* lanes = self.x_plain.lanes
        cdef Span columns = Span(0, self.metric.n_columns)
        cdef Terms terms = self.metric.terms
        if lanes.dtype == FLOAT32:
            terms.weights = self.terms.weights
        cdef Suspects suspects
        cdef bint left = False
        cdef double total
        cdef Block x, y
        find_suspects(&suspects, results, self.kernels)
        while next_suspect(&suspects):
            if self.triangle and y_rows.start + suspects.j < x_rows.start + suspects.i:
                continue
            x = self.x_plain.convert(worker.x.plain, Span(x_rows.start + suspects.i, 1), columns)
            y = self.y_plain.convert(worker.y.plain, Span(y_rows.start + suspects.j, 1), columns)
            total = lanes.reduce(&terms, x.values, y.values, columns.count, columns.count > SEGMENT)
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
        cdef Span columns
        cdef Py_ssize_t j, n_spare, n_wanted
        cdef Block piece
        if self.sums_are_results and results.values and not (worker.totals or worker.results):
            sums = results[0]
        if not worker.y.packing.rows.count:  # cleared here, they start in this core's cache
            j = y_block.count // lanes.panel_rows * lanes.panel_rows * self.y_packer.depth
            n_spare = self.y_block * self.y_packer.stride - j
            memset(<char*>worker.panels + j * size, 0, n_spare * size)
            memset(worker.sums, 0, self.x_strip * self.y_block * size)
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
            if terms.weights:
                terms.weights = <const char*>self.terms.weights + columns.start * size
            for j from 0 <= j < y_block.count by self.y_piece:
                piece = sums
                piece.values = <char*>sums.values + j * size
                piece.n_columns = min(self.y_piece, y_block.count - j)
                strip.n_rows = x_strip.count
                if self.triangle and width >= LEAST_TRIMMED_COLUMNS:
                    n_wanted = y_block.start + j + piece.n_columns - x_strip.start
                    strip.n_rows = clamp(round_up(n_wanted, lanes.tile_rows), 0, x_strip.count)
                self.tile(
                    &terms, &strip, <char*>worker.panels + j * strip.n_columns * size, &piece,
                    scores.destination,
                )
            if worker.totals:
                lanes.merge(terms.step, &sums, worker.totals, <char*>worker.totals + n_bytes)
        if worker.totals:
            sums.values = worker.totals
        if worker.results:
            convert_block(&sums, self.sums_dtype, worker.results, sums.stride, self.kernels)
            sums.values = worker.results

        cdef Finish finish = self.finish
        if self.has_terms:
            finish.x_terms = <char*>worker.x.terms + first * self.kernels.itemsize
            finish.y_terms = worker.y.terms
        if self.has_terms and self.has_factors:
            finish = Finish(IDENTITY, 0, 1, 0, False, 0, 0, finish.x_terms, finish.y_terms)
            self.kernels.finish(&finish, &sums, &sums)
            finish = self.finish
        if self.has_factors:
            finish.x_terms = <char*>worker.x.factors + first * self.kernels.itemsize
            finish.y_terms = worker.y.factors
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
