"""Brings rows of any input into the precision and layout that a tile reads."""

from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from simkern._engine.dispatch cimport float_kernels, integer_kernels
from simkern._engine.loader cimport needs_no_scaling
from simkern._engine.memory cimport CACHE_LINE, clamp, prefetch_to_l2
from simkern._engine.metric cimport UNIT
from simkern._engine.rows cimport is_column_major, put

cdef enum:
    TURNED_COLUMNS = 32
    LEAST_DEALT_PANELS = 8
    MOST_WIDENED = 4 * STAGE_ROWS


cdef Packer make_packer(Rows rows, const FloatKernels* lanes, Py_ssize_t most_columns):
    cdef Packer packer = Packer.__new__(Packer)
    cdef Py_ssize_t size = lanes.itemsize
    packer.rows, packer.lanes, packer.wide = rows, lanes, float_kernels(False)
    packer.arena, packer.frame = Arena.__new__(Arena), Frame(NULL, 1, NULL)
    packer.depth = clamp(rows.view.n_columns, 1, most_columns)
    # Rows a multiple of 1 KB apart would compete for the same cache sets.
    packer.stride = packer.depth + (16 if packer.depth * size % 1024 == 0 else 0)
    packer.in_place = (
        not rows.view.offsets and rows.view.dtype == lanes.dtype and rows.view.column_stride == size
    )
    # Columns that lie apart are read for many rows at once, so that each cache line is read once.
    packer.n_widened = (
        STAGE_ROWS if is_column_major(rows) else clamp(1024 // packer.depth, 1, MOST_WIDENED)
    )
    return packer


cdef class Packer:
    """Converts up to `depth` columns at a time. Rows that are normalised or reframed pass through
    float64. Those that are centred have their squared lengths recorded. All others are
    only copied, or not even that.
    """

    cdef void normalise(self, Loader loader) noexcept:
        self.loader, self.transforms, self.in_place = loader, True, False

    cdef void reframe(self, Frame frame) noexcept:
        self.frame, self.transforms, self.in_place = frame, True, False

    cdef int recentre(self, const double* centre) except -1:
        """For rows that the lanes hold exactly, and so need not pass through float64. A NULL
        centre is the origin, which any rows may take."""
        cdef Py_ssize_t k, width = self.rows.view.n_columns
        self.centre = <char*>self.arena.zeros((width + MAX_PANEL_ROWS) * self.lanes.itemsize)
        self.at_origin = True
        for k in range(width if centre else 0):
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
        if self.centre:
            packing.lengths = <double*>self.arena.take(n_taken * sizeof(double))
        return packing

    cdef bint take(self, Packing* packing, Span rows) noexcept nogil:
        """Get ready to convert these rows. Return whether they are other than the last ones."""
        cdef Py_ssize_t i
        if packing.rows.start == rows.start and packing.rows.count == rows.count:
            return False
        packing.rows, packing.n_measured = rows, 0
        for i from 0 <= i < (0 if self.loader is None else rows.count) by self.n_widened:
            find_affines(self, packing, Span(rows.start + i, min(self.n_widened, rows.count - i)))
        return True

    cdef Block convert(self, Packing* packing, Span rows, Span columns) noexcept nogil:
        """Some of the rows taken, valid until the next call. Columns must come in order."""
        cdef Block block = uncentred(self, packing, rows, columns)
        return centred(self, packing, block, rows.start, columns.start) if self.centre else block

    cdef void fill_panels(self, Packing* packing, Span columns, void* panels) noexcept nogil:
        """Write all the rows taken as panels. The packing needs room to convert STAGE_ROWS."""
        cdef Py_ssize_t start, panel_rows = self.lanes.panel_rows, size = self.lanes.itemsize
        cdef const char* centre = NULL if self.at_origin else self.centre + columns.start * size
        cdef char* panel
        cdef Span rows
        cdef bint gathers = not (self.transforms or self.integers) and is_column_major(self.rows)
        cdef Py_ssize_t n_dealt = 0
        if gathers:
            n_dealt = deal_columns(self, packing.rows, columns, panels)
        for start from 0 <= start < packing.rows.count by panel_rows:
            rows = Span(packing.rows.start + start, min(panel_rows, packing.rows.count - start))
            panel = <char*>panels + start * (columns.count + 2 * (self.integers != NULL)) * size
            if not gathers:
                turn_rows(self, packing, rows, columns, panel)
            elif start >= n_dealt:
                self.lanes.gather_columns(&self.rows.view, rows, columns, panel, panel_rows)
            if self.centre and not self.integers:
                if not columns.start:
                    memset(packing.lengths + start, 0, panel_rows * sizeof(double))
                self.lanes.recentre_panel(panel, centre, columns.count, packing.lengths + start)


cdef Py_ssize_t deal_columns(Packer self, Span rows, Span columns, void* panels) noexcept nogil:
    """Memory serves a column best in one long run, so deal each to many whole panels at once.
    Return how many rows that took care of."""
    cdef Py_ssize_t k, height = self.lanes.panel_rows, n_panels = rows.count // height
    cdef const RowView* view = &self.rows.view
    cdef RowView pieces = view[0]
    if n_panels < LEAST_DEALT_PANELS or view.dtype == BIT:
        return 0
    pieces.row_stride, pieces.column_stride = height * view.row_stride, view.row_stride
    for k in range(columns.count):
        pieces.values = (
            view.values + rows.start * view.row_stride + (columns.start + k) * view.column_stride
        )
        self.lanes.gather(
            &pieces, Span(0, n_panels), Span(0, height),
            <char*>panels + k * height * self.lanes.itemsize, columns.count * height,
        )
    return n_panels * height


cdef inline Block uncentred(Packer self, Packing* packing, Span rows, Span columns) noexcept nogil:
    if self.transforms:
        return transformed_rows(self, packing, rows, columns)
    return plain_rows(self, packing, rows, columns)


cdef Block transformed_rows(Packer self, Packing* packing, Span rows, Span columns) noexcept nogil:
    cdef Py_ssize_t i, place, size = self.lanes.itemsize
    cdef Block wide, block = Block(packing.storage, self.stride, rows.count, columns.count)
    cdef Frame frame = self.frame
    cdef const Affine* affines
    cdef Span some
    cdef char* out
    if frame.centre:
        frame.centre += columns.start
    if frame.stretches:
        frame.stretches += columns.start
    for i from 0 <= i < rows.count by self.n_widened:
        some = Span(rows.start + i, min(self.n_widened, rows.count - i))
        wide, place = widen(self, packing, some, columns), some.start - packing.rows.start
        out = <char*>block.values + i * self.stride * size
        affines = packing.affines + place if packing.affines else NULL
        self.lanes.transform(affines, frame, &wide, out, self.stride)
    return block


cdef inline Block plain_rows(Packer self, Packing* packing, Span rows, Span columns) noexcept nogil:
    cdef const RowView* view = &self.rows.view
    cdef Py_ssize_t size = self.lanes.itemsize
    cdef Block block = Block(packing.storage, self.stride, rows.count, columns.count)
    if self.in_place:
        block.values = <char*>view.values + rows.start * view.row_stride + columns.start * size
        block.stride = view.row_stride // size
    else:
        self.lanes.gather(view, rows, columns, block.values, block.stride)
    return block


cdef inline void turn_rows(
    Packer self, Packing* packing, Span rows, Span columns, char* panel
) noexcept nogil:
    cdef Py_ssize_t size = self.lanes.itemsize, panel_rows = self.lanes.panel_rows
    cdef Py_ssize_t n_ahead = STAGE_ROWS * (4 if columns.count < 64 else 1)
    cdef Py_ssize_t start, first, place, stride, i, k, n
    cdef Block staged, piece
    cdef bint ahead
    cdef Span some
    for start from 0 <= start < rows.count by STAGE_ROWS:
        some = Span(rows.start + start, min(<Py_ssize_t>STAGE_ROWS, rows.count - start))
        if self.integers:
            staged = self.convert(packing, some, columns)
        else:
            staged = uncentred(self, packing, some, columns)
        n, stride = staged.n_columns, staged.stride * size
        ahead = staged.values != packing.storage
        staged.n_columns = min(n, <Py_ssize_t>TURNED_COLUMNS) if ahead else n
        # The CPU foresees no reads that go across rows, and takes hints best a few at a time.
        for k from 0 <= k < n by staged.n_columns:
            piece, first = staged, min(k, n - staged.n_columns)
            piece.values = <char*>staged.values + first * size
            for i in range(STAGE_ROWS if ahead else 0):
                for place from 0 <= place < piece.n_columns * size by CACHE_LINE:
                    prefetch_to_l2(<char*>piece.values + (n_ahead + i) * stride + place)
            self.lanes.transpose(&piece, panel + (first * panel_rows + start) * size, panel_rows)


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
    cdef bint centres = self.loader.metric.form != UNIT
    cdef double sums[MOST_WIDENED][2]
    cdef const double* row
    cdef double shift
    cdef Block wide
    for i in range(rows.count):
        affines[i], sums[i][0], sums[i][1] = Affine(0, 0, 0), 0, 0
    for start from 0 <= start < (width if width <= MOST_SUMMED_COLUMNS else 0) by self.depth:
        wide = widen(self, packing, rows, Span(start, min(self.depth, width - start)))
        for i in range(rows.count if centres and not start else 0):
            affines[i] = rough_centre(self, <const double*>wide.values + i * wide.stride, wide)
        for i in range(rows.count):
            row = <const double*>wide.values + i * wide.stride
            self.wide.moments(row, wide.n_columns, &affines[i], sums[i])
    for i in range(rows.count):
        shift = centres * sums[i][0] / width
        # The squares about the true mean cancel little if the rough one was close to it.
        if needs_no_scaling(sums[i][1]) and 8 * shift * sums[i][0] < sums[i][1]:
            affines[i].mean += shift
            affines[i].scale = 1 / sqrt(sums[i][1] - shift * sums[i][0])
        else:
            self.loader.load(rows.start + i, &packing.loaded)
            affines[i] = packing.loaded.to_unit


cdef inline Affine rough_centre(Packer self, const double* row, Block wide) noexcept nogil:
    """Taking one of its own values first is exact for a row far from zero."""
    cdef Affine centre = Affine(row[0], 0, 0)
    cdef double sums[2]
    sums[0] = sums[1] = 0
    self.wide.moments(row, wide.n_columns, &centre, sums)
    centre.mean = sums[0] / wide.n_columns
    return centre


cdef Block centred(
    Packer self, Packing* packing, Block source, Py_ssize_t first_row, Py_ssize_t first_column
) noexcept nogil:
    cdef Py_ssize_t i, n = source.n_columns, size = self.lanes.itemsize
    cdef double* lengths = packing.lengths + first_row - packing.rows.start
    cdef const char* centre = NULL if self.at_origin else self.centre + first_column * size
    cdef const char* row
    cdef char* out = NULL
    if not centre and first_column < packing.n_measured:
        return source
    packing.n_measured = first_column + n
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
