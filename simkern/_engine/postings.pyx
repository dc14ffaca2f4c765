"""Y by columns, in blocks of rows whose sums fit the L1 cache.

Each block has its own table of the columns that occur in it, so the width of the matrix costs
nothing. A frequent column is held dense, to be added with vector instructions; any other as its
values and their rows' 16-bit places in the block.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from simkern._engine.dispatch cimport float_kernels
from simkern._engine.loader cimport Row
from simkern._engine.memory cimport CACHE_LINE, ceil_div, prefetch_line, reserve, round_up
from simkern._engine.metric cimport CENTRED_UNIT
from simkern._engine.rows cimport put, span_of
from simkern._engine.scorer cimport make_scorer
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Job, count_workers
from simkern._kernels.tables cimport MAX_PANEL_ROWS, PRODUCT, Dtype

cdef enum:
    NO_KEY = -1
    SUMS_BYTES = 32 << 10

cdef uint32_t DENSE = 0xffffffffU


cdef Status list_rows(Scorer scorer, Desk* desk, bint of_x, Span rows, Listing* out) noexcept nogil:
    """List rows of X or of Y: scaled to length 1 for an angular metric, else as they are."""
    cdef Row* row = &desk.x if of_x else &desk.y
    cdef Py_ssize_t i, k, n = 0, width = scorer.metric.n_columns
    cdef double scale = 1, size
    cdef Entry* entries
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
            scale = 1 / sqrt(row.squared_length) if row.squared_length > 0 else 0
        elif scorer.metric.is_dot():
            for k in range(row.count):
                size += row.values[k] * row.values[k]
        else:
            size = scorer.own_total(desk, row)
        for k in range(row.count if scale else 0):
            entries[n] = Entry(row.columns[k], row.values[k] * scale)
            n += 1
        if scorer.metric.form == CENTRED_UNIT and scale:
            # One more column subtracts the product of the means.
            entries[n] = Entry(width, (-1 if of_x else 1) * row.total * scale / sqrt(width))
            n += 1
        (<Py_ssize_t*>out.ends.data)[i + 1] = n
        (<double*>out.sizes.data)[i] = size
    out.rows, out.has_negatives = rows, False
    for k in range(n):
        out.has_negatives |= (<Entry*>out.entries.data)[k].value < 0
    return OK


cdef void free_listing(Listing* listing) noexcept nogil:
    free(listing.entries.data)
    free(listing.ends.data)
    free(listing.sizes.data)


cdef inline Py_ssize_t slot_of(const PostingBlock* block, int64_t column) noexcept nogil:
    """The column's slot or, if it has none, an empty one."""
    if not block.keys:
        return column
    cdef Py_ssize_t slot = (<uint64_t>column * 0x9e3779b97f4a7c15ULL) >> block.shift
    while block.keys[slot] != column and block.keys[slot] != NO_KEY:
        slot = (slot + 1) & (block.n_slots - 1)
    return slot


cdef class Postings:
    def __dealloc__(self):
        cdef Py_ssize_t b
        for b in range(self.n_blocks if self.blocks else 0):
            free(self.blocks[b].keys)
            free(self.blocks[b].places)
            free(self.blocks[b].memory)
        free(self.blocks)

    cdef SharedColumns find(
        self, Py_ssize_t b, const Entry* entries, Py_ssize_t n, const Terms* terms, Overlap* room
    ) noexcept nogil:
        """What block b holds of these n columns, listed in `room`, which has n + 1 places."""
        cdef const double* weights = <const double*>terms.weights
        cdef PostingBlock block = self.blocks[b]
        cdef Py_ssize_t k, n_dense = 0, first_sparse = n + 1, size = self.kernels.itemsize
        cdef Py_ssize_t panel_bytes = self.kernels.panel_rows * size
        cdef Dtype dtype = self.kernels.dtype
        cdef double x, weight = 1, squares = 0
        cdef Overlap* column
        cdef Place place
        cdef bint dense
        # Selecting rather than branching on what was found lets the lookups overlap.
        for k in range(n):
            place, x = block.places[slot_of(&block, entries[k].column)], entries[k].value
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
            sqrt(squares) * (1 + (n + 16) * FLT_EPSILON), block.dense_lengths,
        )


