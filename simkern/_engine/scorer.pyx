"""The exact scorer: one pair's distance in float64, the same to the bit on every instruction
set and for dense and sparse rows. It defines what a search returns, and settles the pairs of a
matrix that a faster route cannot vouch for.
"""

from cython cimport floating
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, isfinite, ldexp, pow
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from simkern._engine.lists cimport (
    are_disjoint, clear_lanes, deal_pair, multiply, multiply_dense, subtract, table_bits
)
from simkern._engine.loader cimport (
    add_term, deal_row, finish_sums, lanes_capacity, make_loader, needs_no_scaling, scale_to_one
)
from simkern._engine.metric cimport CENTRED_UNIT, MEMBERSHIP, PLAIN, SPHERE, UNIT, jaccard
from simkern._engine.rows cimport get, holds_float_rows, is_column_major, stored_entries
from simkern._engine.sphere cimport haversine
from simkern._kernels.tables cimport *


cdef struct Pair:
    Terms terms
    const double* x
    const double* y
    Py_ssize_t n


cdef bint adds_sizes(Metric metric) noexcept:
    """Whether two rows that share no column have, by definition, the sum of their sizes as their
    total. That lets a sparse search rank the many such rows exactly without scoring them. Rows
    narrow enough for a tree keep the plain order of summation, which the tree relies on."""
    return (
        metric.terms.step != PRODUCT and metric.terms.step != LARGEST_DIFFERENCE
        and metric.form == PLAIN and metric.n_columns > MOST_ORDERED_COLUMNS
        and not metric.is_count()
    )


cdef bint is_mostly_zeros(Metric metric, Rows rows) noexcept:
    """Whether a row is sooner scored as a list of its entries than expanded."""
    cdef int columns_per_entry = 5 if metric.needs_compensation() else 16
    return rows.view.offsets and rows.view.n_columns > columns_per_entry * (rows.mean_entries() + 2)


