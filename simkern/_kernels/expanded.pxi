# The same sums as in overlap.pxi, for sparse rows where they lie against a few expanded ones.
#
# Layout: the few are held column after column, so that an entry meets a vector of them at once.
# Precision: a sum takes ENTRY_RUN entries at a time.


cdef inline double add_entries(
    Step step, int n_vectors, const RowView* many, Span entries, Block few, Py_ssize_t first,
    real* sums,
) noexcept nogil:
    """Add to some vectors of sums, from the `first` of the few on. Return the entries' size."""
    cdef vec totals[4]
    cdef vec own, others, size = v_splat(0), other_size = size
    cdef real lanes[LANES]
    cdef const real* column
    cdef Py_ssize_t k, n = few.n_columns - first
    cdef real value
    cdef bint lone = n_vectors == 1 and n == 1
    cdef int j
    for j in range(4):
        totals[j] = v_splat(0)
    for k in range(entries.start, entries.start + entries.count):
        column = <const real*>few.values + csr_column(many, k) * few.stride + first
        if many.dtype == FLOAT32:
            value = (<const float*>many.values)[k]
        else:
            value = (<const double*>many.values)[k]
        for j in range(n_vectors):
            others = v_splat(column[0]) if lone else load_up_to(column + j * LANES, n - j * LANES)
            totals[j] = add_shared(step, totals[j], value, 1, others, NULL)
        own = v_splat(value)
        size = v_fma(own, own, size) if step == PRODUCT else v_add(size, v_abs(own))
        size, other_size = other_size, size
        if n_vectors == 1:  # two sums take turns, so that a term need not await the last
            totals[0], totals[1] = totals[1], totals[0]
    if n_vectors == 1:
        totals[0] = v_add(totals[0], totals[1])
    for j in range(n_vectors):
        v_store(sums + first + j * LANES, v_add(v_load(sums + first + j * LANES), totals[j]))
    v_store(lanes, v_add(size, other_size))
    return lanes[0]


cdef inline double sum_entries(
    Step step, const RowView* many, Py_ssize_t row, Block few, real* sums
) noexcept nogil:
    cdef Py_ssize_t start, first, stop = csr_offset(many, row + 1)
    cdef double part = 0, size = 0
    cdef Span run
    for first from 0 <= first < few.n_columns by LANES:
        v_store(sums + first, v_splat(0))
    for start from csr_offset(many, row) <= start < stop by ENTRY_RUN:
        run = Span(start, min(<Py_ssize_t>ENTRY_RUN, stop - start))
        if few.n_columns == 1:  # compiled apart, since a whole vector would span two cache lines
            part = add_entries(step, 1, many, run, Block(few.values, 1, 0, 1), 0, sums)
        elif few.n_columns <= LANES:
            part = add_entries(step, 1, many, run, few, 0, sums)
        else:
            for first from 0 <= first < few.n_columns by 4 * LANES:
                part = add_entries(step, 4, many, run, few, first, sums)
        size += part
    return size


cdef void overlap_expanded(
    Step step, const RowView* many, Py_ssize_t start, const Block* few, const Block* sums,
    double* sizes,
) noexcept nogil:
    """A row of sums and a size for each of the many from `start` on, which are floats. Any step but
    that of absolute differences gives products and squares."""
    cdef RowView view = many[0]  # a copy, which the stores below cannot alias
    cdef Py_ssize_t i
    cdef real* row
    for i in range(sums.n_rows if sizeof(real) == 8 else 0):  # so only one family compiles it
        row = <real*>sums.values + i * sums.stride
        if step == ABSOLUTE_DIFFERENCE:
            sizes[i] = sum_entries(ABSOLUTE_DIFFERENCE, &view, start + i, few[0], row)
        else:
            sizes[i] = sum_entries(PRODUCT, &view, start + i, few[0], row)
