/* Picks the vector operations of one instruction set. simd.pxd documents them. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* Kernels specialise through constant arguments, which only works if `inline` is obeyed. */
#undef CYTHON_INLINE
#ifdef _MSC_VER
#define CYTHON_INLINE __forceinline
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif
#define OPERATION static CYTHON_INLINE

#ifdef SIMKERN_FLOAT64
typedef double real;
#define BY_PRECISION(if_float32, if_float64) if_float64
#else
typedef float real;
#define BY_PRECISION(if_float32, if_float64) if_float32
#endif
#define REAL_MIN BY_PRECISION(FLT_MIN, DBL_MIN)
#define REAL_MAX BY_PRECISION(FLT_MAX, DBL_MAX)

/* For x86. Left to itself, GCC reorders and copies the integer sums of a tile until they spill. */
#ifdef __GNUC__
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector)
#endif

#if defined(SIMKERN_AVX512)
#include "avx512.h"
#elif defined(SIMKERN_AVX2)
#include "avx2.h"
#elif defined(SIMKERN_NEON)
#include "neon.h"
#else
#include "portable.h"
#endif

#if defined(__GNUC__)
#define prefetch_far(p) __builtin_prefetch(p, 0, 2)
#elif defined(SIMKERN_AVX512) || defined(SIMKERN_AVX2)
#define prefetch_far(p) _mm_prefetch((const char *)(p), _MM_HINT_T1)
#else
#define prefetch_far prefetch
#endif

enum { PANEL_ROWS = TILE_VECTORS * LANES };
