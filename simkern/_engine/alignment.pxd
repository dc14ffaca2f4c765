# Grows a seed into a passage by aligning words outwards from it.
#
# An edit is a changed, inserted or dropped word, and an aligned word pays for one. From an edge of
# the passage, a wavefront (Ukkonen's furthest-reaching paths) tries one edit, then two, and so on,
# until some path has paid for them all. The edge moves there, and the search starts anew.

from libc.stdint cimport int32_t, int64_t, uint32_t


cdef enum:
    # The edits in a row that an edge looks past: more, the more words are already aligned.
    LEAST_PATIENCE = 4
    MOST_PATIENCE = 16
    MOST_EDITS = 2 * MOST_PATIENCE


# Positions of words. The ends are exclusive.
cdef struct Passage:
    int32_t start
    int32_t end
    int32_t source_start
    int32_t source_end
    int32_t n_aligned
    int32_t n_edits


# The words beyond one edge of a passage, in the text and in the source.
cdef struct Beyond:
    const uint32_t* text
    const uint32_t* source
    Py_ssize_t n_text
    Py_ssize_t n_source


cdef struct Advance:
    Py_ssize_t in_text
    Py_ssize_t in_source
    Py_ssize_t n_aligned
    Py_ssize_t n_edits


cdef inline Py_ssize_t slide(
    Beyond words, Py_ssize_t direction, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """The number of equal words from word i of the text and word j of the source on."""
    cdef Py_ssize_t n = 0, most = min(words.n_text - i, words.n_source - j)
    while n < most and words.text[direction * (i + n)] == words.source[direction * (j + n)]:
        n += 1
    return n


cdef inline Advance bridge(Beyond words, Py_ssize_t direction, Py_ssize_t patience) noexcept nogil:
    """The path with the fewest edits that pays for them, or no advance."""
    # A path on diagonal k has passed i words of the text and i + k of the source. It is stored as
    # i << 32 | its aligned words, so that the greater of two is the better.
    cdef int64_t storage[2 * MOST_EDITS + 3]
    cdef int64_t* paths = storage + MOST_EDITS + 1
    cdef int64_t word = 1LL << 32, none = -(1LL << 62), below, path
    cdef Py_ssize_t n_edits, k, i, run, low = 0, high = 0, most_aligned = 0
    cdef Advance best = Advance(0, 0, 0, 0)
    paths[0] = 0
    for n_edits in range(1, MOST_EDITS + 1):
        paths[low - 1] = paths[high + 1] = below = none
        low, high = max(-n_edits, -words.n_text), min(n_edits, words.n_source)
        paths[high + 1] = none
        for k in range(low, high + 1):
            path = max(below, max(paths[k], paths[k + 1]) + word)
            below, i = paths[k], path >> 32
            if <size_t>i >= <size_t>min(words.n_text, words.n_source - k):
                path = none
            elif words.text[direction * i] == words.source[direction * (i + k)]:
                run = slide(words, direction, i, i + k)
                path += run * (word + 1)
                if <int32_t>path > most_aligned:
                    most_aligned = <int32_t>path
                    best = Advance(i + run, i + run + k, most_aligned, n_edits)
            paths[k] = path
        if most_aligned >= n_edits:
            return best
        if n_edits - most_aligned >= patience:
            break
    return Advance(0, 0, 0, 0)


cdef inline Py_ssize_t patience_after(Py_ssize_t n_aligned) noexcept nogil:
    return max(LEAST_PATIENCE, min(n_aligned // 2, MOST_PATIENCE))


cdef inline void move_edge(
    Passage* passage, Beyond* words, Py_ssize_t direction, Advance advance
) noexcept nogil:
    words.text += direction * advance.in_text
    words.source += direction * advance.in_source
    words.n_text -= advance.in_text
    words.n_source -= advance.in_source
    passage.n_aligned += advance.n_aligned
    passage.n_edits += advance.n_edits


cdef inline Py_ssize_t extend(Passage* passage, Beyond* words, Py_ssize_t direction) noexcept nogil:
    """Move one edge as far as pays, and return the patience that did not suffice to go on."""
    cdef Advance advance
    while words.n_text and words.n_source:
        advance = bridge(words[0], direction, patience_after(passage.n_aligned))
        if not advance.n_aligned:
            return patience_after(passage.n_aligned)
        move_edge(passage, words, direction, advance)
    return MOST_PATIENCE


cdef inline Passage grow(
    const uint32_t* text, const uint32_t* source, Py_ssize_t i, Py_ssize_t j, Passage limits
) noexcept nogil:
    """The passage in which position i of the text lies against position j of the source."""
    cdef Passage passage = Passage(0, 0, 0, 0, 0, 0)
    cdef Beyond after = Beyond(text + i, source + j, limits.end - i, limits.source_end - j)
    cdef Beyond before = Beyond(
        text + i - 1, source + j - 1, i - limits.start, j - limits.source_start
    )
    cdef Py_ssize_t run = slide(after, 1, 0, 0), spent_after = 0, spent_before = 0
    move_edge(&passage, &after, 1, Advance(run, run, run, 0))
    run = slide(before, -1, 0, 0)
    move_edge(&passage, &before, -1, Advance(run, run, run, 0))
    while spent_after < patience_after(passage.n_aligned):
        spent_after = extend(&passage, &after, 1)
        if spent_before < patience_after(passage.n_aligned):
            spent_before = extend(&passage, &before, -1)
    passage.start, passage.end = limits.start + before.n_text, limits.end - after.n_text
    passage.source_start = limits.source_start + before.n_source
    passage.source_end = limits.source_end - after.n_source
    return passage
