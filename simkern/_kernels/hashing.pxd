# SplitMix64 (Steele, Lea and Flood), on which every hash of a set is built. Users store
# signatures, so these functions can never change: docs/sets.md specifies them.

from libc.stdint cimport uint8_t, uint64_t


cdef inline uint64_t mix_round(uint64_t z, int number) noexcept nogil:
    if number == 0:
        return (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL
    return (z ^ (z >> 27)) * 0x94d049bb133111ebULL if number == 1 else z ^ (z >> 31)


cdef inline uint64_t mix(uint64_t z) noexcept nogil:
    """A bijection in which every bit of the input affects every bit of the output."""
    return mix_round(mix_round(mix_round(z, 0), 1), 2)


cdef inline uint64_t skip_ahead(uint64_t state, uint64_t n_steps) noexcept nogil:
    return state + n_steps * 0x9e3779b97f4a7c15ULL


cdef inline uint64_t splitmix(uint64_t state, uint64_t index) noexcept nogil:
    """The index-th output of the generator that starts in `state`."""
    return mix(skip_ahead(state, index))


cdef inline uint64_t little_endian(const uint8_t* p) noexcept nogil:
    return (
        <uint64_t>p[0] | <uint64_t>p[1] << 8 | <uint64_t>p[2] << 16 | <uint64_t>p[3] << 24
        | <uint64_t>p[4] << 32 | <uint64_t>p[5] << 40 | <uint64_t>p[6] << 48 | <uint64_t>p[7] << 56
    )


cdef inline uint64_t hash_bytes(const uint8_t* data, size_t n) noexcept nogil:
    """The 8 bytes before `data` must be readable, as the header of a str or bytes object is."""
    cdef uint64_t state = splitmix(0, n + 1)
    cdef const uint8_t* last = data + n - 8
    if n == 0:
        return state
    while data < last:
        state = mix(state ^ little_endian(data))
        data += 8
    return mix(state ^ little_endian(last) >> 8 * (data - last))
