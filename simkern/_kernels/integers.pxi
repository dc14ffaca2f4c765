# The integers family: rows of bits or bytes as 32-bit words, in the float32 family's tiles.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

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
    cdef vec unconverted
    if step == BYTE_PRODUCTS or step == BYTE_MAXIMA:  # one chunk, which float32 would round
        memcpy(&unconverted, &total, sizeof(vec))
        return unconverted
    return i_to_reals(i_total_tallies(total) if step == COMMON_BITS else total)


include "encode.pxi"
include "tile.pxi"
include "screen.pxi"
include "words.pxi"


cdef void tile(
    const Terms* terms, const Block* x, const void* panels, const Block* sums, Destination next
) noexcept nogil:
    if terms.step == WORD_MAXIMA:
        tile_block(WORD_MAXIMA, False, NULL, NULL, x, panels, sums, next)
    elif terms.step == BYTE_PRODUCTS:
        tile_block(BYTE_PRODUCTS, False, NULL, NULL, x, panels, sums, next)
    elif terms.step == BYTE_MAXIMA:
        tile_block(BYTE_MAXIMA, False, NULL, NULL, x, panels, sums, next)
    else:
        tile_block(COMMON_BITS, False, NULL, NULL, x, panels, sums, next)


cdef IntegerKernels kernels = IntegerKernels(
    largest_signed_byte=LARGEST_SIGNED_BYTE,
    byte_products_per_fma=BYTE_PRODUCTS_PER_FMA,
    pack=pack,
    count=count,
    encode=encode,
    screen=screen,
    favourites=favourites,
    fix_point=fix_point,
    to_bytes=to_bytes,
    tile=tile,
)
table = PyCapsule_New(&kernels, NULL, NULL)
