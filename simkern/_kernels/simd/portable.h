/* Any CPU. GCC and Clang turn their generic vectors into the baseline's instructions, such as SSE2.
   For other compilers a vector is one number, on which the same operators work. */

#ifdef __GNUC__
#define VECTOR __attribute__((vector_size(16)))
#define LANE(a, k) (a)[k]
#define WHERE(comparison) ((mask)(comparison))
#else
#define VECTOR
#define LANE(a, k) (a)
#define WHERE(comparison) (-(mask)(comparison))
#endif

typedef real vec VECTOR;
typedef BY_PRECISION(int32_t, int64_t) mask VECTOR;

enum { LANES = sizeof(vec) / sizeof(real), TILE_ROWS = 4, TILE_VECTORS = 2, REGISTERS = 16 };

#define LIBM(name) BY_PRECISION(name##f, name)
#define RETURN_LANES(type, value) \
    type result = {0}; \
    for (int k = 0; k < LANES; k++) LANE(result, k) = (value); \
    return result
#define RETURN_COPY(type, p) \
    type result; \
    memcpy(&result, p, sizeof result); \
    return result

OPERATION mask bits_of(vec a) { RETURN_COPY(mask, &a); }
OPERATION vec reals_of(mask a) { RETURN_COPY(vec, &a); }

OPERATION mask v_less(vec a, vec b) { return WHERE(a < b); }
OPERATION mask v_not_less(vec a, vec b) { return ~v_less(a, b); }
OPERATION mask v_not_equal(vec a, vec b) { return WHERE(a != b); }
OPERATION mask v_bits_differ(vec a, vec b) { return WHERE(bits_of(a) != bits_of(b)); }
OPERATION mask v_either(mask a, mask b) { return a | b; }
OPERATION vec v_select(mask m, vec a, vec b) { return reals_of((m & bits_of(a)) | (~m & bits_of(b))); }
OPERATION vec v_add_where(mask m, vec a, vec b) { return a + reals_of(m & bits_of(b)); }
OPERATION uint32_t v_mask_bits(mask m) {
    uint32_t bits = 0;
    for (int k = 0; k < LANES; k++) bits |= (uint32_t)LANE(m, k) & 1u << k;
    return bits;
}

OPERATION vec v_splat(real a) { vec zero = {0}; return a - zero; }
OPERATION vec v_load(const real *p) { RETURN_COPY(vec, p); }
OPERATION vec v_load_first(const real *p, int n) { RETURN_LANES(vec, k < n ? p[k] : 0); }
OPERATION vec v_load_floats(const float *p) { RETURN_LANES(vec, p[k]); }
OPERATION vec v_load_first_floats(const float *p, int n) { RETURN_LANES(vec, k < n ? p[k] : 0); }
OPERATION void v_store(real *p, vec a) { memcpy(p, &a, sizeof a); }
OPERATION vec v_add(vec a, vec b) { return a + b; }
OPERATION vec v_sub(vec a, vec b) { return a - b; }
#define v_sub_beside_max v_sub
OPERATION vec v_mul(vec a, vec b) { return a * b; }
OPERATION vec v_div(vec a, vec b) { return a / b; }
OPERATION vec v_fma(vec a, vec b, vec c) { return a * b + c; }
OPERATION vec v_min(vec a, vec b) { return v_select(v_less(a, b), a, b); }
OPERATION vec v_max(vec a, vec b) { return v_select(v_less(b, a), a, b); }
OPERATION vec v_abs(vec a) { return reals_of(bits_of(a) & BY_PRECISION(INT32_MAX, INT64_MAX)); }
OPERATION vec v_max_abs(vec a, vec b) { return v_max(v_abs(b), a); }
OPERATION vec v_sqrt(vec a) { RETURN_LANES(vec, LIBM(sqrt)(LANE(a, k))); }
OPERATION vec v_round(vec a) {
    vec whole = v_splat(1 / BY_PRECISION(FLT_EPSILON, DBL_EPSILON)); /* as is all from here up */
    vec size = v_abs(a), rounded = v_select(v_less(size, whole), size + whole - whole, size);
    return reals_of(bits_of(rounded) | (bits_of(a) ^ bits_of(size)));
}

