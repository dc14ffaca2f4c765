"""Blocks of distances between sparse rows, from the columns that they share.

A sum of differences is size(x) + size(y) - shared(x, y), and only the last needs the pair. The
subtraction cancels for close rows, which therefore become suspects.
"""

from libc.string cimport memset

from simkern._engine.blocks cimport Scores
from simkern._engine.loader cimport Loader, Row
from simkern._engine.memory cimport Arena, clamp
from simkern._engine.metric cimport CENTRED_UNIT, MEMBERSHIP, roundoff
from simkern._engine.postings cimport (
    N_FLAGS, STRIP_ROWS, Entry, FloatPostings, Listing, PostingBlock, even_block_rows,
    free_listing, list_rows,
)
from simkern._engine.scorer cimport Desk
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Status
from simkern._kernels.tables cimport *

cdef enum:
    BLOCK_ROWS = 4096  # whose sums fit the L1 cache
    SKEW = 32  # keeps rows of sums out of each other's cache sets


cdef Terms shared_terms(Metric metric, double* factor) noexcept:
    """The step for shared columns, and the factor with which their sum enters the total."""
    cdef Terms terms = metric.terms
    factor[0] = metric.finish.scale if terms.step == PRODUCT else -1
    if terms.step == SQUARED_DIFFERENCE:
        terms.step, factor[0] = PRODUCT, -2
    return terms


cdef double sum_error(Metric metric, Py_ssize_t n_terms, bint single) noexcept nogil:
    """Bounds the error of a total over so many shared columns: relative to |x| |y| for products,
    and else to size(x) + size(y) + the total."""
    cdef double n_roundings = n_terms + 16
    if metric.is_norm():
        n_roundings += 8 * metric.terms.p  # the error of the powers
    # Rows that are not centred are up to sqrt(2) times as long as they would be if they were.
    if metric.form == CENTRED_UNIT:
        n_roundings *= 3
    # The sizes of a p-norm add up to 256 terms in a lane.
    return n_roundings * roundoff(single) + 264 * roundoff(False) + metric.scorer_error()


cdef Finish overlap_finish(Metric metric, Rows x, Rows y, Py_ssize_t n_terms) noexcept:
    """For float64 sums of so many terms without compensation."""
    cdef Finish finish = metric.finish
    cdef double error = sum_error(metric, n_terms, False)
    shared_terms(metric, &finish.scale)
    finish.checked = not metric.is_count()
    if metric.is_angular():
        finish.floor = 2 * error
    elif finish.checked:
        finish.floor = metric.underflow_floor(x, y, False)
        error -= metric.scorer_error()  # which matters only beside the scorer's own distances
        finish.slack = error / (metric.total_tolerance(False) - error)
    return finish


cdef double overlap_pair_cost(Metric metric, Rows x, Rows y) noexcept:
    cdef double entry_cost = 0.3 if metric.terms.step == REAL_POWER else 0.03
    return 0.1 + entry_cost * min(x.mean_entries(), y.mean_entries())


cdef struct Worker:
    Desk* desk
    Listing x
    Overlap* room
    double* sums
    double* partial_sums  # and their carries, for rows of several runs


