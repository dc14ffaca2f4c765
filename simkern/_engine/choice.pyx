"""Which screen a search should take, by a model of their costs. It affects only the speed."""

cimport cython
from libc.math cimport INFINITY, exp, log, log2, sqrt

from simkern._engine.batch_scorer cimport suits_batches
from simkern._engine.bit_rows cimport suits_bit_rows
from simkern._engine.box_screen cimport box_query_cost, suits_boxes
from simkern._engine.chebyshev_screen cimport suits_chebyshev_screen
from simkern._engine.code_building cimport ALWAYS, IF_IT_PAYS, NEVER
from simkern._engine.codes cimport code_pair_cost
from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.exact_screen cimport exact_query_cost
from simkern._engine.metric cimport MEMBERSHIP, SPHERE
from simkern._engine.overlaps cimport overlap_pair_cost
from simkern._engine.postings cimport MOST_ROW_ENTRIES
from simkern._engine.ranked_screen cimport ROWS_PER_NEIGHBOR, suits_ranking
from simkern._engine.rounded_screen cimport has_even_lengths, suits_rounded_screen
from simkern._engine.routes cimport is_narrow, prefers_postings, prefers_sparse_rowwise
from simkern._engine.rows cimport holds_float_rows
from simkern._engine.rowwise cimport suits_rowwise
from simkern._engine.sparse_rowwise cimport have_many_sharers, sparse_rowwise_pair_cost
from simkern._engine.sparse_screen cimport suits_sparse_screen
from simkern._engine.term_screen cimport suits_term_screen, term_pair_cost
from simkern._engine.tile_plans cimport byte_size, suits_byte_blocks, suits_rounding
from simkern._engine.words cimport compares_bits
from simkern._kernels.tables cimport *


cdef class Holdings:
    """Rows to be searched, and what has been built on them."""


cdef double plain_pair_cost(Metric metric, Rows x, Rows y, double k=1) except -1:
    """Rough nanoseconds, with a pair's share of the packing. A large k allows few queries at a
    time, and Y is packed for each such block."""
    if suits_rowwise(metric, x, y):
        return 4 + 0.06 * metric.n_columns
    cdef double lanes = float_kernels(
        metric.suits_float32(x, y) or suits_rounding(metric, x, y)
    ).n_lanes
    cdef bint rooted = metric.finish.formula == SQUARE_ROOT
    cdef double finish = 2 if metric.form == SPHERE else 0.15 + rooted * min(50 / lanes**2, 2)
    cdef double n_queries = min(<double>x.view.n_rows, 512, 1 + 5e4 / k)
    return finish + 0.35 * metric.n_columns * (1 / lanes + 1 / n_queries)


cdef double fetching_cost(Metric metric, Rows x, Rows y) except -1:
    """A query's share of the waits for a large Y, which the tile needs surveyed first."""
    if not y.is_presumed or suits_rowwise(metric, x, y):
        return 0
    cdef double n_bytes = <double>y.view.n_rows * y.view.n_columns * y.view.column_stride
    return (0.06 if n_bytes > 1 << 24 else 0.015) * n_bytes / x.view.n_rows


cdef double fallback_cost(Holdings corpus, Rows x, str method) except -1:
    """What a pair would cost with the fallback, if a search should turn to that when the chosen
    screen rejects too little; else 0."""
    if method == "bytes":
        return plain_pair_cost(corpus.metric, x, corpus.rows)
    if method == "rounded postings":
        building = "fallback postings" not in corpus.built
        return overlap_pair_cost(corpus.metric, x, corpus.rows) + (
            building * 10 * (corpus.rows.mean_entries() + 4) / x.view.n_rows
        )
    return 0


cdef Projection choose_projection(Holdings corpus, double k) except *:
    """Learning a basis costs as much as five million pairs, and projecting Y as 200 queries.
    Projections turn few rows away from a query that wants many."""
    cdef double n_rows = corpus.rows.view.n_rows
    if corpus.method == "projections":
        return ALWAYS
    if n_rows < max(4096, ROWS_PER_NEIGHBOR * k) or (corpus.most_queries - 400) * n_rows <= 1e7:
        return NEVER
    return IF_IT_PAYS


cdef bint suits_bytes(Metric metric, Rows x, Rows y) noexcept:
    return (
        metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and metric.form != MEMBERSHIP
        and metric.form != SPHERE
        and metric.has_moderate_weights()
        and not metric.needs_exact_integers(x, y)
        and 0 < metric.n_columns <= 4 * MOST_WORDS
    )


cdef bint suits_whole_bytes(Scorer scorer) except -1:
    cdef Rows x = scorer.x.rows, y = scorer.y.rows
    return (
        scorer.whole_totals and suits_byte_blocks(scorer.metric, x, y) and x.most <= 256
        and not (x.has_negatives() or y.has_negatives())
    )


cdef double doubts_per_neighbor(double width, double rarity) except -1:
    """For normal rows. The wider they are, the more nearly they lie at one distance, and the more
    of its standard deviations the error of bytes spans."""
    cdef double error = 0.016 if integer_kernels().run_words else 0.012
    cdef double edge = sqrt(2 * log(max(rarity, 1))), span = min(error * sqrt(width), edge)
    return exp(span * (edge - span / 2))


cdef bint prefers_rounding(Holdings corpus, Rows x) except -1:
    cdef Metric metric = corpus.metric
    if corpus.method == "float32 postings" or not suits_rounded_screen(metric, x, corpus.rows):
        return False
    if corpus.method == "rounded postings" or metric.terms.step == PRODUCT:
        return True
    if corpus.even is None:
        corpus.even = has_even_lengths(metric, corpus.rows)
    return corpus.even


