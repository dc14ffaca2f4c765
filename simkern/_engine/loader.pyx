"""One row at a time in float64, in the form that its metric asks for.

A row is either dense or *listed*: its non-zero columns and their values. Every sum takes the
same value for both, because a listed row is first dealt into the lanes that its columns would
have had in a dense one.
"""

from libc.math cimport NAN, fabs, frexp, ldexp, sqrt
from libc.stdint cimport INT64_MAX, uint64_t
from libc.string cimport memcpy, memset

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport CACHE_LINE, prefetch_line, prefetch_to_l2, round_up
from simkern._engine.metric cimport CENTRED_UNIT, MEMBERSHIP, PLAIN, SPHERE
from simkern._engine.rows cimport get, stored_entries
from simkern._kernels.tables cimport *

cdef enum:
    PREFETCH_BYTES = 16 << 10  # beyond which the hardware takes over
    L1_PREFETCH_BYTES = 2 << 10
    SHORT_LIST = 12

cdef Terms PRODUCTS = Terms(PRODUCT, 1, NULL)


cdef Py_ssize_t lanes_capacity(Py_ssize_t n_entries, Py_ssize_t n_columns) noexcept nogil:
    """The doubles needed to deal so many entries into lanes, should they all fall in one."""
    return round_up(min(SCORE_LANES * n_entries, n_columns) + 1, SCORE_LANES)


cdef int scale_to_one(const double* values, Py_ssize_t n, double* out) noexcept nogil:
    """Divide by a power of two, so that the largest value is near 1, and return its exponent."""
    cdef double largest = 0
    cdef Py_ssize_t k
    cdef int exponent
    for k in range(n):
        largest = max(largest, fabs(values[k]))
    frexp(largest, &exponent)
    for k in range(n if exponent or out != values else 0):
        out[k] = ldexp(values[k], -exponent)
    return exponent


cdef Loader make_loader(Metric metric, Rows rows, bint listed, bint exact_integers=False):
    cdef Loader loader = Loader.__new__(Loader)
    cdef Py_ssize_t k, n
    loader.rows, loader.metric, loader.arena = rows, metric, Arena.__new__(Arena)
    loader.kernels = float_kernels(False)
    loader.listed, loader.exact_integers = listed, exact_integers
    loader.in_place = (
        (metric.form == PLAIN or metric.form == SPHERE) and not listed and not rows.view.offsets
        and rows.view.dtype == FLOAT64 and rows.view.column_stride == sizeof(double)
    )
    loader.compensated = metric.n_columns > PLAIN_SIZE_COLUMNS
    if metric.terms.step == PRODUCT:  # or a length would differ from its product with itself
        loader.compensated = metric.needs_compensation()
    loader.capacity = rows.longest_row if listed else metric.n_columns
    if metric.form == CENTRED_UNIT:
        loader.capacity = min(2 * loader.capacity, metric.n_columns)
        n = 0 if listed else metric.n_columns
        loader.ones = <double*>loader.arena.take(n * sizeof(double))
        for k in range(n):
            loader.ones[k] = 1
    return loader


cdef class Loader:
    cdef int allocate(self, Row* row) except -1:
        cdef Py_ssize_t size = (self.capacity + 2) * sizeof(double)  # merging reads one ahead
        memset(row, 0, sizeof(Row))
        row.index = -1
        if not self.in_place:
            row.values = <double*>self.arena.take(size)
        if self.listed:
            row.columns = <int64_t*>self.arena.take(size)
            row.sums = <LaneSums*>self.arena.zeros(sizeof(LaneSums))
        if self.exact_integers:
            row.remainders = <double*>self.arena.take(size)
        return 0

    cdef void load(self, Py_ssize_t index, Row* row) noexcept nogil:
        if row.index == index:
            return
        row.index = index
        if not (self.listed and read_short_list(&self.rows.view, row)):
            read(self, row)
        if self.metric.form == MEMBERSHIP:
            row.total = to_membership(row.values, row.count)
        elif self.metric.is_angular():
            measure(self, row)

    cdef double sum_of(self, const Row* row, bint squares) noexcept nogil:
        cdef const double* values = row.values
        cdef const int64_t* columns = row.columns
        cdef LaneSums* sums = row.sums
        cdef Py_ssize_t k
        if not columns:
            return self.kernels.reduce(
                &PRODUCTS, values, values if squares else self.ones, row.count, self.compensated
            )
        if 0 < row.count <= 2:  # two terms have one sum in any lanes, and a list ends in a zero
            if squares:
                return values[0] * values[0] + values[1] * values[1]
            return values[0] + values[1]
        for k in range(row.count):
            add_term(sums, columns[k], values[k] * (values[k] if squares else 1), self.compensated)
        return finish_sums(sums, self.compensated)

    cdef void prefetch(self, Py_ssize_t index) noexcept nogil:
        cdef const RowView* view = &self.rows.view
        cdef const char* start = view.values + index * view.row_stride
        cdef Py_ssize_t size, n_bytes = view.n_columns * view.column_stride
        cdef Span entries
        if view.offsets:
            entries = stored_entries(view, index)
            start += entries.start * view.column_stride
            n_bytes = entries.count * view.column_stride
            size = 8 if view.long_indices else 4
            prefetch_bytes(<const char*>view.columns + entries.start * size, entries.count * size)
        elif view.column_stride > CACHE_LINE:  # each value has a line of its own
            n_bytes = 1
        if self.lengths:
            prefetch_bytes(<const char*>(self.lengths + index), 1)
        prefetch_bytes(start, n_bytes)


