# Passes over the members of sets. Nothing here reads beyond the elements that it is asked for.

ctypedef fused Unsigned:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline bint within_of(
    const Unsigned* numbers, Py_ssize_t n, uint64_t least, uint64_t most
) noexcept nogil:
    cdef Unsigned largest = 0, base = <Unsigned>least, above
    cdef Py_ssize_t k
    for k in range(n):
        above = numbers[k] - base  # wraps round for a number below `least`
        largest = above if above > largest else largest
    return largest <= most - least


cdef bint within(
    const void* numbers, Py_ssize_t n, int itemsize, uint64_t least, uint64_t most
) noexcept nogil:
    """Whether n unsigned integers all lie in [least, most], a range that their type can hold."""
    if itemsize == 1:
        return within_of(<const uint8_t*>numbers, n, least, most)
    if itemsize == 2:
        return within_of(<const uint16_t*>numbers, n, least, most)
    if itemsize == 4:
        return within_of(<const uint32_t*>numbers, n, least, most)
    return within_of(<const uint64_t*>numbers, n, least, most)


cdef inline uint64_t word_at(
    const uint8_t* bits, Py_ssize_t first, Py_ssize_t n_bits
) noexcept nogil:
    """64 of the bits that numpy.packbits laid out, the first lowest, with zeros past n_bits."""
    cdef uint64_t word = 0
    cdef Py_ssize_t k, n = n_bits - first
    if n >= 64:
        memcpy(&word, bits + first // 8, 8)
    else:
        for k in range((n + 7) // 8):
            word |= <uint64_t>bits[first // 8 + k] << 8 * k
    word = (word >> 4 & 0x0f0f0f0f0f0f0f0fULL) | (word & 0x0f0f0f0f0f0f0f0fULL) << 4
    word = (word >> 2 & 0x3333333333333333ULL) | (word & 0x3333333333333333ULL) << 2
    word = (word >> 1 & 0x5555555555555555ULL) | (word & 0x5555555555555555ULL) << 1
    return word if n >= 64 else word & ((1ULL << n) - 1)


cdef Py_ssize_t count_ones(const uint8_t* bits, Py_ssize_t n_bits) noexcept nogil:
    cdef Py_ssize_t k, total = 0
    for k in range((n_bits + 63) // 64):
        total += count_bits(word_at(bits, 64 * k, n_bits))
    return total


cdef void list_ones(const uint8_t* bits, Py_ssize_t n_bits, void* out, bint wide) noexcept nogil:
    """Write the positions of the ones, in rising order."""
    cdef Py_ssize_t k, n = 0
    cdef uint64_t word
    for k in range((n_bits + 63) // 64):
        word = word_at(bits, 64 * k, n_bits)
        while word:
            if wide:
                (<uint64_t*>out)[n] = 64 * k + lowest_bit(word)
            else:
                (<uint32_t*>out)[n] = 64 * k + lowest_bit(word)
            word &= word - 1
            n += 1
