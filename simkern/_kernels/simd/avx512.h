/* AVX-512 F, DQ, BW and VL; optionally VNNI and VPOPCNTDQ. */
#include <immintrin.h>

enum { LANES = 64 / sizeof(real), TILE_ROWS = 6, TILE_VECTORS = 4, REGISTERS = 32 };

typedef BY_PRECISION(__m512, __m512d) vec;
typedef BY_PRECISION(__mmask16, __mmask8) mask;
#define REAL_OP(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#define COMPARE BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)
#define BITS_OF BY_PRECISION(_mm512_castps_si512, _mm512_castpd_si512)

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
#define v_abs REAL_OP(abs)
#define v_sqrt REAL_OP(sqrt)
#define v_scale REAL_OP(scalef)
OPERATION vec v_load_first(const real *p, int n) { return REAL_OP(maskz_loadu)((1u << n) - 1, p); }
OPERATION vec v_load_floats(const float *p) {
    return BY_PRECISION(_mm512_loadu_ps(p), _mm512_cvtps_pd(_mm256_loadu_ps(p)));
}
OPERATION vec v_load_first_floats(const float *p, int n) {
    return BY_PRECISION(
        v_load_first(p, n), _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << n) - 1, p)));
}
OPERATION vec v_round(vec a) { return REAL_OP(roundscale)(a, _MM_FROUND_NO_EXC); }
/* An FMA leaves the adders, which also take maxima, half the work on Zen. */
OPERATION vec v_sub_beside_max(vec a, vec b) { return v_fma(b, v_splat(-1), a); }
OPERATION vec v_max_abs(vec a, vec b) { return REAL_OP(range)(a, b, 11); }

OPERATION mask v_less(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
OPERATION mask v_not_less(vec a, vec b) { return COMPARE(a, b, _CMP_NLT_UQ); }
OPERATION mask v_not_equal(vec a, vec b) { return COMPARE(a, b, _CMP_NEQ_UQ); }
OPERATION mask v_bits_differ(vec a, vec b) {
    return BY_PRECISION(_mm512_cmpneq_epi32_mask, _mm512_cmpneq_epi64_mask)(BITS_OF(a), BITS_OF(b));
}
OPERATION mask v_either(mask a, mask b) { return BY_PRECISION(_kor_mask16, _kor_mask8)(a, b); }
OPERATION vec v_select(mask m, vec a, vec b) { return REAL_OP(mask_blend)(m, b, a); }
OPERATION vec v_add_where(mask m, vec a, vec b) { return REAL_OP(mask_add)(a, m, a, b); }
OPERATION vec v_split(vec a, vec *octave) {
    vec exponent = REAL_OP(getexp)(a), mantissa = v_scale(a, v_sub(v_splat(0), exponent));
    mask high = v_less(v_splat((real)M_SQRT2), mantissa);
    *octave = v_add_where(high, exponent, v_splat(1));
    return v_select(high, v_mul(mantissa, v_splat(0.5)), mantissa);
}
OPERATION uint32_t v_mask_bits(mask m) { return m; }

#define ZIP_INDICES(k) BY_PRECISION( \
    _mm512_setr_epi32(k, k + 16, k + 1, k + 17, k + 2, k + 18, k + 3, k + 19, \
                      k + 4, k + 20, k + 5, k + 21, k + 6, k + 22, k + 7, k + 23), \
    _mm512_setr_epi64(k, k + 8, k + 1, k + 9, k + 2, k + 10, k + 3, k + 11))
OPERATION vec v_zip_low(vec a, vec b) { return REAL_OP(permutex2var)(a, ZIP_INDICES(0), b); }
OPERATION vec v_zip_high(vec a, vec b) {
    return REAL_OP(permutex2var)(a, ZIP_INDICES(LANES / 2), b);
}

OPERATION void prefetch(const void *p) { _mm_prefetch((const char *)p, _MM_HINT_T0); }
#define count_bits (int)_mm_popcnt_u64
#define lowest_bit (int)_tzcnt_u64

#ifndef SIMKERN_FLOAT64
/* GCC copies every accumulator of a loop unless it has the element type of the instruction. */
#ifdef __GNUC__
typedef __v16si ivec;
#define INTEGERS(a) ((ivec)(a))
#define RAW(a) ((__m512i)(a))
#else
typedef __m512i ivec;
#define INTEGERS(a) (a)
#define RAW(a) (a)
#endif

