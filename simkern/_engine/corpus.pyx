"""The rows to be searched, and the screens and structures that are made for them."""

from simkern._engine.bit_screens cimport bit_screen, build_bit_panels
from simkern._engine.block_screen cimport block_screen, chord_screen
from simkern._engine.blocks cimport SEARCH, Blocks
from simkern._engine.box_screen cimport box_screen
from simkern._engine.byte_screens cimport code_screen
from simkern._engine.chebyshev_screen cimport build_chebyshev_postings, chebyshev_screen
from simkern._engine.choice cimport choose, choose_projection, fallback_cost
from simkern._engine.code_building cimport build_codes
from simkern._engine.codes cimport Codes
from simkern._engine.copying cimport as_floats
from simkern._engine.exact_screen cimport exact_screen
from simkern._engine.metric cimport UNIT, Metric
from simkern._engine.postings cimport Postings, build_postings
from simkern._engine.projected_screen cimport projected_screen
from simkern._engine.ranked_screen cimport ranked_screen, suits_ranking
from simkern._engine.rounded_postings cimport build_rounded_postings
from simkern._engine.rounded_screen cimport rounded_screen
from simkern._engine.routes cimport choose_blocks, is_narrow, prefers_postings, screens_in_float32
from simkern._engine.row_copies cimport flag_first_copies
from simkern._engine.rows cimport confirm, holds_float_rows
from simkern._engine.rowwise cimport suits_rowwise
from simkern._engine.scorer cimport is_mostly_zeros, make_scorer
from simkern._engine.sparse_screen cimport sparse_screen
from simkern._engine.sphere cimport as_points
from simkern._engine.term_screen cimport build_term_postings, term_screen
from simkern._engine.tile_plans cimport byte_blocks, chord_blocks
from simkern._engine.tree cimport build_tree
from simkern._kernels.tables cimport *

cdef enum:
    LASTING_QUERIES = 1_000_000


cdef class Corpus(Holdings):
    """Rows that never change. A structure is built when a search first chooses it, and is judged
    by what it would save over `n_queries` queries in all. Without that number, it expects as many
    again as have come so far, and a structure is made to last.

    Rows that are only presumed are checked on the way by the bytes and by a rowwise scan, and are
    else surveyed first. Either may raise `UnmetConditions`.

    `method` overrides the choice wherever that method applies, so that tests can reach each.
    For products, "postings" asks for whichever of those suit the rows, however narrow they are;
    "float32 chords" and "float64 chords" are otherwise only fallbacks; "tiles of queries" asks
    `nearest_of_few` for its tile.
    """

    def __init__(self, Metric metric, Rows rows, n_queries=None):
        self.metric, self.rows, self.built = metric, rows, {}
        self.n_queries = n_queries or 1
        self.most_queries = LASTING_QUERIES if n_queries is None else self.n_queries

    def prepare(self, n_threads):
        """Build what queries like the rows themselves would need."""
        self.n_queries = self.most_queries
        if self.rows.view.n_rows:
            structure(self, choose(self, self.scorer(self.rows), 1).method, 1, n_threads)

    cdef void count_queries(self, Rows x) noexcept:
        self.n_queries = min(self.n_queries + 2 * x.view.n_rows, self.most_queries)

    cdef Scorer scorer(self, Rows x):
        cdef Rows y = self.rows
        if repays_floats(self.metric, x, y):
            y = self.floats = as_floats(y) if self.floats is None else self.floats
        # Postings measure the rows of Y, so a product needs only the query's own columns.
        return make_scorer(self.metric, x, y, (
            (self.metric.form == UNIT or self.metric.is_dot()) and holds_float_rows(&y.view)
            and is_mostly_zeros(self.metric, x) and prefers_postings(self.metric, x, y)
        ))

    cdef double query_cost(self, Scorer scorer, double k) except? -1:
        """By the screen that it would choose, in rough nanoseconds."""
        return choose(self, scorer, k).cost

    cdef Screen screen(self, Scorer scorer, double k, bint may_rank, n_threads):
        """For the scorer's queries, each of which will find about k rows. Ranking all of Y does not
        suit a search that admits only some of it, or that meets it a block at a time."""
        cdef Screen screen = None
        cdef Rows x = scorer.x.rows
        if self.method in ("float32 chords", "float64 chords"):
            return self.by_chords(x, self.method == "float32 chords")
        method = choose(self, scorer, k).method
        if self.rows.is_presumed and method not in ("bytes", "plain"):
            confirm(self.rows, n_threads)
            method = choose(self, scorer, k).method
        built = structure(self, method, k, n_threads)
        if isinstance(built, Postings):
            (<Postings>built).lend_lengths(scorer)
        if method == "exact":
            screen = exact_screen(scorer, k)
        elif method == "boxes":
            screen = box_screen(self.metric, x, built, k, n_threads)
        elif method == "bits":
            screen = bit_screen(self.metric, built, x, n_threads)
        elif method == "bytes" and built is not None:
            if (<Codes>built).projected is not None:
                screen = projected_screen(built, x)
            elif may_rank and suits_ranking(scorer, k):
                screen = ranked_screen(built, scorer, k)
            else:
                screen = code_screen(built, x)
        elif method == "whole bytes":
            screen = whole_byte_screen(self.metric, x, scorer.y.rows, n_threads)
        elif method == "peaked postings":
            screen = chebyshev_screen(scorer, built)
        elif method == "rounded postings":
            screen = rounded_screen(scorer, built)
        elif method == "terms":
            screen = term_screen(scorer, built)
        elif method.endswith("postings"):
            screen = sparse_screen(scorer, built)
        if screen is None:
            return self.plain_screen(x, True, n_threads)
        if self.method is None or self.method == "postings":
            screen.method, screen.fallback_cost = method, fallback_cost(self, x, method)
        return screen

    cdef Screen fallback(self, Rows x, str method):
        """For a screen of that method. It is made by one thread, in the midst of a search."""
        if method == "rounded postings":
            return sparse_screen(self.scorer(x), structure(self, "fallback postings", 1, 1))
        if suits_chords(self.metric, x, self.rows):
            return self.by_chords(x, method != "chords")
        return self.plain_screen(x, method != "plain", 1)

    cdef Screen by_chords(self, Rows x, bint single):
        confirm(self.rows, 1)
        cdef Screen screen = chord_screen(chord_blocks(self.metric, x, self.rows, single))
        if single:
            screen.method, screen.fallback_cost = "chords", 2 * screen.pair_cost
        return screen

    cdef bint can_find_copies(self, Rows x) noexcept:
        """Counts need no scoring, and so gain nothing by it."""
        return not (
            self.rows.view.offsets or self.metric.is_count()
            or self.metric.needs_exact_integers(x, self.rows)
        )

    cdef Rows first_copies(self, Py_ssize_t n_kept):
        """Flags without the later copies of rows that have masses of them; or None."""
        cdef tuple last = self.last_first_copies
        if last is None or last[0] != n_kept:
            last = self.last_first_copies = n_kept, flag_first_copies(self.rows, n_kept)
        return last[1]

    cdef Screen plain_screen(self, Rows x, bint single, n_threads):
        """Products in float32 cannot tell nearly parallel rows apart, and so have a fallback."""
        single &= screens_in_float32(self.metric)
        if not suits_rowwise(self.metric, x, self.rows):
            confirm(self.rows, n_threads)
        cdef Screen screen = block_screen(
            choose_blocks(self.metric, x, self.rows, single, SEARCH, n_threads)
        )
        if single and screen.kernels.dtype == FLOAT32 and self.metric.terms.step == PRODUCT:
            screen.method, screen.fallback_cost = "plain", 2 * screen.pair_cost
        return screen


