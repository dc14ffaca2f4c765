"""The bounds of the screens that read postings."""

import numpy as np
from scipy import sparse

from simkern import knn
from simkern._engine.corpus import Corpus
from simkern._engine.search import nearest
from simkern._metrics import as_metric
from simkern._neighbor_lists import merge_nearest
from simkern._rows import as_row_pair
from tests.bounds import OPTIONS, check_bounds
from tests.datasets import HOSTILE, hostile
from tests.forms import over, over_metrics
from tests.oracle import Oracle, assert_identical


@over_metrics("euclidean", "manhattan", "cosine", "correlation", "negative_dot", "p=1.5")
@over("name", ["gaussian", "large_offset", "huge", "heavy_tails", "lattice", "constant"])
def test_postings(rng, each_isa, metric, name):
    X, Y = (
        sparse.csr_array(rows * (rng.random(rows.shape) < 0.6 / np.arange(1, 201)))
        for rows in hostile(name, rng, 7, 300, 200)
    )
    if len(name) % 2:  # without negative values, limits are seeded
        X, Y = abs(X), abs(Y)
    check_bounds(X, Y, metric, "float32 postings", each_isa)


@over_metrics("euclidean", "manhattan")
@over("signs", [(1,), (1, -1)])
@over("scale", [1, 1e-9])
def test_postings_of_rows_whose_sizes_are_all_but_equal(rng, each_isa, metric, signs, scale):
    """Few share a column, so the last bits of their sizes rank them."""
    rows = np.zeros((407, 900), np.float32)
    np.put_along_axis(rows, rng.integers(900, size=(407, 3)), rng.random((407, 3)), axis=1)
    rows /= np.linalg.norm(rows, 1 if metric["metric"] == "manhattan" else 2, axis=1, keepdims=True)
    rows *= rng.choice(signs, rows.shape)
    rows[2], rows[50::150] = 0, 0
    X, Y = sparse.csr_array(scale * rows[:7]), sparse.csr_array(rows[7:])
    check_bounds(X, Y, metric, "float32 postings", each_isa)


@over_metrics("cosine", "negative_dot", "euclidean", "p=1.5")
@over("name", list(HOSTILE))
def test_terms(rng, each_isa, metric, name):
    X, Y = (
        sparse.csr_array(rows * (rng.random(rows.shape) < 1.5 / np.arange(1, 201)))
        for rows in hostile(name, rng, 7, 300, 200)
    )
    check_bounds(X, Y, metric, "terms", each_isa)


@over_metrics("cosine", "negative_dot", "euclidean", "manhattan")
@over("dtype", ["float64", "int16"])
@over(
    "shape", {"narrow": (60, 0.3), "rare": (900, 0.01), "wide": (5000, 0.1), "huge": (70_000, 0.05)}
)
@over("form", {"dense": np.asarray, "sparse": sparse.csr_array})
def test_terms_have_the_bits_of_dense_rows(rng, each_isa, metric, dtype, shape, form):
    width, density = shape
    rows = rng.normal(0, 9, (24, width)).astype(dtype) * (rng.random((24, width)) < density)
    rows[3], rows[4] = 0, rows[9]
    expected = knn(rows, k=24, include_self=True, **metric)
    x, y = as_row_pair(sparse.csr_array(rows), form(rows), None)
    for _ in each_isa():
        corpus = Corpus(as_metric(metric["metric"], None, None, width), y, len(x))
        corpus.method = "terms"
        for k in (1, 3, 24):
            parts = nearest(corpus, x, k, self_search=True, include_self=True, **OPTIONS)
            assert_identical(merge_nearest(parts, len(x), k), [part[:, :k] for part in expected])


@over("case", {"euclidean": ("euclidean", 1e-55), "manhattan": ("manhattan", 1e-110)})
def test_terms_of_tiny_rows_beside_a_huge_weight(rng, case):
    """The scorer rescales such totals, so they are not the sums of the rows' sizes."""
    metric, scale = case
    rows = sparse.random_array((107, 900), density=0.005, rng=rng, format="csr") * scale
    weights = np.append(1e200, 1 + rng.random(899))
    expected = knn(rows.toarray(), rows.toarray(), k=20, metric=metric, w=weights)
    x, y = as_row_pair(rows, None, None)
    corpus = Corpus(as_metric(metric, None, weights, 900), y, len(x))
    corpus.method = "terms"
    assert_identical(merge_nearest(nearest(corpus, x, 20, **OPTIONS), len(x), 20), expected)


@over_metrics("cosine", "negative_dot", "euclidean")
def test_terms_of_several_blocks(rng, metric):
    Y = sparse.random_array((140_000, 40), density=0.03, rng=rng, format="csr")
    Y.data -= 0.5
    check = Oracle(Y[:3], Y, **metric).check_neighbors
    x, y = as_row_pair(Y[:3], Y, None)
    corpus = Corpus(as_metric(metric["metric"], None, None, y.n_columns), y, len(x))
    corpus.method = "terms"
    for k in (5, 300):
        check(merge_nearest(nearest(corpus, x, k, **OPTIONS), len(x), k), k)


