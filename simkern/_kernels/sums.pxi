# Sums whose error does not grow with their length, and the exact scorer's inner loop.

from libc.math cimport pow

cdef enum:
    CACHED_BYTES = 256 << 10  # of rows, which need no fetching


cdef inline vec add_compensated(vec total, vec part, vec* carry) noexcept nogil:
    """total + part, with what rounding lost added to `carry` (Knuth's two-sum)."""
    cdef vec rounded = v_add(total, part)
    cdef vec taken = v_sub(rounded, total)
    carry[0] = v_add(carry[0], v_add(v_sub(total, v_sub(rounded, taken)), v_sub(part, taken)))
    return rounded


cdef void merge(Step step, const Block* part, void* totals, void* carries) noexcept nogil:
    """Fold partial sums into `totals`. Both buffers have the block's layout and start at zero."""
    cdef real* total = <real*>totals
    cdef real* carry = <real*>carries
    cdef Py_ssize_t i, j, k
    cdef vec value, lost
    for i in range(part.n_rows):
        for j from 0 <= j < part.n_columns by LANES:
            k = i * part.stride + j
            value = v_load(<const real*>part.values + k)
            if step == LARGEST_DIFFERENCE:
                value = v_max(v_load(total + k), value)
            else:
                lost = v_splat(0)
                value = add_compensated(v_load(total + k), v_add(value, v_load(carry + k)), &lost)
                v_store(carry + k, lost)
            v_store(total + k, value)


cdef inline Exponent exact_exponent(Step step, const Terms* terms) noexcept nogil:
    return Exponent(terms.p, 0, 0, <unsigned int>terms.p if step == WHOLE_POWER else 0)


cdef inline vec exact_term(Step step, vec x, vec y, const Exponent* exponent) noexcept nogil:
    cdef real lanes[LANES]
    cdef int lane
    if step != REAL_POWER:
        return term(step, x, y, exponent)
    # The vector power uses FMAs, whose rounding differs between instruction sets.
    v_store(lanes, v_abs(v_sub(x, y)))
    for lane in range(LANES):
        if lanes[lane] != 0:
            lanes[lane] = pow(lanes[lane], exponent.p)
    return v_load(lanes)


# How one pair is summed. All but the pointers are constants where the loops are inlined.
cdef struct Reduction:
    Step step
    bint narrow_y  # float32, whatever the family
    bint with_squares  # of y, summed besides
    const real* x
    const void* y
    const real* weights
    const Exponent* exponent
    const char** next  # for each y, a row like it to be fetched meanwhile; or NULL


cdef inline vec load_y(Reduction how, Py_ssize_t k, Py_ssize_t n) noexcept nogil:
    cdef const float* floats = <const float*>how.y + k
    if not how.narrow_y:
        return load_up_to(<const real*>how.y + k, n)
    return v_load_floats(floats) if n >= LANES else v_load_first_floats(floats, max(n, 0))


