"""The bounds that rows rounded to bytes give: Euclidean and angular, dot product, Manhattan.

In the derivations x and y are rows in the frame of the codes, x̂ and ŷ their rounded forms, s a
scale and e a bound on what rounding lost. P is the codes' precision, at least 112 float32
roundings: it covers the error of every stored length and the four roundings of the sieve.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt, sqrtf
from libc.stdint cimport INT64_MAX, uint32_t

from simkern._engine.codes cimport code_pair_cost, make_encoder
from simkern._engine.collector cimport Slot, admits, hope_for_the_best, narrow_to_whole_totals
from simkern._engine.dispatch cimport count_starts, tile_bias
from simkern._engine.memory cimport round_up
from simkern._engine.metric cimport Metric
from simkern._engine.ordering cimport Candidate, insert
from simkern._engine.panel_screen cimport Query, as_mesh
from simkern._kernels.tables cimport *

cdef enum:
    MOST_SEEDED_K = 40
    SEED_WORDS = 3 << 16  # of codes and sums, for the L2 cache

cdef Sieve PASS_ALL = Sieve(0, 0, -INFINITY, NULL)


cdef class ByteScreen(PanelScreen):
    cdef int bind_codes(self, Codes codes, Encoder encoder) except -1:
        cdef Metric metric = codes.metric
        cdef Py_ssize_t n_seeded = min(SEED_WORDS // (codes.n_words + 48), codes.n_rows)
        cdef Step step = BYTE_MAXIMA if metric.terms.step == ABSOLUTE_DIFFERENCE else BYTE_PRODUCTS
        self.bind(metric, codes, step)
        self.codes, self.encoder, self.scales = codes, encoder, codes.scales
        self.pair_cost = code_pair_cost(metric.n_columns)
        self.lead = max(n_seeded - 1, 0) // self.y_block * self.y_block
        self.unit = 1 / codes.frame.gain / (encoder.gain if metric.is_dot() else 1)
        # Independent roundings add up to about 0.7 / sqrt(width) of their worst case. A shared
        # grid also clips, and those errors all fall one way.
        self.likely_error = min(3 / sqrt(metric.n_columns) + 0.1 * (step == BYTE_MAXIMA), 1)
        return 0

    cdef int pass_over(self, const char* flags) except -1:
        cdef Py_ssize_t j, n = self.codes.n_rows
        cdef bint terms_lower_the_bar = self.step == BYTE_MAXIMA or self.metric.is_dot()
        cdef float barred = -INFINITY if terms_lower_the_bar else INFINITY
        cdef const float* terms
        cdef float* copy
        cdef int index
        for index in range(1 + (self.codes.lengths != NULL)):
            terms = self.codes.lengths if index else self.codes.terms
            copy = <float*>self.arena.zeros((n + MAX_PANEL_ROWS) * sizeof(float))
            for j in range(n):
                copy[j] = terms[j] if flags[j] else barred
            self.open_terms[index], self.barred_terms[index] = terms, copy
        return 0

    cdef int equip(self, Worker* worker) except -1:
        cdef Py_ssize_t n_words = self.codes.n_words
        cdef Py_ssize_t n_starts = count_starts(self.codes.kernels, n_words)
        cdef Py_ssize_t stride = n_starts + round_up(
            n_words, 1 if self.codes.projected is None else self.kernels.n_lanes
        )
        cdef uint32_t* words = <uint32_t*>self.arena.zeros(4 * stride * self.x_block)
        worker.encoder = self.encoder.new_state()
        worker.sums = <int32_t*>self.arena.take(
            4 * self.kernels.tile_rows * (self.lead + self.y_block)
        )
        worker.panel = <uint32_t*>self.arena.take(4 * n_words * MAX_PANEL_ROWS)
        worker.wide_row = <double*>self.arena.take(self.metric.n_columns * sizeof(double))
        worker.job.x = Block(words + n_starts, stride, 0, n_words)
        return 0

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        cdef Py_ssize_t start, stop = queries.start + queries.count, n_lanes = self.kernels.n_lanes
        cdef Rounded rounded[16]
        for start from queries.start <= start < stop by n_lanes:
            self.encode(worker, Span(start, min(n_lanes, stop - start)), rounded)
            self.file_queries(worker, Span(start, min(n_lanes, stop - start)), rounded)

    cdef void encode(self, Worker* worker, Span queries, Rounded* rounded) noexcept nogil:
        """Round up to a vector of queries into the worker's panel."""
        self.encoder.encode(worker.encoder, queries, worker.panel, rounded)

    cdef void file_queries(self, Worker* worker, Span queries, Rounded* rounded) noexcept nogil:
        """Move them from there to their places among the worker's queries."""
        cdef Py_ssize_t i, k, n_words = self.codes.n_words, stride = worker.job.x.stride
        cdef Py_ssize_t first = queries.start - worker.rows.start
        cdef uint32_t* words = <uint32_t*>worker.job.x.values + first * stride
        cdef Block panel = Block(worker.panel, self.kernels.panel_rows, n_words, queries.count)
        cdef const IntegerKernels* kernels = self.codes.kernels
        # Beside projections, the whole codes are multiplied pair by pair rather than in the tile.
        cdef int bias = tile_bias(kernels) if self.codes.projected is None else kernels.byte_bias
        cdef Query* query
        self.kernels.transpose(&panel, words, stride)
        for i in range(queries.count):
            query = &worker.queries[first + i]
            query.words, query.row = words + i * stride, rounded[i]
            query.bias = bias * query.row.code_sum
            if not self.metric.is_dot():  # the blur of both rows
                query.row.error += 2 * self.codes.blur
            query.code_norm = sqrt(query.row.code_length) * (1 + self.codes.precision)
            # A sum is at most 255 times the 1-norm of the codes, and is rounded four times.
            query.fuzz = 510 * FLT_EPSILON * sqrt(4 * n_words) * query.code_norm / query.row.scale
            if self.step == BYTE_PRODUCTS:
                for k in range(n_words):
                    words[i * stride + k] ^= 0x01010101U * kernels.byte_bias  # to signed bytes
                kernels.write_starts(words + i * stride, n_words)

    cdef const double* widen(self, Worker* worker, Py_ssize_t query) noexcept nogil:
        cdef const RowView* x = &self.encoder.packer.rows.view
        self.encoder.packer.wide.gather(x, Span(query, 1), Span(0, x.n_columns), worker.wide_row, 0)
        return worker.wide_row

    cdef void seed(self, Worker* worker, Collector collector, Span strip, Span rows) noexcept nogil:
        """Limits that start infinite let hundreds of rows through before they bite. Looking at
        the first sums twice is cheaper."""
        cdef Py_ssize_t i, stride = round_up(rows.count, MAX_PANEL_ROWS)
        if not 0 < collector.k <= MOST_SEEDED_K or rows.count < 2 * MAX_PANEL_ROWS or (
            collector.mirror
        ):
            return
        worker.job.known = Block(worker.sums, stride, strip.count, stride)
        self.sum_rows(worker, strip, rows, worker.job.known)
        worker.job.known.values = worker.sums - strip.start * stride - rows.start
        rows.count -= rows.count % MAX_PANEL_ROWS
        for i in range(strip.start, strip.start + strip.count):
            self.seed_slot(worker, collector, i, rows)

    cdef void sum_rows(self, Worker* worker, Span queries, Span rows, Block sums) noexcept nogil:
        """Store the sums of some of the worker's queries, up to the end of the rows' last panel."""
        cdef Py_ssize_t start, n_rows = round_up(rows.count, MAX_PANEL_ROWS)
        cdef Terms terms = Terms(self.step, 1, NULL)
        cdef Block x = worker.job.x
        x.values, x.n_rows = <uint32_t*>x.values + queries.start * x.stride, queries.count
        for start from 0 <= start < n_rows by self.y_block:
            sums.n_columns = min(self.y_block, n_rows - start)
            self.codes.kernels.tile(
                &terms, &x, self.codes.words + (rows.start + start) * x.n_columns, &sums,
                Destination(NULL, NULL, 0, 0),
            )
            sums.values = <int32_t*>sums.values + self.y_block

    cdef void refine(self, Worker* worker, Hit* hits, Py_ssize_t n) noexcept nogil:
        """Turn the tile's sums into those that `bound` takes, if they differ."""

    cdef void seed_slot(
        self, Worker* worker, Collector collector, Py_ssize_t index, Span rows
    ) noexcept nogil:
        """Take the most promising row of each of some groups; their k-th upper bound is a limit."""
        cdef Py_ssize_t k = collector.k, n_groups = MAX_PANEL_ROWS // (2 if k <= 8 else 1), h, n = 0
        cdef const Block* known = &worker.job.known
        cdef const int32_t* sums = <const int32_t*>known.values + index * known.stride
        cdef Query* query = &worker.queries[index]
        cdef Slot* slot = &collector.slots[index]
        cdef Sieve sieve = self.aim(query, 0, True)
        cdef Mesh mesh = as_mesh(sieve)
        cdef int32_t best[MAX_PANEL_ROWS]
        cdef Hit hits[MAX_PANEL_ROWS]
        cdef Candidate winners[MAX_PANEL_ROWS]
        if not sieve.terms:
            return
        mesh.terms += rows.start
        self.codes.kernels.favourites(
            &mesh, self.scales + rows.start if self.scales else NULL, sums + rows.start, rows.count,
            n_groups, best,
        )
        for h in range(n_groups):
            hits[n] = Hit(rows.start + best[h], index, sums[rows.start + best[h]])
            n += admits(collector, slot, hits[n].position)
            if n == k + self.spare_seeds:
                break
        self.refine(worker, hits, n)
        for h in range(n):
            winners[h] = Candidate(INFINITY, hits[h].position, -INFINITY)
            self.bound(query, hits[h].sum, &winners[h])
        for h in range(n):
            if collector.scorer.whole_totals:
                narrow_to_whole_totals(self.metric, &winners[h])
            hope_for_the_best(collector, slot, &winners[h])
            insert(winners, h, winners[h])
        if n >= k and winners[k - 1].upper < slot.limit:
            slot.limit, slot.limit_position = winners[k - 1].upper, INT64_MAX