OPERATION ivec in_register(ivec a) {
    KEEP_IN_REGISTER(a);
    return a;
}
OPERATION ivec i_splat(uint32_t a) { return INTEGERS(_mm512_set1_epi32((int)a)); }
OPERATION ivec i_load(const void *p) { return INTEGERS(_mm512_loadu_si512(p)); }
OPERATION void i_store(void *p, ivec a) { _mm512_storeu_si512(p, RAW(a)); }
OPERATION ivec i_and(ivec a, ivec b) { return INTEGERS(_mm512_and_epi32(RAW(a), RAW(b))); }
OPERATION ivec i_xor(ivec a, ivec b) { return INTEGERS(_mm512_xor_epi32(RAW(a), RAW(b))); }
OPERATION ivec i_select_bits(ivec m, ivec a, ivec b) {
    return INTEGERS(_mm512_ternarylogic_epi32(RAW(m), RAW(a), RAW(b), 0xca));
}
OPERATION ivec i_add(ivec a, ivec b) { return INTEGERS(_mm512_add_epi32(RAW(a), RAW(b))); }
OPERATION ivec i_mul(ivec a, ivec b) { return INTEGERS(_mm512_mullo_epi32(RAW(a), RAW(b))); }
OPERATION ivec i_min(ivec a, ivec b) { return INTEGERS(_mm512_min_epu32(RAW(a), RAW(b))); }
OPERATION uint32_t i_less_bits(ivec a, ivec b) { return _mm512_cmplt_epi32_mask(RAW(a), RAW(b)); }
OPERATION ivec i_compress(uint32_t bits, ivec a) {
    return INTEGERS(_mm512_mask_compress_epi32(RAW(a), (__mmask16)bits, RAW(a)));
}
OPERATION vec i_to_reals(ivec a) { return _mm512_cvtepi32_ps(RAW(a)); }
OPERATION uint64_t i_nonzero_bytes(ivec a) { return _mm512_test_epi8_mask(RAW(a), RAW(a)); }
OPERATION ivec i_from_reals(vec a) { return INTEGERS(_mm512_cvtps_epi32(a)); }
OPERATION ivec i_shift_left(ivec a, int n) { return INTEGERS(_mm512_slli_epi32(RAW(a), n)); }
OPERATION ivec i_shift_right(ivec a, int n) { return INTEGERS(_mm512_srli_epi32(RAW(a), n)); }
OPERATION ivec i_max(ivec a, ivec b) { return INTEGERS(_mm512_max_epi32(RAW(a), RAW(b))); }
OPERATION ivec i_max_bytes(ivec a, ivec b) { return INTEGERS(_mm512_max_epu8(RAW(a), RAW(b))); }
OPERATION ivec i_dot_halves(ivec total, ivec a, ivec b) {
    return in_register(i_add(total, INTEGERS(_mm512_madd_epi16(RAW(a), RAW(b)))));
}

#ifdef SIMKERN_DOT_PRODUCT
enum { BYTE_BIAS = 128, LARGEST_SIGNED_BYTE = 127, BYTE_PRODUCTS_PER_FMA = 4 };
OPERATION ivec i_dot_bytes(ivec total, ivec a, ivec b) {
    return INTEGERS(_mm512_dpbusd_epi32(RAW(total), RAW(a), RAW(b)));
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
    return INTEGERS(_mm512_madd_epi16(RAW(a), _mm512_set1_epi16(1)));
}
OPERATION ivec i_dot_bytes(ivec total, ivec a, ivec b) {
    return i_add(total, i_total_byte_tallies(INTEGERS(_mm512_maddubs_epi16(RAW(a), RAW(b)))));
}

enum { MAX_PRODUCT_TALLIES = 8 };
OPERATION ivec i_tally_products(ivec tallies, ivec a, ivec b) {
    __m512i products = _mm512_maddubs_epi16(RAW(a), RAW(b));
    return in_register(INTEGERS(_mm512_add_epi16(RAW(tallies), products)));
}
#define i_total_product_tallies i_total_byte_tallies

enum { MAX_BYTE_TALLIES = 64 };
OPERATION ivec i_tally_bytes(ivec tallies, ivec a) {
    return i_add(tallies, INTEGERS(_mm512_maddubs_epi16(RAW(a), _mm512_set1_epi8(1))));
}
#endif

#ifdef SIMKERN_VECTOR_POPCOUNT
enum { MAX_TALLIES = 1 << 16, BIT_TALLY_COST = 3 };
OPERATION ivec i_tally_bits(ivec a) { return INTEGERS(_mm512_popcnt_epi32(RAW(a))); }
OPERATION ivec i_total_tallies(ivec a) { return a; }
#else
enum { MAX_TALLIES = 31, BIT_TALLY_COST = 8 };
OPERATION ivec i_tally_bits(ivec a) {
    const __m512i counts = _mm512_set4_epi32(0x04030302, 0x03020201, 0x03020201, 0x02010100);
    const __m512i nibble = _mm512_set1_epi8(15);
    __m512i low = _mm512_and_si512(RAW(a), nibble);
    __m512i high = _mm512_and_si512(_mm512_srli_epi16(RAW(a), 4), nibble);
    return INTEGERS(
        _mm512_add_epi8(_mm512_shuffle_epi8(counts, low), _mm512_shuffle_epi8(counts, high)));
}
OPERATION ivec i_total_tallies(ivec a) { return i_dot_bytes(i_splat(0), a, i_splat(0x01010101)); }
#endif

enum { HALF_LANES = 32 };
typedef __m512i hvec;
OPERATION hvec h_splat(uint16_t a) { return _mm512_set1_epi16((short)a); }
#define h_load _mm512_loadu_si512
#define h_store _mm512_storeu_si512
#define h_add_saturated _mm512_adds_epu16
#define h_mul_high _mm512_mulhi_epu16
#define h_max _mm512_max_epu16
OPERATION hvec h_high_byte(hvec a) { return _mm512_and_si512(a, h_splat(0xff00)); }
OPERATION hvec h_raise_low_byte(hvec a) { return _mm512_slli_epi16(a, 8); }
OPERATION uint32_t h_not_less_bits(hvec a, hvec b) { return _mm512_cmpge_epu16_mask(a, b); }
#endif
