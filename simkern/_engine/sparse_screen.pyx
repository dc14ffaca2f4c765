"""The screen for sparse rows: sums over shared columns, from the postings.

Most rows share nothing with a query and many of them tie, so those get exact distances here
wherever the scorer's result is known without it: for dot products, and against an empty row.
"""

from libc.math cimport INFINITY, fabs, log2, sqrt

from simkern._engine.collector cimport Candidate, Collector, Slot, is_closed
from simkern._engine.memory cimport ceil_div
from simkern._engine.metric cimport CENTRED_UNIT, MEMBERSHIP
from simkern._engine.overlaps cimport Overlaps, OverlapWorker, overlaps_with
from simkern._engine.postings cimport list_rows
from simkern._engine.rows cimport get
from simkern._engine.screen cimport aim_at_counts, distance_of_counts
from simkern._engine.tasks cimport OK, Status
from simkern._kernels.tables cimport *


cdef struct Query:
    OverlapWorker* worker
    Py_ssize_t row  # in the worker's listing
    Py_ssize_t block
    double size
    double error  # as `sum_error` has it
    bint cancels  # whether products may cancel
    bint counted  # whether the worker's second row of sums counts this block's shared columns


cdef class SparseScreen(Screen):
    cdef Overlaps overlaps
    cdef Postings postings

    cdef int allocate(self, int n_workers) except -1:
        self.overlaps.x_block, self.overlaps.x_strip = max(self.x_block, 2), 2
        return self.overlaps.allocate(n_workers)

    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef OverlapWorker* own = <OverlapWorker*>self.overlaps.workers[worker]
        cdef Py_ssize_t first = rows.start // self.y_block, block, i
        cdef Query query
        cdef Slot* slot
        cdef Status status = list_rows(self.overlaps.scorer, own.desk, True, queries, &own.x)
        if status != OK:
            return status
        cdef const Py_ssize_t* ends = <const Py_ssize_t*>own.x.ends.data
        for block in range(first, first + ceil_div(rows.count, self.y_block)):
            for i in range(queries.count):
                slot = &collector.slots[i]
                if is_closed(slot, block * self.y_block < slot.limit_position):
                    continue
                query = Query(
                    own, i, block, (<const double*>own.x.sizes.data)[i],
                    self.overlaps.sum_error(ends[i + 1] - ends[i]),
                    self.postings.has_negatives or own.x.has_negatives, False,
                )
                self.overlaps.sum_row(own, &self.overlaps.terms, i, block, own.sums)
                self.harvest(collector, slot, &query, own.sums, self.postings.blocks[block].rows)
        return OK


cdef class CountScreen(SparseScreen):
    """Hamming and Jaccard, whose sums are exact."""

    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil:
        return aim_at_counts(self.metric, (<Query*>query).size, 1, limit, ties, self.postings.terms)

    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil:
        cdef double sizes = (<Query*>query).size + self.postings.sizes[candidate.position]
        candidate.lower = candidate.upper = distance_of_counts(self.metric, sizes, value)


cdef class DifferenceScreen(SparseScreen):
    """The total t = size(x) + size(y) - factor * sum is off by at most e (size(x) + size(y) + |t|).
    The error e allows for 16 roundings more than the sum has, which covers the sieve's."""

    cdef double factor

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double error = 2 * query.error, most = self.metric.total(limit) * (1 + 2 * error)
        return Sieve(
            self.factor, 1 - error, query.size * (1 - error) - most, self.postings.terms
        )

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double y_size = self.postings.sizes[candidate.position], sizes = query.size + y_size
        cdef double total = sizes - self.factor * value
        cdef double error = query.error * (sizes + fabs(total))
        if query.size == 0 or y_size == 0:
            candidate.lower = candidate.upper = self.metric.distance(sizes)
        else:
            candidate.lower = self.metric.distance(max(total - error, 0))
            candidate.upper = self.metric.distance(total + error)


