"""Which instructions this CPU has and its operating system allows."""

from libc.stdint cimport uint32_t, uint64_t


cdef extern from "cpu.h" nogil:
    const bint IS_ARM64
    bint has_dot_product()
    void read_cpuid(uint32_t leaf, uint32_t subleaf, uint32_t* registers)
    uint64_t read_xcr0()


cdef enum:
    EAX, EBX, ECX, EDX

cdef enum:
    OSXSAVE_BIT = 27
    YMM_STATE = 0x06
    ZMM_STATE = 0xe6

# CPUID's leaves and subleaves
BASIC, EXTENDED, MORE_EXTENDED = (1, 0), (7, 0), (7, 1)

# name: (leaf, register, bit, the XCR0 bits that say the OS saves its registers)
X86_FEATURES = {
    "popcnt": (BASIC, ECX, 23, 0),
    "fma": (BASIC, ECX, 12, YMM_STATE),
    "bmi": (EXTENDED, EBX, 3, 0),
    "bmi2": (EXTENDED, EBX, 8, 0),
    "avx2": (EXTENDED, EBX, 5, YMM_STATE),
    "avxvnni": (MORE_EXTENDED, EAX, 4, YMM_STATE),
    "avx512f": (EXTENDED, EBX, 16, ZMM_STATE),
    "avx512dq": (EXTENDED, EBX, 17, ZMM_STATE),
    "avx512bw": (EXTENDED, EBX, 30, ZMM_STATE),
    "avx512vl": (EXTENDED, EBX, 31, ZMM_STATE),
    "avx512vnni": (EXTENDED, ECX, 11, ZMM_STATE),
    "avx512vpopcntdq": (EXTENDED, ECX, 14, ZMM_STATE),
}


cdef list cpuid(uint32_t leaf, uint32_t subleaf):
    cdef uint32_t[4] registers = [0, 0, 0, 0]
    read_cpuid(leaf, subleaf, registers)
    return registers


cdef set x86_features():
    # A leaf beyond the last answers with another's bits.
    absent = [0, 0, 0, 0]
    leaves = {BASIC: cpuid(1, 0)}
    leaves[EXTENDED] = cpuid(7, 0) if cpuid(0, 0)[EAX] >= 7 else absent
    leaves[MORE_EXTENDED] = cpuid(7, 1) if leaves[EXTENDED][EAX] >= 1 else absent
    saved = read_xcr0() if leaves[BASIC][ECX] >> OSXSAVE_BIT & 1 else 0
    return {
        name
        for name, (leaf, register, bit, state) in X86_FEATURES.items()
        if leaves[leaf][register] >> bit & 1 and saved & state == state
    }


def usable_features():
    if IS_ARM64:
        return {"neon", "dotprod"} if has_dot_product() else {"neon"}
    return x86_features()
