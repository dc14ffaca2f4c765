"""Votes and averages among each query's neighbours, in time that follows the neighbours alone.

A *stop* is a number of neighbours: one pass gives the outcome among the first few, for each of
several rising stops. Arrays are contiguous, with int64 or float64 values, and indices are valid.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT64_MAX, int64_t

from simkern._engine.memory cimport CACHE_LINE, Arena, ceil_div
from simkern._engine.rows cimport span_of
from simkern._engine.tasks cimport OK, Job, Status, count_workers
from simkern._kernels.tables cimport Span

import numpy as np

cnp.import_array()

cdef int64_t NO_STOP = INT64_MAX


@cython.final
cdef class Ballots:
    """Each query's neighbours, nearest first: rows of `indices`, or stretches between `offsets`.

    `weights` is None for equal weights. With `inverse` it holds distances: a neighbour weighs
    1 / distance, unless some are at 0, which then share all the weight.
    """

    cdef object arrays
    cdef const int64_t* indices
    cdef const int64_t* offsets
    cdef const double* weights
    cdef bint inverse
    cdef Py_ssize_t n_queries
    cdef Py_ssize_t size

    def __init__(self, cnp.ndarray indices, cnp.ndarray offsets, cnp.ndarray weights, bint inverse):
        self.arrays, self.inverse = (indices, offsets, weights), inverse
        self.indices, self.size = <int64_t*>cnp.PyArray_DATA(indices), cnp.PyArray_SIZE(indices)
        self.offsets = NULL if offsets is None else <int64_t*>cnp.PyArray_DATA(offsets)
        self.weights = NULL if weights is None else <double*>cnp.PyArray_DATA(weights)
        self.n_queries = len(indices) if offsets is None else len(offsets) - 1

    cdef inline Span of(self, Py_ssize_t query) noexcept nogil:
        if self.offsets:
            return Span(self.offsets[query], self.offsets[query + 1] - self.offsets[query])
        return Span(query * (self.size // self.n_queries), self.size // self.n_queries)

    cdef inline bint has_zero(self, Span own) noexcept nogil:
        """The caller's own distances may put -0.0 there, or negative ones before it."""
        cdef Py_ssize_t i
        for i in range(own.start, own.start + own.count if self.weights and self.inverse else 0):
            if fabs(1 / self.weights[i]) == INFINITY:
                return True
            if self.weights[i] > 0:
                break
        return False

    cdef inline double weight(self, Py_ssize_t i, bint has_zero) noexcept nogil:
        if not self.weights:
            return 1
        if not self.inverse:
            return self.weights[i]
        cdef double weight = 1 / self.weights[i]
        return fabs(weight) == INFINITY if has_zero else weight


cdef class Count(Job):
    cdef Ballots ballots
    cdef Py_ssize_t block
    cdef const int64_t* stops
    cdef Py_ssize_t n_stops

    cdef int plan(self, Ballots ballots, cnp.ndarray stops, double extra_cost, n_threads) except -1:
        """`extra_cost` is the nanoseconds for a query, beyond those of reading its neighbours."""
        self.ballots = ballots
        self.stops = &NO_STOP if stops is None else <int64_t*>cnp.PyArray_DATA(stops)
        self.n_stops = 1 if stops is None else len(stops)
        cdef double cost = 1 + 3 * ballots.size + ballots.n_queries * (5 + extra_cost)
        self.block = 1 + <Py_ssize_t>(5e4 * ballots.n_queries / cost)
        self.n_tasks = ceil_div(ballots.n_queries, self.block)
        self.n_workers = count_workers(n_threads, cost)
        return 0

    cdef void count(self, int worker, Py_ssize_t query, Span own) noexcept nogil:
        pass

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span queries = span_of(task, self.block, self.ballots.n_queries)
        cdef Py_ssize_t query
        for query in range(queries.start, queries.start + queries.count):
            self.count(worker, query, self.ballots.of(query))
        return OK


