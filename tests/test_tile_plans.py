"""Matrices large enough for the tile to use bytes, slices, fixed point or centred products."""

import numpy as np

from simkern import pairwise_distances, pdist
from tests.datasets import HOSTILE, hostile
from tests.forms import over, over_metrics
from tests.oracle import Oracle, assert_identical

N_ROWS = 260
BYTE_METRICS = ("euclidean", "sqeuclidean", "manhattan", "negative_dot", "cosine")


@over_metrics(*BYTE_METRICS)
@over("dtype", ["uint8", "int32", "float32", "float64"])
@over("n_columns", [49, 1027, 4096])
def test_bytes(rng, each_isa, metric, dtype, n_columns):
    X, Y = (rng.integers(0, 256, (n, n_columns)).astype(dtype) for n in (13, N_ROWS))
    X[0], X[1], Y[0], Y[1], Y[2] = 0, 255, 0, 255, X[2]
    oracle = Oracle(X, Y, **metric)
    for _ in each_isa():
        oracle.check_matrix(pairwise_distances(X, Y, **metric))


@over_metrics(*BYTE_METRICS)
def test_bytes_against_themselves(rng, metric):
    X = rng.integers(0, 256, (N_ROWS, 50), np.uint8)
    oracle = Oracle(X, **metric)
    oracle.check_matrix(pairwise_distances(X, **metric))
    oracle.check_condensed(pdist(X, **metric))


@over_metrics(*BYTE_METRICS)
@over("other", [-1, 0.5, 256, 255.00002])
def test_rows_of_bytes_among_others(rng, metric, other):
    X, Y = (rng.integers(0, 256, (n, 700)).astype(np.float32) for n in (20, N_ROWS))
    X[::3, -1] = other
    whole = pairwise_distances(X, Y, **metric)
    Oracle(X, Y, **metric).check_matrix(whole)
    assert_identical(np.vstack([pairwise_distances([row], Y, **metric) for row in X]), whole)
    Y[-1, -1] = other
    Oracle(X, Y, **metric).check_matrix(pairwise_distances(X, Y, **metric))


@over_metrics("jaccard", "hamming")
@over("shape", {"part of a slice": (300, 2047), "several": (1700, 600), "wide": (130, 9000)})
def test_slices_of_sparse_bits(rng, each_isa, metric, shape):
    X, Y = (rng.random((n, shape[1])) < 0.01 for n in (70, shape[0]))
    X[0] = Y[0] = Y[-1] = True  # more than a byte can count
    X[1], X[2], Y[1] = False, np.arange(shape[1]) < 255, False
    oracle = Oracle(X, Y, **metric)
    for _ in each_isa():
        for dtype in ("float32", "float64"):
            oracle.check_matrix(pairwise_distances(X, Y, dtype=dtype, **metric), dtype)


@over_metrics("jaccard", "hamming")
def test_slices_against_themselves(rng, metric):
    X = rng.random((600, 300)) < 0.03
    oracle = Oracle(X, **metric)
    oracle.check_matrix(pairwise_distances(X, **metric))
    oracle.check_condensed(pdist(X, **metric))


@over_metrics("euclidean", "cosine", "negative_dot", "hamming", "jaccard", "p=1.5")
@over("shape", {"one": (1, 5), "few": (5, 19), "a vector": (16, 70), "wide": (3, 2100)})
@over("dtype", ["float32", "float64"])
def test_a_y_of_a_few_rows(rng, each_isa, metric, shape, dtype):
    X, Y = (rng.normal(size=(n, shape[1])).round(1).astype(dtype) for n in (203, shape[0]))
    X[0], X[70], X[-1], X[9] = 0, Y[0], Y[-1], 1e-25 * X[9]
    oracle = Oracle(X, Y, **metric)
    for _ in each_isa():
        whole = pairwise_distances(X, Y, **metric)
        oracle.check_matrix(whole)
        parts = [pairwise_distances(part, Y, **metric) for part in np.split(X, [1, 8, 71])]
        assert_identical(np.vstack(parts), whole)


@over("n_columns", [5, 2100, 9000])
def test_correlations_of_rows_whose_start_is_unlike_the_rest(rng, each_isa, n_columns):
    X, Y = rng.normal(size=(9, n_columns)), rng.normal(size=(70, n_columns))
    X[0, 0], X[1, :2048], X[2], X[3], Y[0] = 1e9, X[1, :2048] + 1e4, X[2] + 1e12, 3, X[4]
    oracle = Oracle(X, Y, metric="correlation")
    for _ in each_isa():
        distances = pairwise_distances(X, Y, "correlation")
        oracle.check_matrix(distances)
        assert distances[4, 0] == 0


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot")
@over("n_columns", [520, 2100])
@over("dtype", ["float32", "float64"])
def test_triangles_of_wide_rows(rng, each_isa, metric, n_columns, dtype):
    X = rng.normal(size=(N_ROWS, n_columns)).astype(dtype)
    X[200] = X[3]
    oracle = Oracle(X, **metric)
    for _ in each_isa():
        oracle.check_matrix(pairwise_distances(X, **metric))
        oracle.check_condensed(pdist(X, **metric))


@over_metrics("euclidean", "cosine")
@over("dtype", ["int16", "float32", "float64"])
def test_columns_dealt_to_many_panels(rng, each_isa, metric, dtype):
    X, Y = ((30 * rng.normal(size=(n, 11))).astype(dtype) for n in (7, 1111))
    for _ in each_isa():
        expected = pairwise_distances(X, Y, **metric)
        assert_identical(pairwise_distances(X, np.asfortranarray(Y), **metric), expected)


@over("name", list(HOSTILE))
@over("dtype", ["float32", "float64"])
@over("n_columns", [67, 2100])
def test_centred_rows_with_weights(rng, each_isa, name, dtype, n_columns):
    X, Y = hostile(name, rng, 10, N_ROWS, n_columns, dtype)
    X[:8] = Y[:8] * (1 + np.logspace(-7, 0, 8)[:, None] * rng.normal(size=(8, n_columns)))
    w = rng.lognormal(0, 1, n_columns) * (np.arange(n_columns) > 0)
    X[8, 1:] = Y[8, 1:]
    oracle = Oracle(X, Y, w=w)
    for _ in each_isa():
        distances = pairwise_distances(X, Y, w=w)
        oracle.check_matrix(distances)
        assert distances[8, 8] == 0
        oracle.check_matrix(pairwise_distances(X, np.asfortranarray(Y), w=w))


@over_metrics("euclidean", "sqeuclidean", "manhattan")
@over("name", list(HOSTILE))
@over("dtype", ["float32", "float64"])
def test_centred_rows(rng, each_isa, metric, name, dtype):
    X, Y = hostile(name, rng, 14, N_ROWS, 131, dtype)
    # Pairs at every degree of closeness, and rows far longer than the sample's.
    X[:8] = Y[:8] * (1 + np.logspace(-7, 0, 8)[:, None] * rng.normal(size=(8, 131)))
    X[8], X[9], Y[10] = Y[8], 30 * X[9], 30 * Y[10]
    if metric["metric"] == "sqeuclidean" and name in ("huge", "tiny", "rows_of_every_size"):
        X, Y = X.astype(np.float64), Y.astype(np.float64)  # their squares leave float32
    oracle = Oracle(X, Y, **metric)
    for _ in each_isa():
        oracle.check_matrix(pairwise_distances(X, Y, **metric))
