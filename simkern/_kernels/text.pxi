# The text family: folding ASCII, and finding and hashing the words of folded text. Only
# `fold_ascii` reads the caller's strings, and never beyond the characters that it is asked for.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from simkern._kernels.hashing cimport hash_bytes, little_endian, mix, splitmix
from simkern._kernels.simd cimport *
from simkern._kernels.text_tables cimport TextKernels

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t


cdef enum:
    CODES_PER_PASS = 64
    WORDS_PER_PASS = 256


cdef inline Code fold_pass(const Code* codes, Py_ssize_t n, uint8_t* out) noexcept nogil:
    """Fold as if all were ASCII, in a loop that vectorises. Return the union of their bits."""
    cdef Code union_of_bits = 0
    cdef uint8_t code, lower, letter, digit
    cdef Py_ssize_t k
    for k in range(n):
        union_of_bits |= codes[k]
        code = <uint8_t>codes[k]
        lower = code | 0x20
        letter = lower if <uint8_t>(lower - c"a") < 26 else 0
        digit = code if <uint8_t>(code - c"0") < 10 else 0
        out[k] = letter | digit
    return union_of_bits


cdef inline Py_ssize_t fold_ascii_of(const Code* codes, Py_ssize_t n, uint8_t* out) noexcept nogil:
    cdef Py_ssize_t k = 0
    while n - k > CODES_PER_PASS and fold_pass(codes + k, CODES_PER_PASS, out + k) < 128:
        k += CODES_PER_PASS
    if n - k <= CODES_PER_PASS and fold_pass(codes + k, n - k, out + k) < 128:
        return n
    while codes[k] < 128:
        k += 1
    return k


cdef Py_ssize_t fold_ascii(const void* codes, int width, Py_ssize_t n, uint8_t* out) noexcept nogil:
    """Fold up to the first code that is not ASCII, and return its position. `out` has n bytes."""
    if width == 1:
        return fold_ascii_of(<const uint8_t*>codes, n, out)
    if width == 2:
        return fold_ascii_of(<const uint16_t*>codes, n, out)
    return fold_ascii_of(<const uint32_t*>codes, n, out)


cdef Py_ssize_t find_words(const uint8_t* folded, Py_ssize_t n, int64_t* edges) noexcept nogil:
    """Write each word's start and end, and return the number of words."""
    cdef Py_ssize_t block, part, k, _, n_edges = 0, end
    cdef uint64_t inside, changes, carry = 0
    for block in range(n // 64 + 1):
        inside = 0
        for part in range(16 // LANES):
            inside |= i_nonzero_bytes(
                i_load(folded + 64 * block + 4 * LANES * part)
            ) << 4 * LANES * part
        changes, carry = inside ^ (inside << 1 | carry), inside >> 63
        k, end = n_edges, n_edges + count_bits(changes)
        # Writing too many is cheaper than a loop whose length cannot be predicted.
        while k < end:
            for _ in range(14):
                edges[k] = 64 * block + lowest_bit(changes | 1ULL << 63)
                changes &= changes - 1
                k += 1
        n_edges = end
    return n_edges // 2


cdef uint64_t first_states[9]
cdef uint64_t byte_masks[9]
for n_bytes in range(9):
    first_states[n_bytes], byte_masks[n_bytes] = splitmix(0, n_bytes + 1), 256**n_bytes - 1


cdef void hash_words(
    const uint8_t* folded, const int64_t* edges, Py_ssize_t n, uint64_t* out
) noexcept nogil:
    """`hash_bytes` of each word. The longer ones are set aside, to spare the rest a branch."""
    cdef Py_ssize_t longer[WORDS_PER_PASS]
    cdef Py_ssize_t first = 0, n_longer, k, word, size
    while first < n:
        n_longer = 0
        for word in range(first, min(n, first + WORDS_PER_PASS)):
            size = edges[2 * word + 1] - edges[2 * word]
            longer[n_longer] = word
            n_longer += size > 8
            size = min(size, 8)
            out[word] = first_states[size] ^ (
                little_endian(folded + edges[2 * word]) & byte_masks[size]
            )
        for word in range(first, min(n, first + WORDS_PER_PASS)):
            out[word] = mix(out[word])
        for k in range(n_longer):
            word = longer[k]
            out[word] = hash_bytes(folded + edges[2 * word], edges[2 * word + 1] - edges[2 * word])
        first += WORDS_PER_PASS


cdef TextKernels kernels
kernels.fold_ascii = fold_ascii
kernels.find_words = find_words
kernels.hash_words = hash_words
table = PyCapsule_New(&kernels, NULL, NULL)
