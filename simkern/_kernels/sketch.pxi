# MinHash. A member hashes to a *slot* and a 31-bit *value* v. It offers v to its own slot, and
# FILLED | (multiplier * (2v + 1) mod 2**32) >> 1 to each of the others. A slot keeps its least
# offer, so the second kind matters only in slots that no member falls in.
#
# That is the whole definition. The paths below differ only in which losing offers they skip.

from libc.math cimport log


cdef enum:
    WINDOW = 2048  # members hashed at a time
    SLOT_GROUP = 256  # slots filled at a time
    MEMBERS_PER_SLOT = 12  # from which most values are too high to win

cdef extern from *:
    const uint32_t EMPTY "0xffffffffu"
    const uint32_t FILLED "0x80000000u"

cdef uint32_t[SLOT_GROUP] COUNTING = list(range(SLOT_GROUP))


cdef struct Hashed:
    uint32_t slots[WINDOW]
    uint32_t values[WINDOW]
    uint32_t odds[WINDOW]  # 2v + 1


cdef inline uint32_t slot_of(uint32_t low_bits, uint32_t n_slots) noexcept nogil:
    return <uint64_t>low_bits * n_slots >> 32


cdef inline void hash_window_of(
    const Sketcher* sketcher, const Member* members, Py_ssize_t n, bint in_full, Hashed* hashed
) noexcept nogil:
    cdef uint64_t key = sketcher.key, bits
    cdef uint32_t n_slots = <uint32_t>sketcher.n_slots
    cdef uint64_t partly[128]
    cdef Py_ssize_t first, count, k
    # AVX2 builds a 64-bit product from three, in a chain too long for the CPU to overlap.
    cdef bint in_rounds = LANES == 8
    for first from 0 <= first < n by 128:
        count = min(n - first, 128)
        for k in range(2 * <Py_ssize_t>sizeof(Member)):
            prefetch(<const char*>(members + first + WINDOW) + 64 * k)
        for k in range(count * in_rounds):
            partly[k] = mix_round(skip_ahead(key, members[first + k]), 0)
        for k in range(count * in_rounds):
            partly[k] = mix_round(partly[k], 1)
        for k in range(first, first + count):
            bits = mix_round(partly[k - first], 2) if in_rounds else splitmix(key, members[k])
            hashed.values[k] = <uint32_t>(bits >> 32) >> 1
            if in_full:
                hashed.slots[k] = slot_of(<uint32_t>bits, n_slots)
                hashed.odds[k] = <uint32_t>(bits >> 32) | 1
            else:
                hashed.slots[k] = <uint32_t>bits


cdef inline void hash_window(
    const Sketcher* sketcher, const SetView* sets, Span members, bint in_full, Hashed* hashed
) noexcept nogil:
    """Unless `in_full`, there are no odds, and slots have yet to go through `slot_of`."""
    if sets.wide:
        hash_window_of(
            sketcher, <const uint64_t*>sets.members + members.start, members.count, in_full, hashed
        )
    else:
        hash_window_of(
            sketcher, <const uint32_t*>sets.members + members.start, members.count, in_full, hashed
        )


cdef inline void offer(uint32_t* signature, uint32_t slot, uint32_t value) noexcept nogil:
    cdef uint32_t held = signature[slot]
    signature[slot] = value if value < held else held


cdef inline void scatter(const Hashed* hashed, Span members, uint32_t* signature) noexcept nogil:
    cdef Py_ssize_t end = members.start + members.count, first, k
    for first from members.start <= first <= end - 4 by 4:
        for k in range(4):
            offer(signature, hashed.slots[first + k], hashed.values[first + k])
    for k in range(end - members.count % 4, end):
        offer(signature, hashed.slots[k], hashed.values[k])


