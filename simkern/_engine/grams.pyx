"""Where each run of words first occurred: the index behind text reuse and meme tracking.

A *position* counts words through all texts, and a *gram* is the run of words that starts there.
One hash table of all grams would miss the cache at every word. So each *chunk* of positions sorts
its grams into *parts* by their hash; each part, whose table fits the cache, visits the chunks in
order and notes beside each gram where it first saw it; and each chunk puts its notes in order.

Grams are told apart by 32 bits of hash besides those of the part. About one in a million is
taken for another, so callers compare the words.
"""

cimport numpy as cnp
from libc.string cimport memset

from simkern._engine.memory cimport ceil_div, prefetch_line
from simkern._engine.shingling cimport hash_shingles
from simkern._engine.tasks cimport OK, count_workers

cnp.import_array()

cdef enum:
    CHUNK = 1 << 15
    PART = 1 << 13  # grams, until there are MOST_PARTS
    MOST_PARTS = 1 << 10
    LOOKAHEAD = 16

cdef enum:
    SORT, MATCH, COLLECT, LOOK_UP


cdef class Words:
    """The words of texts, end to end, from the offsets of the texts and batches of 32-bit codes."""

    def __init__(self, cnp.ndarray offsets, list batches):
        self.offsets, self.bounds = offsets, <const int64_t*>cnp.PyArray_DATA(offsets)
        self.n_texts, self.n_words = len(offsets) - 1, self.bounds[len(offsets) - 1]
        self.arena = Arena()
        cdef uint32_t* codes = <uint32_t*>self.arena.take(4 * self.n_words)
        cdef uint8_t* tags = <uint8_t*>self.arena.take(self.n_words + 2 * TAG_PADDING) + TAG_PADDING
        cdef const uint32_t* given
        cdef Py_ssize_t k, n
        self.codes, self.tags = codes, tags
        memset(tags - TAG_PADDING, 0, TAG_PADDING)
        for batch in batches:
            given, n = <const uint32_t*>cnp.PyArray_DATA(batch), len(batch)
            for k in range(n):
                codes[k], tags[k] = given[k], <uint8_t>given[k]
            codes, tags = codes + n, tags + n
        memset(tags, 0, TAG_PADDING)


