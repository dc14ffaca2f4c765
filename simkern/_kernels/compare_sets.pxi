# Comparing sets whose members strictly rise: a bound from their bitmaps, then the count itself.

ctypedef fused OtherMember:
    uint32_t
    uint64_t

cdef enum:
    BLOCK = 8  # members of one set that are compared with as many of the other, all at once


cdef Py_ssize_t screen(
    const Measure* measure, const Bitmap* x, int32_t x_size, const Bitmap* y,
    const int32_t* y_sizes, int32_t* candidates, Py_ssize_t n,
) noexcept nogil:
    """Keep the candidates, positions in `y`, whose bitmaps allow a pair. Return how many."""
    cdef Py_ssize_t k, word, n_differing, n_kept = 0
    cdef int32_t candidate
    cdef double a = x_size, b
    for k in range(n):
        candidate = candidates[k]
        prefetch(y + candidates[min(k + 12, n - 1)])
        n_differing = 0
        for word in range(BITMAP_WORDS):
            n_differing += count_bits(x.words[word] ^ y[candidate].words[word])
        b = y_sizes[candidate]
        if may_reach(measure, 0.5 * (a + b - n_differing), a, b):
            candidates[n_kept] = candidate
            n_kept += 1
    return n_kept


cdef inline Py_ssize_t shared_by_blocks(const Member* x, const OtherMember* y) noexcept nogil:
    cdef Member shared = 0
    cdef int i, j
    for j in range(BLOCK):
        for i in range(BLOCK):
            shared += x[i] == y[j]
    return shared


cdef inline Py_ssize_t shared_by_merging(
    const Member* x, Py_ssize_t a, const OtherMember* y, Py_ssize_t b, Py_ssize_t needed
) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0, shared = 0
    cdef bint behind
    cdef uint64_t last_x, last_y
    while i + BLOCK <= a and j + BLOCK <= b:
        shared += shared_by_blocks(x + i, y + j)
        last_x, last_y = x[i + BLOCK - 1], y[j + BLOCK - 1]
        i, j = i + BLOCK * (last_x <= last_y), j + BLOCK * (last_y <= last_x)
        if shared + min(a - i, b - j) < needed:
            return shared
    while i < a and j < b:
        if x[i] == y[j]:
            i, j, shared = i + 1, j + 1, shared + 1
        else:
            behind = x[i] < y[j]
            i, j = i + behind, j + (1 - behind)
            if shared + min(a - i, b - j) < needed:
                break
    return shared


cdef inline Py_ssize_t shared_by_searching(
    const Member* x, Py_ssize_t a, const OtherMember* y, Py_ssize_t b, Py_ssize_t needed
) noexcept nogil:
    cdef Py_ssize_t i = 0, shared = 0, low, count, half
    while i < a and shared + a - i >= needed:
        low, count = 0, b
        while count > 1:
            half = count >> 1
            low += half if y[low + half] <= x[i] else 0
            count -= half
        shared += y[low] == x[i]
        i += 1
    return shared


cdef inline Py_ssize_t count_shared_of(
    const Member* x, Py_ssize_t a, const OtherMember* y, Py_ssize_t b, Py_ssize_t needed
) noexcept nogil:
    if b > 16 * a:
        return shared_by_searching(x, a, y, b, needed)
    if a > 16 * b:
        return shared_by_searching(y, b, x, a, needed)
    return shared_by_merging(x, a, y, b, needed)


cdef Py_ssize_t count_shared(
    const SetView* x, Span a, const SetView* y, Span b, Py_ssize_t needed
) noexcept nogil:
    """How many members the spans share; or fewer, if that is below `needed`."""
    if y.wide and not x.wide:
        x, a, y, b = y, b, x, a
    cdef const uint32_t* narrow = <const uint32_t*>y.members + b.start
    if not x.wide:
        return count_shared_of(
            <const uint32_t*>x.members + a.start, a.count, narrow, b.count, needed
        )
    cdef const uint64_t* wide = <const uint64_t*>x.members + a.start
    if y.wide:
        return count_shared_of(wide, a.count, <const uint64_t*>y.members + b.start, b.count, needed)
    return count_shared_of(wide, a.count, narrow, b.count, needed)
