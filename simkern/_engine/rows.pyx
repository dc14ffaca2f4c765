"""Input as the kernels see it, and the passes that check it."""

cimport numpy as cnp
from libc.math cimport INFINITY

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport Arena, ceil_div
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport *

from simkern._engine.tasks import UnmetConditions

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
    says that there is no fraction. `longest_row` bounds the stored entries of a row. While rows are
    *presumed* to be like their first values, `least` and `most` have yet to be proven.
    """

    @staticmethod
    def dense(cnp.ndarray values):
        return dense_rows(values, DTYPES[values.dtype])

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
    def is_single(self):
        """Whether the values are floats of no more than 32 bits."""
        return self.view.dtype == FLOAT32 or self.view.dtype == FLOAT16

    @property
    def dtype(self):
        return np.dtype(bool) if self.view.dtype == BIT else self.values.dtype


cdef Rows dense_rows(cnp.ndarray values, Dtype dtype):
    cdef Rows rows = Rows.__new__(Rows)
    rows.values, rows.longest_row = values, values.shape[1]
    rows.view = RowView(
        cnp.PyArray_BYTES(values), dtype, values.shape[0], values.shape[1], values.strides[0],
        values.strides[1], NULL, NULL, False,
    )
    rows.least, rows.most, rows.whole = 1, 1, dtype < FLOAT16
    return rows


def ready_rows(data, n_threads, bint presume):
    """Checked or presumed rows of an array that needs no conversion and shows no fault; or None."""
    count_workers(n_threads, 0)  # to refuse a bad value whatever the input
    if type(data) is not cnp.ndarray or cnp.PyArray_NDIM(data) != 2:
        return None
    dtype = DTYPES.get((<cnp.ndarray>data).descr)
    if dtype is None or not cnp.PyArray_ISALIGNED(data):
        return None
    cdef Rows rows = dense_rows(data, dtype)
    return rows if (presume and presume_like_first(rows)) or survey(rows, n_threads) else None


cdef enum:
    SURVEY_PIECE = 2048  # values converted at a time
    SURVEY_TASK = 1 << 16
    MOST_SURVEYED = 1 << 18  # values, that are never presumed; few_rows.pyx takes no more of Y


cdef void survey_values(
    const RowView* view, const FloatKernels* kernels, Span values, Findings* found
) noexcept nogil:
    """Some of the values of a dense array, counted row after row."""
    cdef double converted[SURVEY_PIECE]
    cdef Py_ssize_t width = view.n_columns
    cdef Span rows, columns
    cdef const void* piece = converted
    cdef bint in_place = (
        view.dtype == kernels.dtype and view.column_stride == kernels.itemsize
        and (width >= 100 or view.n_rows == 1)
    )
    cdef Py_ssize_t most = values.count if in_place else SURVEY_PIECE
    while values.count:
        rows, columns = Span(values.start // width, 1), Span(values.start % width, 0)
        columns.count = min(width - columns.start, values.count, most)
        if in_place:
            piece = view.values + rows.start * view.row_stride + columns.start * view.column_stride
        else:
            if columns.count == width:
                rows.count = min(values.count, most) // width
            kernels.gather(view, rows, columns, converted, columns.count)
        kernels.survey(piece, rows.count * columns.count, found)
        values.start += rows.count * columns.count
        values.count -= rows.count * columns.count


cdef class Survey(Job):
    cdef RowView view
    cdef const FloatKernels* kernels
    cdef Findings* findings  # for each worker

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Findings found = self.findings[worker]
        cdef Span values = span_of(task, SURVEY_TASK, self.view.n_rows * self.view.n_columns)
        survey_values(&self.view, self.kernels, values, &found)
        self.findings[worker] = found
        return OK


cdef RowView in_memory_order(Rows rows) noexcept nogil:
    """The stored values as a dense array, with the longest rows that their layout allows."""
    cdef RowView view = rows.view
    if view.offsets:
        view.n_rows, view.n_columns, view.offsets = 1, csr_offset(&rows.view, view.n_rows), NULL
    elif view.n_columns == 1 or (is_column_major(rows) and view.n_rows > 1):
        view.n_rows, view.n_columns = view.n_columns, view.n_rows
        view.row_stride, view.column_stride = view.column_stride, view.row_stride
    if view.row_stride == view.n_columns * view.column_stride:
        view.n_rows, view.n_columns = 1, view.n_rows * view.n_columns
    return view


cdef int survey_in_tasks(
    RowView view, const FloatKernels* kernels, Findings* found, n_threads
) except -1:
    cdef Survey job = Survey.__new__(Survey)
    cdef Arena arena = Arena()
    cdef Py_ssize_t worker, n_values = view.n_rows * view.n_columns
    job.view, job.kernels, job.n_tasks = view, kernels, ceil_div(n_values, SURVEY_TASK)
    job.n_workers = count_workers(n_threads, 0.04 * n_values * kernels.itemsize)
    job.findings = <Findings*>arena.take(job.n_workers * sizeof(Findings))
    for worker in range(job.n_workers):
        job.findings[worker] = found[0]
    job.run()
    for worker in range(job.n_workers):
        found.least = min(found.least, job.findings[worker].least)
        found.most = max(found.most, job.findings[worker].most)
        found.whole &= job.findings[worker].whole
        found.finite &= job.findings[worker].finite
    return 0


cpdef bint survey(Rows rows, n_threads) except -1:
    """Set `rows.least`, `rows.most` and `rows.whole`, and return whether every value is finite."""
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(rows.values)
    # Small integers are bounded by their dtype. Reading int32 often shows that float32 holds them.
    if rows.view.dtype < FLOAT16 and size < 8 and rows.view.dtype != INT32:
        rows.most = 1 if rows.view.dtype <= BOOL else 1LL << 8 * size
        return True
    cdef const FloatKernels* kernels = float_kernels(rows.view.dtype in (FLOAT16, FLOAT32))
    cdef RowView view = in_memory_order(rows)
    cdef Findings found = Findings(INFINITY, 0, True, True)
    cdef Span values = Span(0, view.n_rows * view.n_columns)
    if values.count > SURVEY_TASK:
        survey_in_tasks(view, kernels, &found, n_threads)
    else:
        survey_values(&view, kernels, values, &found)
    rows.least, rows.most, rows.whole = found.least, found.most, found.whole
    rows.is_presumed &= not found.finite
    return found.finite


cdef bint presume_like_first(Rows rows) except -1:
    """Only a large array of floats, if its first values allow it. Say whether it is done."""
    cdef Findings found = Findings(INFINITY, 0, True, True)
    if rows.view.n_rows * rows.view.n_columns <= MOST_SURVEYED:
        return False
    if not holds_float_rows(&rows.view) or is_column_major(rows):  # which a search may copy
        return False
    survey_values(
        &rows.view, float_kernels(rows.view.dtype == FLOAT32), Span(0, SURVEY_PIECE), &found
    )
    rows.least, rows.most = found.least, found.most
    rows.is_presumed = found.finite and not found.whole  # one fraction settles `whole`
    return rows.is_presumed


cdef bint keeps_to_bounds(Rows rows, const FloatKernels* kernels, Span some) noexcept nogil:
    """Whether some presumed rows are finite, and within `least` and `most`."""
    cdef RowView view = in_memory_order(rows)
    cdef Findings found = Findings(rows.least, rows.most, True, False)
    cdef Py_ssize_t width = rows.view.n_columns
    survey_values(&view, kernels, Span(some.start * width, some.count * width), &found)
    return found.finite and found.least == rows.least and found.most == rows.most


cdef int confirm(Rows rows, n_threads) except -1:
    """Survey rows that have only been presumed."""
    if rows.is_presumed and not survey(rows, n_threads):
        raise UnmetConditions
    return 0
