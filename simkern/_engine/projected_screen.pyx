"""The Euclidean screen for correlated columns: sift by the rows' projections, which are a fraction
as long, and bound the few hits by their whole codes.

With a projection P that lengthens no vector, |x - y| >= |Px - Py|. A projected code stands for Px
within the sum of the two roundings' errors, so the Euclidean sieve applies to it as it is.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from simkern._engine.byte_screens cimport EuclideanScreen, code_screen
from simkern._engine.codes cimport Rounded, projected_cost
from simkern._engine.collector cimport Collector
from simkern._engine.memory cimport CACHE_LINE, prefetch_line
from simkern._engine.ordering cimport Candidate
from simkern._engine.panel_screen cimport Query, Worker
from simkern._kernels.tables cimport Hit, Sieve, Span

cdef enum:
    LOOKAHEAD = 3


cdef class ProjectedScreen(EuclideanScreen):
    cdef EuclideanScreen whole  # which only takes queries and gives bounds

    cdef int allocate(self, int n_workers) except -1:
        cdef Py_ssize_t index, i
        cdef Worker* worker
        self.whole.x_block = self.x_block
        self.whole.allocate(n_workers)
        EuclideanScreen.allocate(self, n_workers)
        for index in range(n_workers):
            worker = self.workers[index]
            worker.whole = self.whole.workers[index]
            for i in range(self.x_block):
                worker.queries[i].whole = &worker.whole.queries[i]
                # A closed query is never aimed, yet wild rows pass its sieve.
                worker.queries[i].whole_sieve = Sieve(0, 0, INFINITY, self.whole.codes.terms)
        return 0

    cdef void encode(self, Worker* worker, Span queries, Rounded* rounded) noexcept nogil:
        worker.whole.rows = worker.rows
        self.whole.encode(worker.whole, queries, rounded)
        self.whole.file_queries(worker.whole, queries, rounded)
        self.encoder.project(
            worker.encoder, worker.whole.panel, queries.count, worker.panel, rounded
        )

    cdef Sieve aim(self, void* projected, double limit, bint ties) noexcept nogil:
        cdef Query* query = <Query*>projected
        query.whole_sieve = self.whole.aim(query.whole, limit, ties)
        if not query.whole_sieve.terms:
            query.whole_sieve.terms = self.whole.codes.terms
        return EuclideanScreen.aim(self, query, limit, ties)

    cdef void refine(self, Worker* worker, Hit* hits, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t h, k, n_words = self.whole.codes.n_words
        cdef const uint32_t* codes = self.whole.codes.words
        for h in range(n):
            for k from 0 <= k < n_words by CACHE_LINE // 4:
                prefetch_line(codes + hits[min(h + LOOKAHEAD, n - 1)].position * n_words + k)
            hits[h].sum = self.codes.kernels.multiply(
                worker.whole.queries[hits[h].query].words, codes + hits[h].position * n_words,
                n_words,
            )

    cdef void offer_hits(self, Worker* worker, Collector collector, Py_ssize_t stop) noexcept nogil:
        """Sift the hits again, by their whole codes, which turn most of them away."""
        cdef Py_ssize_t h, n = 0
        cdef const Sieve* sieve
        cdef Hit hit
        self.refine(worker, worker.hits, worker.n_hits)
        for h in range(worker.n_hits):
            worker.hits[n] = hit = worker.hits[h]
            sieve = &worker.queries[hit.query].whole_sieve
            n += not (
                (hit.sum + sieve.factor) * self.whole.scales[hit.position]
                < sieve.bar + sieve.weight * (<const float*>sieve.terms)[hit.position]
            )
        worker.n_hits = n
        EuclideanScreen.offer_hits(self, worker, collector, stop)

    cdef void bound(self, void* projected, double value, Candidate* candidate) noexcept nogil:
        self.whole.bound((<Query*>projected).whole, value, candidate)


cdef Screen projected_screen(Codes codes, Rows x):
    cdef ProjectedScreen screen = ProjectedScreen.__new__(ProjectedScreen)
    screen.whole = <EuclideanScreen>code_screen(codes, x)
    if screen.whole is None:
        return None
    screen.bind_codes(codes.projected, screen.whole.encoder)
    screen.pair_cost, screen.spare_seeds = projected_cost(codes.basis), 24
    screen.can_mirror = False  # at this cost a pair, symmetry saves less than it adds
    # It is the whole codes that must stay in the cache.
    screen.x_block, screen.likely_error = screen.whole.x_block, screen.whole.likely_error
    return screen
