# What the engine and the kernels agree on: plain structs, and a table of functions per family.
# A `void*` to numbers points to the family's own precision. Strides count elements, except in
# a RowView.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t


cdef enum Dtype:
    BIT  # eight columns a byte, the first in the highest bit
    BOOL
    INT8
    INT16
    INT32
    INT64
    UINT8
    UINT16
    UINT32
    UINT64
    FLOAT16
    FLOAT32
    FLOAT64
    BYTE_PAIR  # no number, but two bytes for the halves of a 32-bit word


cdef struct RowView:
    const char* values
    Dtype dtype
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride  # in bytes; for CSR, between stored values
    const void* offsets  # NULL unless CSR
    const void* columns
    bint long_indices  # whether offsets and columns are int64 rather than int32


cdef inline int64_t csr_offset(const RowView* rows, Py_ssize_t row) noexcept nogil:
    if rows.long_indices:
        return (<const int64_t*>rows.offsets)[row]
    return (<const int32_t*>rows.offsets)[row]


cdef inline int64_t csr_column(const RowView* rows, Py_ssize_t entry) noexcept nogil:
    if rows.long_indices:
        return (<const int64_t*>rows.columns)[entry]
    return (<const int32_t*>rows.columns)[entry]


cdef struct Span:
    Py_ssize_t start
    Py_ssize_t count


# What one column adds to a pair's sum.
cdef enum Step:
    PRODUCT
    SQUARED_DIFFERENCE
    ABSOLUTE_DIFFERENCE
    LARGEST_DIFFERENCE  # combined by maximum
    CUBED_DIFFERENCE
    WHOLE_POWER  # of the absolute difference
    REAL_POWER
    NOT_EQUAL
    BITS_DIFFER  # NOT_EQUAL for integers that were moved, not converted, into the lanes
    # The integers family, whose columns are 32-bit words:
    COMMON_BITS
    SLICED_BITS  # the same sums, from what `slice_panel` has made
    BYTE_PRODUCTS  # signed in X; in Y, signed plus the `byte_bias`
    HALF_PRODUCTS  # of bytes, widened to 16 bits
    BYTE_MAXIMA
    WORD_MAXIMA  # signed; the sum wraps


cdef struct Terms:
    Step step
    double p
    const void* weights  # one per column, or NULL


# What turns a pair's total t into its result.
cdef enum Formula:
    IDENTITY
    SQUARE_ROOT
    POWER  # t ** parameter
    FRACTION  # t / parameter
    ANGULAR  # t, kept within [0, 2]
    JACCARD  # 1 - sum / t, where t is the size of the union
    ARC  # the angle over a chord of squared length t
    EXPONENTIAL
    HYPERBOLIC_TANGENT


# t = scale * sum + offset, or scale * sum + (x_terms[i] + y_terms[j]) where terms are given.
# For ANGULAR, terms are factors of the sum instead.
# A checked total is a *suspect*, and its result NaN, unless it is finite and
# |t| >= floor + slack * (x_terms[i] + y_terms[j]): rounding or range may have spoilt it.
cdef struct Finish:
    Formula formula
    double parameter
    double scale
    double offset
    bint checked
    double floor
    double slack
    const void* x_terms
    const void* y_terms


# Rows of numbers. Each row may be read and written up to the next multiple of a panel.
cdef struct Block:
    void* values
    Py_ssize_t stride
    Py_ssize_t n_rows
    Py_ssize_t n_columns


# value -> (value - pivot - mean) * scale, in float64: one row's own transformation.
cdef struct Affine:
    double pivot
    double mean
    double scale


# value -> (value - centre[column]) * gain * stretches[column], which all rows share.
cdef struct Frame:
    const double* centre  # NULL for none at all
    double gain
    const double* stretches  # NULL for ones


# Lets sum j pass unless factor * sum < bar + weight * terms[j]. A NaN passes.
cdef struct Sieve:
    double factor
    double weight
    double bar
    const void* terms  # padded to a panel; NULL for zeros


# A sieve as the integer tile reads it. For byte products, whose rows of Y have scales, the left
# side is (sum + factor) * scales[j].
cdef struct Mesh:
    float factor
    float weight
    float bar
    const float* terms


cdef struct Screening:
    Step step
    Block x
    const Mesh* meshes  # two for each row of x
    bint mirrored  # for bytes only: whether a sum may pass through the second too
    const uint32_t* panels
    const float* scales
    Block known  # int32 sums by query and position, if `tile` has made them already; else NULL


cdef struct Hit:
    int64_t position
    int32_t query
    float sum


# How rows become bytes: value -> round((value - centre[column]) * gain / scale).
cdef struct Grid:
    const float* centre
    float gain
    float largest_code  # which sets each row's scale; 0 for the scale 1 and codes -128 to 127
    bint normalise  # to length 1, first
    bint mixes  # the columns, last, by a rotation that evens out their sizes


