"""Collections of str, bytes and int tokens as sets of 64-bit members.

An integer is its own member. Bytes are hashed, and a string is its UTF-8. Users store
signatures, so the hash can never change: docs/sets.md specifies it.
"""

cimport cython
cimport numpy as cnp
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free

from simkern._engine.memory cimport Buffer, prefetch_line, reserve
from simkern._kernels.hashing cimport hash_bytes

import reprlib

import numpy as np

from simkern._engine.sets import Sets

cnp.import_array()

# Borrowed references, since counting them would write to every token's cache line.
cdef extern from "Python.h":
    Py_ssize_t PySequence_Fast_GET_SIZE(object sequence)
    PyObject** PySequence_Fast_ITEMS(object sequence)
    bint PyUnicode_CheckExact(PyObject* token)
    bint PyUnicode_Check(PyObject* token)
    bint PyUnicode_IS_COMPACT_ASCII(PyObject* text)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject* text)
    int PyUnicode_KIND(PyObject* text)
    void* PyUnicode_DATA(PyObject* text)
    uint32_t PyUnicode_READ(int kind, const void* data, Py_ssize_t index)
    bint PyBytes_Check(PyObject* token)
    char* PyBytes_AS_STRING(PyObject* token)
    Py_ssize_t PyBytes_GET_SIZE(PyObject* token)
    bint PyLong_Check(PyObject* token)
    long long PyLong_AsLongLongAndOverflow(PyObject* number, int* overflow)
    unsigned long long PyLong_AsUnsignedLongLong(PyObject* number) except? -1

cdef enum:
    LOOKAHEAD = 16  # tokens lie all over the heap, and waiting for them is most of the cost
    ROWS_AHEAD = 3
    LEAST_FORESEEN = 5  # tokens in a row; for fewer, looking ahead can cost more than it saves


