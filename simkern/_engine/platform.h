/* The few operations of the CPU and the OpenMP runtime that Cython has no spelling for. */
#pragma once

#include <stdint.h>

#ifdef _MSC_VER
#include <intrin.h>
#define atomic_increment(counter) _InterlockedExchangeAdd64(counter, 1)
#ifdef _M_ARM64
#define prefetch_line(p) __prefetch(p)
#define prefetch_to_l2(p) __prefetch(p)
#else
#define prefetch_line(p) _mm_prefetch((const char *)(p), _MM_HINT_T0)
#define prefetch_to_l2(p) _mm_prefetch((const char *)(p), _MM_HINT_T1)
#endif
static inline int first_set_bit(uint32_t bits) {
    unsigned long position;
    _BitScanForward(&position, bits);
    return (int)position;
}
#else
#define atomic_increment(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
#define prefetch_line(p) __builtin_prefetch(p)
#define prefetch_to_l2(p) __builtin_prefetch(p, 0, 2)
#define first_set_bit(bits) __builtin_ctz(bits)
#endif

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#define omp_get_num_procs() 1
#endif

#if defined(_OPENMP) && !defined(_WIN32)
#define release_openmp_threads() omp_pause_resource_all(omp_pause_hard)
#else
#define release_openmp_threads() 0
#endif