# What `encode` learns of each row z, taken after the centre and the gain, and of its codes c.
cdef struct Encoded:
    float[16] factor  # that normalised it; 0 for a row of zeros
    float[16] scale
    float[16] length  # the sum of z²; with the scale 1, of how far z lies beyond the grid
    float[16] code_length  # the sum of c²
    float[16] code_sum
    float[16] loss  # the sum of (z - scale c)²; with the scale 1, of |z - c| within the grid


# One column of a sparse row of X, and the rows of a block of Y that have it too.
cdef struct Overlap:
    double x  # these two hold a number in the family's precision; for products, x is weighted
    double weight
    const void* values  # readable for a vector beyond `count`
    const uint16_t* rows
    Py_ssize_t count


# All such columns. Dense ones hold every row of the block, zeros included, panel after panel.
cdef struct SharedColumns:
    const Overlap* dense
    Py_ssize_t n_dense
    const Overlap* sparse
    Py_ssize_t n_sparse
    Py_ssize_t dense_depth  # the block's dense columns in all
    double dense_length  # at least that of X's weighted row over the dense columns
    const void* dense_lengths  # the same for each row of the block


# Rows for the scorer's sums, with one of X in each lane.
cdef struct Batch:
    Terms terms
    bint paired  # whether each row of X meets only its own of Y, which is then laid out as X is
    Block x  # transposed
    Block y
    const void* x_sizes  # each row's total against itself for products, else zeros; or NULL
    const void* y_sizes
    const void* x_totals  # for correlation, each row's sum; else NULL
    const void* y_totals


# A stretch of the columns of some rows, for the scorer's sums along them.
cdef struct Stretch:
    Terms terms
    Block x  # without values, each row of y meets only itself
    Block y  # of up to STRETCH_ROWS
    void* running  # SCORE_LANES sums for each pair, as if y had all its rows
    bint is_first
    Block totals  # a row for each row of y; without values unless the stretch is the last
    RowView next  # where the next y lies, to be fetched meanwhile; or without values


cdef struct Findings:
    double least  # of the magnitudes that are not zero
    double most
    bint finite
    bint whole


cdef struct Picked:
    Py_ssize_t index
    double sum


cdef enum:
    MAX_PANEL_ROWS = 64  # a multiple of every instruction set's
    MAX_SLICE_ROWS = 512  # likewise
    FAN_OUT = 16  # the boxes or rows in a node of a tree
    SIFT_BATCH = 6  # `sift` stops after the panel in which it has found this many
    MOST_PICKED = SIFT_BATCH + MAX_PANEL_ROWS
    MIXED_COLUMNS = 16  # at a time, by `encode`
    MOST_RANKED = 32  # by `bound_rank`
    SCREEN_BATCH = 6  # `screen` stops once it has found hits in this many rows of tiles
    FIXED_POINT_LENGTH = 0x7fff0000  # the longest row that `fix_point` takes, in the 1-norm
    MOST_WORDS = 1 << 14  # in a row that `screen` reads, so that its byte products fit 31 bits
    SUM_CHUNK = 64  # a tile adds this many terms in a register before it adds them to the sum
    ENTRY_RUN = 512  # the same, for the entries of a sparse row
    MOST_ORDERED_COLUMNS = 8  # up to which `reduce` adds columns in their order
    PICKS_AHEAD = 4  # `reduce_rows` sums up to this many rows together, and fetches as many
    STRETCH_ROWS = 4  # of y in a Stretch
    SCORE_LANES = 16  # `reduce` adds column c into running sum c % SCORE_LANES


# Where a block of results will go, for a tile to fetch while it computes. Sizes are in bytes.
cdef struct Destination:
    const char* rows  # NULL for nowhere
    const char* mirror  # the same, transposed; or NULL
    Py_ssize_t stride
    Py_ssize_t itemsize


# Input that will be read next, for a kernel to fetch a little at a time while it computes.
cdef struct Ahead:
    const char* start
    Py_ssize_t n_bytes


# Some rows: those listed or, without a list, those from `start` on. A list goes on for PICKS_AHEAD
# more, which are wanted next.
cdef struct Picks:
    const int64_t* listed
    Py_ssize_t start
    Py_ssize_t count


ctypedef void (*Tile)(
    const Terms* terms, const Block* x, const void* panels, const Block* sums, Destination next
) noexcept nogil


