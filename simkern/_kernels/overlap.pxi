# Sums over the columns that one sparse row of X shares with each row of a block of Y.
#
# For a step of differences, a pair's sum is term(x, 0) + term(0, y), summed over each row on its
# own, less what `shared` gives on the common columns. That is zero wherever y is zero, so a
# frequent column can be held dense. Squared differences come here as products.

cdef enum:
    OVERLAP_VECTORS = TILE_VECTORS


cdef inline vec add_shared(
    Step step, vec total, real x, real weight, vec y, const Exponent* exponent
) noexcept nogil:
    cdef vec zero = v_splat(0), own = v_splat(x), shared
    if step == PRODUCT:
        return v_fma(v_splat(x * weight), y, total)
    if step == ABSOLUTE_DIFFERENCE:
        # |x| + |y| - |x - y| is twice the part of y that lies between 0 and x.
        shared = v_min(v_max(y, v_min(own, zero)), v_max(own, zero))
        return v_fma(shared, v_splat(2 * weight if x > 0 else -2 * weight), total)
    shared = v_add(term(step, own, zero, exponent), term(step, zero, y, exponent))
    return v_fma(v_sub(shared, term(step, own, y, exponent)), v_splat(weight), total)


cdef inline void overlap_step(
    Step step, const Exponent* exponent, const Overlap* columns, Py_ssize_t n, const Block* sums
) noexcept nogil:
    cdef real* out = <real*>sums.values
    cdef vec totals[OVERLAP_VECTORS]
    cdef real lanes[LANES]
    cdef const real* values
    cdef const uint16_t* rows
    cdef Py_ssize_t c, start, k, count, n_dense = 0
    cdef real x, weight
    cdef int j
    while n_dense < n and not columns[n_dense].rows:
        n_dense += 1

    for start from 0 <= start < sums.n_columns by OVERLAP_VECTORS * LANES:
        for j in range(OVERLAP_VECTORS):
            totals[j] = v_splat(0)
        for c in range(n_dense):
            values = <const real*>columns[c].values + start
            for j in range(OVERLAP_VECTORS):
                totals[j] = add_shared(
                    step, totals[j], columns[c].x, columns[c].weight, v_load(values + j * LANES),
                    exponent,
                )
        for j in range(OVERLAP_VECTORS):
            v_store(out + start + j * LANES, totals[j])

    for c in range(n_dense, n):
        values, rows, count = <const real*>columns[c].values, columns[c].rows, columns[c].count
        x, weight = columns[c].x, columns[c].weight
        if step == PRODUCT:
            for k in range(count):
                out[rows[k]] += (x * weight) * values[k]
            continue
        for start from 0 <= start < count by LANES:
            v_store(
                lanes, add_shared(step, v_splat(0), x, weight, v_load(values + start), exponent)
            )
            for k in range(min(<Py_ssize_t>LANES, count - start)):
                out[rows[start + k]] += lanes[k]


cdef void overlap(
    const Terms* terms, const Overlap* columns, Py_ssize_t n, const Block* sums
) noexcept nogil:
    """Fill the one row of `sums`. The dense columns come first in `columns`."""
    cdef Exponent exponent
    if terms.step == PRODUCT:
        overlap_step(PRODUCT, NULL, columns, n, sums)
    elif terms.step == ABSOLUTE_DIFFERENCE:
        overlap_step(ABSOLUTE_DIFFERENCE, NULL, columns, n, sums)
    elif terms.step == NOT_EQUAL:
        overlap_step(NOT_EQUAL, NULL, columns, n, sums)
    else:
        exponent = split_exponent(terms.p)
        if terms.step == REAL_POWER:
            overlap_step(REAL_POWER, &exponent, columns, n, sums)
        else:
            overlap_step(WHOLE_POWER, &exponent, columns, n, sums)