cdef bint suits_chords(Metric metric, Rows x, Rows y) noexcept:
    return metric.is_angular() and is_narrow(metric, x, y) and not (
        suits_rowwise(metric, x, y) or metric.needs_exact_integers(x, y)
    )


cdef bint repays_floats(Metric metric, Rows x, Rows y) except -1:
    """Whether a small Y is better converted once than each time that a row of it is scored."""
    return (
        not (y.view.offsets or holds_float_rows(&y.view)) and y.n_stored <= 1 << 18
        and x.view.n_rows >= max(32, y.view.n_rows // 32)
        and not (metric.is_count() or y.most >= 2.0**53)
    )


cdef Screen whole_byte_screen(Metric metric, Rows x, Rows y, n_threads):
    """The integer tile's totals are exact, so no row needs scoring. None unless all rows fit it."""
    cdef Blocks blocks = byte_blocks(metric, x, y, SEARCH, n_threads)
    return None if blocks is None or blocks.covered else block_screen(blocks)


cdef object structure(Corpus corpus, str method, double k, n_threads):
    """Two threads may both build it; they get equal results, and one is kept."""
    cdef Metric metric = corpus.metric
    cdef Rows y = corpus.rows
    if method in corpus.built or method in ("plain", "exact", "whole bytes"):
        return corpus.built.get(method)
    if method == "boxes":
        built = build_tree(as_points(metric, y, n_threads), metric.terms, n_threads)
    elif method == "bits":
        built = build_bit_panels(y, corpus.most_queries, n_threads)
    elif method == "bytes":
        built = build_codes(metric, y, choose_projection(corpus, k), n_threads)
    elif method == "peaked postings":
        built = build_chebyshev_postings(metric, y, n_threads)
    elif method == "rounded postings":
        built = build_rounded_postings(metric, y, n_threads)
    elif method == "terms":
        built = build_term_postings(metric, y, n_threads)
    elif method == "fallback postings":  # which take over between two blocks of rounded ones
        block_rows = (<Postings>corpus.built["rounded postings"]).block_rows
        built = build_postings(metric, y, True, n_threads, block_rows)
    else:
        built = build_postings(metric, y, method == "float32 postings", n_threads)
    return corpus.built.setdefault(method, built)
