"""Hashed tokens as rows of term counts, and counts as weights."""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from simkern._engine.memory cimport Arena, ceil_div, prefetch_line
from simkern._engine.rows cimport span_of
from simkern._engine.sets cimport Sets, SetsJob
from simkern._engine.sorting cimport Sort, numpy_sort
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.set_tables cimport members_of
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()

cdef enum:
    UNKNOWN = -1
    LOOKAHEAD = 16
    TOKENS_PER_STEP = 2048
    ENTRIES_PER_STEP = 1 << 15
    FIRST_TOKENS = 16 * TOKENS_PER_STEP
    MOST_TERMS = 0x7fffffff - TOKENS_PER_STEP


cdef struct Slot:
    uint64_t hash
    int64_t term


# The tokens of one step that have no term.
cdef struct Unknown:
    Py_ssize_t count
    uint16_t places[TOKENS_PER_STEP]


cdef struct Table:
    Slot* slots
    uint64_t mask


cdef inline Slot* slot_of(Table table, uint64_t hash) noexcept nogil:
    """The hash's slot or, if it has none, an empty one."""
    cdef uint64_t at = hash & table.mask
    while table.slots[at].hash != hash and table.slots[at].term != UNKNOWN:
        at = (at + 1) & table.mask
    return table.slots + at


cdef class Vocabulary:
    """Numbers hashes from 0, in order of first appearance. Only one thread may learn at a time."""

    cdef cnp.ndarray memory
    cdef Table table
    cdef Py_ssize_t n_terms

    def __init__(self):
        self.adopt(np.full((16, 2), UNKNOWN, np.int64))

    def __len__(self):
        return self.n_terms

    def copy(self):
        cdef Vocabulary other = Vocabulary.__new__(Vocabulary)
        other.adopt(self.memory.copy())
        other.n_terms = self.n_terms
        return other

    def hashes(self):
        """The hash of each term."""
        used = self.memory[self.memory[:, 1] != UNKNOWN]
        hashes = np.empty(self.n_terms, np.int64)
        hashes[used[:, 1]] = used[:, 0]
        return hashes.view(np.uint64)

    def count(self, Sets tokens, bint learn, n_threads):
        """CSR (offsets, terms, counts), with rising terms. New hashes are learnt or left out."""
        cdef cnp.ndarray terms = np.empty(len(tokens.members), np.int32)
        cdef LookUp job = LookUp.__new__(LookUp)
        cdef Py_ssize_t start = 0, n = len(terms), task, first
        cdef Arena arena = Arena()
        if learn:
            job.unknown = <Unknown*>arena.take(ceil_div(n, TOKENS_PER_STEP) * sizeof(Unknown))
        # Learning is serial, so it takes turns with looking up, which leaves it ever less to do.
        while start < n:
            job.table, job.n_tokens = self.table, n - start
            if learn:
                job.n_tokens = min(job.n_tokens, FIRST_TOKENS + start + 4 * self.n_terms)
            job.hashes = <const uint64_t*>tokens.view.members + start
            job.terms = <int32_t*>cnp.PyArray_DATA(terms) + start
            job.n_tasks = ceil_div(job.n_tokens, TOKENS_PER_STEP)
            job.n_workers = count_workers(n_threads, 2 * job.n_tokens)
            job.run()
            for task in range(job.n_tasks if learn else 0):
                first = task * TOKENS_PER_STEP
                self.learn(job.hashes + first, job.terms + first, &job.unknown[task])
            start += job.n_tokens
        return tally(Sets(tokens.offsets, terms), n_threads)

    cdef int learn(self, const uint64_t* hashes, int32_t* terms, const Unknown* unknown) except -1:
        """Give a term to each token that has none."""
        cdef Py_ssize_t k, place, ahead
        cdef Slot* slot
        if self.n_terms > MOST_TERMS:
            raise ValueError(f"the texts have more than {MOST_TERMS:,} distinct terms")
        for k in range(unknown.count):
            place, ahead = unknown.places[k], unknown.places[min(k + LOOKAHEAD, unknown.count - 1)]
            prefetch_line(self.table.slots + (hashes[ahead] & self.table.mask))
            slot = slot_of(self.table, hashes[place])
            if slot.term == UNKNOWN:
                if 2 * <uint64_t>self.n_terms > self.table.mask:
                    self.grow()
                    slot = slot_of(self.table, hashes[place])
                slot[0] = Slot(hashes[place], self.n_terms)
                self.n_terms += 1
            terms[place] = slot.term
        return 0

    cdef int grow(self) except -1:
        cdef Table old = self.table
        cdef uint64_t k, n = 0
        memory = self.memory
        self.adopt(np.full((2 * len(memory), 2), UNKNOWN, np.int64))
        for k in range(old.mask + 1):
            old.slots[n] = old.slots[k]  # a branch on which are empty could not be predicted
            n += old.slots[k].term != UNKNOWN
        for k in range(n):
            slot_of(self.table, old.slots[k].hash)[0] = old.slots[k]
        return 0

    cdef void adopt(self, cnp.ndarray memory) noexcept:
        self.memory = memory
        self.table = Table(<Slot*>cnp.PyArray_DATA(memory), memory.shape[0] - 1)


