"""Finds the quotations in a text.

Languages disagree on which way a mark faces (“a”, „a“, ”a”, «a», »a«) and straight marks face
neither way, so the characters on either side have a say. Each family of marks has at most one open
quotation. It is given up at the next opening mark, at the end of its paragraph, or when too long.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.unicode cimport PyUnicode_GET_LENGTH, PyUnicode_Substring
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from simkern._kernels.hashing cimport hash_bytes

import reprlib

import numpy as np

from simkern._engine.sets import Sets
from simkern._engine.terms import Vocabulary

cnp.import_array()

cdef extern from "Python.h":
    int PyUnicode_KIND(object text)
    void* PyUnicode_DATA(object text)
    bint Py_UNICODE_ISALNUM(uint32_t code)
    bint Py_UNICODE_ISALPHA(uint32_t code)
    bint Py_UNICODE_ISSPACE(uint32_t code)

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t


cdef enum:
    LONGEST = 1000  # characters
    BATCH = 2048  # quotations
    N_FAMILIES = 7
    # A mark's entry in the table is its family, counted from 1, and these.
    FAMILY = 7
    OPENS = 8  # as a rule
    CLOSES = 16
    MIRRORED = 32  # a quotation that it opens ends with a mark that, as a rule, opens
    NEWLINE = 64
    SINGLE = 2  # the family that holds the apostrophe

cdef enum Facing:
    NEITHER, FORWARD, BACKWARD


cdef uint8_t marks[0x10000]
marks[ord("\n")] = marks[ord("\u2029")] = NEWLINE
for family, (opening, closing, straight) in enumerate([
    ("“„‟", "”", "\"＂"), ("‘‚", "’", "'"), ("«", "»", ""), ("‹", "›", ""), ("「｢", "」｣", ""),
    ("『", "』", ""), ("〝", "〞〟", ""),
], 1):
    for mark in opening + closing + straight:
        marks[ord(mark)] = (
            family | OPENS * (mark in opening) | CLOSES * (mark in closing)
            | MIRRORED * (mark in "„‚»›")
        )


cdef inline Facing facing(Py_UCS4 before, Py_UCS4 after) noexcept:
    if Py_UNICODE_ISSPACE(after) or after in ".,;:!?)]":
        return NEITHER if Py_UNICODE_ISSPACE(before) else BACKWARD
    if Py_UNICODE_ISSPACE(before) or (before in "([{:" and Py_UNICODE_ISALNUM(after)):
        return FORWARD
    return NEITHER


cdef object trimmed(object text, const Code* codes, Py_ssize_t start, Py_ssize_t end):
    """A quotation on one line, without the punctuation that belongs to the sentence around it."""
    cdef Py_ssize_t k
    cdef bint is_irregular = False
    while start < end and Py_UNICODE_ISSPACE(codes[start]):
        start += 1
    while start < end and (
        Py_UNICODE_ISSPACE(codes[end - 1]) or <Py_UCS4>codes[end - 1] in ",.;:，。"
    ):
        end -= 1
    for k in range(start, end - 1):
        is_irregular |= (codes[k] < c" ") | ((codes[k] == c" ") & (codes[k + 1] == c" "))
    quotation = PyUnicode_Substring(text, start, end)
    return " ".join(quotation.split()) if is_irregular else quotation


cdef int scan(object text, const Code* codes, list found) except -1:
    cdef Py_ssize_t starts[N_FAMILIES + 1]  # of the open quotations; 0 for none
    cdef Py_ssize_t n = PyUnicode_GET_LENGTH(text), k, start, family
    cdef uint32_t before, after
    cdef uint8_t mark
    cdef bint can_open, can_close
    cdef Facing faces
    memset(starts, 0, sizeof(starts))
    for k in range(n):
        mark = marks[min(codes[k], 0xffff)]
        if not mark:
            continue
        before, after = codes[k - 1] if k else c" ", codes[k + 1] if k + 1 < n else c" "
        if mark == NEWLINE:
            if Py_UNICODE_ISSPACE(after) or codes[k] != c"\n":  # an empty line, or an indent
                memset(starts, 0, sizeof(starts))
            continue
        family, faces = mark & FAMILY, facing(before, after)
        start = starts[family] if k - starts[family] <= LONGEST else 0
        can_open = faces == FORWARD or mark & OPENS or (faces == NEITHER and not mark & CLOSES)
        can_close = start and faces != FORWARD and (
            faces == BACKWARD or not mark & OPENS or marks[codes[start - 1]] & MIRRORED
        )
        if family == SINGLE:  # not in don't, the '90s or the workers' union
            if Py_UNICODE_ISALNUM(before) and Py_UNICODE_ISALNUM(after) and after < 0x2e80:
                continue
            can_open = mark & OPENS or (
                not mark & CLOSES and not Py_UNICODE_ISALNUM(before) and Py_UNICODE_ISALPHA(after)
            )
        if can_close:
            found.append(trimmed(text, codes, start, k))
            starts[family] = 0
        elif can_open:
            starts[family] = k + 1
    return 0


cdef object number_batch(list found, vocabulary, list distinct):
    """Each quotation's position in `distinct`, which gains the new ones; `found` is emptied.

    A dict would wait for memory at each look-up, where the vocabulary looks ahead.
    """
    cdef cnp.ndarray hashes = np.empty(len(found), np.uint64), numbers
    cdef Py_ssize_t k, width
    for k, quotation in enumerate(found):
        width = PyUnicode_KIND(quotation)
        (<uint64_t*>cnp.PyArray_DATA(hashes))[k] = width + hash_bytes(
            <const uint8_t*>PyUnicode_DATA(quotation), width * PyUnicode_GET_LENGTH(quotation)
        )
    numbers = vocabulary.count(Sets(np.arange(len(found) + 1, dtype=np.int64), hashes), True, 1)[1]
    for k, quotation in enumerate(found):
        if (<const int32_t*>cnp.PyArray_DATA(numbers))[k] == len(distinct):
            distinct.append(quotation)
    found.clear()
    return numbers


def find_quotations(texts, bint progress):
    """Return the distinct quotations, each mention's number among them, and each text's count."""
    cdef list distinct = [], mentions = [], counts = [], found = []
    cdef Py_ssize_t n_before
    vocabulary = Vocabulary()
    if progress:
        from tqdm.auto import tqdm

        texts = tqdm(texts, unit=" texts")
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(
                f"texts must all be strings, but position {len(counts)} holds {reprlib.repr(text)}"
            )
        n_before = len(found)
        if PyUnicode_KIND(text) == 1:
            scan(text, <const uint8_t*>PyUnicode_DATA(text), found)
        elif PyUnicode_KIND(text) == 2:
            scan(text, <const uint16_t*>PyUnicode_DATA(text), found)
        else:
            scan(text, <const uint32_t*>PyUnicode_DATA(text), found)
        counts.append(len(found) - n_before)
        if len(found) >= BATCH:
            mentions.append(number_batch(found, vocabulary, distinct))
        PyErr_CheckSignals()
    mentions.append(number_batch(found, vocabulary, distinct))
    return distinct, np.concatenate(mentions, dtype=np.int64), counts
