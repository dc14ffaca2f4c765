"""Inputs on which the obvious formulas cancel, overflow, vanish or wrap."""

import math

import numpy as np
import pytest
from scipy import sparse

from simkern import knn, paired_distances, pairwise_distances, pdist, radius_neighbors
from tests.datasets import HOSTILE, hostile
from tests.forms import (
    FLOATS,
    INTEGERS,
    METRICS,
    P_NORMS,
    STORAGES,
    WEIGHTED,
    over,
    over_metrics,
    random_rows,
    widened,
)
from tests.oracle import TOLERANCE, Oracle, assert_within, result_dtype
from tests.sinks import check_matrices, check_searches

BOTH = [(storage, storage) for storage in STORAGES.values()]


@pytest.fixture(params=[check_matrices, check_searches], ids=["matrices", "searches"])
def check(request, each_isa):
    """Checks X against Y, dense and sparse, on every instruction set."""
    return lambda X, Y, options: request.param(X, Y, options, each_isa, BOTH)


# Each gives the distance between two single rows.
ROUTES = {
    "pairwise": lambda x, y, **options: pairwise_distances(x, y, **options)[0, 0],
    "paired": lambda x, y, **options: paired_distances(x, y, **options)[0],
    "pdist": lambda x, y, **options: pdist(_stack(x, y), **options)[0],
    "knn": lambda x, y, **options: knn(x, y, k=1, **options).distances[0, 0],
    "radius": lambda x, y, **options: radius_neighbors(x, y, radius=1e99, **options).distances[0],
}
KNOWN = {
    "tiny_norms": ("float32", [1e-25, 0], [2e-25, 0], {"metric": "cosine"}, 0),
    "high_power": ("float64", [0, 0], [30, 40], {"metric": "minkowski", "p": 300}, 40),
    "high_power_small": ("f4", [0, 0], [3e-3, 4e-3], {"metric": "minkowski", "p": 300}, 4e-3),
    "low_power": ("float64", [0, 0], [1, 1], {"metric": "minkowski", "p": 0.5}, 4),
    "zero_power": ("float64", [0, 0, 1], [5, -7, 1], {"metric": "minkowski", "p": 0}, 2),
    "long_sum": ("float32", [0.1] * 70_000, [0] * 70_000, {"metric": "manhattan"}, 7000),
    "wrap": ("uint8", [3], [5], {"metric": "manhattan"}, 2),
    "long_wrap": ("uint8", [255] * 70_000, [0] * 70_000, {"metric": "sqeuclidean"}, 4_551_750_000),
    "weights": ("float64", [1, 2, 9], [0, 0, 0], {"metric": "chebyshev", "w": [10, 1, 0]}, 2),
    "same_sets": ("float64", [2, 5, 0], [3, 5, 0], {"metric": "jaccard"}, 0),
    "empty_sets": ("float64", [0, 0], [0, 0], {"metric": "jaccard"}, 0),
    "negative_zero": ("float32", [-0.0, 1], [0, 1], {"metric": "hamming"}, 0),
    "zero_rows": ("float64", [0, 0], [0, 0], {"metric": "cosine"}, 1),
    "constant_row": ("float32", [0.1] * 3, [1, 2, 4], {"metric": "correlation"}, 1),
    "close_integers": ("int64", [2**60, 7], [2**60 + 1, 7], {"metric": "hamming"}, 0.5),
}


def _stack(x, y):
    return sparse.vstack([x, y]) if sparse.issparse(x) else np.vstack([x, y])


@over("case", KNOWN)
@over("route", ROUTES)
def test_known_values(each_isa, case, route):
    dtype, x, y, options, expected = case
    tolerance = TOLERANCE[result_dtype(np.empty(0, dtype))]
    for storage in STORAGES.values():
        rows = [storage(np.array([row], dtype)) for row in (x, y)]
        for _ in each_isa():
            assert route(*rows, **options) == pytest.approx(expected, rel=tolerance, abs=0)


