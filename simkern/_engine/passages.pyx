"""The passages that texts share with their sources. Each text goes through three stages.

1. *Seeds* are its grams that a source has too, chained along their diagonal. Those with too few
   equal words around them are dropped, which most chance meetings are.
2. From the earliest source on, each seed is aligned into a passage, unless it lies inside one.
   A passage that an earlier one all but covers is dropped.
3. From the longest passage down, those that add enough words to the longer ones are reported.

For all pairs, the last two stages take each source by itself.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from simkern._engine.alignment cimport Passage, grow
from simkern._engine.grams cimport NOWHERE, Grams, Words, text_at
from simkern._engine.memory cimport Arena, Buffer, ceil_div, prefetch_line, reserve
from simkern._engine.sorting cimport Sort, numpy_sort
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Job, Status, count_workers
from simkern._kernels.hashing cimport little_endian

import numpy as np

cnp.import_array()

cdef enum:
    WORDS_PER_TASK = 1 << 12
    MOST_LEVELS = 3
    # For all pairs, the sources that any but the longest grams lead to. Without a limit, common
    # grams would cost time by the square of the texts even where nothing is reused.
    MOST_SOURCES = 16
    SUPPORT = 7  # the equal words that a seed needs, with its own


cdef struct Level:
    Py_ssize_t size
    const int32_t* first
    const int32_t* later


cdef struct Seed:
    int32_t start
    int32_t end
    int32_t source_start


cdef struct Found:
    int32_t text
    int32_t source
    Passage passage


# For one word of the text: how far the passages that hold it reach.
cdef struct Reach:
    int32_t aligned  # any of them
    int32_t kept  # those that outlasted the second stage
    bint reported


cdef struct Worker:
    Buffer heads, seeds, order, reach, kept, ranking, found
    Py_ssize_t n_seeds, n_kept, n_found
    char padding[128]


cdef class Finder(Job):
    cdef Words texts, sources
    cdef Level levels[MOST_LEVELS]
    cdef Py_ssize_t n_levels, min_words
    cdef bint all_pairs
    cdef Sort sort
    cdef Worker* workers

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        """Take the texts that start within the task's words."""
        cdef Py_ssize_t start = task * WORDS_PER_TASK, text = text_at(self.texts, start)
        cdef Py_ssize_t end = min(start + WORDS_PER_TASK, self.texts.n_words)
        cdef const int64_t* bounds = self.texts.bounds
        text += bounds[text] < start
        while bounds[text] < end:
            if bounds[text + 1] - bounds[text] >= self.min_words and not (
                find_seeds(self, &self.workers[worker], text)
                and align_seeds(self, &self.workers[worker], text)
            ):
                return OUT_OF_MEMORY
            text += 1
        return OK