cdef class TokenReader:
    """Reads an iterable of collections once, a batch at a time. Errors call it `name`."""

    cdef object collections
    cdef list listed  # the same, if they are in a list and so can be foreseen
    cdef str name
    cdef Py_ssize_t row
    cdef Buffer utf8

    def __init__(self, collections, str name):
        self.collections, self.name = iter(collections), name
        self.listed = collections if type(collections) is list else None

    def __dealloc__(self):
        free(self.utf8.data)

    def read(self, Py_ssize_t size):
        """The next collections, until their number and their tokens' add up to `size`."""
        cdef cnp.ndarray offsets = np.zeros(1024, np.int64), members = np.empty(8192, np.uint64)
        cdef Py_ssize_t n_sets = 0, n_members = 0, n
        for collection in self.collections:
            tokens = self.as_sequence(collection)
            n = PySequence_Fast_GET_SIZE(tokens)
            if LEAST_FORESEEN <= n <= LOOKAHEAD and self.listed is not None:
                self.foresee(self.row + ROWS_AHEAD)
            if n_members + n > members.shape[0]:
                members = grown(members, n_members, max(n_members + n, min(16 * n_members, size)))
            if n_sets + 1 == offsets.shape[0]:
                offsets = grown(offsets, n_sets + 1, 4 * n_sets)
            with cython.critical_section(tokens):  # without a GIL, this keeps the tokens alive
                self.hash_all(tokens, n, <uint64_t*>cnp.PyArray_DATA(members) + n_members)
            n_members += n
            n_sets += 1
            self.row += 1
            (<int64_t*>cnp.PyArray_DATA(offsets))[n_sets] = n_members
            if n_sets + n_members >= size:
                break
        return Sets(offsets[: n_sets + 1], members[:n_members])

    cdef void foresee(self, Py_ssize_t row) noexcept:
        """Fetch the tokens of a later collection, if it is too short to hide the wait itself."""
        cdef Py_ssize_t k, n
        with cython.critical_section(self.listed):
            tokens = self.listed[row] if row < len(self.listed) else None
        if type(tokens) is list or type(tokens) is tuple:
            with cython.critical_section(tokens):
                n = PySequence_Fast_GET_SIZE(tokens)
                for k in range(n if n <= LOOKAHEAD else 0):
                    prefetch_line(PySequence_Fast_ITEMS(tokens)[k])
                    prefetch_line(<char*>PySequence_Fast_ITEMS(tokens)[k] + 56)

    cdef object as_sequence(self, collection):
        if type(collection) is list or type(collection) is tuple:
            return collection
        if isinstance(collection, (str, bytes, bytearray)):
            raise TypeError(
                f"row {self.row} of {self.name} is the string {reprlib.repr(collection)}, not a "
                "collection of tokens; split it, or use simkern.text.shingles"
            )
        if isinstance(collection, cnp.ndarray):
            collection = collection.tolist()
        try:
            tokens = iter(collection)
        except TypeError:
            raise TypeError(
                f"row {self.row} of {self.name} is {reprlib.repr(collection)}, not a collection "
                "of tokens; for a single set, pass a list that holds it"
            ) from None
        return list(tokens)

    cdef int hash_all(self, tokens, Py_ssize_t n, uint64_t* out) except -1:
        cdef PyObject** items = self.items_of(tokens, n)
        cdef PyObject* token
        cdef Py_ssize_t k
        for k in range(min(n, <Py_ssize_t>LOOKAHEAD)):
            prefetch_line(items[k])
        for k in range(n):
            if k + LOOKAHEAD < n:
                prefetch_line(items[k + LOOKAHEAD])
                prefetch_line(<char*>items[k + LOOKAHEAD] + 56)
            token = items[k]
            if PyUnicode_CheckExact(token) and PyUnicode_IS_COMPACT_ASCII(token):
                out[k] = hash_bytes(<uint8_t*>PyUnicode_DATA(token), PyUnicode_GET_LENGTH(token))
            elif PyLong_Check(token):
                out[k] = self.integer_bits(token)
            elif PyBytes_Check(token):
                out[k] = hash_bytes(<uint8_t*>PyBytes_AS_STRING(token), PyBytes_GET_SIZE(token))
            elif PyUnicode_Check(token):
                out[k] = self.hash_as_utf8(token)
            else:
                number = self.as_int(<object>token)
                out[k] = self.integer_bits(<PyObject*>number)
                items = self.items_of(tokens, n)  # __index__ can run any code
        return 0

    cdef PyObject** items_of(self, tokens, Py_ssize_t n) except? NULL:
        """Valid until Python code runs, in which another thread may get its turn."""
        if PySequence_Fast_GET_SIZE(tokens) != n:
            raise RuntimeError(f"row {self.row} of {self.name} changed while being read")
        return PySequence_Fast_ITEMS(tokens)

    cdef object as_int(self, token):
        try:
            return PyNumber_Index(token)
        except TypeError:
            raise TypeError(
                f"tokens must be str, bytes or int, but row {self.row} of {self.name} "
                f"has {reprlib.repr(token)}"
            ) from None

    cdef uint64_t integer_bits(self, PyObject* number) except? 0:
        cdef int overflow
        cdef uint64_t bits = PyLong_AsLongLongAndOverflow(number, &overflow)
        if not overflow:
            return bits
        try:
            return PyLong_AsUnsignedLongLong(number)
        except OverflowError:
            raise ValueError(
                f"row {self.row} of {self.name} has an integer that does not fit in 64 bits"
            ) from None

    cdef uint64_t hash_as_utf8(self, PyObject* text) except? 0:
        # Python's own encoder would leave a copy attached to each string, or allocate one.
        cdef Py_ssize_t k, n = 0, length = PyUnicode_GET_LENGTH(text)
        cdef int kind = PyUnicode_KIND(text), n_more
        cdef const void* characters = PyUnicode_DATA(text)
        cdef uint32_t code
        if not reserve(&self.utf8, 8 + 4 * length):
            raise MemoryError
        cdef uint8_t* out = <uint8_t*>self.utf8.data + 8
        for k in range(length):
            code = PyUnicode_READ(kind, characters, k)
            n_more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            out[n] = (0xff80 >> n_more | code >> 6 * n_more) if n_more else code
            n += 1
            while n_more:
                n_more -= 1
                out[n] = 0x80 | (code >> 6 * n_more & 0x3f)
                n += 1
        return hash_bytes(out, n)


cdef cnp.ndarray grown(cnp.ndarray array, Py_ssize_t n_kept, Py_ssize_t size):
    larger = np.empty(size, array.dtype)
    larger[:n_kept] = array[:n_kept]
    return larger
