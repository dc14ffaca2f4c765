"""Gathers the variants of a phrase into a thread (Leskovec, Backstrom and Kleinberg, 2009).

Phrases come longest first. One *links* to an earlier one if it is an excerpt of it, or if they
share SHARED_WORDS words in a row. It joins the thread that most of its links lead to.

An excerpt may be one edit away, which leaves one of its halves whole. So its candidates are the
phrases that hold the rarest gram of either half. A phrase too short for that must match exactly,
and would stray from its thread over one loose word; so it follows a far commoner phrase that is
one word shorter.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcmp

from simkern._engine.alignment cimport Beyond, slide
from simkern._engine.grams cimport NOWHERE, Grams, Words
from simkern._engine.memory cimport Arena, ceil_div, prefetch_line
from simkern._engine.tasks cimport OK, Job, Status

import numpy as np

cnp.import_array()

cdef enum:
    SHARED_WORDS = 10
    GRAM = 3  # shorter phrases are looked up by grams of their own length
    # The phrases that one gram leads to. More would cost time by the square of a thread's size.
    MOST_CANDIDATES = 32
    MOST_SHARERS = 8
    STOCK_THREADS = 3  # a phrase with links to so many, and a majority for none, is left out
    FAR_COMMONER = 3  # times
    PHRASES_PER_STEP = 32


cdef struct Tally:
    int32_t linked_from  # of a phrase: the last one that linked to it, plus 1
    int32_t n_links  # of a thread, from the phrase in hand
    int64_t n_mentions  # of the phrases at the end of those links


# The earlier phrases that hold one gram of a phrase.
cdef struct Probe:
    int32_t phrase
    int32_t position  # of the gram
    int32_t size
    int32_t n_candidates
    int32_t candidates[MOST_CANDIDATES]  # the gram's position in each


cdef class Threader(Job):
    """One task, since each phrase depends on those before it."""

    cdef Words phrases
    cdef const int32_t* first[GRAM + 1]  # by the size of the gram
    cdef const int32_t* later[GRAM + 1]
    cdef Grams shared
    cdef const int64_t* mentions
    cdef const int32_t* owners  # the phrase of each position
    cdef int32_t* n_repeats  # of each gram of GRAM words, at its first position
    cdef int32_t* threads
    cdef Tally* tallies
    cdef int32_t* linked  # threads
    cdef Py_ssize_t n_linked

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil:
        return ceil_div(self.phrases.n_texts, PHRASES_PER_STEP)

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Probe probes[2 * PHRASES_PER_STEP]
        cdef Py_ssize_t first = step * PHRASES_PER_STEP, phrase, k = 0
        cdef Py_ssize_t last = min(first + PHRASES_PER_STEP, self.phrases.n_texts)
        cdef Py_ssize_t n_probes = plan_probes(self, first, last, probes)
        gather_candidates(self, probes, n_probes)
        for phrase in range(first, last):
            link_to_sharers(self, phrase)
            while k < n_probes and probes[k].phrase == phrase:
                link_to_wholes(self, probes + k)
                k += 1
            self.threads[phrase] = choose_thread(self, phrase)
            attract_padded(self, phrase)
        return OK


def thread_phrases(Words phrases, cnp.ndarray mentions, n_threads):
    """For each phrase, a number that its thread shares; or -1 for a stock phrase."""
    cdef Threader job = Threader()
    cdef Arena arena = Arena()
    cdef Py_ssize_t size, k
    lengths = np.diff(phrases.offsets)
    indexes = {
        size: Grams(phrases, size, n_threads)
        for size in range(lengths.min(initial=GRAM), GRAM + 1)
    }
    job.shared = Grams(phrases, SHARED_WORDS, n_threads)
    job.shared.chain()
    for size, grams in indexes.items():
        grams.chain()
        job.first[size], job.later[size] = (<Grams>grams).first, (<Grams>grams).later
    job.n_repeats = <int32_t*>arena.zeros(4 * (phrases.n_words + 1)) + 1  # NOWHERE has a place
    for k in range(phrases.n_words):
        job.n_repeats[job.first[GRAM][k]] += 1
    job.n_repeats[NOWHERE] = 0

    owners = np.arange(phrases.n_texts, dtype=np.int32).repeat(lengths)
    threads = np.empty(phrases.n_texts, np.int32)
    job.phrases, job.mentions = phrases, <const int64_t*>cnp.PyArray_DATA(mentions)
    job.owners = <const int32_t*>cnp.PyArray_DATA(owners)
    job.threads = <int32_t*>cnp.PyArray_DATA(threads)
    job.tallies = <Tally*>arena.zeros(phrases.n_texts * sizeof(Tally))
    job.linked = <int32_t*>arena.take(4 * phrases.n_texts)
    job.n_tasks = job.n_workers = 1
    job.run()
    return threads


cdef inline void add_link(Threader job, Py_ssize_t phrase, Py_ssize_t longer) noexcept nogil:
    cdef int32_t thread = job.threads[longer]
    if job.tallies[longer].linked_from != phrase + 1 and thread != NOWHERE:
        job.tallies[longer].linked_from = phrase + 1
        job.linked[job.n_linked] = thread
        job.n_linked += job.tallies[thread].n_links == 0
        job.tallies[thread].n_links += 1
        job.tallies[thread].n_mentions += job.mentions[longer]


cdef void link_to_sharers(Threader job, Py_ssize_t phrase) noexcept nogil:
    cdef Py_ssize_t start = job.phrases.bounds[phrase], i, j, n
    cdef const uint32_t* codes = job.phrases.codes
    for i in range(start, job.phrases.bounds[phrase + 1] - SHARED_WORDS + 1):
        j, n = job.shared.first[i], 0
        while NOWHERE < j < start and n < MOST_SHARERS:
            if memcmp(codes + i, codes + j, 4 * SHARED_WORDS) == 0:
                add_link(job, phrase, job.owners[j])
            j, n = job.shared.later[j], n + 1


cdef Py_ssize_t plan_probes(
    Threader job, Py_ssize_t first, Py_ssize_t last, Probe* probes
) noexcept nogil:
    """Write the probes of a range of phrases, and return their number."""
    cdef const int64_t* bounds = job.phrases.bounds
    cdef Py_ssize_t n = 0, phrase, start, end, i
    for i in range(bounds[first], bounds[last]):
        prefetch_line(job.n_repeats + job.first[GRAM][i])
        prefetch_line(job.shared.later + job.shared.first[i])
    for phrase in range(first, last):
        start, end = bounds[phrase], bounds[phrase + 1]
        if end - start < 2 * GRAM:
            aim(job, probes + n, phrase, start, end)
            n += 1
        elif end - start < 2 * SHARED_WORDS:  # a longer excerpt is linked by its whole half
            aim(job, probes + n, phrase, start, (start + end) // 2)
            aim(job, probes + n + 1, phrase, (start + end) // 2, end)
            n += 2
    return n


cdef inline void aim(
    Threader job, Probe* probe, Py_ssize_t phrase, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """At the rarest gram between two positions."""
    cdef Py_ssize_t size = min(end - start, GRAM), rarest = start, i
    cdef const int32_t* first = job.first[size]
    for i in range(start + 1, end - size + 1):
        if job.n_repeats[first[i]] < job.n_repeats[first[rarest]]:
            rarest = i
    probe.phrase, probe.position, probe.size, probe.n_candidates = phrase, rarest, size, 0
    probe.candidates[0] = first[rarest]


cdef void gather_candidates(Threader job, Probe* probes, Py_ssize_t n_probes) noexcept nogil:
    """Follow all the chains abreast. One at a time, each link would wait for memory once the
    phrases outgrow the cache."""
    cdef Probe* going[2 * PHRASES_PER_STEP]
    cdef Probe* probe
    cdef Py_ssize_t n_going = 0, n, k, j
    for k in range(n_probes):
        going[n_going] = probes + k
        n_going += advance(job, probes + k)
    while n_going:
        n, n_going = n_going, 0
        for k in range(n):
            probe = going[k]
            going[n_going] = probe
            j = probe.candidates[probe.n_candidates - 1]
            prefetch_line(job.phrases.bounds + job.owners[j])
            prefetch_line(job.tallies + job.owners[j])
            prefetch_line(job.threads + job.owners[j])
            prefetch_line(job.mentions + job.owners[j])
            if probe.n_candidates < MOST_CANDIDATES:
                probe.candidates[probe.n_candidates] = job.later[probe.size][j]
                n_going += advance(job, probe)


cdef inline bint advance(Threader job, Probe* probe) noexcept nogil:
    """Accept the next candidate if it lies in an earlier phrase."""
    cdef Py_ssize_t j = probe.candidates[probe.n_candidates]
    if not NOWHERE < j < job.phrases.bounds[probe.phrase]:
        return False
    probe.n_candidates += 1
    prefetch_line(job.later[probe.size] + j)
    prefetch_line(job.owners + j)
    prefetch_line(job.phrases.codes + j)
    prefetch_line(job.shared.later + j)  # a candidate is likely to be a sharer too
    return True


cdef void link_to_wholes(Threader job, const Probe* probe) noexcept nogil:
    cdef const int64_t* bounds = job.phrases.bounds
    cdef Py_ssize_t phrase = probe.phrase, k, i, longer
    cdef int most_edits = bounds[phrase + 1] - bounds[phrase] >= 2 * GRAM
    for k in range(probe.n_candidates):
        longer = job.owners[probe.candidates[k]]
        if job.tallies[longer].linked_from != phrase + 1:
            # It may hold the gram again.
            for i in range(probe.candidates[k], bounds[longer + 1] - probe.size + 1):
                if is_excerpt(job.phrases, phrase, probe.position, longer, i, most_edits):
                    add_link(job, phrase, longer)
                    break


cdef inline bint is_excerpt(
    Words words, Py_ssize_t part, Py_ssize_t i, Py_ssize_t whole, Py_ssize_t j, int most_edits
) noexcept nogil:
    """Whether one phrase is a stretch of another, with its position i against position j."""
    cdef const uint32_t* codes = words.codes
    if codes[i] != codes[j]:
        return False
    cdef Beyond after = Beyond(
        codes + i, codes + j, words.bounds[part + 1] - i, words.bounds[whole + 1] - j
    )
    cdef Beyond before = Beyond(
        codes + i - 1, codes + j - 1, i - words.bounds[part], j - words.bounds[whole]
    )
    return count_edits(after, 1) + count_edits(before, -1) <= most_edits


cdef inline int count_edits(Beyond words, Py_ssize_t direction) noexcept nogil:
    """How many make the text's words a beginning of the source's: 0, 1, or 2 for more."""
    cdef Py_ssize_t n = slide(words, direction, 0, 0), n_left = words.n_text - n
    if n_left == 0:
        return 0
    return 1 if (
        slide(words, direction, n + 1, n + 1) == n_left - 1
        or slide(words, direction, n + 1, n) == n_left - 1
        or slide(words, direction, n, n + 1) == n_left
    ) else 2


cdef int32_t choose_thread(Threader job, Py_ssize_t phrase) noexcept nogil:
    cdef Tally best = Tally(0, 0, 0)
    cdef Tally* tally
    cdef Py_ssize_t chosen = phrase, n_linked = job.n_linked, n_links = 0, n_mentions = 0, k
    for k in range(n_linked):
        tally = &job.tallies[job.linked[k]]
        n_links, n_mentions = n_links + tally.n_links, n_mentions + tally.n_mentions
        if tally.n_links > best.n_links or (
            tally.n_links == best.n_links and tally.n_mentions > best.n_mentions
        ):
            best, chosen = tally[0], job.linked[k]
        tally.n_links = tally.n_mentions = 0
    job.n_linked = 0
    cdef bint has_majority = 2 * best.n_links > n_links or 2 * best.n_mentions > n_mentions
    return chosen if has_majority or n_linked < STOCK_THREADS else NOWHERE


cdef void attract_padded(Threader job, Py_ssize_t phrase) noexcept nogil:
    """Draw the rare, short phrases that add one word to this into its thread."""
    cdef const int64_t* bounds = job.phrases.bounds
    cdef const uint32_t* codes = job.phrases.codes
    cdef Py_ssize_t n = bounds[phrase + 1] - bounds[phrase], n_tried = 0, longer, j
    if not GRAM <= n < 2 * GRAM - 1 or job.threads[phrase] == NOWHERE:
        return
    j = job.first[GRAM][bounds[phrase]]
    while NOWHERE < j < bounds[phrase] and n_tried < MOST_CANDIDATES * (job.mentions[phrase] - 1):
        longer = job.owners[j]
        if (
            bounds[longer + 1] - bounds[longer] == n + 1 and j + n <= bounds[longer + 1]
            and job.mentions[phrase] > FAR_COMMONER * job.mentions[longer]
            and memcmp(codes + j, codes + bounds[phrase], 4 * n) == 0
        ):
            job.threads[longer] = job.threads[phrase]
        j, n_tried = job.later[GRAM][j], n_tried + 1
