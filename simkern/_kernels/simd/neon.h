/* NEON on 64-bit Arm; optionally with the dot product. */
#include <arm_neon.h>

enum { LANES = 16 / sizeof(real), TILE_ROWS = 6, TILE_VECTORS = 4, REGISTERS = 32 };

typedef BY_PRECISION(float32x4_t, float64x2_t) vec;
typedef BY_PRECISION(uint32x4_t, uint64x2_t) mask;
#define REAL_OP(name) BY_PRECISION(name##_f32, name##_f64)
#define LANE_OP(name) BY_PRECISION(name##_u32, name##_u64)
#define BITS_OF BY_PRECISION(vreinterpretq_u32_f32, vreinterpretq_u64_f64)
#define REALS_OF BY_PRECISION(vreinterpretq_f32_u32, vreinterpretq_f64_u64)

OPERATION mask invert(mask m) {
    return BY_PRECISION(vmvnq_u32(m), vreinterpretq_u64_u32(vmvnq_u32(vreinterpretq_u32_u64(m))));
}
OPERATION mask v_less(vec a, vec b) { return REAL_OP(vcltq)(a, b); }
OPERATION mask v_not_less(vec a, vec b) { return invert(v_less(a, b)); }
OPERATION mask v_not_equal(vec a, vec b) { return invert(REAL_OP(vceqq)(a, b)); }
OPERATION mask v_bits_differ(vec a, vec b) { return invert(LANE_OP(vceqq)(BITS_OF(a), BITS_OF(b))); }
OPERATION mask v_either(mask a, mask b) { return LANE_OP(vorrq)(a, b); }
OPERATION vec v_select(mask m, vec a, vec b) { return REAL_OP(vbslq)(m, a, b); }
OPERATION vec v_add_where(mask m, vec a, vec b) {
    return REAL_OP(vaddq)(a, REALS_OF(LANE_OP(vandq)(m, BITS_OF(b))));
}
OPERATION uint32_t v_mask_bits(mask m) {
    static const BY_PRECISION(uint32_t, uint64_t) bits[4] = {1, 2, 4, 8};
    return (uint32_t)LANE_OP(vaddvq)(LANE_OP(vandq)(m, LANE_OP(vld1q)(bits)));
}

#define v_add REAL_OP(vaddq)
#define v_sub REAL_OP(vsubq)
#define v_sub_beside_max v_sub
#define v_mul REAL_OP(vmulq)
#define v_div REAL_OP(vdivq)
#define v_abs REAL_OP(vabsq)
#define v_sqrt REAL_OP(vsqrtq)
#define v_round REAL_OP(vrndnq)
#define v_zip_low REAL_OP(vzip1q)
#define v_zip_high REAL_OP(vzip2q)
OPERATION vec v_splat(real a) { return REAL_OP(vdupq_n)(a); }
OPERATION vec v_load(const real *p) { return REAL_OP(vld1q)(p); }
OPERATION void v_store(real *p, vec a) { REAL_OP(vst1q)(p, a); }
OPERATION vec v_load_first(const real *p, int n) {
    vec a = v_splat(0);
    if (n == LANES) return v_load(p);
    if (n > 0) a = REAL_OP(vld1q_lane)(p, a, 0);
#ifndef SIMKERN_FLOAT64
    if (n > 1) a = vld1q_lane_f32(p + 1, a, 1);
    if (n > 2) a = vld1q_lane_f32(p + 2, a, 2);
#endif
    return a;
}
OPERATION vec v_load_floats(const float *p) {
    return BY_PRECISION(vld1q_f32(p), vcvt_f64_f32(vld1_f32(p)));
}
OPERATION vec v_load_first_floats(const float *p, int n) {
    return BY_PRECISION(v_load_first(p, n), vsetq_lane_f64(n ? *p : 0, v_splat(0), 0));
}
OPERATION vec v_fma(vec a, vec b, vec c) { return REAL_OP(vfmaq)(c, a, b); }
/* Neither FMIN nor FMINNM gives b for a NaN on either side. */
OPERATION vec v_min(vec a, vec b) { return v_select(v_less(a, b), a, b); }
OPERATION vec v_max(vec a, vec b) { return v_select(v_less(b, a), a, b); }
OPERATION vec v_max_abs(vec a, vec b) { return REAL_OP(vmaxnmq)(a, v_abs(b)); }

