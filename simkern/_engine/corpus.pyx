"""The rows to be searched, what has been built on them, and the choice of a screen."""

cimport cython
from libc.math cimport INFINITY, log, log2

from simkern._engine.batch_scorer cimport suits_batches
from simkern._engine.block_screen cimport block_screen
from simkern._engine.blocks cimport SEARCH
from simkern._engine.box_screen cimport box_query_cost, box_screen, suits_boxes
from simkern._engine.byte_screens cimport code_screen
from simkern._engine.chebyshev_screen cimport (
    build_chebyshev_postings, chebyshev_screen, suits_chebyshev_screen
)
from simkern._engine.code_building cimport (
    ALWAYS, IF_IT_PAYS, NEVER, Projection, build_bit_panels, build_codes
)
from simkern._engine.codes cimport Codes, code_pair_cost
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.exact_screen cimport exact_query_cost, exact_screen
from simkern._engine.metric cimport MEMBERSHIP, SPHERE
from simkern._engine.overlaps cimport overlap_pair_cost
from simkern._engine.packer cimport on_unit_sphere
from simkern._engine.panel_screen cimport bit_screen
from simkern._engine.postings cimport MOST_ROW_ENTRIES, Postings, build_postings
from simkern._engine.projected_screen cimport projected_screen
from simkern._engine.rounded_postings cimport build_rounded_postings
from simkern._engine.rounded_screen cimport has_even_lengths, rounded_screen, suits_rounded_screen
from simkern._engine.routes cimport choose_blocks, is_narrow, prefers_postings
from simkern._engine.rowwise cimport suits_rowwise
from simkern._engine.scorer cimport make_scorer
from simkern._engine.sparse_screen cimport sparse_screen, suits_sparse_screen
from simkern._engine.tree cimport build_tree
from simkern._engine.words cimport holds_bits
from simkern._kernels.tables cimport *


cdef class Corpus:
    """Rows that never change. A structure is built when a search first chooses it, and is judged
    by what it would save over `n_queries` queries in all.

    `method` overrides the choice wherever that method applies, so that tests can reach each.
    For products, "postings" asks for whichever of those suit the rows, however narrow they are.
    """

    def __init__(self, Metric metric, Rows rows, Py_ssize_t n_queries):
        self.metric, self.rows, self.n_queries, self.built = metric, rows, n_queries, {}

    def prepare(self, n_threads):
        """Build what queries like the rows themselves would need."""
        if self.rows.view.n_rows:
            structure(self, choose(self, self.scorer(self.rows), 1), n_threads)

    cdef Scorer scorer(self, Rows x):
        return make_scorer(self.metric, x, self.rows)

    cdef Screen screen(self, Scorer scorer, double k, n_threads):
        """For the scorer's queries, each of which will find about k rows."""
        cdef Screen screen = None
        cdef Rows x = scorer.x.rows
        method = choose(self, scorer, k)
        built = structure(self, method, n_threads)
        if isinstance(built, Postings):
            (<Postings>built).lend_lengths(scorer)
        if method == "exact":
            screen = exact_screen(scorer, k)
        elif method == "boxes":
            screen = box_screen(self.metric, x, built, n_threads)
        elif method == "bits":
            screen = bit_screen(self.metric, built, x, n_threads)
        elif method == "bytes" and built is not None:
            projected = (<Codes>built).projected is not None
            screen = projected_screen(built, x) if projected else code_screen(built, x)
        elif method == "peaked postings":
            screen = chebyshev_screen(self.metric, x, self.rows, built)
        elif method == "rounded postings":
            screen = rounded_screen(self.metric, x, self.rows, built)
        elif method.endswith("postings"):
            screen = sparse_screen(self.metric, x, self.rows, built)
        if screen is None:
            return self.plain_screen(x, n_threads)
        if self.method is None or self.method == "postings":
            screen.method, screen.fallback_cost = method, fallback_cost(self, x, method)
        return screen

    cdef Screen fallback(self, Rows x, str method):
        """For a screen of that method. It is made by one thread, in the midst of a search."""
        if method == "rounded postings":
            return sparse_screen(self.metric, x, self.rows, structure(self, "fallback postings", 1))
        return self.plain_screen(x, 1)

    cdef Screen plain_screen(self, Rows x, n_threads):
        cdef Metric metric = self.metric
        # A root of order below 1 may leave the range of float32.
        cdef bint single = not (
            metric.is_count() or (metric.finish.formula == POWER and metric.terms.p < 1)
        )
        return block_screen(choose_blocks(metric, x, self.rows, single, SEARCH, n_threads))


cdef double plain_pair_cost(Metric metric, Rows x, Rows y) except -1:
    """Rough nanoseconds, with a pair's share of the packing."""
    if suits_rowwise(metric, x, y):
        return 4 + 0.06 * metric.n_columns
    cdef double lanes = float_kernels(metric.suits_float32(x, y)).n_lanes
    cdef double finish = 10 if metric.form == SPHERE else 0.15
    return finish + 0.35 * metric.n_columns * (1 / lanes + 1 / min(<double>x.view.n_rows, 512))


cdef double fallback_cost(Corpus corpus, Rows x, str method) except -1:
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


