"""Brings rows of any input into the precision and layout that a tile reads."""

cimport numpy as cnp
from libc.math cimport NAN, cos, sin, sqrt
from libc.stdint cimport int32_t

from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.loader cimport needs_no_scaling
from simkern._engine.memory cimport CACHE_LINE, ceil_div, clamp, prefetch_line
from simkern._engine.metric cimport UNIT
from simkern._engine.rows cimport is_column_major, put, span_of
from simkern._engine.sphere cimport cosine, sine
from simkern._engine.tasks cimport OK, Job, Status, count_workers

import numpy as np

cnp.import_array()

cdef enum:
    MOST_SUMMED_COLUMNS = 1 << 18  # whose squares need no compensation when summed in segments


cdef Packer make_packer(Rows rows, const FloatKernels* lanes, Py_ssize_t most_columns):
    cdef Packer packer = Packer.__new__(Packer)
    cdef Py_ssize_t size = lanes.itemsize
    packer.rows, packer.lanes, packer.wide = rows, lanes, float_kernels(False)
    packer.arena, packer.frame = Arena.__new__(Arena), Frame(NULL, 1)
    packer.depth = clamp(rows.view.n_columns, 1, most_columns)
    # Rows a multiple of 1 KB apart would compete for the same cache sets.
    packer.stride = packer.depth + (16 if packer.depth * size % 1024 == 0 else 0)
    packer.in_place = (
        not rows.view.offsets and rows.view.dtype == lanes.dtype and rows.view.column_stride == size
    )
    # Columns that lie apart are read for many rows at once, so that each cache line is read once.
    packer.n_widened = STAGE_ROWS if is_column_major(rows) else clamp(1024 // packer.depth, 1, 64)
    return packer


cdef class Packer:
    """Converts up to `depth` columns at a time. Rows that are normalised or reframed pass through
    float64. Those that are reframed or centred have their squared lengths recorded. All others are
    only copied, or not even that.
    """

    cdef void normalise(self, Loader loader) noexcept:
        self.loader, self.transforms, self.in_place = loader, True, False

    cdef void reframe(self, Frame frame) noexcept:
        self.frame, self.transforms, self.in_place = frame, True, False

    cdef int recentre(self, const double* centre) except -1:
        """For rows that the lanes hold exactly, and so need not pass through float64."""
        cdef Py_ssize_t k, width = self.rows.view.n_columns
        self.centre = <char*>self.arena.zeros((width + MAX_PANEL_ROWS) * self.lanes.itemsize)
        self.at_origin = True
        for k in range(width):
            put(self.centre, k, centre[k], self.lanes.dtype)
            self.at_origin &= centre[k] == 0
        return 0

    cdef int fix_point(self, double gain, int side) except -1:
        """Round whole centred rows to the words that WORD_MAXIMA takes. A row's "length" is then
        0, or NaN if it does not fit."""
        self.integers, self.frame.gain, self.side = integer_kernels(), gain, side
        self.stride, self.at_origin = self.depth + 16, False
        return 0

    cdef bint copies_nothing(self) noexcept:
        return self.in_place and (self.at_origin or not self.centre)

    cdef Packing* new_packing(self, Py_ssize_t n_taken, Py_ssize_t n_converted) except NULL:
        cdef Packing* packing = <Packing*>self.arena.zeros(sizeof(Packing))
        if not self.copies_nothing():
            packing.storage = self.arena.take(n_converted * self.stride * self.lanes.itemsize)
        if self.transforms:
            packing.wide_rows = <double*>self.arena.take(self.n_widened * self.depth * 8)
        if self.loader is not None:
            packing.affines = <Affine*>self.arena.take(n_taken * sizeof(Affine))
            self.loader.allocate(&packing.loaded)
        if self.centre or (self.transforms and (self.loader is None or self.frame.centre)):
            packing.lengths = <double*>self.arena.take(n_taken * sizeof(double))
        return packing

    cdef bint take(self, Packing* packing, Span rows) noexcept nogil:
        """Get ready to convert these rows. Return whether they are other than the last ones."""
        cdef Py_ssize_t i
        if packing.rows.start == rows.start and packing.rows.count == rows.count:
            return False
        packing.rows = rows
        for i from 0 <= i < (0 if self.loader is None else rows.count) by self.n_widened:
            find_affines(self, packing, Span(rows.start + i, min(self.n_widened, rows.count - i)))
        return True

    cdef Block convert(self, Packing* packing, Span rows, Span columns) noexcept nogil:
        """Some of the rows taken, valid until the next call. Columns must come in order."""
        cdef const RowView* view = &self.rows.view
        cdef Py_ssize_t i, place, size = self.lanes.itemsize
        cdef Block block = Block(packing.storage, self.stride, rows.count, columns.count)
        cdef Block wide
        cdef Span some
        cdef char* out
        if self.in_place:
            block.values = <char*>view.values + rows.start * view.row_stride + columns.start * size
            block.stride = view.row_stride // size
        elif not self.transforms:
            self.lanes.gather(view, rows, columns, block.values, block.stride)
        if not self.transforms:
            if self.centre:
                return centred(self, packing, block, rows.start, columns.start)
            return block
        for i from 0 <= i < rows.count by self.n_widened:
            some = Span(rows.start + i, min(self.n_widened, rows.count - i))
            wide, place = widen(self, packing, some, columns), some.start - packing.rows.start
            out = <char*>block.values + i * self.stride * size
            if packing.lengths:
                move_to_frame(self, packing, place, &wide, columns.start, out)
            else:
                self.lanes.rescale(packing.affines + place, &wide, out, self.stride)
        return block

    cdef void fill_panels(self, Packing* packing, Span columns, void* panels) noexcept nogil:
        """Write all the rows taken as panels. The packing needs room to convert STAGE_ROWS."""
        cdef Py_ssize_t panel_rows = self.lanes.panel_rows, size = self.lanes.itemsize, start, place
        cdef Py_ssize_t n_staged = min(panel_rows, <Py_ssize_t>STAGE_ROWS)
        cdef Py_ssize_t n_bytes
        cdef bint in_place
        cdef Span rows = packing.rows
        cdef Block staged
        if not (self.transforms or self.centre) and is_column_major(self.rows):
            for start from 0 <= start < rows.count by panel_rows:
                self.lanes.gather_columns(
                    &self.rows.view, Span(rows.start + start, min(panel_rows, rows.count - start)),
                    columns, <char*>panels + start * columns.count * size, panel_rows,
                )
            return
        for start from 0 <= start < rows.count by n_staged:
            staged = self.convert(
                packing, Span(rows.start + start, min(n_staged, rows.count - start)), columns
            )
            n_bytes, in_place = n_staged * staged.stride * size, staged.values != packing.storage
            # The CPU does not foresee reads that go across short rows.
            if in_place and n_bytes <= 16 << 10 and start + 3 * n_staged <= rows.count:
                for place from 0 <= place < n_bytes by CACHE_LINE:
                    prefetch_line(<char*>staged.values + 2 * n_bytes + place)
            place = (start - start % panel_rows) * staged.n_columns + start % panel_rows
            self.lanes.transpose(&staged, <char*>panels + place * size, panel_rows)


cdef inline Block widen(Packer self, Packing* packing, Span rows, Span columns) noexcept nogil:
    cdef const RowView* view = &self.rows.view
    cdef Block wide = Block(packing.wide_rows, columns.count, rows.count, columns.count)
    if view.dtype == FLOAT64 and view.column_stride == 8 and not view.offsets:
        wide.values = <char*>view.values + rows.start * view.row_stride + columns.start * 8
        wide.stride = view.row_stride // 8
    else:
        self.wide.gather(view, rows, columns, wide.values, wide.stride)
    return wide


cdef void find_affines(Packer self, Packing* packing, Span rows) noexcept nogil:
    """What brings these rows to length 1. The loader is left those that need care."""
    cdef Affine* affines = packing.affines + rows.start - packing.rows.start
    cdef Py_ssize_t i, start, width = self.rows.view.n_columns
    cdef Terms products = Terms(PRODUCT, 1, NULL)
    cdef bint plain = self.loader.metric.form == UNIT and width <= MOST_SUMMED_COLUMNS
    cdef const double* row
    cdef Block wide
    for i in range(rows.count):
        affines[i] = Affine(0, 0, 0)
    for start from 0 <= start < (width if plain else 0) by self.depth:
        wide = widen(self, packing, rows, Span(start, min(self.depth, width - start)))
        for i in range(rows.count):
            row = <const double*>wide.values + i * wide.stride
            affines[i].scale += self.wide.reduce(&products, row, row, wide.n_columns, False)
    for i in range(rows.count):
        if needs_no_scaling(affines[i].scale):
            affines[i].scale = 1 / sqrt(affines[i].scale)
        else:
            self.loader.load(rows.start + i, &packing.loaded)
            affines[i] = packing.loaded.to_unit


cdef Block centred(
    Packer self, Packing* packing, Block source, Py_ssize_t first_row, Py_ssize_t first_column
) noexcept nogil:
    cdef Py_ssize_t i, n = source.n_columns, size = self.lanes.itemsize
    cdef double* lengths = packing.lengths + first_row - packing.rows.start
    cdef const char* centre = NULL if self.at_origin else self.centre + first_column * size
    cdef const char* row
    cdef char* out = NULL
    for i in range(source.n_rows):
        row = <const char*>source.values + i * source.stride * size
        if centre:
            out = <char*>packing.storage + i * self.stride * size
        if self.integers:
            lengths[i] = 0 if self.integers.fix_point(
                <const float*>row, <const float*>centre, self.frame.gain, n, self.side,
                <int32_t*>out,
            ) else NAN
        else:
            lengths[i] = self.lanes.recentre(row, centre, n, out) + (
                lengths[i] if first_column else 0
            )
    if not centre:
        return source
    return Block(packing.storage, self.stride, source.n_rows, n + 2 * (self.integers != NULL))


cdef void move_to_frame(
    Packer self, Packing* packing, Py_ssize_t place, const Block* wide, Py_ssize_t first_column,
    char* out,
) noexcept nogil:
    cdef Frame frame = self.frame
    cdef Affine affine = Affine(0, 0, 1)
    cdef double* lengths = packing.lengths + place
    cdef const double* row
    cdef Py_ssize_t i
    if frame.centre:
        frame.centre += first_column
    for i in range(wide.n_rows):
        row = <const double*>wide.values + i * wide.stride
        if packing.affines:
            affine = packing.affines[place + i]
        lengths[i] = self.lanes.transform(&affine, frame, row, wide.n_columns, out) + (
            lengths[i] if first_column else 0
        )
        out += self.stride * self.lanes.itemsize


cdef enum:
    POINTS_PER_TASK = 1024


cdef class Projection(Job):
    cdef RowView view
    cdef const FloatKernels* kernels
    cdef double* points

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef double angles[POINTS_PER_TASK][2]
        cdef Span rows = span_of(task, POINTS_PER_TASK, self.view.n_rows)
        cdef double latitude, longitude, radius
        cdef double* point
        cdef Py_ssize_t i
        self.kernels.gather(&self.view, rows, Span(0, 2), angles, 2)
        for i in range(rows.count):
            latitude, longitude = angles[i][0], angles[i][1]
            point, radius = self.points + 3 * (rows.start + i), cosine(latitude)
            point[0], point[1] = radius * cos(longitude), radius * sin(longitude)
            point[2] = sine(latitude)
        return OK


cdef Rows on_unit_sphere(Rows rows, n_threads):
    """Latitudes and longitudes as points in space."""
    cdef cnp.ndarray points = np.empty((rows.view.n_rows, 3))
    cdef Projection job = Projection.__new__(Projection)
    job.view, job.kernels = rows.view, float_kernels(False)
    job.points = <double*>cnp.PyArray_DATA(points)
    job.n_tasks = ceil_div(rows.view.n_rows, POINTS_PER_TASK)
    job.n_workers = count_workers(n_threads, 25.0 * rows.view.n_rows)
    job.run()
    return Rows.dense(points)
