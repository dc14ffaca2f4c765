"""The exact scorer: one pair's distance in float64, the same to the bit on every instruction
set and for dense and sparse rows. It defines what a search returns, and settles the pairs of a
matrix that a faster route cannot vouch for.
"""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, isfinite, ldexp, pow
from libc.stdint cimport INT64_MAX, UINT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from simkern._engine.loader cimport (
    Dealer, LaneSums, add_term, deal, deal_row, dealt_length, finish_sums, lanes_capacity,
    make_loader, needs_no_scaling, scale_to_one, start_dealing,
)
from simkern._engine.metric cimport CENTRED_UNIT, MEMBERSHIP, PLAIN, SPHERE, UNIT, jaccard
from simkern._engine.rows cimport get, is_column_major, stored_entries
from simkern._engine.sphere cimport haversine
from simkern._kernels.tables cimport *

cdef enum:
    BISECTION_STEPS = 16  # a bisection takes as long as looking so many columns up in a table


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


cdef bint is_mostly_zeros(Rows rows) noexcept:
    """Whether a row is sooner scored as a list of its entries than expanded."""
    return rows.view.offsets and rows.view.n_columns > 16 * (rows.mean_entries() + 8)


cdef Scorer make_scorer(Metric metric, Rows x, Rows y, bint listed=False):
    cdef Scorer scorer = Scorer.__new__(Scorer)
    cdef bint exact_integers = metric.needs_exact_integers(x, y)
    # Listing a dense row of Y for each pair would cost more than expanding a row of X once.
    listed = listed or exact_integers or (
        y.view.offsets != NULL and (is_mostly_zeros(x) or is_mostly_zeros(y))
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
    if scorer.exact_sums:
        scorer.x.compensated = scorer.y.compensated = False
    scorer.adds_sizes = adds_sizes(metric) and not exact_integers
    scorer.reads_in_place = (
        (metric.form == PLAIN or metric.form == UNIT)
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and not (listed or y.view.offsets or metric.terms.weights or scorer.y.compensated)
        and y.view.dtype in (FLOAT32, FLOAT64)
        and y.view.column_stride == (4 if y.view.dtype == FLOAT32 else 8)
    )
    scorer.multiplies_in_place = (
        (metric.form == UNIT or metric.is_dot()) and listed and y.view.offsets != NULL
        and y.view.dtype in (FLOAT32, FLOAT64)
    )
    cdef double n_entries = x.mean_entries() + y.mean_entries() if listed else 2 * metric.n_columns
    cdef double entry_cost = 10 if metric.terms.step == REAL_POWER else 3 if listed else 0.1
    if listed and metric.terms.step == PRODUCT:
        entry_cost = 1
    entry_cost += 0.1 * scorer.y.compensated + 0.4 * is_column_major(y)
    entry_cost += 0.4 * (metric.form == CENTRED_UNIT)
    scorer.pair_cost = 25 + n_entries * entry_cost
    return scorer


cdef class Scorer:
    """`pair_cost` is a rough figure in nanoseconds."""

    cdef Desk* new_desk(self) except NULL:
        cdef Desk* desk = <Desk*>self.arena.take(sizeof(Desk))
        cdef Py_ssize_t n = self.capacity
        self.x.allocate(&desk.x)
        self.y.allocate(&desk.y)
        desk.x_lanes = <double*>self.arena.take(3 * n * sizeof(double))
        desk.n_dealt, desk.tabled = 0, -1
        if self.x.listed:
            memset(desk.x_lanes, 0, 3 * n * sizeof(double))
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
            total = score_in_place(self, x, j)
        elif self.multiplies_in_place and (self.y.lengths or self.metric.is_dot()):
            total = score_sparse_in_place(self, desk, j)
        if total == total:
            return total
        self.y.load(j, &desk.y)
        if self.metric.form == SPHERE:
            return haversine(x.values, y.values)

        if self.adds_sizes and are_disjoint(x, y):
            total = self.own_total(desk, x) + self.own_total(desk, y)
            if is_in_range(self, total):
                return self.metric.distance(total)

        cdef Pair pair
        if x.columns and self.metric.terms.step == PRODUCT:
            total = multiply(self, desk, y.columns, y.values, FLOAT64, y.count)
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
        cdef Row zeros = row[0]
        cdef Pair pair = Pair(self.metric.terms, row.values, desk.y_lanes, row.count)
        if not row.columns:
            memset(desk.y_lanes, 0, row.count * sizeof(double))
        elif pair.terms.weights or row.remainders:
            zeros.columns, zeros.values = row.columns + row.count, row.values + row.count
            pair = align(self, desk, row, &zeros)
        elif pair.terms.step == SQUARED_DIFFERENCE:
            return self.y.sum_of(row, True)
        else:
            clear_lanes(desk)
            pair.x, pair.n = desk.x_lanes, deal_row(row, desk.x_lanes)
            desk.n_dealt = pair.n
        return reduce(self, &pair)


cdef inline bint is_in_range(Scorer self, double total) noexcept nogil:
    """Whether no term of a norm's sum has overflowed, or underflowed to any effect."""
    return DBL_MIN * 1e20 * max(self.metric.most_weight, 1) <= total <= DBL_MAX


cdef inline bint shares_dense_column(const Row* x, const void* y, Dtype dtype) noexcept nogil:
    cdef Py_ssize_t i, k, middle = x.count // 2  # where a picture is least likely to be blank
    for i in range(x.count):
        k = middle + i if middle + i < x.count else x.count - 1 - i
        if x.values[k] != 0 and get(y, k, dtype) != 0:
            return True
    return False


cdef bint are_disjoint(const Row* x, const Row* y) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0
    cdef int64_t x_column, y_column
    if not x.columns:
        return not shares_dense_column(x, y.values, FLOAT64)
    while x.columns[i] != y.columns[j]:
        x_column, y_column = x.columns[i], y.columns[j]
        i += x_column < y_column
        j += y_column < x_column
    return i == x.count


cdef inline double score_in_place(Scorer self, const Row* x, Py_ssize_t j) noexcept nogil:
    """The common cases, without loading row j; NaN if its values need more care."""
    cdef const RowView* y = &self.y.rows.view
    cdef const char* row = y.values + j * y.row_stride
    if self.adds_sizes and not shares_dense_column(x, row, y.dtype):
        return NAN
    cdef double length, total = self.kernels.reduce_stored(
        self.metric.terms.step, x.values, row, y.dtype, x.count, &length
    )
    if self.metric.is_angular():
        return angular(total, x.squared_length, length) if needs_no_scaling(length) else NAN
    if self.metric.is_dot():
        return 0 + self.metric.finish.scale * total if isfinite(total) else NAN
    return self.metric.distance(total) if is_in_range(self, total) else NAN


cdef inline double score_sparse_in_place(Scorer self, Desk* desk, Py_ssize_t j) noexcept nogil:
    """The same for products with a sparse row."""
    cdef const RowView* y = &self.y.rows.view
    cdef Span row = stored_entries(y, j)
    cdef const char* values = y.values + row.start * y.column_stride
    cdef Py_ssize_t n = row.count
    cdef double total
    if y.long_indices:
        total = multiply(self, desk, <const int64_t*>y.columns + row.start, values, y.dtype, n)
    else:
        total = multiply(self, desk, <const int32_t*>y.columns + row.start, values, y.dtype, n)
    if self.y.lengths:
        return angular(total, desk.x.squared_length, self.y.lengths[j])
    return 0 + self.metric.finish.scale * total if isfinite(total) else NAN


cdef inline double reduce(Scorer self, const Pair* pair) noexcept nogil:
    return self.kernels.reduce(&pair.terms, pair.x, pair.y, pair.n, self.x.compensated)


cdef inline void clear_lanes(Desk* desk) noexcept nogil:
    memset(desk.x_lanes, 0, desk.n_dealt * sizeof(double))
    memset(desk.y_lanes, 0, desk.n_dealt * sizeof(double))


cdef inline Pair align(Scorer self, Desk* desk, const Row* x, const Row* y) noexcept nogil:
    cdef Pair pair = Pair(self.metric.terms, x.values, y.values, x.count)
    cdef const double* weights = <const double*>pair.terms.weights
    if not x.columns:
        return pair
    clear_lanes(desk)
    if weights or x.remainders:
        pair.n = desk.n_dealt = deal_union(desk, x, y, weights, x.remainders != NULL)
    else:  # the same, compiled without either
        pair.n = desk.n_dealt = deal_union(desk, x, y, NULL, False)
    pair.x, pair.y = desk.x_lanes, desk.y_lanes
    if pair.terms.weights:
        pair.terms.weights = desk.weight_lanes
    return pair


cdef inline Py_ssize_t deal_union(
    Desk* desk, const Row* x, const Row* y, const double* weights, bint with_remainders
) noexcept nogil:
    cdef const int64_t* x_columns = x.columns
    cdef const int64_t* y_columns = y.columns
    cdef const double* x_values = x.values
    cdef const double* y_values = y.values
    cdef double* x_lanes = desk.x_lanes
    cdef double* y_lanes = desk.y_lanes
    cdef Py_ssize_t i = 0, j = 0, place, in_x, in_y
    cdef int64_t x_column = x_columns[0], y_column = y_columns[0], column = min(x_column, y_column)
    cdef Dealer dealer
    start_dealing(&dealer)
    while column != INT64_MAX:
        in_x, in_y = x_column <= y_column, y_column <= x_column
        place = deal(&dealer, column)
        copy_or_zero(x_lanes + place, x_values + i, in_x)
        copy_or_zero(y_lanes + place, y_values + j, in_y)
        if weights:
            desk.weight_lanes[place] = weights[column]
        if with_remainders:
            x_lanes[place] = (x_lanes[place] - y_lanes[place]) + (
                (x.remainders[i] if in_x else 0) - (y.remainders[j] if in_y else 0)
            )
            y_lanes[place] = 0
        # The next columns are read whether needed or not, so that no step waits for a load.
        x_column ^= (x_column ^ x_columns[i + 1]) & -in_x
        y_column ^= (y_column ^ y_columns[j + 1]) & -in_y
        i += in_x
        j += in_y
        column = min(x_column, y_column)
    return dealt_length(&dealer)


cdef inline void copy_or_zero(double* out, const double* value, uint64_t flag) noexcept nogil:
    """By a mask, since a branch on the flag could not be predicted."""
    cdef uint64_t bits
    memcpy(&bits, value, 8)
    bits &= -flag
    memcpy(out, &bits, 8)


cdef inline size_t home_of(int64_t column, int shift) noexcept nogil:
    return (<uint64_t>column * 0x9e3779b97f4a7c15ULL) >> shift


cdef inline Py_ssize_t find_column(const Desk* desk, const Row* x, int64_t column) noexcept nogil:
    """The slot of the desk's table that holds this column's place in x, or else x's end."""
    cdef size_t slot = home_of(column, desk.shift)
    x.columns[x.count] = column  # so that one predictable test ends the search either way
    while x.columns[desk.places[slot]] != column:
        slot = slot - 1 if slot else UINT64_MAX >> desk.shift
    return slot


ctypedef fused Column:
    int32_t
    int64_t


cdef double multiply(
    Scorer self, Desk* desk, const Column* columns, const void* values, Dtype dtype, Py_ssize_t n
) noexcept nogil:
    """The product of the desk's x with a list of n entries. A search scores one x many times, so
    looking columns up beats merging, whose every step waits for the last."""
    cdef Row x = desk.x
    cdef Py_ssize_t* places = desk.places
    cdef Py_ssize_t* matches = desk.matches
    cdef Py_ssize_t i, k, n_matches = 0
    cdef bint compensated = self.x.compensated
    cdef double term
    cdef LaneSums* sums = x.sums
    if BISECTION_STEPS * x.count < n:
        for i in range(x.count):
            k = bisect(columns, n, x.columns[i])
            term = (x.values[i] if columns[k] == x.columns[i] else 0) * get(values, k, dtype)
            add_term(sums, x.columns[i], term, compensated)
        return finish_sums(sums)

    if desk.tabled != x.index:
        desk.tabled, desk.shift = x.index, 64 - table_bits(x.count)
        for k in range(<Py_ssize_t>1 << (64 - desk.shift)):
            places[k] = x.count
        for k in range(x.count):
            places[find_column(desk, &x, x.columns[k])] = k
    cdef int shift = desk.shift
    for k in range(n):
        matches[n_matches] = k
        n_matches += places[home_of(columns[k], shift)] != x.count
    for i in range(n_matches):
        k = matches[i]
        term = x.values[places[find_column(desk, &x, columns[k])]] * get(values, k, dtype)
        add_term(sums, columns[k], term, compensated)
    x.columns[x.count] = INT64_MAX
    return finish_sums(sums)


cdef inline Py_ssize_t bisect(const Column* columns, Py_ssize_t n, int64_t column) noexcept nogil:
    """The last of n rising columns that does not exceed this one, or else the first."""
    cdef Py_ssize_t start = 0
    while n > 1:
        start += (n >> 1) * (columns[start + (n >> 1)] <= column)
        n -= n >> 1
    return start


cdef inline int table_bits(Py_ssize_t n_entries) noexcept nogil:
    cdef int bits = 1
    while <Py_ssize_t>1 << bits < min(8 * n_entries, 2 * n_entries + 8192):
        bits += 1
    return bits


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
