"""Many sparse rows against a few others, which need no postings."""

import numpy as np
from scipy import sparse

from simkern import knn, paired_distances, pairwise_distances
from tests.bounds import check_bounds
from tests.datasets import HOSTILE, hostile
from tests.forms import over, over_metrics
from tests.oracle import Oracle, assert_identical

SUMMED = ("euclidean", "sqeuclidean", "manhattan", "cosine", "negative_dot")


def thinned(rng, rows):
    return rows * (rng.random(rows.shape) < 0.9 / np.arange(1, rows.shape[1] + 1))


@over_metrics(*SUMMED)
@over("name", list(HOSTILE))
def test_bounds(rng, each_isa, metric, name):
    X, Y = (thinned(rng, rows) for rows in hostile(name, rng, 5, 300, 200))
    X[0], Y[0], Y[1] = 0, 0, X[1]
    check_bounds(sparse.csr_array(X), sparse.csr_array(Y), metric, "plain", each_isa)


@over_metrics(*SUMMED)
@over("name", list(HOSTILE))
@over("n_few", [1, 8, 29])
def test_matrices(rng, each_isa, metric, name, n_few):
    dtype = ["float32", "float64"][len(name) % 2]
    X, Y = (thinned(rng, rows) for rows in hostile(name, rng, 70, n_few, 400, dtype))
    Y[1:2] = 0
    X[0], X[1] = 0, Y[0]
    oracle = Oracle(X, Y, **metric)
    for _ in each_isa():
        for few in (Y, sparse.csr_array(Y)):
            found = pairwise_distances(sparse.csr_array(X), few, **metric)
            oracle.check_matrix(found)
            assert_identical(
                pairwise_distances(sparse.csr_array(X[5:7]), few, **metric), found[5:7]
            )


@over_metrics(*SUMMED)
@over("index_dtype", ["int32", "int64"])
def test_rows_of_any_length(rng, metric, index_dtype):
    rows = 0.1 * (rng.random((300, 6000)) < rng.random((300, 1)) ** 12)
    rows[7] = 0.1
    many = sparse.csr_array(rows)
    many.indices, many.indptr = many.indices.astype(index_dtype), many.indptr.astype(index_dtype)
    Oracle(rows, rows[:3], **metric).check_matrix(pairwise_distances(many, many[:3], **metric))
    assert_identical(knn(many[6:8], many, k=9, **metric), knn(rows[6:8], rows, k=9, **metric))


def test_a_row_whose_length_overflows_is_found(each_isa):
    X, Y = np.zeros((40, 1000)), np.zeros((2, 1000))
    X[:, :3], Y[0, :3], Y[1, 0] = 1, (1e200, -1e200, 1e180), 1
    for _ in each_isa():
        found = knn(sparse.csr_array(X), sparse.csr_array(Y), k=1, metric="negative_dot")
        assert (found.distances == -1e180).all()


@over_metrics("cosine", "negative_dot")
@over("name", list(HOSTILE))
@over("dtype", ["float32", "float64"])
def test_sparse_queries_look_up_their_columns_in_dense_rows(rng, metric, name, dtype):
    X, Y = hostile(name, rng, 60, 150, 700, dtype)
    X = thinned(rng, X)
    X[0], Y[0], Y[1] = 0, 0, X[1]
    assert_identical(knn(sparse.csr_array(X), Y, k=2, **metric), knn(X, Y, k=2, **metric))


@over_metrics(*SUMMED)
@over("width", [200, 1000])
def test_paired_sparse_rows_do_not_depend_on_the_others(rng, metric, width):
    density = np.repeat([0.2, 0.004], 50)[:, None]
    X, Y = (rng.random((100, width)) * (rng.random((100, width)) < density) for _ in range(2))
    for form in (sparse.csr_array, np.asarray):
        found = paired_distances(sparse.csr_array(X), form(Y), **metric)
        Oracle(X, Y, **metric).check_paired(found)
        later = paired_distances(sparse.csr_array(X[50:]), form(Y[50:]), **metric)
        assert_identical(later, found[50:])