cdef object structure(Corpus corpus, str method, n_threads):
    """Two threads may both build it; they get equal results, and one is kept."""
    cdef Metric metric = corpus.metric
    cdef Rows y = corpus.rows
    if method in corpus.built or method in ("plain", "exact"):
        return corpus.built.get(method)
    if method == "boxes":
        built = build_tree(on_unit_sphere(y, n_threads) if metric.form == SPHERE else y, n_threads)
    elif method == "bits":
        built = build_bit_panels(y, n_threads)
    elif method == "bytes":
        built = build_codes(metric, y, choose_projection(corpus), n_threads)
    elif method == "peaked postings":
        built = build_chebyshev_postings(metric, y, n_threads)
    elif method == "rounded postings":
        built = build_rounded_postings(metric, y, n_threads)
    elif method == "fallback postings":  # which take over between two blocks of rounded ones
        block_rows = (<Postings>corpus.built["rounded postings"]).block_rows
        built = build_postings(metric, y, True, n_threads, block_rows)
    else:
        built = build_postings(metric, y, method == "float32 postings", n_threads)
    return corpus.built.setdefault(method, built)


cdef Projection choose_projection(Corpus corpus) except *:
    """Learning a basis costs as much as five million pairs, and projecting Y as 200 queries."""
    cdef double n_rows = corpus.rows.view.n_rows
    if corpus.method == "projections":
        return ALWAYS
    return IF_IT_PAYS if n_rows >= 4096 and (corpus.n_queries - 400) * n_rows > 1e7 else NEVER


cdef bint suits_bytes(Metric metric, Rows x, Rows y) noexcept:
    return (
        metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and metric.form != MEMBERSHIP
        and metric.form != SPHERE
        and not metric.terms.weights
        and not metric.needs_exact_integers(x, y)
        and 0 < metric.n_columns <= 4 * MOST_WORDS
    )


cdef bint prefers_rounding(Corpus corpus, Rows x) except -1:
    cdef Metric metric = corpus.metric
    if corpus.method == "float32 postings" or not suits_rounded_screen(metric, x, corpus.rows):
        return False
    if corpus.method == "rounded postings" or metric.terms.step == PRODUCT:
        return True
    if corpus.even is None:
        corpus.even = has_even_lengths(metric, corpus.rows)
    return corpus.even


cdef str choose_postings(Corpus corpus, Rows x):
    if suits_sparse_screen(corpus.metric, x, corpus.rows, True):
        return "rounded postings" if prefers_rounding(corpus, x) else "float32 postings"
    suits = suits_sparse_screen(corpus.metric, x, corpus.rows, False)
    return "float64 postings" if suits else "plain"


@cython.final
cdef class Choice:
    """The cheapest method of those considered, unless one of them is wanted whatever it costs."""

    cdef str wanted
    cdef str method
    cdef double cost

    cdef void consider(self, str method, double cost) noexcept:
        if self.wanted is not None and method == self.wanted:
            cost = -INFINITY
        if self.method is None or cost < self.cost:
            self.method, self.cost = method, cost


cdef str choose(Corpus corpus, Scorer scorer, double k):
    """Costs are rough nanoseconds for a query, with its share of the building."""
    cdef Metric metric = corpus.metric
    cdef Rows x = scorer.x.rows, y = corpus.rows
    cdef double n_rows = y.view.n_rows, width = metric.n_columns, n_queries = corpus.n_queries
    cdef double filing = k * (15 + 15 * log(n_rows / k)), scoring = filing + k * scorer.pair_cost
    cdef double setting_out = (1500 + 10 * width) / max(x.view.n_rows, 1)
    cdef Choice choice = Choice.__new__(Choice)
    if corpus.method == "plain":
        return "plain"
    if corpus.method is not None and corpus.method.endswith("postings") and (
        prefers_postings(metric, x, y)
        or (corpus.method == "postings" and y.longest_row <= MOST_ROW_ENTRIES)
    ):
        return choose_postings(corpus, x)
    choice.wanted = "bytes" if corpus.method == "projections" else corpus.method
    if prefers_postings(metric, x, y):
        choice.consider(choose_postings(corpus, x), 300 + scoring + n_rows * (
            overlap_pair_cost(metric, x, y) + (50 + 20 * y.mean_entries()) / n_queries
        ))
    elif not is_narrow(metric, x, y):
        if suits_chebyshev_screen(metric, x, y):
            return "peaked postings"
        choice.consider("plain", n_rows * scorer.pair_cost)
    elif metric.is_count() and 0 < width <= 32 * MOST_WORDS and (
        metric.form == MEMBERSHIP or (holds_bits(x) and holds_bits(y))
    ):
        choice.consider("bits", 100 + filing + n_rows * 0.001 * width)
    else:
        choice.consider("plain", 100 + scoring + n_rows * plain_pair_cost(metric, x, y))
        if suits_boxes(metric, x, y):
            choice.consider("boxes", box_query_cost(metric, y.view.n_rows) + 30 * k + (
                (2e3 + 5 * n_rows * log2(n_rows)) / n_queries
            ))
        if suits_bytes(metric, x, y) and (width > 4 or choice.wanted == "bytes"):
            scoring *= 1.3 + width / 2000  # wider rows lie more nearly at one distance
            choice.consider("bytes", 400 + 4 * width + scoring + setting_out + (
                n_rows * code_pair_cost(metric.n_columns)
                + (200 * width + n_rows * (10 + 0.6 * width)) / n_queries
            ))
    if suits_batches(metric, x, y):
        choice.consider("exact", exact_query_cost(scorer, k))
    return choice.method
