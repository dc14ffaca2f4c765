# The rounded family: products of one sparse row with a block of rows, summed in 16 bits. No value
# is negative.
#
# A panel is PANEL_VECTORS vectors of sums. Its *peaks* are their maxima, lane by lane, so that
# looking for large sums reads an eighth as much. A dense column has a byte for each row: a panel's
# first half in the high bytes of 16-bit words, and its second half in the low ones.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from simkern._kernels.rounded_tables cimport *
from simkern._kernels.simd cimport *
from simkern._kernels.tables cimport Span

cdef enum:
    PANEL_VECTORS = 8
    LINE_WORDS = 32  # in a cache line; most sparse columns have no more postings
    CEILING_COST = 3  # in dense columns
    QUEUE_LENGTH = 1024  # beyond which queued products are added to their sums


cdef inline void drain(
    uint16_t* rows, uint16_t* products, Py_ssize_t n, uint16_t* sums
) noexcept nogil:
    """Reading rows a step ahead gives the CPU each sum's address early, which it would else wait
    for before it reads the next."""
    cdef uint64_t eight_rows[2]
    cdef uint64_t next_rows[2]
    cdef Py_ssize_t start, k
    memset(rows + n, 0, 32)
    memset(products + n, 0, 16)
    memcpy(next_rows, rows, 16)
    for start from 0 <= start < n by 8:
        for k in range(2):
            eight_rows[k] = next_rows[k]
            memcpy(&next_rows[k], rows + start + 8 + 4 * k, 8)
        for k in range(8):
            sums[<uint16_t>(eight_rows[k >> 2] >> 16 * (k & 3))] += products[start + k]


cdef inline void scatter(const RoundedQuery* query, uint16_t* sums) noexcept nogil:
    """Products are queued first: the end of a loop over each column could not be predicted."""
    cdef uint16_t rows[QUEUE_LENGTH + 2 * LINE_WORDS]
    cdef uint16_t products[QUEUE_LENGTH + 2 * LINE_WORDS]
    cdef Py_ssize_t c, start, k, n = 0
    cdef RoundedColumn column
    cdef hvec product
    for c in range(query.n_sparse):
        column = query.sparse[c]
        for start from 0 <= start < column.count by LINE_WORDS:
            for k from 0 <= k < LINE_WORDS by HALF_LANES:
                product = h_mul_high(h_splat(column.x), h_load(column.codes + start + k))
                h_store(products + n + k, h_add_saturated(product, h_splat(1)))
                h_store(rows + n + k, h_load(column.rows + start + k))
            n += min(<Py_ssize_t>LINE_WORDS, column.count - start)
            if n > QUEUE_LENGTH:
                drain(rows, products, n, sums)
                n = 0
    drain(rows, products, n, sums)


cdef inline void add_dense(hvec x, const uint16_t* codes, hvec* totals) noexcept nogil:
    cdef int j, half = PANEL_VECTORS // 2
    cdef hvec words
    for j from 0 <= j < half * HALF_LANES by LINE_WORDS:  # too many streams for the hardware
        prefetch(codes + max(half * HALF_LANES, 2 * LINE_WORDS) + j)
    for j in range(half):
        words = h_load(codes + j * HALF_LANES)
        totals[j] = h_add_saturated(totals[j], h_mul_high(x, h_high_byte(words)))
        totals[half + j] = h_add_saturated(totals[half + j], h_mul_high(x, h_raise_low_byte(words)))


cdef inline hvec peaks_of(const hvec* totals) noexcept nogil:
    cdef hvec peaks = totals[0]
    cdef int j
    for j in range(1, PANEL_VECTORS):
        peaks = h_max(peaks, totals[j])
    return peaks


