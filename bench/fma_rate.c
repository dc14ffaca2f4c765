/* Independent multiply-adds in registers, as wide as the CPU has them: the most it can do. */

#if defined(__AVX512F__)
enum { BYTES = 64, CHAINS = 24 };
#elif defined(__AVX__)
enum { BYTES = 32, CHAINS = 12 };
#else
enum { BYTES = 16, CHAINS = 24 };
#endif

typedef float vector __attribute__((vector_size(BYTES)));

/* Returns how many bytes of operands were multiplied and added. */
double multiply_add(long rounds, float factor) {
    vector sums[CHAINS], factors = (vector){0} + factor;
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = factors + (float)chain;
    for (long round = 0; round < rounds; round++)
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factors + factors;
    volatile vector kept;
    for (int chain = 0; chain < CHAINS; chain++) kept = sums[chain];
    return (double)rounds * CHAINS * sizeof kept;
}
