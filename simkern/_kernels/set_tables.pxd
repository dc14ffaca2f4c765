# What the engine and the sets family agree on.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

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


cdef struct SetKernels:
    bint (*within)(const void*, Py_ssize_t n, int itemsize, uint64_t, uint64_t) noexcept nogil
    Py_ssize_t (*count_ones)(const uint8_t* bits, Py_ssize_t n_bits) noexcept nogil
    void (*list_ones)(const uint8_t* bits, Py_ssize_t n_bits, void* out, bint wide) noexcept nogil
    void (*sketch)(const Sketcher*, const SetView*, Span rows, uint32_t* out) noexcept nogil
