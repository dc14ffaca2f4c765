# The exact scorer's sums for a vector of pairs at a time, with a row of X in each lane.
#
# Layout: X lies column after column, so its block has a row for each column, padded to a vector.
# Precision: each pair's additions are those of `reduce`, in the same order, so its bits are too.

cdef enum:
    LANE_ROWS = 4  # of Y at a time
    LANE_CHUNK = 256  # columns, which stay in the L1 cache for all the running sums' passes


# A vector of X against some rows of Y. All but the pointers and strides are constants.
cdef struct LanePairs:
    Step step
    int n_rows  # of Y; 0 if Y is laid out as X is, and each lane has a row of its own
    bint compensated
    const real* x
    Py_ssize_t x_stride
    const real* y
    Py_ssize_t y_stride
    const Exponent* exponent


cdef inline vec lanes_of_y(LanePairs pairs, int row, Py_ssize_t column) noexcept nogil:
    if pairs.n_rows:
        return v_splat(pairs.y[row * pairs.y_stride + column])
    return v_load(pairs.y + column * pairs.y_stride)


cdef inline void add_column(
    LanePairs pairs, Py_ssize_t column, vec* sums, vec* carries
) noexcept nogil:
    cdef vec part, x = v_load(pairs.x + column * pairs.x_stride)
    cdef int row
    for row in range(max(pairs.n_rows, 1)):
        part = term(pairs.step, x, lanes_of_y(pairs, row, column), pairs.exponent)
        if pairs.compensated:
            sums[row] = add_compensated(sums[row], part, &carries[row])
        else:
            sums[row] = combine(pairs.step, sums[row], part)


cdef inline void sum_lanes(
    LanePairs pairs, Py_ssize_t width, real* out, Py_ssize_t out_stride
) noexcept nogil:
    """Running sums j and j + 8, which `fold` adds first, take a pass over the columns together."""
    cdef vec totals[LANE_ROWS]
    cdef vec sums[4][LANE_ROWS]  # the two running sums, and their carries
    cdef vec saved[8][4][LANE_ROWS]
    cdef int row, part, j, n_rows = max(pairs.n_rows, 1), n_parts = 4 if pairs.compensated else 2
    cdef Py_ssize_t column, start = 0, stop
    for row in range(n_rows):
        totals[row] = v_splat(0)
    if not pairs.compensated and (width <= 8 or pairs.step in (LARGEST_DIFFERENCE, NOT_EQUAL)):
        for column in range(width):
            add_column(pairs, column, totals, NULL)
        start = width
    while start < width:
        stop = min(start + LANE_CHUNK, width)
        for j in range(8):
            for part in range(n_parts):
                for row in range(n_rows):
                    sums[part][row] = saved[j][part][row] if start else v_splat(0)
            column = start + j
            while column + 8 < stop:
                add_column(pairs, column, sums[0], sums[2])
                add_column(pairs, column + 8, sums[1], sums[3])
                column += SCORE_LANES
            if column < stop:
                add_column(pairs, column, sums[0], sums[2])
            if stop < width:
                for part in range(n_parts):
                    for row in range(n_rows):
                        saved[j][part][row] = sums[part][row]
                continue
            for row in range(n_rows):
                for part in range(n_parts - 2):
                    sums[part][row] = v_add(sums[part][row], sums[part + 2][row])
                totals[row] = v_add(totals[row], v_add(sums[0][row], sums[1][row]))
        start = stop
    for row in range(n_rows):
        v_store(out + row * out_stride, totals[row])