@over("route", ROUTES)
def test_untidy_csr(route):
    def row(values, columns):
        return sparse.csr_array((values, columns, [0, len(values)]), shape=(1, 2))

    assert route(row([4.0, 3.0], [1, 0]), row([3.0, 4.0], [0, 1]), metric="manhattan") == 0
    assert route(row([1.0, 2.0], [0, 0]), row([0.0], [1])) == 3
    assert route(row([1.0, 0.0], [0, 1]), row([1.0], [0]), metric="jaccard") == 0
    assert route(row([1.0, 2.0, -2.0], [0, 1, 1]), row([1.0], [0]), metric="jaccard") == 0
    assert route(row(np.uint8([200, 200]), [0, 0]), row(np.uint8([0]), [1])) == 400


@over("name", list(HOSTILE))
@over("dtype", FLOATS)
def test_hostile_data(rng, each_isa, name, dtype):
    for n_columns in (4, 70):
        X, Y = hostile(name, rng, 9, 110, n_columns, dtype)
        for metric in METRICS.values():
            check_matrices(X, Y, metric, each_isa)


@over("name", list(HOSTILE))
@over("dtype", FLOATS)
def test_hostile_data_in_wide_sparse_rows(rng, name, dtype):
    X, Y = (np.pad(rows, ((0, 0), (0, 700))) for rows in hostile(name, rng, 5, 15, 9, dtype))
    for metric in METRICS.values():
        check_matrices(X, Y, metric, forms=BOTH[1:])
        check_searches(X, Y, metric, forms=BOTH)


@over_metrics()
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 3e4), ("float64", 1e9), ("int32", 2e9)])
def test_small_gaps_far_from_the_origin(rng, check, metric, dtype, offset):
    for n_columns in (1, 70):
        X, Y = (rng.integers(0, 3, (n, n_columns)) + offset for n in (9, 30))
        Y[::2] *= -1  # no one centre helps
        check(X.astype(dtype), Y.astype(dtype), metric)


@over_metrics()
@over("dtype", FLOATS)
def test_rows_at_every_degree_of_closeness(rng, check, metric, dtype):
    X = rng.normal(size=(20, 70)).astype(dtype)
    gaps = np.geomspace(np.finfo(dtype).eps / 10, 1, 20)[:, None] * rng.normal(size=X.shape)
    check(X, (X + gaps).astype(dtype), metric)


@over_metrics()
def test_a_copy_is_at_exactly_zero(rng, check, metric):
    X = np.float32([(100.1 + i, 7.3) for i in range(30)])
    for rows in (X, np.tile(X, 25)):
        check(rows, rows.copy(), metric)


@over_metrics()
@over("dtype", FLOATS)
def test_magnitudes_near_the_ends_of_the_range(rng, check, metric, dtype):
    limits = np.finfo(dtype)
    small, large = float(limits.tiny), float(limits.max)
    for scale in (small / 1024, small, small**0.5 / 8, small**0.4, large**0.4, large / 1e5):
        for n_columns in (3, 70):
            X, Y = (scale * random_rows(rng, n, n_columns) for n in (5, 9))
            check(X.astype(dtype), Y.astype(dtype), metric)


@over_metrics()
@over("dtype", FLOATS)
def test_huge_and_tiny_rows_side_by_side(rng, check, metric, dtype):
    scales = float(np.finfo(dtype).max) ** np.array([-0.9, -0.5, 0, 0.45, 0.9]).repeat(2)[:, None]
    for n_columns in (3, 70):
        check(*((scales * random_rows(rng, 10, n_columns)).astype(dtype) for _ in "XY"), metric)


@over_metrics(*P_NORMS)
@over("dtype", FLOATS)
def test_tiny_gaps_beside_a_huge_shared_value(rng, check, metric, dtype):
    large = float(np.finfo(dtype).max) ** 0.9
    for n_columns in (3, 70):
        X, Y = (random_rows(rng, n, n_columns) / large**0.45 for n in (5, 9))
        X[:, 0] = Y[:, 0] = large
        check(X.astype(dtype), Y.astype(dtype), metric)


