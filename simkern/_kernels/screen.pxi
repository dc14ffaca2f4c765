# The integer tile with a sieve in place of the store: sums that fail never leave the registers.
#
# Layout is that of tile.pxi. `scales` and all terms are indexed by position in Y and padded to a
# panel. The last panel's spare rows may give hits, which the caller drops.


cdef enum:
    MOST_CATCHES = SCREEN_BATCH + TILE_ROWS


# One query's sums with one panel, of which at least one has passed.
cdef struct Catches:
    vec sums[MOST_CATCHES][TILE_VECTORS]
    Py_ssize_t queries[MOST_CATCHES]
    Py_ssize_t positions[MOST_CATCHES]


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


cdef inline Py_ssize_t screen_tile(
    Step step, bint mirrored, bint sparse, int n_rows, const Screening* job, Py_ssize_t first,
    Py_ssize_t position, Catches* catches, Py_ssize_t n,
) noexcept nogil:
    """Every row of sums is written down, and kept by moving on if it is a catch. A branch here
    would be mispredicted often enough to stall the next tile."""
    cdef ivec totals[TILE_ROWS][TILE_VECTORS]
    cdef Py_ssize_t depth = job.x.n_columns
    cdef const uint32_t* x = <const uint32_t*>job.x.values + first * job.x.stride
    cdef mask passed, some
    cdef Mesh meshes[2]
    cdef vec sums
    cdef int i, j
    if sparse:
        sparse_totals(x, job.panels + position * depth, depth, totals[0])
    else:
        tile_totals(step, n_rows, x, job.x.stride, job.panels + position * depth, depth, totals)
    for i in range(n_rows):
        meshes[0], meshes[1] = job.meshes[2 * (first + i)], job.meshes[2 * (first + i) + 1]
        for j in range(TILE_VECTORS):
            sums = i_to_reals(totals[i][j])
            catches.sums[n][j] = sums
            passed = passes(step, mirrored, meshes, job.scales, position + j * LANES, sums)
            some = v_either(some, passed) if j else passed
        catches.queries[n], catches.positions[n] = first + i, position
        n += v_mask_bits(some) != 0
    return n


cdef inline Py_ssize_t list_hits(
    Step step, bint mirrored, const Screening* job, const Catches* catches, Py_ssize_t n, Hit* hits
) noexcept nogil:
    cdef mask passed[TILE_VECTORS]
    cdef Py_ssize_t c, position, count = 0
    cdef const float* sums
    cdef uint64_t found
    cdef int j
    for c in range(n):
        position = catches.positions[c]
        for j in range(TILE_VECTORS):
            passed[j] = passes(
                step, mirrored, job.meshes + 2 * catches.queries[c], job.scales,
                position + j * LANES, catches.sums[c][j],
            )
        found, sums = panel_bits(passed), <const float*>catches.sums[c]
        while found:
            j = lowest_bit(found)
            hits[count] = Hit(position + j, catches.queries[c], sums[j])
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
    Step step, bint mirrored, bint sparse, const Screening* job, Span queries, Span* rest, Hit* hits
) noexcept nogil:
    cdef Py_ssize_t i, n = 0, position = rest.start, stop = rest.start + rest.count
    cdef Screening local = job[0]  # which the stores cannot alias
    cdef Catches catches
    cdef int height = tile_height(step, False)
    while position < stop and n < SCREEN_BATCH:
        if queries.count == TILE_ROWS and not sparse:
            for i from queries.start <= i < queries.start + TILE_ROWS by height:
                n = screen_tile(step, mirrored, False, height, &local, i, position, &catches, n)
        else:
            for i in range(queries.start, queries.start + queries.count):
                n = screen_tile(step, mirrored, sparse, 1, &local, i, position, &catches, n)
        position += PANEL_ROWS
    rest[0] = Span(position, stop - position)
    return list_hits(step, mirrored, &local, &catches, n, hits)


cdef Py_ssize_t screen(const Screening* job, Span queries, Span* rest, Hit* hits) noexcept nogil:
    """List the first hits of up to TILE_ROWS queries in `rest`, and move `rest` beyond them.
    `hits` needs room for SCREEN_BATCH + TILE_ROWS panels."""
    if job.mirrored:
        return screen_step(BYTE_PRODUCTS, True, False, job, queries, rest, hits)
    if job.step == BYTE_PRODUCTS:
        return screen_step(BYTE_PRODUCTS, False, False, job, queries, rest, hits)
    if job.step == BYTE_MAXIMA:
        return screen_step(BYTE_MAXIMA, False, False, job, queries, rest, hits)
    cdef Block strip = job.x
    strip.values = <uint32_t*>strip.values + queries.start * strip.stride
    strip.n_rows = queries.count
    if are_sparse(&strip):
        return screen_step(COMMON_BITS, False, True, job, queries, rest, hits)
    return screen_step(COMMON_BITS, False, False, job, queries, rest, hits)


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


cdef void favourites(
    const Mesh* mesh, const float* scales, const int32_t* sums, Py_ssize_t n, Py_ssize_t n_groups,
    int32_t* best,
) noexcept nogil:
    """For each group of the positions modulo `n_groups`, the one whose sum most clears the mesh.
    `n_groups` divides n, which is below 2**24, and is a multiple of LANES."""
    cdef vec factor = v_splat(mesh.factor), weight = v_splat(-mesh.weight), most, start, value
    cdef float starts[LANES]
    cdef Py_ssize_t first, k
    for first from 0 <= first < n_groups by LANES:
        most, start = v_splat(-REAL_MAX), v_splat(first)
        for k from first <= k < n by n_groups:
            value = i_to_reals(i_load(sums + k))
            if scales:
                value = v_mul(v_add(value, factor), v_load(scales + k))
            else:
                value = v_mul(value, factor)
            value = v_fma(weight, v_load(mesh.terms + k), value)
            start = v_select(v_less(most, value), v_splat(k), start)
            most = v_max(value, most)
        v_store(starts, start)
        for k in range(LANES):
            best[first + k] = <int32_t>starts[k] + k
