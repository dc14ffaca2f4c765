/* Plain C: a vector is one number, and the compiler vectorises across a tile if it can. */

enum { LANES = 1, TILE_ROWS = 4, TILE_VECTORS = 32 / sizeof(real), REGISTERS = 16 };

typedef real vec;
typedef int mask;
#define LIBM(name) BY_PRECISION(name##f, name)

OPERATION vec v_splat(real a) { return a; }
OPERATION vec v_load(const real *p) { return *p; }
OPERATION vec v_load_first(const real *p, int n) { return n ? *p : 0; }
OPERATION vec v_load_floats(const float *p) { return *p; }
OPERATION void v_store(real *p, vec a) { *p = a; }
OPERATION vec v_add(vec a, vec b) { return a + b; }
OPERATION vec v_sub(vec a, vec b) { return a - b; }
OPERATION vec v_mul(vec a, vec b) { return a * b; }
OPERATION vec v_div(vec a, vec b) { return a / b; }
OPERATION vec v_fma(vec a, vec b, vec c) { return a * b + c; }
OPERATION vec v_min(vec a, vec b) { return a < b ? a : b; }
OPERATION vec v_max(vec a, vec b) { return a > b ? a : b; }
#define v_sub_beside_max v_sub
#define v_abs LIBM(fabs)
#define v_sqrt LIBM(sqrt)
#define v_round LIBM(rint)
#define v_exponent LIBM(logb)
OPERATION vec v_scale(vec a, vec n) { return LIBM(ldexp)(a, (int)v_max(v_min(n, 4096), -4096)); }
OPERATION vec v_max_abs(vec a, vec b) { return v_max(v_abs(b), a); }

OPERATION mask v_less(vec a, vec b) { return a < b; }
OPERATION mask v_not_less(vec a, vec b) { return !(a < b); }
OPERATION mask v_not_equal(vec a, vec b) { return a != b; }
OPERATION mask v_bits_differ(vec a, vec b) { return memcmp(&a, &b, sizeof a) != 0; }
OPERATION mask v_either(mask a, mask b) { return a | b; }
OPERATION vec v_select(mask m, vec a, vec b) { return m ? a : b; }
OPERATION vec v_add_where(mask m, vec a, vec b) { return a + (m ? b : 0); }
OPERATION uint32_t v_mask_bits(mask m) { return (uint32_t)m; }

OPERATION vec v_zip_low(vec a, vec b) { return a; }
OPERATION vec v_zip_high(vec a, vec b) { return b; }

OPERATION void prefetch(const void *p) {}
OPERATION uint64_t bits_per_byte(uint64_t a) {
    a -= (a >> 1) & 0x5555555555555555;
    a = (a & 0x3333333333333333) + ((a >> 2) & 0x3333333333333333);
    return (a + (a >> 4)) & 0x0f0f0f0f0f0f0f0f;
}
OPERATION int count_bits(uint64_t a) { return (int)(bits_per_byte(a) * 0x0101010101010101 >> 56); }
OPERATION int lowest_bit(uint64_t a) { return count_bits(~a & (a - 1)); }

#ifndef SIMKERN_FLOAT64
typedef uint32_t ivec;

OPERATION ivec i_splat(uint32_t a) { return a; }
OPERATION ivec i_load(const void *p) { ivec a; memcpy(&a, p, sizeof a); return a; }
OPERATION void i_store(void *p, ivec a) { memcpy(p, &a, sizeof a); }
OPERATION ivec i_and(ivec a, ivec b) { return a & b; }
OPERATION ivec i_add(ivec a, ivec b) { return a + b; }
OPERATION ivec i_mul(ivec a, ivec b) { return a * b; }
OPERATION ivec i_min(ivec a, ivec b) { return a < b ? a : b; }
OPERATION uint32_t i_less_bits(ivec a, ivec b) { return (int32_t)a < (int32_t)b; }
OPERATION ivec i_compress(uint32_t bits, ivec a) { return a; }
OPERATION vec i_to_reals(ivec a) { return (real)(int32_t)a; }
OPERATION uint64_t i_nonzero_bytes(ivec a) {
    return (a & 0xff ? 1 : 0) | (a & 0xff00 ? 2 : 0) | (a & 0xff0000 ? 4 : 0) | (a >> 24 ? 8 : 0);
}
OPERATION ivec i_from_reals(vec a) { return (ivec)(int32_t)a; }
OPERATION ivec i_shift_left(ivec a, int n) { return a << n; }
OPERATION ivec i_max(ivec a, ivec b) { return (int32_t)a > (int32_t)b ? a : b; }
OPERATION ivec i_max_bytes(ivec a, ivec b) {
    ivec larger = 0;
    for (ivec byte = 0xff; byte; byte <<= 8) larger |= (a & byte) > (b & byte) ? a & byte : b & byte;
    return larger;
}

enum { BYTE_BIAS = 0, LARGEST_SIGNED_BYTE = 127, BYTE_PRODUCTS_PER_FMA = 0 };
OPERATION ivec i_dot_bytes(ivec total, ivec a, ivec b) {
    for (int k = 0; k < 32; k += 8) total += (ivec)((int8_t)(a >> k) * (int8_t)(b >> k));
    return total;
}
#define i_dot_splat i_dot_bytes

enum { MAX_BYTE_TALLIES = 64 };
OPERATION ivec i_tally_bytes(ivec tallies, ivec a) {
    return tallies + (a & 0x00ff00ff) + ((a >> 8) & 0x00ff00ff);
}
OPERATION ivec i_total_byte_tallies(ivec a) { return (a & 0xffff) + (a >> 16); }

enum { MAX_TALLIES = 31 };
OPERATION ivec i_tally_bits(ivec a) { return (ivec)bits_per_byte(a); }
OPERATION ivec i_total_tallies(ivec a) { return i_total_byte_tallies(i_tally_bytes(0, a)); }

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
