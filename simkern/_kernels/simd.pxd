# The vector operations that every header in simd/ defines. No load or store needs alignment.

from libc.stdint cimport uint16_t, uint32_t, uint64_t


cdef extern from "simd/simd.h" nogil:
    ctypedef double real  # float, except in the float64 family
    const real REAL_MAX

    enum:
        LANES  # reals in a vector
        TILE_ROWS  # a register tile is TILE_ROWS rows of X by TILE_VECTORS vectors of Y
        TILE_VECTORS
        REGISTERS  # of vectors
        PANEL_ROWS  # TILE_VECTORS * LANES

    ctypedef struct vec:
        pass
    ctypedef struct mask:
        pass

    vec v_splat(real a)
    vec v_load(const void* reals)
    vec v_load_first(const void* reals, int n)  # then zeros, for 0 <= n <= LANES
    vec v_load_floats(const float* p)
    vec v_load_first_floats(const float* p, int n)  # for 0 <= n < LANES
    void v_store(void* reals, vec a)
    vec v_add(vec a, vec b)
    vec v_sub(vec a, vec b)
    vec v_sub_beside_max(vec a, vec b)  # the same, in the way that least delays v_max_abs
    vec v_mul(vec a, vec b)
    vec v_div(vec a, vec b)
    vec v_fma(vec a, vec b, vec c)  # a * b + c, rounded once where the CPU can
    vec v_min(vec a, vec b)  # b if either is NaN
    vec v_max(vec a, vec b)  # b if either is NaN
    vec v_max_abs(vec a, vec b)  # max(a, |b|) for a >= 0; a if b is NaN
    vec v_abs(vec a)
    vec v_sqrt(vec a)
    vec v_round(vec a)  # to the nearest whole number
    # a = result * 2**octave for a > 0, within a factor sqrt(2) of 1. One is NaN if a is not finite.
    vec v_split(vec a, vec* octave)
    vec v_scale(vec a, vec n)  # a * 2**n for whole n

    mask v_less(vec a, vec b)
    mask v_not_less(vec a, vec b)  # true for NaN
    mask v_not_equal(vec a, vec b)  # true for NaN
    mask v_bits_differ(vec a, vec b)
    mask v_either(mask a, mask b)
    vec v_select(mask m, vec a, vec b)  # a where m, else b
    vec v_add_where(mask m, vec a, vec b)  # a + b where m, else a
    uint32_t v_mask_bits(mask m)  # lane i in bit i

    vec v_zip_low(vec a, vec b)  # a[0], b[0], a[1], b[1], ... from the lower halves
    vec v_zip_high(vec a, vec b)

    void prefetch(const void* p)
    void prefetch_far(const void* p)  # into the L2 cache
    int count_bits(uint64_t a)
    int lowest_bit(uint64_t a)  # the position of the lowest set bit, for a != 0

    # LANES 32-bit integers. The float64 family has none of what follows.
    ctypedef struct ivec:
        pass

    ivec i_splat(uint32_t a)
    ivec i_load(const void* p)
    void i_store(void* p, ivec a)
    ivec i_and(ivec a, ivec b)
    ivec i_xor(ivec a, ivec b)
    ivec i_select_bits(ivec m, ivec a, ivec b)  # a's bits where m has them set, else b's
    ivec i_add(ivec a, ivec b)
    ivec i_mul(ivec a, ivec b)  # the low 32 bits
    ivec i_min(ivec a, ivec b)  # unsigned
    uint32_t i_less_bits(ivec a, ivec b)  # signed; lane i in bit i
    ivec i_compress(uint32_t bits, ivec a)  # the lanes whose bits are set, then anything
    vec i_to_reals(ivec a)
    uint64_t i_nonzero_bytes(ivec a)  # byte i in bit i
    ivec i_from_reals(vec a)  # of whole numbers
    ivec i_shift_left(ivec a, int n)
    ivec i_shift_right(ivec a, int n)  # unsigned
    ivec i_max(ivec a, ivec b)  # signed
    ivec i_max_bytes(ivec a, ivec b)  # unsigned
    ivec i_dot_halves(ivec total, ivec a, ivec b)  # adds the products of 16-bit halves, of 0 to 255

    # total + the products of a lane's four bytes in `a` and four signed bytes in `b`.
    enum:
        BYTE_BIAS  # 128 if the bytes of `a` are unsigned, 0 if they are signed
        LARGEST_SIGNED_BYTE  # of `b`, with which nothing saturates and no run is too long
        BYTE_PRODUCTS_PER_FMA  # a lane's rate, beside float32
    ivec i_dot_bytes(ivec total, ivec a, ivec b)

    # The same for a `b` from i_splat: tally up to MAX_PRODUCT_TALLIES vectors, then total them.
    # Where that number is small, a tally is two of 16 bits, each for two bytes, which wrap.
    enum:
        MAX_PRODUCT_TALLIES
    ivec i_tally_products(ivec tallies, ivec a, ivec b)
    ivec i_total_product_tallies(ivec a)

    # Adding unsigned bytes: tally up to MAX_BYTE_TALLIES vectors, then total for each lane's sum.
    enum:
        MAX_BYTE_TALLIES
    ivec i_tally_bytes(ivec tallies, ivec a)
    ivec i_total_byte_tallies(ivec a)

    # Counting bits: i_add up to MAX_TALLIES tallies, then total them for each lane's count.
    enum:
        MAX_TALLIES
        BIT_TALLY_COST  # instructions to tally the bits that two vectors share
    ivec i_tally_bits(ivec a)
    ivec i_total_tallies(ivec a)

    # HALF_LANES unsigned 16-bit integers, at most 32.
    enum:
        HALF_LANES
    ctypedef struct hvec:
        pass

    hvec h_splat(uint16_t a)
    hvec h_load(const void* p)
    void h_store(void* p, hvec a)
    hvec h_add_saturated(hvec a, hvec b)
    hvec h_mul_high(hvec a, hvec b)  # a * b >> 16
    hvec h_max(hvec a, hvec b)
    hvec h_high_byte(hvec a)  # a & 0xff00
    hvec h_raise_low_byte(hvec a)  # a << 8
    uint32_t h_not_less_bits(hvec a, hvec b)  # lane i in bit i
