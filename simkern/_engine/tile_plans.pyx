"""Chooses the arithmetic of the tile for a metric and its rows: the fastest that is sure to meet
the accuracy contract for nearly all pairs, and to mark the others as suspects."""

cimport numpy as cnp
from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport sqrt

from simkern._engine.blocks cimport SEARCH
from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.metric cimport MEMBERSHIP, PLAIN, SPHERE, UNIT, fits_float32, roundoff
from simkern._engine.packer cimport MOST_SUMMED_COLUMNS, Packer, make_packer
from simkern._engine.rows cimport is_column_major
from simkern._engine.sample cimport Sample, power_of_two_below, sample_rows
from simkern._engine.sphere cimport on_unit_sphere
from simkern._engine.tiles cimport SEGMENT, Tiles
from simkern._engine.words cimport (
    ByteLayout, Words, as_bits, as_bytes, compares_bits, count_scale, prefers_slices
)
from simkern._kernels.tables cimport *

import numpy as np

cnp.import_array()

cdef enum:
    # For a smaller Y, no other form of the rows repays its making.
    LEAST_COLUMNS = 48
    LEAST_ROWS = 256
    LEAST_ROUNDED_PAIRS = 60_000
    SAMPLE_ROWS = 32

cdef double MOST_CLOSE = 0.03  # the share of pairs; each costs as much as five others


cdef Blocks tiled_blocks(Metric metric, Rows x, Rows y, bint single, Purpose purpose, n_threads):
    """The tile for these rows, in float32 if `single` permits it; None if no tile is exact."""
    cdef Tiles tiles = new_tiles(metric, x, y)
    # Float32 lanes count exactly up to 2**24.
    cdef bint counts_fit = metric.is_count() and metric.n_columns < 1 << 24
    if compares_bits(metric, x, y):
        use_bits(tiles, single, purpose, n_threads)
    elif metric.form == MEMBERSHIP:
        return None
    elif metric.terms.step == NOT_EQUAL and has_integer_keys(x, y):
        use_integer_keys(tiles, single, counts_fit)
    elif metric.needs_exact_integers(x, y):
        return None
    else:
        if purpose == SEARCH or counts_fit:
            narrow = (single or counts_fit) and metric.suits_float32(x, y)
        else:  # the values of X must not decide; its rows beyond Y's range become suspects
            narrow = single and is_exact_in_float32(x) and metric.suits_float32(y, y)
        if narrow or not (purpose == SEARCH and single and use_rounded_numbers(tiles, n_threads)):
            use_numbers(tiles, narrow, single, purpose, n_threads)

    if metric.terms.weights and tiles.x_packer.lanes.dtype == FLOAT32:
        tiles.weights = metric.weights.astype(np.float32)
        tiles.terms.weights = cnp.PyArray_DATA(tiles.weights)
    tiles.sums_are_results = tiles.finish.formula == IDENTITY and tiles.finish.scale == 1 and not (
        tiles.finish.checked or tiles.has_terms
    )
    tiles.choose_sizes(purpose)
    return tiles


cdef Step byte_step(Metric metric) except *:
    """Runs of byte products have no room for every pair of bytes."""
    if metric.terms.step == ABSOLUTE_DIFFERENCE:
        return BYTE_MAXIMA
    return HALF_PRODUCTS if integer_kernels().run_words else BYTE_PRODUCTS


cdef bint suits_byte_blocks(Metric metric, Rows x, Rows y) except -1:
    """As far as can be told without reading the rows again."""
    return (
        y.whole and y.most <= 256 and y.view.n_rows >= LEAST_ROWS
        and metric.form in (PLAIN, UNIT)
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
        and LEAST_COLUMNS <= metric.n_columns <= 4 * SEGMENT // byte_size(metric)
        and not (x.view.offsets or y.view.offsets or metric.terms.weights)
        and x.view.dtype != BIT and y.view.dtype != BIT
        and integer_kernels().byte_products_per_fma >= 2
    )


cdef int byte_size(Metric metric) except -1:
    """Of a column, in the integer tile's rows."""
    return 2 if byte_step(metric) == HALF_PRODUCTS else 1


