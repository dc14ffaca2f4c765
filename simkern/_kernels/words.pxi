# A row as words for the integer tile: in fixed point, as bytes or as bits.

from libc.math cimport fabs, rint
from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset


cdef bint fix_point(
    const float* row, const float* centre, float gain, Py_ssize_t n, int side, int32_t* words
) noexcept nogil:
    """Round a row of X (side 0) or Y (1) to words, and return whether it is short enough.

    Two words follow, by which a sum of maxima loses half of each row's total and so becomes half
    their distance: one holds that for this row, and the other gives way to its partner's.
    The centre and the words are padded to a vector, the centre with zeros.
    """
    cdef vec limit = v_splat(FIXED_POINT_LENGTH), lengths = v_splat(0), value
    cdef ivec totals = i_splat(0), fixed
    cdef int32_t lane_totals[LANES]
    cdef float lane_lengths[LANES]
    cdef int64_t total = 0
    cdef double length = 0
    cdef Py_ssize_t k
    for k from 0 <= k < n by LANES:
        value = v_load(row + k) if k + LANES <= n else v_load_first(row + k, n - k)
        value = v_round(v_mul(v_sub(value, v_load(centre + k)), v_splat(gain)))
        fixed = i_from_reals(v_max(v_min(value, limit), v_splat(-FIXED_POINT_LENGTH)))
        i_store(words + k, fixed)
        totals, lengths = i_add(totals, fixed), v_add(lengths, v_abs(value))
    i_store(lane_totals, totals)
    v_store(lane_lengths, lengths)
    for k in range(LANES):
        total += lane_totals[k]
        length += lane_lengths[k]
    words[n + side], words[n + 1 - side] = <int32_t>(-total // 2), INT32_MIN
    return length * (1 + n * 6e-8) < FIXED_POINT_LENGTH  # with the roundings of its sum


cdef bint to_bytes(
    const double* row, Py_ssize_t n, int bias, uint8_t* out, int64_t* sums
) noexcept nogil:
    """Write up to 2**15 values less the bias, and add to their sum and their sum of squares.
    Return whether all are whole numbers from 0 to 255."""
    cdef int32_t value, total = 0, squares = 0
    cdef int64_t n_other = 0
    cdef double nearest
    cdef Py_ssize_t k
    for k in range(n):
        nearest = rint(min(fabs(row[k]), 255.0))
        out[k] = <uint8_t>(<int32_t>nearest - bias)
        n_other += nearest != row[k]
    for k in range(n):
        value = <uint8_t>(out[k] + bias)
        total += value
        squares += value * value
    sums[0] += total
    sums[1] += squares
    return n_other == 0


cdef inline uint64_t pack_64(const uint8_t* flags) noexcept nogil:
    cdef uint64_t bits = 0
    cdef int k
    for k from 0 <= k < 64 by 4 * LANES:
        bits |= i_nonzero_bytes(i_load(flags + k)) << k
    # Reverse each byte, for numpy.packbits' order.
    bits = (bits >> 4 & 0x0f0f0f0f0f0f0f0fULL) | (bits & 0x0f0f0f0f0f0f0f0fULL) << 4
    bits = (bits >> 2 & 0x3333333333333333ULL) | (bits & 0x3333333333333333ULL) << 2
    return (bits >> 1 & 0x5555555555555555ULL) | (bits & 0x5555555555555555ULL) << 1


cdef void pack(const uint8_t* flags, Py_ssize_t n, uint32_t* words) noexcept nogil:
    """Write n flags as bits, with zeros up to the end of the last word."""
    cdef uint8_t last[64]
    cdef uint64_t bits
    cdef Py_ssize_t k
    for k in range(n // 64):
        bits = pack_64(flags + 64 * k)
        memcpy(words + 2 * k, &bits, 8)
    if n % 64:
        memset(last, 0, 64)
        memcpy(last, flags + n - n % 64, n % 64)
        bits = pack_64(last)
        memcpy(words + n // 64 * 2, &bits, 8 if n % 64 > 32 else 4)


cdef Py_ssize_t count(const uint32_t* words, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k, total = 0
    for k in range(n):
        total += count_bits(words[k])
    return total


cdef inline void count_rows(
    const char* x, Py_ssize_t x_stride, const char* y, Py_ssize_t y_stride, Py_ssize_t n_rows,
    Py_ssize_t n_bits, int32_t* common, int32_t* sizes,
) noexcept nogil:
    cdef Py_ssize_t j, k, n_common, size, n_whole = n_bits // 64 * 8
    cdef uint64_t ours, theirs
    for j in range(n_rows):
        n_common = size = 0
        for k from 0 <= k < n_whole by 8:
            memcpy(&ours, x + k, 8)
            memcpy(&theirs, y + k, 8)
            n_common, size = n_common + count_bits(ours & theirs), size + count_bits(theirs)
        for k in range(n_whole, (n_bits + 7) // 8):
            theirs = <uint8_t>y[k] & 0xff00 >> min(n_bits - 8 * k, 8)
            n_common, size = n_common + count_bits(x[k] & theirs), size + count_bits(theirs)
        common[j], sizes[j] = n_common, size
        x, y = x + x_stride, y + y_stride


cdef void count_common(
    const char* x, Py_ssize_t x_stride, const RowView* y, Span rows, int32_t* common, int32_t* sizes
) noexcept nogil:
    """For each of some packed rows, its bits and those that it shares with x, which moves on by
    its stride. The commonest short codes get loops of their own, which are unrolled."""
    cdef const char* first = y.values + rows.start * y.row_stride
    if y.n_columns == 64:
        count_rows(x, x_stride, first, y.row_stride, rows.count, 64, common, sizes)
    elif y.n_columns == 256:
        count_rows(x, x_stride, first, y.row_stride, rows.count, 256, common, sizes)
    else:
        count_rows(x, x_stride, first, y.row_stride, rows.count, y.n_columns, common, sizes)