cdef class EuclideanScreen(ByteScreen):
    """Two bounds, of which the first is the tighter for rows closer than they are long:

    - by the triangle inequality, |x - y| is within e(x) + e(y) of |x̂ - ŷ|;
    - x·y is within |x̂| e(y) + e(x) |y| of x̂·ŷ, and 2 |y| <= t + |y|² / t for a typical length t.

    Cosine and correlation distances are half the squared distance between unit rows.
    """

    cdef int bind_codes(self, Codes codes, Encoder encoder) except -1:
        self.can_mirror, self.per_typical = True, 1 / codes.typical_length
        self.slack = codes.metric.scorer_error() if codes.metric.is_angular() else 0
        self.squared_unit = (0.5 if codes.metric.is_angular() else 1) / codes.frame.gain ** 2
        return ByteScreen.bind_codes(self, codes, encoder)

    cdef Sieve mirror_sieve(self, const Query* query) noexcept nogil:
        # With r the limit of y plus e(y), (r + e(x))² <= (1 + 1/64) r² + 65 e(x)², whose two parts
        # go into the term and the bar.
        cdef double weight = 0.5 / query.row.scale, error = query.row.error
        cdef double length = query.row.code_length * (1 - 2 * self.codes.precision)
        return Sieve(query.fuzz - query.bias, weight, (length - 66 * error * error) * weight, NULL)

    cdef double mirror_term(self, Py_ssize_t position, double limit) noexcept nogil:
        cdef double reach = in_frame(self, limit) + self.codes.errors[position]
        return self.codes.terms[position] - 1.017 * reach * reach if reach < 1e12 else -INFINITY

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties) noexcept nogil:
        cdef Query* query = <Query*>query_pointer
        cdef double precision = self.codes.precision, weight = 0.5 / query.row.scale
        cdef double error = query.row.error, norm = query.code_norm
        cdef double typical = self.codes.typical_length
        limit = in_frame(self, limit)
        if not limit + error < 1e12:
            return PASS_ALL
        # Both sieves have 2 s(x) s(y) sum on the left, with e(y) <= error_per_scale s(y).
        if self.codes.lengths and 2 * norm * typical < limit * (norm + typical):
            limit += 2 * self.codes.blur
            return Sieve(
                2 * norm * self.codes.error_per_scale * weight + query.fuzz - query.bias,
                (1 - 2 * precision - error * self.per_typical * (1 + 2 * precision)) * weight,
                (query.row.length * (1 - 2 * precision) - error * typical - limit * limit) * weight,
                self.codes.lengths,
            )
        # With r = limit + e(x), a row is out of reach if |x̂ - ŷ|² > (r + e(y))², that is if
        # 2 x̂·ŷ + 2 r e(y) < |x̂|² - r² + (|ŷ|² - e(y)²). The last bracket is the row's term.
        limit += error * (1 + precision)
        return Sieve(
            2 * limit * self.codes.error_per_scale * weight + query.fuzz - query.bias, weight,
            (query.row.code_length * (1 - 2 * precision) - limit * limit) * weight,
            self.codes.terms,
        )

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef Py_ssize_t j = candidate.position
        cdef double y_error = self.codes.errors[j], error = query.row.error + y_error
        if not error < INFINITY:
            return
        cdef double precision = self.codes.precision, norm = query.code_norm
        cdef double scales = 2 * query.row.scale * self.codes.scales[j]
        cdef double product = scales * (value - query.bias), doubt = scales * query.fuzz
        cdef double lengths, low, high, typical = self.codes.typical_length
        if self.codes.lengths and product < max(query.row.length, self.codes.lengths[j]):
            lengths = query.row.length + self.codes.lengths[j]
            doubt += 2 * precision * lengths + (1 + precision) * (
                2 * norm * y_error
                + query.row.error * (typical + self.codes.lengths[j] * self.per_typical)
            )
            # Moving a distance d by b moves its square by at most b (1 + d²) + b².
            error = 2 * self.codes.blur
            doubt += error * (1 + lengths - product + doubt + error)
            low, high = max(lengths - product - doubt, 0), lengths - product + doubt
        else:
            lengths = query.row.code_length + self.codes.terms[j] + y_error * y_error
            doubt += 5 * precision * (lengths + y_error * y_error)
            low = max(sqrtf(max(lengths - product - doubt, 0)) * (1 - precision) - error, 0)
            high = (sqrtf(lengths - product + doubt) + error) * (1 + precision)
            if self.metric.finish.formula == SQUARE_ROOT:
                candidate.lower, candidate.upper = low * self.unit, high * self.unit
                return
            low, high = low * low, high * high
        if self.metric.finish.formula == SQUARE_ROOT:
            candidate.lower, candidate.upper = sqrt(low) * self.unit, sqrt(high) * self.unit
        else:
            candidate.lower = low * self.squared_unit - self.slack
            candidate.upper = high * self.squared_unit + self.slack