cdef class Grams(Job):
    """For each position, `first` is the earliest other one with the same gram, or NOWHERE.

    It is an earlier position of `words`; or, given a `searchable` `index`, one of its words.

    Given `shorter` grams of the same words, only the grams are taken whose shorter ones all have
    a `first`. Any other is the first home of a shorter gram, which will lead to it.
    """

    def __init__(
        self, Words words, Py_ssize_t size, n_threads, *, Grams shorter=None, Grams index=None,
        bint searchable=False,
    ):
        self.words, self.size, self.shorter, self.index = words, size, shorter, index
        self.n_workers = count_workers(n_threads, 3.0 * words.n_words)
        self.n_chunks = ceil_div(words.n_words, CHUNK)
        self.arena = Arena()
        self.first = <int32_t*>self.arena.take(4 * words.n_words)
        cdef Arena passing = Arena()
        self.scratch_size = 2 * (min(CHUNK, words.n_words) + size)
        self.scratch = <uint64_t*>passing.take(8 * self.scratch_size * self.n_workers)
        if index is None:
            self.link(searchable)
        else:
            self.run_phase(LOOK_UP, self.n_chunks)
        self.shorter = None

    cdef int link(self, bint searchable) except -1:
        cdef Arena passing = Arena()
        cdef Py_ssize_t chunk, part, largest = 0
        self.n_parts = 1
        while self.n_parts < MOST_PARTS and self.n_parts * PART < self.words.n_words:
            self.n_parts *= 2
        # Fresh memory costs more than the work done in it, so longer grams inherit the entries.
        if self.shorter is not None and self.shorter.spare is not None:
            self.spare, self.entries = self.shorter.spare, self.shorter.entries
        else:
            self.spare = Arena()
            self.entries = <uint64_t*>self.spare.take(8 * self.words.n_words)
        self.part_ends = <int32_t*>passing.take(4 * self.n_chunks * (self.n_parts + 1))
        self.run_phase(SORT, self.n_chunks)

        cdef int64_t* bounds = <int64_t*>self.arena.zeros(8 * (self.n_parts + 1))
        for chunk in range(self.n_chunks):
            for part in range(self.n_parts + 1):
                bounds[part] += ends_of(self, chunk)[part]
        for part in range(self.n_parts + 1):  # from grams to slots
            bounds[part] = (2 if searchable else 4) * bounds[part] + part
            largest = max(largest, bounds[part] - bounds[max(part - 1, 0)])
        self.table_bounds = bounds
        if searchable:
            self.tables = <uint64_t*>self.arena.take(8 * bounds[self.n_parts])
        else:
            self.scratch_size = largest
            self.scratch = <uint64_t*>passing.take(8 * largest * self.n_workers)
        self.run_phase(MATCH, self.n_parts)
        self.run_phase(COLLECT, self.n_chunks)
        if searchable:
            self.spare = None
        return 0

    def chain(self):
        """Let `later` lead from a gram's first position through its first in each later text."""
        cdef const int64_t* bounds = self.words.bounds
        cdef int32_t* later = <int32_t*>self.arena.take(4 * self.words.n_words)
        cdef Py_ssize_t text, position, first, following
        memset(later, NOWHERE, 4 * self.words.n_words)
        with nogil:
            for text in range(self.words.n_texts - 1, -1, -1):
                for position in range(bounds[text + 1] - 1, bounds[text] - 1, -1):
                    first = self.first[position]
                    if NOWHERE < first < bounds[text]:
                        following = later[first]
                        if NOWHERE < following < bounds[text + 1]:
                            following = later[following]
                        later[position], later[first] = following, position
        self.later = later

    cdef int run_phase(self, int phase, Py_ssize_t n_tasks) except -1:
        self.phase, self.n_tasks = phase, n_tasks
        return self.run()

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef uint64_t* scratch = self.scratch + worker * self.scratch_size
        if self.phase == SORT:
            sort_chunk(self, task, scratch)
        elif self.phase == MATCH:
            match_part(self, task, scratch)
        elif self.phase == COLLECT:
            collect_chunk(self, task)
        else:
            look_up_chunk(self, task, scratch)
        return OK


cdef inline int32_t* ends_of(Grams job, Py_ssize_t chunk) noexcept nogil:
    """Part p of the chunk's entries lies between items p and p + 1."""
    return job.part_ends + chunk * (job.n_parts + 1)


cdef inline void clear_chunk(Grams job, Py_ssize_t chunk) noexcept nogil:
    memset(job.first + chunk * CHUNK, NOWHERE, 4 * min(CHUNK, job.words.n_words - chunk * CHUNK))


cdef Py_ssize_t hash_chunk(
    Grams job, Py_ssize_t chunk, uint64_t* hashes, uint64_t* positions
) noexcept nogil:
    """List the grams to be taken, and return their number."""
    cdef const int64_t* bounds = job.words.bounds
    cdef const uint32_t* codes = job.words.codes
    cdef const int32_t* known = NULL if job.shorter is None else job.shorter.first
    cdef Py_ssize_t size = job.size, start = chunk * CHUNK, n = 0, k, streak
    cdef Py_ssize_t end = min(start + CHUNK + size - 1, job.words.n_words)
    cdef Py_ssize_t text = text_at(job.words, start)
    cdef Py_ssize_t extra = size - job.shorter.size if known else 0
    while bounds[text] < end:
        streak = 0
        if known:
            for k in range(max(bounds[text], start), min(bounds[text + 1], end) - size + extra + 1):
                streak = (streak + 1) & -<Py_ssize_t>(known[k] != NOWHERE)
                positions[n] = k - extra
                n += streak > extra
        else:
            for k in range(max(bounds[text], start), min(bounds[text + 1], end) - size + 1):
                positions[n] = k
                n += 1
        text += 1
    for k in range(end - start):
        hashes[k] = codes[start + k]
    hash_shingles(hashes, end - start, size, hashes)
    for k in range(n):
        hashes[k] = hashes[positions[k] - start]
    return n


