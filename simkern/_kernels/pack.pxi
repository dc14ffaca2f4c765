# Moving numbers into the layouts that the other kernels read. Only gathering sees input dtypes.
# Nothing here reads or writes beyond the elements that it is asked for.

from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset


cdef enum:
    TURNED_ROWS = 128  # of the pieces in which a layout is transposed
    TURNED_COLUMNS = 32
    RUNS_AHEAD = 12


cdef struct Flag:
    uint8_t byte

cdef struct Half:
    uint16_t bits

ctypedef fused Stored:
    Flag
    Half
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double


cdef inline vec load_up_to(const real* values, Py_ssize_t n) noexcept nogil:
    """A vector of which only the first n lanes, if that is fewer, are read; the rest are zero."""
    return v_load(values) if n >= LANES else v_load_first(values, max(n, 0))


cdef inline float half_to_float(uint16_t half) noexcept nogil:
    # With the fields shifted into place, 2**112 corrects the bias, of subnormals too.
    cdef uint32_t bits = (<uint32_t>(half & 0x7fff) << 13) | (<uint32_t>(half & 0x8000) << 16)
    cdef float value
    if (half & 0x7c00) == 0x7c00:
        bits |= 0x7f800000
    memcpy(&value, &bits, 4)
    return value * <float>5192296858534827628530496329220096.0


cdef inline real as_real(const Stored* stored) noexcept nogil:
    if Stored is Flag:
        return (stored.byte + 255) >> 8  # a comparison would be compiled to a branch
    elif Stored is Half:
        return half_to_float(stored.bits)
    else:
        return <real>stored[0]


