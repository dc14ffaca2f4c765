# The integer tile with a sieve in place of the store: sums that fail never leave the registers.
#
# Layout is that of tile.pxi. `scales` and all terms are indexed by position in Y and padded to a
# panel. The last panel's spare rows may give hits, which the caller drops.


cdef enum:
    NET_ROWS = SCREEN_BATCH * TILE_ROWS


# Rows of tiles, each one query's sums with one panel.
cdef struct Net:
    ivec sums[NET_ROWS][TILE_VECTORS]
    Py_ssize_t queries[NET_ROWS]
    Py_ssize_t positions[NET_ROWS]


cdef struct Catch:
    Py_ssize_t n_rows  # of the net, that are taken
    uint64_t rows  # a bit for each in which a sum has passed


cdef inline mask passes_mesh(
    Step step, const Mesh* mesh, const float* scales, Py_ssize_t position, vec sums
) noexcept nogil:
    cdef vec factor = v_splat(mesh.factor), value = v_mul(sums, factor)
    if step == BYTE_PRODUCTS:
        value = v_mul(v_add(sums, factor), v_load(scales + position))
    return v_not_less(
        value, v_fma(v_splat(mesh.weight), v_load(mesh.terms + position), v_splat(mesh.bar))
    )


cdef inline mask passes(
    Step step, bint mirrored, const Mesh* meshes, const float* scales, Py_ssize_t position,
    vec sums,
) noexcept nogil:
    cdef mask passed = passes_mesh(step, &meshes[0], scales, position, sums)
    if mirrored:
        return v_either(passed, passes_mesh(step, &meshes[1], scales, position, sums))
    return passed


cdef inline mask any_passes(
    Step step, bint mirrored, const Screening* job, Py_ssize_t query, Py_ssize_t position,
    const ivec* totals,
) noexcept nogil:
    cdef mask passed, some
    cdef int j
    for j in range(TILE_VECTORS):
        passed = passes(
            step, mirrored, job.meshes + 2 * query, job.scales, position + j * LANES,
            i_to_reals(totals[j]),
        )
        some = v_either(some, passed) if j else passed
    return some


cdef inline Catch screen_tile(
    Step step, bint mirrored, int n_rows, const Screening* job, Py_ssize_t first,
    Py_ssize_t position, Net* net, Catch caught,
) noexcept nogil:
    """A large tile is always written down, and kept by moving on if a sum has passed. A branch
    would be mispredicted often enough to stall the next tile, and moving on row by row would make
    each row's stores wait for the last one's test. A small tile seldom has a hit, and branches."""
    cdef ivec totals[TILE_ROWS][TILE_VECTORS]
    cdef mask passed[TILE_ROWS]
    cdef Py_ssize_t depth = job.x.n_columns, n = caught.n_rows
    cdef uint64_t rows = 0
    cdef const uint32_t* x = <const uint32_t*>job.x.values + first * job.x.stride
    cdef const int32_t* known
    cdef bint is_small = PANEL_ROWS <= 16
    cdef mask some
    cdef int i, j
    if job.known.values:
        known = <const int32_t*>job.known.values + first * job.known.stride + position
        for i in range(n_rows):
            for j in range(TILE_VECTORS):
                totals[i][j] = i_load(known + i * job.known.stride + j * LANES)
    else:
        tile_totals(step, n_rows, x, job.x.stride, job.panels + position * depth, depth, totals)
    if is_small:
        for i in range(n_rows):
            passed[i] = any_passes(step, mirrored, job, first + i, position, totals[i])
            some = v_either(some, passed[i]) if i else passed[i]
        if not v_mask_bits(some):
            return caught
    for i in range(n_rows):
        if not is_small:
            passed[i] = any_passes(step, mirrored, job, first + i, position, totals[i])
        for j in range(TILE_VECTORS):
            net.sums[n + i][j] = totals[i][j]
        net.queries[n + i], net.positions[n + i] = first + i, position
        rows |= <uint64_t>(v_mask_bits(passed[i]) != 0) << i
    return Catch(n + (rows != 0) * n_rows, caught.rows | rows << n)


