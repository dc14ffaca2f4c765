"""The exact join: sets are candidates if their prefixes share a key.

Three filters thin them, each of which can only drop sets that are no pair. *Length*: postings
are in order of size, so only a range of each is read. *Position*: a key shared late in a prefix
leaves few members to share, which narrows that range further; so a member that every set has
costs nothing unless it can make a pair. *Bitmaps* then bound the overlap itself.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from simkern._engine.memory cimport Arena, ceil_div, clamp, prefetch_line, reserve
from simkern._engine.prefixes cimport (
    LEFT, RIGHT, SMALLER, Frequencies, Prefixes, Role, largest_partner, prefix_length, prefixes_of,
    smallest_partner,
)
from simkern._engine.rows cimport span_of
from simkern._engine.set_probe cimport (
    Probe, Prober, add_if_new, forget_seen, make_room, measure_of
)
from simkern._engine.sets cimport Sets
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.set_tables cimport CONTAINMENT, Measure
from simkern._kernels.tables cimport Span

cdef enum:
    STAGE = 256  # postings whose buckets are fetched together
    RANKS_PER_STEP = 1024
    MOST_SHARDS = 8  # each reads every key, so more would gain little
    LOOKAHEAD = 16
    SHORT_LIST = 8  # postings that are quicker to read than to search


cdef struct Posting:
    int32_t rank
    uint16_t tag  # more bits of the key, since a bucket holds several keys
    uint16_t reach  # the largest partner for which this can be the first shared key; saturates


cdef inline uint32_t bucket_of(uint64_t key, uint64_t n_buckets) noexcept nogil:
    return (key & 0xffffffffULL) * n_buckets >> 32


cdef inline uint16_t tag_of(uint64_t key) noexcept nogil:
    return <uint16_t>(key >> 32)


cdef class PrefixIndex:
    """The prefixes of y as postings. With `self_join`, it serves only to join y with itself."""

    cdef Sets y
    cdef Frequencies frequencies
    cdef Measure measure
    cdef Role role
    cdef Prefixes prefixes
    cdef Arena arena
    cdef Py_ssize_t n_buckets
    cdef int64_t* starts  # of each bucket's postings, which are in order of rank
    cdef Posting* postings

    def __init__(
        self, Sets y, Frequencies frequencies, str metric, double threshold, bint self_join,
        n_threads,
    ):
        self.y, self.frequencies, self.measure = y, frequencies, measure_of(metric, threshold)
        # In a symmetric self-join the larger set of a pair finds the smaller.
        self.role = SMALLER if self_join and self.measure.metric != CONTAINMENT else RIGHT
        self.prefixes = prefixes_of(y, frequencies, self.measure, RIGHT, n_threads)

        cdef Py_ssize_t n_postings = 0, size, bucket
        cdef const int32_t* first_rank = self.prefixes.first_rank
        for size in range(self.prefixes.largest + 1):
            if first_rank[size + 1] > first_rank[size]:
                n_postings += (first_rank[size + 1] - first_rank[size]) * prefix_length(
                    &self.measure, self.role, size
                )
        self.arena = Arena()
        self.n_buckets = clamp(n_postings // 2, 1, 0x7fffffff)
        self.starts = <int64_t*>self.arena.zeros(8 * (self.n_buckets + 2))

        # A counting sort. Counts go two places up, so that placing leaves each start in its own.
        cdef Indexing job = Indexing.__new__(Indexing)
        job.index, job.cursors_of_buckets = self, self.starts + 2
        job.n_workers = count_workers(n_threads, 5.0 * n_postings)
        job.n_tasks = min(job.n_workers, <int>MOST_SHARDS)
        job.run()
        for bucket in range(self.n_buckets):
            self.starts[bucket + 2] += self.starts[bucket + 1]
        self.postings = <Posting*>self.arena.take(n_postings * sizeof(Posting))
        job.cursors_of_buckets = self.starts + 1
        job.run()


cdef class Indexing(Job):
    """Counts postings or, once there is room for them, places them. A task owns some buckets."""

    cdef PrefixIndex index
    cdef int64_t* cursors_of_buckets

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil:
        return ceil_div(self.index.prefixes.n_sets, RANKS_PER_STEP)

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Posting staged[STAGE]
        cdef uint32_t buckets[STAGE]
        cdef Py_ssize_t n_buckets = self.index.n_buckets, n_staged = 0, rank, size, k
        cdef Span owned = span_of(task, ceil_div(n_buckets, self.n_tasks), n_buckets)
        cdef Span ranks = span_of(step, RANKS_PER_STEP, self.index.prefixes.n_sets)
        cdef Measure measure = self.index.measure
        cdef const uint64_t* keys
        cdef uint32_t bucket
        cdef double reach = 0
        for rank in range(ranks.start, ranks.start + ranks.count if owned.count > 0 else 0):
            size = self.index.prefixes.sizes[rank]
            keys = self.index.prefixes.keys + self.index.prefixes.starts[rank]
            for k in range(prefix_length(&measure, self.index.role, size)):
                if self.index.postings:
                    reach = min(largest_partner(&measure, RIGHT, size, size - k), 65535.0)
                bucket = buckets[n_staged] = bucket_of(keys[k], n_buckets)
                staged[n_staged] = Posting(rank, tag_of(keys[k]), <uint16_t>reach)
                n_staged += <size_t>(bucket - owned.start) < <size_t>owned.count
                if n_staged == STAGE:
                    self.flush(staged, buckets, n_staged)
                    n_staged = 0
        self.flush(staged, buckets, n_staged)
        return OK

    cdef void flush(
        self, const Posting* staged, const uint32_t* buckets, Py_ssize_t n
    ) noexcept nogil:
        cdef int64_t places[STAGE]
        cdef int64_t* cursors = self.cursors_of_buckets
        cdef Posting* postings = self.index.postings
        cdef Py_ssize_t k
        for k in range(n):
            prefetch_line(cursors + buckets[k])
        for k in range(n):
            places[k] = cursors[buckets[k]]
            cursors[buckets[k]] += 1
            if postings:
                prefetch_line(postings + places[k])
        for k in range(n if postings else 0):
            postings[places[k]] = staged[k]


cdef inline Py_ssize_t count_below(
    const Posting* postings, Py_ssize_t n, int32_t rank
) noexcept nogil:
    cdef Py_ssize_t low = 0, half
    if n == 0:
        return 0
    while n > 1:
        half = n >> 1
        low += half if postings[low + half].rank < rank else 0
        n -= half
    return low + (postings[low].rank < rank)


cdef inline int32_t first_rank_above(Prefixes prefixes, double size) noexcept nogil:
    return prefixes.first_rank[<Py_ssize_t>min(size, <double>prefixes.largest) + 1]


cdef class PrefixProbe(Probe):
    """Joins x with the sets of an index; or, with `x` None, those with themselves."""

    cdef PrefixIndex index
    cdef Prefixes left, right

    def __init__(self, Sets x, PrefixIndex index, n_threads):
        self.index = index
        self.left = self.right = index.prefixes
        if x is not None:
            self.left = prefixes_of(x, index.frequencies, index.measure, LEFT, n_threads)
        self.prepare(x, index.y, index.measure, self.left.n_sets)

    cdef bint gather(self, Prober* prober, Py_ssize_t rank) noexcept nogil:
        cdef Py_ssize_t size = self.left.sizes[rank], n_kept = 0, k
        cdef Py_ssize_t length = prefix_length(&self.measure, LEFT, size)
        if size == 0:
            return True
        if not (reserve(&prober.scratch, length * sizeof(Span)) and self.list_ranks(prober, rank)):
            return False
        if prober.n_candidates == 0:
            return True

        cdef int32_t* candidates = <int32_t*>prober.candidates.data
        prober.cost += 6 * prober.n_candidates
        prober.left = self.left.rows[rank]
        for k in range(self.kernels.screen(
            &self.measure, self.left.bitmaps + rank, size, self.right.bitmaps, self.right.sizes,
            candidates, prober.n_candidates,
        )):
            if not (self.self_join and candidates[k] == rank):
                candidates[n_kept] = self.right.rows[candidates[k]]
                n_kept += 1
        prober.n_candidates = n_kept
        return True

    cdef inline int32_t end_rank(self, Py_ssize_t rank, Py_ssize_t position) noexcept nogil:
        """Where partners end if the first key shared is at this position of the prefix."""
        cdef Py_ssize_t size = self.left.sizes[rank]
        cdef int32_t end = first_rank_above(
            self.right, largest_partner(&self.measure, LEFT, size, size - position)
        )
        return min(end, rank) if self.index.role == SMALLER else end

    cdef inline bint list_ranks(self, Prober* prober, Py_ssize_t rank) noexcept nogil:
        """List as candidates the ranks that pass the length and position filters."""
        cdef Py_ssize_t size = self.left.sizes[rank], n_postings = 0, n = 0, k, p
        cdef Py_ssize_t length = prefix_length(&self.measure, LEFT, size)
        cdef int32_t first = first_rank_above(self.right, smallest_partner(&self.measure, size) - 1)
        cdef Py_ssize_t n_ranks = self.end_rank(rank, 0) - first
        cdef const uint64_t* keys = self.left.keys + self.left.starts[rank]
        cdef const int64_t* starts = self.index.starts
        cdef const Posting* postings = self.index.postings
        cdef Span* lists = <Span*>prober.scratch.data
        cdef Py_ssize_t n_buckets = self.index.n_buckets
        cdef Py_ssize_t last_key = self.left.starts[self.n_probes] - self.left.starts[rank] - 1
        cdef uint32_t bucket
        if n_ranks <= 0:
            return True

        for k in range(length):
            # The next probes' keys follow: fetch their buckets, and then their postings.
            prefetch_line(starts + bucket_of(keys[min(k + 2 * LOOKAHEAD, last_key)], n_buckets))
            bucket = bucket_of(keys[min(k + LOOKAHEAD, last_key)], n_buckets)
            prefetch_line(postings + starts[bucket])
            bucket = bucket_of(keys[k], n_buckets)
            lists[k] = Span(starts[bucket], starts[bucket + 1] - starts[bucket])
        for k in range(length):
            if lists[k].count > SHORT_LIST:
                p = count_below(postings + lists[k].start, lists[k].count, first)
                lists[k].start += p
                lists[k].count = count_below(
                    postings + lists[k].start, lists[k].count - p, self.end_rank(rank, k)
                )
                n_postings += lists[k].count

        # Where members are few and common, postings repeat the same sets many times over.
        cdef bint every_rank = n_postings > n_ranks
        if not make_room(prober, n_ranks if every_rank else n_postings + SHORT_LIST * length):
            return False
        cdef int32_t* candidates = <int32_t*>prober.candidates.data
        if every_rank:
            for k in range(n_ranks):
                candidates[k] = first + k
            prober.n_candidates = n_ranks
            return True

        cdef uint16_t capped_size = min(size, 65535), tag
        cdef Posting posting
        for k in range(length):
            tag = tag_of(keys[k])
            for p in range(lists[k].start, lists[k].start + lists[k].count):
                posting = postings[p]
                n = add_if_new(
                    candidates, n, prober.seen, posting.rank,
                    (posting.tag == tag) & (posting.reach >= capped_size)
                    & (<size_t>(posting.rank - first) < <size_t>n_ranks),
                )
        prober.n_candidates = n
        prober.cost += 3 * n_postings
        forget_seen(prober)
        return True
