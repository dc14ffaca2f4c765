# Passes over the values of rows that have been gathered: centring, scaling, measuring and checking.
# Nothing here reads or writes beyond the elements that it is asked for.

from libc.math cimport INFINITY


cdef double recentre(const void* row, const void* centre, Py_ssize_t n, void* out) noexcept nogil:
    """Write the row less the centre, if there is one, and return its squared length."""
    cdef Py_ssize_t k
    if not centre:
        return squared_length(<const real*>row, n)
    for k in range(n):
        (<real*>out)[k] = (<const real*>row)[k] - (<const real*>centre)[k]
    return squared_length(<const real*>out, n)


cdef double squared_length(const real* row, Py_ssize_t n) noexcept nogil:
    cdef double squares[32]
    cdef Py_ssize_t start, k
    for k in range(32):
        squares[k] = 0
    for start in range(0, n - 31, 32):
        for k in range(32):
            squares[k] += <double>row[start + k] * <double>row[start + k]
    start = n - n % 32
    for k in range(n % 32):
        squares[k] += <double>row[start + k] * <double>row[start + k]
    for k in range(8):
        squares[k] = (squares[k] + squares[k + 8]) + (squares[k + 16] + squares[k + 24])
    for k in range(4):
        squares[k] += squares[k + 4]
    return (squares[0] + squares[2]) + (squares[1] + squares[3])


cdef void recentre_panel(
    void* panel, const void* centre, Py_ssize_t n, double* lengths
) noexcept nogil:
    """The same for a panel of n columns, in place, adding to the squared length of each row."""
    cdef double squares[PANEL_ROWS]
    cdef real* column = <real*>panel
    cdef Py_ssize_t start, k, i
    for start from 0 <= start < n by 32:
        for i in range(PANEL_ROWS):
            squares[i] = 0
        for k in range(start, min(start + 32, n)):
            for i from 0 <= i < (PANEL_ROWS if centre else 0) by LANES:
                v_store(column + i, v_sub(v_load(column + i), v_splat((<const real*>centre)[k])))
            for i in range(PANEL_ROWS):
                squares[i] += <double>column[i] * <double>column[i]
            column += PANEL_ROWS
        for i in range(PANEL_ROWS):
            lengths[i] += squares[i]


cdef void transform(
    const Affine* affines, Frame frame, const Block* rows, void* destination, Py_ssize_t stride
) noexcept nogil:
    """Write float64 rows, in place if wanted: each after its own transformation, if there are
    any, and then in the frame."""
    cdef const double* row = <const double*>rows.values
    cdef real* out = <real*>destination
    cdef Py_ssize_t i, k, n = rows.n_columns
    cdef Affine own = Affine(0, 0, 1)
    for i in range(rows.n_rows):
        if affines:
            own = affines[i]
        for k in range(n if frame.stretches else 0):  # for rows without one of their own
            out[k] = <real>((row[k] - frame.centre[k]) * (frame.gain * frame.stretches[k]))
        for k in range(n if frame.centre and not frame.stretches else 0):
            out[k] = <real>(
                ((row[k] - own.pivot - own.mean) * own.scale - frame.centre[k]) * frame.gain
            )
        for k in range(0 if frame.centre else n):
            out[k] = <real>((row[k] - own.pivot - own.mean) * own.scale)
        row, out = row + rows.stride, out + stride


cdef void moments(const void* row, Py_ssize_t n, const Affine* shift, double* sums) noexcept nogil:
    """Add the row's values, less the pivot and the mean, to sums[0], and their squares to sums[1].
    Each takes up to n / 16 + 24 roundings."""
    cdef const real* values = <const real*>row
    cdef vec totals[2][SCORE_LANES]
    cdef vec pivot = v_splat(shift.pivot), mean = v_splat(shift.mean), value
    cdef Py_ssize_t k, whole = n - n % SCORE_LANES
    cdef double rest, total = 0, squares = 0
    cdef int j
    for j in range(SCORE_LANES // LANES):
        totals[0][j] = totals[1][j] = v_splat(0)
    for k from 0 <= k < whole by SCORE_LANES:
        for j in range(SCORE_LANES // LANES):
            value = v_sub(v_sub(v_load(values + k + j * LANES), pivot), mean)
            totals[0][j] = v_add(totals[0][j], value)
            totals[1][j] = v_fma(value, value, totals[1][j])
    for k in range(whole, n):
        rest = values[k] - shift.pivot - shift.mean
        total, squares = total + rest, squares + rest * rest
    sums[0] += total + (fold(PRODUCT, totals[0]) if whole else 0)
    sums[1] += squares + (fold(PRODUCT, totals[1]) if whole else 0)


cdef void flag_nonzero(const void* values, Py_ssize_t n, uint8_t* flags) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        flags[k] = (<const real*>values)[k] != 0


cdef void survey(const void* source, Py_ssize_t n, Findings* found) noexcept nogil:
    """Add these values to what has been found."""
    cdef const real* values = <const real*>source
    cdef real lanes[2][LANES]
    cdef vec zero = v_splat(0), low = v_splat(INFINITY), high = zero, faults = zero, size
    cdef Py_ssize_t k
    cdef uint32_t fractions = 0
    for k from 0 <= k < n by LANES:
        size = v_abs(load_up_to(values + k, n - k))
        low = v_min(low, v_select(v_less(zero, size), size, v_splat(INFINITY)))
        high = v_max(high, size)
        faults = v_add(faults, v_sub(size, size))  # on the adders, which have nothing else to do
        if not fractions:
            fractions = v_mask_bits(v_not_equal(size, v_round(size)))
    v_store(lanes[0], low)
    v_store(lanes[1], high)
    for k in range(LANES):
        found.least = min(found.least, lanes[0][k])
        found.most = max(found.most, lanes[1][k])
    found.finite &= not v_mask_bits(v_not_equal(faults, zero))
    found.whole &= not fractions
