# The exact scorer's sums for a vector of pairs at a time, with a row of X in each lane.
#
# Layout: X lies column after column, so its block has a row for each column, padded to a vector.
# Precision: each pair's additions are those of `reduce`, in the same order, so its bits are too.
# Only squared and absolute differences may have weights.

cdef enum:
    LANE_ROWS = 4  # of Y at a time


# A vector of X against some rows of Y. All but the pointers and strides are constants.
cdef struct LanePairs:
    Step step
    int n_rows  # of Y; 0 if Y is laid out as X is, and each lane has a row of its own
    const real* x
    Py_ssize_t x_stride
    const real* y
    Py_ssize_t y_stride
    const Exponent* exponent
    bint weighted
    const real* weights


cdef inline vec lanes_of_y(LanePairs pairs, int row, Py_ssize_t column) noexcept nogil:
    if pairs.n_rows:
        return v_splat(pairs.y[row * pairs.y_stride + column])
    return v_load(pairs.y + column * pairs.y_stride)


cdef inline void add_column(LanePairs pairs, Py_ssize_t column, vec* sums) noexcept nogil:
    cdef vec part, x = v_load(pairs.x + column * pairs.x_stride)
    cdef int row
    for row in range(max(pairs.n_rows, 1)):
        part = term(pairs.step, x, lanes_of_y(pairs, row, column), pairs.exponent)
        if pairs.weighted:
            part = v_mul(part, v_splat(pairs.weights[column]))
        sums[row] = combine(pairs.step, sums[row], part)


cdef inline void sum_lanes(
    LanePairs pairs, Py_ssize_t width, real* out, Py_ssize_t out_stride
) noexcept nogil:
    """Running sums j and j + 8, which `fold` adds first, take a pass over the columns together."""
    cdef vec totals[LANE_ROWS]
    cdef vec sums[2][LANE_ROWS]
    cdef int row, j, n_rows = max(pairs.n_rows, 1)
    cdef bint in_order = width <= 8 or pairs.step in (LARGEST_DIFFERENCE, NOT_EQUAL)
    cdef Py_ssize_t column
    for row in range(n_rows):
        totals[row] = v_splat(0)
    for column in range(width if in_order else 0):
        add_column(pairs, column, totals)
    for j in range(0 if in_order else 8):
        for row in range(n_rows):
            sums[0][row] = sums[1][row] = v_splat(0)
        column = j
        while column + 8 < width:
            add_column(pairs, column, sums[0])
            add_column(pairs, column + 8, sums[1])
            column += SCORE_LANES
        if column < width:
            add_column(pairs, column, sums[0])
        for row in range(n_rows):
            totals[row] = v_add(totals[row], v_add(sums[0][row], sums[1][row]))
    for row in range(n_rows):
        v_store(out + row * out_stride, totals[row])


cdef inline void sum_all_lanes(
    Step step, bint weighted, const Batch* batch, const Block* out
) noexcept nogil:
    cdef Exponent exponent = exact_exponent(step, &batch.terms)
    cdef LanePairs pairs = LanePairs(
        step, 0, NULL, batch.x.stride, NULL, batch.y.stride, &exponent, weighted,
        <const real*>batch.terms.weights,
    )
    cdef Py_ssize_t i, j, width = batch.x.n_rows
    cdef real* place
    for i from 0 <= i < out.n_columns by LANES:
        pairs.x, j = <const real*>batch.x.values + i, 0
        while j < out.n_rows:
            place = <real*>out.values + j * out.stride + i
            pairs.y = <const real*>batch.y.values + (i if batch.paired else j * pairs.y_stride)
            if batch.paired:
                pairs.n_rows = 0
                sum_lanes(pairs, width, place, 0)
            elif j + LANE_ROWS <= out.n_rows:
                pairs.n_rows = LANE_ROWS
                sum_lanes(pairs, width, place, out.stride)
            else:
                pairs.n_rows = 1
                sum_lanes(pairs, width, place, 0)
            j += max(pairs.n_rows, 1)


cdef inline vec with_sizes(
    const Batch* batch, Py_ssize_t i, Py_ssize_t j, vec total
) noexcept nogil:
    """What the scorer makes of a total and its rows' own: an angular distance, or their sum if
    the rows share no column."""
    cdef const real* y_sizes = <const real*>batch.y_sizes
    cdef vec x_size = v_load(<const real*>batch.x_sizes + i), zero = v_splat(0), one = v_splat(1)
    cdef vec y_size = v_load(y_sizes + i) if batch.paired else v_splat(y_sizes[j]), both, x
    if batch.terms.step == PRODUCT:
        if batch.x_totals:
            x = v_load(<const real*>batch.x_totals + i)
            both = v_mul(x, v_splat((<const real*>batch.y_totals)[j]))
            total = v_sub(total, v_div(both, v_splat(batch.x.n_rows)))
        both = v_mul(v_max(x_size, zero), v_max(y_size, zero))
        total = v_min(v_max(v_sub(one, v_div(total, v_sqrt(both))), zero), v_splat(2))
        return v_select(v_less(zero, both), total, one)
    cdef LanePairs pairs = LanePairs(
        PRODUCT, not batch.paired, <const real*>batch.x.values + i, batch.x.stride,
        <const real*>batch.y.values + (i if batch.paired else j * batch.y.stride), batch.y.stride,
        NULL, False, NULL,
    )
    cdef Py_ssize_t column
    cdef uint32_t wanted = (1u << min(batch.x.n_columns - i, <Py_ssize_t>LANES)) - 1
    both = zero
    for column in range(batch.x.n_rows):
        x = v_abs(v_load(pairs.x + column * pairs.x_stride))
        both = v_max(both, v_min(x, v_abs(lanes_of_y(pairs, 0, column))))  # a product may underflow
        if column % 8 == 0 and v_mask_bits(v_less(zero, both)) & wanted == wanted:
            return total
    return v_select(v_less(zero, both), total, v_add(x_size, y_size))


cdef void reduce_lanes(const Batch* batch, const Block* out) noexcept nogil:
    """Write a row of totals for each row of Y, or one row for paired rows."""
    cdef Step step = batch.terms.step
    cdef Py_ssize_t i, j
    cdef real* place
    if sizeof(real) < 8:  # the scorer has no use for it, so it is not compiled
        return
    if batch.terms.weights and step == SQUARED_DIFFERENCE:
        sum_all_lanes(SQUARED_DIFFERENCE, True, batch, out)
    elif batch.terms.weights:
        sum_all_lanes(ABSOLUTE_DIFFERENCE, True, batch, out)
    elif step == SQUARED_DIFFERENCE:
        sum_all_lanes(SQUARED_DIFFERENCE, False, batch, out)
    elif step == PRODUCT:
        sum_all_lanes(PRODUCT, False, batch, out)
    elif step == ABSOLUTE_DIFFERENCE:
        sum_all_lanes(ABSOLUTE_DIFFERENCE, False, batch, out)
    elif step == LARGEST_DIFFERENCE:
        sum_all_lanes(LARGEST_DIFFERENCE, False, batch, out)
    elif step == NOT_EQUAL:
        sum_all_lanes(NOT_EQUAL, False, batch, out)
    else:
        sum_all_lanes(WHOLE_POWER, False, batch, out)
    for i from 0 <= i < (out.n_columns if batch.x_sizes else 0) by LANES:
        for j in range(out.n_rows):
            place = <real*>out.values + j * out.stride + i
            v_store(place, with_sizes(batch, i, j, v_load(place)))
