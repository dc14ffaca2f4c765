"""MinHash signatures, and the keys of their bands."""

cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t

from simkern._engine.memory cimport Arena
from simkern._engine.sets cimport Sets, SetsJob, meets_conditions
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.hashing cimport splitmix
from simkern._kernels.set_tables cimport SLOT_PADDING, Sketcher
from simkern._kernels.tables cimport Span

cnp.import_array()


cdef class Sketching(SetsJob):
    cdef Arena arena
    cdef Sketcher sketcher

    cdef int prepare(self, Sets sets, Py_ssize_t n_slots, uint64_t seed, n_threads) except -1:
        cdef Py_ssize_t slot
        self.arena = Arena()
        cdef uint32_t* multipliers = <uint32_t*>self.arena.zeros(4 * (n_slots + SLOT_PADDING))
        for slot in range(n_slots):
            multipliers[slot] = splitmix(seed, slot + 2) >> 32 | 1
        self.sketcher = Sketcher(splitmix(seed, 1), n_slots, multipliers)
        return self.plan(sets, 10 + 0.7 * n_slots, 0.5 + 0.004 * n_slots, n_threads)


cdef class Signatures(Sketching):
    cdef uint32_t* out
    cdef bint refuted

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef uint32_t* out = self.out + rows.start * self.sketcher.n_slots
        if not self.refuted:
            # Any member is safe to hash, and hashing first hides the wait for memory.
            self.kernels.sketch(&self.sketcher, &self.sets.view, rows, out)
            if not meets_conditions(self.kernels, &self.sets.view, &self.sets.conditions, rows):
                self.refuted = True
        return OK


def write_signatures(Sets sets, uint64_t seed, cnp.ndarray out, n_threads, bint progress):
    """Fill contiguous uint32 rows. Return False if `sets` did not meet their conditions."""
    cdef Signatures job = Signatures.__new__(Signatures)
    job.prepare(sets, out.shape[1], seed, n_threads)
    job.out = <uint32_t*>cnp.PyArray_DATA(out)
    job.run(progress)
    return not job.refuted