cdef class Winners(Count):
    cdef const int64_t* labels
    cdef double* tallies  # all zero between queries
    cdef Py_ssize_t tally_stride
    cdef int64_t* winners

    cdef void count(self, int worker, Py_ssize_t query, Span own) noexcept nogil:
        cdef double* tally = self.tallies + worker * self.tally_stride
        cdef const int64_t* voters = self.ballots.indices + own.start
        cdef Py_ssize_t i, stop, start = 0, end = 0
        cdef int64_t label, winner = -1
        cdef double weight, most = 0
        cdef bint ahead, has_zero = self.ballots.has_zero(own)
        for stop in range(self.n_stops):
            end = min(self.stops[stop], own.count)
            for i in range(start, end):
                weight = self.ballots.weight(own.start + i, has_zero)
                tally[self.labels[voters[i]]] += weight
                if weight < 0:  # the leader may have fallen back
                    start, winner, most = 0, -1, 0
            for i in range(start, end):
                label = self.labels[voters[i]]
                ahead = (tally[label] > most) | ((tally[label] == most) & (label < winner))
                winner, most = label if ahead else winner, max(tally[label], most)
            self.winners[stop * self.ballots.n_queries + query], start = winner, end
        for i in range(end):
            tally[self.labels[voters[i]]] = 0


def winners(Ballots ballots, cnp.ndarray labels, Py_ssize_t n_classes, stops, n_threads):
    """For each stop and query, the heaviest label, the lowest of equals; -1 if none has weight."""
    cdef Winners job = Winners.__new__(Winners)
    cdef Arena arena = Arena()
    job.plan(ballots, stops, 0, n_threads)
    result = np.empty((job.n_stops, ballots.n_queries), np.int64)
    job.labels, job.winners = <int64_t*>cnp.PyArray_DATA(labels), <int64_t*>cnp.PyArray_DATA(result)
    job.tally_stride = n_classes + 2 * CACHE_LINE // sizeof(double)
    job.tallies = <double*>arena.zeros(job.n_workers * job.tally_stride * sizeof(double))
    job.run()
    return result


cdef class Shares(Count):
    cdef const int64_t* labels
    cdef Py_ssize_t n_classes
    cdef double* shares
    cdef cnp.npy_bool* weightless

    cdef void count(self, int worker, Py_ssize_t query, Span own) noexcept nogil:
        cdef double* shares = self.shares + query * self.n_classes
        cdef Py_ssize_t i
        cdef double weight, total = 0
        cdef bint has_zero = self.ballots.has_zero(own)
        for i in range(own.count):
            weight = self.ballots.weight(own.start + i, has_zero)
            shares[self.labels[self.ballots.indices[own.start + i]]] += weight
            total += weight
        self.weightless[query] = total == 0
        if total != 0:
            for i in range(self.n_classes):
                shares[i] /= total


def shares(Ballots ballots, cnp.ndarray labels, Py_ssize_t n_classes, n_threads):
    """Each label's share of each query's weight, and which queries have no weight at all."""
    cdef Shares job = Shares.__new__(Shares)
    job.plan(ballots, None, n_classes, n_threads)
    result, weightless = np.zeros((ballots.n_queries, n_classes)), np.empty(ballots.n_queries, bool)
    job.labels, job.n_classes = <int64_t*>cnp.PyArray_DATA(labels), n_classes
    job.shares = <double*>cnp.PyArray_DATA(result)
    job.weightless = <cnp.npy_bool*>cnp.PyArray_DATA(weightless)
    job.run()
    return result, weightless


cdef class Means(Count):
    cdef const double* targets
    cdef Py_ssize_t n_outputs
    cdef double* means

    cdef void count(self, int worker, Py_ssize_t query, Span own) noexcept nogil:
        cdef Py_ssize_t i, j, stop, start = 0, end, n = self.n_outputs
        cdef double* means = self.means + query * self.n_stops * n
        cdef double* sums = means + (self.n_stops - 1) * n  # until the last stop divides them
        cdef const double* target
        cdef double weight, total = 0
        cdef bint has_zero = self.ballots.has_zero(own)
        for stop in range(self.n_stops):
            end = min(self.stops[stop], own.count)
            for i in range(start, end):
                target = self.targets + self.ballots.indices[own.start + i] * n
                weight = self.ballots.weight(own.start + i, has_zero)
                total += weight
                for j in range(n):
                    sums[j] += weight * target[j]
            for j in range(n):
                means[stop * n + j] = sums[j] / total
            start = end


def means(Ballots ballots, cnp.ndarray targets, stops, n_threads):
    """For each query and stop, the weighted mean of the rows of `targets`; NaN without weight."""
    cdef Means job = Means.__new__(Means)
    job.n_outputs = targets.shape[1]
    cdef double n_neighbors = ballots.size / <double>max(ballots.n_queries, 1)
    job.plan(ballots, stops, 0.3 * job.n_outputs * n_neighbors, n_threads)
    result = np.zeros((ballots.n_queries, job.n_stops, job.n_outputs))
    job.targets, job.means = <double*>cnp.PyArray_DATA(targets), <double*>cnp.PyArray_DATA(result)
    job.run()
    return result
