"""Y by columns, in blocks of rows whose sums fit the L1 cache.

Each block has its own table of the columns that occur in it, so the width of the matrix costs
nothing. A frequent column is held dense, to be added with vector instructions; any other as its
values and their rows' 16-bit places in the block.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.loader cimport Row, is_never_scaled
from simkern._engine.memory cimport CACHE_LINE, ceil_div, prefetch_line, reserve, round_up
from simkern._engine.metric cimport CENTRED_UNIT, UNIT
from simkern._engine.rows cimport put, span_of
from simkern._engine.scorer cimport make_scorer
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Job, count_workers
from simkern._kernels.tables cimport MAX_PANEL_ROWS, PRODUCT, Dtype, RowView, csr_offset

cdef enum:
    SUMS_BYTES = 32 << 10


cdef Status list_rows(Scorer scorer, Desk* desk, bint of_x, Span rows, Listing* out) noexcept nogil:
    """List rows of X or of Y; for an angular metric, at length 1 unless `out.unscaled`."""
    cdef Row* row = &desk.x if of_x else &desk.y
    cdef Py_ssize_t i, k, n = 0, width = scorer.metric.n_columns
    cdef double scale = 1, size
    cdef bint has_negatives = False
    cdef const char* wanted = out.wanted
    cdef Entry* entries
    cdef Row listed
    if out.rows.start == rows.start and out.rows.count == rows.count:
        return OK
    if not reserve(&out.ends, (rows.count + 1) * 8) or not reserve(&out.sizes, rows.count * 8):
        return OUT_OF_MEMORY
    (<Py_ssize_t*>out.ends.data)[0] = 0
    for i in range(rows.count):
        if of_x:
            scorer.x.load(rows.start + i, row)
        else:
            scorer.y.load(rows.start + i, row)
        if not reserve(&out.entries, (n + row.count + 1) * sizeof(Entry)):
            return OUT_OF_MEMORY
        entries, size = <Entry*>out.entries.data, 0
        if scorer.metric.is_angular():
            size = row.squared_length
            scale = 0 if size <= 0 else 1 if out.unscaled else 1 / sqrt(size)
        elif scorer.metric.is_dot():
            for k in range(row.count):
                size += row.values[k] * row.values[k]
        else:
            size = scorer.own_total(desk, row)
        listed = row[0]  # a copy, which the stores below cannot alias
        for k in range(listed.count if scale else 0):
            entries[n] = Entry(listed.columns[k], listed.values[k] * scale)
            has_negatives |= entries[n].value < 0
            n += wanted[listed.columns[k] & N_FLAGS - 1] if wanted else 1
        if scorer.metric.form == CENTRED_UNIT and scale:
            # One more column subtracts the product of the means.
            entries[n] = Entry(width, (-1 if of_x else 1) * row.total * scale / sqrt(width))
            has_negatives |= entries[n].value < 0
            n += 1
        (<Py_ssize_t*>out.ends.data)[i + 1] = n
        (<double*>out.sizes.data)[i] = size
    out.rows, out.has_negatives = rows, has_negatives
    return OK


cdef void free_listing(Listing* listing) noexcept nogil:
    free(listing.entries.data)
    free(listing.ends.data)
    free(listing.sizes.data)


cdef Py_ssize_t most_entries(Metric metric, const RowView* view, Py_ssize_t block_rows) noexcept:
    """No block's listing asks for more. Centring fills in a row that is over half full, and
    adds a column."""
    cdef Py_ssize_t block, n, most = 0
    cdef Span rows
    for block in range(ceil_div(view.n_rows, block_rows)):
        rows = span_of(block, block_rows, view.n_rows)
        if view.offsets:
            n = csr_offset(view, rows.start + rows.count) - csr_offset(view, rows.start)
            n *= 2 if metric.form == CENTRED_UNIT else 1
        else:
            n = rows.count * view.n_columns
        most = max(most, n + rows.count)
    return most


cdef class Postings:
    """The blocks and their tables. A subclass decides how values are stored."""

    def __cinit__(self):
        self.arena = Arena()

    def __dealloc__(self):
        cdef Py_ssize_t b
        for b in range(self.n_blocks if self.blocks else 0):
            free(self.blocks[b].keys)
            free(self.blocks[b].places)
            free(self.blocks[b].memory)
            free(self.blocks[b].dense_steps)
        free(self.blocks)

    cdef int build(self, Metric metric, Rows y, Py_ssize_t block_rows, n_threads) except -1:
        cdef Build job = Build.__new__(Build)
        cdef Py_ssize_t n_rows = y.view.n_rows
        cdef int worker
        self.block_rows, self.n_blocks = block_rows, ceil_div(n_rows, block_rows)
        self.blocks = <PostingBlock*>calloc(self.n_blocks + 1, sizeof(PostingBlock))
        if not self.blocks:
            raise MemoryError
        self.sizes = <double*>self.arena.zeros((n_rows + MAX_PANEL_ROWS) * sizeof(double))

        job.postings, job.scorer = self, make_scorer(metric, y, y, True)
        job.n_tasks = self.n_blocks
        job.n_workers = count_workers(n_threads, 10 * n_rows * (y.mean_entries() + 4))
        job.n_workers = min(job.n_workers, job.n_tasks)
        # Room that never has to grow can come from the arena, and so in huge pages.
        cdef Py_ssize_t room = sizeof(Entry) * most_entries(metric, &y.view, block_rows)
        job.builders = <Builder*>job.scorer.arena.zeros(job.n_workers * sizeof(Builder))
        for worker in range(job.n_workers):
            job.builders[worker].desk = job.scorer.new_desk()
            job.builders[worker].listing.entries = Buffer(job.scorer.arena.take(room), room)
            job.builders[worker].listing.unscaled = self.is_plain
            job.builders[worker].listing.wanted = self.wanted
        try:
            job.run()
        finally:
            for worker in range(job.n_workers):
                job.builders[worker].listing.entries.data = NULL
                free_listing(&job.builders[worker].listing)
        return 0

    cdef Status fill(self, PostingBlock* block, const Listing* listing) noexcept nogil:
        """Place the block's columns, which have been counted, and store its rows."""
        return OK

    cdef void lend_lengths(self, Scorer scorer) noexcept:
        """Spare a scorer of cosines measuring the rows again, unless it may have to scale some."""
        if scorer.metric.form == UNIT and is_never_scaled(scorer.y.rows):
            scorer.y.lengths, scorer.y.lender = self.sizes, self
            if scorer.x.rows is scorer.y.rows:
                scorer.x.lengths, scorer.x.lender = self.sizes, self


