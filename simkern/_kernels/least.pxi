# The few least of many distances, for a vector of queries at a time.
#
# Layout: a block has a vector for each row of Y, with a query in each lane. So have the lists of
# values and of their rows, which are kept in order, and ties by row.

cdef enum:
    ALWAYS_INSERTED = 4  # into a list of up to this many, which costs less than testing first
    MOST_IN_REGISTERS = 11
    TESTED_ROWS = 32  # at a time


cdef inline void insert_row(
    const Block* distances, Py_ssize_t j, Py_ssize_t k, real* least, real* places
) noexcept nogil:
    cdef vec new = v_load(<const real*>distances.values + j * distances.stride), row = v_splat(j)
    cdef vec below = v_load(least + (k - 1) * LANES), row_below = v_load(places + (k - 1) * LANES)
    cdef vec above, row_above
    cdef mask rises = v_less(new, below)
    cdef Py_ssize_t i
    below, row_below = v_min(new, below), v_select(rises, row, row_below)
    for i in reversed(range(k - 1)):
        above, row_above = v_load(least + i * LANES), v_load(places + i * LANES)
        rises = v_less(new, above)
        v_store(least + (i + 1) * LANES, v_select(rises, above, below))
        v_store(places + (i + 1) * LANES, v_select(rises, row_above, row_below))
        below, row_below = v_min(new, above), v_select(rises, row, row_above)
    v_store(least, below)
    v_store(places, row_below)


cdef inline void insert_rows(
    const Block* distances, Py_ssize_t k, const void* bars, real* least, real* places
) noexcept nogil:
    """Some lane takes a row at moments that cannot be predicted, so those rows are listed first."""
    cdef Py_ssize_t listed[TESTED_ROWS]
    cdef Py_ssize_t i, j, start, n
    cdef vec bar
    for i in range(k):
        v_store(least + i * LANES, v_load(bars))
        v_store(places + i * LANES, v_splat(-1))
    if k <= ALWAYS_INSERTED:
        for j in range(distances.n_rows):
            insert_row(distances, j, k, least, places)
        return
    for start from 0 <= start < distances.n_rows by TESTED_ROWS:
        bar, n = v_load(least + (k - 1) * LANES), 0
        for j in range(start, min(start + TESTED_ROWS, distances.n_rows)):
            listed[n] = j
            n += v_mask_bits(
                v_less(v_load(<const real*>distances.values + j * distances.stride), bar)
            ) != 0
        for j in listed[:n]:
            insert_row(distances, j, k if k <= MOST_IN_REGISTERS else min(j + 1, k), least, places)


cdef inline void keep_in_registers(
    const Block* distances, int n_kept, Py_ssize_t k, const void* bars, real* least, real* places
) noexcept nogil:
    """For a constant `n_kept` of at least k."""
    cdef vec kept[MOST_IN_REGISTERS]
    cdef vec rows[MOST_IN_REGISTERS]
    cdef int i
    insert_rows(distances, n_kept, bars, <real*>kept, <real*>rows)
    for i in range(n_kept):
        if i < k:
            v_store(least + i * LANES, kept[i])
            v_store(places + i * LANES, rows[i])


cdef void keep_least(
    const Block* distances, Py_ssize_t k, const void* bars, void* least, void* places
) noexcept nogil:
    """For each lane, the k least values below its bar. A row of -1 marks that there are no more."""
    cdef Block block = distances[0]  # a copy, which the stores cannot alias
    if k == 1:
        keep_in_registers(&block, 1, k, bars, <real*>least, <real*>places)
    elif k == 2:
        keep_in_registers(&block, 2, k, bars, <real*>least, <real*>places)
    elif k <= 4:
        keep_in_registers(&block, 4, k, bars, <real*>least, <real*>places)
    elif k <= 6:
        keep_in_registers(&block, 6, k, bars, <real*>least, <real*>places)
    elif k <= MOST_IN_REGISTERS and REGISTERS >= 32:
        keep_in_registers(&block, MOST_IN_REGISTERS, k, bars, <real*>least, <real*>places)
    else:
        insert_rows(&block, k, bars, <real*>least, <real*>places)