typedef BY_PRECISION(uint32_t, uint64_t) unsigned_bits VECTOR;
#define or_bits(a, b) reals_of(bits_of(a) | bits_of(b))
#define sub_bits(a, b) reals_of((mask)((unsigned_bits)bits_of(a) - (unsigned_bits)bits_of(b)))
#define shift_bits_left(a, n) reals_of((mask)((unsigned_bits)bits_of(a) << (int)(n)))
#define shift_bits_right(a, n) reals_of((mask)((unsigned_bits)bits_of(a) >> (int)(n)))
#include "exponents.h"

OPERATION vec v_zip_low(vec a, vec b) { RETURN_LANES(vec, k % 2 ? LANE(b, k / 2) : LANE(a, k / 2)); }
OPERATION vec v_zip_high(vec a, vec b) {
    RETURN_LANES(vec, (LANES + k) % 2 ? LANE(b, (LANES + k) / 2) : LANE(a, (LANES + k) / 2));
}

OPERATION void prefetch(const void *p) {}
OPERATION int count_bits(uint64_t a) {
    a -= (a >> 1) & 0x5555555555555555;
    a = (a & 0x3333333333333333) + ((a >> 2) & 0x3333333333333333);
    return (int)(((a + (a >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}
OPERATION int lowest_bit(uint64_t a) { return count_bits(~a & (a - 1)); }

#ifndef SIMKERN_FLOAT64
typedef unsigned_bits ivec;

OPERATION ivec select_integers(mask m, ivec a, ivec b) { return ((ivec)m & a) | (~(ivec)m & b); }
OPERATION ivec i_splat(uint32_t a) { ivec zero = {0}; return a + zero; }
OPERATION ivec i_load(const void *p) { RETURN_COPY(ivec, p); }
OPERATION void i_store(void *p, ivec a) { memcpy(p, &a, sizeof a); }
OPERATION ivec i_and(ivec a, ivec b) { return a & b; }
OPERATION ivec i_xor(ivec a, ivec b) { return a ^ b; }
OPERATION ivec i_select_bits(ivec m, ivec a, ivec b) { return ((a ^ b) & m) ^ b; }
OPERATION ivec i_add(ivec a, ivec b) { return a + b; }
OPERATION ivec i_mul(ivec a, ivec b) { return a * b; }
OPERATION ivec i_min(ivec a, ivec b) { return select_integers(WHERE(a < b), a, b); }
OPERATION ivec i_max(ivec a, ivec b) { return select_integers(WHERE((mask)a > (mask)b), a, b); }
OPERATION uint32_t i_less_bits(ivec a, ivec b) { return v_mask_bits(WHERE((mask)a < (mask)b)); }
OPERATION ivec i_compress(uint32_t bits, ivec a) {
    uint32_t kept[LANES] = {0};
    for (int k = 0, n = 0; k < LANES; n += bits >> k++ & 1) kept[n] = LANE(a, k);
    return i_load(kept);
}
OPERATION vec i_to_reals(ivec a) { RETURN_LANES(vec, (real)(int32_t)LANE(a, k)); }
OPERATION ivec i_from_reals(vec a) { RETURN_LANES(ivec, (uint32_t)(int32_t)LANE(a, k)); }
OPERATION ivec i_shift_left(ivec a, int n) { return a << n; }
OPERATION ivec i_shift_right(ivec a, int n) { return a >> n; }
OPERATION uint64_t i_nonzero_bytes(ivec a) {
    ivec flags = (((a & 0x7f7f7f7f) + 0x7f7f7f7f) | a) >> 7 & 0x01010101;
    uint64_t bits = 0;
    for (int k = 0; k < LANES; k++) bits |= (uint64_t)(LANE(flags, k) * 0x01020408 >> 24) << 4 * k;
    return bits;
}
OPERATION ivec i_max_bytes(ivec a, ivec b) {
    uint8_t larger[sizeof a], other[sizeof a];
    i_store(larger, a);
    i_store(other, b);
    for (int k = 0; k < 4 * LANES; k++) larger[k] = larger[k] > other[k] ? larger[k] : other[k];
    return i_load(larger);
}
OPERATION ivec i_dot_halves(ivec total, ivec a, ivec b) {
    return total + (a & 255) * (b & 255) + (a >> 16) * (b >> 16);
}

/* A product of two signed bytes is exact in float32, where every baseline can multiply. */
enum { BYTE_BIAS = 0, LARGEST_SIGNED_BYTE = 127, BYTE_PRODUCTS_PER_FMA = 0 };
OPERATION vec signed_byte(ivec a, int k) { return i_to_reals((ivec)((mask)(a << 8 * k) >> 24)); }
OPERATION ivec i_dot_bytes(ivec total, ivec a, ivec b) {
    vec sum = signed_byte(a, 0) * signed_byte(b, 0);
    for (int k = 1; k < 4; k++) sum += signed_byte(a, k) * signed_byte(b, k);
    return total + i_from_reals(sum);
}

enum { MAX_PRODUCT_TALLIES = 1 << 16 };
#define i_tally_products i_dot_bytes
OPERATION ivec i_total_product_tallies(ivec a) { return a; }

enum { MAX_BYTE_TALLIES = 64 };
OPERATION ivec i_tally_bytes(ivec tallies, ivec a) {
    return tallies + (a & 0x00ff00ff) + ((a >> 8) & 0x00ff00ff);
}
OPERATION ivec i_total_byte_tallies(ivec a) { return (a & 0xffff) + (a >> 16); }

enum { MAX_TALLIES = 31, BIT_TALLY_COST = 12 };
OPERATION ivec i_tally_bits(ivec a) {
    a -= (a >> 1) & 0x55555555;
    a = (a & 0x33333333) + ((a >> 2) & 0x33333333);
    return (a + (a >> 4)) & 0x0f0f0f0f;
}
OPERATION ivec i_total_tallies(ivec a) { return i_total_byte_tallies(i_tally_bytes(i_splat(0), a)); }

/* These come in eights, which compilers turn into the baseline's vector instructions. */
enum { HALF_LANES = 8 };
typedef struct { uint16_t lane[HALF_LANES]; } hvec;
#define RETURN_HALVES(value) \
    hvec result; \
    for (int k = 0; k < HALF_LANES; k++) result.lane[k] = (uint16_t)(value); \
    return result

OPERATION hvec h_splat(uint16_t a) { RETURN_HALVES(a); }
OPERATION hvec h_load(const void *p) { hvec a; memcpy(&a, p, sizeof a); return a; }
OPERATION void h_store(void *p, hvec a) { memcpy(p, &a, sizeof a); }
OPERATION hvec h_add_saturated(hvec a, hvec b) {
    RETURN_HALVES((uint16_t)(a.lane[k] + b.lane[k]) < a.lane[k] ? 0xffff : a.lane[k] + b.lane[k]);
}
OPERATION hvec h_mul_high(hvec a, hvec b) { RETURN_HALVES((uint32_t)a.lane[k] * b.lane[k] >> 16); }
OPERATION hvec h_max(hvec a, hvec b) { RETURN_HALVES(a.lane[k] > b.lane[k] ? a.lane[k] : b.lane[k]); }
OPERATION hvec h_high_byte(hvec a) { RETURN_HALVES(a.lane[k] & 0xff00); }
OPERATION hvec h_raise_low_byte(hvec a) { RETURN_HALVES(a.lane[k] << 8); }
OPERATION uint32_t h_not_less_bits(hvec a, hvec b) {
    uint32_t bits = 0;
    for (int k = 0; k < HALF_LANES; k++) bits |= (uint32_t)(a.lane[k] >= b.lane[k]) << k;
    return bits;
}
#endif
