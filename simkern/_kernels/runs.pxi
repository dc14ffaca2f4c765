# Byte products on a CPU without a dot product. Widening each to 32 bits would take as long again
# as multiplying, so they are tallied in 16 bits for a *run* of MAX_PRODUCT_TALLIES words.
#
# A tally takes the same two bytes of each word. It may wrap on the way, but ends within range:
# `encode` keeps the length of those bytes within 181 in X and in Y, and 181² < 2**15. The bias of
# Y would break that, so a tally starts from minus what the bias will add. Rows that are not
# encoded keep to the length by holding no byte beyond LARGEST_SIGNED_BYTE, a quarter of it.
# Layout: the start for run r of a row of X lies r + 1 words before that row.

cdef enum:
    LONGEST_RUN = 178  # before rounding, which adds up to 2


cdef inline bint has_runs() noexcept nogil:
    return MAX_PRODUCT_TALLIES < <int>MOST_WORDS


cdef inline vec longest_run(const float* columns, Py_ssize_t n_words) noexcept nogil:
    """The greatest length of the columns of one tally, for rows laid out as `encode` takes them."""
    cdef vec longest = v_splat(0), value
    cdef vec squares[4]
    cdef Py_ssize_t start, word
    cdef int byte
    for start from 0 <= start < n_words by MAX_PRODUCT_TALLIES:
        for byte in range(4):
            squares[byte] = v_splat(0)
        for word in range(start, min(start + MAX_PRODUCT_TALLIES, n_words)):
            for byte in range(4):
                value = v_load(columns + (4 * word + byte) * LANES)
                squares[byte] = v_fma(value, value, squares[byte])
        value = v_max(v_add(squares[0], squares[1]), v_add(squares[2], squares[3]))
        longest = v_max(value, longest)
    return v_sqrt(longest)


cdef void write_starts(uint32_t* row, Py_ssize_t n_words) noexcept nogil:
    """For a row of signed bytes."""
    cdef const int8_t* codes = <const int8_t*>row
    cdef Py_ssize_t start, k
    cdef int low, high
    for start from 0 <= start < n_words * has_runs() by MAX_PRODUCT_TALLIES:
        low = high = 0
        for k in range(start, min(start + MAX_PRODUCT_TALLIES, n_words)):
            low += codes[4 * k] + codes[4 * k + 1]
            high += codes[4 * k + 2] + codes[4 * k + 3]
        row -= 1
        row[0] = <uint16_t>(-BYTE_BIAS * low) | <uint32_t>(-BYTE_BIAS * high) << 16


cdef inline ivec first_lanes(Step step, const uint32_t* row, Py_ssize_t start) noexcept nogil:
    if step == BYTE_PRODUCTS and has_runs():
        return i_splat(row[-1 - <Py_ssize_t>(<size_t>start // MAX_PRODUCT_TALLIES)])
    return i_splat(0)
