/* AVX2 with FMA, BMI and POPCNT; optionally AVX-VNNI. */
#include <immintrin.h>

enum { LANES = 32 / sizeof(real), TILE_ROWS = 6, TILE_VECTORS = 2, REGISTERS = 16 };

typedef BY_PRECISION(__m256, __m256d) vec;
typedef vec mask;
#define REAL_OP(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#define LANE_OP(name) BY_PRECISION(_mm256_##name##_epi32, _mm256_##name##_epi64)
#define BITS_OF BY_PRECISION(_mm256_castps_si256, _mm256_castpd_si256)
#define REALS_OF BY_PRECISION(_mm256_castsi256_ps, _mm256_castsi256_pd)

#define v_splat REAL_OP(set1)
#define v_load REAL_OP(loadu)
#define v_store REAL_OP(storeu)
#define v_add REAL_OP(add)
#define v_sub REAL_OP(sub)
#define v_mul REAL_OP(mul)
#define v_div REAL_OP(div)
#define v_fma REAL_OP(fmadd)
#define v_min REAL_OP(min)
#define v_max REAL_OP(max)
#define v_sqrt REAL_OP(sqrt)
OPERATION vec v_load_first(const real *p, int n) {
    __m256i words = _mm256_set1_epi32(n * (int)sizeof(real) / 4);
    return REAL_OP(maskload)(p, _mm256_cmpgt_epi32(words, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
}
OPERATION vec v_load_floats(const float *p) {
    return BY_PRECISION(_mm256_loadu_ps(p), _mm256_cvtps_pd(_mm_loadu_ps(p)));
}
OPERATION vec v_load_first_floats(const float *p, int n) {
    return BY_PRECISION(v_load_first(p, n), _mm256_cvtps_pd(_mm_maskload_ps(
        p, _mm_cmpgt_epi32(_mm_set1_epi32(n), _mm_setr_epi32(0, 1, 2, 3)))));
}
#define v_sub_beside_max v_sub
OPERATION vec v_abs(vec a) { return REAL_OP(andnot)(v_splat(-0.0), a); }
OPERATION vec v_round(vec a) { return REAL_OP(round)(a, _MM_FROUND_NO_EXC); }
OPERATION vec v_max_abs(vec a, vec b) { return v_max(v_abs(b), a); }

OPERATION mask v_less(vec a, vec b) { return REAL_OP(cmp)(a, b, _CMP_LT_OQ); }
OPERATION mask v_not_less(vec a, vec b) { return REAL_OP(cmp)(a, b, _CMP_NLT_UQ); }
OPERATION mask v_not_equal(vec a, vec b) { return REAL_OP(cmp)(a, b, _CMP_NEQ_UQ); }
OPERATION mask v_bits_differ(vec a, vec b) {
    return REALS_OF(_mm256_xor_si256(LANE_OP(cmpeq)(BITS_OF(a), BITS_OF(b)), _mm256_set1_epi8(-1)));
}
#define v_either REAL_OP(or)
OPERATION vec v_select(mask m, vec a, vec b) { return REAL_OP(blendv)(b, a, m); }
OPERATION vec v_add_where(mask m, vec a, vec b) { return v_add(a, REAL_OP(and)(m, b)); }
OPERATION uint32_t v_mask_bits(mask m) { return (uint32_t)REAL_OP(movemask)(m); }

#define or_bits REAL_OP(or)
#define sub_bits(a, b) REALS_OF(LANE_OP(sub)(BITS_OF(a), BITS_OF(b)))
#define shift_bits_left(a, n) REALS_OF(LANE_OP(slli)(BITS_OF(a), n))
#define shift_bits_right(a, n) REALS_OF(LANE_OP(srli)(BITS_OF(a), n))
#include "exponents.h"

OPERATION vec v_zip_low(vec a, vec b) {
    return REAL_OP(permute2f128)(REAL_OP(unpacklo)(a, b), REAL_OP(unpackhi)(a, b), 0x20);
}
OPERATION vec v_zip_high(vec a, vec b) {
    return REAL_OP(permute2f128)(REAL_OP(unpacklo)(a, b), REAL_OP(unpackhi)(a, b), 0x31);
}

OPERATION void prefetch(const void *p) { _mm_prefetch((const char *)p, _MM_HINT_T0); }
#define count_bits (int)_mm_popcnt_u64
#define lowest_bit (int)_tzcnt_u64

#ifndef SIMKERN_FLOAT64
/* GCC copies every accumulator of a loop unless it has the element type of the instruction. */
#ifdef __GNUC__
typedef __v8si ivec;
#define INTEGERS(a) ((ivec)(a))
#define RAW(a) ((__m256i)(a))
#else
typedef __m256i ivec;
#define INTEGERS(a) (a)
#define RAW(a) (a)
#endif

OPERATION ivec in_register(ivec a) {
    KEEP_IN_REGISTER(a);
    return a;
}
OPERATION ivec i_splat(uint32_t a) { return INTEGERS(_mm256_set1_epi32((int)a)); }
OPERATION ivec i_load(const void *p) { return INTEGERS(_mm256_loadu_si256((const __m256i *)p)); }
OPERATION void i_store(void *p, ivec a) { _mm256_storeu_si256((__m256i *)p, RAW(a)); }
OPERATION ivec i_and(ivec a, ivec b) { return INTEGERS(_mm256_and_si256(RAW(a), RAW(b))); }
OPERATION ivec i_xor(ivec a, ivec b) { return INTEGERS(_mm256_xor_si256(RAW(a), RAW(b))); }
OPERATION ivec i_select_bits(ivec m, ivec a, ivec b) { return i_xor(i_and(i_xor(a, b), m), b); }
OPERATION ivec i_add(ivec a, ivec b) { return INTEGERS(_mm256_add_epi32(RAW(a), RAW(b))); }
OPERATION ivec i_mul(ivec a, ivec b) { return INTEGERS(_mm256_mullo_epi32(RAW(a), RAW(b))); }
OPERATION ivec i_min(ivec a, ivec b) { return INTEGERS(_mm256_min_epu32(RAW(a), RAW(b))); }
OPERATION uint32_t i_less_bits(ivec a, ivec b) {
    return v_mask_bits(REALS_OF(_mm256_cmpgt_epi32(RAW(b), RAW(a))));
}
/* For every n bits, the positions of those set, one to a byte, and then the bytes of `rest`. */
#define ORDERS_1(rest) (uint64_t)(rest), (uint64_t)(rest) << 8
#define ORDERS_2(rest) ORDERS_1(rest), ORDERS_1((uint64_t)(rest) << 8 | 1)
#define ORDERS_3(rest) ORDERS_2(rest), ORDERS_2((uint64_t)(rest) << 8 | 2)
#define ORDERS_4(rest) ORDERS_3(rest), ORDERS_3((uint64_t)(rest) << 8 | 3)
#define ORDERS_5(rest) ORDERS_4(rest), ORDERS_4((uint64_t)(rest) << 8 | 4)
#define ORDERS_6(rest) ORDERS_5(rest), ORDERS_5((uint64_t)(rest) << 8 | 5)
#define ORDERS_7(rest) ORDERS_6(rest), ORDERS_6((uint64_t)(rest) << 8 | 6)
#define ORDERS_8(rest) ORDERS_7(rest), ORDERS_7((uint64_t)(rest) << 8 | 7)
OPERATION ivec i_compress(uint32_t bits, ivec a) {
    static const uint64_t orders[256] = {ORDERS_8(0)};
    __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)&orders[bits]));
    return INTEGERS(_mm256_permutevar8x32_epi32(RAW(a), order));
}
OPERATION vec i_to_reals(ivec a) { return _mm256_cvtepi32_ps(RAW(a)); }
OPERATION uint64_t i_nonzero_bytes(ivec a) {
    return ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(RAW(a), _mm256_setzero_si256()));
}
OPERATION ivec i_from_reals(vec a) { return INTEGERS(_mm256_cvtps_epi32(a)); }
OPERATION ivec i_shift_left(ivec a, int n) { return INTEGERS(_mm256_slli_epi32(RAW(a), n)); }
OPERATION ivec i_shift_right(ivec a, int n) { return INTEGERS(_mm256_srli_epi32(RAW(a), n)); }
OPERATION ivec i_max(ivec a, ivec b) { return INTEGERS(_mm256_max_epi32(RAW(a), RAW(b))); }
OPERATION ivec i_max_bytes(ivec a, ivec b) { return INTEGERS(_mm256_max_epu8(RAW(a), RAW(b))); }
OPERATION ivec i_dot_halves(ivec total, ivec a, ivec b) {
    return in_register(i_add(total, INTEGERS(_mm256_madd_epi16(RAW(a), RAW(b)))));
}

