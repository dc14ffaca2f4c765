"""The rarest few members of each set, for the exact join.

Put the members of all sets in one order. If two sets must share s members to be a pair, the
first that they share is followed by at least s - 1 others in both, so it lies in a *prefix* of
each. Any order is correct; rare members first is fast. So a member's *key*, by which it is
ordered, is a rough count from a sample of the sets, then 48 bits of its hash. Members that get
the same key only add candidates.
"""

cimport numpy as cnp
from libc.string cimport memcpy, memset

from simkern._engine.memory cimport round_up
from simkern._engine.sets cimport SetsJob
from simkern._engine.sorting cimport Sort, numpy_sort
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.hashing cimport splitmix
from simkern._kernels.set_tables cimport BITMAP_WORDS, members_of
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()

cdef enum:
    HASH_BITS = 48
    COUNTING_PIECE = 1024


cdef class Counting(SetsJob):
    """Runs on one thread, so that the counts are the same every time."""

    cdef Frequencies frequencies
    cdef double share  # of the sets that are counted

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef uint64_t hashes[COUNTING_PIECE]
        cdef uint16_t* count
        cdef Py_ssize_t row, n, k
        cdef Span members
        for row in range(rows.start, rows.start + rows.count):
            if splitmix(0, row) >> 32 >= self.share * (1LL << 32):
                continue
            members = members_of(&self.sets.view, row)
            while members.count:
                n = min(members.count, <Py_ssize_t>COUNTING_PIECE)
                self.kernels.hash_members(&self.sets.view, Span(members.start, n), hashes)
                for k in range(n):
                    count = self.frequencies.counts + (hashes[k] >> self.frequencies.shift)
                    count[0] += count[0] != 0xffff
                members = Span(members.start + n, members.count - n)
        return OK


cdef class Frequencies:
    """How often members occur in a sample of the sets, in counters that several share."""

    def __init__(self, Sets sets):
        n_members = len(sets.members) + 1
        # Enough to tell rare members from middling ones, but so few that counters seldom fill.
        share = min(1, max(1 / 16.0, 2.0**16 / n_members), 2.0**24 / n_members)
        share = min(share, 2.0**19 / (len(sets) + 1))
        n_distinct = min(share * n_members, 8 * (sets.n_columns or n_members))
        cdef int n_bits = int(n_distinct + 1).bit_length()
        self.arena = Arena()
        self.counts, self.shift = <uint16_t*>self.arena.zeros(2LL << n_bits), 64 - n_bits

        cdef Counting job = Counting.__new__(Counting)
        job.frequencies, job.share = self, share
        job.plan(sets, 2, 2 * share, 1)
        job.run()


cdef class Prefixes:
    """For each set, in order of size: its row, size, bitmap, and the keys of its prefix."""


cdef class Choosing(SetsJob):
    cdef Prefixes prefixes
    cdef Frequencies frequencies
    cdef const int32_t* ranks
    cdef Sort sort
    cdef uint64_t* scratch
    cdef Py_ssize_t scratch_size

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef uint64_t* keys = self.scratch + worker * self.scratch_size
        cdef const uint16_t* counts = self.frequencies.counts
        cdef const int64_t* starts = self.prefixes.starts
        cdef int shift = self.frequencies.shift
        cdef Py_ssize_t row, rank, k
        cdef uint64_t bits, hash_mask = (1ULL << HASH_BITS) - 1
        cdef Span members
        cdef Bitmap bitmap
        for row in range(rows.start, rows.start + rows.count):
            members, rank = members_of(&self.sets.view, row), self.ranks[row]
            self.kernels.hash_members(&self.sets.view, members, keys)
            memset(&bitmap, 0, sizeof(Bitmap))
            for k in range(members.count):
                bits = keys[k]
                bitmap.words[bits >> 6 & BITMAP_WORDS - 1] ^= 1ULL << (bits & 63)
                keys[k] = <uint64_t>counts[bits >> shift] << HASH_BITS | bits & hash_mask
            self.sort(keys, members.count, NULL)
            self.prefixes.bitmaps[rank] = bitmap
            memcpy(self.prefixes.keys + starts[rank], keys, 8 * (starts[rank + 1] - starts[rank]))
        return OK


cdef int32_t* rank_by_size(Prefixes prefixes, Sets sets) except NULL:
    """Fill in the ranking by a counting sort, and return each row's rank."""
    cdef Py_ssize_t n = len(sets), row, size, n_bytes
    prefixes.n_sets, prefixes.largest = n, sets.sizes.max(initial=0)
    n_bytes = 4 * (prefixes.largest + 2)
    cdef int32_t* first_rank = <int32_t*>prefixes.arena.zeros(n_bytes)
    for row in range(n):
        first_rank[members_of(&sets.view, row).count + 1] += 1
    for size in range(prefixes.largest + 1):
        first_rank[size + 1] += first_rank[size]
    prefixes.first_rank = first_rank

    cdef int32_t* next_rank = <int32_t*>memcpy(prefixes.arena.take(n_bytes), first_rank, n_bytes)
    cdef int32_t* ranks = <int32_t*>prefixes.arena.take(4 * n)
    prefixes.rows = <int32_t*>prefixes.arena.take(4 * n)
    prefixes.sizes = <int32_t*>prefixes.arena.take(4 * n)
    for row in range(n):
        size = members_of(&sets.view, row).count
        ranks[row] = next_rank[size]
        prefixes.rows[ranks[row]], prefixes.sizes[ranks[row]] = row, size
        next_rank[size] += 1
    return ranks


cdef Prefixes prefixes_of(
    Sets sets, Frequencies frequencies, Measure measure, Role role, n_threads
):
    cdef Prefixes prefixes = Prefixes.__new__(Prefixes)
    cdef Choosing job = Choosing.__new__(Choosing)
    cdef Arena arena = Arena(), scratch = Arena()
    cdef Py_ssize_t n = len(sets), rank, length = 0
    prefixes.arena = arena
    job.ranks = rank_by_size(prefixes, sets)
    prefixes.starts = <int64_t*>arena.take(8 * (n + 1))
    prefixes.starts[0] = 0
    for rank in range(n):
        if rank == 0 or prefixes.sizes[rank] != prefixes.sizes[rank - 1]:
            length = prefix_length(&measure, role, prefixes.sizes[rank])
        prefixes.starts[rank + 1] = prefixes.starts[rank] + length
    prefixes.keys = <uint64_t*>arena.take(8 * prefixes.starts[n])
    prefixes.bitmaps = <Bitmap*>arena.take(n * sizeof(Bitmap))

    job.prefixes, job.frequencies, job.sort = prefixes, frequencies, numpy_sort(np.dtype(np.uint64))
    job.plan(sets, 40, 5, n_threads)
    job.scratch_size = round_up(prefixes.largest + 1, 16)
    job.scratch = <uint64_t*>scratch.take(8 * job.n_workers * job.scratch_size)
    job.run()
    return prefixes