cdef Scorer make_scorer(Metric metric, Rows x, Rows y, bint listed=False):
    cdef Scorer scorer = Scorer.__new__(Scorer)
    cdef bint exact_integers = metric.needs_exact_integers(x, y)
    # Listing a dense row of Y for each pair would cost more than expanding a row of X once.
    listed = listed or exact_integers or (
        y.view.offsets != NULL and (is_mostly_zeros(metric, x) or is_mostly_zeros(metric, y))
    )
    scorer.metric = metric
    scorer.x = make_loader(metric, x, listed, exact_integers)
    scorer.y = make_loader(metric, y, listed, exact_integers)
    scorer.kernels, scorer.arena = scorer.x.kernels, scorer.x.arena
    scorer.capacity = lanes_capacity(scorer.x.capacity + scorer.y.capacity, metric.n_columns)
    scorer.whole_totals = (
        x.whole and y.whole and metric.form == PLAIN and not metric.terms.weights
        and metric.finish.formula != POWER and not metric.is_count()
    )
    scorer.exact_sums = (
        x.whole and y.whole and (metric.form == PLAIN or metric.form == UNIT)
        and not metric.terms.weights and metric.terms.step != REAL_POWER
        and metric.n_columns * pow(x.most + y.most, max(metric.terms.p, 2)) < 2.0**53
    )
    scorer.compensated = metric.needs_compensation() and not scorer.exact_sums
    if scorer.exact_sums:
        scorer.x.compensated = scorer.y.compensated = False
    scorer.adds_sizes = adds_sizes(metric) and not exact_integers
    scorer.seeks_apart = scorer.adds_sizes and not scorer.exact_sums
    scorer.subtracts_lists = (
        listed and scorer.adds_sizes and not metric.terms.weights
        and metric.terms.step in (SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
    )
    scorer.reads_in_place = (
        (metric.form == PLAIN or metric.form == UNIT)
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and not (listed or metric.terms.weights or scorer.compensated)
        and holds_float_rows(&y.view)
    )
    scorer.multiplies_in_place = (
        (metric.form == UNIT or metric.is_dot()) and listed and y.view.dtype in (FLOAT32, FLOAT64)
        and (y.view.offsets != NULL or holds_float_rows(&y.view))
    )
    cdef double n_entries = x.mean_entries() + y.mean_entries() if listed else 2 * metric.n_columns
    if scorer.multiplies_in_place and not y.view.offsets:
        n_entries = 2 * x.mean_entries()
    cdef double entry_cost = 10 if metric.terms.step == REAL_POWER else 3 if listed else 0.1
    if listed and metric.terms.step == PRODUCT:
        entry_cost = 1
    entry_cost += 0.1 * scorer.compensated + 1.2 * is_column_major(y)
    entry_cost += 0.4 * (metric.form == CENTRED_UNIT)
    scorer.pair_cost = 25 + 80 * (metric.form == CENTRED_UNIT) + n_entries * entry_cost
    if y.view.offsets and not listed:  # a row has to be expanded
        scorer.pair_cost += 70
    return scorer


cdef class Scorer:
    """`pair_cost` is a rough figure in nanoseconds."""

    cdef Desk* new_desk(self) except NULL:
        cdef Desk* desk = <Desk*>self.arena.take(sizeof(Desk))
        cdef Py_ssize_t n = self.capacity
        self.x.allocate(&desk.x)
        self.y.allocate(&desk.y)
        desk.x_lanes = <double*>self.arena.take(3 * n * sizeof(double))
        desk.tabled = -1
        desk.n_dealt = n  # most searches never deal, so the first to do so clears the lanes
        if self.x.listed:
            if self.metric.terms.weights:
                memset(desk.x_lanes + 2 * n, 0, n * sizeof(double))
            desk.places = <Py_ssize_t*>self.arena.take(
                sizeof(Py_ssize_t) << table_bits(self.x.capacity)
            )
            desk.matches = <Py_ssize_t*>self.arena.take((self.y.capacity + 1) * sizeof(Py_ssize_t))
        desk.y_lanes, desk.weight_lanes = desk.x_lanes + n, desk.x_lanes + 2 * n
        return desk

    cdef double score(self, Desk* desk, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef const Row* x = &desk.x
        cdef const Row* y = &desk.y
        self.x.load(i, &desk.x)
        cdef double total = NAN
        if self.reads_in_place:
            total = score_in_place(self, desk, j)
        elif self.multiplies_in_place and (self.y.lengths or self.metric.is_dot()):
            total = score_entries_in_place(self, desk, j)
        if total == total:
            return total
        self.y.load(j, &desk.y)
        if self.metric.form == SPHERE:
            return haversine(x.values, y.values)

        cdef bint are_apart = False
        if self.subtracts_lists:
            total = subtract(
                x, y, self.metric.terms.step == SQUARED_DIFFERENCE, self.compensated, &are_apart
            )
        elif self.adds_sizes and x.columns:
            are_apart = are_disjoint(x, y)
        elif self.seeks_apart:
            are_apart = not shares_dense_column(x, y.values, FLOAT64)
        if are_apart:
            total = self.own_total(desk, x) + self.own_total(desk, y)
        if is_in_range(self, total):
            return self.metric.distance(total)

        cdef Pair pair
        if x.columns and self.metric.terms.step == PRODUCT:
            total = multiply(desk, y.columns, y.values, FLOAT64, y.count, self.compensated)
        else:
            pair = align(self, desk, x, y)
            total = reduce(self, &pair)
        if self.metric.is_norm():
            if is_in_range(self, total):
                return self.metric.distance(total)
            return rescaled_norm(self, desk, pair)
        if self.metric.is_angular():
            total -= x.total * y.total / self.metric.n_columns
            return angular(total, x.squared_length, y.squared_length)
        if self.metric.form == MEMBERSHIP:
            return jaccard(total, x.total + y.total)
        if self.metric.is_dot():
            if not isfinite(total):
                total = rescaled_dot(self, desk, align(self, desk, x, y))
            return 0 + self.metric.finish.scale * total  # never -0
        return self.metric.distance(total)

    cdef void score_rows(
        self, Desk* desk, Py_ssize_t i, const int64_t* rows, Py_ssize_t n, double* out
    ) noexcept nogil:
        """The same for several rows, which are followed by the PICKS_AHEAD that come next.
        Memory serves a few rows at once far sooner than one after the other."""
        cdef double lengths[MOST_SCORED_ROWS]
        cdef Py_ssize_t k
        if not self.reads_in_place:
            for k in range(n):
                if self.y.rows.view.offsets or not self.multiplies_in_place:  # or little is read
                    self.y.prefetch(rows[k + PICKS_AHEAD])
                out[k] = self.score(desk, i, rows[k])
            return
        self.x.load(i, &desk.x)
        self.kernels.reduce_rows(
            self.metric.terms.step, desk.x.values, &self.y.rows.view, Picks(rows, 0, n), out,
            lengths,
        )
        for k in range(n):
            out[k] = finish_in_place(self, &desk.x, rows[k], out[k], lengths + k)
        for k in range(n):
            if out[k] != out[k]:
                out[k] = self.score(desk, i, rows[k])

    cdef double least_score(self, Desk* desk, Py_ssize_t i) noexcept nogil:
        """A bound on every score of row i. For a row of zeros it may be the only score there is,
        which lets a search stop early instead of scoring all the ties."""
        cdef Py_ssize_t k
        if self.metric.is_angular():
            self.x.load(i, &desk.x)
            return desk.x.squared_length <= 0
        if self.metric.is_dot():
            self.x.load(i, &desk.x)
            for k in range(desk.x.count):
                if desk.x.values[k] != 0:
                    return -INFINITY
        return 0

    cdef double own_total(self, Desk* desk, const Row* row) noexcept nogil:
        """The size of a row: its sum of differences from zero, or its members."""
        if self.metric.form == MEMBERSHIP:
            return row.total
        cdef Py_ssize_t k
        cdef Row zeros = row[0]
        cdef Pair pair = Pair(self.metric.terms, row.values, desk.y_lanes, row.count)
        if not row.columns:
            memset(desk.y_lanes, 0, row.count * sizeof(double))
        elif pair.terms.weights or row.remainders:
            zeros.columns, zeros.values = row.columns + row.count, row.values + row.count
            pair = align(self, desk, row, &zeros)
        elif pair.terms.step == SQUARED_DIFFERENCE:
            return self.y.sum_of(row, True)
        elif pair.terms.step == ABSOLUTE_DIFFERENCE:
            for k in range(row.count):
                add_term(row.sums, row.columns[k], fabs(row.values[k]), self.x.compensated)
            return finish_sums(row.sums, self.x.compensated)
        else:
            clear_lanes(desk)
            pair.x, pair.n = desk.x_lanes, deal_row(row, desk.x_lanes)
            desk.n_dealt = pair.n
        return self.kernels.reduce(&pair.terms, pair.x, pair.y, pair.n, self.x.compensated)


cdef inline bint is_in_range(Scorer self, double total) noexcept nogil:
    """Whether no term of a norm's sum has overflowed, or underflowed to any effect."""
    return DBL_MIN * 1e20 * max(self.metric.most_weight, 1) <= total <= DBL_MAX


cdef inline bint shares_dense_column(const Row* x, const void* y, Dtype dtype) noexcept nogil:
    cdef Py_ssize_t middle = x.count // 2  # where a picture is least likely to be blank
    if x.count and x.values[middle] != 0 and get(y, middle, dtype) != 0:
        return True
    if dtype == FLOAT32:
        return shares_any(x.values, <const float*>y, x.count)
    return shares_any(x.values, <const double*>y, x.count)


cdef inline bint shares_any(const double* x, const floating* y, Py_ssize_t n) noexcept nogil:
    """Without a branch for each column, which could not be predicted in rows with many zeros."""
    cdef Py_ssize_t start, k
    cdef int shared = 0
    for start from 0 <= start < n by 32:
        for k in range(start, min(start + 32, n)):
            shared |= (x[k] != 0) & (y[k] != 0)
        if shared:
            return True
    return False


cdef inline double score_in_place(Scorer self, Desk* desk, Py_ssize_t j) noexcept nogil:
    """The common cases, without loading row j; NaN if its values need more care."""
    cdef const RowView* y = &self.y.rows.view
    cdef double length, total = self.kernels.reduce_stored(
        self.metric.terms.step, desk.x.values, y.values + j * y.row_stride, y.dtype, desk.x.count,
        &length, NULL,
    )
    return finish_in_place(self, &desk.x, j, total, &length)


cdef inline double finish_in_place(
    Scorer self, const Row* x, Py_ssize_t j, double total, const double* length
) noexcept nogil:
    cdef const RowView* y = &self.y.rows.view
    if self.seeks_apart and not shares_dense_column(x, y.values + j * y.row_stride, y.dtype):
        return NAN
    if self.metric.is_angular():
        return angular(total, x.squared_length, length[0]) if needs_no_scaling(length[0]) else NAN
    if self.metric.is_dot():
        return 0 + self.metric.finish.scale * total if isfinite(total) else NAN
    return self.metric.distance(total) if is_in_range(self, total) else NAN


cdef inline double score_entries_in_place(Scorer self, Desk* desk, Py_ssize_t j) noexcept nogil:
    """The same for products with a listed x."""
    cdef const RowView* y = &self.y.rows.view
    cdef Span row = stored_entries(y, j) if y.offsets else Span(0, 0)
    cdef const char* values = y.values + j * y.row_stride + row.start * y.column_stride
    cdef Py_ssize_t n = row.count
    cdef bint carries = self.compensated
    cdef double total
    if not y.offsets:
        total = multiply_dense(&desk.x, values, y.dtype, carries)
    elif y.long_indices:
        total = multiply(desk, <const int64_t*>y.columns + row.start, values, y.dtype, n, carries)
    else:
        total = multiply(desk, <const int32_t*>y.columns + row.start, values, y.dtype, n, carries)
    if self.y.lengths:
        return angular(total, desk.x.squared_length, self.y.lengths[j])
    return 0 + self.metric.finish.scale * total if isfinite(total) else NAN


cdef inline double reduce(Scorer self, const Pair* pair) noexcept nogil:
    return self.kernels.reduce(&pair.terms, pair.x, pair.y, pair.n, self.compensated)


cdef inline Pair align(Scorer self, Desk* desk, const Row* x, const Row* y) noexcept nogil:
    cdef Pair pair = Pair(self.metric.terms, x.values, y.values, x.count)
    if not x.columns:
        return pair
    pair.n = deal_pair(desk, x, y, <const double*>pair.terms.weights)
    pair.x, pair.y = desk.x_lanes, desk.y_lanes
    if pair.terms.weights:
        pair.terms.weights = desk.weight_lanes
    return pair


cdef double largest_difference(Scorer self, Pair pair) noexcept nogil:
    pair.terms = Terms(LARGEST_DIFFERENCE, 1, NULL)
    return reduce(self, &pair)


cdef double rescaled_norm(Scorer self, Desk* desk, Pair pair) noexcept nogil:
    """A p-norm whose sum left the range of float64, in units of its largest term."""
    cdef const double* weights = <const double*>pair.terms.weights
    cdef double* sizes = desk.x_lanes
    cdef double largest = largest_difference(self, pair)
    if largest == 0:
        return 0
    cdef double shrink = 0.5 if largest == INFINITY else 1, grow = 1
    if weights and largest * pow(max(self.metric.most_weight, 1), 1 / pair.terms.p) < 1e100:
        grow = 2.0**100  # or a weight could round its term to a subnormal number
    cdef Py_ssize_t k, n = pair.n
    largest = 0
    for k in range(n):
        sizes[k] = fabs(shrink * pair.x[k] - shrink * pair.y[k]) * grow
        if weights:
            sizes[k] *= pow(weights[k], 1 / pair.terms.p)
        largest = max(largest, sizes[k])
    if largest == 0 or largest == INFINITY:
        return largest
    for k in range(n):
        sizes[k] /= largest
    memset(desk.y_lanes, 0, n * sizeof(double))
    pair.x, pair.y, pair.terms.weights = sizes, desk.y_lanes, NULL
    cdef double distance = self.metric.distance(reduce(self, &pair)) * largest / (shrink * grow)
    if self.metric.finish.formula == IDENTITY and pair.terms.step == SQUARED_DIFFERENCE:
        return distance * largest / (shrink * grow)
    return distance


cdef double rescaled_dot(Scorer self, Desk* desk, Pair pair) noexcept nogil:
    """A dot product that overflowed on the way."""
    cdef int exponent = scale_to_one(pair.x, pair.n, desk.x_lanes)
    exponent += scale_to_one(pair.y, pair.n, desk.y_lanes)
    pair.x, pair.y = desk.x_lanes, desk.y_lanes
    return ldexp(reduce(self, &pair), exponent)
