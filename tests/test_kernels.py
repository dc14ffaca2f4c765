"""`pairwise_kernels`, against scikit-learn working in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import pairwise

from simkern import pairwise_kernels
from tests.forms import FLOATS, STORAGES, over, packed, random_rows, with_special_rows
from tests.oracle import TOLERANCE, Oracle, assert_within, result_dtype

KERNELS = {
    "linear": {"metric": "linear"},
    "cosine": {"metric": "cosine"},
    "rbf": {"metric": "rbf"},
    "rbf_gamma": {"metric": "rbf", "gamma": 0.3},
    "laplacian": {"metric": "laplacian"},
    "laplacian_gamma": {"metric": "laplacian", "gamma": 0.05},
    "poly": {"metric": "poly"},
    "poly_even": {"metric": "poly", "degree": 2, "gamma": 0.1, "coef0": -2.5},
    "poly_fractional": {"metric": "poly", "degree": 2.5, "gamma": 1e-3, "coef0": 3},
    "sigmoid": {"metric": "sigmoid"},
    "sigmoid_gamma": {"metric": "sigmoid", "gamma": 0.02, "coef0": -0.5},
}


def check_kernel(actual, X, Y, kernel):
    """The error allowed is what the error allowed in a dot product or distance grows to."""
    dtype = result_dtype(X, Y)
    X, Y = X.astype(float), (X if Y is None else Y).astype(float)
    expected = pairwise.pairwise_kernels(X, Y, **kernel)
    norms = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(Y, axis=1))
    inner = kernel.get("gamma", 1 / X.shape[1]) * norms + abs(kernel.get("coef0", 1))
    degree = kernel.get("degree", 3)
    scales = {"linear": norms, "poly": degree * inner**degree, "sigmoid": inner}
    assert actual.dtype == dtype
    scale = scales.get(kernel["metric"], np.ones_like(norms))
    assert_within(actual, expected, TOLERANCE[dtype] * scale)


@over("kernel", KERNELS)
@over("dtype", [*FLOATS, "bool"])
def test_kernels_are_those_of_scikit_learn(rng, each_isa, kernel, dtype):
    for n_columns, density in [(3, 0.7), (70, 0.7), (2100, 0.02)]:
        X, Y = with_special_rows(*(random_rows(rng, n, n_columns, dtype, density) for n in (7, 67)))
        for form in [*STORAGES.values()] + [packed] * (dtype == "bool"):
            x, y = form(X), form(Y)
            results = [
                (pairwise_kernels(x, y, **kernel), pairwise_kernels(x, **kernel))
                for _ in each_isa()
            ]
            for across, within in results:
                check_kernel(across, X, Y, kernel)
                check_kernel(within, X, None, kernel)
                assert_array_equal(within, within.T)


@over("kernel", KERNELS)
@over("dtype", FLOATS)
def test_a_y_of_a_few_rows(rng, each_isa, kernel, dtype):
    X, Y = random_rows(rng, 150, 9, dtype), random_rows(rng, 3, 9, dtype)
    for _ in each_isa():
        check_kernel(pairwise_kernels(X, Y, **kernel), X, Y, kernel)


@over("kernel", KERNELS)
def test_mixed_storage(rng, kernel):
    X, Y = random_rows(rng, 7, 30, "float32"), random_rows(rng, 9, 30)
    check_kernel(pairwise_kernels(sparse.csc_array(X), Y, **kernel), X, Y, kernel)


@over("form", STORAGES | {"packed": packed})
def test_jaccard_is_one_minus_the_distance(rng, isa, form):
    X, Y = with_special_rows(random_rows(rng, 7, 70), random_rows(rng, 9, 70))
    expected = 1 - Oracle(X, Y, "jaccard").distances
    assert_allclose(pairwise_kernels(form(X), form(Y), "jaccard"), expected, atol=1e-12)


def test_the_default_is_linear():
    assert pairwise_kernels([[1, 2]], [[3, 4], [-1, 0]]).tolist() == [[11, -1]]


@pytest.mark.parametrize(("kernel", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "l1")])
@over("dtype", FLOATS)
def test_kernels_of_distances_do_not_cancel(rng, isa, kernel, metric, dtype):
    X = (rng.normal(size=(20, 70)) + rng.choice([-3e4, 3e4], (20, 1))).astype(dtype)
    actual = pairwise_kernels(X, X.copy(), kernel)
    expected = np.exp(-Oracle(X, X, metric).distances / 70)
    assert_allclose(actual, expected, rtol=0, atol=TOLERANCE[X.dtype])
    assert (actual.diagonal() == 1).all()


@over("dtype", FLOATS)
def test_kernels_saturate(isa, dtype):
    x, Y = np.array([[1e15]], dtype), np.array([[-1e15], [1e15]], dtype)
    assert pairwise_kernels(x, Y, "rbf").tolist() == [[0, 1]]
    assert pairwise_kernels(x, Y, "laplacian").tolist() == [[0, 1]]
    assert pairwise_kernels(x, Y, "sigmoid").tolist() == [[-1, 1]]
    assert pairwise_kernels(x, Y, "poly", degree=11).tolist() == [[-np.inf, np.inf]]
    assert_allclose(pairwise_kernels(1e20 * x, 1e20 * Y, "cosine"), [[-1, 1]], rtol=1e-6)


@over("kernel", KERNELS)
def test_zero_rows_give_empty_results(kernel):
    assert pairwise_kernels(np.ones((0, 3)), np.ones((2, 3)), **kernel).shape == (0, 2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("metric", "euclidean"),
        ("gamma", np.nan),
        ("gamma", -1),
        ("gamma", "scale"),
        ("degree", -1),
        ("degree", None),
        ("coef0", np.inf),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        pairwise_kernels(np.eye(3), **{"metric": "poly", name: value})