cdef inline void add_terms(
    Reduction how, bint compensated, Py_ssize_t start, Py_ssize_t n, vec* totals, vec* extras
) noexcept nogil:
    """Add n <= SCORE_LANES columns to their running sums. The extras are carries or squares."""
    cdef Py_ssize_t k, left
    cdef vec y, part
    cdef int j
    for j in range(SCORE_LANES // LANES):
        k, left = start + j * LANES, n - j * LANES
        y = load_y(how, k, left)
        part = exact_term(how.step, load_up_to(how.x + k, left), y, how.exponent)
        if how.weights:
            part = v_mul(part, load_up_to(how.weights + k, left))
        if how.step == LARGEST_DIFFERENCE:
            totals[j] = v_max_abs(totals[j], part)
        elif compensated:
            totals[j] = add_compensated(totals[j], part, &extras[j])
        else:
            totals[j] = v_add(totals[j], part)
        if how.with_squares:  # the square of a float32 is exact in float64, so fusing is harmless
            extras[j] = v_fma(y, y, extras[j]) if how.narrow_y else v_add(extras[j], v_mul(y, y))


cdef inline double fold_lanes(Step step, const real* lanes) noexcept nogil:
    cdef real halves[8]
    cdef int j
    for j in range(8):
        if step == LARGEST_DIFFERENCE:
            halves[j] = max(lanes[j], lanes[j + 8])
        else:
            halves[j] = lanes[j] + lanes[j + 8]
    if sizeof(real) == 4 and step != LARGEST_DIFFERENCE:  # which need not keep the scorer's order
        for j in range(4):
            halves[j] += halves[j + 4]
        return (halves[0] + halves[2]) + (halves[1] + halves[3])
    for j in range(1, 8):  # so up to eight columns are added in their order, as `reach` does
        if step == LARGEST_DIFFERENCE:
            halves[0] = max(halves[0], halves[j])
        else:
            halves[0] += halves[j]
    return halves[0]


cdef inline double fold(Step step, const vec* totals) noexcept nogil:
    cdef real lanes[SCORE_LANES]
    cdef int j
    for j in range(SCORE_LANES // LANES):
        v_store(lanes + j * LANES, totals[j])
    return fold_lanes(step, lanes)


cdef inline void sum_pairs(
    Reduction how, int height, const char** rows, Py_ssize_t n, bint compensated, real* sums,
    double* squares,
) noexcept nogil:
    """One x with up to four rows, whose additions then need not wait for each other."""
    cdef vec totals[4][SCORE_LANES]
    cdef vec extras[4][SCORE_LANES]
    cdef Py_ssize_t start, whole = n - n % SCORE_LANES
    cdef int i, j, size = 4 if how.narrow_y else sizeof(real)
    for i in range(height):
        for j in range(SCORE_LANES // LANES):
            totals[i][j] = extras[i][j] = v_splat(0)
    for start from 0 <= start < whole by SCORE_LANES:
        for i in range(height):
            for j from 0 <= j < SCORE_LANES * size * (how.next != NULL) by 64:
                prefetch(how.next[i] + start * size + j)
            how.y = rows[i]
            add_terms(how, compensated, start, SCORE_LANES, totals[i], extras[i])
    for i in range(height):
        if how.next:
            prefetch(how.next[i] + whole * size)
            prefetch(how.next[i] + n * size - 1)
        how.y = rows[i]
        if whole < n:
            add_terms(how, compensated, whole, n - whole, totals[i], extras[i])
        if how.with_squares:
            squares[i] = fold(PRODUCT, extras[i])
        for j in range(SCORE_LANES // LANES if compensated else 0):
            totals[i][j] = v_add(totals[i][j], extras[i][j])
        sums[i] = fold(how.step, totals[i])


cdef inline double sum_pair(
    Reduction how, Py_ssize_t n, bint compensated, double* squares
) noexcept nogil:
    cdef real total
    sum_pairs(how, 1, <const char**>&how.y, n, compensated, &total, squares)
    return total


cdef inline double reduce_step(
    Step step, const Terms* terms, const void* x, const void* y, Py_ssize_t n, bint compensated
) noexcept nogil:
    cdef Exponent exponent = exact_exponent(step, terms)
    cdef const real* weights = <const real*>terms.weights
    cdef Reduction how = Reduction(step, False, False, <const real*>x, y, weights, &exponent, NULL)
    return sum_pair(how, n, compensated, NULL)


cdef double reduce(
    const Terms* terms, const void* x, const void* y, Py_ssize_t n, bint compensated
) noexcept nogil:
    """One pair's sum.

    The order of the additions is fixed and none is fused, so every instruction set gives the
    same bits. A term of zero changes nothing, so sparse rows may leave theirs out.
    """
    if terms.step == SQUARED_DIFFERENCE:
        return reduce_step(SQUARED_DIFFERENCE, terms, x, y, n, compensated)
    if terms.step == PRODUCT:
        return reduce_step(PRODUCT, terms, x, y, n, compensated)
    if terms.step == ABSOLUTE_DIFFERENCE:
        return reduce_step(ABSOLUTE_DIFFERENCE, terms, x, y, n, compensated)
    if terms.step == LARGEST_DIFFERENCE:
        return reduce_step(LARGEST_DIFFERENCE, terms, x, y, n, compensated)
    if terms.step == NOT_EQUAL:
        return reduce_step(NOT_EQUAL, terms, x, y, n, compensated)
    if terms.step == REAL_POWER:
        return reduce_step(REAL_POWER, terms, x, y, n, compensated)
    return reduce_step(WHOLE_POWER, terms, x, y, n, compensated)


cdef inline void sum_stored(
    bint narrow, int height, Step step, const real* x, const char** rows, Py_ssize_t n, real* sums,
    double* squares, const char** next,
) noexcept nogil:
    cdef Reduction how = Reduction(SQUARED_DIFFERENCE, narrow, False, x, NULL, NULL, NULL, next)
    if step == PRODUCT:
        how.step, how.with_squares = PRODUCT, True
        sum_pairs(how, height, rows, n, False, sums, squares)
    elif step == ABSOLUTE_DIFFERENCE:
        how.step = ABSOLUTE_DIFFERENCE
        sum_pairs(how, height, rows, n, False, sums, NULL)
    else:
        sum_pairs(how, height, rows, n, False, sums, NULL)


cdef double reduce_stored(
    Step step, const void* x, const void* y, Dtype dtype, Py_ssize_t n, double* squares,
    const char* next,
) noexcept nogil:
    """What `reduce` gives without weights or compensation for the three commonest steps, in one
    pass over a y that is still in its dtype. With products comes the sum of y's squares."""
    cdef const char** fetched = &next if next else NULL
    cdef real total
    if dtype == FLOAT32 and sizeof(real) == 8:
        sum_stored(True, 1, step, <const real*>x, <const char**>&y, n, &total, squares, fetched)
    else:
        sum_stored(False, 1, step, <const real*>x, <const char**>&y, n, &total, squares, fetched)
    return total


cdef inline const char* picked_row(const RowView* y, Picks picks, Py_ssize_t j) noexcept nogil:
    return y.values + y.row_stride * (picks.listed[j] if picks.listed else picks.start + j)


cdef void reduce_rows(
    Step step, const void* x, const RowView* y, Picks picks, void* sums, double* squares
) noexcept nogil:
    """`reduce_stored` for each of some rows, while it fetches those that follow."""
    cdef int i, height = PICKS_AHEAD if REGISTERS * LANES >= 16 * SCORE_LANES else 1
    cdef Py_ssize_t j = 0, n = y.n_columns, n_bytes = n * y.column_stride
    cdef Py_ssize_t n_ahead = PICKS_AHEAD if picks.listed else 1 + 4096 // n_bytes
    cdef bint fetches = y.n_rows * n_bytes > CACHED_BYTES
    cdef bint streams = fetches and not picks.listed and n_bytes >= 256  # best served one by one
    cdef const char* rows[PICKS_AHEAD]
    cdef const char* next[PICKS_AHEAD]
    cdef const char** fetched = &next[0] if fetches else NULL
    cdef real* out
    while j < picks.count:
        out = <real*>sums + j
        if height == 1 or j + height > picks.count or streams:
            out[0] = reduce_stored(
                step, x, picked_row(y, picks, j), y.dtype, n, squares + j,
                picked_row(y, picks, j + n_ahead) if fetches else NULL,
            )
            j += 1
            continue
        for i in range(height):
            rows[i], next[i] = picked_row(y, picks, j + i), picked_row(y, picks, j + i + n_ahead)
        if y.dtype == FLOAT32 and sizeof(real) == 8:
            sum_stored(True, height, step, <const real*>x, rows, n, out, squares + j, fetched)
        else:
            sum_stored(False, height, step, <const real*>x, rows, n, out, squares + j, fetched)
        j += height


cdef inline uint32_t reach_step(
    Step step, const Terms* terms, const real* x, const real* lows, const real* highs,
    Py_ssize_t n, real limit, real* out,
) noexcept nogil:
    cdef vec totals[FAN_OUT]
    cdef Exponent exponent = exact_exponent(step, terms)
    cdef uint32_t within = 0
    cdef Py_ssize_t k
    cdef vec own, nearest, part
    cdef int j
    for j in range(FAN_OUT // LANES):
        totals[j] = v_splat(0)
    for k in range(n):
        own = v_splat(x[k])
        for j in range(FAN_OUT // LANES):
            nearest = v_load(lows + k * FAN_OUT + j * LANES)
            if highs:
                nearest = v_min(v_max(own, nearest), v_load(highs + k * FAN_OUT + j * LANES))
            part = exact_term(step, own, nearest, &exponent)
            if terms.weights:
                part = v_mul(part, v_splat((<const real*>terms.weights)[k]))
            totals[j] = combine(step, totals[j], part)
    for j in range(FAN_OUT // LANES):
        v_store(out + j * LANES, totals[j])
        within |= v_mask_bits(v_not_less(v_splat(limit), totals[j])) << (j * LANES)
    return within


cdef uint32_t reach(
    const Terms* terms, const void* row, const void* corners, const void* far_corners,
    Py_ssize_t n, double limit, void* totals,
) noexcept nogil:
    """The sums from a row to the nearest points of FAN_OUT boxes, given column after column, or
    to FAN_OUT rows if there are no far corners. Return a bit for each that is within the limit.

    For up to eight columns, a row's sum has the bits that `reduce` gives it.
    """
    cdef const real* x = <const real*>row
    cdef const real* lows = <const real*>corners
    cdef const real* highs = <const real*>far_corners
    cdef real* out = <real*>totals
    if terms.step == SQUARED_DIFFERENCE:
        return reach_step(SQUARED_DIFFERENCE, terms, x, lows, highs, n, limit, out)
    if terms.step == ABSOLUTE_DIFFERENCE:
        return reach_step(ABSOLUTE_DIFFERENCE, terms, x, lows, highs, n, limit, out)
    if terms.step == LARGEST_DIFFERENCE:
        return reach_step(LARGEST_DIFFERENCE, terms, x, lows, highs, n, limit, out)
    if terms.step == REAL_POWER:
        return reach_step(REAL_POWER, terms, x, lows, highs, n, limit, out)
    return reach_step(WHOLE_POWER, terms, x, lows, highs, n, limit, out)