cdef inline Py_ssize_t list_hits(
    Step step, bint mirrored, const Screening* job, const Net* net, uint64_t rows, Hit* hits
) noexcept nogil:
    cdef mask passed[TILE_VECTORS]
    cdef Py_ssize_t c, position, count = 0
    cdef const int32_t* sums
    cdef uint64_t found
    cdef int j
    while rows:
        c = lowest_bit(rows)
        rows &= rows - 1
        position = net.positions[c]
        for j in range(TILE_VECTORS):
            passed[j] = passes(
                step, mirrored, job.meshes + 2 * net.queries[c], job.scales,
                position + j * LANES, i_to_reals(net.sums[c][j]),
            )
        found, sums = panel_bits(passed), <const int32_t*>net.sums[c]
        while found:
            j = lowest_bit(found)
            hits[count] = Hit(position + j, net.queries[c], sums[j])
            count += 1
            found &= found - 1
    return count


cdef inline void tile_totals(
    Step step, int n_rows, const uint32_t* x, Py_ssize_t x_stride, const uint32_t* panel,
    Py_ssize_t depth, ivec totals[TILE_ROWS][TILE_VECTORS],
) noexcept nogil:
    """Whole sums, which fit the lanes for any row that has panels."""
    cdef ivec parts[TILE_ROWS][TILE_VECTORS]
    cdef Py_ssize_t start, chunk = chunk_length(step)
    cdef int i, j
    if chunk >= MOST_WORDS:
        tile_chunk(
            step, False, n_rows, TILE_VECTORS, NULL, NULL, x, x_stride, panel, 0, depth, totals
        )
        return
    for i in range(n_rows):
        for j in range(TILE_VECTORS):
            totals[i][j] = i_splat(0)
    for start from 0 <= start < depth by chunk:
        tile_chunk(
            step, False, n_rows, TILE_VECTORS, NULL, NULL, x, x_stride, panel, start,
            min(start + chunk, depth), parts,
        )
        for i in range(n_rows):
            for j in range(TILE_VECTORS):
                totals[i][j] = i_add(totals[i][j], total_of_chunk(step, parts[i][j]))


cdef inline Py_ssize_t screen_step(
    Step step, bint mirrored, const Screening* job, Span queries, Span* rest, Hit* hits
) noexcept nogil:
    cdef Py_ssize_t i, position = rest.start, stop = rest.start + rest.count
    cdef Screening local = job[0]  # which the stores cannot alias
    cdef Catch caught = Catch(0, 0)
    cdef Net net
    cdef int height = tile_height(step, False)
    while position < stop and count_bits(caught.rows) < SCREEN_BATCH:
        if queries.count == TILE_ROWS:
            for i from queries.start <= i < queries.start + TILE_ROWS by height:
                caught = screen_tile(step, mirrored, height, &local, i, position, &net, caught)
        else:
            for i in range(queries.start, queries.start + queries.count):
                caught = screen_tile(step, mirrored, 1, &local, i, position, &net, caught)
        position += PANEL_ROWS
    rest[0] = Span(position, stop - position)
    return list_hits(step, mirrored, &local, &net, caught.rows, hits)


cdef Py_ssize_t screen(const Screening* job, Span queries, Span* rest, Hit* hits) noexcept nogil:
    """List the first hits of up to TILE_ROWS queries in `rest`, and move `rest` beyond them.
    `hits` needs room for SCREEN_BATCH + TILE_ROWS panels."""
    if job.mirrored and job.step == BYTE_PRODUCTS:
        return screen_step(BYTE_PRODUCTS, True, job, queries, rest, hits)
    if job.mirrored:
        return screen_step(BYTE_MAXIMA, True, job, queries, rest, hits)
    if job.step == BYTE_PRODUCTS:
        return screen_step(BYTE_PRODUCTS, False, job, queries, rest, hits)
    if job.step == BYTE_MAXIMA:
        return screen_step(BYTE_MAXIMA, False, job, queries, rest, hits)
    return screen_step(COMMON_BITS, False, job, queries, rest, hits)


cdef int32_t multiply(const uint32_t* x, const uint32_t* y, Py_ssize_t n_words) noexcept nogil:
    """The byte products of two rows, read up to a whole vector, to which x is padded with zeros."""
    cdef ivec even = i_splat(0), odd = even  # two sums, so that a product need not await the last
    cdef uint32_t lanes[LANES]
    cdef uint32_t total = 0
    cdef Py_ssize_t k
    for k from 0 <= k < n_words by LANES:
        even, odd = odd, i_dot_bytes(even, i_load(y + k), i_load(x + k))
    i_store(lanes, i_add(even, odd))
    for k in range(LANES):
        total += lanes[k]
    return <int32_t>total
