from libc.stdint cimport int64_t

from simkern._engine.memory cimport Arena
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport Terms


cdef enum:
    MOST_LEVELS = 16


# Level 0 holds the rows, level 1 a box around each FAN_OUT rows, and so on, up to one node.
# A node is FAN_OUT consecutive items, column after column.
cdef struct Level:
    Py_ssize_t n_items
    double* lows
    double* highs  # NULL for rows
    int64_t* positions  # in Y: of a row, or of the earliest row in a box


cdef class Tree:
    cdef Arena arena
    cdef Py_ssize_t n_columns
    cdef int n_levels
    cdef Level levels[MOST_LEVELS]


cdef Tree build_tree(Rows points, Terms terms, n_threads)
