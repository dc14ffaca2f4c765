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
    cdef Py_ssize_t k, total = count_bits(word_at(bits, n_bits - n_bits % 64, n_bits))
    cdef uint64_t word
    for k in range(n_bits // 64):
        memcpy(&word, bits + 8 * k, 8)
        total += count_bits(word)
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


cdef inline bint rising_of(const Member* members, const SetView* sets, Span rows) noexcept nogil:
    # One long loop over all the rows vectorises; the falls between rows are then taken back.
    cdef Span every = members_of_all(sets, rows)
    cdef Py_ssize_t k, row
    cdef Member n_falls = 0  # as narrow as the lanes: a join takes no set with 2**32 members
    for k in range(every.start + 1, every.start + every.count):
        n_falls += members[k] <= members[k - 1]
    for row in range(rows.start, rows.start + rows.count):
        k = sets.offsets[row]
        if every.start < k < sets.offsets[row + 1]:
            n_falls -= members[k] <= members[k - 1]
    return n_falls == 0


cdef bint rising(const SetView* sets, Span rows) noexcept nogil:
    """Whether the members of each of these sets strictly rise."""
    if sets.wide:
        return rising_of(<const uint64_t*>sets.members, sets, rows)
    return rising_of(<const uint32_t*>sets.members, sets, rows)


cdef inline uint64_t hash_of(const void* members, bint wide, Py_ssize_t k) noexcept nogil:
    return splitmix(1, (<const uint64_t*>members)[k] if wide else (<const uint32_t*>members)[k])


cdef void hash_members(const SetView* sets, Span members, uint64_t* out) noexcept nogil:
    cdef SetView view = sets[0]  # which the compiler knows that `out` cannot overwrite
    cdef Py_ssize_t k
    for k in range(members.count):
        out[k] = hash_of(view.members, view.wide, members.start + k)


cdef uint64_t sum_hashes(const SetView* sets, Span members) noexcept nogil:
    cdef uint64_t total = 0
    cdef Py_ssize_t k
    for k in range(members.count):
        total += hash_of(sets.members, sets.wide, members.start + k)
    return total
