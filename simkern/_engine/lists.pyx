"""The scorer's work on two listed rows: finding the columns that they share, and bringing their
terms into the order that dense rows would give them."""

from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, UINT64_MAX, uint64_t
from libc.string cimport memcpy

from simkern._engine.loader cimport (
    Dealer, LaneSums, add_term, deal, dealt_length, finish_sums, start_dealing
)
from simkern._engine.rows cimport get

cdef enum:
    BISECTION_STEPS = 16  # a bisection takes as long as looking so many columns up in a table


cdef bint are_disjoint(const Row* x, const Row* y) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0
    cdef int64_t x_column, y_column
    while x.columns[i] != y.columns[j]:
        x_column, y_column = x.columns[i], y.columns[j]
        i += x_column < y_column
        j += y_column < x_column
    return i == x.count


cdef Py_ssize_t deal_pair(
    Desk* desk, const Row* x, const Row* y, const double* weights
) noexcept nogil:
    """Fill the desk's lanes from the columns that either row has, and return their length."""
    clear_lanes(desk)
    if weights or x.remainders:
        desk.n_dealt = deal_union(desk, x, y, weights, x.remainders != NULL)
    else:  # the same, compiled without either
        desk.n_dealt = deal_union(desk, x, y, NULL, False)
    return desk.n_dealt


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
        x_column = advance(x_column, x_columns + i, in_x)
        y_column = advance(y_column, y_columns + j, in_y)
        i += in_x
        j += in_y
        column = min(x_column, y_column)
    return dealt_length(&dealer)


cdef double subtract(
    const Row* x, const Row* y, bint squares, bint compensated, bint* are_apart
) noexcept nogil:
    """The sum of the squared or absolute differences, and whether no column is shared."""
    cdef const int64_t* x_columns = x.columns
    cdef const int64_t* y_columns = y.columns
    cdef const double* x_values = x.values
    cdef const double* y_values = y.values
    cdef LaneSums* sums = x.sums
    cdef Py_ssize_t i = 0, j = 0, n = 0, in_x, in_y
    cdef int64_t x_column = x_columns[0], y_column = y_columns[0], column = min(x_column, y_column)
    cdef double a, b
    while column != INT64_MAX:
        in_x, in_y = x_column <= y_column, y_column <= x_column
        copy_or_zero(&a, x_values + i, in_x)
        copy_or_zero(&b, y_values + j, in_y)
        add_term(sums, column, (a - b) * (a - b) if squares else fabs(a - b), compensated)
        x_column = advance(x_column, x_columns + i, in_x)
        y_column = advance(y_column, y_columns + j, in_y)
        i, j, n, column = i + in_x, j + in_y, n + 1, min(x_column, y_column)
    are_apart[0] = n == i + j
    return finish_sums(sums, compensated)


cdef inline int64_t advance(int64_t column, const int64_t* at, int64_t flag) noexcept nogil:
    """The next column is read whether needed or not, so that no step of a merge waits for it."""
    return column ^ (column ^ at[1]) & -flag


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


cdef double multiply(
    Desk* desk, const Column* columns, const void* values, Dtype dtype, Py_ssize_t n,
    bint compensated,
) noexcept nogil:
    """The product of the desk's x with a list of n entries. A search scores one x many times, so
    looking columns up beats merging, whose every step waits for the last."""
    cdef Row x = desk.x
    cdef Py_ssize_t* places = desk.places
    cdef Py_ssize_t* matches = desk.matches
    cdef Py_ssize_t i, k, n_matches = 0
    cdef double term
    cdef LaneSums* sums = x.sums
    if BISECTION_STEPS * x.count < n:
        for i in range(x.count):
            k = bisect(columns, n, x.columns[i])
            term = (x.values[i] if columns[k] == x.columns[i] else 0) * get(values, k, dtype)
            add_term(sums, x.columns[i], term, compensated)
        return finish_sums(sums, compensated)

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
    return finish_sums(sums, compensated)


cdef double multiply_dense(
    const Row* x, const void* y, Dtype dtype, bint compensated
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(x.count):
        add_term(x.sums, x.columns[k], x.values[k] * get(y, x.columns[k], dtype), compensated)
    return finish_sums(x.sums, compensated)


cdef inline Py_ssize_t bisect(const Column* columns, Py_ssize_t n, int64_t column) noexcept nogil:
    """The last of n rising columns that does not exceed this one, or else the first."""
    cdef Py_ssize_t start = 0
    while n > 1:
        start += (n >> 1) * (columns[start + (n >> 1)] <= column)
        n -= n >> 1
    return start


cdef int table_bits(Py_ssize_t n_entries) noexcept nogil:
    cdef int bits = 1
    while <Py_ssize_t>1 << bits < min(8 * n_entries, 2 * n_entries + 8192):
        bits += 1
    return bits
