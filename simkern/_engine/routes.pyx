"""Picks the driver for a matrix. Except in a search, the number of rows in X decides only between
drivers that give the same bits, so that a result does not depend on how X is batched."""

from libc.math cimport sqrt

from simkern._engine.batch_blocks cimport batch_blocks, prefers_batches
from simkern._engine.bit_rows cimport bit_row_blocks, suits_bit_rows
from simkern._engine.blocks cimport SEARCH, scored_blocks
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.metric cimport SPHERE
from simkern._engine.overlaps cimport overlap_blocks
from simkern._engine.postings cimport MOST_ROW_ENTRIES
from simkern._engine.rowwise cimport rowwise_blocks, suits_rowwise
from simkern._engine.sparse_rowwise cimport sparse_rowwise_blocks, suits_sparse_rowwise
from simkern._engine.tile_plans cimport byte_blocks, tiled_blocks
from simkern._engine.turned_tiles cimport MOST_TURNED_ROWS, turned_tiles
from simkern._kernels.tables cimport LARGEST_DIFFERENCE, MAX_PANEL_ROWS, POWER, REAL_POWER

cdef enum:
    MOST_EXPANDED = 3 << 18  # values of a small Y, for which even a single row of X may pay


cdef bint is_narrow(Metric metric, Rows x, Rows y) noexcept:
    """Whether expanding sparse rows a block at a time is the cheapest way to compare them."""
    if not (x.view.offsets or y.view.offsets) or metric.form == SPHERE:
        return True
    if metric.terms.step == LARGEST_DIFFERENCE:  # the alternative is a merge for each pair
        return metric.n_columns <= 200 * (y.mean_entries() + 8)
    if not y.view.offsets:
        return metric.n_columns <= 256
    if metric.terms.step == REAL_POWER:
        return metric.n_columns <= 4 * (y.mean_entries() + 8)
    if not x.view.offsets:  # postings would look up all of X
        return metric.n_columns <= (y.mean_entries() + 8) * (
            32 if y.view.n_rows <= MOST_TURNED_ROWS else 16 if y.view.n_rows <= 256 else 8
        )
    # The cost of postings falls with the square of the density.
    cdef double columns_per_entry = max(1.85 * sqrt(float_kernels(y.is_single).n_lanes), 4)
    if y.view.n_rows <= MAX_PANEL_ROWS:
        columns_per_entry *= 1.7
    return metric.n_columns <= 32 + columns_per_entry * y.mean_entries()


cdef bint prefers_postings(Metric metric, Rows x, Rows y) noexcept:
    return not (
        is_narrow(metric, x, y)
        or metric.terms.step == LARGEST_DIFFERENCE
        or metric.needs_exact_integers(x, y)
        or y.longest_row > MOST_ROW_ENTRIES
    )


cdef bint prefers_sparse_rowwise(Metric metric, Rows x, Rows y) noexcept:
    """For a search."""
    return prefers_postings(metric, x, y) and suits_sparse_rowwise(
        metric, x, y, 2 * y.view.n_rows * y.mean_entries()
    )


cdef bint screens_in_float32(Metric metric) noexcept:
    """Counts must be exact, and a root of order below 1 may leave the range."""
    return not (metric.is_count() or (metric.finish.formula == POWER and metric.terms.p < 1))


cdef Blocks choose_blocks(Metric metric, Rows x, Rows y, bint single, Purpose purpose, n_threads):
    cdef Blocks blocks = None
    if purpose == SEARCH and suits_rowwise(metric, x, y):
        blocks = rowwise_blocks(metric, x, y, single)
    elif purpose == SEARCH and prefers_sparse_rowwise(metric, x, y):
        blocks = sparse_rowwise_blocks(metric, x, y, True)
    elif prefers_postings(metric, x, y) and suits_sparse_rowwise(
        metric, y, x, max(<Py_ssize_t>MOST_EXPANDED, <Py_ssize_t>y.values.nbytes // 4)
    ):
        blocks = sparse_rowwise_blocks(metric, x, y, False)
    elif prefers_postings(metric, x, y):
        blocks = overlap_blocks(metric, x, y, n_threads)
    elif is_narrow(metric, x, y) and suits_bit_rows(metric, x, y):  # in the tile's stead only
        blocks = bit_row_blocks(metric, x, y, single)
    elif is_narrow(metric, x, y):
        blocks = tiled_blocks(metric, x, y, single, purpose, n_threads)
    return scored_blocks(metric, x, y) if blocks is None else blocks


cdef list matrix_blocks(Metric metric, Rows x, Rows y, bint single, Purpose purpose, n_threads):
    """What to write, in turn. A row of bytes takes the integer tile whatever rows come with it."""
    if prefers_batches(metric, x, y, single) and is_narrow(metric, x, y):
        return [batch_blocks(metric, x, y)]
    cdef Blocks exact = byte_blocks(metric, x, y, purpose, n_threads)
    if exact is not None and not exact.covered:
        return [exact]
    cdef Blocks general = choose_blocks(metric, x, y, single, purpose, n_threads)
    if y.view.n_rows <= MOST_TURNED_ROWS:
        return [turned_tiles(general)]
    return [general] if exact is None else [general, exact]
