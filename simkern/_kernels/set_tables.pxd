# What the engine and the sets family agree on.

from libc.math cimport ceil, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from simkern._kernels.tables cimport Span


# Set i is members[offsets[i]:offsets[i + 1]].
cdef struct SetView:
    const int64_t* offsets
    const void* members
    bint wide  # whether members are uint64 rather than uint32
    Py_ssize_t n_sets


ctypedef fused Member:
    uint32_t
    uint64_t


cdef inline Span members_of(const SetView* sets, Py_ssize_t row) noexcept nogil:
    return Span(sets.offsets[row], sets.offsets[row + 1] - sets.offsets[row])


cdef inline Span members_of_all(const SetView* sets, Span rows) noexcept nogil:
    cdef int64_t start = sets.offsets[rows.start]
    return Span(start, sets.offsets[rows.start + rows.count] - start)


cdef enum:
    SLOT_PADDING = 16  # the most 32-bit lanes in any vector


# The hash functions that a seed stands for.
cdef struct Sketcher:
    uint64_t key
    Py_ssize_t n_slots
    const uint32_t* multipliers  # one a slot, readable for SLOT_PADDING more


cdef enum SetMetric:
    JACCARD_INDEX
    SET_COSINE
    CONTAINMENT  # of the left set in the right


cdef struct Measure:
    SetMetric metric
    double threshold
    double relaxed  # a little lower, so that rounding never makes a filter drop a pair


cdef inline bint may_reach(
    const Measure* measure, double shared, double a, double b
) noexcept nogil:
    """Whether sets of a and b members could be a pair if they had `shared` in common."""
    if measure.metric == JACCARD_INDEX:
        return shared >= measure.relaxed * (a + b - shared)
    if measure.metric == SET_COSINE:
        return shared * shared >= measure.relaxed * measure.relaxed * a * b
    return shared >= measure.relaxed * a


cdef inline Py_ssize_t least_shared(const Measure* measure, double a, double b) noexcept nogil:
    """Sets of a and b members that are a pair have at least this many in common."""
    cdef double scale = a
    if measure.metric == JACCARD_INDEX:
        scale = (a + b) / (1 + measure.relaxed)
    elif measure.metric == SET_COSINE:
        scale = sqrt(a * b)
    return max(<Py_ssize_t>ceil(measure.relaxed * scale), 1)


cdef enum:
    BITMAP_WORDS = 8


# Each member flips one bit, so two sets differ in at least as many members as their bitmaps do
# in bits (Sandes, Teodoro and Melo's bitmap filter).
cdef struct Bitmap:
    uint64_t words[BITMAP_WORDS]


cdef struct SetKernels:
    bint (*within)(const void*, Py_ssize_t n, int itemsize, uint64_t, uint64_t) noexcept nogil
    Py_ssize_t (*count_ones)(const uint8_t* bits, Py_ssize_t n_bits) noexcept nogil
    void (*list_ones)(const uint8_t* bits, Py_ssize_t n_bits, void* out, bint wide) noexcept nogil
    void (*sketch)(const Sketcher*, const SetView*, Span rows, uint32_t* out) noexcept nogil
    void (*fold_bands)(
        const uint32_t* signature, Py_ssize_t n_bands, Py_ssize_t depth, uint64_t* keys
    ) noexcept nogil
    bint (*rising)(const SetView*, Span rows) noexcept nogil
    void (*hash_members)(const SetView*, Span members, uint64_t* out) noexcept nogil
    uint64_t (*sum_hashes)(const SetView*, Span members) noexcept nogil
    Py_ssize_t (*screen)(
        const Measure*, const Bitmap* x, int32_t x_size, const Bitmap* y, const int32_t* y_sizes,
        int32_t* candidates, Py_ssize_t n,
    ) noexcept nogil
    Py_ssize_t (*count_shared)(
        const SetView* x, Span a, const SetView* y, Span b, Py_ssize_t needed
    ) noexcept nogil