@over_metrics("euclidean", "manhattan", "chebyshev", "cosine", "correlation", "p=3")
@over("dtype", ["float16", *FLOATS])
def test_the_largest_values(each_isa, metric, dtype):
    X = np.array([[1, 1, 0.5], [1, 0.5, 0.5], [-1, -1, 1], [0, 0, 0]], dtype) * np.finfo(dtype).max
    check_matrices(X, X[::-1], metric, each_isa)
    check_searches(X[:2], X[:2], metric, each_isa, k=2)


@over_metrics(*WEIGHTED)
@over("weight", [1e-60, 1e-30, 1e30, 1e60])
def test_weights_of_any_magnitude(rng, check, metric, weight):
    for n_columns in (3, 70):
        X, Y = (random_rows(rng, n, n_columns, "float32") for n in (5, 9))
        check(X, Y, metric | {"w": weight * rng.random(n_columns)})


@over_metrics(*WEIGHTED)
@over("dtype", FLOATS)
def test_weights_do_not_round_away_small_gaps(rng, check, metric, dtype):
    X, Y = (rng.integers(0, 3, (n, 70)) + 0.01 / np.finfo(dtype).eps for n in (5, 9))
    check(X.astype(dtype), Y.astype(dtype), metric | {"w": rng.random(70)})


@over_metrics(*WEIGHTED)
@over("dtype", FLOATS)
def test_a_column_without_weight_has_no_effect(rng, check, metric, dtype):
    X, Y = (random_rows(rng, n, 4, dtype) for n in (5, 9))
    X[:, 0], Y[:, 0] = np.finfo(dtype).max, np.finfo(dtype).min
    check(X, Y, metric | {"w": [0, 1, 2, 3]})


@over_metrics("euclidean", "manhattan", "cosine", "correlation", "negative_dot", "p=3")
@over("dtype", FLOATS)
def test_long_sums_of_equal_terms(check, metric, dtype):
    X = np.array([[0.1], [0.7]], dtype).repeat(70_000, axis=1)
    Y = np.zeros_like(X)
    Y[1, 1::2], X[1, ::3] = 0.3, 0.2
    check(X, Y, metric)


@over("name", ["sqeuclidean", "cosine", "correlation", "negative_dot"])
@over("n_columns", [1 << 14, 1 << 16, 1 << 17, 1 << 18])
def test_long_sums_whose_every_rounding_falls_one_way(each_isa, name, n_columns):
    """Around the widest rows that need no compensation. The oracle's own sums would fail here."""
    X = np.full((2, n_columns), 0.999 * 2.0**-26.5)
    X[:, :16], X[1, 16:] = [1, -1] * 8, 1.002 * X[1, 16:]
    Y = np.vstack([X, -X, 0.5 * X])

    def distance(x, y):
        if name == "sqeuclidean":
            return math.fsum((x - y) ** 2)
        if name == "negative_dot":
            return -math.fsum(x * y)
        if name == "correlation":
            x, y = x - x.mean(), y - y.mean()
        return 1 - math.fsum(x * y) / math.sqrt(math.fsum(x * x) * math.fsum(y * y))

    expected = np.array([[distance(x, y) for y in Y] for x in X])
    error = 1e-12 * (np.ones_like(expected) if name.startswith("co") else np.abs(expected))
    for _ in each_isa():
        for form in (np.asarray, sparse.csr_array):
            assert_within(pairwise_distances(form(X), form(Y), name), expected, error)
        distances, positions = knn(X, Y, k=len(Y), metric=name)
        assert_within(distances, *(np.take_along_axis(a, positions, 1) for a in (expected, error)))


