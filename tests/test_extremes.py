"""Inputs at the edges of what the drivers can represent."""

import numpy as np
import pytest
from scipy import sparse

from simkern import knn, pairwise_distances, pairwise_kernels, radius_neighbors
from simkern._engine.matrix import condensed_position
from tests.oracle import Oracle, assert_identical


def sparse_rows(n_rows=1000):
    rng = np.random.default_rng(0)
    return sparse.csr_array((1 + rng.random((n_rows, 300))) * (rng.random((n_rows, 300)) < 0.02))


@pytest.mark.parametrize("value", [1e-10, 1e-20, 1e-50])
def test_a_tiny_sparse_product_beats_rows_that_share_nothing(value):
    Y = sparse.csr_array(([value], ([900], [0])), shape=(1000, 1000))
    assert knn(Y[[900]], Y, k=1, metric="negative_dot").indices.tolist() == [[900]]


@pytest.mark.parametrize(
    ("metric", "scale", "weight"), [("manhattan", 1e15, 1e-46), ("sqeuclidean", 1e14, 1e-60)]
)
def test_sparse_search_with_weights_below_float32(metric, scale, weight):
    Y, options = sparse_rows() * scale, {"metric": metric, "w": np.full(300, weight)}
    Oracle(Y[:10], Y, **options).check_neighbors(knn(Y[:10], Y, k=3, **options), 3)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "weight"), [(2.0**-1074, 2.0**-2), (2.0**-76, 2.0**-1000)])
def test_weighted_terms_too_small_for_float64_add_up(store, value, weight):
    X, Y = store(np.zeros((1, 400))), store(np.full((1, 400), value))
    options, expected = {"metric": "manhattan", "w": np.full(400, weight)}, [[100 * 2.0**-1074]]
    assert pairwise_distances(X, Y, **options).tolist() == expected
    assert knn(X, Y, k=1, **options).distances.tolist() == expected


def test_sparse_distances_that_underflow_are_within_a_radius_of_zero():
    Y, options = sparse_rows(), {"metric": "minkowski", "p": 0.01, "w": np.full(300, 1e-5)}
    assert len(radius_neighbors(Y[:1], Y, radius=0, **options).indices) == 1000


def test_sparse_hamming_counts_beyond_float32():
    width = 2**24 + 100
    Y = sparse.csr_array(([True], ([1], [0])), shape=(2, width))
    assert knn(np.ones((1, width), bool), Y, k=1, metric="hamming").indices.tolist() == [[1]]


def test_haversine_radius_is_inclusive_beyond_the_poles():
    Y = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    X = np.column_stack([np.pi - Y[:300, 0], Y[:300, 1] + np.pi]) + 1e-7
    for i, radius in enumerate(knn(X, Y, k=1, metric="haversine").distances[:20, 0]):
        offsets = radius_neighbors(X, Y, radius=radius, metric="haversine").offsets
        assert offsets[i + 1] > offsets[i]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_large_integer_changes_no_other_row(metric):
    rng = np.random.default_rng(0)
    X, Y = rng.integers(0, 1000, (50, 64)), rng.integers(0, 1000, (300, 64))
    X[-1, 0] = 2**25
    assert_identical(
        pairwise_distances(X, Y, metric, dtype="f4")[:-1],
        pairwise_distances(X[:-1], Y, metric, dtype="f4"),
    )


def test_a_row_comes_first_even_beside_an_infinite_dot_product():
    found = knn([[1e200], [1e200]], k=2, metric="negative_dot", include_self=True)
    assert found.indices.tolist() == [[0, 1], [1, 0]]


def test_a_gamma_beyond_float32():
    rows = np.eye(3, dtype=np.float32)
    assert_identical(pairwise_kernels(rows, metric="rbf", gamma=1e39), rows)


def test_the_last_condensed_position_of_70_000_rows():
    assert condensed_position(69_998, 69_999, 70_000) == 2_449_964_999


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_very_wide_copies_are_settled_a_slice_at_a_time(rng, dtype):
    labels = np.arange(40) % 2
    X = rng.random((2, 100_000)).astype(dtype)[labels]
    found = pairwise_distances(X, np.concatenate([X, X[:24]]), "cosine")[:, :40]
    assert_identical(found == 0, labels == labels[:, None])
    assert_identical(found, found[:2, :2][labels][:, labels])
    Oracle(X[:2], X[:2].copy(), metric="cosine").check_matrix(found[:2, :2])
