"""The rows to be searched, what has been built on them, and the choice of a screen."""

from libc.math cimport log2

from simkern._engine.block_screen cimport block_screen
from simkern._engine.blocks cimport SEARCH
from simkern._engine.box_screen cimport box_query_cost, box_screen, suits_boxes
from simkern._engine.byte_screens cimport code_screen
from simkern._engine.chebyshev_screen cimport (
    build_chebyshev_postings, chebyshev_screen, suits_chebyshev_screen
)
from simkern._engine.codes cimport (
    ALWAYS, IF_IT_PAYS, NEVER, Codes, Projection, build_bit_panels, build_codes, code_pair_cost
)
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.metric cimport MEMBERSHIP, SPHERE
from simkern._engine.overlaps cimport overlap_pair_cost
from simkern._engine.packer cimport on_unit_sphere
from simkern._engine.panel_screen cimport bit_screen
from simkern._engine.postings cimport MOST_ROW_ENTRIES, Postings, build_postings
from simkern._engine.projected_screen cimport projected_screen
from simkern._engine.rounded_postings cimport build_rounded_postings
from simkern._engine.rounded_screen cimport has_even_lengths, rounded_screen, suits_rounded_screen
from simkern._engine.routes cimport choose_blocks, is_narrow, prefers_postings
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
            structure(self, choose(self, self.rows), n_threads)

    cdef Scorer scorer(self, Rows x):
        cdef Scorer scorer = make_scorer(self.metric, x, self.rows)
        for built in list(self.built.values()):
            if isinstance(built, Postings):
                (<Postings>built).lend_lengths(scorer)
        return scorer

    cdef Screen screen(self, Rows x, n_threads):
        cdef Screen screen = None
        method = choose(self, x)
        built = structure(self, method, n_threads)
        if method == "boxes":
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
        return self.plain_screen(x, n_threads) if screen is None else screen

    cdef double fallback_cost(self, Rows x) except -1:
        """What a pair would cost with the fallback, if a search should turn to that when the
        chosen screen rejects too little; else 0."""
        method = choose(self, x) if self.method in (None, "postings") else None
        if method == "bytes":
            return plain_pair_cost(self.metric, x, self.rows, x.view.n_rows)
        if method == "rounded postings":
            building = "fallback postings" not in self.built
            return overlap_pair_cost(self.metric, x, self.rows) + (
                building * 10 * (self.rows.mean_entries() + 4) / x.view.n_rows
            )
        return 0

    cdef Screen fallback(self, Rows x):
        """Made by one thread, in the midst of a search."""
        if choose(self, x) == "rounded postings":
            return sparse_screen(self.metric, x, self.rows, structure(self, "fallback postings", 1))
        return self.plain_screen(x, 1)

    cdef Screen plain_screen(self, Rows x, n_threads):
        cdef Metric metric = self.metric
        # A root of order below 1 may leave the range of float32.
        cdef bint single = not (
            metric.is_count() or (metric.finish.formula == POWER and metric.terms.p < 1)
        )
        return block_screen(choose_blocks(metric, x, self.rows, single, SEARCH, n_threads))


cdef double plain_pair_cost(Metric metric, Rows x, Rows y, double n_queries) except -1:
    """Rough nanoseconds, with a pair's share of the packing."""
    cdef double lanes = float_kernels(metric.suits_float32(x, y)).n_lanes
    cdef double finish = 10 if metric.form == SPHERE else 0.15
    return finish + 0.35 * metric.n_columns * (1 / lanes + 1 / min(n_queries, 512))


cdef object structure(Corpus corpus, str method, n_threads):
    """Two threads may both build it; they get equal results, and one is kept."""
    cdef Metric metric = corpus.metric
    cdef Rows y = corpus.rows
    if method in corpus.built or method == "plain":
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


cdef str choose(Corpus corpus, Rows x):
    cdef Metric metric = corpus.metric
    cdef Rows y = corpus.rows
    cdef double n_rows = y.view.n_rows, width = metric.n_columns, n_queries = corpus.n_queries
    if corpus.method == "plain":
        return "plain"
    if prefers_postings(metric, x, y) or (
        corpus.method == "postings" and y.longest_row <= MOST_ROW_ENTRIES
    ):
        if suits_sparse_screen(metric, x, y, True):
            return "rounded postings" if prefers_rounding(corpus, x) else "float32 postings"
        return "float64 postings" if suits_sparse_screen(metric, x, y, False) else "plain"
    if not is_narrow(metric, x, y):
        return "peaked postings" if suits_chebyshev_screen(metric, x, y) else "plain"
    if metric.is_count() and 0 < width <= 32 * MOST_WORDS and (
        metric.form == MEMBERSHIP or (holds_bits(x) and holds_bits(y))
    ):
        return "bits"

    # Rough nanoseconds a query, with its share of the building.
    costs = {"plain": n_rows * plain_pair_cost(metric, x, y, n_queries)}
    if suits_boxes(metric, x, y):
        costs["boxes"] = box_query_cost(metric, y.view.n_rows) + (
            (2e3 + 5 * n_rows * log2(n_rows)) / n_queries
        )
    if suits_bytes(metric, x, y) and (width > 4 or corpus.method == "bytes"):
        costs["bytes"] = 300 + 4 * width + n_rows * code_pair_cost(metric.n_columns) + (
            (200 * width + n_rows * (10 + 0.6 * width)) / n_queries
        )
    method = "bytes" if corpus.method == "projections" else corpus.method
    return method if method in costs else min(costs, key=costs.get)
