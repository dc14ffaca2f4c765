"""Which instructions this CPU has and its operating system allows."""

from libc.stdint cimport uint32_t, uint64_t


cdef extern from "platform.h" nogil:
    void read_cpuid(uint32_t leaf, uint32_t* registers)
    uint64_t read_xcr0()


cdef enum:
    EAX, EBX, ECX, EDX

cdef enum:
    OSXSAVE_BIT = 27
    YMM_STATE = 0x06
    ZMM_STATE = 0xe6

# name: (CPUID leaf, register, bit, the XCR0 bits that say the OS saves its registers)
X86_FEATURES = {
    "popcnt": (1, ECX, 23, 0),
    "fma": (1, ECX, 12, YMM_STATE),
    "bmi": (7, EBX, 3, 0),
    "bmi2": (7, EBX, 8, 0),
    "avx2": (7, EBX, 5, YMM_STATE),
    "avx512f": (7, EBX, 16, ZMM_STATE),
    "avx512dq": (7, EBX, 17, ZMM_STATE),
    "avx512bw": (7, EBX, 30, ZMM_STATE),
    "avx512vl": (7, EBX, 31, ZMM_STATE),
    "avx512vnni": (7, ECX, 11, ZMM_STATE),
    "avx512vpopcntdq": (7, ECX, 14, ZMM_STATE),
}


cdef list cpuid(uint32_t leaf):
    cdef uint32_t[4] registers = [0, 0, 0, 0]
    read_cpuid(leaf, registers)
    return registers


def usable_features():
    last_leaf = cpuid(0)[EAX]
    leaves = {leaf: cpuid(leaf) if leaf <= last_leaf else [0] * 4 for leaf in (1, 7)}
    saved = read_xcr0() if leaves[1][ECX] >> OSXSAVE_BIT & 1 else 0
    return {
        name
        for name, (leaf, register, bit, state) in X86_FEATURES.items()
        if leaves[leaf][register] >> bit & 1 and saved & state == state
    }