cdef class LookUp(Job):
    cdef Table table
    cdef const uint64_t* hashes
    cdef int32_t* terms
    cdef Py_ssize_t n_tokens
    cdef Unknown* unknown  # for each task, or NULL

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef const uint64_t* hashes = self.hashes
        cdef Span tokens = span_of(task, TOKENS_PER_STEP, self.n_tokens)
        cdef Py_ssize_t k, last = tokens.start + tokens.count - 1
        cdef Table table = self.table
        for k in range(tokens.start, last + 1):
            prefetch_line(table.slots + (hashes[min(k + LOOKAHEAD, last)] & table.mask))
            self.terms[k] = slot_of(table, hashes[k]).term
        if self.unknown:
            list_unknown(self.terms + tokens.start, tokens.count, &self.unknown[task])
        return OK


cdef inline void list_unknown(const int32_t* terms, Py_ssize_t n, Unknown* out) noexcept nogil:
    cdef Py_ssize_t count = 0, k
    for k in range(n):
        out.places[count] = k
        count += terms[k] == UNKNOWN
    out.count = count


cdef class Tally(SetsJob):
    """Sorts each row in place and sizes it or, once `terms` is set, writes its runs."""

    cdef Sort sort
    cdef int64_t* offsets
    cdef int32_t* terms
    cdef uint32_t* counts

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef Py_ssize_t row, k, n
        cdef int32_t* tokens
        cdef Span span
        for row in range(rows.start, rows.start + rows.count):
            span = members_of(&self.sets.view, row)
            tokens = <int32_t*>self.sets.view.members + span.start
            if self.terms:
                write_runs(
                    tokens, self.offsets[row + 1] - self.offsets[row], span.count,
                    self.terms + self.offsets[row], self.counts + self.offsets[row],
                )
            elif span.count:
                self.sort(tokens, span.count, NULL)
                n = tokens[0] != UNKNOWN
                for k in range(1, span.count):
                    n += tokens[k] != tokens[k - 1]
                self.offsets[row + 1] = n
        return OK


cdef inline void write_runs(
    const int32_t* tokens, Py_ssize_t n_runs, Py_ssize_t n, int32_t* terms, uint32_t* counts
) noexcept nogil:
    cdef Py_ssize_t first = 0, run = 0, k
    if n_runs == 0:
        return
    while tokens[first] == UNKNOWN:
        first += 1
    # Every token writes the end of its run, which spares a branch.
    terms[0], counts[0] = tokens[first], first + 1
    for k in range(first + 1, n):
        run += tokens[k] != tokens[k - 1]
        terms[run], counts[run] = tokens[k], k + 1
    for k in range(n_runs - 1, 0, -1):
        counts[k] -= counts[k - 1]
    counts[0] -= first


