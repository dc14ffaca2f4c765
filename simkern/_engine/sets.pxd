from libc.stdint cimport uint64_t

from simkern._engine.tasks cimport Job, Status
from simkern._kernels.set_tables cimport SetKernels, SetView
from simkern._kernels.tables cimport Span


# What must hold before the stored columns of a CSR matrix can be taken for its members.
cdef struct Conditions:
    const char* values  # NULL if there is nothing to check
    int itemsize
    uint64_t largest_value  # as bits
    uint64_t last_column


cdef class Sets:
    cdef SetView view
    cdef Conditions conditions
    cdef object values
    cdef readonly object offsets
    cdef readonly object members
    cdef readonly object n_columns


cdef class SetsJob(Job):
    cdef Sets sets
    cdef const SetKernels* kernels
    cdef double cost_per_set
    cdef double cost_per_member
    cdef Py_ssize_t steps_per_task

    cdef int plan(self, Sets sets, double per_set, double per_member, n_threads) except -1
    cdef Status visit(self, int worker, Span rows) noexcept nogil


cdef const SetKernels* set_kernels() except NULL
cdef bint meets_conditions(
    const SetKernels* kernels, const SetView* sets, const Conditions* conditions, Span rows
) noexcept nogil
