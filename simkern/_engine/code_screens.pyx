"""Screens that run the integer tile over panels of bytes or bits.

In the derivations x and y are rows in the frame of the codes, x̂ and ŷ their rounded forms, s a
scale and e a bound on what rounding lost. P is the codes' precision, at least 96 float32
roundings: it covers the error of every stored length and the four roundings of the sieve.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport uint32_t

from simkern._engine.bits cimport BitRows, as_bits
from simkern._engine.codes cimport Encoder, EncoderState, Rounded, make_encoder
from simkern._engine.collector cimport Candidate, Collector
from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.memory cimport Arena, ceil_div, clamp
from simkern._engine.metric cimport MEMBERSHIP
from simkern._engine.rows cimport span_of
from simkern._engine.screen cimport aim_at_counts, distance_of_counts
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport *

cdef enum:
    Y_BLOCK_BYTES = 256 << 10  # for the L2 cache
    N_SUMS = 3072  # for the L1 cache

cdef Sieve PASS_ALL = Sieve(0, 0, 0, -INFINITY, NULL, NULL)


cdef struct Query:
    Rounded row
    double bias  # what the 128 added to each code of Y adds to a sum
    double fuzz  # the error of a float32 sum, less the bias
    double code_norm  # at least |x̂|
    double shift  # for dot products, x·centre
    double shift_error


cdef struct Worker:
    Span rows
    Block words
    Query* queries
    float* sums
    EncoderState* encoder
    uint32_t* panel
    double* wide_row


cdef class PanelScreen(Screen):
    cdef Panels panels
    cdef Terms terms
    cdef Arena arena
    cdef Worker** workers
    cdef Py_ssize_t x_strip

    cdef int bind(self, Metric metric, Panels panels, Step step) except -1:
        cdef Py_ssize_t tile_rows = panels.floats.tile_rows
        self.metric, self.panels, self.kernels = metric, panels, panels.floats
        self.terms, self.arena = Terms(step, 1, NULL), Arena()
        self.y_block = MAX_PANEL_ROWS * clamp(
            Y_BLOCK_BYTES // (4 * MAX_PANEL_ROWS * max(panels.n_words, 1)),
            1, N_SUMS // tile_rows // MAX_PANEL_ROWS,
        )
        self.x_strip = N_SUMS // self.y_block // tile_rows * tile_rows
        self.x_block = clamp(Y_BLOCK_BYTES // (4 * max(panels.n_words, 1)), 48, 512)
        return 0

    cdef int allocate(self, int n_workers) except -1:
        cdef Worker* worker
        cdef int index
        self.workers = <Worker**>self.arena.take(n_workers * sizeof(Worker*))
        for index in range(n_workers):
            worker = self.workers[index] = <Worker*>self.arena.zeros(sizeof(Worker))
            worker.queries = <Query*>self.arena.take(self.x_block * sizeof(Query))
            worker.sums = <float*>self.arena.zeros(N_SUMS * sizeof(float))
            self.equip(worker)
        return 0

    cdef int equip(self, Worker* worker) except -1:
        return 0

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        """Set the worker's `words` and `queries`."""

    cdef Status scan(self, int index, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Worker* worker = self.workers[index]
        cdef Py_ssize_t y_index, first, i
        cdef Block strip, sums
        cdef Span y_rows
        if worker.rows.start != queries.start or worker.rows.count != queries.count:
            worker.rows = queries
            self.take(worker, queries)
        for y_index in range(ceil_div(rows.count, self.y_block)):
            y_rows = span_of(y_index, self.y_block, rows.count)
            y_rows.start += rows.start
            for first from 0 <= first < queries.count by self.x_strip:
                strip = worker.words
                strip.values = <uint32_t*>strip.values + first * strip.stride
                strip.n_rows = min(self.x_strip, queries.count - first)
                sums = Block(worker.sums, self.y_block, strip.n_rows, y_rows.count)
                self.panels.kernels.tile(
                    &self.terms, &strip, self.panels.words + y_rows.start * strip.n_columns, &sums,
                    NULL,
                )
                for i in range(strip.n_rows):
                    self.harvest(
                        collector, &collector.slots[first + i], &worker.queries[first + i],
                        worker.sums + i * self.y_block, y_rows,
                    )
        return OK


cdef class BitScreen(PanelScreen):
    """Counts of common bits give Hamming and Jaccard distances exactly."""

    cdef BitRows bits
    cdef double factor

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        cdef Py_ssize_t i, n_words = self.panels.n_words
        worker.words = Block(
            <uint32_t*>self.bits.words.view.values + queries.start * n_words, n_words,
            queries.count, n_words,
        )
        for i in range(queries.count):
            worker.queries[i].row.code_sum = self.bits.counts[queries.start + i]

    cdef Sieve aim(self, void* query, double limit, bint ties, Span rows) noexcept nogil:
        return aim_at_counts(
            self.metric, (<Query*>query).row.code_sum, self.factor, limit, ties,
            self.panels.terms + rows.start,
        )

    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil:
        cdef double sizes = (<Query*>query).row.code_sum + self.panels.terms[candidate.position]
        candidate.lower = distance_of_counts(self.metric, sizes, self.factor * value)
        candidate.upper = candidate.lower


cdef class ByteScreen(PanelScreen):
    cdef Codes codes
    cdef Encoder encoder
    cdef double unit  # of the frame, in the data's own terms

    cdef int equip(self, Worker* worker) except -1:
        cdef Py_ssize_t n_words = self.codes.n_words
        worker.encoder = self.encoder.new_state()
        worker.panel = <uint32_t*>self.arena.take(4 * n_words * MAX_PANEL_ROWS)
        worker.words = Block(self.arena.take(4 * n_words * self.x_block), n_words, 0, n_words)
        return 0

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        cdef Py_ssize_t first, i, n_words = self.codes.n_words, n_lanes = self.kernels.n_lanes
        cdef uint32_t* words = <uint32_t*>worker.words.values
        cdef Block panel = Block(worker.panel, self.kernels.panel_rows, n_words, 0)
        cdef Rounded rounded[16]
        cdef Query* query
        for first from 0 <= first < queries.count by n_lanes:
            panel.n_columns = min(n_lanes, queries.count - first)
            self.encoder.encode(
                worker.encoder, Span(queries.start + first, panel.n_columns), worker.panel, rounded
            )
            self.kernels.transpose(&panel, words + first * n_words, n_words)
            for i in range(panel.n_columns):
                query = &worker.queries[first + i]
                query.row, query.bias = rounded[i], 128 * rounded[i].code_sum
                query.code_norm = sqrt(query.row.code_length) * (1 + self.codes.precision)
                # A sum is at most 255 times the 1-norm of the codes, and is rounded four times.
                query.fuzz = 510 * FLT_EPSILON * sqrt(4 * n_words) * (
                    query.code_norm / query.row.scale
                )
        if self.terms.step == BYTE_PRODUCTS:
            for i in range(queries.count * n_words):
                words[i] ^= 0x80808080U  # to signed bytes


cdef class EuclideanScreen(ByteScreen):
    """By the triangle inequality, |x - y| is within e(x) + e(y) of |x̂ - ŷ|.

    Cosine and correlation distances are half the squared distance between unit rows.
    """

    cdef double blur  # how far normalising may have moved two rows
    cdef double slack  # the scorer's own absolute error

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties, Span rows) noexcept nogil:
        # With r the limit plus e(x), a row is out of reach if |x̂ - ŷ|² > (r + e(y))², that is if
        #   2 s(x) s(y) sum + 2 r e(y) < |x̂|² - r² + (|ŷ|² - e(y)²).
        # The last bracket is the row's term, and e(y) is at most error_per_scale times s(y).
        cdef const Query* query = <const Query*>query_pointer
        cdef double precision = self.codes.precision, weight = 0.5 / query.row.scale
        if self.metric.is_angular():
            limit = sqrt(2 * (limit + self.slack))
        elif self.metric.finish.formula == IDENTITY:
            limit = sqrt(limit)
        cdef double reach = (limit * self.encoder.gain + query.row.error + self.blur) * (1 + precision)
        if not reach < 1e12:
            return PASS_ALL
        return Sieve(
            2 * reach * self.codes.error_per_scale * weight + query.fuzz - query.bias, 0, weight,
            (query.row.code_length * (1 - 2 * precision) - reach * reach) * weight,
            self.codes.scales + rows.start, self.codes.terms + rows.start,
        )

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef Py_ssize_t j = candidate.position
        cdef double y_error = self.codes.errors[j], error = query.row.error + y_error + self.blur
        if not error < INFINITY:
            return
        cdef double precision = self.codes.precision
        cdef double scales = 2 * query.row.scale * self.codes.scales[j]
        cdef double product = scales * (value - query.bias)
        cdef double lengths = query.row.code_length + self.codes.terms[j] + y_error * y_error
        cdef double doubt = scales * query.fuzz + 5 * precision * (lengths + y_error * y_error)
        cdef double low = max(sqrt(max(lengths - product - doubt, 0)) - error, 0)
        cdef double high = sqrt(lengths - product + doubt) + error
        low, high = low * low * (1 - precision), high * high * (1 + precision)
        if self.codes.lengths:
            # Far apart, this is tighter: x·y is within |x̂| e(y) + e(x) |y| of x̂·ŷ.
            lengths = query.row.length + self.codes.lengths[j]
            doubt += 2 * (1 + precision) * (
                query.code_norm * y_error + query.row.error * sqrt(self.codes.lengths[j])
            ) + self.blur * (2 + high + self.blur)
            low, high = max(low, lengths - product - doubt), min(high, lengths - product + doubt)

        if self.metric.finish.formula == SQUARE_ROOT:
            candidate.lower, candidate.upper = sqrt(low) * self.unit, sqrt(high) * self.unit
        else:
            scales = self.unit * (0.5 if self.metric.is_angular() else 1)
            candidate.lower = low * self.unit * scales - self.slack
            candidate.upper = high * self.unit * scales + self.slack


