# The register tile: sums over the columns for every pair of a few rows of X and a panel of Y.
#
# Layout: X is row-major. A panel holds PANEL_ROWS rows of Y, column after column, and panels
# follow one another. The last panel's spare rows may hold anything.
# Precision: a sum runs over the columns in order, in chunks, whatever the shape of the tile,
# so a pair's result does not depend on the rows around it.
#
# The including family defines Lane, Lanes, Exponent, splat_lanes, load_lanes, lanes_as_reals,
# first_lanes, advance, combine, chunk_length, and is_lean for the steps that need one spare
# register at most.


cdef inline uint64_t panel_bits(const mask* masks) noexcept nogil:
    """A bit for each row of a panel, from a mask for each of its vectors."""
    cdef uint64_t bits = 0
    cdef int j
    for j in range(TILE_VECTORS):
        bits |= <uint64_t>v_mask_bits(masks[j]) << (j * LANES)
    return bits


cdef inline int tile_height(Step step, bint weighted) noexcept nogil:
    """As many rows as leave the step the registers for its own work. It divides TILE_ROWS."""
    if step == WHOLE_POWER or step == REAL_POWER:
        return 1
    return TILE_ROWS if REGISTERS >= 32 or is_lean(step, weighted) else TILE_ROWS // 2


cdef inline void tile_column(
    Step step, bint weighted, int n_rows, int n_vectors, const Lane* weights,
    const Exponent* exponent, const Lane* x, Py_ssize_t x_stride, const Lane* panel, Py_ssize_t k,
    Lanes totals[TILE_ROWS][TILE_VECTORS],
) noexcept nogil:
    cdef Lanes y[TILE_VECTORS]
    cdef Lanes x_value, weight = splat_lanes(weights[k] if weighted else 1)
    cdef int i, j
    for j in range(n_vectors):
        y[j] = load_lanes(panel + k * PANEL_ROWS + j * LANES)
    for i in range(n_rows):
        x_value = splat_lanes(x[i * x_stride + k])
        for j in range(n_vectors):
            totals[i][j] = advance(step, weighted, totals[i][j], x_value, y[j], weight, exponent)


cdef inline void tile_chunk(
    Step step, bint weighted, int n_rows, int n_vectors, const Lane* weights,
    const Exponent* exponent, const Lane* x, Py_ssize_t x_stride, const Lane* panel,
    Py_ssize_t start, Py_ssize_t stop, Lanes totals[TILE_ROWS][TILE_VECTORS],
) noexcept nogil:
    """Sum columns [start, stop) into `totals`, which live in registers once this is inlined."""
    cdef Py_ssize_t k
    cdef int i, j
    for i in range(n_rows):
        for j in range(n_vectors):
            totals[i][j] = first_lanes(step, x + i * x_stride, start)
    if stop - start == chunk_length(step) <= 8:  # so short a loop is worth unrolling
        for k in range(chunk_length(step)):
            tile_column(
                step, weighted, n_rows, n_vectors, weights, exponent, x + start, x_stride,
                panel + start * PANEL_ROWS, k, totals,
            )
        return
    for k in range(start, stop):
        tile_column(
            step, weighted, n_rows, n_vectors, weights, exponent, x, x_stride, panel, k, totals
        )


cdef inline void tile_sums(
    Step step, bint weighted, int n_rows, int n_vectors, const Lane* weights,
    const Exponent* exponent, const Lane* x, Py_ssize_t x_stride, const Lane* panel,
    Py_ssize_t depth, real* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef Lanes totals[TILE_ROWS][TILE_VECTORS]
    cdef Py_ssize_t start = 0, stop
    cdef real* place
    cdef vec part
    cdef int i, j
    while True:
        stop = min(start + chunk_length(step), depth)
        tile_chunk(
            step, weighted, n_rows, n_vectors, weights, exponent, x, x_stride, panel, start, stop,
            totals,
        )
        for i in range(n_rows):
            for j in range(n_vectors):
                place = out + i * out_stride + j * LANES
                part = lanes_as_reals(step, totals[i][j])
                v_store(place, combine(step, v_load(place), part) if start else part)
        if stop == depth:
            return
        start = stop


cdef void fetch_destination(
    Destination next, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t j
) noexcept nogil:
    cdef Py_ssize_t i, k, size = next.itemsize
    for i in range(first, first + n_rows):
        for k from j * size <= k < (j + PANEL_ROWS) * size by 64:
            prefetch(next.rows + i * next.stride + k)
        if next.mirror and i * size % 64 == 0:
            for k in range(j, j + PANEL_ROWS):
                prefetch(next.mirror + k * next.stride + i * size + 63)


cdef inline void tile_block(
    Step step, bint weighted, const Lane* weights, const Exponent* exponent, const Block* x,
    const void* panels, const Block* sums, Destination next,
) noexcept nogil:
    """Fill `sums` with the sums of the rows of `x` against the first rows of the panels."""
    cdef Py_ssize_t depth = x.n_columns, x_stride = x.stride, stride = sums.stride
    cdef Py_ssize_t i = 0, j, n_y = sums.n_columns
    cdef const Lane* rows
    cdef const Lane* panel
    cdef real* out
    cdef bint tall
    cdef int height = tile_height(step, weighted)
    while i < x.n_rows:
        tall = height > 1 and i + height <= x.n_rows
        rows = <const Lane*>x.values + i * x_stride
        j = 0
        while j < n_y:
            panel = <const Lane*>panels + (j - j % PANEL_ROWS) * depth + j % PANEL_ROWS
            out = <real*>sums.values + i * stride + j
            if next.rows:
                fetch_destination(next, i, height if tall else 1, j)
            if not tall:
                tile_sums(
                    step, weighted, 1, TILE_VECTORS, weights, exponent, rows, x_stride, panel,
                    depth, out, stride,
                )
                j += PANEL_ROWS
            elif step == SQUARED_DIFFERENCE and PANEL_ROWS // 2 < n_y - j <= PANEL_ROWS - LANES:
                # A third shape of tile is worth its code for the commonest step alone.
                tile_sums(
                    step, weighted, TILE_ROWS, TILE_VECTORS - 1, weights, exponent, rows, x_stride,
                    panel, depth, out, stride,
                )
                j += PANEL_ROWS
            elif 2 * (n_y - j) > PANEL_ROWS:
                tile_sums(
                    step, weighted, height, TILE_VECTORS, weights, exponent, rows, x_stride,
                    panel, depth, out, stride,
                )
                j += PANEL_ROWS
            else:
                tile_sums(
                    step, weighted, height, 1, weights, exponent, rows, x_stride, panel,
                    depth, out, stride,
                )
                j += LANES
        i += height if tall else 1
