"""Rows of few columns in spatial order, under a wide tree of bounding boxes.

The order is that of a k-d tree whose cuts fall on multiples of a power of FAN_OUT, so every node
but the last of a level is full and no pointers are needed. Equal values are cut by position,
which lets a search pass over the later copies of a repeated row.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, pow
from libc.stdint cimport INT64_MAX, uint32_t, uint64_t
from libc.string cimport memcpy

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport ceil_div, round_up
from simkern._engine.ordering cimport select
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport FAN_OUT, MOST_ORDERED_COLUMNS, RowView, Span, Terms

cdef enum:
    SUBTREE_ROWS = 8192  # a part of at most this size is finished in one step


cdef inline Py_ssize_t first_half(Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t unit = FAN_OUT
    while unit * FAN_OUT < n:
        unit *= FAN_OUT
    return ceil_div(n, unit) // 2 * unit


cdef class Order(Job):
    """One round of cuts: a task halves a part, or finishes it if it is small."""

    cdef Tree tree
    cdef const double* points
    cdef uint64_t* items  # a sort key above a position
    cdef Span* parts
    cdef double stretches[MOST_ORDERED_COLUMNS]  # by which the weights lengthen the columns

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        if self.parts[task].count > SUBTREE_ROWS:
            self.cut(self.parts[task])
        else:
            self.finish(self.parts[task])
        return OK

    cdef void cut(self, Span part) noexcept nogil:
        cdef uint64_t* items = self.items + part.start
        cdef Py_ssize_t i, k, widest = 0, width = self.tree.n_columns
        cdef Py_ssize_t stride = part.count // 16 + 1
        cdef double low, high, value, origin, extent = 0, longest = -1
        cdef float key
        cdef uint32_t bits
        for k in range(width):
            low, high = INFINITY, -INFINITY
            for i from 0 <= i < part.count by stride:
                value = self.points[<uint32_t>items[i] * width + k]
                low, high = min(low, value), max(high, value)
            if (high - low) * self.stretches[k] > longest:
                widest, extent, longest = k, high - low, (high - low) * self.stretches[k]
        # The boxes come from the rows themselves, so a float32 key is enough, once it is relative.
        origin = self.points[<uint32_t>items[part.count // 2] * width + widest]
        cdef double scale = 1 / extent if extent > 1e-300 else 1
        for i in range(part.count):
            key = (self.points[<uint32_t>items[i] * width + widest] - origin) * scale
            memcpy(&bits, &key, 4)
            bits ^= -(bits >> 31) | 0x80000000U  # so that integers order as the floats do
            items[i] = <uint64_t>bits << 32 | <uint32_t>items[i]
        select(items, part.count, first_half(part.count))

    cdef void finish(self, Span part) noexcept nogil:
        cdef Py_ssize_t i, k, half, position, width = self.tree.n_columns
        cdef Level* rows = &self.tree.levels[0]
        if part.count > FAN_OUT:
            self.cut(part)
            half = first_half(part.count)
            self.finish(Span(part.start, half))
            self.finish(Span(part.start + half, part.count - half))
            return
        for i in range(FAN_OUT):  # spare places repeat the last row
            position = <uint32_t>self.items[part.start + min(i, part.count - 1)]
            rows.positions[part.start + i] = position
            for k in range(width):
                rows.lows[part.start * width + k * FAN_OUT + i] = self.points[position * width + k]
        if self.tree.n_levels > 1:
            enclose(rows, part.start // FAN_OUT, width)


cdef void enclose(Level* level, Py_ssize_t node, Py_ssize_t width) noexcept nogil:
    """Put a node's box in the level above; the last one fills the spare places there too."""
    cdef Level* above = level + 1
    cdef const double* lows = level.lows + node * FAN_OUT * width
    cdef const double* highs = (level.highs or level.lows) + node * FAN_OUT * width
    cdef Py_ssize_t i, k, place, stop = node + 1
    cdef int64_t earliest = INT64_MAX
    cdef double low, high
    if stop == above.n_items:
        stop = round_up(stop, FAN_OUT)
    for k in range(width):
        low, high = INFINITY, -INFINITY
        for i in range(FAN_OUT):
            low, high = min(low, lows[k * FAN_OUT + i]), max(high, highs[k * FAN_OUT + i])
        for i in range(node, stop):
            place = (i - i % FAN_OUT) * width + k * FAN_OUT + i % FAN_OUT
            above.lows[place], above.highs[place] = low, high
    for i in range(FAN_OUT):
        earliest = min(earliest, level.positions[node * FAN_OUT + i])
    for i in range(node, stop):
        above.positions[i] = earliest


cdef Tree new_tree(Py_ssize_t n_items, Py_ssize_t width):
    cdef Tree tree = Tree.__new__(Tree)
    cdef Level* level
    cdef Py_ssize_t n_bytes
    tree.arena, tree.n_columns = Arena(), width
    while True:
        level, n_bytes = &tree.levels[tree.n_levels], round_up(n_items, FAN_OUT) * 8
        level.n_items, level.lows = n_items, <double*>tree.arena.take(n_bytes * width)
        level.highs = <double*>tree.arena.take(n_bytes * width) if tree.n_levels else NULL
        level.positions = <int64_t*>tree.arena.take(n_bytes)
        tree.n_levels += 1
        if n_items <= FAN_OUT:
            return tree
        n_items = ceil_div(n_items, FAN_OUT)


cdef Tree build_tree(Rows points, Terms terms, n_threads):
    """`points` has at least one row, and fewer than 2**32."""
    cdef const RowView* view = &points.view
    cdef Py_ssize_t i, half, piece, n = view.n_rows, width = view.n_columns
    cdef Span rows
    cdef Order job = Order.__new__(Order)
    cdef Arena scratch = Arena()
    cdef double* values = <double*>scratch.take(n * width * sizeof(double))
    cdef int level
    job.tree, job.points = new_tree(n, width), values
    for i in range(width):
        job.stretches[i] = (<const double*>terms.weights)[i] if terms.weights else 1
        job.stretches[i] = pow(job.stretches[i], 1 / terms.p) if job.stretches[i] else 0
    job.items = <uint64_t*>scratch.take(n * sizeof(uint64_t))
    for piece in range(ceil_div(n, SUBTREE_ROWS)):
        rows = span_of(piece, SUBTREE_ROWS, n)
        float_kernels(False).gather(view, rows, Span(0, width), values + rows.start * width, width)
        for i in range(rows.start, rows.start + rows.count):
            job.items[i] = i
        PyErr_CheckSignals()
    job.n_workers = count_workers(n_threads, 50 * n)

    parts = [(0, n)]
    while parts:
        job.n_tasks, job.parts = len(parts), <Span*>scratch.take(len(parts) * sizeof(Span))
        halves = []
        for i, (start, count) in enumerate(parts):
            job.parts[i] = Span(start, count)
            if count > SUBTREE_ROWS:
                half = first_half(count)
                halves += [(start, half), (start + half, count - half)]
        job.run()
        parts = halves
    for level in range(1, job.tree.n_levels - 1):
        for i in range(job.tree.levels[level + 1].n_items):
            enclose(&job.tree.levels[level], i, width)
    return job.tree
