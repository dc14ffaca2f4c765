# Common bits for a search among rows, such as molecular fingerprints, with many words of zeros.
#
# Layout is that of tile.pxi. A row of X meets a panel alone, and passes over its empty words.

cdef enum:
    LEAST_SPARSE_WORDS = 16


cdef inline uint64_t filled_words(const uint32_t* words, Py_ssize_t n) noexcept nogil:
    """A bit for each of up to 64 words that is not zero."""
    cdef const real* lanes = <const real*>words
    cdef uint64_t bits = 0
    cdef Py_ssize_t k
    cdef vec some
    for k from 0 <= k < n by LANES:
        some = v_load(lanes + k) if k + LANES <= n else v_load_first(lanes + k, n - k)
        bits |= <uint64_t>v_mask_bits(v_bits_differ(some, v_splat(0))) << k
    return bits


cdef bint are_sparse(const Block* x) noexcept nogil:
    """Whether passing over words pays, to judge by the start of the first rows."""
    cdef Py_ssize_t i, n_filled = 0, n_rows = min(x.n_rows, 3), width = min(x.n_columns, 64)
    if width < LEAST_SPARSE_WORDS:
        return False
    for i in range(n_rows):
        n_filled += count_bits(filled_words(<const uint32_t*>x.values + i * x.stride, width))
    return 4 * n_filled < 3 * n_rows * width


cdef inline void sparse_totals(
    const uint32_t* x, const uint32_t* panel, Py_ssize_t depth, ivec totals[TILE_VECTORS]
) noexcept nogil:
    cdef Py_ssize_t start, k, chunk = min(64, MAX_TALLIES // LANES * LANES)
    cdef ivec parts[TILE_VECTORS]
    cdef uint64_t filled
    cdef const uint32_t* column
    cdef ivec word
    cdef int j
    for j in range(TILE_VECTORS):
        totals[j] = i_splat(0)
    for start from 0 <= start < depth by chunk:
        for j in range(TILE_VECTORS):
            parts[j] = i_splat(0)
        filled = filled_words(x + start, min(chunk, depth - start))
        while filled:
            k, filled = start + lowest_bit(filled), filled & (filled - 1)
            word, column = i_splat(x[k]), panel + k * PANEL_ROWS
            for j in range(TILE_VECTORS):
                parts[j] = i_add(parts[j], i_tally_bits(i_and(word, i_load(column + j * LANES))))
        for j in range(TILE_VECTORS):
            totals[j] = i_add(totals[j], i_total_tallies(parts[j]))
