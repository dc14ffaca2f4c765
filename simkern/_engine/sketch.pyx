"""MinHash signatures, and the keys of their bands."""

cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t

from simkern._engine.memory cimport Arena, round_up
from simkern._engine.sets cimport Sets, SetsJob, meets_conditions
from simkern._engine.tasks cimport OK, REFUTED, Status
from simkern._kernels.hashing cimport splitmix
from simkern._kernels.set_tables cimport SLOT_PADDING, SetView, Sketcher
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

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef uint32_t* out = self.out + rows.start * self.sketcher.n_slots
        # Any member is safe to hash, and hashing first hides the wait for memory.
        self.kernels.sketch(&self.sketcher, &self.sets.view, rows, out)
        if not meets_conditions(self.kernels, &self.sets.view, &self.sets.conditions, rows):
            return REFUTED
        return OK


def write_signatures(Sets sets, uint64_t seed, cnp.ndarray out, n_threads, bint progress):
    """Fill contiguous uint32 rows. Raises `UnmetConditions`."""
    cdef Signatures job = Signatures.__new__(Signatures)
    job.prepare(sets, out.shape[1], seed, n_threads)
    job.out = <uint32_t*>cnp.PyArray_DATA(out)
    job.run(progress)


cdef enum:
    SKETCH_ROWS = 16  # sketched at a time, so that their keys fill a cache line of each band


cdef class BandKeys(Sketching):
    cdef Py_ssize_t n_bands, depth
    cdef char* out
    cdef Py_ssize_t band_stride  # in bytes
    cdef bint wide
    cdef char* scratch
    cdef Py_ssize_t scratch_size

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef Py_ssize_t n_bands = self.n_bands, end = rows.start + rows.count, band, k
        cdef uint64_t* keys = <uint64_t*>(self.scratch + worker * self.scratch_size)
        cdef uint32_t* signatures = <uint32_t*>(keys + SKETCH_ROWS * n_bands)
        cdef const SetView* sets = &self.sets.view
        cdef char* out
        while rows.start < end:
            rows.count = min(end - rows.start, <Py_ssize_t>SKETCH_ROWS)
            self.kernels.sketch(&self.sketcher, sets, rows, signatures)
            if self.sets.conditions.values and not (
                meets_conditions(self.kernels, sets, &self.sets.conditions, rows)
                and self.kernels.rising(sets, rows)
            ):
                return REFUTED
            for k in range(rows.count):
                self.kernels.fold_bands(
                    signatures + k * self.sketcher.n_slots, n_bands, self.depth, keys + k * n_bands
                )
            for band in range(n_bands):
                out = self.out + band * self.band_stride
                for k in range(rows.count):
                    if self.wide:
                        (<uint64_t*>out)[rows.start + k] = keys[k * n_bands + band]
                    else:
                        (<uint32_t*>out)[rows.start + k] = keys[k * n_bands + band] >> 32
            rows.start += rows.count
        return OK


def write_band_keys(
    Sets sets, uint64_t seed, Py_ssize_t depth, cnp.ndarray out, n_threads, bint progress
):
    """Fill `out`, with a contiguous row for each band of `depth` slots and a column for each set.

    Keys have 64 bits. If `out` is uint32 it gets their upper halves, which is enough to find
    candidates among the sets that one machine holds. An unread matrix raises `UnmetConditions`
    unless it is also sorted, as a join needs.
    """
    cdef BandKeys job = BandKeys.__new__(BandKeys)
    job.n_bands, job.depth = out.shape[0], depth
    job.prepare(sets, job.n_bands * depth, seed, n_threads)
    job.out, job.band_stride, job.wide = cnp.PyArray_BYTES(out), out.strides[0], out.itemsize == 8
    job.scratch_size = round_up(SKETCH_ROWS * job.n_bands * (8 + 4 * depth), 128)
    job.scratch = <char*>job.arena.take(job.n_workers * job.scratch_size)
    job.run(progress)