cdef inline void sum_all_lanes(
    Step step, bint compensated, const Batch* batch, const Block* out
) noexcept nogil:
    cdef Exponent exponent = exact_exponent(step, &batch.terms)
    cdef LanePairs pairs = LanePairs(
        step, 0, compensated, NULL, batch.x.stride, NULL, batch.y.stride, &exponent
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
            elif j + LANE_ROWS <= out.n_rows and not compensated:
                pairs.n_rows = LANE_ROWS
                sum_lanes(pairs, width, place, out.stride)
            else:
                pairs.n_rows = 1
                sum_lanes(pairs, width, place, 0)
            j += max(pairs.n_rows, 1)


cdef inline void sum_lanes_by(Step step, const Batch* batch, const Block* out) noexcept nogil:
    if batch.compensated:
        sum_all_lanes(step, True, batch, out)
    else:
        sum_all_lanes(step, False, batch, out)


cdef inline vec with_sizes(
    const Batch* batch, Py_ssize_t i, Py_ssize_t j, vec total
) noexcept nogil:
    """What the scorer makes of a total and its rows' own: the cosine distance, or their sum if
    the rows share no column."""
    cdef const real* y_sizes = <const real*>batch.y_sizes
    cdef vec x_size = v_load(<const real*>batch.x_sizes + i), zero = v_splat(0), one = v_splat(1)
    cdef vec y_size = v_load(y_sizes + i) if batch.paired else v_splat(y_sizes[j]), both, x
    if batch.terms.step == PRODUCT:
        both = v_mul(x_size, y_size)
        total = v_min(v_max(v_sub(one, v_div(total, v_sqrt(both))), zero), v_splat(2))
        return v_select(v_less(zero, both), total, one)
    cdef LanePairs pairs = LanePairs(
        PRODUCT, not batch.paired, False, <const real*>batch.x.values + i, batch.x.stride,
        <const real*>batch.y.values + (i if batch.paired else j * batch.y.stride), batch.y.stride,
        NULL,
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
    if step == SQUARED_DIFFERENCE:
        sum_lanes_by(SQUARED_DIFFERENCE, batch, out)
    elif step == PRODUCT:
        sum_lanes_by(PRODUCT, batch, out)
    elif step == ABSOLUTE_DIFFERENCE:
        sum_lanes_by(ABSOLUTE_DIFFERENCE, batch, out)
    elif step == LARGEST_DIFFERENCE:
        sum_all_lanes(LARGEST_DIFFERENCE, False, batch, out)
    elif step == NOT_EQUAL:
        sum_all_lanes(NOT_EQUAL, False, batch, out)
    else:
        sum_lanes_by(WHOLE_POWER, batch, out)
    for i from 0 <= i < (out.n_columns if batch.x_sizes else 0) by LANES:
        for j in range(out.n_rows):
            place = <real*>out.values + j * out.stride + i
            v_store(place, with_sizes(batch, i, j, v_load(place)))


cdef void keep_least(
    const Block* distances, Py_ssize_t k, const void* bars, void* least, void* places
) noexcept nogil:
    """For each of a vector of columns, the k least values below its bar, in order and ties by row,
    as k vectors of values and k of their rows. A row of -1 marks that there are no more."""
    cdef real* values = <real*>least
    cdef real* rows = <real*>places
    cdef Py_ssize_t i, j
    cdef vec new, row, above, below, row_above, row_below
    cdef mask rises
    for i in range(k):
        v_store(values + i * LANES, v_load(bars))
        v_store(rows + i * LANES, v_splat(-1))
    for j in range(distances.n_rows):
        new, row = v_load(<const real*>distances.values + j * distances.stride), v_splat(j)
        i = min(j, k - 1)
        below = v_load(values + i * LANES)
        rises = v_less(new, below)
        # Early on some lane nearly always takes a row, at moments that cannot be predicted.
        if j * k > 128 and not v_mask_bits(rises):
            continue
        row_below = v_select(rises, row, v_load(rows + i * LANES))
        below = v_min(new, below)
        while i:
            above, row_above = v_load(values + (i - 1) * LANES), v_load(rows + (i - 1) * LANES)
            rises = v_less(new, above)
            v_store(values + i * LANES, v_select(rises, above, below))
            v_store(rows + i * LANES, v_select(rises, row_above, row_below))
            below, row_below, i = v_min(new, above), v_select(rises, row, row_above), i - 1
        v_store(values, below)
        v_store(rows, row_below)