#ifdef SIMKERN_DOT_PRODUCT
enum { BYTE_BIAS = 128, LARGEST_SIGNED_BYTE = 127, BYTE_PRODUCTS_PER_FMA = 4 };
OPERATION ivec i_dot_bytes(ivec total, ivec a, ivec b) {
    return INTEGERS(_mm256_dpbusd_avx_epi32(RAW(total), RAW(a), RAW(b)));
}

enum { MAX_PRODUCT_TALLIES = 1 << 16 };
#define i_tally_products i_dot_bytes
OPERATION ivec i_total_product_tallies(ivec a) { return a; }

enum { MAX_BYTE_TALLIES = 1 << 16 };
OPERATION ivec i_tally_bytes(ivec tallies, ivec a) {
    return i_dot_bytes(tallies, a, i_splat(0x01010101));
}
OPERATION ivec i_total_byte_tallies(ivec a) { return a; }
#else
enum { BYTE_BIAS = 128, LARGEST_SIGNED_BYTE = 45, BYTE_PRODUCTS_PER_FMA = 3 };
OPERATION ivec i_total_byte_tallies(ivec a) {
    return INTEGERS(_mm256_madd_epi16(RAW(a), _mm256_set1_epi16(1)));
}
OPERATION ivec i_dot_bytes(ivec total, ivec a, ivec b) {
    return i_add(total, i_total_byte_tallies(INTEGERS(_mm256_maddubs_epi16(RAW(a), RAW(b)))));
}