cdef void add(const RoundedQuery* query, uint16_t* sums, int bar, Panels* panels) noexcept nogil:
    """Keep the panels in which a sum reaches the bar. `sums` is zeros before and after.

    A term is x * code >> 16, with a dense column's bytes counting 256 times; a sparse column's is
    one more. The sparse terms alone must not overflow; the others make a sum saturate.

    A panel is dropped without its dense columns if it stays below the bar with the ceiling in their
    place. That is tried for as long as it saves more than it costs.
    """
    cdef RoundedQuery fixed = query[0]  # copies, which the stores below cannot alias
    cdef Panels kept = Panels(panels.sums, panels.peaks, panels.starts, 0)
    cdef hvec totals[PANEL_VECTORS]
    cdef hvec ceilings[PANEL_VECTORS]
    cdef hvec peaks, part, least = h_splat(bar)
    cdef Py_ssize_t start, c, credit = 0
    cdef int j
    if bar and fixed.ceiling.codes and fixed.n_dense > CEILING_COST:
        credit = 2 * CEILING_COST + fixed.n_dense // 2
    scatter(query, sums)
    for start from 0 <= start < fixed.n_rows by PANEL_VECTORS * HALF_LANES:
        for j in range(PANEL_VECTORS):
            totals[j] = h_load(sums + start + j * HALF_LANES)
            h_store(sums + start + j * HALF_LANES, h_splat(0))
        if fixed.head_start.codes:
            for j in range(PANEL_VECTORS):
                part = h_load(fixed.head_start.codes + start + j * HALF_LANES)
                part = h_mul_high(h_splat(fixed.head_start.x), part)
                totals[j] = h_add_saturated(totals[j], part)
        if credit > 0:
            for j in range(PANEL_VECTORS):
                ceilings[j] = totals[j]
            add_dense(h_splat(fixed.ceiling.x), fixed.ceiling.codes + (start >> 1), ceilings)
            credit -= CEILING_COST
            if not h_not_less_bits(peaks_of(ceilings), least):
                credit += fixed.n_dense
                continue
        for c in range(fixed.n_dense):
            add_dense(h_splat(fixed.dense[c].x), fixed.dense[c].codes + (start >> 1), totals)
        peaks = peaks_of(totals)
        if h_not_less_bits(peaks, least):
            for j in range(PANEL_VECTORS):
                h_store(kept.sums + (kept.count * PANEL_VECTORS + j) * HALF_LANES, totals[j])
            h_store(kept.peaks + kept.count * HALF_LANES, peaks)
            kept.starts[kept.count] = start
            kept.count += 1
    panels.count = kept.count


cdef int reach(const Panels* panels, Py_ssize_t rank) noexcept nogil:
    """A value that `rank` sums reach, and few more: the rank-th largest among the maxima of a few
    times as many groups. It is 0 if there are too few sums."""
    cdef Py_ssize_t n_vectors = min(1 + 5 * rank // (2 * HALF_LANES), panels.count), k, panel, count
    cdef uint16_t* maxima = panels.peaks + panels.count * HALF_LANES
    cdef int bit, reached = 0
    cdef hvec most, trial
    for k in range(n_vectors):
        most, panel = h_splat(0), k
        while panel < panels.count:
            most = h_max(most, h_load(panels.peaks + panel * HALF_LANES))
            panel += n_vectors
        h_store(maxima + k * HALF_LANES, most)
    for bit in range(15, 3, -1):
        trial, count = h_splat(reached | 1 << bit), 0
        for k in range(n_vectors):
            count += count_bits(h_not_less_bits(h_load(maxima + k * HALF_LANES), trial))
        reached |= (count >= rank) << bit
    return reached


cdef Py_ssize_t pick(const Panels* panels, int bar, Span* rest, RoundedPick* picked) noexcept nogil:
    """List the first sums that reach the bar in the `rest` of the panels, and move it beyond them.
    Within a panel they come in no order, and with those of its padding."""
    cdef Py_ssize_t panel = rest.start, stop = rest.start + rest.count, count = 0, k
    cdef const uint16_t* sums
    cdef uint32_t lanes
    cdef int j, start
    while panel < stop and count < ROUNDED_BATCH:
        sums, start = panels.sums + panel * PANEL_VECTORS * HALF_LANES, panels.starts[panel]
        lanes = h_not_less_bits(h_load(panels.peaks + panel * HALF_LANES), h_splat(bar))
        while lanes:
            for j in range(PANEL_VECTORS):
                k = lowest_bit(lanes) + j * HALF_LANES
                picked[count] = RoundedPick(start + k, sums[k])
                count += sums[k] >= bar
            lanes &= lanes - 1
        panel += 1
    rest[0] = Span(panel, stop - panel)
    return count


cdef RoundedKernels kernels = RoundedKernels(PANEL_VECTORS * HALF_LANES, add, reach, pick)
table = PyCapsule_New(&kernels, NULL, NULL)