cdef class DotScreen(ByteScreen):
    """Y is centred and X is not: x·(centre + y) is within |x̂| e(y) + e(x) |y| of x·centre + x̂·ŷ.
    A row's term bounds |y|."""

    cdef const FloatKernels* wide

    cdef int equip(self, Worker* worker) except -1:
        worker.wide_row = <double*>self.arena.take(self.metric.n_columns * sizeof(double))
        return ByteScreen.equip(self, worker)

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        cdef Py_ssize_t i, k, width = self.metric.n_columns
        cdef double product
        cdef Query* query
        ByteScreen.take(self, worker, queries)
        for i in range(queries.count):
            query = &worker.queries[i]
            self.wide.gather(
                &self.encoder.packer.rows.view, Span(queries.start + i, 1), Span(0, width),
                worker.wide_row, 0,
            )
            query.shift, query.shift_error = 0, 1e-300
            for k in range(width):
                product = worker.wide_row[k] * self.codes.frame.centre[k]
                query.shift += product
                query.shift_error += fabs(product)
            query.shift_error *= 1e-15 * (width + 16)  # covers the scorer's error too
            query.row.error += self.codes.precision * query.code_norm
            if not query.shift_error < 1e290:
                query.row.error = INFINITY

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties, Span rows) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double scale = query.row.scale
        cdef double least = (-limit - query.shift - query.shift_error) / (self.unit * scale)
        if not query.row.error + fabs(least) < 1e30:
            return PASS_ALL
        return Sieve(
            query.code_norm * self.codes.error_per_scale / scale + query.fuzz - query.bias, 0,
            -query.row.error / scale, least - self.codes.precision * fabs(least),
            self.codes.scales + rows.start, self.codes.terms + rows.start,
        )

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef Py_ssize_t j = candidate.position
        cdef double scales = query.row.scale * self.codes.scales[j]
        cdef double distance = -query.shift - scales * (value - query.bias) * self.unit
        cdef double error = query.shift_error + self.unit * (
            query.code_norm * self.codes.errors[j] + query.row.error * self.codes.terms[j]
            + scales * query.fuzz
        )
        if error < INFINITY:
            candidate.lower, candidate.upper = distance - error, distance + error


