# Sums over the columns that one sparse row of X shares with each row of a block of Y.
#
# For a step of differences, a pair's sum is term(x, 0) + term(0, y), summed over each row on its
# own, less what `shared` gives on the common columns. That is zero wherever y is zero, so a
# frequent column can be held dense. Squared differences come here as products.


cdef inline real held(const double* slot) noexcept nogil:
    cdef real value
    memcpy(&value, slot, sizeof(real))
    return value


cdef inline vec add_shared(
    Step step, vec total, real x, real weight, vec y, const Exponent* exponent
) noexcept nogil:
    cdef vec zero = v_splat(0), own = v_splat(x), shared
    if step == PRODUCT:
        return v_fma(own, y, total)
    if step == ABSOLUTE_DIFFERENCE:
        # |x| + |y| - |x - y| is twice the part of y that lies between 0 and x.
        shared = v_min(v_max(y, v_min(own, zero)), v_max(own, zero))
        return v_fma(shared, v_splat(2 * weight if x > 0 else -2 * weight), total)
    shared = v_add(term(step, own, zero, exponent), term(step, zero, y, exponent))
    return v_fma(v_sub(shared, term(step, own, y, exponent)), v_splat(weight), total)


cdef inline void scatter_products(
    real x, const real* values, const uint16_t* rows, Py_ssize_t count, real* sums
) noexcept nogil:
    # The rows of a column all differ, so several sums can be read before any is written.
    cdef real* places[4]
    cdef real totals[4]
    cdef uint64_t four_rows
    cdef Py_ssize_t start, k
    for start in range(0, count - 3, 4):
        memcpy(&four_rows, rows + start, 8)  # one load instead of four
        for k in range(4):
            places[k] = sums + <uint16_t>(four_rows >> (16 * k))
            totals[k] = places[k][0] + x * values[start + k]
        for k in range(4):
            places[k][0] = totals[k]
    for k in range(count - count % 4, count):
        sums[rows[k]] += x * values[k]


cdef inline void scatter_step(
    Step step, const Exponent* exponent, const SharedColumns* shared, real* sums
) noexcept nogil:
    cdef real lanes[LANES]
    cdef const real* values
    cdef const uint16_t* rows
    cdef Py_ssize_t c, start, k, count
    cdef real x, weight
    for c in range(shared.n_sparse):
        values, rows = <const real*>shared.sparse[c].values, shared.sparse[c].rows
        x, weight = held(&shared.sparse[c].x), held(&shared.sparse[c].weight)
        count = shared.sparse[c].count
        if step == PRODUCT:
            scatter_products(x, values, rows, count, sums)
            continue
        for start from 0 <= start < count by LANES:
            v_store(
                lanes, add_shared(step, v_splat(0), x, weight, v_load(values + start), exponent)
            )
            for k in range(min(<Py_ssize_t>LANES, count - start)):
                sums[rows[start + k]] += lanes[k]


cdef inline void add_dense(
    Step step, const Exponent* exponent, const SharedColumns* shared, Py_ssize_t start, vec* totals
) noexcept nogil:
    """Add the dense columns to a panel's sums."""
    cdef const Overlap* column
    cdef Py_ssize_t c
    cdef int j
    for c in range(shared.n_dense):
        column = &shared.dense[c]
        for j in range(TILE_VECTORS):
            totals[j] = add_shared(
                step, totals[j], held(&column.x), held(&column.weight),
                v_load(<const real*>column.values + start * shared.dense_depth + j * LANES),
                exponent,
            )