#define or_bits(a, b) REALS_OF(LANE_OP(vorrq)(BITS_OF(a), BITS_OF(b)))
#define sub_bits(a, b) REALS_OF(LANE_OP(vsubq)(BITS_OF(a), BITS_OF(b)))
#define shift_bits_left(a, n) REALS_OF(LANE_OP(vshlq_n)(BITS_OF(a), n))
#define shift_bits_right(a, n) REALS_OF(LANE_OP(vshrq_n)(BITS_OF(a), n))
#include "exponents.h"

#ifdef _MSC_VER
#include <intrin.h>
#define prefetch __prefetch
#define count_bits (int)_CountOneBits64
#define lowest_bit (int)_CountTrailingZeros64
#else
#define prefetch __builtin_prefetch
#define count_bits __builtin_popcountll
#define lowest_bit __builtin_ctzll
#endif

#ifndef SIMKERN_FLOAT64
typedef int32x4_t ivec;
#define AS(type, a) vreinterpretq_##type##_s32(a)
#define FROM(type, a) vreinterpretq_s32_##type(a)

#define i_and vandq_s32
#define i_xor veorq_s32
OPERATION ivec i_select_bits(ivec m, ivec a, ivec b) {
    return vbslq_s32(vreinterpretq_u32_s32(m), a, b);
}
#define i_add vaddq_s32
#define i_mul vmulq_s32
#define i_max vmaxq_s32
#define i_to_reals vcvtq_f32_s32
#define i_from_reals vcvtq_s32_f32
OPERATION ivec i_splat(uint32_t a) { return vdupq_n_s32((int32_t)a); }
OPERATION ivec i_load(const void *p) { return FROM(u8, vld1q_u8((const uint8_t *)p)); }
OPERATION void i_store(void *p, ivec a) { vst1q_u8((uint8_t *)p, AS(u8, a)); }
OPERATION ivec i_min(ivec a, ivec b) { return FROM(u32, vminq_u32(AS(u32, a), AS(u32, b))); }
OPERATION uint32_t i_less_bits(ivec a, ivec b) { return v_mask_bits(vcltq_s32(a, b)); }
OPERATION ivec i_compress(uint32_t bits, ivec a) {
    enum { A = 0x03020100, B = 0x07060504, C = 0x0b0a0908, D = 0x0f0e0d0c }; /* each lane's bytes */
    static const int32_t orders[16][4] = {
        {0}, {A},    {B},    {A, B},    {C},    {A, C},    {B, C},    {A, B, C},
        {D}, {A, D}, {B, D}, {A, B, D}, {C, D}, {A, C, D}, {B, C, D}, {A, B, C, D}};
    return FROM(u8, vqtbl1q_u8(AS(u8, a), AS(u8, i_load(orders[bits]))));
}
OPERATION uint64_t i_nonzero_bytes(ivec a) {
    uint8x16_t places = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    uint8x16_t bits = vandq_u8(vtstq_u8(AS(u8, a), AS(u8, a)), places);
    return vaddvq_u16(vreinterpretq_u16_u8(vzip1q_u8(bits, vextq_u8(bits, bits, 8))));
}
OPERATION ivec i_shift_left(ivec a, int n) { return vshlq_s32(a, vdupq_n_s32(n)); }
OPERATION ivec i_shift_right(ivec a, int n) {
    return vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(a), vdupq_n_s32(-n)));
}
OPERATION ivec i_max_bytes(ivec a, ivec b) { return FROM(u8, vmaxq_u8(AS(u8, a), AS(u8, b))); }
OPERATION ivec i_dot_halves(ivec total, ivec a, ivec b) {
    return i_add(total, FROM(u32, vpaddlq_u16(vmulq_u16(AS(u16, a), AS(u16, b)))));
}

