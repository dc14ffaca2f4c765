"""Searches large enough to be screened give the brute-force answer, whatever the data."""

import numpy as np
import pytest
from scipy import sparse

from simkern import knn, radius_neighbors
from tests.datasets import HOSTILE, hostile, places
from tests.forms import METRICS, over, over_metrics, packed, random_rows, widened
from tests.oracle import Oracle, assert_identical

N_QUERIES, N_ROWS = 300, 5000
SCREENED = ("euclidean", "manhattan", "cosine", "correlation", "negative_dot")


def check_screened(X, Y, options, each_isa, *, form=np.asarray, k=10):
    """Run the whole job, and check a spread of its queries against the oracle."""
    x, y = form(X), None if Y is None else form(Y)
    nearest, *others = (knn(x, y, k=k, **options) for _ in each_isa())
    for other in others:
        assert_identical(other, nearest)
    # Just short of a distance that thousands of rows may share, or the result would be huge.
    radius = np.quantile(nearest.distances[:, -1], 0.1, method="lower")
    radius = np.nextafter(radius, -np.inf) if radius else radius
    around = radius_neighbors(x, y, radius=radius, **options)

    queries = np.arange(0, len(X), 1 + len(X) // 20)
    oracle = Oracle(X[queries], X if Y is None else Y, **options)
    allowed = True if Y is not None else queries[:, None] != np.arange(len(X))
    oracle.check_neighbors([part[queries] for part in nearest], k, allowed=allowed)
    spans = [np.arange(*around.offsets[query : query + 2]) for query in queries]
    at, offsets = np.concatenate(spans), np.cumsum([0, *map(len, spans)], dtype=np.int64)
    oracle.check_radius(
        (around.distances[at], around.indices[at], offsets), radius, allowed=allowed
    )

    # With k that large nothing can be screened out, so this settles even the closest calls.
    if Y is not None:
        everything = knn(form(X[queries[::6]]), y, k=len(Y), **options)
        for full, part in zip(everything, nearest, strict=True):
            assert_identical(part[queries[::6]], full[:, :k])


@over_metrics(*SCREENED)
@over("name", list(HOSTILE))
def test_hostile_data(rng, each_isa, metric, name):
    check_screened(*hostile(name, rng, N_QUERIES, N_ROWS, 35), metric, each_isa)


@over_metrics("euclidean", "manhattan", "chebyshev")
@over("name", list(HOSTILE))
def test_hostile_data_in_few_dimensions(rng, each_isa, metric, name):
    n_columns = 1 + len(name) % 8
    check_screened(*hostile(name, rng, N_QUERIES, N_ROWS, n_columns, "float64"), metric, each_isa)


@over_metrics("euclidean", "cosine")
@over("name", ["gaussian", "outlier_rows", "lattice", "duplicates", "farthest_first"])
@over("n_columns", [3, 35])
def test_rows_against_themselves(rng, each_isa, metric, name, n_columns):
    check_screened(hostile(name, rng, 1500, 0, n_columns)[0], None, metric, each_isa)


@over_metrics(*SCREENED)
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e12), (1e150, 0), (1e-150, 0), (1e-12, 1)])
def test_float64_beyond_the_reach_of_float32(rng, each_isa, metric, scale, offset):
    X, Y = (scale * rng.normal(size=(n, 33)) + offset for n in (N_QUERIES, N_ROWS))
    check_screened(X, Y, metric, each_isa)


@over_metrics(*SCREENED)
@over("dtype", ["uint8", "int8", "float16", "int64"])
def test_other_dtypes(rng, each_isa, metric, dtype):
    X, Y = (random_rows(rng, n, 65, dtype) for n in (N_QUERIES, N_ROWS))
    check_screened(X, Y, metric, each_isa)


@over_metrics("euclidean", "manhattan", "negative_dot")
def test_wide_rows_at_the_ends_of_the_byte_range(rng, each_isa, metric):
    X, Y = (rng.choice(np.int8([-128, 127]), (n, 1100), p=[0.9, 0.1]) for n in (100, 700))
    Y[::2] = ~Y[::2]
    check_screened(X, Y, metric, each_isa)


@over_metrics("euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming", "p=0.5", "p=3")
@over("n_columns", [3, 20])
def test_weights(rng, each_isa, metric, n_columns):
    X, Y = (random_rows(rng, n, n_columns, "float32") for n in (N_QUERIES, 2000))
    w = rng.lognormal(0, 2, n_columns) * (np.arange(n_columns) != 1)
    check_screened(X, Y, metric | {"w": w}, each_isa)