cdef inline Py_ssize_t sweep_step(
    Step step, const Exponent* exponent, const SharedColumns* shared, const Sieve* sieve,
    real* sums, Span* rest, Picked* picked,
) noexcept nogil:
    cdef const real* dense_lengths = <const real*>shared.dense_lengths
    cdef Py_ssize_t start = rest.start, stop = rest.start + rest.count, count = 0
    cdef vec x_length = v_splat(shared.dense_length)
    cdef Sifting sifting = prepare_sieve(sieve)
    cdef bint has_dense = shared.n_dense != 0
    cdef vec totals[TILE_VECTORS]
    cdef vec most[TILE_VECTORS]
    cdef mask passed[TILE_VECTORS]
    cdef int j
    while start < stop and count < SIFT_BATCH:
        for j in range(TILE_VECTORS):
            most[j] = totals[j] = v_load(sums + start + j * LANES)
            v_store(sums + start + j * LANES, v_splat(0))
            if step == PRODUCT and has_dense:
                most[j] = v_fma(x_length, v_load(dense_lengths + start + j * LANES), totals[j])
        if step != PRODUCT or sift_panel(&sifting, most, start, passed):
            add_dense(step, exponent, shared, start, totals)
            if sift_panel(&sifting, totals, start, passed):
                count = pick(passed, totals, start, stop, picked, count)
        start += PANEL_ROWS
    rest[0] = Span(start, stop - start)
    return count


cdef inline void overlap_dense_step(
    Step step, const Terms* terms, const SharedColumns* shared, const Block* sums
) noexcept nogil:
    cdef Exponent exponent = exponent_for(step, terms)
    cdef vec totals[TILE_VECTORS]
    cdef Py_ssize_t start, i
    cdef int j
    for start from 0 <= start < sums.n_columns by PANEL_ROWS:
        for i in range(sums.n_rows):
            for j in range(TILE_VECTORS):
                totals[j] = v_splat(0)
            add_dense(step, &exponent, &shared[i], start, totals)
            for j in range(TILE_VECTORS):
                v_store(<real*>sums.values + i * sums.stride + start + j * LANES, totals[j])


cdef void overlap_dense(
    const Terms* terms, const SharedColumns* shared, const Block* sums
) noexcept nogil:
    """Fill a row of sums over the dense columns for each of several rows of X, which then share
    each panel's trip to the L1 cache."""
    if terms.step == PRODUCT:
        overlap_dense_step(PRODUCT, terms, shared, sums)
    elif terms.step == ABSOLUTE_DIFFERENCE:
        overlap_dense_step(ABSOLUTE_DIFFERENCE, terms, shared, sums)
    elif terms.step == NOT_EQUAL:
        overlap_dense_step(NOT_EQUAL, terms, shared, sums)
    elif terms.step == REAL_POWER:
        overlap_dense_step(REAL_POWER, terms, shared, sums)
    else:
        overlap_dense_step(WHOLE_POWER, terms, shared, sums)


cdef inline Py_ssize_t overlap_step(
    Step step, const Terms* terms, const SharedColumns* shared, const Sieve* sieve, real* sums,
    Span* rest, Picked* picked,
) noexcept nogil:
    cdef Exponent exponent = exponent_for(step, terms)
    if not rest or rest.start == 0:
        scatter_step(step, &exponent, shared, sums)
    return sweep_step(step, &exponent, shared, sieve, sums, rest, picked) if sieve else 0


cdef Py_ssize_t overlap(
    const Terms* terms, const SharedColumns* shared, const Sieve* sieve, void* row, Span* rest,
    Picked* picked,
) noexcept nogil:
    """Add the sparse columns to a row of sums. Given a sieve, go on to add the dense ones and to
    pick as `sift` does, call after call, leaving zeros behind.

    Products skip the dense columns of any panel that, by the Cauchy-Schwarz inequality, those
    could not get through the sieve.
    """
    cdef real* sums = <real*>row
    if terms.step == PRODUCT:
        return overlap_step(PRODUCT, terms, shared, sieve, sums, rest, picked)
    if terms.step == ABSOLUTE_DIFFERENCE:
        return overlap_step(ABSOLUTE_DIFFERENCE, terms, shared, sieve, sums, rest, picked)
    if terms.step == NOT_EQUAL:
        return overlap_step(NOT_EQUAL, terms, shared, sieve, sums, rest, picked)
    if terms.step == REAL_POWER:
        return overlap_step(REAL_POWER, terms, shared, sieve, sums, rest, picked)
    return overlap_step(WHOLE_POWER, terms, shared, sieve, sums, rest, picked)