cdef class ProductScreen(SparseScreen):
    """A sum of products is off by at most e |x| |y|; with no negative value, by e times itself."""

    cdef inline double error(self, const Query* query, double value, double y_size) noexcept nogil:
        if not query.cancels:
            return query.error * fabs(value)
        return query.error * (sqrt(query.size * y_size) if self.metric.is_dot() else 1)

    cdef Sieve aim(self, void* query_pointer, double limit, bint ties) noexcept nogil:
        cdef const Query* query = <const Query*>query_pointer
        cdef double least = self.metric.finish.offset - limit
        if least == 0 and not ties and not query.cancels:
            least = 1e-36  # any product at all
        elif least > -INFINITY:
            least -= 1e-15 * self.metric.finish.offset + 2 * self.error(
                query, least, self.postings.blocks[query.block].largest_size
            )
        return Sieve(1, 0, least, NULL)

    cdef void bound(self, void* query_pointer, double value, Candidate* candidate) noexcept nogil:
        cdef Query* query = <Query*>query_pointer
        cdef double offset = self.metric.finish.offset, error = 0
        if value != 0 or (query.cancels and self.shares_columns(query, candidate.position)):
            error = 1e-15 * offset + self.error(query, value, self.postings.sizes[candidate.position])
        candidate.lower, candidate.upper = offset - value - error, offset - value + error

    cdef bint shares_columns(self, Query* query, Py_ssize_t position) noexcept nogil:
        """Tell a sum of nothing from one that has cancelled."""
        cdef char* counts = <char*>query.worker.sums + self.y_block * self.kernels.itemsize
        cdef Terms counting = Terms(NOT_EQUAL, 0, NULL)
        if self.metric.form == CENTRED_UNIT:
            return True
        if not query.counted:
            self.overlaps.sum_row(query.worker, &counting, query.row, query.block, counts)
            query.counted = True
        return get(counts, position - query.block * self.y_block, self.kernels.dtype) != 0


cdef bint suits_sparse_screen(Metric metric, Rows x, Rows y, bint single) noexcept:
    """Whether, in this precision, counts are exact and no term overflows or underflows."""
    cdef double n = max(x.longest_row, y.longest_row, 1), octaves = 110 if single else 400
    cdef double most = max(x.most, y.most), least = min(x.least, y.least, most), p = metric.terms.p
    if metric.form == MEMBERSHIP or most == 0:
        return not single or n < 1 << 22
    if metric.terms.step == NOT_EQUAL:  # values are compared as stored, so they must fit
        return not single or (metric.is_count() and n < 1 << 22 and metric.suits_float32(x, y))
    if metric.is_angular():
        return log2(n) + 2 * log2(most / least) < octaves
    if metric.is_dot():
        p = 2
    elif p != 1 and p != 2 and single:  # powers magnify the rounding of values that nearly cancel
        return False
    return (
        p * log2(2 * most) + log2(n * max(metric.most_weight, 1)) < octaves
        and p * log2(least) + log2(min(metric.least_weight, 1)) > -octaves
        and p < 1e6
    )


cdef Screen sparse_screen(Metric metric, Rows x, Rows y, Postings postings):
    cdef SparseScreen screen
    cdef Overlaps overlaps = overlaps_with(metric, x, y, postings)
    if metric.is_count():
        screen = CountScreen.__new__(CountScreen)
    elif metric.terms.step == PRODUCT:
        screen = ProductScreen.__new__(ProductScreen)
    else:
        screen = DifferenceScreen.__new__(DifferenceScreen)
        (<DifferenceScreen>screen).factor = -overlaps.finish.scale
    screen.metric, screen.overlaps, screen.postings = metric, overlaps, postings
    screen.kernels, screen.pair_cost = postings.kernels, 0.3 * overlaps.pair_cost
    screen.x_block, screen.y_block = overlaps.x_block, overlaps.y_block
    return screen