cdef Status count_columns(
    PostingBlock* block, Entry* entries, Py_ssize_t n, Py_ssize_t width
) noexcept nogil:
    """Make the block's table, with each column's number of entries as its `count`."""
    cdef Py_ssize_t k, slot, n_keys
    cdef int bits = 4
    while 1 << bits < n // 8:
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
            block.places[slot].count += 1
        else:
            return OK
        free(block.keys)
        free(block.places)
        block.keys, block.places = NULL, NULL
        bits += 1


cdef Status fill_block(
    PostingBlock* block, const Listing* listing, const FloatKernels* kernels
) noexcept nogil:
    cdef const Entry* entries = <const Entry*>listing.entries.data
    cdef const Py_ssize_t* ends = <const Py_ssize_t*>listing.ends.data
    cdef Py_ssize_t slot, i, k, at, panel_start, n_sparse = 0, size = kernels.itemsize
    cdef Place* place
    cdef char* values
    cdef double squares
    cdef Py_ssize_t stride = round_up(block.rows.count, MAX_PANEL_ROWS), panel = kernels.panel_rows
    # A dense column costs the time of about this many scattered entries.
    cdef Py_ssize_t frequent = stride * size // 36
    for slot in range(block.n_slots):
        place = &block.places[slot]
        if place.count > frequent:
            place[0] = Place(block.n_dense, DENSE)
            block.n_dense += 1
        else:
            n_sparse += place.count
            place[0] = Place(n_sparse - place.count, 0)

    cdef Py_ssize_t dense_bytes = (block.n_dense + 1) * stride * size
    cdef Py_ssize_t value_bytes = n_sparse * size + CACHE_LINE
    block.memory = calloc(CACHE_LINE + dense_bytes + value_bytes + 2 * n_sparse, 1)
    if not block.memory:
        return OUT_OF_MEMORY
    block.dense = <char*>round_up(<Py_ssize_t>block.memory, CACHE_LINE)
    block.values = block.dense + dense_bytes
    block.dense_lengths = block.values - stride * size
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
        put(block.dense_lengths, i, sqrt(squares), kernels.dtype)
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
        for k in range(block.rows.count):
            size = self.postings.sizes[block.rows.start + k] = (<double*>listing.sizes.data)[k]
            put(self.postings.terms, block.rows.start + k, size, self.postings.kernels.dtype)
            block.largest_size = max(block.largest_size, size)
        if listing.has_negatives:
            self.postings.has_negatives = True
        if count_columns(block, entries, n, self.scorer.metric.n_columns) != OK:
            return OUT_OF_MEMORY
        return fill_block(block, listing, self.postings.kernels)


cdef Postings build_postings(Metric metric, Rows y, bint single, n_threads):
    cdef Postings postings = Postings.__new__(Postings)
    cdef Build job = Build.__new__(Build)
    cdef Py_ssize_t n_rows = y.view.n_rows
    cdef int worker
    cdef Py_ssize_t block_rows = SUMS_BYTES // (4 if single else 8)
    # Long rows come in smaller blocks, to bound a worker's listing and a step's time.
    while block_rows > MAX_PANEL_ROWS and (
        block_rows * y.mean_entries() > 1 << 20 or block_rows * y.longest_row > 1 << 29
    ):
        block_rows //= 2
    postings.kernels = float_kernels(single)
    postings.block_rows = round_up(  # as even as may be
        ceil_div(max(n_rows, 1), ceil_div(max(n_rows, 1), block_rows)), MAX_PANEL_ROWS
    )
    postings.n_blocks = ceil_div(n_rows, postings.block_rows)
    postings.blocks = <PostingBlock*>calloc(postings.n_blocks + 1, sizeof(PostingBlock))
    if not postings.blocks:
        raise MemoryError
    postings.arena = Arena()
    postings.sizes = <double*>postings.arena.zeros((n_rows + MAX_PANEL_ROWS) * sizeof(double))
    postings.terms = postings.sizes
    if single:
        postings.terms = postings.arena.zeros((n_rows + MAX_PANEL_ROWS) * sizeof(float))

    job.postings, job.scorer = postings, make_scorer(metric, y, y, True)
    job.n_tasks = postings.n_blocks
    job.n_workers = count_workers(n_threads, 10 * n_rows * (y.mean_entries() + 4))
    job.builders = <Builder*>job.scorer.arena.zeros(job.n_workers * sizeof(Builder))
    for worker in range(job.n_workers):
        job.builders[worker].desk = job.scorer.new_desk()
    try:
        job.run()
    finally:
        for worker in range(job.n_workers):
            free_listing(&job.builders[worker].listing)
    return postings