cdef class ManhattanScreen(ByteScreen):
    """On the shared grid |a - b| = 2 max(a, b) - a - b, and the 1-norm |x - y| is within
    e(x) + e(y) of |x̂ - ŷ|. A row's term is the sum of its codes plus e(y)."""

    cdef double bias  # what the 128 added to each code adds to twice a sum
    cdef double fuzz  # the roundings of a term and of the sieve, apart from those of e(y)

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties, Span rows) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double reach = (limit / self.unit + query.row.error) * (1 + self.codes.precision)
        if not reach < 1e30:
            return PASS_ALL
        return Sieve(
            0, -2, -1, -(reach + self.fuzz + query.row.code_sum + self.bias), NULL,
            self.codes.terms + rows.start,
        )

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double y_error = self.codes.errors[candidate.position]
        cdef double y_sum = self.codes.terms[candidate.position] - y_error
        cdef double steps = 2 * value - self.bias - query.row.code_sum - y_sum
        cdef double error = (query.row.error + y_error) * (1 + self.codes.precision) + self.fuzz
        if error < INFINITY:
            candidate.lower = (steps - error) * self.unit
            candidate.upper = (steps + error) * self.unit


cdef double code_pair_cost(Metric metric) except -1:
    """In nanoseconds."""
    cdef double rate = max(integer_kernels().byte_products_per_fma, 0.5)
    return 0.1 + 0.3 * metric.n_columns / (rate * float_kernels(True).n_lanes)


