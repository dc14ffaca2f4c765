# The exact similarity of two sets whose members strictly rise.

from libc.math cimport ceil, sqrt
from libc.stdint cimport uint32_t, uint64_t

from simkern._kernels.set_tables cimport (
    JACCARD_INDEX, SET_COSINE, Measure, Member, SetView, members_of
)
from simkern._kernels.tables cimport Span


cdef inline Py_ssize_t least_shared(const Measure* measure, double a, double b) noexcept nogil:
    """Sets of a and b members that are a pair have at least this many in common."""
    cdef double scale = a
    if measure.metric == JACCARD_INDEX:
        scale = (a + b) / (1 + measure.relaxed)
    elif measure.metric == SET_COSINE:
        scale = sqrt(a * b)
    return max(<Py_ssize_t>ceil(measure.relaxed * scale), 1)


cdef inline Py_ssize_t shared_by_merging(
    const Member* x, Py_ssize_t a, const Member* y, Py_ssize_t b, Py_ssize_t needed
) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0, shared = 0
    cdef bint behind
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
    const Member* x, Py_ssize_t a, const Member* y, Py_ssize_t b, Py_ssize_t needed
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


cdef inline Py_ssize_t count_shared(
    const Member* members_a, Span a, const Member* members_b, Span b, Py_ssize_t needed
) noexcept nogil:
    """The number of members in common; or less, if that is below `needed`."""
    cdef const Member* x = members_a + a.start
    cdef const Member* y = members_b + b.start
    if b.count > 16 * a.count:
        return shared_by_searching(x, a.count, y, b.count, needed)
    if a.count > 16 * b.count:
        return shared_by_searching(y, b.count, x, a.count, needed)
    return shared_by_merging(x, a.count, y, b.count, needed)


cdef inline double similarity_of(
    const Measure* measure, const SetView* x, Py_ssize_t left, const SetView* y, Py_ssize_t right
) noexcept nogil:
    """Exact if it reaches the threshold. The members of x and y must have one type."""
    cdef Span a = members_of(x, left), b = members_of(y, right)
    cdef Py_ssize_t needed = least_shared(measure, a.count, b.count)
    cdef double shared
    if min(a.count, b.count) < needed:
        return 0
    if x.wide:
        shared = count_shared(<const uint64_t*>x.members, a, <const uint64_t*>y.members, b, needed)
    else:
        shared = count_shared(<const uint32_t*>x.members, a, <const uint32_t*>y.members, b, needed)
    if measure.metric == JACCARD_INDEX:
        return shared / (a.count + b.count - shared)
    if measure.metric == SET_COSINE:
        return shared / sqrt(<double>a.count * b.count)
    return shared / a.count
