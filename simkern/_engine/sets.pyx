"""Sets as the kernels see them, and the jobs that visit each set once."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from simkern._engine.dispatch cimport kernel_table
from simkern._engine.memory cimport ceil_div, clamp
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, count_workers
from simkern._kernels.set_tables cimport members_of_all

import numpy as np

cnp.import_array()

cdef double STEP_NANOSECONDS = 25_000  # so short that a step's members stay in the L2 cache
cdef Py_ssize_t MOST_STEPS_PER_TASK = 64  # so many that workers seldom write to one huge page


cdef const SetKernels* set_kernels() except NULL:
    return <const SetKernels*>kernel_table("sets")


cdef class Sets:
    """Set i is ``members[offsets[i]:offsets[i + 1]]``, in any order and perhaps with repeats.

    Both arrays are contiguous and aligned: offsets int64 and rising from 0, members uint32 or
    uint64. `n_columns` is the width of the matrix that the sets came from, or None.

    With `values`, the arrays are those of a CSR matrix that nobody has read yet, and are its sets
    only if `meets_conditions`. A job that reads them all anyway checks that, which saves a pass.
    """

    def __init__(
        self, cnp.ndarray offsets, cnp.ndarray members, n_columns=None, cnp.ndarray values=None
    ):
        self.offsets, self.members, self.n_columns = offsets, members, n_columns
        self.view = SetView(
            <const int64_t*>cnp.PyArray_DATA(offsets), cnp.PyArray_DATA(members),
            members.itemsize == 8, len(offsets) - 1,
        )
        if values is not None:
            self.values = values
            self.conditions = Conditions(
                cnp.PyArray_BYTES(values), values.itemsize, largest_bits(values.dtype),
                min(n_columns - 1, np.iinfo(f"i{members.itemsize}").max),
            )

    def __len__(self):
        return self.view.n_sets

    @property
    def is_unread(self):
        return self.values is not None

    @property
    def sizes(self):
        return self.offsets[1:] - self.offsets[: self.view.n_sets]


cdef object largest_bits(dtype):
    """Positive finite numbers are those whose bits, as an unsigned integer, are from 1 to this."""
    if dtype.kind == "f":
        return np.finfo(dtype).max.view(f"u{dtype.itemsize}")
    return 255 if dtype.kind == "b" else np.iinfo(dtype).max


cdef bint meets_conditions(
    const SetKernels* kernels, const SetView* sets, const Conditions* conditions, Span rows
) noexcept nogil:
    """Whether columns are in range and values positive, so that not even duplicates sum to 0."""
    cdef Span entries = members_of_all(sets, rows)
    cdef int width = 8 if sets.wide else 4
    return conditions.values == NULL or (
        kernels.within(
            conditions.values + entries.start * conditions.itemsize, entries.count,
            conditions.itemsize, 1, conditions.largest_value,
        )
        and kernels.within(
            <const char*>sets.members + entries.start * width, entries.count,
            width, 0, conditions.last_column,
        )
    )


cdef class SetsJob(Job):
    """Subclasses call `plan` and override `visit`, which gets runs of sets of even cost."""

    cdef int plan(self, Sets sets, double per_set, double per_member, n_threads) except -1:
        """Cut the work up, given roughly the nanoseconds that a set and a member take."""
        self.sets, self.kernels = sets, set_kernels()
        self.cost_per_set = per_set / STEP_NANOSECONDS
        self.cost_per_member = per_member / STEP_NANOSECONDS
        cdef double cost = cost_before(self, sets.view.n_sets)
        cdef Py_ssize_t n_steps = <Py_ssize_t>cost + 1
        self.n_workers = count_workers(n_threads, cost * STEP_NANOSECONDS)
        self.steps_per_task = clamp(n_steps // (16 * self.n_workers), 1, MOST_STEPS_PER_TASK)
        self.n_tasks = ceil_div(n_steps, self.steps_per_task)
        return 0

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil:
        return self.steps_per_task

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t index = task * self.steps_per_task + step
        cdef Py_ssize_t start = first_set_of(self, index), end = first_set_of(self, index + 1)
        return self.visit(worker, Span(start, end - start)) if start < end else OK

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        return OK


cdef inline double cost_before(SetsJob job, Py_ssize_t row) noexcept nogil:
    return row * job.cost_per_set + job.sets.view.offsets[row] * job.cost_per_member


cdef Py_ssize_t first_set_of(SetsJob job, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t low = 0, high = job.sets.view.n_sets, middle
    while low < high:
        middle = (low + high) // 2
        if cost_before(job, middle) < step:
            low = middle + 1
        else:
            high = middle
    return low


cdef class Unpack(Job):
    """Counts the ones of each row of bits or, once `members` is set, lists them."""

    cdef const SetKernels* kernels
    cdef const uint8_t* bits
    cdef Py_ssize_t n_rows, n_bits, rows_per_task
    cdef int64_t* offsets
    cdef char* members
    cdef int itemsize

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.rows_per_task, self.n_rows)
        cdef const uint8_t* bits
        cdef Py_ssize_t row
        for row in range(rows.start, rows.start + rows.count):
            bits = self.bits + row * ceil_div(self.n_bits, 8)
            if self.members:
                self.kernels.list_ones(
                    bits, self.n_bits, self.members + self.offsets[row] * self.itemsize,
                    self.itemsize == 8,
                )
            else:
                self.offsets[row + 1] = self.kernels.count_ones(bits, self.n_bits)
        return OK


def sets_of_bits(packed, Py_ssize_t n_bits, n_threads):
    """The positions of the ones in rows that numpy.packbits laid out."""
    cdef cnp.ndarray bits = np.ascontiguousarray(packed), members
    cdef cnp.ndarray offsets = np.zeros(len(bits) + 1, np.int64)
    cdef Unpack job = Unpack.__new__(Unpack)
    job.kernels = set_kernels()
    job.bits, job.n_rows, job.n_bits = <const uint8_t*>cnp.PyArray_DATA(bits), len(bits), n_bits
    job.offsets = <int64_t*>cnp.PyArray_DATA(offsets)
    job.rows_per_task = ceil_div(1 << 19, n_bits + 64)
    job.n_tasks = ceil_div(job.n_rows, job.rows_per_task)
    job.n_workers = count_workers(n_threads, 0.5 * bits.size)
    job.run()
    np.cumsum(offsets, out=offsets)
    members = np.empty(offsets[job.n_rows], np.uint64 if n_bits > 1LL << 32 else np.uint32)
    job.members, job.itemsize = cnp.PyArray_BYTES(members), members.itemsize
    job.run()
    return Sets(offsets, members, n_bits)
