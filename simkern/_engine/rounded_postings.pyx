"""Postings whose values, none of them negative, are rounded up to whole codes.

A sparse column's codes have 16 bits, in steps set by the largest value in the block. A dense
column's have 8, in steps set by its own largest. One more dense column holds the rows' lengths over
all the others.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset

from simkern._engine.dispatch cimport kernel_table
from simkern._engine.memory cimport prefetch_line
from simkern._engine.postings cimport (
    DENSE, Entry, Place, even_block_rows, largest_value, place_column, slot_of
)
from simkern._engine.rows cimport stored_entries
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Status
from simkern._kernels.hashing cimport mix
from simkern._kernels.tables cimport SQUARED_DIFFERENCE, RowView, Span, csr_column

cdef enum:
    DENSE_SHARE = 20  # a dense column costs as much as scattering one row in so many
    STORE_BATCH = 64
    MOST_BLOCK_ROWS = 1 << 14  # whose sums fit the L1 cache


@cython.final
cdef class RoundedPostings(Postings):
    cdef Status fill(self, PostingBlock* block, const Listing* listing) noexcept nogil:
        cdef Py_ssize_t n_entries = (<const Py_ssize_t*>listing.ends.data)[block.rows.count]
        cdef Py_ssize_t room = n_entries // (block.rows.count // DENSE_SHARE + 1) + 1
        cdef double* scratch = <double*>calloc(room + block.rows.count, sizeof(double))
        cdef Status status = OUT_OF_MEMORY
        block.dense_steps = <double*>calloc(room, sizeof(double))
        if scratch and block.dense_steps and lay_out(block, scratch) == OK:
            self.encode(block, listing, scratch, scratch + room)
            if self.rows.view.offsets:
                count_copies(self, block.rows)
            status = OK
        free(scratch)
        return status

    cdef void encode(
        self, PostingBlock* block, const Listing* listing, const double* gains, double* lengths
    ) noexcept nogil:
        cdef const Entry* entries = <const Entry*>listing.entries.data
        cdef const Py_ssize_t* ends = <const Py_ssize_t*>listing.ends.data
        cdef const double* sizes = self.sizes + block.rows.start
        cdef uint16_t* length_codes = <uint16_t*>block.dense + block.n_dense * column_words(block)
        cdef Py_ssize_t i, k, n, half = self.kernels.panel_rows // 2
        cdef double longest = 0, size_gain = 65534 / (block.largest_size or 1)
        for i in range(block.rows.count):
            for k from ends[i] <= k < ends[i + 1] by STORE_BATCH:
                n = min(ends[i + 1] - k, STORE_BATCH)
                lengths[i] += store(block, gains, half, i, entries + k, n)
            lengths[i] = sqrt(lengths[i])
            longest = max(longest, lengths[i])
            if self.has_head_starts:
                (<uint16_t*>block.row_terms)[i] = rounded_up(
                    (block.largest_size - sizes[i]) * size_gain
                )
        cdef double step = longest * (1 + 1e-9) / 255
        block.dense_steps[block.n_dense] = step
        for i in range(block.rows.count if block.n_dense else 0):
            length_codes[word_of(i, half)] |= rounded_up(lengths[i] / step) << shift_of(i, half)


cdef Status lay_out(PostingBlock* block, double* gains) noexcept nogil:
    """Place the columns, and set their codes per value: for the sparse, then each dense one."""
    cdef Py_ssize_t slot, k, n_sparse = 0, words = column_words(block)
    cdef Py_ssize_t frequent = block.rows.count // DENSE_SHARE
    cdef double* steps = block.dense_steps
    for slot in range(block.n_slots):
        # Unless this column is dense, the next one takes its place.
        steps[block.n_dense] = largest_value(block.places[slot])
        block.largest_value = max(block.largest_value, steps[block.n_dense])
        place_column(block, &block.places[slot], frequent, &n_sparse)
    gains[0] = 65535 / block.largest_value
    for k in range(block.n_dense):
        steps[k], gains[1 + k] = steps[k] / 255, 255 / steps[k]

    # The spare words are for alignment, and for reading postings a cache line at a time.
    block.memory = calloc((block.n_dense + 3) * words + 2 * n_sparse + CACHE_LINE, 2)
    if not block.memory:
        return OUT_OF_MEMORY
    block.dense = <char*>round_up(<Py_ssize_t>block.memory, CACHE_LINE)
    block.row_terms = block.dense + 2 * (block.n_dense + 1) * words
    block.values = block.row_terms + 4 * words
    block.members = <uint16_t*>block.values + n_sparse + 1
    return OK


cdef inline Py_ssize_t word_of(Py_ssize_t row, Py_ssize_t half_panel) noexcept nogil:
    return (row & -2 * half_panel) // 2 + (row & half_panel - 1)


cdef inline int shift_of(Py_ssize_t row, Py_ssize_t half_panel) noexcept nogil:
    return 0 if row & half_panel else 8


cdef inline double store(
    const PostingBlock* block, const double* gains, Py_ssize_t half_panel, Py_ssize_t row,
    const Entry* entries, Py_ssize_t n,
) noexcept nogil:
    """Find the places of some of a row's entries, and fetch them all before writing to any.
    Return the sum of the squares of those in dense columns.

    Masks choose between dense and sparse, since a branch could not be predicted. An entry of a
    dense column has the posting before the first.
    """
    cdef PostingBlock table = block[0]  # a copy, which the stores below cannot alias
    cdef uint16_t* sparse_codes = <uint16_t*>table.values
    cdef Py_ssize_t words = column_words(block), shift = shift_of(row, half_panel)
    cdef Py_ssize_t to_dense = <uint16_t*>table.dense - sparse_codes + 1 + word_of(row, half_panel)
    cdef Py_ssize_t postings[STORE_BATCH]
    cdef uint16_t* targets[STORE_BATCH]
    cdef uint16_t codes[STORE_BATCH]
    cdef Py_ssize_t k, is_dense
    cdef double squares = 0
    cdef Place* place
    for k in range(n):
        place = &table.places[slot_of(&table, entries[k].column)]
        is_dense = -<Py_ssize_t>(place.count == DENSE)
        postings[k] = <Py_ssize_t>(place.start + place.count) | is_dense
        targets[k] = sparse_codes + postings[k] + (is_dense & (to_dense + place.start * words))
        codes[k] = rounded_up(entries[k].value * gains[(place.start + 1) & is_dense]) << (
            shift & is_dense
        )
        prefetch_line(targets[k])
        prefetch_line(table.members + postings[k])
        place.count += 1 + is_dense
        squares -= is_dense * (entries[k].value * entries[k].value)
    for k in range(n):
        targets[k][0] |= codes[k]
        table.members[postings[k]] = row
    return squares


cdef void count_copies(RoundedPostings self, Span rows) noexcept nogil:
    """Compare each row with the last one that had the same size and the same outer columns."""
    cdef const RowView* view = &self.rows.view
    cdef uint16_t last[MOST_BLOCK_ROWS]
    cdef Py_ssize_t i, earlier
    cdef uint64_t key
    cdef Span entries
    memset(last, 0, sizeof(last))
    for i in range(rows.start, rows.start + rows.count):
        entries = stored_entries(view, i)
        memcpy(&key, &self.sizes[i], 8)
        if entries.count:
            key = mix(key ^ csr_column(view, entries.start))
            key = mix(key ^ csr_column(view, entries.start + entries.count - 1))
        key %= MOST_BLOCK_ROWS
        earlier, last[key] = rows.start + last[key], i - rows.start
        if earlier < i and self.sizes[earlier] == self.sizes[i] and are_equal(view, earlier, i):
            self.earlier_copies[i] = self.earlier_copies[earlier] + 1


cdef inline bint are_equal(const RowView* view, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef Span a = stored_entries(view, i), b = stored_entries(view, j)
    cdef Py_ssize_t width = 8 if view.long_indices else 4, size = view.column_stride
    cdef const char* columns = <const char*>view.columns
    return a.count == b.count and not (
        memcmp(columns + a.start * width, columns + b.start * width, a.count * width)
        or memcmp(view.values + a.start * size, view.values + b.start * size, a.count * size)
    )


cdef RoundedPostings build_rounded_postings(Metric metric, Rows y, n_threads):
    cdef RoundedPostings postings = RoundedPostings.__new__(RoundedPostings)
    postings.kernels, postings.rows = <const RoundedKernels*>kernel_table("rounded"), y
    postings.has_head_starts = metric.terms.step == SQUARED_DIFFERENCE
    postings.earlier_copies = <uint16_t*>postings.arena.zeros(2 * y.view.n_rows)
    block_rows = even_block_rows(y, MOST_BLOCK_ROWS, MAX_ROUNDED_PANEL, n_threads)
    postings.build(metric, y, block_rows, n_threads)
    return postings