cdef inline Py_ssize_t keep_where_below(
    const uint32_t* tests, uint32_t bound, Py_ssize_t n,
    const uint32_t* a, uint32_t* kept_a, const uint32_t* b, uint32_t* kept_b,
) noexcept nogil:
    """Copy a[k] and b[k] where tests[k] < bound, as signed numbers. It may work in place."""
    cdef Py_ssize_t k, n_kept = 0
    cdef Py_ssize_t n_in_vectors = n - n % LANES if LANES > 4 else 0  # else they gain nothing
    cdef uint32_t bits
    for k from 0 <= k < n_in_vectors by LANES:
        bits = i_less_bits(i_load(tests + k), i_splat(bound))
        i_store(kept_a + n_kept, i_compress(bits, i_load(a + k)))
        i_store(kept_b + n_kept, i_compress(bits, i_load(b + k)))
        n_kept += count_bits(bits)
    for k in range(n_in_vectors, n):
        kept_a[n_kept], kept_b[n_kept], bits = a[k], b[k], <int>tests[k] < <int>bound
        n_kept += bits
    return n_kept


cdef inline void least_products_in_registers(
    int n_vectors, const uint32_t* multipliers, const uint32_t* odds, Py_ssize_t n, uint32_t* out
) noexcept nogil:
    cdef ivec least[8]
    cdef Py_ssize_t k
    cdef int v
    for v in range(n_vectors):
        least[v] = i_splat(EMPTY)
    for k in range(n):
        for v in range(n_vectors):
            least[v] = i_min(least[v], i_mul(i_load(multipliers + v * LANES), i_splat(odds[k])))
    for v in range(n_vectors):
        i_store(out + v * LANES, least[v])


