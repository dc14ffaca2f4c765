"""Runs the integer tile over panels of Y for a search."""

from libc.math cimport INFINITY, NAN

from simkern._engine.collector cimport (
    Slot, admits, are_concluded, doubts_exceed, is_closed, limit_to_aim_at, offer
)
from simkern._engine.memory cimport ceil_div, clamp
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Status

cdef Sieve PASS_NONE = Sieve(0, 0, INFINITY, NULL)


cdef class PanelScreen(Screen):
    """Sifts inside the tile, and bounds the hits in batches so that their latencies overlap."""

    cdef int bind(self, Metric metric, Panels panels, Step step) except -1:
        cdef Py_ssize_t n_rows = Y_BLOCK_BYTES // (4 * max(panels.n_words, 1))
        self.metric, self.panels, self.kernels = metric, panels, panels.floats
        self.step, self.arena = step, Arena()
        self.y_block = MAX_PANEL_ROWS * clamp(n_rows // MAX_PANEL_ROWS, 1, 8)
        self.x_block, self.least_x_block = clamp(2 * n_rows, 48, 512), 120
        return 0

    cdef int allocate(self, int n_workers) except -1:
        cdef Worker* worker
        cdef int index
        self.workers = <Worker**>self.arena.take(n_workers * sizeof(Worker*))
        for index in range(n_workers):
            worker = self.workers[index] = <Worker*>self.arena.take(sizeof(Worker))
            worker.rows, worker.n_hits, worker.passes_copies = Span(0, 0), 0, False
            worker.queries = <Query*>self.arena.take(self.x_block * sizeof(Query))
            worker.meshes = <Mesh*>self.arena.zeros(2 * self.x_block * sizeof(Mesh))
            worker.mirror_terms = <float*>self.arena.zeros(self.mirror_rows * sizeof(float))
            worker.job.meshes = worker.meshes
            worker.job.step, worker.job.panels = self.step, self.panels.words
            worker.job.scales = self.scales
            self.equip(worker)
        return 0

    cdef int equip(self, Worker* worker) except -1:
        return 0

    cdef void take(self, Worker* worker, Span queries) noexcept nogil:
        """Set the worker's `job.x` and `queries`."""

    cdef bint take_if_new(self, Worker* worker, Span queries) noexcept nogil:
        cdef Py_ssize_t i
        if worker.rows.start == queries.start and worker.rows.count == queries.count:
            return False
        worker.rows = queries
        self.take(worker, queries)
        for i in range(queries.count):
            worker.queries[i].limit = NAN
        return True

    cdef void seed(self, Worker* worker, Collector collector, Span strip, Span rows) noexcept nogil:
        """Give new queries first limits from the rows that they are about to meet, if there is a
        cheap way to. It may leave their sums in `job.known`."""

    cdef Status scan(self, int index, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Worker* worker = self.workers[index]
        cdef Py_ssize_t i, n_begun, stop = rows.start + rows.count, height = self.kernels.tile_rows
        cdef bint are_new = self.take_if_new(worker, queries)
        cdef Span block = Span(rows.start, min(self.y_block + are_new * self.lead, rows.count))
        cdef Span strip
        if collector.passes_copies and not worker.passes_copies:
            worker.passes_copies = True
            for i in range(queries.count):
                worker.queries[i].limit = NAN
        worker.job.mirrored = collector.mirror != NULL
        if collector.mirror:
            self.aim_mirror(worker, <Collector>collector.mirror, rows)
        while block.count > 0:
            for i in range(ceil_div(queries.count, height)):
                strip, worker.job.known.values = span_of(i, height, queries.count), NULL
                if are_new and block.start == rows.start:
                    self.seed(worker, collector, strip, block)
                self.sift(worker, collector, strip, block, stop)
                n_begun = strip.start + 24 if block.start == rows.start else queries.count
                if doubts_exceed(collector, collector.doubts_allowed * n_begun):
                    collector.abandoned, worker.n_hits, worker.rows.count = True, 0, 0
                    return OK
            self.offer_hits(worker, collector, stop)
            block.start += block.count
            block.count = min(self.y_block, stop - block.start)
        return OK

    cdef void sift(
        self, Worker* worker, Collector collector, Span strip, Span rest, Py_ssize_t stop
    ) noexcept nogil:
        while rest.count > 0 and not are_concluded(collector, strip):
            self.aim_meshes(worker, collector, strip, rest.start)
            worker.n_hits += self.panels.kernels.screen(
                &worker.job, strip, &rest, worker.hits + worker.n_hits
            )
            if worker.n_hits >= HIT_BATCH:
                self.offer_hits(worker, collector, stop)

    cdef void aim_meshes(
        self, Worker* worker, Collector collector, Span strip, Py_ssize_t position
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef const Slot* slot
        cdef Query* query
        cdef Sieve sieve
        cdef bint ties
        for i in range(strip.start, strip.start + strip.count):
            slot, query = &collector.slots[i], &worker.queries[i]
            ties = position < slot.limit_position
            if slot.limit == query.limit and ties == query.ties:
                continue
            query.limit, query.ties = slot.limit, ties
            sieve = PASS_NONE
            if not is_closed(slot, ties):
                sieve = self.aim(query, limit_to_aim_at(collector, slot, ties), ties)
            if not sieve.terms:
                sieve.terms = self.panels.terms
            for j in range(2 * worker.passes_copies):
                if sieve.terms == self.open_terms[j]:
                    sieve.terms = self.barred_terms[j]
            worker.meshes[2 * i] = as_mesh(sieve)

    cdef void offer_hits(self, Worker* worker, Collector collector, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t h, i, n = 0
        cdef Hit hit
        for h in range(worker.n_hits):
            hit = worker.hits[h]
            if hit.position < stop and admits(collector, &collector.slots[hit.query], hit.position):
                worker.hits[n].query = hit.query
                worker.candidates[n] = Candidate(INFINITY, hit.position, -INFINITY)
                self.bound(&worker.queries[hit.query], hit.sum, &worker.candidates[n])
                n += 1
        # Backward: where rows come ever closer, the last then turn the others away, and where they
        # come ever farther, few pass the sieve at all. Within a radius, ties sort best in order.
        for i in range(n):
            h = n - 1 - i if collector.k else i
            offer(collector, &collector.slots[worker.hits[h].query], worker.candidates[h])
        if collector.mirror:
            self.offer_to_mirror(worker, <Collector>collector.mirror, n)
        worker.n_hits = 0

    cdef Sieve mirror_sieve(self, const Query* query) noexcept nogil:
        """With the mirror terms, passes each row of Y to which this query may be an answer."""
        return Sieve(0, 0, -INFINITY, NULL)

    cdef double mirror_term(self, Py_ssize_t position, double limit) noexcept nogil:
        return 0

    cdef void aim_mirror(self, Worker* worker, Collector mirror, Span rows) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(rows.count):
            worker.mirror_terms[i] = self.mirror_term(rows.start + i, mirror.slots[i].limit)
        for i in range(worker.rows.count):
            worker.meshes[2 * i + 1] = as_mesh(self.mirror_sieve(&worker.queries[i]))
            worker.meshes[2 * i + 1].terms = worker.mirror_terms - rows.start

    cdef void offer_to_mirror(self, Worker* worker, Collector mirror, Py_ssize_t n) noexcept nogil:
        cdef Candidate candidate
        cdef Py_ssize_t h, j
        cdef double limit
        cdef Slot* slot
        for h in range(n):
            candidate = worker.candidates[h]
            j = candidate.position - mirror.slots[0].query
            slot, limit = &mirror.slots[j], mirror.slots[j].limit
            candidate.position = worker.rows.start + worker.hits[h].query
            offer(mirror, slot, candidate)
            if slot.limit < limit:
                worker.mirror_terms[j] = self.mirror_term(slot.query, slot.limit)
