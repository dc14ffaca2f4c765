# The integers family: rows of bits or bytes as 32-bit words, in the float32 family's tiles.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport rint
from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from simkern._kernels.simd cimport *
from simkern._kernels.tables cimport *

ctypedef uint32_t Lane
ctypedef ivec Lanes
ctypedef void Exponent


cdef inline ivec advance(
    Step step, bint weighted, ivec total, ivec x, ivec y, ivec weight, const void* exponent
) noexcept nogil:
    if step == BYTE_PRODUCTS:
        return i_dot_bytes(total, y, x)
    if step == WORD_MAXIMA:
        return i_add(total, i_max(x, y))
    if step == BYTE_MAXIMA:
        return i_dot_bytes(total, i_max_bytes(x, y), i_splat(0x01010101))
    return i_add(total, i_tally_bits(i_and(x, y)))


cdef inline vec combine(Step step, vec total, vec part) noexcept nogil:
    return v_add(total, part)


cdef inline Py_ssize_t chunk_length(Step step) noexcept nogil:
    return MAX_TALLIES if step == COMMON_BITS else MOST_WORDS


cdef inline ivec splat_lanes(uint32_t word) noexcept nogil:
    return i_splat(word)


cdef inline ivec load_lanes(const uint32_t* words) noexcept nogil:
    return i_load(words)


cdef inline vec lanes_as_reals(Step step, ivec total) noexcept nogil:
    return i_to_reals(i_total_tallies(total) if step == COMMON_BITS else total)


include "encode.pxi"
include "tile.pxi"
include "screen.pxi"


cdef void tile(
    const Terms* terms, const Block* x, const void* panels, const Block* sums, const Block* next
) noexcept nogil:
    if terms.step == WORD_MAXIMA:
        tile_block(WORD_MAXIMA, False, NULL, NULL, x, panels, sums, next)
    else:
        tile_block(COMMON_BITS, False, NULL, NULL, x, panels, sums, next)


cdef bint fix_point(
    Frame frame, const double* row, Py_ssize_t n, int side, int32_t* words
) noexcept nogil:
    """Round a row of X (side 0) or Y (1) to words, and return whether it is short enough.

    Two words follow, by which a sum of maxima loses half of each row's total and so becomes half
    their distance: one holds that for this row, and the other gives way to its partner's.
    """
    cdef double limit = FIXED_POINT_LENGTH
    cdef int64_t total = 0, length = 0
    cdef Py_ssize_t k
    for k in range(n):
        words[k] = <int32_t>rint(max(min((row[k] - frame.centre[k]) * frame.gain, limit), -limit))
        total += words[k]
        length += max(words[k], -words[k])
    words[n + side], words[n + 1 - side] = <int32_t>(-total // 2), INT32_MIN
    return length < FIXED_POINT_LENGTH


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


cdef IntegerKernels kernels = IntegerKernels(
    largest_signed_byte=LARGEST_SIGNED_BYTE,
    byte_products_per_fma=BYTE_PRODUCTS_PER_FMA,
    pack=pack,
    count=count,
    encode=encode,
    screen=screen,
    fix_point=fix_point,
    tile=tile,
)
table = PyCapsule_New(&kernels, NULL, NULL)
