"""Finds the dense rows that are repeated many times, as zeros that stand for missing data are.

No bound tells copies apart, so each would be scored; yet only the first few can be neighbours.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport Arena
from simkern._engine.sample cimport spread_index
from simkern._kernels.hashing cimport mix
from simkern._kernels.tables cimport NOT_EQUAL, PRODUCT, FloatKernels, Span, Terms

import numpy as np

cnp.import_array()

cdef enum:
    SAMPLE_ROWS = 1024
    N_SLOTS = 4 * SAMPLE_ROWS


# The first row of the sample with some fingerprint.
cdef struct Original:
    uint64_t fingerprint
    Py_ssize_t position
    bint is_taken
    Py_ssize_t n_met


cdef inline Original* slot_of(Original* originals, uint64_t fingerprint) noexcept:
    """The fingerprint's slot or, if it has none, an empty one."""
    cdef size_t slot = fingerprint % N_SLOTS
    while originals[slot].is_taken and originals[slot].fingerprint != fingerprint:
        slot = (slot + 1) % N_SLOTS
    return &originals[slot]


cdef class Reader:
    cdef Rows rows
    cdef Arena arena
    cdef const FloatKernels* kernels
    cdef double* factors
    cdef double* row
    cdef double* other

    def __init__(self, Rows rows):
        cdef Py_ssize_t k, width = rows.view.n_columns
        self.rows, self.arena, self.kernels = rows, Arena(), float_kernels(False)
        self.factors = <double*>self.arena.take(3 * width * sizeof(double))
        self.row, self.other = self.factors + width, self.factors + 2 * width
        for k in range(width):
            self.factors[k] = mix(k + 1) * 2.0**-80

    cdef void load(self, Py_ssize_t position, double* out) noexcept:
        cdef Span columns = Span(0, self.rows.view.n_columns)
        self.kernels.gather(&self.rows.view, Span(position, 1), columns, out, 0)

    cdef uint64_t fingerprint(self, Py_ssize_t position) noexcept:
        cdef Terms products = Terms(PRODUCT, 1, NULL)
        cdef uint64_t bits
        self.load(position, self.row)
        cdef double total = self.kernels.reduce(
            &products, self.row, self.factors, self.rows.view.n_columns, False
        )
        memcpy(&bits, &total, 8)
        return mix(bits)

    cdef bint last_equals(self, Py_ssize_t position) noexcept:
        """By value, since multiplying by zero leaves zeros of both signs."""
        cdef Terms differences = Terms(NOT_EQUAL, 0, NULL)
        self.load(position, self.other)
        return not self.kernels.reduce(
            &differences, self.row, self.other, self.rows.view.n_columns, False
        )


cdef Rows flag_first_copies(Rows rows, Py_ssize_t n_kept):
    """One row of flags, which serves any query: false for copies after the first `n_kept`, as far
    as a sample has shown them. None if it shows none. Rows are compared as float64."""
    cdef Reader reader = Reader(rows)
    cdef Original* originals = <Original*>reader.arena.zeros(N_SLOTS * sizeof(Original))
    cdef Py_ssize_t i, position, n = rows.view.n_rows, n_repeats = 0
    cdef Py_ssize_t n_sampled = min(n, <Py_ssize_t>SAMPLE_ROWS)
    cdef Original* original
    cdef uint64_t fingerprint
    for i in range(n_sampled):
        position = spread_index(i, n_sampled, n)
        fingerprint = reader.fingerprint(position)
        original = slot_of(originals, fingerprint)
        n_repeats += original.is_taken
        if not original.is_taken:
            original[0] = Original(fingerprint, position, True, 0)
    if n_repeats < 4:
        return None

    cdef cnp.ndarray flags = np.ones(n, bool)
    for position in range(n):
        fingerprint = reader.fingerprint(position)
        original = slot_of(originals, fingerprint)
        if original.is_taken and reader.last_equals(original.position):
            original.n_met += 1
            cnp.PyArray_BYTES(flags)[position] = original.n_met <= n_kept
        PyErr_CheckSignals()
    cdef Rows shared = Rows.dense(flags.reshape(1, n))
    shared.view.row_stride = 0
    return shared