cdef Blocks byte_blocks(Metric metric, Rows x, Rows y, Purpose purpose, n_threads):
    """The integer tile, which is exact and up to four times as fast as float32, for those rows of
    X that hold only whole numbers from 0 to 255. None unless all rows of Y do too."""
    if not suits_byte_blocks(metric, x, y):
        return None
    cdef Step step = byte_step(metric)
    cdef ByteLayout x_layout, y_layout
    cdef double squares = metric.terms.step == SQUARED_DIFFERENCE
    cdef double scale = -2 if squares else metric.finish.scale if metric.is_dot() else 1
    cdef double y_bias = 128 - integer_kernels().byte_bias
    if step == BYTE_MAXIMA:
        x_layout = y_layout = ByteLayout(False, 0, -1, 0, 0)
        scale = 2
    elif step == HALF_PRODUCTS:
        x_layout = y_layout = ByteLayout(True, 0, 0, squares, 0)
    else:
        # X must be signed, and so may Y: x y = (x - 128)(y - b) + b (x - 128) + 128 y.
        x_layout = ByteLayout(False, 128, y_bias * scale, squares, -128 * y_bias * scale)
        y_layout = ByteLayout(False, <int>y_bias, 128 * scale, squares, 0)
    cdef Words y_words = as_bytes(y, y_layout, True, n_threads)
    cdef Words x_words = None if y_words is None else as_bytes(x, x_layout, False, n_threads)
    if x_words is None:
        return None
    cdef Tiles tiles = new_tiles(metric, x, y)
    use_words(tiles, x_words, y_words, step, scale, False)
    tiles.sums_dtype = INT32
    if metric.form == UNIT:  # the scorer gives equal rows their exact 0
        tiles.finish, tiles.has_factors = metric.finish, True
        tiles.finish.checked, tiles.finish.floor = True, 16 * roundoff(False)
    if x_words.n_packed < x.view.n_rows:
        tiles.covered = x_words.terms
    tiles.choose_sizes(purpose)
    return tiles


cdef Blocks chord_blocks(Metric metric, Rows x, Rows y, bint single):
    """Angular distances for a search, as half the squared differences of rows of length 1. Unlike
    products, those tell nearly parallel rows apart."""
    cdef Tiles tiles = new_tiles(metric, x, y)
    tiles.pack_as(x, y, single, single)
    tiles.x_packer.normalise(tiles.scorer.x)
    tiles.y_packer.normalise(tiles.scorer.y)
    tiles.terms = Terms(SQUARED_DIFFERENCE, 2, NULL)
    tiles.finish = Finish(IDENTITY, 0, 0.5, 0, False, 0, 0, NULL, NULL)
    tiles.has_terms = tiles.has_chords = True
    tiles.choose_sizes(SEARCH)
    return tiles


cdef bint is_exact_in_float32(Rows rows) noexcept:
    return rows.view.dtype not in (INT32, UINT32, INT64, UINT64, FLOAT64)


cdef Tiles new_tiles(Metric metric, Rows x, Rows y):
    cdef Tiles tiles = Tiles.__new__(Tiles)
    tiles.bind(metric, x, y)
    tiles.terms, tiles.finish = metric.terms, metric.finish
    tiles.takes_any_rows = tiles.sums_every_pair = True
    return tiles


cdef int use_words(Tiles tiles, Words x, Words y, Step step, double scale, bint single) except -1:
    tiles.pack_as(x.rows, y.rows, True, single)
    tiles.x_words, tiles.y_words, tiles.has_terms = x, y, True
    tiles.tile, tiles.terms.step, tiles.finish.scale = integer_kernels().tile, step, scale
    return 0


cdef int use_bits(Tiles tiles, bint single, Purpose purpose, n_threads) except -1:
    cdef Words x = as_bits(tiles.x, n_threads)
    cdef Words y = x if tiles.y is tiles.x else as_bits(tiles.y, n_threads)
    cdef bint slices = purpose != SEARCH and prefers_slices(x, len(x.rows), len(y.rows))
    cdef Step step = SLICED_BITS if slices else COMMON_BITS
    return use_words(tiles, x, y, step, count_scale(tiles.metric), single)


cdef bint has_integer_keys(Rows x, Rows y) noexcept:
    return x.view.dtype == y.view.dtype and x.view.dtype in (INT32, UINT32, INT64, UINT64)


cdef int use_integer_keys(Tiles tiles, bint single, bint counts_fit) except -1:
    """Compare integers as bits, by moving them into lanes of their own size."""
    cdef bint narrow = tiles.x.values.itemsize == 4
    if narrow and not counts_fit:
        return tiles.pack_as(tiles.x, tiles.y, False, single)
    dtype = np.float32 if narrow else np.float64
    tiles.terms.step = BITS_DIFFER
    return tiles.pack_as(tiles.x.reinterpreted(dtype), tiles.y.reinterpreted(dtype), narrow, single)


