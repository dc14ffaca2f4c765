"""Rows as bytes, with what is needed to bound the loss, and the encoder that rounds them."""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, NAN, sqrt
from libc.string cimport memset

from simkern._engine.basis cimport count_directions
from simkern._engine.dispatch cimport float_kernels, integer_kernels, tile_bias
from simkern._engine.loader cimport make_loader
from simkern._engine.memory cimport round_up
from simkern._engine.packer cimport make_packer
from simkern._engine.sample cimport power_of_two_below
from simkern._kernels.tables cimport *

cdef enum:
    HIT_COST = 30  # nanoseconds to bound a row by its whole codes

cdef Rounded WILD = Rounded(1, INFINITY, NAN, 0, 0)


cdef class Panels:
    cdef int allocate(self, Py_ssize_t n_rows, Py_ssize_t n_words, Py_ssize_t multiple) except -1:
        cdef Py_ssize_t padded = round_up(n_rows, multiple), last = multiple * n_words
        self.arena, self.n_rows, self.n_words = Arena(), n_rows, n_words
        self.floats, self.kernels = float_kernels(True), integer_kernels()
        self.words = <uint32_t*>self.arena.take((padded * n_words + 16) * sizeof(uint32_t))
        if n_rows:
            memset(self.words + padded * n_words - last, 0, last * sizeof(uint32_t))
        self.terms = self.new_column(n_rows)
        return 0

    cdef float* new_column(self, Py_ssize_t n_rows) except NULL:
        cdef float* column = <float*>self.arena.take((n_rows + MAX_PANEL_ROWS) * sizeof(float))
        memset(column + n_rows, 0, MAX_PANEL_ROWS * sizeof(float))
        return column


cdef class Codes(Panels):
    """`terms` holds what the sieve of the metric's screen compares with; NaN for a wild row."""


cdef class Encoder:
    cdef EncoderState* new_state(self) except NULL:
        cdef EncoderState* state = <EncoderState*>self.packer.arena.zeros(sizeof(EncoderState))
        cdef Py_ssize_t n_lanes = self.codes.floats.n_lanes
        state.packing = self.packer.new_packing(n_lanes, n_lanes)
        state.columns = <float*>self.packer.arena.zeros(16 * self.codes.n_words * n_lanes)
        if self.loader is not None:
            self.loader.allocate(&state.loaded)
        if self.codes.basis is not None:
            state.products = <int32_t*>self.packer.arena.take(
                4 * self.codes.basis.words.n_rows * MAX_PANEL_ROWS
            )
        return state

    cdef void encode(
        self, EncoderState* state, Span rows, uint32_t* words, Rounded* rounded
    ) noexcept nogil:
        """Round up to a vector of rows into their place in a panel."""
        cdef const FloatKernels* floats = self.codes.floats
        cdef const Encoded* encoded = &state.encoded
        cdef Py_ssize_t i, width = self.codes.metric.n_columns, n_words = self.codes.n_words
        cdef Py_ssize_t n_lanes = floats.n_lanes
        cdef Rounded* row
        self.packer.take(state.packing, rows)
        cdef Block block = self.packer.convert(state.packing, rows, Span(0, width))
        floats.transpose(&block, state.columns, n_lanes)
        memset(state.columns + width * n_lanes, 0, (4 * n_words - width) * n_lanes * sizeof(float))
        self.codes.kernels.encode(
            &self.grid, state.columns, n_words, NULL, words, &state.encoded,
            rows_after(&self.packer.rows.view, rows),
        )
        for i in range(rows.count):
            row = &rounded[i]
            row[0] = self.describe(encoded, i)
            if row.error < INFINITY and self.loader is not None and not (
                encoded.factor[i] if self.grid.normalise else state.packing.affines[i].scale
            ):
                # A row without a direction is at right angles to all: give it an axis of its own.
                row.length += self.gain * self.gain
                row.code_length += self.gain * self.gain
                self.loader.load(rows.start + i, &state.loaded)
                if state.loaded.squared_length > 0:
                    row[0] = WILD

    cdef void project(
        self, EncoderState* state, const uint32_t* whole, Py_ssize_t n, uint32_t* words,
        Rounded* rounded,
    ) noexcept nogil:
        """From n rows as `encode` left them, to the same for their projections."""
        cdef Py_ssize_t i, k, n_lanes = self.codes.floats.n_lanes
        cdef Py_ssize_t width = self.codes.basis.words.n_rows
        cdef Block products = Block(state.products, MAX_PANEL_ROWS, width, n)
        cdef Terms terms = Terms(BYTE_PRODUCTS, 1, NULL)
        cdef Grid grid = Grid(self.origin, 1, self.grid.largest_code, False, False)
        cdef int bias = tile_bias(self.codes.kernels)
        cdef float scales[16]
        cdef float least_scales[16]
        cdef double error
        self.codes.kernels.tile(
            &terms, &self.codes.basis.words, whole, &products, Destination(NULL, NULL, 0, 0)
        )
        for i in range(n_lanes):
            error = rounded[i].error if i < n and rounded[i].error < INFINITY else 0
            scales[i] = rounded[i].scale * self.codes.basis.gain if error else 0
            # The sieve allows every row the worst error for its scale, so keep that ratio level.
            least_scales[i] = error * sqrt(12.0 / width)
        for k in range(width):
            for i in range(n_lanes):
                state.columns[k * n_lanes + i] = scales[i] * (
                    state.products[k * MAX_PANEL_ROWS + i] - bias * self.codes.basis.sums[k]
                )
        self.codes.kernels.encode(
            &grid, state.columns, width // 4, least_scales, words, &state.encoded, Ahead(NULL, 0)
        )
        for i in range(n):
            error, rounded[i] = rounded[i].error, self.describe(&state.encoded, i)
            rounded[i].error += error

    cdef Rounded describe(self, const Encoded* encoded, Py_ssize_t i) noexcept nogil:
        """Each value of z was rounded up to three times on its way, or eleven if it was mixed, and
        the loss once more."""
        cdef double error, scale = encoded.scale[i], length = encoded.length[i]
        cdef double precision = self.codes.precision
        if self.grid.largest_code == 0:
            error = encoded.loss[i] * (1 + precision)
            error += 256 * FLT_EPSILON * self.codes.metric.n_columns
        else:
            error = (1 + precision) * sqrt(encoded.loss[i]) + 1e-16
            error += (2 + 4 * self.grid.mixes) * FLT_EPSILON * sqrt(length)
        if not error + length < 1e24:
            return WILD
        return Rounded(
            scale, error, length, encoded.code_length[i] * scale * scale, encoded.code_sum[i]
        )


