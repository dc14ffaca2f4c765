"""Rows packed into 32-bit words for the integer tile: as bits, or as bytes."""

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.memory cimport ceil_div, round_up
from simkern._engine.metric cimport MEMBERSHIP
from simkern._engine.rows cimport span_of, stored_entries
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport *

import numpy as np

cdef enum:
    PIECE = 1024  # columns converted at a time
    MOST_SLICED_WORDS = 512  # with which a slice takes 1 MB


cdef class Words:
    """`rows` is typed as float32 or BYTE_PAIR, so that the float kernels can move it. `terms` has a
    number for each row, which is NaN unless the row is one of the `n_packed`."""

    cdef void fill_slices(self, Span rows, uint32_t* slices) noexcept nogil:
        """For bits. There must be room for whole slices, whose spare rows may hold anything."""
        cdef Py_ssize_t first, depth = self.rows.view.n_columns, height = 32 * self.floats.n_lanes
        cdef uint32_t* words = <uint32_t*>self.rows.view.values + rows.start * depth
        cdef Block block
        for first from 0 <= first < rows.count by height:
            block = Block(words + first * depth, depth, min(height, rows.count - first), depth)
            self.floats.transpose(&block, slices + first * depth, height)
            self.kernels.slice_panel(slices + first * depth, depth)


cdef bint holds_bits(Rows rows) noexcept:
    return rows.view.dtype == BIT or rows.view.dtype == BOOL


cdef bint compares_bits(Metric metric, Rows x, Rows y) noexcept:
    """Whether counts of common bits give the distances. Float32 holds counts up to 2**24."""
    return metric.is_count() and metric.n_columns < 1 << 24 and (
        metric.form == MEMBERSHIP or (holds_bits(x) and holds_bits(y))
    )


cdef double count_scale(Metric metric) noexcept nogil:
    """What a common bit adds to the sum of two rows' sizes, to give their total."""
    return -1 if metric.form == MEMBERSHIP else -2


cdef class Pack(Job):
    cdef RowView view
    cdef const FloatKernels* floats
    cdef const IntegerKernels* kernels
    cdef Words packed
    cdef Arena arena
    cdef Py_ssize_t n_words
    cdef Py_ssize_t task_rows

    def __cinit__(self):
        self.arena = Arena()

    cdef double pack_row(self, Py_ssize_t row, uint32_t* words) noexcept nogil:
        """Return the row's term."""
        return NAN

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.view.n_rows)
        cdef uint32_t* words = <uint32_t*>self.packed.rows.view.values
        cdef Py_ssize_t row
        for row in range(rows.start, rows.start + rows.count):
            self.packed.terms[row] = self.pack_row(row, words + row * self.n_words)
        return OK

    cdef Words pack(self, Rows rows, Py_ssize_t columns_per_word, n_threads):
        cdef Py_ssize_t row, n_rows = rows.view.n_rows, n_columns = rows.view.n_columns
        cdef Words packed = Words.__new__(Words)
        self.view, self.n_words = rows.view, ceil_div(n_columns, columns_per_word)
        self.floats, self.kernels, self.packed = float_kernels(False), integer_kernels(), packed
        packed.rows = Rows.dense(np.empty((n_rows, self.n_words), np.float32))
        packed.arena, packed.floats, packed.kernels = self.arena, float_kernels(True), self.kernels
        packed.terms = <double*>packed.arena.take(n_rows * sizeof(double))
        self.task_rows = ceil_div(1 << 18, n_columns + 64)
        self.n_tasks = ceil_div(n_rows, self.task_rows)
        self.n_workers = count_workers(n_threads, n_rows * 10 + 0.05 * rows.values.nbytes)
        self.run()
        for row in range(n_rows):
            packed.n_packed += packed.terms[row] == packed.terms[row]
        return packed