cdef inline Py_ssize_t first_entry_from(
    const RowView* view, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef Py_ssize_t low = csr_offset(view, row), high = csr_offset(view, row + 1), middle
    while column and low < high:
        middle = (low + high) // 2
        if csr_column(view, middle) < column:
            low = middle + 1
        else:
            high = middle
    return low


# Where gathered numbers go. One of the two strides is 1.
cdef struct Target:
    real* values
    Py_ssize_t down
    Py_ssize_t across


cdef void scatter_entries(
    const Stored* values, const RowView* view, Span rows, Span columns, Target out
) noexcept nogil:
    cdef Py_ssize_t step = view.column_stride // <Py_ssize_t>sizeof(Stored), i, k, column
    cdef Py_ssize_t n_runs = rows.count, length = columns.count, stride = out.down
    if out.across != 1:
        n_runs, length, stride = length, n_runs, out.across
    if stride == length:
        n_runs, length = 1, n_runs * length
    for i in range(n_runs):
        memset(out.values + i * stride, 0, length * sizeof(real))
    for i in range(rows.count):
        for k in range(
            first_entry_from(view, rows.start + i, columns.start),
            csr_offset(view, rows.start + i + 1),
        ):
            column = csr_column(view, k) - columns.start
            if column >= columns.count:
                break
            out.values[i * out.down + column * out.across] = as_real(values + k * step)


cdef inline Py_ssize_t foreseen_bytes(Py_ssize_t distance, Py_ssize_t n_bytes) noexcept nogil:
    """How much of a run to fetch ahead. The CPU does not foresee short ones that lie apart."""
    return n_bytes + 63 if 0 < n_bytes <= 1024 and distance >= n_bytes + 128 else 0


cdef inline void fetch_run(const char* run, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t k
    for k from 0 <= k < n_bytes by 64:
        prefetch(run + k)


cdef void convert_runs(
    const Stored* source, Py_ssize_t down, Py_ssize_t step, const Block* out
) noexcept nogil:
    """Fill the block row by row, from rows that are `down` apart."""
    cdef Py_ssize_t i, k, first, lane, n = out.n_columns
    cdef real lanes[LANES]
    cdef real* row = <real*>out.values
    cdef Py_ssize_t n_fetched = foreseen_bytes(down * sizeof(Stored), n * step * sizeof(Stored))
    for i in range(out.n_rows):
        fetch_run(<const char*>(source + (i + RUNS_AHEAD) * down), n_fetched)
        # The last vector overlaps, so there is no edge. Smaller types need a loop to be vectorised.
        if step == 1 and LANES <= n <= 8 * LANES and sizeof(Stored) >= 4:
            for k from 0 <= k < n by LANES:
                first = min(k, n - LANES)
                for lane in range(LANES):  # all before any store, which might alias them
                    lanes[lane] = as_real(source + i * down + first + lane)
                v_store(row + first, v_load(lanes))
        elif step == 1:
            for k in range(n):
                row[k] = as_real(source + i * down + k)
        elif step == 2:  # which the compiler can still turn into vectors
            for k in range(n):
                row[k] = as_real(source + i * down + 2 * k)
        else:
            for k in range(n):
                row[k] = as_real(source + i * down + k * step)
        row += out.stride


cdef void convert_dense(
    const Stored* source, Py_ssize_t down, Py_ssize_t step, Block out
) noexcept nogil:
    """Fill the block, reading the source along whichever way it has long runs."""
    cdef real turned[TURNED_COLUMNS * TURNED_ROWS]
    cdef Py_ssize_t i, k
    cdef Block part
    if down == out.n_columns * step and out.stride == out.n_columns:
        out.n_rows, out.n_columns = 1, out.n_rows * out.n_columns
    cdef bint across = llabs(down) < llabs(step) and min(out.n_rows, out.n_columns) >= LANES
    if not (across or (out.n_columns < 6 and out.n_rows >= 16)):
        convert_runs(source, down, step, &out)
        return
    for i from 0 <= i < out.n_rows by TURNED_ROWS:
        for k from 0 <= k < out.n_columns by TURNED_COLUMNS:
            part = Block(
                &turned[0], TURNED_ROWS, min(out.n_columns - k, <Py_ssize_t>TURNED_COLUMNS),
                min(out.n_rows - i, <Py_ssize_t>TURNED_ROWS),
            )
            if Stored is float or Stored is double:
                if sizeof(Stored) == sizeof(real) and down == 1 and step <= TURNED_ROWS:
                    part.values, part.stride = <void*>(source + i + k * step), step
            if part.values == <void*>turned:
                convert_runs(source + i * down + k * step, step, down, &part)
            transpose(&part, <real*>out.values + i * out.stride + k, out.stride)


cdef inline void gather_stored(
    const Stored* values, const RowView* view, Span rows, Span columns, Target out
) noexcept nogil:
    cdef Py_ssize_t down = view.row_stride // <Py_ssize_t>sizeof(Stored)
    cdef Py_ssize_t step = view.column_stride // <Py_ssize_t>sizeof(Stored)
    cdef Block block = Block(out.values, out.down, rows.count, columns.count)
    cdef Py_ssize_t k
    if view.offsets:
        scatter_entries(values, view, rows, columns, out)
        return
    values += rows.start * down + columns.start * step
    if rows.count == 1 and columns.count < LANES:
        for k in range(columns.count):
            out.values[k * out.across] = as_real(values + k * step)
        return
    if out.across != 1:
        down, step, block = step, down, Block(out.values, out.across, columns.count, rows.count)
    convert_dense(values, down, step, block)


cdef void gather_bits(const RowView* view, Span rows, Span columns, Target out) noexcept nogil:
    cdef Py_ssize_t row, k, column
    cdef const char* source
    for row in range(rows.count):
        source = view.values + (rows.start + row) * view.row_stride
        for k in range(columns.count):
            column = columns.start + k
            out.values[row * out.down + k * out.across] = (
                source[(column >> 3) * view.column_stride] >> (~column & 7) & 1
            )


cdef void gather_pairs(const RowView* view, Span rows, Span columns, Target out) noexcept nogil:
    """Only as rows, for the float32 family."""
    cdef const uint8_t* source
    cdef uint16_t* halves
    cdef Py_ssize_t row, k
    for row in range(rows.count):
        source = <const uint8_t*>view.values + (rows.start + row) * view.row_stride
        halves = <uint16_t*>(out.values + row * out.down)
        for k in range(2 * columns.count):
            halves[k] = source[2 * columns.start + k]


cdef void gather_into(const RowView* view, Span rows, Span columns, Target out) noexcept nogil:
    cdef const char* values = view.values
    if view.dtype == FLOAT32:
        gather_stored(<const float*>values, view, rows, columns, out)
    elif view.dtype == FLOAT64:
        gather_stored(<const double*>values, view, rows, columns, out)
    elif view.dtype == FLOAT16:
        gather_stored(<const Half*>values, view, rows, columns, out)
    elif view.dtype == BOOL:
        gather_stored(<const Flag*>values, view, rows, columns, out)
    elif view.dtype == INT8:
        gather_stored(<const int8_t*>values, view, rows, columns, out)
    elif view.dtype == INT16:
        gather_stored(<const int16_t*>values, view, rows, columns, out)
    elif view.dtype == INT32:
        gather_stored(<const int32_t*>values, view, rows, columns, out)
    elif view.dtype == INT64:
        gather_stored(<const int64_t*>values, view, rows, columns, out)
    elif view.dtype == UINT8:
        gather_stored(<const uint8_t*>values, view, rows, columns, out)
    elif view.dtype == UINT16:
        gather_stored(<const uint16_t*>values, view, rows, columns, out)
    elif view.dtype == UINT32:
        gather_stored(<const uint32_t*>values, view, rows, columns, out)
    elif view.dtype == UINT64:
        gather_stored(<const uint64_t*>values, view, rows, columns, out)
    elif view.dtype == BYTE_PAIR:
        gather_pairs(view, rows, columns, out)
    else:
        gather_bits(view, rows, columns, out)


cdef void gather(
    const RowView* view, Span rows, Span columns, void* out, Py_ssize_t stride
) noexcept nogil:
    """Write a rectangle of any input as dense rows of reals."""
    cdef Py_ssize_t k, last = columns.count - LANES
    cdef const float* row
    if rows.count > 1 or last < 0 or view.offsets or (
        view.dtype != FLOAT32 or view.column_stride != 4
    ):
        gather_into(view, rows, columns, Target(<real*>out, stride, 1))
    elif rows.count:  # the scorer's commonest request, for which the general way is mostly overhead
        row = <const float*>(view.values + rows.start * view.row_stride) + columns.start
        for k from 0 <= k < last by LANES:
            v_store(<real*>out + k, v_load_floats(row + k))
        v_store(<real*>out + last, v_load_floats(row + last))


cdef void gather_columns(
    const RowView* view, Span rows, Span columns, void* out, Py_ssize_t stride
) noexcept nogil:
    """The same, column after column."""
    gather_into(view, rows, columns, Target(<real*>out, 1, stride))


cdef inline void transpose_square(
    const real* source, Py_ssize_t stride, Py_ssize_t n_columns, real* out, Py_ssize_t out_stride
) noexcept nogil:
    # Each perfect shuffle rotates the bits of an element's index by one, so log2(LANES) of them
    # swap its row and column.
    cdef vec rows[LANES]
    cdef vec shuffled[LANES + 1]
    cdef int i, reach = 1
    for i in range(LANES):
        rows[i] = load_up_to(source + i * stride, n_columns)
    while reach < LANES:
        for i in range(LANES // 2):
            shuffled[2 * i] = v_zip_low(rows[i], rows[i + LANES // 2])
            shuffled[2 * i + 1] = v_zip_high(rows[i], rows[i + LANES // 2])
        for i in range(LANES):
            rows[i] = shuffled[i]
        reach *= 2
    for i in range(LANES):
        if i < n_columns:
            v_store(out + i * out_stride, rows[i])


cdef void transpose(const Block* block, void* destination, Py_ssize_t out_stride) noexcept nogil:
    """Write column k of the block as row k of the destination, bit for bit."""
    cdef const real* source = <const real*>block.values
    cdef real* out = <real*>destination
    cdef Py_ssize_t stride = block.stride, n_rows = block.n_rows, n_columns = block.n_columns
    cdef Py_ssize_t i, k, row, column
    if n_rows < LANES or n_columns < min(LANES, 8):  # the longer way innermost, in cached runs
        for column from 0 <= column < (n_columns if n_rows < n_columns else 0) by 32:
            for i in range(n_rows):
                for k in range(column, min(column + 32, n_columns)):
                    out[k * out_stride + i] = source[i * stride + k]
        for k in range(0 if n_rows < n_columns else n_columns):
            for i in range(n_rows):
                out[k * out_stride + i] = source[i * stride + k]
        return
    # The last square each way overlaps its neighbour, so that there is no edge.
    for i from 0 <= i < (n_rows if n_columns < LANES else 0) by LANES:
        row = min(i, n_rows - LANES)
        transpose_square(source + row * stride, stride, n_columns, out + row, out_stride)
    for k from 0 <= k < (0 if n_columns < LANES else n_columns) by LANES:
        column = min(k, n_columns - LANES)
        for i from 0 <= i < n_rows by LANES:
            row = min(i, n_rows - LANES)
            transpose_square(
                source + row * stride + column, stride, LANES, out + column * out_stride + row,
                out_stride,
            )