cdef struct FloatKernels:
    Dtype dtype
    Py_ssize_t itemsize
    Py_ssize_t n_lanes
    Py_ssize_t tile_rows
    Py_ssize_t panel_rows
    void (*gather)(const RowView*, Span rows, Span columns, void* out, Py_ssize_t) noexcept nogil
    void (*gather_columns)(const RowView*, Span, Span columns, void*, Py_ssize_t) noexcept nogil
    void (*transpose)(const Block* source, void* out, Py_ssize_t out_stride) noexcept nogil
    double (*recentre)(const void* row, const void* centre, Py_ssize_t n, void*) noexcept nogil
    void (*recentre_panel)(void*, const void* centre, Py_ssize_t n, double* lengths) noexcept nogil
    void (*transform)(const Affine*, Frame, const Block* rows, void* out, Py_ssize_t) noexcept nogil
    void (*moments)(const void* row, Py_ssize_t n, const Affine*, double* sums) noexcept nogil
    void (*flag_nonzero)(const void* values, Py_ssize_t n, uint8_t* flags) noexcept nogil
    void (*survey)(const void* values, Py_ssize_t n, Findings*) noexcept nogil
    Tile tile
    void (*merge)(Step, const Block* part, void* totals, void* carries) noexcept nogil
    void (*overlap_dense)(const Terms*, const SharedColumns*, const Block* sums) noexcept nogil
    Py_ssize_t (*overlap)(
        const Terms*, const SharedColumns*, const Sieve*, void* sums, Span* rest, Picked*
    ) noexcept nogil
    void (*overlap_expanded)(
        Step, const RowView* many, Py_ssize_t start, const Block* few, const Block* sums, double*
    ) noexcept nogil
    double (*reduce)(const Terms*, const void* x, const void* y, Py_ssize_t n, bint) noexcept nogil
    double (*reduce_stored)(
        Step, const void* x, const void* y, Dtype, Py_ssize_t n, double* squares, const char* next
    ) noexcept nogil
    void (*reduce_rows)(
        Step, const void* x, const RowView* y, Picks, void* sums, double* squares
    ) noexcept nogil
    void (*reduce_lanes)(const Batch*, const Block* totals) noexcept nogil
    void (*reduce_stretch)(const Stretch*) noexcept nogil
    void (*keep_least)(const Block*, Py_ssize_t k, const void* bars, void*, void*) noexcept nogil
    bint (*finish)(const Finish*, const Block* sums, const Block* results) noexcept nogil
    Py_ssize_t (*sift)(const Sieve*, const void* sums, Span* rest, Picked*) noexcept nogil
    double (*bound_rank)(const void* sums, Py_ssize_t n, Py_ssize_t k) noexcept nogil
    uint32_t (*reach)(
        const Terms*, const void* x, const void* lows, const void* highs, Py_ssize_t n,
        double limit, void* totals,
    ) noexcept nogil


cdef struct IntegerKernels:
    int byte_bias  # 128 or 0
    int run_words  # 0 unless the tile tallies byte products in runs, which takes the bias out
    int largest_signed_byte
    int byte_products_per_fma
    int bit_tally_cost
    void (*pack)(const uint8_t* flags, Py_ssize_t n, uint32_t* words) noexcept nogil
    Py_ssize_t (*count)(const uint32_t* words, Py_ssize_t n) noexcept nogil
    void (*count_common)(
        const char* x, Py_ssize_t x_stride, const RowView* y, Span, int32_t* common, int32_t* sizes
    ) noexcept nogil
    void (*encode)(
        const Grid*, float*, Py_ssize_t n_words, const float* least_scales, uint32_t*, Encoded*,
        Ahead,
    ) noexcept nogil
    void (*write_starts)(uint32_t* row, Py_ssize_t n_words) noexcept nogil
    int32_t (*multiply)(const uint32_t* x, const uint32_t* y, Py_ssize_t n_words) noexcept nogil
    Py_ssize_t (*screen)(const Screening*, Span queries, Span* rest, Hit* hits) noexcept nogil
    void (*favourites)(
        const Mesh*, const float* scales, const int32_t* sums, Py_ssize_t n, Py_ssize_t, int32_t*
    ) noexcept nogil
    Py_ssize_t (*row_of_rank)(
        const Mesh*, const float* scales, const int32_t* sums, Py_ssize_t n, Py_ssize_t k, float*
    ) noexcept nogil
    Py_ssize_t (*list_passing)(
        Step, const Mesh*, const float* scales, const int32_t* sums, Py_ssize_t n, int32_t* rows
    ) noexcept nogil
    void (*slice_panel)(uint32_t* panel, Py_ssize_t depth) noexcept nogil
    bint (*fix_point)(
        const float* row, const float* centre, float gain, Py_ssize_t n, int side, int32_t*
    ) noexcept nogil
    bint (*to_bytes)(const double*, Py_ssize_t n, int bias, uint8_t*, int64_t* sums) noexcept nogil
    Tile tile  # with int32 sums for bytes, else float32
