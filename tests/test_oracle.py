"""The oracle agrees with SciPy on everyday input, and its checks reject wrong answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from tests.forms import FORMS, over, over_metrics, random_rows
from tests.oracle import Oracle, dense


@over_metrics("euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming", "p=0.5", "p=3")
def test_weighted_metrics_agree_with_scipy(rng, metric):
    X, Y, w = random_rows(rng, 5, 9), random_rows(rng, 6, 9), np.arange(9.0)
    named = metric | {"metric": metric["metric"].replace("manhattan", "cityblock")}
    assert_allclose(Oracle(X, Y, w=w, **metric).distances, cdist(X, Y, w=w, **named), rtol=1e-14)


@over_metrics("cosine", "correlation", "jaccard")
def test_other_metrics_agree_with_scipy(rng, metric):
    X, Y = random_rows(rng, 5, 9), random_rows(rng, 6, 9)
    rows = (X != 0, Y != 0) if metric["metric"] == "jaccard" else (X, Y)
    assert_allclose(Oracle(X, Y, **metric).distances, cdist(*rows, **metric), atol=1e-14)


@over("wrong", [5 + 1e-11, np.nan, np.inf, 0.0])
def test_a_wrong_distance_is_rejected(wrong):
    oracle = Oracle([[0, 0]], [[3, 4]])
    oracle.check_matrix(np.array([[5 + 1e-12]]))
    with pytest.raises(AssertionError):
        oracle.check_matrix(np.array([[wrong]]))


@over("unit", [1, 0.1])
@over("wrong", [[3, 1, 0], [3, 0, 2], [3, 0, 4], [3, 0, 0], [0, 1, 2]])
def test_wrong_neighbors_are_rejected(unit, wrong):
    oracle = Oracle([[0]], unit * np.array([[1], [1], [1], [0], [2]]))
    oracle.check_neighbors((oracle.distances[:, [3, 0, 1]], np.array([[3, 0, 1]])), 3)
    answer = oracle.distances[0, wrong], np.array(wrong)
    with pytest.raises(AssertionError):
        oracle.check_neighbors([part[None] for part in answer], 3)
    with pytest.raises(AssertionError):
        oracle.check_radius((*answer, np.array([0, 3])), 1.5 * unit)


@over("form", FORMS)
@over("dtype", ["float32", "int8", "bool"])
def test_forms_hold_the_same_rows(rng, form, dtype):
    X = random_rows(rng, 7, 9, dtype)
    assert_array_equal(dense(form(X)), X)