cdef str choose_postings(Holdings corpus, Rows x):
    if suits_sparse_screen(corpus.metric, x, corpus.rows, True):
        return "rounded postings" if prefers_rounding(corpus, x) else "float32 postings"
    suits = suits_sparse_screen(corpus.metric, x, corpus.rows, False)
    return "float64 postings" if suits else "plain"


@cython.final
cdef class Choice:
    """The cheapest method of those considered, unless one of them is wanted whatever it costs."""

    cdef void consider(self, str method, double cost) noexcept:
        if self.wanted is not None and method == self.wanted:
            cost = -INFINITY
        if self.method is None or cost < self.cost:
            self.method, self.cost = method, cost

    cdef Choice insist(self, str method):
        self.method, self.cost = method, -INFINITY
        return self


cdef int consider_terms(Choice choice, Holdings corpus, Scorer scorer, double filing) except -1:
    cdef Rows x = scorer.x.rows, y = corpus.rows
    cdef double cost = 30 + 0.5 * filing
    if "terms" not in corpus.built:  # beside another structure, they must repay this one search
        cost += y.view.n_rows * (50 + 20 * y.mean_entries()) / (
            max(x.view.n_rows, 1) if corpus.built else corpus.n_queries
        )
    if cost < choice.cost or choice.wanted == "terms":
        choice.consider("terms", cost + y.view.n_rows * term_pair_cost(scorer))
    return 0


cdef Choice choose(Holdings corpus, Scorer scorer, double k):
    """Costs are rough nanoseconds for a query, with its share of the building."""
    cdef Metric metric = corpus.metric
    cdef Rows x = scorer.x.rows, y = corpus.rows
    cdef double n_rows = y.view.n_rows, width = metric.n_columns, n_queries = corpus.n_queries
    cdef double filing = k * (15 + 15 * log(n_rows / k)), scoring = filing + k * scorer.pair_cost
    cdef double setting_out = (1500 + 10 * width) / max(x.view.n_rows, 1)
    cdef double packing = (18 + 0.04 * width) / n_queries
    cdef Choice choice = Choice.__new__(Choice)
    if corpus.method == "plain":
        return choice.insist("plain")
    if corpus.method is not None and corpus.method.endswith("postings") and (
        prefers_postings(metric, x, y)
        or (corpus.method == "postings" and y.longest_row <= MOST_ROW_ENTRIES)
    ):
        return choice.insist(choose_postings(corpus, x))
    choice.wanted = "bytes" if corpus.method == "projections" else corpus.method
    if prefers_postings(metric, x, y):
        choice.consider(choose_postings(corpus, x), 300 + scoring + n_rows * (
            overlap_pair_cost(metric, x, y) + (50 + 20 * y.mean_entries()) / n_queries
        ))
        scanning = 300 + scoring + width + n_rows * sparse_rowwise_pair_cost(x, y)
        if scanning < choice.cost and prefers_sparse_rowwise(metric, x, y) and (
            have_many_sharers(metric, x, y, k)
        ):
            choice.consider("plain", scanning)
    elif not is_narrow(metric, x, y):
        if suits_chebyshev_screen(metric, x, y):
            return choice.insist("peaked postings")
        choice.consider("plain", n_rows * scorer.pair_cost)
    elif compares_bits(metric, x, y) and 0 < width <= 32 * MOST_WORDS:
        choice.consider("bits", 100 + filing + n_rows * (0.001 * width + packing))
        if suits_bit_rows(metric, x, y):
            choice.consider("plain", 100 + filing + n_rows * (1.5 + 0.003 * width))
    else:
        unseeded = 1.5 * filing * (k > MOST_RANKED)
        choice.consider("plain", 100 + scoring + unseeded + fetching_cost(metric, x, y) + (
            n_rows * plain_pair_cost(metric, x, y, k)
        ))
        if suits_boxes(metric, x, y):
            choice.consider("boxes", box_query_cost(metric, y.view.n_rows, k) + (
                (2e3 + 5 * n_rows * log2(n_rows)) / n_queries
                + metric.is_angular() * k * (20 + scorer.pair_cost)
            ))
        if suits_whole_bytes(scorer):
            choice.consider("whole bytes", 400 + filing + n_rows * (
                0.5 + code_pair_cost(metric.n_columns * byte_size(metric))
                + (20 + 0.4 * width) / max(x.view.n_rows, 1)
            ))
        ranks = suits_ranking(scorer, k)
        if suits_bytes(metric, x, y) and (
            width > 4 or (ranks and metric.is_angular()) or choice.wanted == "bytes"
        ):
            if ranks:
                scoring = 0.4 * n_rows + k * (15 + 0.7 * scorer.pair_cost)
            sampling = (700 if metric.terms.step == ABSOLUTE_DIFFERENCE else 200) * width
            scoring *= 0.1 + doubts_per_neighbor(width, n_rows / k)
            choice.consider("bytes", 400 + 4 * width + scoring + setting_out + (
                n_rows * code_pair_cost(metric.n_columns)
                + (sampling + n_rows * (22 + (0.33 if holds_float_rows(&y.view) else 0.6) * width))
                / n_queries
            ))
    if suits_batches(metric, x, y):
        choice.consider("exact", exact_query_cost(scorer, k))
    if suits_term_screen(scorer):
        consider_terms(choice, corpus, scorer, filing)
    return choice
