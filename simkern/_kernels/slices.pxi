# Common bits at a cost for each bit that X has set. That suits sparse rows, such as molecular
# fingerprints, and any rows on a CPU that cannot count the bits of a vector.
#
# Layout: a *slice* is a panel of 32 vectors of rows, with its bits transposed in place. Where
# vector r had its word k there is then column 32 k + r, and bit b of that is vector b's.
# Counts are kept the same way, in *planes*: plane p has bit p of every row's count.

cdef enum:
    N_PLANES = 8
    MOST_COUNTED = 248  # columns at a time, so that a count fits the planes


cdef inline void transpose_bits(ivec* words, int n) noexcept nogil:
    """Each square of n bits by n words, for n of 8 or 32."""
    cdef ivec low_halves, first, second
    cdef int i, stage, half
    for stage in range(5 if n == 32 else 3):
        half = 1 << stage
        low_halves = i_splat(0xffffffffU // ((1U << half) + 1))
        for i in range(n):
            if not i & half:
                first, second = words[i], words[i + half]
                words[i] = i_select_bits(low_halves, first, i_shift_left(second, half))
                words[i + half] = i_select_bits(low_halves, i_shift_right(first, half), second)


cdef void slice_panel(uint32_t* panel, Py_ssize_t depth) noexcept nogil:
    cdef ivec words[32]
    cdef Py_ssize_t k
    cdef int r
    for k in range(depth):
        for r in range(32):
            words[r] = i_load(panel + (32 * k + r) * LANES)
        transpose_bits(words, 32)
        for r in range(32):
            i_store(panel + (32 * k + r) * LANES, words[r])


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


cdef inline Span list_columns(
    const uint32_t* x, Span words, const uint32_t* places, uint32_t* listed, Py_ssize_t* n_listed
) noexcept nogil:
    """List where a slice holds the columns that are set in the first of these words of a row, and
    return the words that there was no room for."""
    cdef Py_ssize_t start, k, n = 0, stop = words.start + words.count
    cdef uint64_t filled
    cdef uint32_t bits
    cdef int r
    for start from words.start <= start < stop by 64:
        filled = filled_words(x + start, min(64, stop - start))
        while filled:
            k, filled = start + lowest_bit(filled), filled & (filled - 1)
            if n > MOST_COUNTED - 32:
                n_listed[0] = n
                return Span(k, stop - k)
            for r from 0 <= r < 32 by LANES:
                bits = x[k] >> r & ((1U << LANES) - 1)
                i_store(
                    listed + n, i_compress(bits, i_add(i_load(places + r), i_splat(32 * k * LANES)))
                )
                n += count_bits(bits)
    n_listed[0] = n
    return Span(stop, 0)


cdef inline ivec add_to_plane(ivec* plane, ivec a, ivec b) noexcept nogil:
    """Return the carry."""
    cdef ivec odd = i_xor(a, b), carry = i_select_bits(odd, plane[0], a)
    plane[0] = i_xor(plane[0], odd)
    return carry


cdef inline void count_eight(
    const uint32_t* columns, const uint32_t* listed, Py_ssize_t n, ivec* planes
) noexcept nogil:
    """Add the first n <= 8 listed columns."""
    cdef ivec bits[8]
    cdef int i, p
    for i in range(8):
        bits[i] = i_and(i_load(columns + listed[min(i, n - 1)]), i_splat(-(i < n)))
    for p in range(3):
        for i in range(4 >> p):
            bits[i] = add_to_plane(&planes[p], bits[2 * i], bits[2 * i + 1])
    for p in range(3, N_PLANES):
        planes[p], bits[0] = i_xor(planes[p], bits[0]), i_and(planes[p], bits[0])


cdef inline void count_in_slice(
    const uint32_t* columns, const uint32_t* listed, Py_ssize_t n, ivec* counts
) noexcept nogil:
    """The count of vector r is byte r // 8 of counts[r % 8]."""
    cdef ivec planes[N_PLANES]
    cdef Py_ssize_t k
    for k in range(N_PLANES):
        planes[k] = i_splat(0)
    for k from 0 <= k < n - 7 by 8:
        count_eight(columns, listed + k, 8, planes)
    if n % 8:
        count_eight(columns, listed + n - n % 8, n % 8, planes)
    transpose_bits(planes, N_PLANES)
    for k in range(N_PLANES):
        counts[k] = planes[k]


cdef inline void store_counts(
    const ivec* counts, Py_ssize_t n_rows, bint adds, real* out
) noexcept nogil:
    cdef vec part
    cdef int r
    for r in range(32):
        if r % TILE_VECTORS == 0 and r * LANES >= n_rows:  # only whole panels have room
            return
        part = i_to_reals(i_and(i_shift_right(counts[r % 8], r // 8 * 8), i_splat(255)))
        v_store(out + r * LANES, v_add(v_load(out + r * LANES), part) if adds else part)


cdef void tile_slices(
    const Block* x, const uint32_t* slices, const Block* sums, Destination next
) noexcept nogil:
    cdef uint32_t places[32]
    cdef uint32_t listed[MOST_COUNTED + LANES]
    cdef ivec counts[N_PLANES]
    cdef Py_ssize_t i, j, first, n_listed, depth = x.n_columns, n_y = sums.n_columns
    cdef Span words, rest
    for j in range(32):
        places[j] = j * LANES
    for i in range(x.n_rows):
        words = Span(0, depth)
        while words.count:
            rest = list_columns(
                <const uint32_t*>x.values + i * x.stride, words, places, listed, &n_listed
            )
            for first from 0 <= first < n_y by 32 * LANES:
                if next.rows and not rest.count:
                    for j from first <= j < min(first + 32 * LANES, n_y) by PANEL_ROWS:
                        fetch_destination(next, i, 1, j)
                count_in_slice(slices + first * depth, listed, n_listed, counts)
                store_counts(
                    counts, n_y - first, words.start, <real*>sums.values + i * sums.stride + first
                )
            words = rest
