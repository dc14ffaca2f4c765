"""Ranking by a weighted sum of signals, inside the search engine's top-k selection.

A `Blend` stands in for a corpus of positively weighted terms under the negative dot product. Its
distance is minus the blended score, or infinite for a document that shares no term with the query.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, asin, fabs, sqrt, sqrtf

from simkern._engine.collector cimport Candidate, Collector, Slot, is_closed
from simkern._engine.corpus cimport Corpus
from simkern._engine.overlaps cimport overlap_pair_cost, sum_error
from simkern._engine.posting_screen cimport PostingScreen, Reader
from simkern._engine.postings cimport (
    MOST_ROW_ENTRIES, FloatPostings, ListedRow, Listing, PostingBlock, build_postings, free_listing,
    list_rows, listed_row,
)
from simkern._engine.rows cimport Rows
from simkern._engine.scorer cimport Desk, Scorer, make_scorer
from simkern._engine.screen cimport Screen
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Status
from simkern._kernels.tables cimport *

import numpy as np

cnp.import_array()

SIGNALS = ("text", "prominence", "location", "history")
MOST_TERMS_IN_TEXT = MOST_ROW_ENTRIES

cdef enum:
    TEXT, PROMINENCE, LOCATION, HISTORY, N_SIGNALS

cdef double EARTH_RADIUS = 6371.0 / 50  # in units of the distance at which nearness is a half


cdef class Blend(Corpus):
    """`weights` follow `SIGNALS`. A signal that is not given is 0.

    `prominence` has a value for each document. `places` and `near` hold the documents' and the
    queries' points on the unit sphere, NaN if unknown, in three rows. `history` has a row for each
    query.
    """

    cdef Rows history
    cdef list arrays
    cdef double weights[N_SIGNALS]
    cdef const double* prominence
    cdef const double* places
    cdef const double* near

    def __init__(
        self, Corpus corpus, Py_ssize_t n_queries, weights, prominence, places, near, Rows history
    ):
        self.metric, self.rows, self.built = corpus.metric, corpus.rows, corpus.built
        self.n_queries, self.weights, self.history, self.arrays = n_queries, weights, history, []
        self.most_queries = n_queries
        self.prominence, self.places = hold(self, prominence), hold(self, places)
        self.near = hold(self, near)

    def signals(self, Rows x, queries, positions):
        """The values of the signals, in a row for each pair of a query and a document."""
        cdef BlendScorer scorer = self.scorer(x)
        cdef Desk* desk = scorer.new_desk()
        cdef cnp.ndarray values = np.empty((len(queries), N_SIGNALS))
        cdef double* out = <double*>cnp.PyArray_DATA(values)
        for query, position in zip(queries.tolist(), positions.tolist()):
            scorer.evaluate(desk, query, position, out)
            out += N_SIGNALS
        return values

    cdef Scorer scorer(self, Rows x):
        cdef BlendScorer scorer = BlendScorer.__new__(BlendScorer)
        cdef Scorer text = make_scorer(self.metric, x, self.rows, True)
        scorer.blend, scorer.text, scorer.arena = self, text, text.arena
        scorer.metric, scorer.x, scorer.y = text.metric, text.x, text.y
        scorer.pair_cost = 2 * text.pair_cost
        if self.history is not None:
            scorer.history = make_scorer(self.metric, self.history, self.rows, True)
        return scorer

    cdef Screen screen(self, Scorer scorer, double k, bint may_rank, n_threads):
        cdef Rows x = scorer.x.rows
        cdef BlendScreen screen = BlendScreen.__new__(BlendScreen)
        if "float32 postings" not in self.built:
            self.built["float32 postings"] = build_postings(self.metric, self.rows, True, n_threads)
        screen.postings = self.built["float32 postings"]
        screen.bind(scorer, screen.postings)
        screen.blend, screen.history = self, (<BlendScorer>scorer).history
        screen.kernels, screen.x_block = screen.postings.kernels, 256
        screen.pair_cost = 1 + overlap_pair_cost(self.metric, x, self.rows)
        screen.scale = max([fabs(weight) for weight in self.weights]) or 1
        return screen

    cdef inline void locate(self, Py_ssize_t i, Py_ssize_t j, double* values) noexcept nogil:
        """Write the signals that need no text."""
        cdef Py_ssize_t axis, n = self.rows.view.n_rows
        cdef double step, squared_chord = 0
        values[PROMINENCE] = self.prominence[j] if self.prominence else 0
        values[LOCATION] = 0
        if self.near:
            for axis in range(3):
                step = self.places[axis * n + j] - self.near[axis * self.n_queries + i]
                squared_chord += step * step
            if squared_chord == squared_chord:
                step = 2 * asin(min(sqrt(squared_chord) / 2, 1.0))
                values[LOCATION] = 1 / (1 + EARTH_RADIUS * step)

    cdef inline double total(self, const double* values) noexcept nogil:
        cdef double total = 0
        cdef int k
        for k in range(N_SIGNALS):
            total += self.weights[k] * values[k]
        return total


cdef const double* hold(Blend blend, array) except? NULL:
    if array is None:
        return NULL
    cdef cnp.ndarray contiguous = np.ascontiguousarray(array, np.float64)
    blend.arrays.append(contiguous)
    return <const double*>cnp.PyArray_DATA(contiguous)


cdef struct Desks:
    Desk* text
    Desk* history


cdef class BlendScorer(Scorer):
    """Its desk is opaque to the collector, and is really `Desks`."""

    cdef Blend blend
    cdef Scorer text, history

    cdef Desk* new_desk(self) except NULL:
        cdef Desks* desks = <Desks*>self.arena.zeros(sizeof(Desks))
        desks.text = self.text.new_desk()
        if self.history is not None:
            desks.history = self.history.new_desk()
        return <Desk*>desks

    cdef void evaluate(self, Desk* desk, Py_ssize_t i, Py_ssize_t j, double* values) noexcept nogil:
        cdef Desks* desks = <Desks*>desk
        values[TEXT] = -self.text.score(desks.text, i, j)
        values[HISTORY] = -self.history.score(desks.history, i, j) if desks.history else 0
        self.blend.locate(i, j, values)

    cdef double score(self, Desk* desk, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef double values[N_SIGNALS]
        self.evaluate(desk, i, j, values)
        return -self.blend.total(values) if values[TEXT] > 0 else INFINITY

    cdef double least_score(self, Desk* desk, Py_ssize_t i) noexcept nogil:
        return -INFINITY


# A query's or a history's float32 products with a block of documents.
cdef struct Products:
    Overlap* room
    float* sums
    double error  # relative to a sum


# One worker, and the query that it is at.
cdef struct Query:
    Reader reader
    Desk* history_desk  # NULL if there are no histories
    Listing histories
    Products text
    Products history
    float* ceilings
    Py_ssize_t index


cdef class BlendScreen(PostingScreen):
    """Sifts *ceilings*: upper bounds on the score, in units of the largest weight so that float32
    holds them. What passes gets bounds in which only the two sums of products are uncertain."""

    cdef Blend blend
    cdef Scorer history
    cdef FloatPostings postings
    cdef double scale

    def __dealloc__(self):
        for worker in range(self.n_readers):
            free_listing(&(<Query*>self.readers[worker]).histories)

    cdef Reader* new_reader(self) except NULL:
        cdef Query* query = <Query*>self.arena.zeros(sizeof(Query))
        if self.history is not None:
            query.history_desk = self.history.new_desk()
        query.ceilings = <float*>self.arena.zeros(4 * self.y_block)
        self.furnish(&query.text, self.scorer)
        self.furnish(&query.history, self.history or self.scorer)
        return &query.reader

    cdef int furnish(self, Products* products, Scorer scorer) except -1:
        products.room = <Overlap*>self.arena.take((scorer.x.capacity + 2) * sizeof(Overlap))
        products.sums = <float*>self.arena.zeros(4 * self.y_block)
        return 0

    cdef Status scan_block(self, Reader* reader, Collector collector) noexcept nogil:
        cdef Query* query = <Query*>reader
        cdef Span queries = reader.listing.rows
        cdef Py_ssize_t i
        cdef Slot* slot
        if query.history_desk and OK != list_rows(
            self.history, query.history_desk, True, queries, &query.histories
        ):
            return OUT_OF_MEMORY
        for i in range(queries.count):
            slot, query.index = &collector.slots[i], queries.start + i
            if is_closed(slot, True) or not self.multiply(
                &query.text, listed_row(&reader.listing, i), reader.block
            ):
                continue
            if query.history_desk:
                self.multiply(&query.history, listed_row(&query.histories, i), reader.block)
            self.raise_ceilings(query)
            self.harvest(collector, slot, query, query.ceilings, reader.block.rows)
        return OK

    cdef bint multiply(
        self, Products* products, ListedRow row, const PostingBlock* block
    ) noexcept nogil:
        """Fill the sums, and say whether any is above 0."""
        cdef Block sums = Block(products.sums, 0, 1, block.rows.count)
        cdef SharedColumns shared = self.postings.find(
            block, row.entries, row.count, &self.metric.terms, products.room
        )
        self.kernels.overlap_dense(&self.metric.terms, &shared, &sums)
        self.kernels.overlap(&self.metric.terms, &shared, NULL, products.sums, NULL, NULL)
        # Doubled, it covers the roundings that follow too.
        products.error = 2 * sum_error(self.metric, row.count, True)
        return shared.n_dense + shared.n_sparse > 0

    cdef inline float padded(self, int signal, double error) noexcept nogil:
        cdef double weight = self.blend.weights[signal] / self.scale
        return <float>(weight + error * fabs(weight))

    cdef void raise_ceilings(self, Query* query) noexcept nogil:
        # No signal is negative, so a weight padded by its signal's relative error gives a bound.
        cdef Span rows = query.reader.block.rows
        cdef Py_ssize_t n = rows.count, stride = self.blend.rows.view.n_rows, j
        cdef float weight = self.padded(TEXT, query.text.error), dx, dy, dz, part
        cdef float second = self.padded(HISTORY, query.history.error), radius = EARTH_RADIUS
        cdef const float* text = query.text.sums
        cdef const float* history = query.history.sums
        cdef float* ceilings = query.ceilings
        cdef const double* values
        cdef double x, y, z
        for j in range(n):
            part = weight * text[j] + second * history[j]
            ceilings[j] = part if text[j] > 0 else <float>-INFINITY
        if self.blend.prominence:
            weight, values = self.padded(PROMINENCE, 1e-5), self.blend.prominence + rows.start
            for j in range(n):
                ceilings[j] += weight * <float>values[j]
        if self.blend.near and self.blend.weights[LOCATION] > 0:
            weight, values = self.padded(LOCATION, 1e-5), self.blend.near + query.index
            x, y, z = values[0], values[self.blend.n_queries], values[2 * self.blend.n_queries]
            values = self.blend.places + rows.start
            for j in range(n):  # the chord is no longer than the arc
                dx, dy, dz = values[j] - x, values[stride + j] - y, values[2 * stride + j] - z
                part = weight / (<float>1 + radius * sqrtf(dx * dx + dy * dy + dz * dz))
                ceilings[j] += part if part == part else <float>0

    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil:
        # Finite, to turn away what shares no term; and lowered by what underflow may lose.
        cdef double least = max(-limit / self.scale, -1e30)
        return Sieve(1, 0, least - 1e-6 * fabs(least) - 1e-25, NULL)

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef Py_ssize_t j = candidate.position - query.reader.block.rows.start
        cdef double values[N_SIGNALS]
        cdef double error = 0
        cdef int k
        values[TEXT], values[HISTORY] = query.text.sums[j], query.history.sums[j]
        self.blend.locate(query.index, candidate.position, values)
        for k in range(N_SIGNALS):
            error += fabs(self.blend.weights[k]) * values[k] * (
                query.text.error if k == TEXT else query.history.error if k == HISTORY else 1e-14
            )
        value = self.blend.total(values)
        candidate.lower, candidate.upper = -value - error, -value + error
