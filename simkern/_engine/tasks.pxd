from libc.stdint cimport int64_t


cdef enum Status:
    OK
    OUT_OF_MEMORY
    REFUTED  # what was presumed of input that has not been checked


cdef struct Cursor:
    Py_ssize_t task
    Py_ssize_t step
    Py_ssize_t n_steps
    Py_ssize_t n_done
    char padding[96]  # keeps the cursors of two workers off one cache line


cdef class Job:
    cdef Py_ssize_t n_tasks
    cdef int n_workers
    cdef int64_t next_task
    cdef Cursor* cursors
    cdef Status status

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil
    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil
    cdef int run(self, bint progress=*) except -1


cpdef int count_workers(object n_threads, double nanoseconds) except -1