@over("case", {"cosine": ("cosine", 1 << 16, 1e120), "correlation": ("correlation", 1 << 14, 1)})
def test_copies_are_at_zero_though_their_lengths_round_one_way(rng, each_isa, case):
    name, n_columns, scale = case
    X = np.tile([1, -1], n_columns // 2) * rng.uniform(1.06e-8, 1.1e-8, (13, 1))
    X[:, :16] = [1, -1] * 8
    for _ in each_isa():
        assert not pairwise_distances(X * scale, X * scale, name).diagonal().any()


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot")
@over("dtype", ["float16", "float32", "float64"])
@over("layout", {"Fortran": np.asfortranarray, "strided": lambda X: X.repeat(2, axis=1)[::-1, ::2]})
def test_pairs_of_floats_in_any_layout(rng, each_isa, metric, dtype, layout):
    X, Y = (layout(rng.normal(size=(150, 530)).astype(dtype)) for _ in "XY")
    X[7], X[140] = Y[7], 0
    oracle = Oracle(X, Y, **metric)
    for _ in each_isa():
        oracle.check_paired(paired_distances(X, Y, **metric))
    Y[149, 52] = np.inf
    with pytest.raises(ValueError, match="Y contains infinity in row 149"):
        paired_distances(X, Y, **metric)


@over_metrics("cosine")
@over("dtype", FLOATS)
def test_cosines_of_rows_far_outside_the_range_of_the_others(rng, check, metric, dtype):
    """The tile multiplies such a Y as it is, and divides by the lengths afterwards."""
    X, Y = rng.normal(size=(9, 70)), rng.normal(size=(70, 70))
    scales = np.finfo(dtype).max ** np.array([[-1], [-0.6], [-0.37], [0.37], [0.6], [0.95]])
    X[:6], Y[:3], X[6], Y[6] = X[:6] * scales, Y[:3] * scales[:3], 0, 0
    check(X.astype(dtype), Y.astype(dtype), metric)


@over_metrics()
@over("dtype", INTEGERS)
def test_integers_at_their_limits(rng, check, metric, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = np.array([low, low + 1, 0, high - 1, high], dtype)
    check(rng.choice(values, (4, 9)), rng.choice(values, (6, 9)), metric)


@over_metrics()
@over("dtype", ["int64", "uint64"])
def test_integers_that_float64_cannot_tell_apart(rng, check, metric, dtype):
    for n_columns in (3, 50):
        check(*(rng.integers(2**60, 2**60 + 3, (n, n_columns), dtype) for n in (4, 6)), metric)


@over_metrics("hamming", "p=0", "manhattan", "euclidean")
def test_equal_bits_of_different_types_are_different_numbers(check, metric):
    signed = np.int64([[-1, 2**62 + 1], [5, 2**62]])
    check(signed, signed.view(np.uint64), metric)
    check(np.int32([[2**24 + 1, -1]]), np.float32([[2**24, -1]]), metric)
    check(np.int64([[2**53 + 1, -1]]), np.float64([[2**53, -1]]), metric)


@over("dtype", FLOATS)
def test_haversine_at_the_poles_the_date_line_and_short_range(check, dtype):
    pole = np.pi / 2 - 1e-6
    X = np.array([[0, 0], [0, np.pi], [pole, 1], [-pole, 2], [0.9, 3.14159], [0.9, -3.14159]])
    X = np.vstack([X, [0.7, 2] + np.geomspace(1e-12, 1e-3, 10)[:, None]]).astype(dtype)
    check(X, X[::-1], {"metric": "haversine"})


@over_metrics(*(name for name in METRICS if name not in ("hamming", "correlation")))
@over("n_columns", [2**31 + 5, 10**12, 2**63 - 1])
def test_cost_does_not_follow_the_width(rng, metric, n_columns):
    X, Y = random_rows(rng, 6, 5), random_rows(rng, 6, 5)
    x, y, oracle = widened(X, n_columns), widened(Y, n_columns), Oracle(X, Y, **metric)
    oracle.check_matrix(pairwise_distances(x, y, **metric))
    oracle.check_paired(paired_distances(x, y, **metric))
    oracle.check_neighbors(knn(x, y, k=3, **metric), 3)
    oracle.check_radius(radius_neighbors(x, y, radius=1.25, **metric), 1.25)
    Oracle(X, **metric).check_condensed(pdist(x, **metric))


@over("route", ROUTES)
def test_metrics_that_count_every_column_of_very_wide_rows(route):
    x, y = widened([[1.0, 1.0, 0.0]], 10**12), widened([[0.0, 1.0, 1.0]], 10**12)
    assert route(x, y, metric="hamming") == pytest.approx(2e-12, rel=1e-12, abs=0)
    # The covariance is 1 - 4 / n and each variance 2 - 4 / n.
    assert route(x, y, metric="correlation") == pytest.approx(1 / (2 - 4e-12), abs=1e-12)
