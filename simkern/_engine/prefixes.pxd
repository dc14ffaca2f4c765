from libc.math cimport INFINITY, ceil
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from simkern._engine.memory cimport Arena
from simkern._engine.sets cimport Sets
from simkern._kernels.set_tables cimport (
    CONTAINMENT, JACCARD_INDEX, SET_COSINE, Bitmap, Measure, least_shared
)


# Whom a set is to be paired with. That decides how long its prefix must be.
cdef enum Role:
    LEFT  # with any set on its right
    RIGHT  # with any set on its left
    SMALLER  # with any set at least as large, under a symmetric metric


cdef class Frequencies:
    cdef Arena arena
    cdef uint16_t* counts
    cdef int shift


cdef class Prefixes:
    cdef Arena arena
    cdef Py_ssize_t n_sets
    cdef Py_ssize_t largest  # size
    cdef int32_t* first_rank  # of the sets of at least each size, up to largest + 1
    # By rank, which orders the sets by size:
    cdef int32_t* rows
    cdef int32_t* sizes
    cdef Bitmap* bitmaps
    cdef int64_t* starts  # in `keys`
    cdef uint64_t* keys


cdef Prefixes prefixes_of(Sets sets, Frequencies frequencies, Measure measure, Role role, n_threads)


cdef inline Py_ssize_t smallest_partner(const Measure* measure, double size) noexcept nogil:
    """The smallest set that can be on the right of one of this size: one of its subsets."""
    cdef double share = measure.relaxed * (measure.relaxed if measure.metric == SET_COSINE else 1)
    return max(<Py_ssize_t>ceil(share * size), 1)


cdef inline double largest_partner(
    const Measure* measure, Role role, double size, double shared
) noexcept nogil:
    """The largest set that can pair with one of this size if they share at most `shared`."""
    if measure.metric == JACCARD_INDEX:
        return shared / measure.relaxed + shared - size
    if measure.metric == SET_COSINE:
        return shared * shared / (measure.relaxed * measure.relaxed * size)
    return INFINITY if role == LEFT else shared / measure.relaxed


cdef inline Py_ssize_t prefix_length(
    const Measure* measure, Role role, Py_ssize_t size
) noexcept nogil:
    """So many members that, without one of them, too few are left to share with a partner."""
    if role == SMALLER:
        return size - least_shared(measure, size, size) + 1
    if role == RIGHT and measure.metric == CONTAINMENT:
        return size
    return size - smallest_partner(measure, size) + 1