ROUNDED = ("cosine", "negative_dot", "euclidean", "sqeuclidean")
POSITIVE = {
    "uniform": lambda rng, shape: rng.random(shape),
    "equal": lambda rng, shape: np.full(shape, 0.3),  # so sums reach the top of their range
    "nearly_equal": lambda rng, shape: 1 + 1e-3 * rng.random(shape),
    "heavy_tails": lambda rng, shape: rng.lognormal(0, 3, shape),
    "uneven_rows": lambda rng, shape: rng.random(shape) * rng.lognormal(0, 3, (shape[0], 1)),
    "faint_columns": lambda rng, shape: rng.random(shape) * np.geomspace(1e-5, 1, shape[1]),
    "tiny": lambda rng, shape: 1e-11 * (1 + rng.random(shape)),
}


@over_metrics(*ROUNDED)
@over("draw", POSITIVE)
@over("density", {"zipf": 0.6 / np.arange(1, 401), "rare": 0.004, "even": 0.03, "frequent": 0.2})
def test_rounded_postings(rng, each_isa, metric, draw, density):
    rows = draw(rng, (307, 400)) * (rng.random((307, 400)) < density)
    rows[1], rows[2], rows[3], rows[50::60] = rows[100], 0, rows[200:].max(axis=0), 0
    rows[4] = rows[np.linalg.norm(rows[7:], axis=1).argmax() + 7]
    rows = sparse.csr_array(rows)
    check_bounds(rows[:7], rows[7:], metric, "rounded postings", each_isa)


@over_metrics(*ROUNDED)
def test_the_ceiling_of_frequent_columns_where_it_is_reached(rng, each_isa, metric):
    """Each query has one near row, parallel to it in the frequent columns, in a panel of rows
    that have only a trace of those."""
    Y = np.zeros((2000, 400))
    Y[:, :8] = 1e-3 * rng.random((len(Y), 8))
    Y[np.arange(len(Y)), rng.integers(8, 400, len(Y))] = 1
    Y[::290, :8] = rng.random((7, 8))
    X = Y[::290] * np.where(np.arange(400) < 8, 1, 0.9)
    check_bounds(sparse.csr_array(X), sparse.csr_array(Y), metric, "rounded postings", each_isa)


@over_metrics("cosine")
@over("n_values", [1, 3, 2000])
def test_rounded_postings_of_whole_numbers(rng, each_isa, metric, n_values):
    """One-hot rows are all of one length, and their distances tie."""
    rows = np.eye(70)[rng.integers([2, 9, 70], size=(607, 3))].reshape(607, -1)
    rows = sparse.csr_array(rows * rng.integers(1, 1 + n_values, rows.shape))
    check_bounds(rows[:7], rows[7:], metric, "rounded postings", each_isa)


@over_metrics(*ROUNDED)
@over("include_self", [False, True])
def test_copies_are_passed_over_only_after_k_others(rng, metric, include_self):
    distinct = rng.random((6, 200)) * (rng.random((6, 200)) < 0.05)
    distinct[1] = distinct[0, ::-1]
    distinct[2] = np.nextafter(distinct[0], 0)
    rows = distinct[rng.choice(6, 300, p=[0.5, 0.2, 0.2, 0.07, 0.02, 0.01])]
    for k in (1, 4, 30):
        options = metric | {"k": k, "include_self": include_self}
        assert_identical(knn(sparse.csr_array(rows), **options), knn(rows, **options))


@over_metrics("chebyshev")
@over("draw", POSITIVE)
@over("signs", [(1,), (1, -1)])
def test_peaked_postings(rng, each_isa, metric, draw, signs):
    rows = draw(rng, (307, 200)) * rng.choice(signs, (307, 200))
    rows *= rng.random(rows.shape) < 0.6 / np.arange(1, 201)
    rows[1], rows[2] = rows[100], 0
    rows = sparse.csr_array(rows)
    rows.resize(307, 5000)
    check_bounds(rows[:7], rows[7:], metric, None, each_isa)


@over_metrics(*ROUNDED)
@over("n_entries", [1000, 8192])
def test_rounded_sums_of_long_rows_do_not_wrap(rng, each_isa, metric, n_entries):
    Y = 0.3 * sparse.kron(sparse.eye_array(40), np.ones((1, n_entries)), format="csr")
    X = sparse.vstack([Y[:1], sparse.csr_array((8, Y.shape[1]))], format="csr")
    for _ in each_isa():
        assert knn(X, Y[::-1], k=1, **metric).indices[0, 0] == 39


@over_metrics(*ROUNDED)
def test_rounded_postings_that_reject_nothing_give_way(rng, metric):
    """Rows differ by less than the rounding, and fill several blocks."""
    rows = np.zeros((18_300, 200), np.float32)
    rows[:, :6] = 1 + 1e-2 * rng.random((len(rows), 6))
    X, Y = rows[:300], rows[300:]
    found = knn(sparse.csr_array(X), sparse.csr_array(Y), k=3, **metric)
    assert_identical(found, knn(X, Y, k=3, **metric))