#ifdef SIMKERN_DOT_PRODUCT
enum { BYTE_BIAS = 0, LARGEST_SIGNED_BYTE = 127, BYTE_PRODUCTS_PER_FMA = 4 };
OPERATION ivec i_dot_bytes(ivec total, ivec a, ivec b) {
    return vdotq_s32(total, AS(s8, a), AS(s8, b));
}
OPERATION ivec i_tally_products(ivec total, ivec a, ivec b) {
    /* By element, which spares the instruction that would fill b. */
    return vdotq_lane_s32(total, AS(s8, a), vcreate_s8(vgetq_lane_u32(AS(u32, b), 0)), 0);
}

enum { MAX_BYTE_TALLIES = 1 << 16 };
OPERATION ivec i_tally_bytes(ivec tallies, ivec a) {
    return FROM(u32, vdotq_u32(AS(u32, tallies), AS(u8, a), vdupq_n_u8(1)));
}
OPERATION ivec i_total_byte_tallies(ivec a) { return a; }
#else
enum { BYTE_BIAS = 0, LARGEST_SIGNED_BYTE = 127, BYTE_PRODUCTS_PER_FMA = 1 };
OPERATION ivec i_dot_bytes(ivec total, ivec a, ivec b) {
    int16x8_t low = vmull_s8(vget_low_s8(AS(s8, a)), vget_low_s8(AS(s8, b)));
    return vpadalq_s16(total, vpaddq_s16(low, vmull_high_s8(AS(s8, a), AS(s8, b))));
}
#define i_tally_products i_dot_bytes

enum { MAX_BYTE_TALLIES = 128 };
OPERATION ivec i_tally_bytes(ivec tallies, ivec a) {
    /* With UADALP, GCC would copy every accumulator twice, to change its element type. */
    return i_add(tallies, FROM(u16, vpaddlq_u8(AS(u8, a))));
}
OPERATION ivec i_total_byte_tallies(ivec a) { return FROM(u32, vpaddlq_u16(AS(u16, a))); }
#endif

enum { MAX_PRODUCT_TALLIES = 1 << 16 };
OPERATION ivec i_total_product_tallies(ivec a) { return a; }

enum { MAX_TALLIES = 31, BIT_TALLY_COST = 3 };
OPERATION ivec i_tally_bits(ivec a) { return FROM(u8, vcntq_u8(AS(u8, a))); }
OPERATION ivec i_total_tallies(ivec a) { return FROM(u32, vpaddlq_u16(vpaddlq_u8(AS(u8, a)))); }

enum { HALF_LANES = 8 };
typedef uint16x8_t hvec;
#define h_splat vdupq_n_u16
#define h_add_saturated vqaddq_u16
#define h_max vmaxq_u16
OPERATION hvec h_load(const void *p) { return AS(u16, i_load(p)); }
OPERATION void h_store(void *p, hvec a) { i_store(p, FROM(u16, a)); }
OPERATION hvec h_mul_high(hvec a, hvec b) {
    uint32x4_t low = vmull_u16(vget_low_u16(a), vget_low_u16(b)), high = vmull_high_u16(a, b);
    return vuzp2q_u16(vreinterpretq_u16_u32(low), vreinterpretq_u16_u32(high));
}
OPERATION hvec h_high_byte(hvec a) { return vandq_u16(a, h_splat(0xff00)); }
OPERATION hvec h_raise_low_byte(hvec a) { return vshlq_n_u16(a, 8); }
OPERATION uint32_t h_not_less_bits(hvec a, hvec b) {
    static const uint16_t bits[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    return vaddvq_u16(vandq_u16(vcgeq_u16(a, b), vld1q_u16(bits)));
}
#endif
