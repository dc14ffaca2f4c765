# Rounding rows to bytes, a vector of rows at a time, so that no sum runs across lanes.
#
# Layout: `columns` holds LANES rows, column after column, with zeros up to a multiple of four
# columns, as does the centre. Codes are stored four columns to a word, in a panel: plus 128 on a
# shared scale, and else plus BYTE_BIAS.
# Precision: sums are taken in chunks, so their relative error is at most 64 + n / 64 roundings.

from libc.math cimport NAN

cdef enum:
    CHUNK_WORDS = 16


cdef inline void fetch_share(Ahead* ahead, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t k = 0
    while k < min(n_bytes, ahead.n_bytes):
        prefetch_far(ahead.start + k)
        k += 64
    ahead.start += k
    ahead.n_bytes -= k


cdef inline vec normalising_factor(
    const float* columns, Py_ssize_t n_words, Ahead* ahead, Py_ssize_t share
) noexcept nogil:
    """1 / length; 0 for a row of zeros; NaN if squares have left the range."""
    cdef vec zero = v_splat(0), length = zero, largest = zero, value
    cdef vec parts[4]
    cdef Py_ssize_t start, word
    cdef int byte
    for start from 0 <= start < n_words by 4 * CHUNK_WORDS:
        for byte in range(4):
            parts[byte] = zero
        for word in range(start, min(start + 4 * CHUNK_WORDS, n_words)):
            fetch_share(ahead, share)
            for byte in range(4):
                value = v_load(columns + (4 * word + byte) * LANES)
                parts[byte] = v_fma(value, value, parts[byte])
                largest = v_max_abs(largest, value)
        length = v_add(length, v_add(v_add(parts[0], parts[1]), v_add(parts[2], parts[3])))
    cdef vec factor = v_div(v_splat(1), v_sqrt(length))
    factor = v_select(v_less(length, v_splat(1e-25)), v_splat(NAN), factor)
    factor = v_select(v_less(length, v_splat(1e35)), factor, v_splat(NAN))
    return v_select(v_not_equal(v_add(largest, length), zero), factor, zero)


cdef inline vec to_frame(
    const Grid* grid, vec factor, float* columns, Py_ssize_t n_words, Ahead* ahead, Py_ssize_t share
) noexcept nogil:
    """Apply the factor, the centre and the gain in place, and return the largest magnitudes."""
    cdef vec gain = v_splat(grid.gain), z
    cdef const float* centre = grid.centre
    cdef vec largest[4]
    cdef Py_ssize_t word, k
    cdef int byte
    for byte in range(4):
        largest[byte] = v_splat(0)
    for word in range(n_words):
        fetch_share(ahead, share)
        for byte in range(4):
            k = 4 * word + byte
            z = v_mul(v_sub(v_mul(v_load(columns + k * LANES), factor), v_splat(centre[k])), gain)
            v_store(columns + k * LANES, z)
            largest[byte] = v_max_abs(largest[byte], z)
    return v_max(v_max(largest[0], largest[1]), v_max(largest[2], largest[3]))


cdef inline void mix_group(float* first, Py_ssize_t stride) noexcept nogil:
    """A Hadamard rotation of MIXED_COLUMNS columns, in four roundings. With these signs, it spreads
    equal values as evenly as it does a single one."""
    cdef vec z[MIXED_COLUMNS]
    cdef int i, stage, j
    for i in range(MIXED_COLUMNS):
        z[i] = v_mul(v_load(first + i * stride), v_splat(-0.25 if 0x7888 >> i & 1 else 0.25))
    for stage in range(4):
        for i in range(MIXED_COLUMNS):
            j = i | 1 << stage
            if j != i:
                z[i], z[j] = v_add(z[i], z[j]), v_sub(z[i], z[j])
    for i in range(MIXED_COLUMNS):
        v_store(first + i * stride, z[i])


cdef vec mix_columns(float* columns, Py_ssize_t n_words) noexcept nogil:
    """Mix columns that lie far apart, and then any that are left over with those before them.
    Return the largest magnitudes."""
    cdef Py_ssize_t k, n = 4 * n_words, n_groups = n // MIXED_COLUMNS
    cdef vec largest = v_splat(0), other = largest
    for k in range(n_groups):
        mix_group(columns + k * LANES, n_groups * LANES)
    if n % MIXED_COLUMNS:
        mix_group(columns + (n - MIXED_COLUMNS) * LANES, LANES)
    for k in range(n):
        largest, other = other, v_max_abs(largest, v_load(columns + k * LANES))
    return v_max(largest, other)


cdef inline vec largest_pair(const float* columns, Py_ssize_t n_words) noexcept nogil:
    """The largest magnitude of the sum of an even column and the next."""
    cdef vec largest[2]
    cdef const float* pair
    cdef Py_ssize_t word
    cdef int half
    largest[0] = largest[1] = v_splat(0)
    for word in range(n_words):
        for half in range(2):
            pair = columns + (4 * word + 2 * half) * LANES
            largest[half] = v_max_abs(largest[half], v_add(v_load(pair), v_load(pair + LANES)))
    return v_max(largest[0], largest[1])


cdef inline void round_to_codes(
    bint shared_scale, vec scale, const float* columns, Py_ssize_t n_words, uint32_t* codes,
    Encoded* out, Ahead ahead,
) noexcept nogil:
    cdef vec zero = v_splat(0), inverse = v_div(v_splat(1), scale), z, code, lost, clipped
    cdef vec totals[4]
    cdef vec parts[4]
    cdef Py_ssize_t start, word, share = ahead.n_bytes // n_words
    cdef bint biased = shared_scale or BYTE_BIAS != 0
    cdef ivec packed, whole
    cdef int byte, k
    for k in range(4):
        totals[k] = zero
    for start from 0 <= start < n_words by CHUNK_WORDS:
        for k in range(4):
            parts[k] = zero
        for word in range(start, min(start + CHUNK_WORDS, n_words)):
            fetch_share(&ahead, share)
            packed = i_splat(0x80808080U if biased else 0)
            for byte in range(4):
                z = v_load(columns + (4 * word + byte) * LANES)
                code = v_round(z if shared_scale else v_mul(z, inverse))
                code = v_max(v_min(code, v_splat(127)), v_splat(-128))
                whole = i_from_reals(code) if biased else i_and(i_from_reals(code), i_splat(255))
                packed = i_add(packed, i_shift_left(whole, 8 * byte))
                parts[0] = v_add(parts[0], code)
                if shared_scale:
                    clipped = v_max(v_min(z, v_splat(127)), v_splat(-128))
                    parts[1] = v_add(parts[1], v_abs(v_sub(clipped, code)))
                    parts[2] = v_add(parts[2], v_abs(v_sub(z, clipped)))
                else:
                    lost = v_fma(code, v_sub(zero, scale), z)
                    parts[1] = v_fma(lost, lost, parts[1])
                    parts[2] = v_fma(z, z, parts[2])
                    parts[3] = v_fma(code, code, parts[3])
            i_store(codes + word * PANEL_ROWS, packed)
        for k in range(4):
            totals[k] = v_add(totals[k], parts[k])
    v_store(out.scale, scale)
    v_store(out.code_sum, totals[0])
    v_store(out.loss, totals[1])
    v_store(out.length, totals[2])
    v_store(out.code_length, totals[3])


cdef void encode(
    const Grid* grid, float* columns, Py_ssize_t n_words, const float* least_scales,
    uint32_t* codes, Encoded* out, Ahead ahead,
) noexcept nogil:
    """`columns` is overwritten. A row with values out of range gets a loss that is not finite."""
    cdef Py_ssize_t share = ahead.n_bytes // (4 * n_words)  # of each short pass, for each word
    cdef vec factor = v_splat(1)
    if grid.normalise:
        factor = normalising_factor(columns, n_words, &ahead, share)
    cdef vec largest = to_frame(grid, factor, columns, n_words, &ahead, share)
    if grid.mixes:
        largest = mix_columns(columns, n_words)
    v_store(out.factor, factor)
    if grid.largest_code == 0:
        round_to_codes(True, v_splat(1), columns, n_words, codes, out, ahead)
    else:
        # A limit below 127 keeps the sum of two neighbouring products within 16 bits. For that it
        # is enough that their codes add up to at most 128, which allows a finer scale.
        if grid.largest_code < 127:
            largest = v_max(largest_pair(columns, n_words), largest)
        if has_runs():
            largest = v_max(
                v_mul(longest_run(columns, n_words), v_splat(127.0 / LONGEST_RUN)), largest
            )
        # The least scale keeps products of scales clear of underflow.
        largest = v_max(v_div(largest, v_splat(127)), v_splat(1e-12))
        if least_scales:
            largest = v_max(v_load(least_scales), largest)
        round_to_codes(False, largest, columns, n_words, codes, out, ahead)
