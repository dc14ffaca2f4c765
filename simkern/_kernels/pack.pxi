# Moving numbers into the layouts that the other kernels read. Only `gather` sees input dtypes.
# Nothing here reads or writes beyond the elements that it is asked for.

from libc.math cimport INFINITY
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.string cimport memcpy, memset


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
        return stored.byte != 0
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


cdef void gather_stored(
    const Stored* values, const RowView* view, Span rows, Span columns, real* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t step = view.column_stride // <Py_ssize_t>sizeof(Stored)
    cdef Py_ssize_t row, k, column
    cdef const Stored* source
    for row in range(rows.start, rows.start + rows.count):
        if view.offsets:
            memset(out, 0, columns.count * sizeof(real))
            for k in range(first_entry_from(view, row, columns.start), csr_offset(view, row + 1)):
                column = csr_column(view, k) - columns.start
                if column >= columns.count:
                    break
                out[column] = as_real(values + k * step)
        else:
            source = <const Stored*>(view.values + row * view.row_stride) + columns.start * step
            if step == 1:
                for k in range(columns.count):
                    out[k] = as_real(source + k)
            else:
                for k in range(columns.count):
                    out[k] = as_real(source + k * step)
        out += stride


cdef void gather_bits(
    const RowView* view, Span rows, Span columns, real* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t row, k, column
    cdef const char* source
    for row in range(rows.count):
        source = view.values + (rows.start + row) * view.row_stride
        for k in range(columns.count):
            column = columns.start + k
            out[row * stride + k] = source[(column >> 3) * view.column_stride] >> (~column & 7) & 1


cdef void gather(
    const RowView* view, Span rows, Span columns, void* destination, Py_ssize_t stride
) noexcept nogil:
    """Write a rectangle of any input as dense rows of reals."""
    cdef real* out = <real*>destination
    cdef const char* values = view.values
    if view.dtype == FLOAT32:
        gather_stored(<const float*>values, view, rows, columns, out, stride)
    elif view.dtype == FLOAT64:
        gather_stored(<const double*>values, view, rows, columns, out, stride)
    elif view.dtype == FLOAT16:
        gather_stored(<const Half*>values, view, rows, columns, out, stride)
    elif view.dtype == BOOL:
        gather_stored(<const Flag*>values, view, rows, columns, out, stride)
    elif view.dtype == INT8:
        gather_stored(<const int8_t*>values, view, rows, columns, out, stride)
    elif view.dtype == INT16:
        gather_stored(<const int16_t*>values, view, rows, columns, out, stride)
    elif view.dtype == INT32:
        gather_stored(<const int32_t*>values, view, rows, columns, out, stride)
    elif view.dtype == INT64:
        gather_stored(<const int64_t*>values, view, rows, columns, out, stride)
    elif view.dtype == UINT8:
        gather_stored(<const uint8_t*>values, view, rows, columns, out, stride)
    elif view.dtype == UINT16:
        gather_stored(<const uint16_t*>values, view, rows, columns, out, stride)
    elif view.dtype == UINT32:
        gather_stored(<const uint32_t*>values, view, rows, columns, out, stride)
    elif view.dtype == UINT64:
        gather_stored(<const uint64_t*>values, view, rows, columns, out, stride)
    else:
        gather_bits(view, rows, columns, out, stride)


cdef inline void transpose_square(
    const real* source, Py_ssize_t stride, real* out, Py_ssize_t out_stride
) noexcept nogil:
    # Each perfect shuffle rotates the bits of an element's index by one, so log2(LANES) of them
    # swap its row and column.
    cdef vec rows[LANES]
    cdef vec shuffled[LANES + 1]
    cdef int i, reach = 1
    for i in range(LANES):
        rows[i] = v_load(source + i * stride)
    while reach < LANES:
        for i in range(LANES // 2):
            shuffled[2 * i] = v_zip_low(rows[i], rows[i + LANES // 2])
            shuffled[2 * i + 1] = v_zip_high(rows[i], rows[i + LANES // 2])
        for i in range(LANES):
            rows[i] = shuffled[i]
        reach *= 2
    for i in range(LANES):
        v_store(out + i * out_stride, rows[i])


cdef void transpose(const Block* block, void* destination, Py_ssize_t out_stride) noexcept nogil:
    """Write column k of the block as row k of the destination, bit for bit."""
    cdef const real* source = <const real*>block.values
    cdef real* out = <real*>destination
    cdef Py_ssize_t stride = block.stride, n_rows = block.n_rows, n_columns = block.n_columns
    cdef Py_ssize_t i, k, row, column
    if n_rows < LANES or n_columns < LANES:
        for k in range(n_columns):
            for i in range(n_rows):
                out[k * out_stride + i] = source[i * stride + k]
        return
    # The last square each way overlaps its neighbour, so that there is no edge.
    for k from 0 <= k < n_columns by LANES:
        column = min(k, n_columns - LANES)
        for i from 0 <= i < n_rows by LANES:
            row = min(i, n_rows - LANES)
            transpose_square(
                source + row * stride + column, stride, out + column * out_stride + row, out_stride
            )


cdef double transform(
    const Affine* affine, Frame frame, const double* row, Py_ssize_t n, void* destination
) noexcept nogil:
    """Write the transformed row, in place if wanted, and return its squared length."""
    cdef real* out = <real*>destination
    cdef double pivot = affine.pivot, mean = affine.mean, scale = affine.scale
    cdef double squares[32]
    cdef Py_ssize_t start, k
    if frame.centre:
        for k in range(n):
            out[k] = <real>(((row[k] - pivot - mean) * scale - frame.centre[k]) * frame.gain)
    else:
        for k in range(n):
            out[k] = <real>((row[k] - pivot - mean) * scale)

    for k in range(32):
        squares[k] = 0
    for start in range(0, n - 31, 32):
        for k in range(32):
            squares[k] += <double>out[start + k] * <double>out[start + k]
    start = n - n % 32
    for k in range(n % 32):
        squares[k] += <double>out[start + k] * <double>out[start + k]
    for k in range(8):
        squares[k] = (squares[k] + squares[k + 8]) + (squares[k + 16] + squares[k + 24])
    for k in range(4):
        squares[k] += squares[k + 4]
    return (squares[0] + squares[2]) + (squares[1] + squares[3])


cdef void survey(const void* source, Py_ssize_t n, Findings* found) noexcept nogil:
    """Add these values to what has been found."""
    cdef const real* values = <const real*>source
    cdef real lanes[3][LANES]
    cdef vec zero = v_splat(0), low = v_splat(INFINITY), high = zero, poison = zero, size
    cdef Py_ssize_t k
    cdef uint32_t fractions = 0
    for k from 0 <= k < n by LANES:
        size = v_abs(load_up_to(values + k, n - k))
        low = v_min(low, v_select(v_less(zero, size), size, v_splat(INFINITY)))
        high = v_max(high, size)
        poison = v_fma(size, zero, poison)
        if not fractions:
            fractions = v_mask_bits(v_not_equal(size, v_round(size)))
    v_store(lanes[0], low)
    v_store(lanes[1], high)
    v_store(lanes[2], poison)
    for k in range(LANES):
        found.least = min(found.least, lanes[0][k])
        found.most = max(found.most, lanes[1][k])
        found.finite &= lanes[2][k] == 0
    found.whole &= not fractions
