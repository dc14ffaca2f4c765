from libc.stdint cimport int32_t, uint8_t

from simkern._engine.memory cimport Buffer
from simkern._kernels.text_tables cimport TextKernels


# The characters of a str, which someone else keeps alive.
cdef struct Text:
    const void* codes
    Py_ssize_t length
    int width  # of a character, in bytes


# One worker's folded texts, end to end. It starts zeroed.
cdef struct Folder:
    Buffer folded
    Py_ssize_t n_bytes
    bint keeps_origins
    Buffer origins  # int32: for each byte, where in its text the cluster that made it starts
    void* cache


cdef bint fold_text(Folder* folder, const TextKernels* kernels, Text text) noexcept nogil
cdef void free_folder(Folder* folder) noexcept nogil


cdef inline int32_t end_in_text(const Folder* folder, Py_ssize_t end) noexcept nogil:
    """Where in its text the cluster ends that made the byte before `end`."""
    cdef const int32_t* origins = <const int32_t*>folder.origins.data
    cdef int32_t last = origins[end - 1]
    while origins[end] == last:
        end += 1
    return origins[end]


cdef inline uint8_t* folded_bytes(const Folder* folder) noexcept nogil:
    return <uint8_t*>folder.folded.data
