"""Turning similar pairs into groups, each led by its earliest member.

`leaders` is a contiguous int64 array in which a row that leads a group points to itself, and any
other to an earlier row of its group.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t

import numpy as np

cnp.import_array()


cdef inline int64_t* data_of(cnp.ndarray array) noexcept:
    return <int64_t*>cnp.PyArray_DATA(array)


def follow_earliest(cnp.ndarray leaders, cnp.ndarray earlier, cnp.ndarray later):
    """Let each row follow the first leader that it is paired with; flag the pairs that did it.

    Pairs are in order of their earlier row, whose own fate is therefore settled.
    """
    cdef cnp.ndarray used = np.zeros(len(earlier), bool)
    cdef int64_t* leader = data_of(leaders)
    cdef int64_t first, second
    cdef Py_ssize_t k
    for k in range(len(earlier)):
        first, second = data_of(earlier)[k], data_of(later)[k]
        if leader[first] == first and leader[second] == second:
            leader[second] = first
            cnp.PyArray_BYTES(used)[k] = True
    return used


cdef inline int64_t root_of(int64_t* leader, int64_t row) noexcept:
    while leader[row] != row:
        leader[row] = leader[leader[row]]
        row = leader[row]
    return row


def unite(cnp.ndarray leaders, cnp.ndarray left, cnp.ndarray right):
    """Merge the groups of each pair."""
    cdef int64_t* leader = data_of(leaders)
    cdef int64_t first, second
    cdef Py_ssize_t k
    for k in range(len(left)):
        first, second = root_of(leader, data_of(left)[k]), root_of(leader, data_of(right)[k])
        leader[max(first, second)] = min(first, second)


def roots(cnp.ndarray leaders, cnp.ndarray rows):
    """The leader of each row's group."""
    cdef cnp.ndarray found = np.empty(len(rows), np.int64)
    cdef Py_ssize_t k
    for k in range(len(rows)):
        data_of(found)[k] = root_of(data_of(leaders), data_of(rows)[k])
    return found