def find_passages(list levels, Py_ssize_t min_words, bint all_pairs, n_threads, bint progress):
    """Return rows of text, source, start, end, source start, source end, aligned words and edits.

    `levels` are the texts' `Grams`, of rising size. For all pairs, the sources' must be chained.
    """
    cdef Finder job = Finder()
    cdef Grams grams, index
    cdef Arena arena = Arena()
    cdef Worker* worker
    cdef Py_ssize_t k, n = 0
    for k, grams in enumerate(levels):
        index = grams if grams.index is None else grams.index
        job.texts, job.sources = grams.words, index.words
        job.levels[k] = Level(grams.size, grams.first, index.later)
    job.n_levels, job.min_words, job.all_pairs = len(levels), min_words, all_pairs
    job.sort = numpy_sort(np.dtype(np.uint64))
    job.n_tasks = ceil_div(job.texts.n_words, WORDS_PER_TASK)
    job.n_workers = count_workers(n_threads, 10.0 * job.texts.n_words)
    job.workers = <Worker*>arena.zeros(job.n_workers * sizeof(Worker))
    try:
        job.run(progress)
        for k in range(job.n_workers):
            n += job.workers[k].n_found
        rows, n = np.empty((n, sizeof(Found) // 4), np.int32), 0
        for k in range(job.n_workers):
            worker = &job.workers[k]
            if worker.n_found:
                memcpy(
                    <Found*>cnp.PyArray_DATA(rows) + n, worker.found.data,
                    worker.n_found * sizeof(Found),
                )
            n += worker.n_found
        return rows
    finally:
        for k in range(job.n_workers):
            free_worker(&job.workers[k])


cdef void free_worker(Worker* worker) noexcept:
    free(worker.heads.data)
    free(worker.seeds.data)
    free(worker.order.data)
    free(worker.reach.data)
    free(worker.kept.data)
    free(worker.ranking.data)
    free(worker.found.data)


cdef inline uint64_t nearly_aligned(const uint8_t* text, const uint8_t* source) noexcept nogil:
    """A byte for each of eight words: 1 if the source has its tag within two places."""
    cdef uint64_t tags = little_endian(text), low = 0x7f7f7f7f7f7f7f7fULL, unequal = ~0ULL, bits
    cdef Py_ssize_t shift
    for shift in range(-2, 3):
        bits = tags ^ little_endian(source + shift)
        unequal &= ((bits & low) + low) | bits
    return (~unequal & ~low) >> 7


cdef inline Py_ssize_t support(Finder job, Seed seed, Py_ssize_t text) noexcept nogil:
    """The seed's words, and those of the eight on either side that could be aligned."""
    cdef const uint8_t* tags = job.texts.tags
    cdef const uint8_t* source = job.sources.tags + seed.source_start
    cdef Py_ssize_t length = seed.end - seed.start
    cdef Py_ssize_t n_before = min(seed.start - job.texts.bounds[text], 8)
    cdef Py_ssize_t n_after = min(job.texts.bounds[text + 1] - seed.end, 8)
    # Masks hide the neighbouring texts. They shift twice, since a shift by 64 is undefined.
    cdef uint64_t equal = (
        nearly_aligned(tags + seed.start - 8, source - 8) & ~(~0ULL >> 4 * n_before >> 4 * n_before)
    ) + (nearly_aligned(tags + seed.end, source + length) & ~(~0ULL << 4 * n_after << 4 * n_after))
    return length + (equal * 0x0101010101010101ULL >> 56)


cdef inline bint add_seed(Finder job, Worker* worker, Seed seed, Py_ssize_t text) noexcept nogil:
    if not reserve(&worker.seeds, (worker.n_seeds + 1) * sizeof(Seed)):
        return False
    (<Seed*>worker.seeds.data)[worker.n_seeds] = seed
    worker.n_seeds += support(job, seed, text) >= min(job.min_words - 1, SUPPORT)
    return True


cdef bint find_seeds(Finder job, Worker* worker, Py_ssize_t text) noexcept nogil:
    cdef Py_ssize_t start = job.texts.bounds[text], end = job.texts.bounds[text + 1], k
    # Positions of sources lie below this; NOWHERE, without its sign, does not.
    cdef uint32_t limit = start if job.texts is job.sources else job.sources.n_words
    worker.n_seeds = 0
    if not reserve(&worker.heads, 8 * (end - start + 1)):
        return False
    for k in range(job.n_levels):
        if not (
            seed_every_source(job, worker, text, k, limit) if job.all_pairs
            else seed_first_source(job, worker, text, job.levels[k], limit)
        ):
            return False
    return True


cdef bint seed_first_source(
    Finder job, Worker* worker, Py_ssize_t text, Level level, uint32_t limit
) noexcept nogil:
    cdef Py_ssize_t start = job.texts.bounds[text], end = job.texts.bounds[text + 1], i, n = 0
    cdef int32_t* heads = <int32_t*>worker.heads.data
    cdef int32_t* tails = heads + end - start + 1
    cdef uint32_t j, expected = limit
    cdef bint found
    for i in range(start, end - level.size + 1):  # without a branch, which nothing would predict
        j = level.first[i]
        found = j < limit
        heads[n] = i
        n += found & (j != expected)
        tails[n * found] = i
        expected = j + 1 if found else limit
    for i in range(n):
        prefetch_line(job.sources.tags + level.first[heads[i]] - 8)
        prefetch_line(job.sources.tags + level.first[heads[i]] + 12)
    for i in range(n):
        if not add_seed(
            job, worker, Seed(heads[i], tails[i + 1] + level.size, level.first[heads[i]]), text
        ):
            return False
    return True


cdef bint seed_every_source(
    Finder job, Worker* worker, Py_ssize_t text, Py_ssize_t k, uint32_t limit
) noexcept nogil:
    cdef Level level = job.levels[k]
    cdef Py_ssize_t most = limit if k == job.n_levels - 1 else MOST_SOURCES, i, n
    cdef int32_t j
    for i in range(job.texts.bounds[text], job.texts.bounds[text + 1] - level.size + 1):
        j, n = level.first[i], 0
        while <uint32_t>j < limit and n < most:
            if not add_seed(job, worker, Seed(i, i + level.size, j), text):
                return False
            j, n = level.later[j], n + 1
    return True


cdef inline bint is_substantial(Finder job, Passage passage) noexcept nogil:
    """Long enough, and after paying for its edits still worth two thirds of that."""
    return (
        passage.end - passage.start >= job.min_words
        and 3.0 * (passage.n_aligned - passage.n_edits) >= 2.0 * job.min_words
    )


cdef inline Py_ssize_t least_gain(Finder job, Passage passage) noexcept nogil:
    """The words that a passage must add to others to be more than a variant of them."""
    return min(job.min_words, ceil_div(passage.end - passage.start, 2))


cdef inline bint is_covered(Finder job, const Reach* reach, Passage passage) noexcept nogil:
    """Whether one kept passage holds nearly all of this."""
    cdef Py_ssize_t gain = least_gain(job, passage), k
    for k in range(gain):
        if k + max(passage.end - reach[passage.start + k].kept, 0) < gain:
            return True
    return False


cdef bint align_seeds(Finder job, Worker* worker, Py_ssize_t text) noexcept nogil:
    cdef Py_ssize_t start = job.texts.bounds[text], end = job.texts.bounds[text + 1], k, i
    if not worker.n_seeds:
        return True
    if not (
        reserve(&worker.order, 8 * worker.n_seeds)
        and reserve(&worker.reach, (end - start) * sizeof(Reach))
    ):
        return False
    cdef const Seed* seeds = <const Seed*>worker.seeds.data
    cdef uint64_t* order = <uint64_t*>worker.order.data
    for k in range(worker.n_seeds):
        order[k] = <uint64_t>seeds[k].source_start << 32 | k
        prefetch_line(job.sources.codes + seeds[k].source_start)
    job.sort(order, worker.n_seeds, NULL)

    cdef Reach* reach = <Reach*>memset(worker.reach.data, 0, (end - start) * sizeof(Reach)) - start
    cdef Passage limits = Passage(start, end, 0, 0, 0, 0)
    cdef Passage last = Passage(0, 0, 0, 0, 0, 0)  # spares a weak passage a second try
    cdef Py_ssize_t source = NOWHERE
    cdef Seed seed
    cdef Found* found
    cdef bint keep
    worker.n_kept = 0
    for k in range(worker.n_seeds):
        seed = seeds[<uint32_t>order[k]]
        if job.all_pairs and seed.source_start >= limits.source_end:
            if not report(job, worker, reach):
                return False
        if reach[seed.start].aligned >= seed.end or (
            last.start <= seed.start and seed.end <= last.end
            and seed.source_start < last.source_end
        ):
            continue
        if seed.source_start >= limits.source_end:
            source = text_at(job.sources, seed.source_start)
            limits.source_start = job.sources.bounds[source]
            limits.source_end = job.sources.bounds[source + 1]
        last = grow(job.texts.codes, job.sources.codes, seed.start, seed.source_start, limits)
        if not is_substantial(job, last):
            continue
        keep = not is_covered(job, reach, last)
        for i in range(last.start, last.end):
            reach[i].aligned = max(reach[i].aligned, last.end)
            reach[i].kept = max(reach[i].kept, last.end * keep)
        if not reserve(&worker.kept, (worker.n_kept + 1) * sizeof(Found)):
            return False
        # A dropped passage stays in the list, so that `report` can clear its reach.
        found = <Found*>worker.kept.data + worker.n_kept
        found.text, found.source, found.passage = text if keep else NOWHERE, source, last
        worker.n_kept += 1
    return report(job, worker, reach)


cdef bint report(Finder job, Worker* worker, Reach* reach) noexcept nogil:
    """Choose among the kept passages, and forget them."""
    cdef const Found* kept = <const Found*>worker.kept.data
    cdef Py_ssize_t n = worker.n_kept, k, i, gain
    cdef Found found
    if not (
        reserve(&worker.ranking, 8 * n)
        and reserve(&worker.found, (worker.n_found + n) * sizeof(Found))
    ):
        return False
    cdef uint64_t* ranking = <uint64_t*>worker.ranking.data
    for k in range(n):
        ranking[k] = <uint64_t>~kept[k].passage.n_aligned << 32 | k
    if n > 1:
        job.sort(ranking, n, NULL)
    for k in range(n):
        found, gain = kept[<uint32_t>ranking[k]], 0
        if found.text == NOWHERE:
            continue
        for i in range(found.passage.start, found.passage.end):
            gain += not reach[i].reported
        if gain >= least_gain(job, found.passage):
            for i in range(found.passage.start, found.passage.end):
                reach[i].reported = True
            (<Found*>worker.found.data)[worker.n_found] = found
            worker.n_found += 1
    for k in range(n if job.all_pairs else 0):
        i = kept[k].passage.start
        memset(reach + i, 0, (kept[k].passage.end - i) * sizeof(Reach))
    worker.n_kept = 0
    return True