cdef inline void prefetch_bytes(const char* start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k from 0 <= k < min(n + CACHE_LINE - 1, PREFETCH_BYTES) by CACHE_LINE:
        if n <= L1_PREFETCH_BYTES:
            prefetch_line(start + k)
        else:
            prefetch_to_l2(start + k)


cdef inline bint read_short_list(const RowView* view, Row* row) noexcept nogil:
    """Read a sparse row, of a common dtype, that is too short to repay a kernel; say if it was."""
    if not view.offsets or view.dtype not in (FLOAT32, FLOAT64, INT64) or row.remainders:
        return False
    cdef Span entries = stored_entries(view, row.index)
    cdef Py_ssize_t k, n = 0
    if entries.count > SHORT_LIST:
        return False
    for k in range(entries.start, entries.start + entries.count):
        row.columns[n] = csr_column(view, k)
        if view.dtype == INT64:
            row.values[n] = (<const int64_t*>view.values)[k]
        else:
            row.values[n] = get(view.values, k, view.dtype)
        n += row.values[n] != 0
    row.count = n
    end_list(row)
    return True


cdef void read(Loader self, Row* row) noexcept nogil:
    cdef const RowView* view = &self.rows.view
    cdef RowView source = view[0], stored = source
    cdef Span rows = Span(row.index, 1), entries = Span(0, view.n_columns)
    cdef Py_ssize_t k, n = 0
    cdef int64_t* columns
    cdef double value
    if self.listed and view.offsets:
        entries, rows.start, stored.offsets = stored_entries(view, row.index), 0, NULL
    if self.in_place:
        row.values = <double*>(view.values + row.index * view.row_stride)
    else:
        self.kernels.gather(&stored, rows, entries, row.values, 0)
    row.count = entries.count
    if not self.listed:
        return
    if source.offsets and not row.remainders and not has_zeros(row):
        columns = row.columns
        for k in range(entries.count):
            columns[k] = csr_column(&source, entries.start + k)
        end_list(row)
        return
    if not (source.offsets or row.remainders):
        list_dense(row)
        return
    for k in range(entries.count):
        value = row.values[n] = row.values[k]
        row.columns[n] = csr_column(&source, entries.start + k) if source.offsets else k
        if row.remainders:
            row.remainders[n] = remainder(&stored, rows.start, entries.start + k, value)
        n += value != 0
    row.count = n
    end_list(row)


cdef inline void list_dense(Row* row) noexcept nogil:
    """A row that meets sparse ones is mostly zeros itself, and those are passed over by eights."""
    cdef double* values = row.values
    cdef int64_t* columns = row.columns
    cdef Py_ssize_t start, k, n = 0, width = row.count
    cdef uint64_t bits, any_bits
    cdef double value
    for start from 0 <= start < width by 8:
        any_bits = start + 8 > width
        for k in range(0 if any_bits else 8):
            memcpy(&bits, values + start + k, 8)
            any_bits |= bits
        for k in range(start, min(start + 8, width) if any_bits else 0):
            value = values[k]
            values[n], columns[n] = value, k
            n += value != 0
    row.count = n
    end_list(row)


cdef inline bint has_zeros(const Row* row) noexcept nogil:
    """By the bits, so that any compiler makes vectors of it."""
    cdef uint64_t bits, borrows = 0
    cdef Py_ssize_t k
    for k in range(row.count):
        memcpy(&bits, row.values + k, 8)
        borrows |= (bits & INT64_MAX) - 1
    return borrows >> 63


cdef inline double to_membership(double* values, Py_ssize_t n) noexcept nogil:
    """Return how many are not zero."""
    cdef Py_ssize_t k
    cdef int64_t count = 0
    for k in range(n):
        values[k] = 1.0 if values[k] != 0 else 0.0
    for k in range(n):
        count += <int>values[k]
    return count


cdef inline void end_list(Row* row) noexcept nogil:
    row.columns[row.count], row.values[row.count] = INT64_MAX, 0


cdef inline double remainder(
    const RowView* view, Py_ssize_t row, Py_ssize_t column, double rounded
) noexcept nogil:
    """A stored value less its rounding to float64, exactly."""
    if view.dtype != INT64 and view.dtype != UINT64:
        return 0
    cdef uint64_t bits = (
        <const uint64_t*>(view.values + row * view.row_stride + column * view.column_stride)
    )[0]
    cdef uint64_t low = bits & 0x7ff  # without which the rest fits a float64
    cdef double high = <double>(<int64_t>(bits - low)) if view.dtype == INT64 else bits - low
    return (high - rounded) + low


cdef void measure(Loader self, Row* row) noexcept nogil:
    """Find the row's length, after scaling it exactly if its square would leave the range."""
    cdef Py_ssize_t k, width = self.metric.n_columns
    cdef int exponent = 0
    row.total, row.to_unit, row.shift = 0, Affine(0, 0, 0), Affine(0, 0, 1)
    if row.remainders and row.count == width:  # a row with a zero is spread too far to need this
        for k in range(width - 1, -1, -1):
            row.values[k] -= row.values[0]
            row.values[k] += row.remainders[k] - row.remainders[0]
    row.squared_length = self.lengths[row.index] if self.lengths else self.sum_of(row, True)
    if not needs_no_scaling(row.squared_length):
        exponent = scale_to_one(row.values, row.count, row.values)
        if not exponent:  # a row of zeros
            return
        row.squared_length = self.sum_of(row, True)

    if self.metric.form == CENTRED_UNIT:
        # Sums are corrected for the mean, which is accurate as long as the mean is no larger
        # than the spread. That holds if most of a row is zero; other rows are centred first.
        if is_mostly_filled(row, width):
            centre(self, row)
            row.squared_length = self.sum_of(row, True)
        row.total = self.sum_of(row, False)
        row.squared_length -= row.total * row.total / width
        row.to_unit.mean += row.total / width

    if row.squared_length > 0:
        row.to_unit.scale = 1 / sqrt(row.squared_length)
    if exponent:
        row.to_unit.pivot = ldexp(row.to_unit.pivot, exponent)
        row.to_unit.mean = ldexp(row.to_unit.mean, exponent)
        row.to_unit.scale = ldexp(row.to_unit.scale, -exponent) if -900 < exponent < 900 else NAN


cdef inline bint is_mostly_filled(const Row* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k, start, count = 0
    for start from 0 <= start < row.count by 64:
        for k in range(start, min(start + 64, row.count)):
            count += row.values[k] != 0
        if 2 * count > width:
            return True
    return False


cdef void centre(Loader self, Row* row) noexcept nogil:
    cdef Py_ssize_t column, k = row.count - 1, width = self.metric.n_columns
    if row.columns:  # no column stays zero, so list them all
        for column in range(width - 1, -1, -1):
            if k >= 0 and row.columns[k] == column:
                row.values[column] = row.values[k]
                k -= 1
            else:
                row.values[column] = 0
            row.columns[column] = column
        row.count = width
        end_list(row)
    # Taking one of its own values first is exact for a row far from zero, and for a constant one.
    cdef Affine shift = Affine(row.values[0], 0, 1)
    cdef Block block = Block(row.values, 0, 1, width)
    self.kernels.transform(&shift, Frame(NULL, 1, NULL), &block, row.values, 0)
    row.to_unit.pivot, row.to_unit.mean = shift.pivot, self.sum_of(row, False) / width
    row.shift = Affine(shift.pivot, row.to_unit.mean, 1)
    shift.pivot = row.to_unit.mean
    self.kernels.transform(&shift, Frame(NULL, 1, NULL), &block, row.values, 0)
