"""Blocks of distances between sparse rows, from the columns that they share.

A sum of differences is size(x) + size(y) - shared(x, y), and only the last needs the pair. The
subtraction cancels for close rows, which therefore become suspects.
"""

from libc.string cimport memset

from simkern._engine.blocks cimport TRIANGLE, Scores
from simkern._engine.memory cimport clamp
from simkern._engine.metric cimport CENTRED_UNIT, MEMBERSHIP, roundoff
from simkern._engine.postings cimport Entry, build_postings, free_listing, list_rows
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY
from simkern._kernels.tables cimport *

cdef enum:
    RUN = 512  # entries of a row that are summed without compensation
    BLOCK_ROWS = 2048


cdef class Overlaps(Blocks):
    def __dealloc__(self):
        cdef int worker
        for worker in range(self.n_allocated):
            free_listing(&(<OverlapWorker*>self.workers[worker]).x)

    cdef void* new_worker(self) except NULL:
        cdef OverlapWorker* worker = <OverlapWorker*>self.arena.zeros(sizeof(OverlapWorker))
        cdef Py_ssize_t row_bytes = self.y_block * self.kernels.itemsize
        worker.desk = self.scorer.new_desk()
        worker.found = <Overlap*>self.arena.take(2 * RUN * sizeof(Overlap))
        worker.sums = self.arena.zeros(self.x_strip * row_bytes)
        worker.partial_sums = self.arena.take(2 * row_bytes)
        self.n_allocated += 1
        return worker

    cdef void sum_row(
        self, OverlapWorker* worker, const Terms* terms, Py_ssize_t row, Py_ssize_t block, void* out
    ) noexcept nogil:
        """What the listing's `row` shares with each row of a block."""
        cdef const Py_ssize_t* ends = <const Py_ssize_t*>worker.x.ends.data + row
        cdef const Entry* entries = <const Entry*>worker.x.entries.data
        cdef Block sums = Block(out, 0, 1, self.postings.blocks[block].rows.count)
        cdef Py_ssize_t row_bytes = self.y_block * self.kernels.itemsize, start = ends[0], n
        cdef char* carries = <char*>worker.partial_sums + row_bytes
        while True:
            n = self.postings.find(
                block, entries + start, min(ends[1] - start, <Py_ssize_t>RUN),
                <const double*>terms.weights, worker.found,
            )
            self.kernels.overlap(terms, worker.found, n, &sums)
            if start > ends[0]:
                self.kernels.merge(terms.step, &sums, out, carries)
            start += RUN
            if start >= ends[1]:
                return
            if sums.values == out:
                sums.values = worker.partial_sums
                memset(carries, 0, row_bytes)

    cdef double sum_error(self, Py_ssize_t n_entries) noexcept nogil:
        """Bounds the error of a total over so many shared columns: relative to |x| |y| for
        products, and else to size(x) + size(y) + the total."""
        cdef double n_roundings = min(n_entries + 1, <Py_ssize_t>RUN) + 16
        if self.metric.is_norm():
            n_roundings += 8 * self.terms.p  # the error of the powers
        # Rows that are not centred are up to sqrt(2) times as long as they would be if they were.
        if self.metric.form == CENTRED_UNIT:
            n_roundings *= 3
        # The sizes and the scorer add up to 256 terms in a lane.
        return n_roundings * roundoff(self.kernels.dtype == FLOAT32) + 264 * roundoff(False)

    cdef Status compute(
        self, int worker_index, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef OverlapWorker* worker = <OverlapWorker*>self.workers[worker_index]
        cdef Block sums = Block(worker.sums, self.y_block, x_strip.count, y_block.count)
        cdef Py_ssize_t i, first = x_strip.start - x_block.start
        cdef Finish finish = self.finish
        cdef Block results = scores.block if scores.block.values else sums
        if list_rows(self.scorer, worker.desk, True, x_block, &worker.x) != OK:
            return OUT_OF_MEMORY
        for i in range(x_strip.count):
            self.sum_row(
                worker, &self.terms, first + i, y_block.start // self.y_block,
                <double*>worker.sums + i * self.y_block,
            )
        cdef const double* x_sizes = <const double*>worker.x.sizes.data + first
        cdef const double* y_sizes = self.postings.sizes + y_block.start
        if self.metric.form == MEMBERSHIP or self.metric.terms.step != PRODUCT:
            finish.x_terms, finish.y_terms = x_sizes, y_sizes
        scores[0] = Scores(results, self.kernels.finish(&finish, &sums, &results), x_sizes, y_sizes)
        return OK


cdef Overlaps overlaps_with(Metric metric, Rows x, Rows y, Postings postings):
    cdef Overlaps overlaps = Overlaps.__new__(Overlaps)
    overlaps.bind(metric, x, y, True)
    overlaps.postings, overlaps.kernels = postings, postings.kernels
    overlaps.terms, overlaps.finish = metric.terms, metric.finish
    if metric.terms.step == SQUARED_DIFFERENCE:
        overlaps.terms.step, overlaps.finish.scale = PRODUCT, -2
    elif metric.terms.step != PRODUCT:
        overlaps.finish.scale = -1
    overlaps.y_block, overlaps.x_strip = postings.block_rows, 1
    overlaps.x_block = clamp(<Py_ssize_t>((1 << 16) / (x.mean_entries() + 1)), 1, 1024)
    overlaps.pair_cost = 1 + min(x.mean_entries(), y.mean_entries()) * (
        0.3 if metric.terms.step == REAL_POWER else 0.03
    )
    return overlaps


cdef Blocks overlap_blocks(Metric metric, Rows x, Rows y, Purpose purpose, n_threads):
    cdef Overlaps overlaps = overlaps_with(
        metric, x, y, build_postings(metric, y, False, BLOCK_ROWS, n_threads)
    )
    cdef double error = overlaps.sum_error(y.longest_row)
    overlaps.finish.checked = not metric.is_count()
    if metric.is_angular():
        overlaps.finish.floor = 2 * error
    elif overlaps.finish.checked:
        overlaps.finish.floor = metric.underflow_floor(x, y, False)
        overlaps.finish.slack = error / (metric.total_tolerance(False) - error)
    if purpose == TRIANGLE:
        overlaps.x_strip = 16
    return overlaps
