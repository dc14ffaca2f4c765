"""Matrices large enough for the tile to use bytes, fixed point or centred products."""

import numpy as np

from simkern import pairwise_distances, pdist
from tests.datasets import HOSTILE, hostile
from tests.forms import over, over_metrics
from tests.oracle import Oracle, assert_identical

N_ROWS = 260
BYTE_METRICS = ("euclidean", "sqeuclidean", "manhattan", "negative_dot")


@over_metrics(*BYTE_METRICS)
@over("dtype", ["uint8", "int32", "float32", "float64"])
@over("n_columns", [49, 1027])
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