cdef int use_numbers(Tiles tiles, bint narrow, bint single, Purpose purpose, n_threads) except -1:
    cdef Metric metric = tiles.metric
    tiles.finish.checked = metric.terms.step != NOT_EQUAL
    if metric.form == SPHERE:
        tiles.finish.floor = 1e-6  # coordinates rounded to 1e-16 are too coarse for shorter chords
        return tiles.pack_as(
            on_unit_sphere(tiles.x, n_threads), on_unit_sphere(tiles.y, n_threads), False, single
        )
    tiles.pack_as(tiles.x, tiles.y, narrow, single)
    if metric.is_angular():
        if metric.form == UNIT and is_moderate(tiles.y, narrow) and (
            purpose != SEARCH or is_moderate(tiles.x, narrow)
        ):  # the finish divides by the lengths
            tiles.x_packer.recentre(NULL)
            tiles.y_packer.recentre(NULL)
            tiles.has_factors = True
        else:
            tiles.x_packer.normalise(tiles.scorer.x)
            tiles.y_packer.normalise(tiles.scorer.y)
        # Some lengths are the scorer's. Equal rows must be suspects, to get their exact 0.
        tiles.finish.floor = metric.scorer_error() + 2 * (
            product_error(metric.n_columns, narrow) + length_error(metric.n_columns)
        )
    elif tiles.finish.checked:
        tiles.finish.floor = metric.underflow_floor(tiles.x, tiles.y, narrow)
        tiles.finish.checked = tiles.finish.floor or metric.may_overflow(tiles.x, tiles.y, narrow)
        if metric.is_dot() and purpose == SEARCH:  # whose bounds need the lengths
            tiles.x_packer.recentre(NULL)
            tiles.y_packer.recentre(NULL)
        elif metric.terms.step == SQUARED_DIFFERENCE and metric.has_moderate_weights():
            consider_products(tiles, narrow)
        elif metric.terms.step == ABSOLUTE_DIFFERENCE and narrow and not metric.terms.weights:
            consider_maxima(tiles, purpose)
    return 0


cdef bint suits_rounding(Metric metric, Rows x, Rows y) noexcept:
    """Whether a search may well screen wider numbers in float32, and save more than rounding them
    costs. The error of a product already allows for one rounding of each value."""
    return (
        metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE) and metric.has_moderate_weights()
        and metric.form in (PLAIN, UNIT) and metric.n_columns >= LEAST_COLUMNS
        and y.view.n_rows >= (32 if metric.terms.step == PRODUCT else LEAST_ROWS)
        and x.view.n_rows >= max(32, LEAST_ROUNDED_PAIRS // y.view.n_rows)
        and is_moderate(x, True) and is_moderate(y, True) and min(x.least, y.least) > 1e-30
    )


cdef bint use_rounded_numbers(Tiles tiles, n_threads) except -1:
    """Unless a sample shows that float32 would tell too few rows apart; say whether it is done."""
    cdef Metric metric = tiles.metric
    if not suits_rounding(metric, tiles.x, tiles.y):
        return False
    if metric.terms.step == SQUARED_DIFFERENCE:  # which must be centred before they are rounded
        tiles.pack_as(tiles.x, tiles.y, True, True)
        tiles.finish.floor = metric.underflow_floor(tiles.x, tiles.y, True)
        consider_products(tiles, True)
        return tiles.sample is not None
    cdef Sample sample = sample_rows(metric, tiles.y, SAMPLE_ROWS)
    if sample is None or (
        sample.typical_radius < 0.2 * tiles.y.most if metric.is_dot()
        else sample.share_of_close_pairs(&sample.squares, 1e-2, 0) > MOST_CLOSE
    ):
        return False
    use_numbers(tiles, True, True, SEARCH, n_threads)
    return True


cdef bint is_moderate(Rows rows, bint single) noexcept:
    """Whether the products of typical rows stay well in range. Any other row is a suspect."""
    cdef double most = 1e10 if single else 1e80
    return 1 / sqrt(most) < rows.most < most and rows.view.n_columns <= MOST_SUMMED_COLUMNS


