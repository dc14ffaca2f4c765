"""Input as the kernels see it, and the passes that check it."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport Arena, ceil_div
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport *

import numpy as np

cnp.import_array()

cdef dict DTYPES = {
    np.dtype(name): code
    for name, code in {
        "bool": BOOL, "float16": FLOAT16, "float32": FLOAT32, "float64": FLOAT64,
        "int8": INT8, "int16": INT16, "int32": INT32, "int64": INT64,
        "uint8": UINT8, "uint16": UINT16, "uint32": UINT32, "uint64": UINT64,
    }.items()
}
SUPPORTED_DTYPES = frozenset(DTYPES)


cdef class Rows:
    """Dense, CSR or packed rows over arrays that are aligned and in native byte order.

    `least` and `most` bound the non-zero magnitudes once they have been surveyed, and `whole`
    says that there is no fraction. `longest_row` bounds the stored entries of a row.
    """

    @staticmethod
    def dense(cnp.ndarray values):
        cdef Rows rows = Rows.__new__(Rows)
        rows.values, rows.longest_row = values, values.shape[1]
        rows.view = RowView(
            cnp.PyArray_BYTES(values), DTYPES[values.dtype], values.shape[0], values.shape[1],
            values.strides[0], values.strides[1], NULL, NULL, False,
        )
        rows.least, rows.most, rows.whole = 1, 1, rows.view.dtype < FLOAT16
        return rows

    @staticmethod
    def bits(cnp.ndarray packed, Py_ssize_t n_bits):
        cdef Rows rows = Rows.dense(packed)
        rows.view.dtype = BIT
        rows.longest_row = rows.view.n_columns = n_bits
        return rows

    @staticmethod
    def csr(cnp.ndarray values, cnp.ndarray columns, cnp.ndarray offsets, Py_ssize_t n_columns):
        """Rows over contiguous, valid CSR arrays whose two index arrays have one dtype."""
        cdef Rows rows = Rows.__new__(Rows)
        cdef Py_ssize_t row
        rows.values, rows.columns, rows.offsets = values, columns, offsets
        rows.view = RowView(
            cnp.PyArray_BYTES(values), DTYPES[values.dtype], len(offsets) - 1, n_columns, 0,
            values.itemsize, cnp.PyArray_DATA(offsets), cnp.PyArray_DATA(columns),
            offsets.itemsize == 8,
        )
        for row in range(rows.view.n_rows):
            rows.longest_row = max(rows.longest_row, stored_entries(&rows.view, row).count)
        rows.least, rows.most, rows.whole = 1, 1, rows.view.dtype < FLOAT16
        return rows

    cdef double mean_entries(self) noexcept:
        if not self.view.offsets:
            return self.view.n_columns
        return csr_offset(&self.view, self.view.n_rows) / <double>max(self.view.n_rows, 1)

    cdef bint has_negatives(self) except -1:
        if self.negatives is None:
            self.negatives = self.values.min(initial=0) < 0
        return self.negatives

    cdef Rows reinterpreted(self, dtype):
        """The same bytes, read as another dtype of their size."""
        cdef Rows rows = Rows.__new__(Rows)
        rows.values, rows.columns, rows.offsets = self.values, self.columns, self.offsets
        rows.view, rows.longest_row = self.view, self.longest_row
        rows.view.dtype = DTYPES[np.dtype(dtype)]
        return rows

    def __len__(self):
        return self.view.n_rows

    @property
    def n_columns(self):
        return self.view.n_columns

    @property
    def n_stored(self):
        if self.view.offsets:
            return csr_offset(&self.view, self.view.n_rows) - csr_offset(&self.view, 0)
        return self.view.n_rows * self.view.n_columns

    @property
    def is_sparse(self):
        return self.view.offsets != NULL

    @property
    def is_packed(self):
        return self.view.dtype == BIT

    @property
    def dtype(self):
        return np.dtype(bool) if self.view.dtype == BIT else self.values.dtype


cdef enum:
    SURVEY_PIECE = 2048  # values converted at a time
    SURVEY_TASK = 1 << 16


cdef class Survey(Job):
    """The range of magnitudes in a dense array, read in the order in which it lies in memory."""

    cdef RowView view
    cdef const FloatKernels* kernels
    cdef Findings* findings  # for each worker

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef double converted[SURVEY_PIECE]
        cdef Findings found = self.findings[worker]
        cdef Py_ssize_t width = self.view.n_columns
        cdef Span values = span_of(task, SURVEY_TASK, self.view.n_rows * width), rows, columns
        cdef const void* piece = converted
        cdef bint in_place = (
            self.view.dtype == self.kernels.dtype
            and self.view.column_stride == self.kernels.itemsize
            and width >= SURVEY_PIECE
        )
        cdef Py_ssize_t most = values.count if in_place else SURVEY_PIECE
        while values.count:
            rows, columns = Span(values.start // width, 1), Span(values.start % width, 0)
            columns.count = min(width - columns.start, values.count, most)
            if in_place:
                piece = (
                    self.view.values + rows.start * self.view.row_stride
                    + columns.start * self.view.column_stride
                )
            else:
                if columns.count == width:
                    rows.count = min(values.count, most) // width
                self.kernels.gather(&self.view, rows, columns, converted, columns.count)
            self.kernels.survey(piece, rows.count * columns.count, &found)
            values.start += rows.count * columns.count
            values.count -= rows.count * columns.count
        self.findings[worker] = found
        return OK


def survey(Rows rows, n_threads):
    """Set `rows.least`, `rows.most` and `rows.whole`, and return whether every value is finite."""
    cdef cnp.ndarray values = rows.values
    if cnp.PyArray_NDIM(values) == 2 and abs(values.strides[0]) < abs(values.strides[1]):
        values = values.T
    if cnp.PyArray_IS_C_CONTIGUOUS(values):
        values = values.reshape(1, cnp.PyArray_SIZE(values))

    cdef Survey job = Survey.__new__(Survey)
    cdef Arena arena = Arena()
    cdef int worker
    cdef bint finite = True
    job.view = (<Rows>Rows.dense(values)).view
    job.kernels = float_kernels(cnp.PyArray_ITEMSIZE(values) <= 4)
    job.n_tasks = ceil_div(cnp.PyArray_SIZE(values), SURVEY_TASK)
    job.n_workers = count_workers(n_threads, 0.04 * cnp.PyArray_NBYTES(values))
    job.findings = <Findings*>arena.take(job.n_workers * sizeof(Findings))
    for worker in range(job.n_workers):
        job.findings[worker] = Findings(INFINITY, 0, True, True)
    job.run()
    rows.least, rows.most, rows.whole = INFINITY, 0, True
    for worker in range(job.n_workers):
        rows.least = min(rows.least, job.findings[worker].least)
        rows.most = max(rows.most, job.findings[worker].most)
        rows.whole &= job.findings[worker].whole
        finite &= job.findings[worker].finite
    return finite


ctypedef fused Index:
    int32_t
    int64_t


cdef (Py_ssize_t, bint) check_columns_of(
    const Index* columns, const Index* offsets, Py_ssize_t n_rows, uint64_t width
) noexcept nogil:
    cdef Py_ssize_t row, k
    cdef bint outside = False, disorder = False
    for row in range(n_rows):
        for k in range(offsets[row], offsets[row + 1]):
            outside |= <uint64_t>columns[k] >= width
        for k in range(offsets[row] + 1, offsets[row + 1]):
            disorder |= columns[k] <= columns[k - 1]
        if outside:
            return row, False
    return -1, not disorder


def check_columns(Rows rows):
    """The first CSR row with a column out of range, or -1; and whether columns strictly rise."""
    cdef const RowView* view = &rows.view
    if view.long_indices:
        return check_columns_of(
            <const int64_t*>view.columns, <const int64_t*>view.offsets, view.n_rows, view.n_columns
        )
    return check_columns_of(
        <const int32_t*>view.columns, <const int32_t*>view.offsets, view.n_rows, view.n_columns
    )
