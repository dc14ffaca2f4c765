"""Normalises and case-folds text into UTF-8 with zero bytes between its words.

All knowledge of Unicode is Python's. Normalisation never reaches across the start of a *cluster*,
a character with the marks that follow it, so a text is folded cluster by cluster. A worker takes
the GIL to ask about one that it has not met, and remembers the answer: in a table that all share
if one character folds to one, else in a cache of its own.
"""

from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memset

from simkern._engine.memory cimport reserve
from simkern._kernels.hashing cimport mix
from simkern._kernels.text_tables cimport TEXT_PADDING

from unicodedata import category, name, normalize

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t


# A folded character is its code, with its role above that, and in the table its flags too.
cdef enum:
    CODE = (1 << 21) - 1
    SEPARATOR = 0
    LETTER = 1 << 21  # or digit
    ALONE = 2 << 21  # a word by itself
    MARK = 3 << 21  # continues a word, but starts none
    ROLE = 3 << 21
    KNOWN = 1 << 23
    ATTACHES = 1 << 24  # belongs to the cluster before it
    EXPANDS = 1 << 25

cdef enum:
    # Sorting marks takes quadratic time, so like Unicode's stream-safe format we cut long runs.
    LONGEST_CLUSTER = 32
    LONGEST_FOLDED = 18 * LONGEST_CLUSTER  # Unicode promises that NFKC expands no more
    CACHED_LENGTH = 7
    CACHE_SIZE = 1 << 13


cdef struct Cached:
    uint32_t cluster[CACHED_LENGTH + 1]  # its length, its codes, then zeros
    uint32_t folded[CACHED_LENGTH + 1]  # its length, then its characters


# The beginnings of the names of characters in scripts that are written without spaces.
UNSPACED = (
    "CJK ", "IDEOGRAPHIC ", "HIRAGANA ", "KATAKANA", "BOPOMOFO ", "YI ", "THAI ", "LAO ", "KHMER ",
    "MYANMAR ", "TAI ", "NEW TAI ", "BALINESE ", "JAVANESE ",
)

# An entry is written whole, and alike by any thread. Pages that are never touched cost nothing.
cdef uint32_t characters[0x110000]


cdef str fold(str cluster):
    # Case folding can leave a string unnormalised.
    return normalize("NFKC", normalize("NFKC", cluster).casefold())


cdef uint32_t with_role(str character) except? 0:
    kind = category(character)[0]
    if kind not in "LMN":
        return SEPARATOR
    role = MARK if kind == "M" else ALONE if name(character, "").startswith(UNSPACED) else LETTER
    return role | ord(character)


cdef uint32_t describe(str character) except 0:
    folded, first = fold(character), normalize("NFKD", character)[0]
    cdef uint32_t entry = KNOWN | (with_role(folded) if len(folded) == 1 else EXPANDS)
    # Besides marks, Hangul's vowels and finals and one Kirat Rai vowel compose with what precedes.
    if category(first)[0] == "M" or 0x1160 <= ord(first) <= 0x11ff or ord(first) == 0x16d67:
        entry |= ATTACHES
    return entry


cdef uint32_t learn_character(uint32_t code) noexcept with gil:
    try:
        characters[code] = describe(chr(code))
    except MemoryError:
        return 0
    return characters[code]


cdef bint learn_cluster(const uint32_t* cluster, uint32_t* folded) noexcept with gil:
    cdef Py_ssize_t k
    try:
        text = fold("".join([chr(cluster[1 + k]) for k in range(cluster[0])]))
        folded[0] = len(text)
        for k in range(len(text)):
            folded[1 + k] = with_role(text[k])
    except MemoryError:
        return False
    return True


cdef inline uint32_t look_up(uint32_t code) noexcept nogil:
    """The character's entry, or 0 if memory ran out."""
    cdef uint32_t entry = characters[code]
    return entry if entry else learn_character(code)