cdef tuple tally(Sets tokens, n_threads):
    cdef cnp.ndarray offsets = np.zeros(len(tokens) + 1, np.int64), terms, counts
    cdef Tally job = Tally.__new__(Tally)
    job.sort, job.offsets = numpy_sort(np.dtype(np.int32)), <int64_t*>cnp.PyArray_DATA(offsets)
    job.plan(tokens, 20, 2, n_threads)
    job.run()
    np.cumsum(offsets, out=offsets)
    terms = np.empty(offsets[len(tokens)], np.int32)
    counts = np.empty(len(terms), np.uint32)
    job.terms, job.counts = <int32_t*>cnp.PyArray_DATA(terms), <uint32_t*>cnp.PyArray_DATA(counts)
    job.run()
    return offsets, terms, counts


cdef class Counting(Job):
    cdef const int32_t* terms
    cdef Py_ssize_t n_entries, n_terms
    cdef int64_t* frequencies  # a row for each worker

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef int64_t* frequencies = self.frequencies + worker * self.n_terms
        cdef Span entries = span_of(task, ENTRIES_PER_STEP, self.n_entries)
        cdef Py_ssize_t k
        for k in range(entries.start, entries.start + entries.count):
            frequencies[self.terms[k]] += 1
        return OK


def count_documents(cnp.ndarray terms, Py_ssize_t n_terms, n_threads):
    """How often each number below `n_terms` occurs in `terms`."""
    cdef Counting job = Counting.__new__(Counting)
    job.terms = <const int32_t*>cnp.PyArray_DATA(terms)
    job.n_entries, job.n_terms = len(terms), n_terms
    job.n_tasks = ceil_div(job.n_entries, ENTRIES_PER_STEP)
    # Each worker adds a row to clear and to sum, so their best number is a square root.
    job.n_workers = min(
        count_workers(n_threads, job.n_entries), <int>sqrt(job.n_entries // (n_terms + 1)) or 1
    )
    cdef cnp.ndarray frequencies = np.zeros((job.n_workers, n_terms), np.int64)
    job.frequencies = <int64_t*>cnp.PyArray_DATA(frequencies)
    job.run()
    return frequencies.sum(axis=0)


cdef class Weighing(SetsJob):
    cdef const uint32_t* counts
    cdef const double* factors
    cdef double* out
    cdef bint to_unit_length
    cdef double fixed, per_token

    cdef Status visit(self, int worker, Span rows) noexcept nogil:
        cdef const int32_t* terms = <const int32_t*>self.sets.view.members
        cdef const uint32_t* counts = self.counts
        cdef double* out = self.out
        cdef Py_ssize_t row, start, end, k
        cdef int64_t n_tokens
        cdef double total, half_saturation
        for row in range(rows.start, rows.start + rows.count):
            start, end = self.sets.view.offsets[row], self.sets.view.offsets[row + 1]
            total, n_tokens = 0, 0
            for k in range(start, end):
                out[k] = counts[k] * self.factors[terms[k]]
                total += out[k] * out[k]
                n_tokens += counts[k]
            if self.to_unit_length and total:
                total = 1 / sqrt(total)
                for k in range(start, end):
                    out[k] *= total
            elif self.fixed:
                half_saturation = self.fixed + self.per_token * n_tokens
                for k in range(start, end):
                    out[k] /= counts[k] + half_saturation
        return OK


def weigh(
    Sets terms, cnp.ndarray counts, cnp.ndarray factors, n_threads, *, bint to_unit_length=False,
    double fixed=0, double per_token=0,
):
    """Each count times its term's float64 factor; then either scaled so that rows have unit length
    or, as in BM25, divided by ``count + fixed + per_token * the row's total count``."""
    cdef cnp.ndarray out = np.empty(len(counts))
    cdef Weighing job = Weighing.__new__(Weighing)
    job.counts, job.out = <const uint32_t*>cnp.PyArray_DATA(counts), <double*>cnp.PyArray_DATA(out)
    job.factors = <const double*>cnp.PyArray_DATA(factors)
    job.to_unit_length, job.fixed, job.per_token = to_unit_length, fixed, per_token
    job.plan(terms, 10, 2, n_threads)
    job.run()
    return out