cdef class FloatPostings(Postings):
    """Its row terms are the lengths of the rows over the dense columns."""

    cdef int build_in(
        self, Metric metric, Rows y, bint single, Py_ssize_t block_rows, n_threads
    ) except -1:
        """In this precision, and with `block_rows` of 0 in blocks of the size that suits it."""
        self.kernels = float_kernels(single)
        self.has_pivots = single and metric.is_norm()
        cdef Py_ssize_t size = self.kernels.itemsize
        self.terms = self.arena.zeros((y.view.n_rows + MAX_PANEL_ROWS) * size)
        block_rows = block_rows or even_block_rows(y, SUMS_BYTES // size, MAX_PANEL_ROWS, n_threads)
        return self.build(metric, y, block_rows, n_threads)

    cdef Status fill(self, PostingBlock* block, const Listing* listing) noexcept nogil:
        cdef Py_ssize_t k
        if self.has_pivots:  # so that float32 tells apart sizes which are all but equal
            block.pivot = <float>block.least_size
        for k in range(block.rows.start, block.rows.start + block.rows.count):
            put(self.terms, k, self.sizes[k] - block.pivot, self.kernels.dtype)
        return fill_block(block, listing, self.kernels, self.is_plain)

    cdef SharedColumns find(
        self, const PostingBlock* table, const Entry* entries, Py_ssize_t n, const Terms* terms,
        Overlap* room,
    ) noexcept nogil:
        """What a block holds of these n columns, listed in `room`, which has n + 1 places."""
        cdef const double* weights = <const double*>terms.weights
        cdef PostingBlock block = table[0]  # a copy, which the stores below cannot alias
        cdef Py_ssize_t k, n_dense = 0, first_sparse = n + 1, size = self.kernels.itemsize
        cdef Py_ssize_t panel_bytes = self.kernels.panel_rows * size
        cdef Dtype dtype = self.kernels.dtype
        cdef double x, weight = 1, squares = 0
        cdef Overlap* column
        cdef Place place
        cdef bint dense, is_small = block.rows.count <= MAX_PANEL_ROWS
        # Selecting rather than branching on what was found lets the lookups overlap. In a small
        # block, though, they mostly find nothing.
        for k in range(n):
            place, x = block.places[slot_of(&block, entries[k].column)], entries[k].value
            if is_small and not place.count:
                continue
            if weights:
                weight = weights[entries[k].column]
                x *= weight if terms.step == PRODUCT else 1
            dense = place.count == DENSE
            column = room + first_sparse - 1 + dense * (n_dense - first_sparse + 1)
            column.values = block.values + place.start * size + dense * (
                block.dense - block.values + place.start * (panel_bytes - size)
            )
            column.rows, column.count = block.members + place.start, place.count
            put(&column.x, 0, x, dtype)
            put(&column.weight, 0, weight, dtype)
            prefetch_line(column.values)
            prefetch_line(column.rows)
            n_dense += dense
            first_sparse -= (not dense) & (place.count != 0)
            squares += dense * (x * x)
        return SharedColumns(
            room, n_dense, room + first_sparse, n + 1 - first_sparse, block.n_dense,
            sqrt(squares) * (1 + (n + 16) * FLT_EPSILON), block.row_terms,
        )


cdef Status count_columns(
    PostingBlock* block, Entry* entries, Py_ssize_t n, Py_ssize_t width
) noexcept nogil:
    """Make the block's table, with each column's number of entries as its `count`."""
    cdef Py_ssize_t k, slot, n_keys
    cdef int bits = 4
    cdef float magnitude
    cdef uint32_t magnitude_bits
    while 1 << bits < max(n // 8, min(16 * n, 4096)):  # a small table can afford to be sparse
        bits += 1
    while True:  # double the table until it is at most two thirds full
        block.n_slots, block.shift = <Py_ssize_t>1 << bits, 64 - bits
        if width < 4 * block.n_slots:
            block.n_slots = width + 1
        else:
            block.keys = <int64_t*>calloc(block.n_slots, sizeof(int64_t))
            if not block.keys:
                return OUT_OF_MEMORY
            memset(block.keys, NO_KEY, block.n_slots * sizeof(int64_t))
        block.places = <Place*>calloc(block.n_slots, sizeof(Place))
        if not block.places:
            return OUT_OF_MEMORY
        n_keys = 0
        for k in range(n):
            slot = slot_of(block, entries[k].column)
            if block.keys and not block.places[slot].count:
                block.keys[slot] = entries[k].column
                n_keys += 1
                if 3 * n_keys > 2 * block.n_slots:
                    break
            magnitude = <float>fabs(entries[k].value)
            memcpy(&magnitude_bits, &magnitude, 4)
            block.places[slot].start = max(block.places[slot].start, magnitude_bits)
            block.places[slot].count += 1
        else:
            return OK
        free(block.keys)
        free(block.places)
        block.keys, block.places = NULL, NULL
        bits += 1


cdef Status fill_block(
    PostingBlock* block, const Listing* listing, const FloatKernels* kernels, bint is_plain
) noexcept nogil:
    cdef const Entry* entries = <const Entry*>listing.entries.data
    cdef const Py_ssize_t* ends = <const Py_ssize_t*>listing.ends.data
    cdef Py_ssize_t slot, i, k, at, panel_start, n_sparse = 0, size = kernels.itemsize
    cdef Place* place
    cdef char* values
    cdef double squares
    cdef Py_ssize_t stride = round_up(block.rows.count, MAX_PANEL_ROWS), panel = kernels.panel_rows
    # A dense column costs the time of about this many scattered entries.
    cdef Py_ssize_t frequent = stride if is_plain else stride * size // 36
    for slot in range(block.n_slots):
        place_column(block, &block.places[slot], frequent, &n_sparse)

    cdef Py_ssize_t dense_bytes = (block.n_dense + 1) * stride * size
    cdef Py_ssize_t value_bytes = n_sparse * size + CACHE_LINE
    block.memory = calloc(CACHE_LINE + dense_bytes + value_bytes + 2 * n_sparse, 1)
    if not block.memory:
        return OUT_OF_MEMORY
    block.dense = <char*>round_up(<Py_ssize_t>block.memory, CACHE_LINE)
    block.values = block.dense + dense_bytes
    block.row_terms = block.values - stride * size
    block.members = <uint16_t*>(block.values + value_bytes)
    for i in range(block.rows.count):
        squares, panel_start = 0, (i - i % panel) * block.n_dense + i % panel
        for k in range(ends[i], ends[i + 1]):
            place = &block.places[slot_of(block, entries[k].column)]
            if place.count == DENSE:
                values, at = block.dense, panel_start + place.start * panel
                squares += entries[k].value * entries[k].value
            else:
                values, at = block.values, place.start + place.count
                block.members[at] = i
                place.count += 1
            put(values, at, entries[k].value, kernels.dtype)
        put(block.row_terms, i, sqrt(squares), kernels.dtype)
    return OK


cdef struct Builder:
    Desk* desk
    Listing listing
    char padding[CACHE_LINE]


cdef class Build(Job):
    cdef Postings postings
    cdef Scorer scorer
    cdef Builder* builders

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef PostingBlock* block = &self.postings.blocks[task]
        cdef Listing* listing = &self.builders[worker].listing
        cdef Py_ssize_t k
        cdef double size
        block.rows = span_of(task, self.postings.block_rows, self.scorer.y.rows.view.n_rows)
        if list_rows(self.scorer, self.builders[worker].desk, False, block.rows, listing) != OK:
            return OUT_OF_MEMORY
        cdef Entry* entries = <Entry*>listing.entries.data
        cdef Py_ssize_t n = (<Py_ssize_t*>listing.ends.data)[block.rows.count]
        block.least_size = INFINITY
        for k in range(block.rows.count):
            size = self.postings.sizes[block.rows.start + k] = (<double*>listing.sizes.data)[k]
            block.largest_size = max(block.largest_size, size)
            block.least_size = min(block.least_size, size or INFINITY)
        block.least_size = min(block.least_size, block.largest_size)
        if listing.has_negatives:
            self.postings.has_negatives = True
        if count_columns(block, entries, n, self.scorer.metric.n_columns) != OK:
            return OUT_OF_MEMORY
        return self.postings.fill(block, listing)


cdef Py_ssize_t even_block_rows(Rows y, Py_ssize_t most, Py_ssize_t multiple, n_threads) except -1:
    """Long rows come in smaller blocks, to bound a worker's listing and a step's time, and to
    give each worker as many to build if they would not be much too small for the search."""
    cdef Py_ssize_t n_rows = max(y.view.n_rows, 1)
    while most > multiple and most * y.longest_row > 1 << 29:
        most //= 2
    cdef Py_ssize_t n_entries = <Py_ssize_t>(n_rows * y.mean_entries())
    cdef Py_ssize_t n_shares = min(n_entries >> 18, count_workers(n_threads, 10.0 * n_entries))
    cdef Py_ssize_t n_blocks = max(ceil_div(n_rows, most), ceil_div(n_entries, 1 << 20))
    return round_up(ceil_div(n_rows, round_up(n_blocks, n_shares or 1)), multiple)


cdef FloatPostings build_postings(
    Metric metric, Rows y, bint single, n_threads, Py_ssize_t block_rows=0
):
    cdef FloatPostings postings = FloatPostings.__new__(FloatPostings)
    postings.build_in(metric, y, single, block_rows, n_threads)
    return postings
