"""The sinks that write matrices: rectangular, symmetric and condensed."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, isnan

from simkern._engine.blocks cimport RECTANGLE, TRIANGLE, Blocks, Scores
from simkern._engine.dispatch cimport float_kernels
from simkern._engine.memory cimport CACHE_LINE, ceil_div, clamp, prefetch_line, round_up
from simkern._engine.metric cimport PLAIN, UNIT, Metric
from simkern._engine.routes cimport matrix_blocks
from simkern._engine.rows cimport Rows, convert_block, get, keeps_to_bounds, put, span_of
from simkern._engine.scorer cimport Desk
from simkern._engine.suspects cimport Suspects, find_suspects, next_suspect, settle_suspect
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, REFUTED, Job, Status, count_workers
from simkern._kernels.tables cimport *

from simkern._engine.metric import FORMULAS
from simkern._engine.tasks import UnmetConditions

cnp.import_array()

cdef double SLICE_NANOSECONDS = 1e7
cdef Py_ssize_t MOST_FEW = 64  # rows, beside which a survey of the other side costs a good share


cpdef inline Py_ssize_t condensed_position(Py_ssize_t i, Py_ssize_t j, Py_ssize_t n) noexcept nogil:
    """Where the pair i < j of n rows stands in SciPy's condensed order."""
    return i * (2 * n - i - 3) // 2 + j - 1


cdef struct Worker:
    Desk* desk
    void* narrowed
    Scores scores  # of the strip in hand
    char padding[128]