cdef class Overlaps(Blocks):
    cdef FloatPostings postings
    cdef Terms terms
    cdef Finish finish
    cdef int n_allocated

    def __dealloc__(self):
        cdef int worker
        for worker in range(self.n_allocated):
            free_listing(&(<Worker*>self.workers[worker]).x)

    cdef void* new_worker(self) except NULL:
        cdef Worker* worker = <Worker*>self.arena.zeros(sizeof(Worker))
        worker.desk = self.scorer.new_desk()
        worker.room = <Overlap*>self.arena.take(
            (STRIP_ROWS + 1) * (ENTRY_RUN + 1) * sizeof(Overlap)
        )
        worker.sums = <double*>self.arena.take(self.x_strip * (self.y_block + SKEW) * 8)
        worker.partial_sums = <double*>self.arena.take(2 * self.y_block * sizeof(double))
        self.n_allocated += 1
        return worker

    cdef void sum_strip(
        self, Worker* worker, Py_ssize_t first, const PostingBlock* block, const Block* sums
    ) noexcept nogil:
        """What some rows of the listing share with each row of a block."""
        cdef const Py_ssize_t* ends = <const Py_ssize_t*>worker.x.ends.data + first
        cdef const Entry* entries = <const Entry*>worker.x.entries.data
        cdef Block part = Block(worker.partial_sums, 0, 1, sums.n_columns)
        cdef double* carries = worker.partial_sums + self.y_block
        cdef SharedColumns shared[STRIP_ROWS]
        cdef Overlap* room = worker.room
        cdef Py_ssize_t i, start, n
        cdef double* row
        for i in range(sums.n_rows):
            n = min(ends[i + 1] - ends[i], <Py_ssize_t>ENTRY_RUN)
            shared[i] = self.postings.find(block, entries + ends[i], n, &self.terms, room)
            room += n + 1
        self.kernels.overlap_dense(&self.terms, shared, sums)
        for i in range(sums.n_rows):
            row = <double*>sums.values + i * sums.stride
            if shared[i].n_sparse:
                self.kernels.overlap(&self.terms, &shared[i], NULL, row, NULL, NULL)
            if ends[i + 1] - ends[i] > ENTRY_RUN:
                memset(carries, 0, self.y_block * sizeof(double))
            for start from ends[i] + ENTRY_RUN <= start < ends[i + 1] by ENTRY_RUN:
                n = min(ends[i + 1] - start, <Py_ssize_t>ENTRY_RUN)
                shared[i] = self.postings.find(block, entries + start, n, &self.terms, room)
                self.kernels.overlap_dense(&self.terms, &shared[i], &part)
                self.kernels.overlap(&self.terms, &shared[i], NULL, part.values, NULL, NULL)
                self.kernels.merge(self.terms.step, &part, row, carries)

    cdef Status compute(
        self, int worker_index, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef Worker* worker = <Worker*>self.workers[worker_index]
        cdef Block sums = Block(worker.sums, self.y_block + SKEW, x_strip.count, y_block.count)
        cdef Block results = scores.block if scores.block.values else sums
        cdef Py_ssize_t first = x_strip.start - x_block.start
        cdef Finish finish = self.finish
        if list_rows(self.scorer, worker.desk, True, x_block, &worker.x) != OK:
            return OUT_OF_MEMORY
        self.sum_strip(worker, first, &self.postings.blocks[y_block.start // self.y_block], &sums)
        cdef const double* x_sizes = <const double*>worker.x.sizes.data + first
        cdef const double* y_sizes = self.postings.sizes + y_block.start
        if self.metric.form == MEMBERSHIP or self.metric.terms.step != PRODUCT:
            finish.x_terms, finish.y_terms = x_sizes, y_sizes
        scores.has_suspects = self.kernels.finish(&finish, &sums, &results)
        scores.block, scores.x_lengths, scores.y_lengths = results, x_sizes, y_sizes
        return OK


cdef const char* flag_columns(Loader loader, Arena arena) except NULL:
    """Those of a small X, which are the only ones that need postings."""
    cdef char* flags = <char*>arena.zeros(N_FLAGS)
    cdef Py_ssize_t i, k
    cdef Row row
    loader.allocate(&row)
    for i in range(loader.rows.view.n_rows):
        loader.load(i, &row)
        for k in range(row.count):
            flags[row.columns[k] & N_FLAGS - 1] = True
    return flags


cdef Blocks overlap_blocks(Metric metric, Rows x, Rows y, n_threads):
    cdef Overlaps overlaps = Overlaps.__new__(Overlaps)
    overlaps.bind(metric, x, y, True)
    overlaps.postings = FloatPostings.__new__(FloatPostings)
    if 4 * x.n_stored < min(y.n_stored, 4 * N_FLAGS):
        overlaps.postings.wanted = flag_columns(overlaps.scorer.x, overlaps.arena)
    # Blocks decide which columns are dense, and so the roundings: threads must not change them.
    block_rows = even_block_rows(y, BLOCK_ROWS, MAX_PANEL_ROWS, 4)
    overlaps.postings.build_in(metric, y, False, block_rows, n_threads)
    overlaps.kernels, overlaps.sums_every_pair = overlaps.postings.kernels, True
    overlaps.finish = overlap_finish(metric, x, y, min(y.longest_row + 1, <Py_ssize_t>ENTRY_RUN))
    overlaps.terms = shared_terms(metric, &overlaps.finish.scale)
    overlaps.x_block = clamp(<Py_ssize_t>((1 << 16) / (x.mean_entries() + 1)), 1, 1024)
    overlaps.x_strip = STRIP_ROWS
    overlaps.y_block = overlaps.postings.block_rows
    overlaps.pair_cost = 1 + overlap_pair_cost(metric, x, y) + (
        (20 + x.mean_entries()) / max(y.view.n_rows, 1)  # for listing X
    )
    return overlaps