cdef void least_products(
    const uint32_t* multipliers, Py_ssize_t n_multipliers, const uint32_t* odds, Py_ssize_t n,
    uint32_t* out,
) noexcept nogil:
    """For each multiplier, padded to whole vectors, its least product with any of n numbers."""
    cdef Py_ssize_t n_vectors = (n_multipliers + LANES - 1) // LANES, done = 0, k
    for k in range(n_vectors // 8):
        least_products_in_registers(8, multipliers + done, odds, n, out + done)
        done += 8 * LANES
    if n_vectors & 4:
        least_products_in_registers(4, multipliers + done, odds, n, out + done)
        done += 4 * LANES
    if n_vectors & 2:
        least_products_in_registers(2, multipliers + done, odds, n, out + done)
        done += 2 * LANES
    if n_vectors & 1:
        least_products_in_registers(1, multipliers + done, odds, n, out + done)


cdef inline uint32_t least_product(
    uint32_t multiplier, const uint32_t* odds, Py_ssize_t n
) noexcept nogil:
    cdef uint32_t least = EMPTY, product
    cdef Py_ssize_t k
    for k in range(n):
        product = multiplier * odds[k]
        least = product if product < least else least
    return least


cdef inline void fill_every_slot(
    const Sketcher* sketcher, const uint32_t* odds, Py_ssize_t n, uint32_t* signature
) noexcept nogil:
    cdef uint32_t least[SLOT_GROUP]
    cdef Py_ssize_t first = 0, count, k
    while first < sketcher.n_slots:
        count = min(sketcher.n_slots - first, <Py_ssize_t>SLOT_GROUP)
        least_products(sketcher.multipliers + first, count, odds, n, least)
        for k in range(count):
            signature[first + k] = FILLED | least[k] >> 1
        first += count


cdef void fill_open_slots(
    const Sketcher* sketcher, const uint32_t* odds, Py_ssize_t n, uint32_t* signature
) noexcept nogil:
    """Make the offers of n members to the slots that no member has fallen in."""
    cdef uint32_t slots[SLOT_GROUP]
    cdef uint32_t multipliers[SLOT_GROUP + SLOT_PADDING]
    cdef uint32_t least[SLOT_GROUP]
    cdef Py_ssize_t first = 0, count, n_open, n_in_vectors, k
    while first < sketcher.n_slots:
        count = min(sketcher.n_slots - first, <Py_ssize_t>SLOT_GROUP)
        n_open = keep_where_below(
            signature + first, 0, count, COUNTING, slots, sketcher.multipliers + first, multipliers
        )
        i_store(multipliers + n_open, i_splat(0))

        # A nearly idle last vector of slots is better spent on members, one slot at a time.
        n_in_vectors = n_open
        if n_open % LANES * (n // LANES + 32) < n:
            n_in_vectors -= n_open % LANES
        least_products(multipliers, n_in_vectors, odds, n, least)
        for k in range(n_in_vectors, n_open):
            least[k] = least_product(multipliers[k], odds, n)
        for k in range(n_open):
            offer(signature + first, slots[k], FILLED | least[k] >> 1)
        first += count


cdef inline void absorb(
    const Sketcher* sketcher, const Hashed* hashed, Span members, uint32_t* signature
) noexcept nogil:
    scatter(hashed, members, signature)
    fill_open_slots(sketcher, hashed.odds + members.start, members.count, signature)


cdef bint sketch_low_values(
    const Sketcher* sketcher, const SetView* sets, Span members, Hashed* hashed, uint32_t* signature
) noexcept nogil:
    """Scatter only values so low that they are just likely to reach every slot.

    Return whether they did, in which case no other offer can win. This share fails with
    probability n_slots / (2 count), which balances the cost of scattering against a second pass.
    """
    cdef double share = min(sketcher.n_slots * log(2.0 * members.count) / members.count, 0.99)
    cdef Py_ssize_t done = 0, count, n_low, k
    cdef uint32_t n_slots = <uint32_t>sketcher.n_slots
    while done < members.count:
        count = min(members.count - done, <Py_ssize_t>WINDOW)
        hash_window(sketcher, sets, Span(members.start + done, count), False, hashed)
        n_low = keep_where_below(
            hashed.values, <uint32_t>(share * FILLED), count,
            hashed.values, hashed.values, hashed.slots, hashed.slots,
        )
        for k in range(n_low):
            hashed.slots[k] = slot_of(hashed.slots[k], n_slots)
        scatter(hashed, Span(0, n_low), signature)
        done += count
    return within(signature, sketcher.n_slots, 4, 0, FILLED - 1)


cdef inline bint is_large(const Sketcher* sketcher, Py_ssize_t n_members) noexcept nogil:
    """Whether enough of its members can be dropped by their values to pay for the trouble."""
    return n_members > MEMBERS_PER_SLOT * sketcher.n_slots + 64


cdef void sketch_alone(
    const Sketcher* sketcher, const SetView* sets, Span members, Hashed* hashed, uint32_t* signature
) noexcept nogil:
    cdef Py_ssize_t count
    memset(signature, 0xff, 4 * sketcher.n_slots)
    if is_large(sketcher, members.count) and sketch_low_values(
        sketcher, sets, members, hashed, signature
    ):
        return
    while members.count:
        count = min(members.count, <Py_ssize_t>WINDOW)
        hash_window(sketcher, sets, Span(members.start, count), True, hashed)
        absorb(sketcher, hashed, Span(0, count), signature)
        members = Span(members.start + count, members.count - count)


cdef void sketch(
    const Sketcher* sketcher, const SetView* sets, Span rows, uint32_t* out
) noexcept nogil:
    """Write a signature for each row. Members may come in any order, and more than once."""
    cdef Hashed hashed
    cdef Py_ssize_t row, first = rows.start, last, end = rows.start + rows.count
    cdef Span members
    while first < end:
        # Small sets are hashed together, so that vectors are full.
        last = first
        while last < end and sets.offsets[last + 1] - sets.offsets[first] <= WINDOW:
            if is_large(sketcher, members_of(sets, last).count):
                break
            last += 1
        if last == first:
            sketch_alone(sketcher, sets, members_of(sets, first), &hashed, out)
            first += 1
            out += sketcher.n_slots
            continue
        hash_window(sketcher, sets, members_of_all(sets, Span(first, last - first)), True, &hashed)
        for row in range(first, last):
            members = members_of(sets, row)
            members.start -= sets.offsets[first]
            if members.count <= 3 * LANES:  # then finding the open slots costs more than it saves
                fill_every_slot(sketcher, hashed.odds + members.start, members.count, out)
                scatter(&hashed, members, out)
            else:
                memset(out, 0xff, 4 * sketcher.n_slots)
                absorb(sketcher, &hashed, members, out)
            out += sketcher.n_slots
        first = last


cdef void fold_bands(
    const uint32_t* signature, Py_ssize_t n_bands, Py_ssize_t depth, uint64_t* keys
) noexcept nogil:
    """Hash each band's slots into a key. Band b has slots b, b + n_bands, b + 2 n_bands, ..."""
    cdef Py_ssize_t band, level
    cdef uint64_t key
    for band in range(n_bands):
        key = 0
        for level in range(depth):
            key = key * 0xd1342543de82ef95ULL + signature[level * n_bands + band]
        keys[band] = mix(key)