cdef class Matrix(Job):
    """A task is a block of X against a run of blocks of Y; a step is one strip of it.

    Where a strip full of suspects would keep Ctrl-C waiting, it takes a step for each slice.
    """

    cdef Blocks blocks
    cdef Finish function  # applied to the distances, for kernels
    cdef bint has_function
    cdef bint triangle
    cdef bint condensed
    cdef bint zero_diagonal
    cdef double least_cancelled
    cdef const FloatKernels* target
    cdef char* out
    cdef Py_ssize_t row_stride  # in elements
    cdef Py_ssize_t column_stride
    cdef const FloatKernels* presumed  # in the precision of the side that is; or NULL
    cdef Py_ssize_t n_parts  # of Y
    cdef Py_ssize_t n_y_blocks
    cdef Py_ssize_t n_slices  # of a strip
    cdef Py_ssize_t y_cut  # rows from here on are a block of their own
    cdef Worker* workers

    cdef inline Span x_rows(self, Py_ssize_t task) noexcept nogil:
        return span_of(task // self.n_parts, self.blocks.x_block, self.blocks.x.view.n_rows)

    cdef inline Span y_blocks(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = self.triangle * self.x_rows(task).start // self.blocks.y_block
        cdef Py_ssize_t n = self.n_y_blocks - first
        cdef Py_ssize_t part = task % self.n_parts, start = n * part // self.n_parts
        return Span(first + start, n * (part + 1) // self.n_parts - start)

    cdef inline Span y_rows(self, Py_ssize_t block) noexcept nogil:
        if block * self.blocks.y_block >= self.y_cut:
            return Span(self.y_cut, self.blocks.y.view.n_rows - self.y_cut)
        return span_of(block, self.blocks.y_block, self.y_cut)

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t n_strips = ceil_div(self.x_rows(task).count, self.blocks.x_strip)
        return self.y_blocks(task).count * n_strips * self.n_slices

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t number = step % self.n_slices
        step //= self.n_slices
        cdef Span x_rows = self.x_rows(task)
        cdef Py_ssize_t n_strips = ceil_div(x_rows.count, self.blocks.x_strip)
        cdef Span strip = span_of(step % n_strips, self.blocks.x_strip, x_rows.count)
        cdef Span y_rows = self.y_rows(self.y_blocks(task).start + step // n_strips)
        cdef Scores* scores = &self.workers[worker].scores
        cdef Block* block = &scores.block
        strip.start += x_rows.start
        if self.triangle and y_rows.start + y_rows.count <= strip.start:
            return OK
        if number == 0:
            if self.presumed and not self.is_as_presumed(strip, y_rows):
                return REFUTED
            block[0] = Block(NULL, self.row_stride, strip.count, y_rows.count)
            scores.destination = self.destination(strip.start, y_rows.start)
            if self.can_finish_in_place(strip, y_rows):
                block.values = <void*>scores.destination.rows
            if self.blocks.compute(worker, x_rows, strip, y_rows, scores) != OK:
                return OUT_OF_MEMORY
            if self.zero_diagonal:
                self.clear_diagonal(block, strip.start - y_rows.start)
        if scores.has_suspects:
            self.rescore(&self.workers[worker], number, strip.start, y_rows.start)
        if number < self.n_slices - 1:
            return OK
        if self.has_function:
            self.apply_function(block[0])
        if self.blocks.kernels != self.target:
            narrowed = self.workers[worker].narrowed
            convert_block(block, FLOAT64, narrowed, self.blocks.y_block, self.target)
            block.values, block.stride = narrowed, self.blocks.y_block
        self.store(block, strip.start, y_rows.start)
        return OK

    cdef bint is_as_presumed(self, Span x_rows, Span y_rows) noexcept nogil:
        """Reading rows just before their first use also brings them into the cache."""
        if self.blocks.x.is_presumed:
            return y_rows.start > 0 or keeps_to_bounds(self.blocks.x, self.presumed, x_rows)
        return x_rows.start > 0 or keeps_to_bounds(self.blocks.y, self.presumed, y_rows)

    cdef void apply_function(self, Block block) noexcept nogil:
        if block.stride == block.n_columns:  # rows without padding must be taken as one
            block = Block(block.values, 0, 1, block.n_rows * block.n_columns)
        self.blocks.kernels.finish(&self.function, &block, &block)

    cdef void clear_diagonal(self, Block* block, Py_ssize_t shift) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(max(0, -shift), min(block.n_rows, block.n_columns - shift)):
            put(block.values, i * block.stride + i + shift, 0, self.blocks.kernels.dtype)

    cdef void rescore(
        self, Worker* worker, Py_ssize_t number, Py_ssize_t x_start, Py_ssize_t y_start
    ) noexcept nogil:
        """Settle the suspects of one slice."""
        cdef Block block = worker.scores.block
        cdef Py_ssize_t first = block.n_rows * number // self.n_slices
        block.n_rows = block.n_rows * (number + 1) // self.n_slices - first
        block.values = <char*>block.values + first * block.stride * self.blocks.kernels.itemsize
        cdef const double* covered = self.blocks.covered
        cdef Suspects suspects
        cdef double distance
        cdef Py_ssize_t i, j
        find_suspects(&suspects, &block, self.blocks.kernels)
        while next_suspect(&suspects):
            i, j = x_start + first + suspects.i, y_start + suspects.j
            if (j >= i or not self.triangle) and not (covered and isnan(covered[i])):
                distance = self.blocks.scorer.score(worker.desk, i, j)
                # Beside other rows of X such a pair would be no suspect, and would keep its 0.
                settle_suspect(&suspects, 0 if fabs(distance) > self.least_cancelled else distance)

    cdef Destination destination(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t size = self.target.itemsize, stride = self.row_stride * size
        cdef Destination place = Destination(NULL, NULL, stride, size)
        if self.condensed:  # a strip's rows are very nearly this far apart
            place.stride = (self.blocks.x.view.n_rows - i - self.blocks.x_strip // 2) * size
            place.rows = self.out + condensed_position(i, j, self.blocks.x.view.n_rows) * size
        elif self.column_stride == 1:
            place.rows = self.out + i * stride + j * size
            if self.triangle:
                place.mirror = self.out + j * stride + i * size
        return place

    cdef bint can_finish_in_place(self, Span x_rows, Span y_rows) noexcept nogil:
        return (
            self.blocks.kernels == self.target
            and (
                y_rows.count % self.target.panel_rows == 0
                or (self.blocks.keeps_in_bounds and not self.has_function)
            )
            and not (self.condensed or self.blocks.covered)
            and not (self.triangle and x_rows.start + x_rows.count > y_rows.start)
        )

    cdef void store(self, Block* block, Py_ssize_t x_start, Py_ssize_t y_start) noexcept nogil:
        cdef Py_ssize_t i, first, n = self.blocks.x.view.n_rows
        cdef Block row
        cdef const double* covered = self.blocks.covered
        cdef bint crosses = self.triangle and (self.condensed or x_start + block.n_rows > y_start)
        if not (crosses or covered):
            self.place(block, x_start, y_start)
            return
        if self.condensed and self.column_stride == 1:
            self.fetch_condensed(block, x_start, y_start)
        for i in range(block.n_rows):
            if covered and isnan(covered[x_start + i]):
                continue
            # Of a triangle, only what lies on or above the diagonal.
            first = crosses * clamp(x_start + i + self.condensed - y_start, 0, block.n_columns)
            row = Block(
                <char*>block.values + (i * block.stride + first) * self.target.itemsize,
                block.stride, 1, block.n_columns - first,
            )
            if self.condensed:
                self.copy(
                    &row, condensed_position(x_start + i, y_start + first, n) * self.column_stride,
                    0, self.column_stride,
                )
            else:
                self.place(&row, x_start + i, y_start + first)

    cdef void fetch_condensed(self, const Block* block, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """The tile fetches only roughly where these rows lie, and stores miss one at a time."""
        cdef Py_ssize_t row, k, size = self.target.itemsize
        cdef const char* start
        for row in range(i, i + block.n_rows):
            start = self.out + condensed_position(row, j, self.blocks.x.view.n_rows) * size
            for k from 0 <= k < block.n_columns * size + CACHE_LINE - 1 by CACHE_LINE:
                prefetch_line(start + k)

    cdef void place(self, const Block* block, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t down = self.row_stride, across = self.column_stride
        self.copy(block, i * down + j * across, down, across)
        if self.triangle:
            self.copy(block, j * down + i * across, across, down)

    cdef void copy(
        self, const Block* block, Py_ssize_t start, Py_ssize_t down, Py_ssize_t across
    ) noexcept nogil:
        cdef char* out = self.out + start * self.target.itemsize
        cdef Dtype dtype = self.target.dtype
        cdef Py_ssize_t i, j
        if out == block.values:  # finished in place
            return
        if across == 1:
            convert_block(block, dtype, out, down, self.target)
        elif down == 1:
            self.target.transpose(block, out, across)
        else:
            for i in range(block.n_rows):
                for j in range(block.n_columns):
                    put(
                        out, i * down + j * across, get(block.values, i * block.stride + j, dtype),
                        dtype,
                    )

    cdef int divide(self, n_threads) except -1:
        """Cut the work into tasks: by rows of X if there are enough, since workers that write
        to one page of a new array wait for each other to clear it."""
        cdef Blocks blocks = self.blocks
        cdef Py_ssize_t n_x = blocks.x.view.n_rows, n_y = blocks.y.view.n_rows
        self.n_workers = count_workers(n_threads, blocks.pair_cost * (n_x + 4) * n_y)
        # A triangle's blocks are of unequal work, which several for each worker even out.
        cdef Py_ssize_t wanted = self.n_workers * (4 if self.condensed else 1 + self.triangle)
        cdef Py_ssize_t n_blocks = max(ceil_div(n_x, blocks.x_block), min(wanted, n_x // 96))
        if n_y < self.n_workers * blocks.y_block:  # Y alone cannot be shared out
            n_blocks = max(n_blocks, min(self.n_workers, n_x // 12))
        elif n_y > 4 * max(n_x, self.n_workers * blocks.y_block) and blocks.pair_cost > 8:
            n_blocks = ceil_div(n_x, blocks.x_block)  # each block of X packs all of Y anew
        # Short blocks gain more from being equal than from being whole tiles.
        cdef Py_ssize_t multiple = 1 if n_x <= 96 * n_blocks else 48 if self.triangle else 6
        if n_blocks > self.n_workers:
            n_blocks = round_up(n_blocks, self.n_workers)
        blocks.x_block = min(
            blocks.x_block, n_x, round_up(ceil_div(n_x, n_blocks), multiple)
        )
        n_blocks = ceil_div(n_x, blocks.x_block)
        # Setting aside what does not fill a panel lets the rest be finished in the output.
        self.y_cut = n_y
        if blocks.takes_any_rows and n_y % blocks.y_block > 4 * MAX_PANEL_ROWS:
            self.y_cut -= n_y % MAX_PANEL_ROWS
        self.n_y_blocks = ceil_div(self.y_cut, blocks.y_block) + (self.y_cut < n_y)
        self.n_parts = 1
        if self.n_workers > 1 and n_blocks < wanted:
            self.n_parts = min(ceil_div(8 * self.n_workers, n_blocks), self.n_y_blocks)
        self.n_tasks = n_blocks * self.n_parts
        self.n_workers = min(self.n_workers, self.n_tasks)
        return 0

    cdef int write(self, list sources, n_threads, bint progress) except -1:
        for self.blocks in sources:
            self.divide(n_threads)
            self.allocate()
            self.run(progress)
        return 0

    cdef int allocate(self) except -1:
        cdef Blocks blocks = self.blocks
        cdef int worker
        self.least_cancelled = blocks.metric.least_cancelled(
            blocks.x, blocks.y, blocks.kernels.dtype == FLOAT32
        ) if blocks.sums_every_pair else INFINITY
        blocks.triangle = self.triangle
        blocks.allocate(self.n_workers)
        cdef Py_ssize_t n_pairs = blocks.x_strip * blocks.y_block
        self.workers = <Worker*>blocks.arena.take(self.n_workers * sizeof(Worker))
        for worker in range(self.n_workers):
            self.workers[worker].desk = blocks.scorer.new_desk()
            self.workers[worker].narrowed = blocks.arena.take(n_pairs * sizeof(float))
        self.n_slices = clamp(
            <Py_ssize_t>(n_pairs * blocks.scorer.pair_cost / SLICE_NANOSECONDS), 1, blocks.x_strip
        )
        return 0


cdef bint presume_ordinary(Metric metric, Rows many, Rows few) noexcept:
    """If it suits presumed rows, give them bounds to be checked on the way, and say so. Any values
    within those get the same plan, and so the same bits, as they would after a survey."""
    if not (
        many.is_presumed and 1e-4 < many.most < 1e8 and 0 < few.view.n_rows <= MOST_FEW
        and few.view.n_rows < many.view.n_rows and not few.view.offsets
        and metric.form in (PLAIN, UNIT) and not metric.terms.weights
        and metric.terms.step in (PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE)
    ):
        return False
    many.least, many.most = 2.0**-36, 2.0**27
    return True


def fill_matrix(
    Metric metric, Rows x, Rows y, cnp.ndarray out, check_values=None, *, bint symmetric,
    function=None, n_threads, bint progress,
):
    """Write the distances of X to Y into `out`, which is 1-D for the condensed form.

    `check_values` must survey rows that were only presumed, and raise if any value is not finite.
    `function` is None or (formula, scale, offset, parameter), to be applied to each distance.
    """
    cdef Matrix job = Matrix.__new__(Matrix)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(out)
    if x.is_presumed and not presume_ordinary(metric, x, y):
        check_values(x, "X", n_threads)
    if y.is_presumed and not presume_ordinary(metric, y, x):
        check_values(y, "Y", n_threads)
    if cnp.PyArray_SIZE(out) == 0:
        return
    job.triangle, job.condensed = symmetric, cnp.PyArray_NDIM(out) == 1
    job.has_function = function is not None
    job.zero_diagonal = symmetric and not metric.is_dot() and not (
        job.has_function and metric.is_angular()  # the cosine kernel of a zero row stays 0
    )
    if job.has_function:
        formula, job.function.scale, job.function.offset, job.function.parameter = function
        job.function.formula = FORMULAS[formula]
    job.target, job.out = float_kernels(size == 4), cnp.PyArray_BYTES(out)
    job.row_stride = out.strides[0] // size
    job.column_stride = out.strides[cnp.PyArray_NDIM(out) - 1] // size
    # A kernel's coefficients must fit the precision in which it is applied.
    cdef bint single = size == 4 and abs(job.function.offset) < 1e30 and (
        job.function.scale == 0 or 1e-30 < abs(job.function.scale) < 1e30
    )
    purpose = TRIANGLE if symmetric and not job.condensed else RECTANGLE
    cdef Rows many = x if x.is_presumed else y
    if many.is_presumed:
        job.presumed = float_kernels(many.view.dtype == FLOAT32)
        try:
            job.write(matrix_blocks(metric, x, y, single, purpose, n_threads), n_threads, progress)
            return
        except UnmetConditions:
            job.presumed = NULL
        check_values(many, "X" if many is x else "Y", n_threads)
    job.write(matrix_blocks(metric, x, y, single, purpose, n_threads), n_threads, progress)
