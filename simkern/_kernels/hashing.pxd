# SplitMix64 (Steele, Lea and Flood), on which every hash of a set is built. Users store
# signatures, so these functions can never change: docs/sets.md specifies them.

from libc.stdint cimport uint64_t


cdef inline uint64_t mix(uint64_t z) noexcept nogil:
    """A bijection in which every bit of the input affects every bit of the output."""
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL
    return z ^ (z >> 31)


cdef inline uint64_t splitmix(uint64_t state, uint64_t index) noexcept nogil:
    """The index-th output of the generator that starts in `state`."""
    return mix(state + index * 0x9e3779b97f4a7c15ULL)
