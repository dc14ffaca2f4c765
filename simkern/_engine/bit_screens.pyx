"""Search among bits, where counts of common ones give Hamming and Jaccard distances exactly."""

from libc.stdint cimport int32_t, uint32_t

from simkern._engine.collector cimport Collector, is_concluded
from simkern._engine.memory cimport ceil_div, clamp
from simkern._engine.ordering cimport Candidate
from simkern._engine.packer cimport Packer, Packing, make_packer
from simkern._engine.panel_screen cimport Y_BLOCK_BYTES, PanelScreen, Query, Worker
from simkern._engine.rows cimport span_of
from simkern._engine.screen cimport aim_at_counts, distance_of_counts
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._engine.words cimport Words, as_bits, count_scale, prefers_slices
from simkern._kernels.tables cimport *

cdef enum:
    TASK_ROWS = 2 * MAX_SLICE_ROWS


cdef class BitPanels(Panels):
    """`terms` counts each row's members."""


cdef class BuildBitPanels(Job):
    cdef BitPanels panels
    cdef Words bits
    cdef Packer packer

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t j, n_words = self.panels.n_words
        cdef Packing packing  # words are read in place, so it holds nothing but its rows
        packing.rows, packing.storage = span_of(task, TASK_ROWS, self.panels.n_rows), NULL
        cdef uint32_t* words = self.panels.words + packing.rows.start * n_words
        if self.panels.sliced:
            self.bits.fill_slices(packing.rows, words)
        else:
            self.packer.fill_panels(&packing, Span(0, n_words), words)
        for j in range(packing.rows.start, packing.rows.start + packing.rows.count):
            self.panels.terms[j] = self.bits.terms[j]
        return OK


cdef BitPanels build_bit_panels(Rows y, Py_ssize_t n_queries, n_threads):
    """For queries about as full as the rows themselves."""
    cdef BuildBitPanels job = BuildBitPanels.__new__(BuildBitPanels)
    cdef BitPanels panels = BitPanels.__new__(BitPanels)
    job.panels, job.bits = panels, as_bits(y, n_threads)
    panels.sliced = prefers_slices(job.bits, n_queries, y.view.n_rows)
    panels.allocate(
        y.view.n_rows, job.bits.rows.view.n_columns,
        MAX_SLICE_ROWS if panels.sliced else MAX_PANEL_ROWS,
    )
    job.packer = make_packer(job.bits.rows, panels.floats, panels.n_words)
    job.n_tasks = ceil_div(y.view.n_rows, TASK_ROWS)
    job.n_workers = count_workers(n_threads, 0.5 * y.view.n_rows * panels.n_words)
    job.run()
    return panels


cdef class BitScreen(PanelScreen):
    cdef Words bits
    cdef double factor

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        cdef Py_ssize_t i, n_words = self.panels.n_words
        worker.job.x = Block(
            <uint32_t*>self.bits.rows.view.values + queries.start * n_words, n_words,
            queries.count, n_words,
        )
        for i in range(queries.count):
            worker.queries[i].row.code_sum = self.bits.terms[queries.start + i]

    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil:
        return aim_at_counts(
            self.metric, (<Query*>query).row.code_sum, self.factor, limit, ties,
            self.panels.terms,
        )

    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil:
        cdef double sizes = (<Query*>query).row.code_sum + self.panels.terms[candidate.position]
        candidate.lower = distance_of_counts(self.metric, sizes, self.factor * value)
        candidate.upper = candidate.lower


cdef class SliceScreen(BitScreen):
    """Counts in slices come a row at a time, and are sifted afterwards."""

    cdef int equip(self, Worker* worker) except -1:
        worker.sums = <int32_t*>self.arena.take(self.y_block * sizeof(float))
        return 0

    cdef Status scan(self, int index, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Worker* worker = self.workers[index]
        cdef Py_ssize_t number, i, n_words = self.panels.n_words
        cdef Terms terms = Terms(SLICED_BITS, 1, NULL)
        cdef Block query, sums
        cdef Span block
        self.take_if_new(worker, queries)
        for number in range(ceil_div(rows.count, self.y_block)):
            block = span_of(number, self.y_block, rows.count)
            block.start += rows.start
            sums = Block(worker.sums, 0, 1, block.count)
            for i in range(queries.count):
                if is_concluded(&collector.slots[i]):
                    continue
                query = Block(<uint32_t*>worker.job.x.values + i * n_words, 0, 1, n_words)
                self.panels.kernels.tile(
                    &terms, &query, self.panels.words + block.start * n_words, &sums,
                    Destination(NULL, NULL, 0, 0),
                )
                self.harvest(collector, &collector.slots[i], &worker.queries[i], sums.values, block)
        return OK


cdef Screen bit_screen(Metric metric, BitPanels panels, Rows x, n_threads):
    cdef BitScreen screen = SliceScreen() if panels.sliced else BitScreen()
    screen.bind(metric, panels, COMMON_BITS)
    screen.bits, screen.factor = as_bits(x, n_threads), -count_scale(metric)
    screen.pair_cost = 0.1 + 0.5 * panels.n_words / panels.floats.n_lanes
    if panels.sliced:
        screen.y_block = MAX_SLICE_ROWS * clamp(
            Y_BLOCK_BYTES // (4 * panels.n_words * MAX_SLICE_ROWS), 1, 8
        )
    return screen