enum { MAX_PRODUCT_TALLIES = 8 };
OPERATION ivec i_tally_products(ivec tallies, ivec a, ivec b) {
    __m256i products = _mm256_maddubs_epi16(RAW(a), RAW(b));
    return in_register(INTEGERS(_mm256_add_epi16(RAW(tallies), products)));
}
#define i_total_product_tallies i_total_byte_tallies

enum { MAX_BYTE_TALLIES = 64 };
OPERATION ivec i_tally_bytes(ivec tallies, ivec a) {
    return i_add(tallies, INTEGERS(_mm256_maddubs_epi16(RAW(a), _mm256_set1_epi8(1))));
}
#endif

enum { MAX_TALLIES = 31, BIT_TALLY_COST = 8 };
OPERATION ivec i_tally_bits(ivec a) {
    const __m256i counts =
        _mm256_broadcastsi128_si256(_mm_set_epi32(0x04030302, 0x03020201, 0x03020201, 0x02010100));
    const __m256i nibble = _mm256_set1_epi8(15);
    __m256i low = _mm256_and_si256(RAW(a), nibble);
    __m256i high = _mm256_and_si256(_mm256_srli_epi16(RAW(a), 4), nibble);
    return INTEGERS(
        _mm256_add_epi8(_mm256_shuffle_epi8(counts, low), _mm256_shuffle_epi8(counts, high)));
}
OPERATION ivec i_total_tallies(ivec a) { return i_dot_bytes(i_splat(0), a, i_splat(0x01010101)); }

enum { HALF_LANES = 16 };
typedef __m256i hvec;
OPERATION hvec h_splat(uint16_t a) { return _mm256_set1_epi16((short)a); }
OPERATION hvec h_load(const void *p) { return _mm256_loadu_si256((const __m256i *)p); }
OPERATION void h_store(void *p, hvec a) { _mm256_storeu_si256((__m256i *)p, a); }
#define h_add_saturated _mm256_adds_epu16
#define h_mul_high _mm256_mulhi_epu16
#define h_max _mm256_max_epu16
OPERATION hvec h_high_byte(hvec a) { return _mm256_and_si256(a, h_splat(0xff00)); }
OPERATION hvec h_raise_low_byte(hvec a) { return _mm256_slli_epi16(a, 8); }
OPERATION uint32_t h_not_less_bits(hvec a, hvec b) {
    hvec flags = _mm256_cmpeq_epi16(h_max(a, b), a);
    return (uint32_t)_mm_movemask_epi8(
        _mm_packs_epi16(_mm256_castsi256_si128(flags), _mm256_extracti128_si256(flags, 1)));
}
#endif