cdef class PackBits(Pack):
    cdef double pack_row(self, Py_ssize_t row, uint32_t* words) noexcept nogil:
        cdef const RowView* view = &self.view
        cdef const uint8_t* source = <const uint8_t*>view.values + row * view.row_stride
        cdef bint bytewise = view.column_stride == 1 and not view.offsets
        if bytewise and view.dtype == BIT:
            self.copy_bits(source, words)
        elif bytewise and (view.dtype == BOOL or view.dtype == UINT8 or view.dtype == INT8):
            self.kernels.pack(source, view.n_columns, words)
        elif view.offsets:
            self.set_bits(row, <uint8_t*>words)
        else:
            self.convert(row, words)
        return self.kernels.count(words, self.n_words)

    cdef void copy_bits(self, const uint8_t* source, uint32_t* words) noexcept nogil:
        cdef Py_ssize_t n_bytes = ceil_div(self.view.n_columns, 8)
        if n_bytes:
            words[self.n_words - 1] = 0
            memcpy(words, source, n_bytes)
            (<uint8_t*>words)[n_bytes - 1] &= 0xff << (-self.view.n_columns & 7)

    cdef void set_bits(self, Py_ssize_t row, uint8_t* bits) noexcept nogil:
        cdef double values[PIECE]
        cdef RowView stored = self.view
        cdef Span piece, entries = stored_entries(&self.view, row)
        cdef Py_ssize_t number, k, column
        stored.offsets = NULL
        memset(bits, 0, 4 * self.n_words)
        for number in range(ceil_div(entries.count, PIECE)):
            piece = span_of(number, PIECE, entries.count)
            piece.start += entries.start
            self.floats.gather(&stored, Span(0, 1), piece, values, 0)
            for k in range(piece.count):
                column = csr_column(&self.view, piece.start + k)
                bits[column >> 3] |= (values[k] != 0) << (~column & 7)

    cdef void convert(self, Py_ssize_t row, uint32_t* words) noexcept nogil:
        cdef double values[PIECE]
        cdef uint8_t flags[PIECE]
        cdef Py_ssize_t piece
        cdef Span columns
        for piece in range(ceil_div(self.view.n_columns, PIECE)):
            columns = span_of(piece, PIECE, self.view.n_columns)
            self.floats.gather(&self.view, Span(row, 1), columns, values, 0)
            self.floats.flag_nonzero(values, columns.count, flags)
            self.kernels.pack(flags, columns.count, words + columns.start // 32)


cdef Words as_bits(Rows rows, n_threads):
    """A bit for each non-zero column. A row's term counts them."""
    return (<Pack>PackBits.__new__(PackBits)).pack(rows, 32, n_threads)


cdef bint prefers_slices(Words like_x, Py_ssize_t n_x, Py_ssize_t n_y) except -1:
    """Costs are instructions for a row of X and a slice. Both ways give the same counts."""
    cdef Py_ssize_t i, n_rows = like_x.rows.view.n_rows
    cdef double n_words = like_x.rows.view.n_columns, n_bits = 0
    for i in range(n_rows):
        n_bits += like_x.terms[i]
    cdef double sliced = 300 + 10 * n_bits / max(n_rows, 1) + 1000 * n_words / max(n_x, 1)
    cdef double tiled = 32 * n_words * integer_kernels().bit_tally_cost
    return n_y >= MAX_PANEL_ROWS and n_words <= MOST_SLICED_WORDS and (
        sliced * round_up(n_y, MAX_SLICE_ROWS) < tiled * n_y
    )


cdef class PackBytes(Pack):
    cdef ByteLayout layout
    cdef bint all_or_none
    cdef bint failed
    cdef double* lengths

    cdef double pack_row(self, Py_ssize_t row, uint32_t* words) noexcept nogil:
        cdef double values[PIECE]
        cdef int64_t sums[2]
        cdef Py_ssize_t piece
        cdef Span columns
        sums[0] = sums[1] = 0
        words[self.n_words - 1] = 0x01010101U * <uint8_t>-self.layout.bias
        for piece in range(ceil_div(self.view.n_columns, PIECE)):
            columns = span_of(piece, PIECE, self.view.n_columns)
            if self.failed:
                return NAN
            self.floats.gather(&self.view, Span(row, 1), columns, values, 0)
            if not self.kernels.to_bytes(
                values, columns.count, self.layout.bias, <uint8_t*>words + columns.start, sums
            ):
                self.failed = self.all_or_none
                return NAN
        self.lengths[row] = sums[1]
        return (
            self.layout.sum_factor * sums[0] + self.layout.squares_factor * sums[1]
            + self.layout.per_column * 4 * self.n_words
        )


cdef Words as_bytes(Rows rows, ByteLayout layout, bint all_or_none, n_threads):
    """The rows that hold only whole numbers from 0 to 255; None if there are none."""
    cdef PackBytes job = PackBytes.__new__(PackBytes)
    job.layout, job.all_or_none = layout, all_or_none
    job.lengths = <double*>job.arena.zeros(rows.view.n_rows * sizeof(double))
    cdef Words packed = job.pack(rows, 4, n_threads)
    packed.lengths = job.lengths
    if layout.widened:  # as they are packed, a block at a time
        packed.rows = Rows.dense(packed.rows.values.view(np.uint16))
        packed.rows.view.dtype = BYTE_PAIR
    return packed if packed.n_packed and not job.failed else None
