from libc.string cimport memcpy

from simkern._engine.sorting cimport Sort
from simkern._kernels.set_tables cimport Member


cdef inline Py_ssize_t copy_sorted(
    const Member* members, Py_ssize_t n, Member* out, Sort sort
) noexcept nogil:
    """Copy the distinct members in rising order, and return how many they are."""
    cdef Py_ssize_t k, n_distinct = min(n, 1)
    cdef Member previous, member
    if n:
        memcpy(out, members, n * sizeof(Member))
        sort(out, n, NULL)
        previous = out[0]
        for k in range(1, n):
            member = out[n_distinct] = out[k]
            n_distinct += member != previous
            previous = member
    return n_distinct