cdef const uint32_t* fold_cluster(
    Folder* folder, const Code* codes, Py_ssize_t n, uint32_t* scratch
) noexcept nogil:
    """The folded characters, after their number; or NULL if memory ran out."""
    cdef uint32_t cluster[LONGEST_CLUSTER + 1]
    cdef uint64_t key = 0
    cdef Py_ssize_t k
    if not folder.cache:
        folder.cache = calloc(CACHE_SIZE, sizeof(Cached))
        if not folder.cache:
            return NULL
    memset(cluster, 0, 4 * (CACHED_LENGTH + 1))
    cluster[0] = n
    for k in range(n):
        cluster[1 + k], key = codes[k], key * 0x200003 + codes[k]
    cdef Cached* pair = <Cached*>folder.cache + 2 * (mix(key) % (CACHE_SIZE // 2))
    for k in range(2):
        if memcmp(pair[k].cluster, cluster, 4 * (CACHED_LENGTH + 1)) == 0:
            return pair[k].folded
    if not learn_cluster(cluster, scratch):
        return NULL
    if max(cluster[0], scratch[0]) <= CACHED_LENGTH:
        pair[1] = pair[0]
        for k in range(CACHED_LENGTH + 1):
            pair.cluster[k], pair.folded[k] = cluster[k], scratch[min(k, scratch[0])]
    return scratch


cdef inline uint8_t* put(uint8_t* out, uint32_t character, uint32_t* last_role) noexcept nogil:
    """Write at most five bytes, and return their end."""
    cdef uint32_t role = character & ROLE, code = character & CODE, two_bytes
    if role == MARK:
        if last_role[0] == SEPARATOR:
            code = 0
    else:
        out[0] = 0
        out += (role == ALONE) | (last_role[0] == ALONE)
        last_role[0] = role
    if code < 0x800:  # without a branch between letters and the spaces among them
        two_bytes = (code + 0x780) >> 11
        out[0], out[1] = code >> 6 * two_bytes | 0xc0 * two_bytes, 0x80 | (code & 0x3f)
        return out + 1 + two_bytes
    if code < 0x10000:
        out[0] = 0xe0 | code >> 12
    else:
        out[0], out[1] = 0xf0 | code >> 18, 0x80 | (code >> 12 & 0x3f)
        out += 1
    out[1], out[2] = 0x80 | (code >> 6 & 0x3f), 0x80 | (code & 0x3f)
    return out + 3


cdef inline bint make_room(Folder* folder, Py_ssize_t at, Py_ssize_t n_more) noexcept nogil:
    cdef Py_ssize_t n_bytes = at + 5 * n_more + 1 + TEXT_PADDING
    return reserve(&folder.folded, n_bytes) and (
        not folder.keeps_origins or reserve(&folder.origins, 4 * n_bytes)
    )


cdef bint fold_codes(
    Folder* folder, const TextKernels* kernels, const Code* codes, Py_ssize_t n
) noexcept nogil:
    cdef uint32_t scratch[LONGEST_FOLDED + 1]
    cdef const uint32_t* folded
    cdef Py_ssize_t k = 0, at = folder.n_bytes, size, end, j
    cdef uint32_t entry, last_role = SEPARATOR
    cdef bint keeps_origins = folder.keeps_origins
    if not make_room(folder, at, n):
        return False
    cdef uint8_t* out = folded_bytes(folder)
    cdef int32_t* origins = <int32_t*>folder.origins.data
    while k < n:
        if k + 3 < n and last_role != ALONE and (
            codes[k] | codes[k + 1] | codes[k + 2] | codes[k + 3]
        ) < 128:
            size = kernels.fold_ascii(codes + k, sizeof(Code), n - k, out + at)
            size -= k + size < n  # a mark may follow the last
            for j in range(size if keeps_origins else 0):
                origins[at + j] = k + j
            k, at = k + size, at + size
            last_role = LETTER if out[at - 1] else SEPARATOR
            continue

        entry, size = look_up(codes[k]), 1
        while k + size < n and look_up(codes[k + size]) & ATTACHES and size < LONGEST_CLUSTER:
            size += 1
        if size == 1 and entry & (KNOWN | EXPANDS) == KNOWN:
            end = put(out + at, entry, &last_role) - out
        else:
            folded = fold_cluster(folder, codes + k, size, scratch)
            if not (folded and make_room(folder, at, folded[0] + n - k)):
                return False
            out, origins, end = folded_bytes(folder), <int32_t*>folder.origins.data, at
            for j in range(folded[0]):
                end = put(out + end, folded[1 + j], &last_role) - out
        for j in range(at, end if keeps_origins else at):
            origins[j] = k
        k, at = k + size, end
    memset(out + at, 0, 1 + TEXT_PADDING)
    if keeps_origins:
        origins[at] = n
    folder.n_bytes = at + 1
    return True


cdef bint fold_text(Folder* folder, const TextKernels* kernels, Text text) noexcept nogil:
    """Append a text and a zero byte, and pad that. Return False if memory ran out."""
    if text.width == 1:
        return fold_codes(folder, kernels, <const uint8_t*>text.codes, text.length)
    if text.width == 2:
        return fold_codes(folder, kernels, <const uint16_t*>text.codes, text.length)
    return fold_codes(folder, kernels, <const uint32_t*>text.codes, text.length)


cdef void free_folder(Folder* folder) noexcept nogil:
    free(folder.folded.data)
    free(folder.origins.data)
    free(folder.cache)
