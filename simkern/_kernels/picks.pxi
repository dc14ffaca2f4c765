# Picks rows by one query's stored byte sums: mostly, to give it a limit before it is offered any.
#
# A row's *merit* is the margin by which its sum clears a mesh, but for the bar. Layout is that of
# screen.pxi.


cdef inline vec merits(
    const Mesh* mesh, const float* scales, const int32_t* sums, Py_ssize_t at
) noexcept nogil:
    cdef vec value = i_to_reals(i_load(sums + at)), factor = v_splat(mesh.factor)
    value = v_mul(v_add(value, factor), v_load(scales + at)) if scales else v_mul(value, factor)
    return v_fma(v_splat(-mesh.weight), v_load(mesh.terms + at), value)


cdef void favourites(
    const Mesh* mesh, const float* scales, const int32_t* sums, Py_ssize_t n, Py_ssize_t n_groups,
    int32_t* best,
) noexcept nogil:
    """For each group of the positions modulo `n_groups`, the one of most merit; of those, the best
    first. `n_groups` is 32 or 64, and divides n < 2**24."""
    cdef vec here, value
    cdef vec most[2]
    cdef vec start[2]
    cdef float starts[MAX_PANEL_ROWS]
    cdef float values[MAX_PANEL_ROWS]
    cdef int32_t keys[MAX_PANEL_ROWS]
    cdef Py_ssize_t first, group, k
    cdef int j, rank
    for first from 0 <= first < n_groups by 2 * LANES:
        most[0] = most[1] = v_splat(-REAL_MAX)
        start[0] = start[1] = here = v_splat(0)
        for k from first <= k < n by n_groups:
            for j in range(2):
                value = merits(mesh, scales, sums, k + j * LANES)
                start[j] = v_select(v_less(most[j], value), here, start[j])
                most[j] = v_max(value, most[j])
            here = v_add(here, v_splat(n_groups))
        for j in range(2):
            v_store(starts + first + j * LANES, start[j])
            v_store(values + first + j * LANES, most[j])
    memcpy(keys, values, n_groups * sizeof(float))
    for group in range(n_groups):  # integers that order as the values do, and are all different
        keys[group] = (keys[group] ^ (keys[group] >> 31 & 0x7fffffff)) & -MAX_PANEL_ROWS | group
    for group in range(n_groups):
        rank = 0
        for first from 0 <= first < n_groups by LANES:
            rank += count_bits(i_less_bits(i_splat(keys[group]), i_load(keys + first)))
        best[rank] = <int32_t>starts[group] + group


cdef inline float least_above(const float* values, Py_ssize_t n, float bar) noexcept nogil:
    cdef vec least = v_splat(REAL_MAX), value
    cdef float lanes[LANES]
    cdef Py_ssize_t i
    for i from 0 <= i < n by LANES:
        value = v_load(values + i)
        least = v_min(v_select(v_less(v_splat(bar), value), value, v_splat(REAL_MAX)), least)
    v_store(lanes, least)
    for i in range(1, LANES):
        lanes[0] = min(lanes[0], lanes[i])
    return lanes[0]


cdef inline float value_of_rank(const float* values, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """The least of the k largest values, or of a few more. They may be taken as shuffled."""
    cdef float low = -REAL_MAX, high = REAL_MAX, bar
    cdef Py_ssize_t i, trial, count
    for trial in range(min(n, 256)):
        # Values themselves narrow the range, whatever its scale, until halving can take over.
        bar = 0.5 * low + 0.5 * high if -REAL_MAX < low and high < REAL_MAX else values[trial]
        if not low < bar < high:
            continue
        count = 0
        for i from 0 <= i < n by LANES:
            count += count_bits(v_mask_bits(v_less(v_splat(bar), v_load(values + i))))
        if count < k:
            high = bar
        else:
            low = bar
            if count <= k + k // 32:
                break
    return least_above(values, n, low)


cdef Py_ssize_t row_of_rank(
    const Mesh* mesh, const float* scales, const int32_t* sums, Py_ssize_t n, Py_ssize_t k,
    float* maxima,
) noexcept nogil:
    """A row whose merit at least k of the n reach, and some 7% more; or -1. That is the k-th
    largest of the maxima of 8 k groups. Panels divide n, and `maxima` has room for n."""
    cdef Py_ssize_t first, group, n_groups = min((8 * k // PANEL_ROWS + 1) * PANEL_ROWS, n)
    cdef Mesh fixed = mesh[0]  # a copy, which the stores below cannot alias
    cdef uint32_t lanes
    cdef vec most
    for first from 0 <= first < n by n_groups:
        for group from 0 <= group < min(n_groups, n - first) by LANES:
            most = v_load(maxima + group) if first else v_splat(-REAL_MAX)
            v_store(maxima + group, v_max(merits(&fixed, scales, sums, first + group), most))
    most = v_splat(value_of_rank(maxima, n_groups, k))
    for group from 0 <= group < n_groups by LANES:
        if equal_lanes(v_load(maxima + group), most):
            for first from group <= first < n by n_groups:
                lanes = equal_lanes(merits(&fixed, scales, sums, first), most)
                if lanes:
                    return first + lowest_bit(lanes)
    return -1


cdef inline uint32_t equal_lanes(vec a, vec b) noexcept nogil:
    return v_mask_bits(v_not_equal(a, b)) ^ ((1U << LANES) - 1)


cdef Py_ssize_t list_passing(
    Step step, const Mesh* mesh, const float* scales, const int32_t* sums, Py_ssize_t n,
    int32_t* rows,
) noexcept nogil:
    """Those of the n rows that pass the mesh, in order. `rows` has room for a vector more."""
    cdef Mesh fixed = mesh[0]  # a copy, which the stores below cannot alias
    cdef Py_ssize_t at, count = 0
    cdef uint32_t passed
    for at in range(LANES):
        rows[at] = at
    cdef ivec lanes = i_load(rows)
    for at from 0 <= at < n by LANES:
        passed = v_mask_bits(passes_mesh(step, &fixed, scales, at, i_to_reals(i_load(sums + at))))
        i_store(rows + count, i_compress(passed, i_add(lanes, i_splat(at))))
        count += count_bits(passed)
    while count and rows[count - 1] >= n:
        count -= 1
    return count