cdef Screen code_screen(Codes codes, Rows x):
    """None if a distance in the frame cannot be turned back into the data's own terms."""
    cdef Metric metric = codes.metric
    cdef bint manhattan = metric.terms.step == ABSOLUTE_DIFFERENCE
    cdef Encoder encoder = make_encoder(codes, x, True)
    cdef ByteScreen screen
    cdef EuclideanScreen euclidean
    cdef ManhattanScreen grid
    cdef DotScreen dot
    if manhattan:
        screen = grid = ManhattanScreen.__new__(ManhattanScreen)
        grid.bias = 1024 * codes.n_words
        grid.fuzz = 8 * FLT_EPSILON * grid.bias
    elif metric.is_dot():
        screen = dot = DotScreen.__new__(DotScreen)
        dot.wide = float_kernels(False)
    else:
        screen = euclidean = EuclideanScreen.__new__(EuclideanScreen)
        if metric.is_angular():
            euclidean.slack = 1e-13
            euclidean.blur = encoder.gain * (2 * codes.precision if codes.narrow else 1e-13)
    screen.bind(metric, codes, BYTE_MAXIMA if manhattan else BYTE_PRODUCTS)
    screen.codes, screen.encoder, screen.pair_cost = codes, encoder, code_pair_cost(metric)
    screen.unit = 1 / codes.frame.gain / (encoder.gain if metric.is_dot() else 1)
    return screen if 1e-120 < screen.unit < 1e120 else None


cdef Screen bit_screen(Metric metric, Panels panels, Rows x, n_threads):
    cdef BitScreen screen = BitScreen.__new__(BitScreen)
    screen.bind(metric, panels, COMMON_BITS)
    screen.bits, screen.factor = as_bits(x, n_threads), 1 if metric.form == MEMBERSHIP else 2
    screen.pair_cost = 0.1 + 0.5 * panels.n_words / panels.floats.n_lanes
    return screen