cdef void sort_chunk(Grams job, Py_ssize_t chunk, uint64_t* hashes) noexcept nogil:
    """An entry is the upper half of a gram's hash, and its position plus one."""
    cdef uint64_t* positions = hashes + job.scratch_size // 2
    cdef uint64_t* entries = job.entries + chunk * CHUNK
    cdef int32_t* ends = ends_of(job, chunk)
    cdef int32_t cursors[MOST_PARTS]
    cdef Py_ssize_t n = hash_chunk(job, chunk, hashes, positions), mask = job.n_parts - 1, k, part
    memset(ends, 0, 4 * (mask + 2))
    for k in range(n):
        ends[(hashes[k] & mask) + 1] += 1
    for part in range(mask + 1):
        cursors[part] = ends[part]
        ends[part + 1] += ends[part]
    for k in range(n):
        part = hashes[k] & mask
        entries[cursors[part]] = hashes[k] >> 32 << 32 | (positions[k] + 1)
        cursors[part] += 1


cdef inline uint64_t home_slot(uint64_t entry, uint64_t n_slots) noexcept nogil:
    return (entry >> 32) * n_slots >> 32


cdef inline uint64_t* find_slot(uint64_t* table, uint64_t n_slots, uint64_t entry) noexcept nogil:
    """The slot that holds the same gram, or else is empty."""
    cdef uint64_t slot = home_slot(entry, n_slots)
    # One branch, since nothing predicts which of the two will end the search.
    while min(table[slot], (table[slot] ^ entry) >> 32):
        slot = slot + 1 if slot + 1 < n_slots else 0
    return table + slot


cdef void match_part(Grams job, Py_ssize_t part, uint64_t* scratch) noexcept nogil:
    """Replace each entry's hash by the lower half of the first entry that had it, or by 0."""
    cdef uint64_t n_slots = job.table_bounds[part + 1] - job.table_bounds[part]
    cdef uint64_t entry, held
    cdef uint64_t* entries
    cdef uint64_t* slot
    cdef Py_ssize_t chunk, ahead, k
    cdef uint64_t* table = job.tables + job.table_bounds[part] if job.tables else scratch
    memset(table, 0, 8 * n_slots)
    for chunk in range(job.n_chunks):
        prefetch_line(ends_of(job, min(chunk + LOOKAHEAD, job.n_chunks - 1)) + part)
        ahead = min(chunk + 2, job.n_chunks - 1)
        for k in range(ends_of(job, ahead)[part], ends_of(job, ahead)[part + 1] + 7, 8):
            prefetch_line(job.entries + ahead * CHUNK + k)
        entries = job.entries + chunk * CHUNK
        for k in range(ends_of(job, chunk)[part], ends_of(job, chunk)[part + 1]):
            entry = entries[k]
            slot = find_slot(table, n_slots, entry)
            held = slot[0]
            slot[0] = held | (entry & -<uint64_t>(held == 0))
            entries[k] = held << 32 | <uint32_t>entry


cdef void collect_chunk(Grams job, Py_ssize_t chunk) noexcept nogil:
    cdef const uint64_t* entries = job.entries + chunk * CHUNK
    cdef Py_ssize_t k
    clear_chunk(job, chunk)
    for k in range(ends_of(job, chunk)[job.n_parts]):
        job.first[<uint32_t>entries[k] - 1] = <int32_t>(entries[k] >> 32) - 1


cdef void look_up_chunk(Grams job, Py_ssize_t chunk, uint64_t* hashes) noexcept nogil:
    cdef uint64_t* positions = hashes + job.scratch_size // 2
    cdef uint64_t* tables = job.index.tables
    cdef const int64_t* bounds
    cdef Py_ssize_t n = hash_chunk(job, chunk, hashes, positions), mask = job.index.n_parts - 1, k
    cdef uint64_t ahead
    clear_chunk(job, chunk)
    for k in range(n):
        ahead = hashes[min(k + LOOKAHEAD, n - 1)]
        bounds = job.index.table_bounds + (ahead & mask)
        prefetch_line(tables + bounds[0] + home_slot(ahead, bounds[1] - bounds[0]))
        bounds = job.index.table_bounds + (hashes[k] & mask)
        job.first[positions[k]] = (
            <int32_t>find_slot(tables + bounds[0], bounds[1] - bounds[0], hashes[k])[0] - 1
        )
