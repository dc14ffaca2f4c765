# What the engine and the text family agree on.
#
# Folded text is UTF-8 in which a zero byte stands for whatever lies between words.

from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef enum:
    TEXT_PADDING = 64  # the zeros that must follow folded text, and the spare room after edges


cdef struct TextKernels:
    Py_ssize_t (*fold_ascii)(const void* codes, int width, Py_ssize_t n, uint8_t*) noexcept nogil
    Py_ssize_t (*find_words)(const uint8_t* folded, Py_ssize_t n, int64_t* edges) noexcept nogil
    void (*hash_words)(const uint8_t*, const int64_t* edges, Py_ssize_t n, uint64_t*) noexcept nogil
