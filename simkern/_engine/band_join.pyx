"""The LSH join: sets are candidates if they have the same key in some band.

Each band is a chained hash table in three flat arrays, all of 32-bit numbers with a row per
band: ``keys[band, set]``; ``heads[band, bucket]``, the last set put in a bucket; and
``links[band, set]``, the one put there before it. A chain ends with -1. Empty sets stay out.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from simkern._engine.memory cimport ceil_div, prefetch_line, reserve
from simkern._engine.rows cimport span_of
from simkern._engine.set_probe cimport (
    Probe, Prober, add_if_new, forget_seen, make_room, measure_of
)
from simkern._engine.sets cimport Sets
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.set_tables cimport members_of
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()

cdef enum:
    SETS_PER_STEP = 1 << 15
    SETS_PER_PASS = 2048
    LOOKAHEAD = 24


cdef struct Chain:
    int32_t band
    int32_t row  # the next to look at


cdef struct Bands:
    int32_t* numbers
    Py_ssize_t n_columns


cdef Bands bands_of(cnp.ndarray array) noexcept:
    """`array` must be C-contiguous."""
    return Bands(<int32_t*>cnp.PyArray_DATA(array), array.shape[1])


cdef inline int32_t* band_of(Bands bands, Py_ssize_t band) noexcept nogil:
    return bands.numbers + band * bands.n_columns


cdef inline Py_ssize_t bucket_of(uint32_t key, uint64_t n_buckets) noexcept nogil:
    return key * n_buckets >> 32


cdef class Linking(Job):
    """Puts sets in the table. A task is a band."""

    cdef Sets sets
    cdef Bands keys, links, heads
    cdef Py_ssize_t n_sets

    cdef int prepare(self, Sets sets, cnp.ndarray keys, cnp.ndarray links, n_threads) except -1:
        self.sets, self.n_sets = sets, len(sets)
        self.keys, self.links, self.n_tasks = bands_of(keys), bands_of(links), len(keys)
        self.n_workers = min(
            count_workers(n_threads, 4.0 * self.n_tasks * self.n_sets), self.n_tasks
        )
        return 0

    cdef Py_ssize_t n_steps(self, Py_ssize_t band) noexcept nogil:
        return ceil_div(self.n_sets, SETS_PER_STEP)

    cdef Status step(self, int worker, Py_ssize_t band, Py_ssize_t step) noexcept nogil:
        self.link(band, step, band_of(self.heads, band))
        return OK

    cdef void link(self, Py_ssize_t band, Py_ssize_t step, int32_t* heads) noexcept nogil:
        cdef Span part = span_of(step, SETS_PER_STEP, self.n_sets)
        cdef Py_ssize_t start = part.start, end = start + part.count, row, bucket
        cdef Py_ssize_t n_buckets = self.heads.n_columns
        cdef const int32_t* keys = band_of(self.keys, band)
        cdef int32_t* links = band_of(self.links, band)
        for row in range(start, end):
            prefetch_line(heads + bucket_of(keys[min(row + LOOKAHEAD, end - 1)], n_buckets))
            if members_of(&self.sets.view, row).count:
                bucket = bucket_of(keys[row], n_buckets)
                links[row], heads[bucket] = heads[bucket], row
            else:
                links[row] = -1


cdef class BandTable:
    """A table of `sets`, given their `keys`: 12 bytes for each set and band, keys included."""

    cdef readonly Sets sets
    cdef readonly object keys
    cdef object links, heads

    def __init__(self, Sets sets, keys, n_threads):
        self.sets, self.keys = sets, np.ascontiguousarray(keys)
        self.links = np.empty(keys.shape, np.int32)
        self.heads = np.full((len(keys), max(1, len(sets))), -1, np.int32)
        cdef Linking job = Linking.__new__(Linking)
        job.prepare(sets, self.keys, self.links, n_threads)
        job.heads = bands_of(self.heads)
        job.run()

    def probe(self, Sets x, x_keys, str metric, double threshold):
        """A probe that looks up the sets x."""
        return BandProbe(x, x_keys, self.sets, self.keys, self.links, self.heads, metric, threshold)


cdef class SelfLinking(Linking):
    """Links each set to the last one before it with the same key. Heads are only scratch."""

    cdef char* flags  # NULL, or to be set for the sets at both ends of each link

    cdef Py_ssize_t n_steps(self, Py_ssize_t band) noexcept nogil:
        return 2 * ceil_div(self.n_sets, SETS_PER_STEP)

    cdef Status step(self, int worker, Py_ssize_t band, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t n_steps = self.n_steps(band)
        if step == 0:
            memset(band_of(self.heads, worker), 0xff, 4 * self.heads.n_columns)
        if 2 * step < n_steps:
            self.link(band, step, band_of(self.heads, worker))
        else:
            self.skip_other_keys(band, span_of(n_steps - 1 - step, SETS_PER_STEP, self.n_sets))
        return OK

    cdef void skip_other_keys(self, Py_ssize_t band, Span rows) noexcept nogil:
        # Done now, while the band is in the cache; and backwards, so that chains are still whole.
        cdef int32_t linked[SETS_PER_PASS]
        cdef const int32_t* keys = band_of(self.keys, band)
        cdef int32_t* links = band_of(self.links, band)
        cdef Py_ssize_t end = rows.start + rows.count, start, row, n, k
        cdef int32_t earlier
        while end > rows.start:
            start, n = max(rows.start, end - SETS_PER_PASS), 0
            for row in range(end - 1, start - 1, -1):
                linked[n] = row
                n += links[row] >= 0
            for k in range(n):
                prefetch_line(keys + links[linked[min(k + LOOKAHEAD, n - 1)]])
                prefetch_line(links + links[linked[min(k + LOOKAHEAD, n - 1)]])
                row = linked[k]
                earlier = links[row]
                while earlier >= 0 and keys[earlier] != keys[row]:
                    earlier = links[earlier]
                links[row] = earlier
                if self.flags and earlier >= 0:
                    self.flags[row] = self.flags[earlier] = True
            end = start


cdef class BandProbe(Probe):
    """Joins x with the sets y in a table. `self_probe` makes one with `x` None."""

    cdef tuple arrays
    cdef Py_ssize_t n_bands
    cdef Bands x_keys, keys, links, heads

    def __init__(self, Sets x, x_keys, Sets y, keys, links, heads, str metric, double threshold):
        self.prepare(x, y, measure_of(metric, threshold), len(y if x is None else x))
        self.arrays, self.n_bands = (x_keys, keys, links, heads), len(keys)
        self.x_keys, self.keys = bands_of(x_keys), bands_of(keys)
        self.links, self.heads = bands_of(links), bands_of(heads)

    cdef bint gather(self, Prober* prober, Py_ssize_t row) noexcept nogil:
        # All the chains advance together, so that their cache misses overlap.
        cdef Py_ssize_t n_chains = 0, n_left, band, n = 0, k
        cdef int32_t key, other
        if members_of(&self.x.view, row).count == 0:
            return True
        if not reserve(&prober.scratch, self.n_bands * sizeof(Chain)):
            return False
        cdef Chain* chains = <Chain*>prober.scratch.data
        for band in range(self.n_bands):
            if self.self_join:
                other = band_of(self.links, band)[row]
            else:
                key = band_of(self.x_keys, band)[row]
                other = band_of(self.heads, band)[bucket_of(key, self.heads.n_columns)]
            chains[n_chains] = Chain(band, other)
            n_chains += other >= 0

        while n_chains:
            if not make_room(prober, n_chains):
                return False
            prober.cost += 6 * n_chains
            n_left = 0
            for k in range(n_chains):
                band, other = chains[k].band, chains[k].row
                key = band_of(self.x_keys, band)[row]
                n = add_if_new(
                    <int32_t*>prober.candidates.data, n, prober.seen, other,
                    self.self_join or band_of(self.keys, band)[other] == key,
                )
                chains[n_left] = Chain(band, band_of(self.links, band)[other])
                n_left += chains[n_left].row >= 0
            prober.n_candidates, n_chains = n, n_left
        prober.left = row
        forget_seen(prober)
        return True


cdef cnp.ndarray self_links(Sets sets, keys, char* flags, n_threads):
    cdef SelfLinking job = SelfLinking.__new__(SelfLinking)
    links = np.empty(keys.shape, np.int32)
    job.prepare(sets, keys, links, n_threads)
    heads = np.empty((job.n_workers, min(2 * len(sets), 0x7fffffff)), np.int32)
    job.heads, job.flags = bands_of(heads), flags
    job.run()
    return links


def self_probe(Sets sets, keys, str metric, double threshold, n_threads):
    """A probe that joins sets with themselves, given their keys."""
    links = self_links(sets, keys, NULL, n_threads)
    return BandProbe(None, keys, sets, keys, links, links, metric, threshold)


def have_candidates(offsets, keys, n_threads):
    """Flags the sets that share a key with another. Their members need not be at hand."""
    cdef cnp.ndarray flags = np.zeros(keys.shape[1], bool)
    self_links(Sets(offsets, np.empty(0, np.uint32)), keys, cnp.PyArray_BYTES(flags), n_threads)
    return flags
