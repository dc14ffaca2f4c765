/* How each CPU and operating system is asked for its features. Any other answers with zeros. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#include <cpuid.h>
#define read_cpuid(leaf, subleaf, r) __cpuid_count(leaf, subleaf, (r)[0], (r)[1], (r)[2], (r)[3])
static inline uint64_t read_xcr0(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#elif defined(_M_X64)
#include <intrin.h>
#define read_cpuid(leaf, subleaf, registers) __cpuidex((int *)(registers), leaf, subleaf)
#define read_xcr0() _xgetbv(0)
#else
#define read_cpuid(leaf, subleaf, registers) ((void)(leaf), (void)(subleaf))
#define read_xcr0() 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define IS_ARM64 1
#else
#define IS_ARM64 0
#endif

#if IS_ARM64 && defined(__linux__)
#include <sys/auxv.h>
#define has_dot_product() (getauxval(AT_HWCAP) >> 20 & 1) /* HWCAP_ASIMDDP */
#elif IS_ARM64 && defined(_WIN32)
#include <windows.h>
#define has_dot_product() IsProcessorFeaturePresent(43) /* PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE */
#elif IS_ARM64 && defined(__APPLE__)
#define has_dot_product() 1 /* every Mac since the M1 */
#else
#define has_dot_product() 0
#endif
