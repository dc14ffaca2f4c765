# The exact scorer's sums for a register tile of pairs, with a column in each lane.
#
# Layout: both sides are row-major, and a stretch starts at a multiple of SCORE_LANES columns.
# Precision: each pair's additions are those of `reduce`, in the same order, so its bits are too.
# Only squared and absolute differences may have weights.


# Some rows of X against STRETCH_ROWS of Y. The first three are constants.
cdef struct RowPairs:
    Step step
    int height  # 0 if each row of Y meets itself
    bint weighted
    const real* weights
    const real* x
    Py_ssize_t x_stride
    const real* y[STRETCH_ROWS]
    Exponent exponent


# STRETCH_ROWS that will be read next, fetched a share before each pass.
cdef struct NextRows:
    const char* start
    Py_ssize_t row_stride
    Py_ssize_t n_bytes  # that are left of each row
    Py_ssize_t share


cdef void fetch_some(NextRows* next) noexcept nogil:
    cdef Py_ssize_t k = 0
    cdef int j
    while k < min(next.share, next.n_bytes):
        for j in range(STRETCH_ROWS):
            prefetch_far(next.start + j * next.row_stride + k)
        k += 64
    next.start += k
    next.n_bytes -= k


cdef inline void add_vector(
    const RowPairs* pairs, Py_ssize_t k, Py_ssize_t n, vec sums[4][STRETCH_ROWS]
) noexcept nogil:
    cdef Step step = pairs.step
    cdef vec y[STRETCH_ROWS]
    cdef vec x, part
    cdef int i, j
    for j in range(STRETCH_ROWS):
        y[j] = load_up_to(pairs.y[j] + k, n)
        if not pairs.height:
            sums[0][j] = v_add(sums[0][j], v_mul(y[j], y[j]))
    for i in range(pairs.height):
        x = load_up_to(pairs.x + i * pairs.x_stride + k, n)
        for j in range(STRETCH_ROWS):
            if step == PRODUCT or step == NOT_EQUAL or (step == SQUARED_DIFFERENCE and j % 2):
                part = term(step, x, y[j], &pairs.exponent)
            else:  # which shares the work between the adders and the multipliers
                part = term(step, v_sub_beside_max(x, y[j]), v_splat(0), &pairs.exponent)
            if pairs.weighted:
                part = v_mul(part, load_up_to(pairs.weights + k, n))
            sums[i][j] = combine(step, sums[i][j], part)


cdef inline void sum_vectors(
    const RowPairs* pairs, Span columns, Py_ssize_t width, bint is_first, real* running
) noexcept nogil:
    """Add every SCORE_LANES-th of these columns, and `width` - 1 after each, to a vector of the
    running sums."""
    cdef vec sums[4][STRETCH_ROWS]
    cdef Py_ssize_t k
    cdef int i, j
    for i in range(max(pairs.height, 1)):
        for j in range(STRETCH_ROWS):
            k = (i * STRETCH_ROWS + j) * SCORE_LANES
            sums[i][j] = v_splat(0) if is_first else v_load(running + k)
    for k from columns.start <= k < columns.start + columns.count by SCORE_LANES:
        add_vector(pairs, k, width, sums)
    for i in range(max(pairs.height, 1)):
        for j in range(STRETCH_ROWS):
            v_store(running + (i * STRETCH_ROWS + j) * SCORE_LANES, sums[i][j])


cdef inline void sum_rows(
    const RowPairs* pairs, Py_ssize_t n, bint is_first, real* running, NextRows* next
) noexcept nogil:
    """Each vector of the running sums takes a pass over its own columns. A last, short vector
    comes apart, or its masks would take the registers that the loop needs."""
    cdef Py_ssize_t lane, n_whole = n - n % LANES
    for lane from 0 <= lane < SCORE_LANES by LANES:
        fetch_some(next)
        sum_vectors(pairs, Span(lane, n_whole - lane), LANES, is_first, running + lane)
    if n_whole < n:
        sum_vectors(pairs, Span(n_whole, 1), n - n_whole, False, running + n_whole % SCORE_LANES)


cdef inline void sum_stretch(Step step, bint weighted, const Stretch* stretch) noexcept nogil:
    cdef const Block* y = &stretch.y
    cdef const Block* totals = &stretch.totals
    cdef Py_ssize_t i, j, n_x = stretch.x.n_rows if stretch.x.values else 1
    cdef int tall = 1 if step == WHOLE_POWER else 4 if REGISTERS >= 32 else 2
    cdef real* running
    cdef RowPairs pairs
    cdef NextRows next = NextRows(stretch.next.values, 0, 0, 0)
    if next.start:
        next.row_stride = stretch.next.row_stride
        next.n_bytes = y.n_columns * stretch.next.column_stride
        next.share = next.n_bytes * LANES // (SCORE_LANES * max(n_x // tall, 1)) + 1
    pairs.step, pairs.x_stride = step, stretch.x.stride
    pairs.weighted, pairs.weights = weighted, <const real*>stretch.terms.weights
    pairs.exponent = exact_exponent(step, &stretch.terms)
    for j in range(STRETCH_ROWS):
        pairs.y[j] = <const real*>y.values + min(j, y.n_rows - 1) * y.stride
    i = 0
    while i < n_x:
        pairs.x = <const real*>stretch.x.values + i * pairs.x_stride
        running = <real*>stretch.running + i * STRETCH_ROWS * SCORE_LANES
        if step == PRODUCT and not stretch.x.values:
            pairs.height = 0
            sum_rows(&pairs, y.n_columns, stretch.is_first, running, &next)
        elif tall > 1 and i + tall <= n_x:
            pairs.height = tall
            sum_rows(&pairs, y.n_columns, stretch.is_first, running, &next)
        else:
            pairs.height = 1
            sum_rows(&pairs, y.n_columns, stretch.is_first, running, &next)
        i += max(pairs.height, 1)
    for i in range(n_x if totals.values else 0):
        for j in range(y.n_rows):
            running = <real*>stretch.running + (i * STRETCH_ROWS + j) * SCORE_LANES
            (<real*>totals.values)[j * totals.stride + i] = fold_lanes(step, running)


cdef void reduce_stretch(const Stretch* stretch) noexcept nogil:
    cdef Step step = stretch.terms.step
    if sizeof(real) < 8:  # the scorer has no use for it, so it is not compiled
        return
    if stretch.terms.weights and step == SQUARED_DIFFERENCE:
        sum_stretch(SQUARED_DIFFERENCE, True, stretch)
    elif stretch.terms.weights:
        sum_stretch(ABSOLUTE_DIFFERENCE, True, stretch)
    elif step == SQUARED_DIFFERENCE:
        sum_stretch(SQUARED_DIFFERENCE, False, stretch)
    elif step == PRODUCT:
        sum_stretch(PRODUCT, False, stretch)
    elif step == ABSOLUTE_DIFFERENCE:
        sum_stretch(ABSOLUTE_DIFFERENCE, False, stretch)
    elif step == LARGEST_DIFFERENCE:
        sum_stretch(LARGEST_DIFFERENCE, False, stretch)
    elif step == NOT_EQUAL:
        sum_stretch(NOT_EQUAL, False, stretch)
    else:
        sum_stretch(WHOLE_POWER, False, stretch)