cdef double product_error(Py_ssize_t width, bint single) noexcept:
    """Bounds the error of a tile's dot product of rounded rows, relative to |x| |y|."""
    cdef Py_ssize_t chunk = SUM_CHUNK if single else 4 * SUM_CHUNK
    return (min(width, chunk) + min(width, <Py_ssize_t>SEGMENT) // chunk + 6) * roundoff(single)


cdef double length_error(Py_ssize_t width) noexcept:
    """Bounds the relative error of a squared length that a packer records."""
    return (min(width, 32 + SEGMENT // 32) + width / <double>SEGMENT) * roundoff(False)


cdef int consider_products(Tiles tiles, bint single) except -1:
    """Take squared distances from centred dot products, if few pairs are close.

    A product is one instruction and a squared difference two, but |x|² + |y|² - 2 x·y has an
    error of up to e (|x|² + |y|²), where e adds the rounding of the centred rows and of their
    lengths to that of the product. Pairs too close for that are suspects. Weights go into the rows,
    as their square roots, at the cost of two more roundings.
    """
    cdef Py_ssize_t width = tiles.metric.n_columns
    if width < LEAST_COLUMNS or not worth_sampling(tiles):
        return 0
    if width > SEGMENT and is_column_major(tiles.y):  # sampling such rows costs more than it gains
        return 0
    cdef double error = product_error(width, single) + 4 * roundoff(single) + length_error(width)
    if centres_in_float64(tiles):
        error += 8 * roundoff(False)
    cdef double slack = error / tiles.metric.total_tolerance(single)
    cdef Sample sample = sample_rows(tiles.metric, tiles.y, SAMPLE_ROWS)
    if sample is None or sample.share_of_close_pairs(&tiles.metric.terms, 0, slack) > MOST_CLOSE:
        return 0
    centre_rows(tiles, sample)
    tiles.terms.step, tiles.finish.scale, tiles.finish.slack = PRODUCT, -2, slack
    tiles.finish.floor = (FLT_MIN if single else DBL_MIN) * width * 16
    return 0


cdef int consider_maxima(Tiles tiles, Purpose purpose) except -1:
    """Take float32 Manhattan distances from rows in fixed point, if few pairs are close.

    |a - b| = 2 max(a, b) - a - b takes two instructions instead of three, and integers sum
    exactly. Rounding moves a distance by at most one unit a column, and centring in float32 by
    128 for each row. Pairs too close for that are suspects, as are those of a row too long for
    32 bits.
    """
    cdef Py_ssize_t width = tiles.metric.n_columns
    if not (LEAST_COLUMNS <= width <= SEGMENT - 2 and worth_sampling(tiles)):
        return 0
    cdef Sample sample = sample_rows(tiles.metric, tiles.y, SAMPLE_ROWS)
    if sample is None:
        return 0
    cdef double length = sample.long_length(&tiles.metric.terms, sample.centre)
    cdef Sample queries = sample_rows(tiles.metric, tiles.x, SAMPLE_ROWS * (purpose == SEARCH))
    if queries is not None:
        length = max(length, queries.long_length(&tiles.metric.terms, sample.centre))
    if not 1e-25 < length < 1e25:
        return 0
    cdef double gain = power_of_two_below(FIXED_POINT_LENGTH / (2 * length))
    cdef double floor = (width + 258) / gain / tiles.metric.total_tolerance(True)
    if sample.share_of_close_pairs(&tiles.metric.terms, floor, 0) > MOST_CLOSE:
        return 0
    centre_rows(tiles, sample)
    tiles.x_packer.fix_point(gain, 0)
    tiles.y_packer.fix_point(gain, 1)
    tiles.tile, tiles.terms.step = integer_kernels().tile, WORD_MAXIMA
    tiles.finish.scale, tiles.finish.floor = 2 / gain, floor
    return 0


cdef bint worth_sampling(Tiles tiles) noexcept:
    return tiles.x_packer.lanes.n_lanes > 1 and tiles.y.view.n_rows >= LEAST_ROWS


cdef bint centres_in_float64(Tiles tiles) noexcept:
    return tiles.terms.weights or is_rounded(tiles)


cdef bint is_rounded(Tiles tiles) noexcept:
    return tiles.x_packer.lanes.dtype == FLOAT32 and not (
        fits_float32(tiles.metric, tiles.x) and fits_float32(tiles.metric, tiles.y)
    )


cdef int centre_rows(Tiles tiles, Sample sample) except -1:
    """Pack rows about the sample's centre, and keep their plain forms at hand for close pairs."""
    cdef const FloatKernels* plain = tiles.x_packer.lanes
    if is_rounded(tiles):
        plain = float_kernels(False)
    tiles.sample, tiles.plain_floor = sample, tiles.finish.floor
    tiles.has_terms = tiles.finish.checked = True
    tiles.x_plain = make_packer(tiles.x, plain, tiles.metric.n_columns)
    tiles.y_plain = make_packer(tiles.y, plain, tiles.metric.n_columns)
    cdef Packer packer
    for packer in (tiles.x_packer, tiles.y_packer):
        if centres_in_float64(tiles):
            packer.reframe(Frame(sample.centre, 1, tiles.metric.root_weights()))
        packer.recentre(NULL if packer.transforms else sample.centre)
    return 0
