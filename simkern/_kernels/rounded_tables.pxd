# What the engine and the rounded family agree on.

from libc.stdint cimport uint16_t, uint32_t

from simkern._kernels.tables cimport Span


cdef enum:
    MAX_ROUNDED_PANEL = 256  # rows; a multiple of every instruction set's
    ROUNDED_BATCH = 16  # `pick` stops after the panel in which it has found this many
    MOST_ROUNDED_PICKS = ROUNDED_BATCH + MAX_ROUNDED_PANEL


# One column of a query, and what a block of Y holds of it.
cdef struct RoundedColumn:
    const uint16_t* codes  # these two are readable for a cache line beyond `count`
    const uint16_t* rows
    uint32_t count
    uint16_t x


cdef struct RoundedQuery:
    const RoundedColumn* dense
    Py_ssize_t n_dense
    const RoundedColumn* sparse
    Py_ssize_t n_sparse
    RoundedColumn head_start  # a 16-bit code for each row in order, or no codes
    RoundedColumn ceiling  # a dense column that makes up for all the others, or no codes
    Py_ssize_t n_rows  # in the block


# A query's sums with those panels of a block in which any reached the bar.
cdef struct Panels:
    uint16_t* sums  # room for the block, in whole panels
    uint16_t* peaks  # for a quarter of that
    uint16_t* starts  # each panel's first row
    Py_ssize_t count


cdef struct RoundedPick:
    uint16_t row
    uint16_t sum


cdef struct RoundedKernels:
    Py_ssize_t panel_rows
    void (*add)(const RoundedQuery*, uint16_t* zeros, int bar, Panels*) noexcept nogil
    int (*reach)(const Panels*, Py_ssize_t rank) noexcept nogil
    Py_ssize_t (*pick)(const Panels*, int bar, Span* rest, RoundedPick*) noexcept nogil
