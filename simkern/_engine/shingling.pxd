# The hash of a run of words or characters. Users store shingles and their signatures, so it can
# never change: docs/text.md specifies it.

from libc.stdint cimport uint64_t

from simkern._kernels.hashing cimport mix


cdef inline Py_ssize_t hash_shingles(
    const uint64_t* units, Py_ssize_t n, Py_ssize_t size, uint64_t* out
) noexcept nogil:
    """Hash each run of `size` units, or all n if they are fewer, and return the number of runs.

    `out` may be `units`.
    """
    cdef uint64_t base = 0x9e3779b97f4a7c15ULL, state = 0, power = 1, leaving
    cdef Py_ssize_t k
    if n == 0:
        return 0
    size = min(size, n)
    for k in range(size):
        state, power = state * base + units[k], power * base
    for k in range(n - size):
        leaving = units[k]
        out[k] = mix(state)
        state = state * base + (units[k + size] - leaving * power)
    out[n - size] = mix(state)
    return n - size + 1