cdef inline Ahead rows_after(const RowView* view, Span rows) noexcept nogil:
    """As many rows again, if they lie end to end and would fit the L2 cache."""
    cdef Py_ssize_t start = rows.start + rows.count
    cdef Py_ssize_t n_bytes = min(rows.count, view.n_rows - start) * view.row_stride
    if view.row_stride != view.n_columns * view.column_stride or not 0 < n_bytes <= 256 << 10:
        return Ahead(NULL, 0)
    return Ahead(view.values + start * view.row_stride, n_bytes)


cdef Encoder make_encoder(Codes codes, Rows rows, bint queries):
    cdef Encoder encoder = Encoder.__new__(Encoder)
    cdef Metric metric = codes.metric
    cdef Frame frame = codes.frame
    cdef Py_ssize_t k
    encoder.codes, encoder.packer = codes, make_packer(rows, codes.floats, 4 * MOST_WORDS)
    cdef float* centre = <float*>encoder.packer.arena.zeros(16 * codes.n_words)
    encoder.origin = <float*>encoder.packer.arena.zeros(4 * count_directions(metric.n_columns))
    if queries and metric.is_dot():  # these are not centred, and their size is their own affair
        frame = Frame(
            <double*>encoder.packer.arena.zeros(metric.n_columns * sizeof(double)),
            power_of_two_below(1 / rows.most) if 1e-300 < rows.most else 1, NULL,
        )
    encoder.grid, encoder.gain = Grid(centre, 1, 127, False, codes.mixed), frame.gain
    if metric.is_angular():
        encoder.loader = make_loader(metric, rows, False)
    if codes.narrow and 1e-33 < frame.gain < 1e33:
        encoder.grid.gain, encoder.grid.normalise = frame.gain, metric.is_angular()
        for k in range(metric.n_columns):
            centre[k] = frame.centre[k]
    else:
        encoder.packer.reframe(frame)
        if metric.is_angular():
            encoder.packer.normalise(encoder.loader)
    if metric.terms.step == ABSOLUTE_DIFFERENCE:
        encoder.grid.largest_code = 0
    elif queries:
        encoder.grid.largest_code = codes.kernels.largest_signed_byte
    return encoder


cdef double code_pair_cost(Py_ssize_t n_columns) except -1:
    """In nanoseconds."""
    cdef double rate = max(integer_kernels().byte_products_per_fma, 0.5)
    return 0.1 + 0.3 * n_columns / (rate * float_kernels(True).n_lanes)


cdef double projected_cost(Basis basis) except -1:
    return code_pair_cost(basis.words.n_rows) + basis.share_passed * HIT_COST
