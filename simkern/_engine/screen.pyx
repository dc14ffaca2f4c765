"""What all screens share. A screen gives proven bounds on distances, cheaply; it decides how
much the scorer has to do, and never what the answer is."""

from libc.math cimport INFINITY, floor

from simkern._engine.collector cimport admits, is_closed, limit_to_aim_at, offer, offer_all
from simkern._engine.metric cimport MEMBERSHIP, jaccard
from simkern._engine.rows cimport stored_entries
from simkern._engine.tasks cimport OK
from simkern._kernels.tables cimport MOST_PICKED, csr_column


cdef class Screen:
    """Subclasses compute a row of sums for each query and `harvest` it, which calls their `aim`
    for each stretch of the row and their `bound` for each sum that passes.

    A search may lower `x_block` before `allocate`. The rows it asks for start at a multiple of
    `y_block`, and a worker keeps one block of queries for many calls.
    """

    cdef int allocate(self, int n_workers) except -1:
        return 0

    cdef int pass_over(self, const char* flags) except -1:
        """Prepare for collectors that pass over copies, and so admit only the flagged rows."""
        return 0

    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil:
        """Offer the collector every one of `rows` that might be an answer to a query."""
        return OK

    cdef Sieve aim(self, void* query, double limit, bint ties) noexcept nogil:
        """A sieve that passes each row closer than `limit`, and those at it if `ties` matter."""
        return Sieve(0, 0, -INFINITY, NULL)

    cdef void bound(self, void* query, double value, Candidate* candidate) noexcept nogil:
        """Narrow the candidate's bounds, which start infinite, from its sum."""

    cdef Py_ssize_t pick(
        self, void* query, const Sieve* sieve, void* sums, Span* rest, Picked* picked
    ) noexcept nogil:
        return self.kernels.sift(sieve, sums, rest, picked)

    cdef Span harvest(
        self, Collector collector, Slot* slot, void* query, void* sums, Span rows
    ) noexcept nogil:
        """Return the part of the row that there was no need to look at."""
        cdef Picked found[MOST_PICKED]
        cdef Span rest = Span(0, rows.count)
        cdef Candidate candidates[MOST_PICKED]
        cdef Py_ssize_t i, n, n_found
        cdef Sieve sieve
        cdef double limit
        cdef bint ties
        while rest.count > 0:
            ties = rows.start + rest.start < slot.limit_position
            if is_closed(slot, ties):
                break
            limit = limit_to_aim_at(collector, slot, ties)
            sieve = self.aim(query, limit, ties or limit < slot.limit)
            if sieve.terms:
                sieve.terms = <const char*>sieve.terms + rows.start * self.kernels.itemsize
            n_found = self.pick(query, &sieve, sums, &rest, found)
            n = 0
            for i in range(n_found):
                candidates[n] = Candidate(INFINITY, rows.start + found[i].index, -INFINITY)
                if admits(collector, slot, candidates[n].position):
                    self.bound(query, found[i].sum, &candidates[n])
                    n += 1
            offer_all(collector, slot, candidates, n)
        return rest


cdef class ListedScreen(Screen):
    """Offers each query the rows that a sparse mask lists for it, and no others."""

    cdef Rows allowed

    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef Span entries
        for i in range(queries.count):
            entries = stored_entries(&self.allowed.view, queries.start + i)
            for k in range(entries.start, entries.start + entries.count):
                offer(
                    collector, &collector.slots[i],
                    Candidate(INFINITY, csr_column(&self.allowed.view, k), -INFINITY),
                )
        return OK


cdef Screen listed_screen(Rows allowed, double pair_cost):
    cdef ListedScreen screen = ListedScreen.__new__(ListedScreen)
    screen.allowed, screen.y_block = allowed, max(allowed.view.n_columns, 1)
    screen.pair_cost = pair_cost * (allowed.mean_entries() + 1) / screen.y_block
    screen.x_block = 1 + <Py_ssize_t>(2e5 / (pair_cost * (allowed.mean_entries() + 1)))
    return screen


cdef Sieve aim_at_counts(
    Metric metric, double size, double factor, double limit, bint ties, const void* sizes
) noexcept nogil:
    """The sieve for whole-number totals, size(x) + size(y) - factor * sum, held exactly."""
    cdef double most, least_similarity
    if metric.form == MEMBERSHIP:
        # sum / union >= s means (1 + s) sum >= s size(x) + s size(y). Lowering s by 4e-6 of itself
        # outweighs the sieve's roundings; the least s turns away only rows that share nothing.
        least_similarity = max((1 - limit) * (1 - 4e-6), 0 if ties or limit > 1 else 2.0**-60)
        return Sieve(1 + least_similarity, least_similarity, least_similarity * size, sizes)
    most = floor(min(metric.total(limit) * (1 + 1e-12), 2.0**53))
    if not ties and metric.distance(most) >= limit:
        most -= 1
    return Sieve(factor, 1, size - most, sizes)


cdef double distance_of_counts(Metric metric, double sizes, double shared) noexcept nogil:
    return jaccard(shared, sizes) if metric.form == MEMBERSHIP else metric.distance(sizes - shared)
