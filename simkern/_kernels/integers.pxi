# The integers family: rows of bits or bytes as 32-bit words, in the float32 family's tiles.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int8_t, uint16_t, uint32_t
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
        return i_tally_products(total, y, x)
    if step == HALF_PRODUCTS:
        return i_dot_halves(total, x, y)
    if step == WORD_MAXIMA:
        return i_add(total, i_max(x, y))
    if step == BYTE_MAXIMA:
        return i_tally_bytes(total, i_max_bytes(x, y))
    return i_add(total, i_tally_bits(i_and(x, y)))


cdef inline ivec total_of_chunk(Step step, ivec tallies) noexcept nogil:
    if step == BYTE_PRODUCTS:
        return i_total_product_tallies(tallies)
    if step == BYTE_MAXIMA:
        return i_total_byte_tallies(tallies)
    return i_total_tallies(tallies) if step == COMMON_BITS else tallies


cdef inline bint has_int32_sums(Step step) noexcept nogil:
    """Float32 would round these, so they pass through the tile's reals unconverted."""
    return step in (BYTE_PRODUCTS, HALF_PRODUCTS, BYTE_MAXIMA)


cdef inline vec unconverted(ivec lanes) noexcept nogil:
    cdef vec reals
    memcpy(&reals, &lanes, sizeof(vec))
    return reals


cdef inline vec combine(Step step, vec total, vec part) noexcept nogil:
    if has_int32_sums(step):
        return unconverted(i_add(i_load(&total), i_load(&part)))
    return v_add(total, part)


cdef inline bint is_lean(Step step, bint weighted) noexcept nogil:
    if step == BYTE_PRODUCTS:
        return BYTE_PRODUCTS_PER_FMA >= 3
    return step == WORD_MAXIMA or step == HALF_PRODUCTS


cdef inline Py_ssize_t chunk_length(Step step) noexcept nogil:
    if step == BYTE_PRODUCTS:
        return MAX_PRODUCT_TALLIES
    if step == BYTE_MAXIMA:
        return MAX_BYTE_TALLIES
    return MAX_TALLIES if step == COMMON_BITS else MOST_WORDS


cdef inline ivec splat_lanes(uint32_t word) noexcept nogil:
    return i_splat(word)


cdef inline ivec load_lanes(const uint32_t* words) noexcept nogil:
    return i_load(words)


cdef inline vec lanes_as_reals(Step step, ivec total) noexcept nogil:
    total = total_of_chunk(step, total)
    return unconverted(total) if has_int32_sums(step) else i_to_reals(total)


include "runs.pxi"
include "encode.pxi"
include "tile.pxi"
include "slices.pxi"
include "screen.pxi"
include "picks.pxi"
include "words.pxi"


cdef void tile(
    const Terms* terms, const Block* x, const void* panels, const Block* sums, Destination next
) noexcept nogil:
    if terms.step == WORD_MAXIMA:
        tile_block(WORD_MAXIMA, False, NULL, NULL, x, panels, sums, next)
    elif terms.step == BYTE_PRODUCTS:
        tile_block(BYTE_PRODUCTS, False, NULL, NULL, x, panels, sums, next)
    elif terms.step == HALF_PRODUCTS and has_runs():  # no other CPU has a use for it
        tile_block(HALF_PRODUCTS, False, NULL, NULL, x, panels, sums, next)
    elif terms.step == BYTE_MAXIMA:
        tile_block(BYTE_MAXIMA, False, NULL, NULL, x, panels, sums, next)
    elif terms.step == SLICED_BITS:
        tile_slices(x, <const uint32_t*>panels, sums, next)
    else:
        tile_block(COMMON_BITS, False, NULL, NULL, x, panels, sums, next)


cdef IntegerKernels kernels = IntegerKernels(
    byte_bias=BYTE_BIAS,
    run_words=MAX_PRODUCT_TALLIES * has_runs(),
    largest_signed_byte=LARGEST_SIGNED_BYTE,
    byte_products_per_fma=BYTE_PRODUCTS_PER_FMA,
    bit_tally_cost=BIT_TALLY_COST,
    pack=pack,
    count=count,
    count_common=count_common,
    encode=encode,
    write_starts=write_starts,
    multiply=multiply,
    screen=screen,
    favourites=favourites,
    row_of_rank=row_of_rank,
    list_passing=list_passing,
    slice_panel=slice_panel,
    fix_point=fix_point,
    to_bytes=to_bytes,
    tile=tile,
)
table = PyCapsule_New(&kernels, NULL, NULL)
