"""Rows of few columns in spatial order, under a wide tree of bounding boxes.

The order is that of a k-d tree whose cuts fall on multiples of a power of FAN_OUT, so every node
but the last of a level is full and no pointers are needed. Equal values are cut by position,
which lets a search pass over the later copies of a repeated row.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport ceil_div, round_up
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport FAN_OUT, RowView, Span

cdef enum:
    SUBTREE_ROWS = 8192  # a part of at most this size is finished in one step


cdef struct Item:
    double key
    int64_t position


cdef inline bint precedes(Item a, Item b) noexcept nogil:
    return (a.key < b.key) | ((a.key == b.key) & (a.position < b.position))


cdef void select(Item* items, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """Move the `rank` least items to the front (quickselect, partitioning without branches)."""
    cdef size_t random = n
    cdef Py_ssize_t i, n_less
    cdef Item a, b, pivot, item
    while 0 < rank < n:
        random = random * 6364136223846793005ULL + 1442695040888963407ULL
        a, b, pivot = items[0], items[n - 1], items[(random >> 24) % n]
        if n > 2 and precedes(pivot, a) == precedes(pivot, b):  # take the median of the three
            pivot = a if precedes(a, b) == precedes(pivot, a) else b
        n_less = 0
        for i in range(n):
            item = items[i]
            items[i] = items[n_less]
            items[n_less] = item
            n_less += precedes(item, pivot)
        if n_less == 0:  # the pivot was the least: put it first, so that the range shrinks
            for i in range(n):
                if items[i].position == pivot.position:
                    items[i], items[0] = items[0], pivot
            n_less = 1
        if rank < n_less:
            n = n_less
        else:
            items, n, rank = items + n_less, n - n_less, rank - n_less


cdef inline Py_ssize_t first_half(Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t unit = FAN_OUT
    while unit * FAN_OUT < n:
        unit *= FAN_OUT
    return ceil_div(n, unit) // 2 * unit


cdef class Order(Job):
    """One round of cuts: a task halves a part, or finishes it if it is small."""

    cdef Tree tree
    cdef const double* points
    cdef Item* items
    cdef Span* parts

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        if self.parts[task].count > SUBTREE_ROWS:
            self.cut(self.parts[task])
        else:
            self.finish(self.parts[task])
        return OK

    cdef void cut(self, Span part) noexcept nogil:
        cdef Item* items = self.items + part.start
        cdef Py_ssize_t i, k, widest = 0, width = self.tree.n_columns
        cdef Py_ssize_t stride = part.count // 32 + 1
        cdef double low, high, value, extent = 0
        for k in range(width):
            low, high = INFINITY, -INFINITY
            for i from 0 <= i < part.count by stride:
                value = self.points[items[i].position * width + k]
                low, high = min(low, value), max(high, value)
            if high - low > extent:
                widest, extent = k, high - low
        for i in range(part.count):
            items[i].key = self.points[items[i].position * width + widest]
        select(items, part.count, first_half(part.count))

    cdef void finish(self, Span part) noexcept nogil:
        cdef Py_ssize_t i, k, half, width = self.tree.n_columns
        cdef Level* rows = &self.tree.levels[0]
        if part.count > FAN_OUT:
            self.cut(part)
            half = first_half(part.count)
            self.finish(Span(part.start, half))
            self.finish(Span(part.start + half, part.count - half))
            return
        for i in range(FAN_OUT):  # spare places repeat the last row
            rows.positions[part.start + i] = self.items[part.start + min(i, part.count - 1)].position
            for k in range(width):
                rows.lows[part.start * width + k * FAN_OUT + i] = self.points[
                    rows.positions[part.start + i] * width + k
                ]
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


cdef Tree build_tree(Rows points, n_threads):
    """`points` has at least one row."""
    cdef const RowView* view = &points.view
    cdef Py_ssize_t i, half, n = view.n_rows, width = view.n_columns
    cdef Order job = Order.__new__(Order)
    cdef Arena scratch = Arena()
    cdef double* values = <double*>scratch.take(n * width * sizeof(double))
    cdef int level
    float_kernels(False).gather(view, Span(0, n), Span(0, width), values, width)
    job.tree, job.points = new_tree(n, width), values
    job.items = <Item*>scratch.take(n * sizeof(Item))
    for i in range(n):
        job.items[i].position = i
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
