"""Brings rows of any input into the precision and layout that a tile reads."""

cimport numpy as cnp
from libc.math cimport NAN, cos, sin
from libc.stdint cimport int32_t

from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.memory cimport ceil_div, clamp
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Job, Status, count_workers

import numpy as np

cnp.import_array()


cdef Packer make_packer(Rows rows, const FloatKernels* lanes, Py_ssize_t most_columns):
    cdef Packer packer = Packer.__new__(Packer)
    cdef Py_ssize_t size = lanes.itemsize
    packer.rows, packer.lanes, packer.wide = rows, lanes, float_kernels(False)
    packer.arena, packer.frame = Arena(), Frame(NULL, 1)
    packer.depth = clamp(rows.view.n_columns, 1, most_columns)
    # Rows a multiple of 1 KB apart would compete for the same cache sets.
    packer.stride = packer.depth + (16 if packer.depth * size % 1024 == 0 else 0)
    packer.in_place = (
        not rows.view.offsets and rows.view.dtype == lanes.dtype and rows.view.column_stride == size
    )
    return packer


cdef class Packer:
    """Converts up to `depth` columns at a time. Rows that are normalised or reframed pass through
    float64 and have their squared lengths recorded; all others are only copied, or not even that.
    """

    cdef void normalise(self, Loader loader) noexcept:
        self.loader, self.transforms, self.in_place = loader, True, False

    cdef void reframe(self, Frame frame) noexcept:
        self.frame, self.transforms, self.in_place = frame, True, False

    cdef int fix_point(self, int side) except -1:
        """After the frame, round whole rows to the words that WORD_MAXIMA takes. A row's "length"
        is then 0, or NaN if it does not fit."""
        self.integers, self.side = integer_kernels(), side
        self.stride = self.depth + 16
        return 0

    cdef Packing* new_packing(self, Py_ssize_t n_taken, Py_ssize_t n_converted) except NULL:
        cdef Packing* packing = <Packing*>self.arena.zeros(sizeof(Packing))
        if not self.in_place:
            packing.storage = self.arena.take(n_converted * self.stride * self.lanes.itemsize)
        if self.transforms:
            packing.affines = <Affine*>self.arena.take(n_taken * sizeof(Affine))
            packing.lengths = <double*>self.arena.take(n_taken * sizeof(double))
            packing.wide_row = <double*>self.arena.take(self.depth * sizeof(double))
        if self.loader is not None:
            self.loader.allocate(&packing.loaded)
        return packing

    cdef bint take(self, Packing* packing, Span rows) noexcept nogil:
        """Get ready to convert these rows. Return whether they are other than the last ones."""
        cdef Py_ssize_t i
        if packing.rows.start == rows.start and packing.rows.count == rows.count:
            return False
        packing.rows = rows
        for i in range(rows.count if self.transforms else 0):
            packing.affines[i] = Affine(0, 0, 1)
            if self.loader is not None:
                self.loader.load(rows.start + i, &packing.loaded)
                packing.affines[i] = packing.loaded.to_unit
        return True

    cdef Block convert(self, Packing* packing, Span rows, Span columns) noexcept nogil:
        """Some of the rows taken, valid until the next call. Columns must come in order."""
        cdef const RowView* view = &self.rows.view
        cdef Py_ssize_t i, place, size = self.lanes.itemsize
        cdef Block block = Block(packing.storage, self.stride, rows.count, columns.count)
        cdef Frame frame = self.frame
        cdef char* out
        if self.in_place:
            block.values = <char*>view.values + rows.start * view.row_stride + columns.start * size
            block.stride = view.row_stride // size
            return block
        if not self.transforms:
            self.lanes.gather(view, rows, columns, block.values, block.stride)
            return block
        if frame.centre:
            frame.centre += columns.start
        for i in range(rows.count):
            place = rows.start + i - packing.rows.start
            out = <char*>block.values + i * self.stride * size
            self.wide.gather(view, Span(rows.start + i, 1), columns, packing.wide_row, 0)
            if self.integers:
                packing.lengths[place] = 0 if self.integers.fix_point(
                    frame, packing.wide_row, columns.count, self.side, <int32_t*>out
                ) else NAN
            else:
                packing.lengths[place] = self.lanes.transform(
                    &packing.affines[place], frame, packing.wide_row, columns.count, out
                ) + (packing.lengths[place] if columns.start else 0)
        block.n_columns += 2 if self.integers else 0
        return block

    cdef void fill_panels(self, Packing* packing, Span columns, void* panels) noexcept nogil:
        """Write all the rows taken as panels. The packing needs room to convert STAGE_ROWS."""
        cdef Py_ssize_t panel_rows = self.lanes.panel_rows, start, place
        cdef Py_ssize_t n_staged = min(panel_rows, <Py_ssize_t>STAGE_ROWS)
        cdef Span rows = packing.rows
        cdef Block staged
        for start from 0 <= start < rows.count by n_staged:
            staged = self.convert(
                packing, Span(rows.start + start, min(n_staged, rows.count - start)), columns
            )
            place = (start - start % panel_rows) * staged.n_columns + start % panel_rows
            self.lanes.transpose(&staged, <char*>panels + place * self.lanes.itemsize, panel_rows)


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
            point, radius = self.points + 3 * (rows.start + i), cos(latitude)
            point[0], point[1] = radius * cos(longitude), radius * sin(longitude)
            point[2] = sin(latitude)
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