cdef inline double in_frame(EuclideanScreen self, double limit) noexcept nogil:
    """A limit as a Euclidean distance in the frame, rounded up."""
    if self.metric.is_angular():
        limit = sqrt(2 * (limit + self.slack))
    elif self.metric.finish.formula == IDENTITY:
        limit = sqrt(limit)
    return limit * self.encoder.gain * (1 + self.codes.precision)


cdef class DotScreen(ByteScreen):
    """Y is centred and X is not: x·(centre + y) is within |x̂| e(y) + e(x) |y| of x·centre + x̂·ŷ.
    A row's term bounds |y|."""

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        cdef Py_ssize_t i, k, width = self.metric.n_columns
        cdef const double* row
        cdef double product
        cdef Query* query
        ByteScreen.take(self, worker, queries)
        for i in range(queries.count):
            query, row = &worker.queries[i], self.widen(worker, queries.start + i)
            query.shift, query.shift_error = 0, 1e-300
            for k in range(width):
                product = row[k] * self.codes.frame.centre[k]
                query.shift += product
                query.shift_error += fabs(product)
            query.shift_error *= 1e-15 * (width + 16)  # covers the scorer's error too
            query.shift_error += self.codes.blur * query.code_norm * self.unit
            query.row.error += self.codes.precision * query.code_norm + 1e-9  # narrowing
            if not query.shift_error < 1e290:
                query.row.error = INFINITY

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double scale = query.row.scale
        cdef double least = (-limit - query.shift - query.shift_error) / (self.unit * scale)
        if not query.row.error + fabs(least) < 1e30:
            return PASS_ALL
        return Sieve(
            query.code_norm * self.codes.error_per_scale / scale + query.fuzz - query.bias,
            -query.row.error / scale, least - self.codes.precision * fabs(least), self.codes.terms,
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
    e(x) + e(y) of |x̂ - ŷ|. A row's term is the sum of its codes plus e(y).

    The way from a query beyond the grid to any ŷ leads through the grid's nearest point. So that
    stretch is no error, but a shift of all its distances.
    """

    cdef double bias  # what the 128 added to each code adds to twice a sum
    cdef double fuzz  # the roundings of a term and of the sieve, apart from those of e(y)

    cdef int bind_codes(self, Codes codes, Encoder encoder) except -1:
        self.bias = 1024 * codes.n_words
        self.fuzz, self.can_mirror = 8 * FLT_EPSILON * self.bias, True
        return ByteScreen.bind_codes(self, codes, encoder)

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        cdef Py_ssize_t i
        cdef Query* query
        ByteScreen.take(self, worker, queries)
        for i in range(queries.count):
            query = &worker.queries[i]
            query.shift = 0
            if query.row.length > 0:
                query.shift = self.way_to_grid(self.widen(worker, queries.start + i))
                query.row.error += 1e-15 * (self.metric.n_columns + 16) * query.shift

    cdef inline double way_to_grid(self, const double* row) noexcept nogil:
        """In float64, since it may be many times the distances' spread."""
        cdef Frame frame = self.codes.frame
        cdef double z, way = 0
        cdef Py_ssize_t k
        for k in range(self.metric.n_columns):
            z = (row[k] - frame.centre[k]) * frame.gain
            way += max(fabs(z * (frame.stretches[k] if frame.stretches else 1) + 0.5) - 127.5, 0)
        return way

    cdef Sieve mirror_sieve(self, const Query* query) noexcept nogil:
        return self.aim(<void*>query, 0, True)

    cdef double mirror_term(self, Py_ssize_t position, double limit) noexcept nogil:
        # The limit moves from the bar to the term; the precision covers its roundings there.
        cdef double reach = limit / self.unit * (1 + self.codes.precision)
        return self.codes.terms[position] + reach if reach < 1e30 else INFINITY

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double reach = limit / self.unit - query.shift + query.row.error
        if not reach < 1e30:
            return PASS_ALL
        reach += fabs(reach) * self.codes.precision
        return Sieve(
            -2, -1, -(reach + self.fuzz + query.row.code_sum + self.bias), self.codes.terms
        )

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double y_error = self.codes.errors[candidate.position]
        cdef double y_sum = self.codes.terms[candidate.position] - y_error
        cdef double steps = query.shift + 2 * value - self.bias - query.row.code_sum - y_sum
        cdef double error = (query.row.error + y_error) * (1 + self.codes.precision) + self.fuzz
        if error < INFINITY:
            candidate.lower = (steps - error) * self.unit
            candidate.upper = (steps + error) * self.unit


cdef Screen code_screen(Codes codes, Rows x):
    """None if a distance in the frame cannot be turned back into the data's own terms."""
    cdef ByteScreen screen
    if codes.metric.terms.step == ABSOLUTE_DIFFERENCE:
        screen = ManhattanScreen.__new__(ManhattanScreen)
    elif codes.metric.is_dot():
        screen = DotScreen.__new__(DotScreen)
    else:
        screen = EuclideanScreen.__new__(EuclideanScreen)
    screen.bind_codes(codes, make_encoder(codes, x, True))
    return screen if 1e-120 < screen.unit < 1e120 else None
