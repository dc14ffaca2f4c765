"""What must hold between results, whatever the data: the axioms, and reproducibility."""

import numpy as np
import pytest
from scipy import sparse

from simkern import (
    knn,
    paired_distances,
    pairwise_distances,
    pairwise_kernels,
    pdist,
    radius_neighbors,
)
from tests.datasets import HOSTILE, hostile, places
from tests.forms import FLOATS, METRICS, STORAGES, over, over_metrics, random_rows, widened
from tests.oracle import TOLERANCE, assert_identical

TRUE_METRICS = ("euclidean", "manhattan", "chebyshev", "hamming", "jaccard", "p=0", "p=1.5", "p=3")
LAYOUTS = {"dense": np.asarray, "sparse": lambda rows: widened(rows, 10**5)}


def assert_axioms(D, equal):
    assert (D >= 0).all()
    assert_identical(D == 0, equal)
    assert_identical(D, D.T)
    detours = (D[:, :, None].astype(float) + D).min(axis=1)
    assert (detours * (1 + 2 * TOLERANCE[D.dtype]) >= D).all()


@over_metrics(*TRUE_METRICS)
@over("dtype", FLOATS)
def test_metric_axioms(rng, isa, metric, dtype):
    for name in HOSTILE:
        n_columns = int(rng.choice([1, 2, 7, 50, 130]))
        X = hostile(name, rng, 25, 0, n_columns, dtype)[0]
        X[rng.random(X.shape) < rng.choice([0, 0.5])] = 0
        storage = sparse.csr_array if rng.random() < 0.5 else np.asarray
        points = X != 0 if metric["metric"] == "jaccard" else X
        equal = (points[:, None] == points).all(axis=2)
        assert_axioms(pairwise_distances(storage(X), **metric), equal)


@over("dtype", FLOATS)
def test_haversine_axioms(rng, isa, dtype):
    X = places(rng, 60).astype(dtype)
    assert_axioms(pairwise_distances(X, metric="haversine"), np.eye(60, dtype=bool))


@over_metrics()
@over("layout", LAYOUTS)
def test_thread_count_changes_no_bit(rng, metric, layout):
    X, Y = (layout(random_rows(rng, n, 50, "float32", 0.4)) for n in (200, 1100))

    def everything(n_threads):
        options = metric | {"n_threads": n_threads}
        nearest = knn(X, Y, k=5, **options)
        return (
            pairwise_distances(X, Y, **options),
            pairwise_distances(X, **options),
            pdist(X, **options),
            paired_distances(Y, Y[::-1], **options),
            nearest,
            knn(X, k=5, **options),
            radius_neighbors(X, Y, radius=np.median(nearest.distances), **options),
        )

    expected = everything(1)
    for n_threads in (2, 5):
        assert_identical(everything(n_threads), expected)


@over_metrics()
@over("layout", LAYOUTS)
@over("dtype", FLOATS)
def test_batching_changes_no_bit_of_a_matrix(rng, metric, layout, dtype):
    X, Y = (random_rows(rng, n, 70, dtype, 0.4) for n in (100, 130))
    # Rows unlike the others must not change how the others are computed.
    X[50:] += 1000
    X[-1] *= 1e25
    X, Y = layout(X), layout(Y)
    batches = [slice(0, 1), slice(1, 4), slice(4, 50), slice(50, 99), slice(99, 100)]
    parts = [pairwise_distances(X[batch], Y, **metric) for batch in batches]
    assert_identical(np.vstack(parts), pairwise_distances(X, Y, **metric))
    parts = [paired_distances(X[batch], Y[batch], **metric) for batch in batches]
    assert_identical(np.hstack(parts), paired_distances(X, Y[:100], **metric))


@over_metrics("euclidean", "correlation")
def test_threads_and_batching_change_no_bit_of_a_large_sparse_matrix(rng, metric):
    """Columns of every frequency, so that other blocks of postings would hold others dense."""
    Y = rng.normal(size=(3000, 2000)) * (rng.random((3000, 2000)) < np.linspace(0, 0.25, 2000))
    Y = sparse.csr_array(Y)
    whole = pairwise_distances(Y[:200], Y, n_threads=1, **metric)
    assert_identical(pairwise_distances(Y[:2], Y, n_threads=2, **metric), whole[:2])


@over("kernel", ["linear", "cosine", "rbf", "laplacian", "poly", "sigmoid", "jaccard"])
@over("storage", STORAGES)
def test_threads_and_batching_change_no_bit_of_a_kernel(rng, kernel, storage):
    X, Y = (storage(random_rows(rng, n, 70, "float32")) for n in (200, 600))
    parts = [pairwise_kernels(rows, Y, kernel, n_threads=1) for rows in (X[:1], X[1:8], X[8:])]
    assert_identical(np.vstack(parts), pairwise_kernels(X, Y, kernel, n_threads=3))


@pytest.mark.parametrize("name", [name for name in METRICS if not name.startswith("p=")])
@over("n_columns", [3, 40])
def test_batching_changes_no_bit_of_a_search(rng, name, n_columns):
    X, Y = (random_rows(rng, n, n_columns, "float32") for n in (300, 5000))
    whole = knn(X, Y, k=7, metric=name)
    for batch in (slice(0, 1), slice(1, 4), slice(4, 40)):
        part = knn(X[batch], Y, k=7, metric=name)
        assert_identical(part, (whole.distances[batch], whole.indices[batch]))


@over("case", {"float32": (1e-8, 1e-40), "float64": (1e-17, 1e-310)})
@over("form", {"dense": np.asarray, "sparse": sparse.csr_array})
@over("n_rows", [5, 70])
def test_a_tiny_value_changes_no_other_product_that_cancels(each_isa, case, form, n_rows):
    lost, tiny = case
    dtype = np.float32 if tiny > 1e-45 else np.float64
    X, Y = np.zeros((2, 900), dtype), np.zeros((n_rows, 900), dtype)
    X[0, :3], X[1, 0], Y[:, :3] = (1, lost, -1), tiny, 1
    for _ in each_isa():
        found = pairwise_kernels(form(X), form(Y))
        assert_identical(found[:1], pairwise_kernels(form(X[:1]), form(Y)))
        assert (found[1] == X[1, 0]).all()