@over_metrics("euclidean", "cosine")
@over("k", [1, 100, 1000])
def test_small_and_large_k(rng, each_isa, metric, k):
    check_screened(*hostile("gaussian", rng, 100, N_ROWS, 35), metric, each_isa, k=k)


@over_metrics(*SCREENED)
def test_few_queries_split_the_rows_between_threads(rng, metric):
    X, Y = hostile("lattice", rng, 2, 40_000, 16)
    oracle = Oracle(X, Y, **metric)
    for n_threads in (1, 3):
        nearest = knn(X, Y, k=20, n_threads=n_threads, **metric)
        oracle.check_neighbors(nearest, 20)
        radius = nearest.distances.max()
        around = radius_neighbors(X, Y, radius=radius, n_threads=n_threads, **metric)
        oracle.check_radius(around, radius)


@over("region", ["globe", "pole", "date_line", "one_street", "unwrapped"])
def test_haversine(rng, each_isa, region):
    rows = places(rng, N_QUERIES + N_ROWS)
    if region == "pole":
        rows[:, 0] = np.pi / 2 - 1e-3 * rng.random(len(rows))
    elif region == "date_line":
        rows = 1e-2 * rows
        rows[:, 1] -= np.pi * np.sign(rows[:, 1])
    elif region == "one_street":
        rows = np.round(1e-6 * rows, 7) + np.array([0.9, 0.2])
    elif region == "unwrapped":
        rows[:, 1] += 2 * np.pi * rng.integers(0, 2, len(rows))
    check_screened(rows[:N_QUERIES], rows[N_QUERIES:], {"metric": "haversine"}, each_isa)


@over_metrics("hamming", "jaccard")
@over("n_bits", [9, 256, 600])
@over("form", {"bool": np.asarray, "packed": packed})
def test_bits(rng, each_isa, metric, n_bits, form):
    X, Y = (rng.random((n, n_bits)) < rng.random((n, 1)) ** 2 for n in (N_QUERIES, 2500))
    check_screened(X, Y, metric, each_isa, form=form)


def word_counts(rng, n_rows, values):
    """Rows like a document-term matrix: a few frequent columns and many rare ones."""
    present = rng.random((n_rows, 120)) < 0.7 / np.arange(1, 121)
    return present * values(present.shape).astype(np.float32)


@over_metrics()
@over("values", ["counts", "signed"])
def test_sparse_rows_in_several_blocks(rng, each_isa, metric, values):
    draw = {"counts": lambda n: rng.integers(1, 3, n), "signed": rng.standard_cauchy}[values]
    n_rows = 1100 if "p" in metric else 8300
    X, Y = word_counts(rng, 12, draw), word_counts(rng, n_rows, draw)
    counts_columns = metric in (METRICS["hamming"], METRICS["correlation"])
    width = X.shape[1] if counts_columns else 10**6

    def form(rows):
        matrix = sparse.csr_array(rows)
        matrix.resize(len(rows), width)
        return matrix

    check_screened(X, Y, metric, each_isa, form=form)
    stored = sparse.csr_array(X), sparse.csr_array(Y)
    assert_identical(knn(*stored, k=10, **metric), knn(X, Y, k=10, **metric))


@over_metrics("cosine", "euclidean", "negative_dot")
@over("k", [1, 10, 100])
def test_weighted_words_in_several_blocks(rng, each_isa, metric, k):
    X, Y = (word_counts(rng, n, rng.random) for n in (30, 17_000))
    Y[::500] = X[0]
    expected = knn(X, Y, k=k, **metric)
    for _ in each_isa():
        assert_identical(knn(sparse.csr_array(X), sparse.csr_array(Y), k=k, **metric), expected)


@over_metrics("cosine", "correlation", "negative_dot", "jaccard")
@over("dtype", ["float32", "float64", "int32"])
@over("n_entries", [3, 300])
@over("width", [5000, 132_000])
def test_sparse_products_have_the_bits_of_dense_ones(rng, metric, dtype, n_entries, width):
    """With and without compensation, by bisection and by table."""
    X, Y = (
        (100 * rng.lognormal(0, 2, (n, width)) * (rng.random((n, width)) < count / width)).astype(
            dtype
        )
        for n, count in [(4, n_entries), (12, 900 * width // 5000)]
    )
    found = knn(sparse.csr_array(X), sparse.csr_array(Y), k=12, **metric)
    assert_identical(found, knn(X, Y, k=12, **metric))


@over_metrics("euclidean", "manhattan", "cosine", "jaccard")
def test_sparse_rows_against_themselves(rng, each_isa, metric):
    X = word_counts(rng, 1100, rng.random)
    check_screened(X, None, metric, each_isa, form=lambda rows: widened(rows, 10**6))
