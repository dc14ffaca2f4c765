"""Rows as points on the unit sphere, among which nearness is that of a chord: latitudes and
longitudes, or the directions of a few columns."""

cimport numpy as cnp
from libc.string cimport memcpy

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.loader cimport make_loader
from simkern._engine.memory cimport ceil_div
from simkern._engine.metric cimport SPHERE
from simkern._engine.packer cimport Packer, Packing, make_packer
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport Block, FloatKernels, RowView, Span

import numpy as np

cnp.import_array()

cdef enum:
    POINTS_PER_TASK = 1024


cdef class Places(Job):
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
    cdef cnp.ndarray points = np.empty((rows.view.n_rows, 3))
    cdef Places job = Places.__new__(Places)
    job.view, job.kernels = rows.view, float_kernels(False)
    job.points = <double*>cnp.PyArray_DATA(points)
    job.n_tasks = ceil_div(rows.view.n_rows, POINTS_PER_TASK)
    job.n_workers = count_workers(n_threads, 25.0 * rows.view.n_rows)
    job.run()
    return Rows.dense(points)


cdef class Directions(Job):
    cdef Packer packer
    cdef Packing** packings
    cdef double* points

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, POINTS_PER_TASK, self.packer.rows.view.n_rows)
        cdef Py_ssize_t width = self.packer.depth
        self.packer.take(self.packings[worker], rows)
        cdef Block block = self.packer.convert(self.packings[worker], rows, Span(0, width))
        memcpy(self.points + rows.start * width, block.values, rows.count * width * sizeof(double))
        return OK


cdef Rows as_points(Metric metric, Rows rows, n_threads):
    """Rows whose p-norms order pairs as the metric does. One without a direction is the origin."""
    if not metric.is_angular():
        return on_unit_sphere(rows, n_threads) if metric.form == SPHERE else rows
    cdef cnp.ndarray points = np.empty((rows.view.n_rows, metric.n_columns))
    cdef Directions job = Directions.__new__(Directions)
    cdef int worker
    job.packer = make_packer(rows, float_kernels(False), metric.n_columns)
    job.packer.normalise(make_loader(metric, rows, False))
    job.points = <double*>cnp.PyArray_DATA(points)
    job.n_tasks = ceil_div(rows.view.n_rows, POINTS_PER_TASK)
    job.n_workers = count_workers(n_threads, 25.0 * rows.view.n_rows)
    job.packings = <Packing**>job.packer.arena.take(job.n_workers * sizeof(Packing*))
    for worker in range(job.n_workers):
        job.packings[worker] = job.packer.new_packing(POINTS_PER_TASK, POINTS_PER_TASK)
    job.run()
    return Rows.dense(points)
