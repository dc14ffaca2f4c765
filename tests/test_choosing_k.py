"""The CV estimators against `GridSearchCV` over scikit-learn's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, cross_val_predict

from simkern import neighbors as ours
from simkern.neighbors import KNeighborsClassifierCV, KNeighborsRegressorCV
from tests.forms import over

RNG = np.random.default_rng(1)
X = RNG.normal(size=(90, 3))
NOISY = X + 0.6 * RNG.normal(size=X.shape)
NAMES = np.array(["oak", "elm", "fir"])[NOISY.argmax(axis=1)]
ERRORS = ("mean_absolute", "mean_squared", "root_mean_squared", "median_absolute")
KS = [7, 1, 2, 20, 2]
WEIGHTS = {"uniform": "uniform", "distance": "distance", "own": lambda d: d[:, -1:] + 0.1 - d}


def assert_as_grid_search(kind, X, y, groups=None, cv=3, scoring=None, **settings):
    model = getattr(ours, f"KNeighbors{kind}CV")(KS, cv=cv, scoring=scoring, **settings)
    plain = getattr(theirs, f"KNeighbors{kind}")(**settings)
    grid = GridSearchCV(plain, {"n_neighbors": KS}, cv=cv, scoring=scoring)
    model.fit(X, y, groups), grid.fit(X, y, groups=groups)
    assert model.cv_results_.keys() == {key for key in grid.cv_results_ if "time" not in key}
    assert model.cv_results_.pop("params") == grid.cv_results_["params"]
    for key, values in model.cv_results_.items():
        assert_allclose(values, grid.cv_results_[key], atol=1e-12)
    assert model.n_neighbors_ == grid.best_params_["n_neighbors"]
    assert model.best_score_ == pytest.approx(grid.best_score_)
    assert model.score(X, y) == pytest.approx(grid.best_estimator_.score(X, y))
    assert model.kneighbors_graph().nnz == len(y) * model.n_neighbors_


@over("weights", WEIGHTS)
@over("scoring", [None, "f1_macro", "neg_log_loss"])
def test_classifier(weights, scoring):
    assert_as_grid_search("Classifier", X, NAMES, weights=weights, scoring=scoring)


@over("scoring", [None, *(f"neg_{name}_error" for name in ERRORS)])
@over("y", {"one_output": NOISY[:, 0], "three_outputs": NOISY})
@over("weights", ["uniform", "distance"])
def test_regressor(scoring, y, weights):
    assert_as_grid_search("Regressor", X, y, weights=weights, scoring=scoring)


def test_other_inputs_and_splitters():
    def on_other_rows(model, X, y):
        return model.score(X[:5], y[:5])

    assert_as_grid_search("Classifier", sparse.csr_array(X), NOISY > 0, metric="cosine")
    assert_as_grid_search("Classifier", cdist(X, X), NAMES, metric="precomputed")
    assert_as_grid_search("Regressor", X, NOISY, np.arange(90) % 4, GroupKFold(2), on_other_rows)


def test_targets_that_are_constant_in_a_fold():
    y = np.c_[np.ones(90), np.arange(90) < 30, NOISY[:, 0]]
    assert_as_grid_search("Regressor", X, y)


def test_a_class_that_a_training_fold_lacks_is_never_right():
    y = np.where(np.arange(90) < 10, "ash", NAMES)
    assert_as_grid_search("Classifier", X, y, cv=[(np.arange(30, 90), np.arange(30))])


@over("scoring", [None, "balanced_accuracy"])
def test_the_default_is_leave_one_out(scoring):
    rows, y = X[:30], NAMES[:30]
    found = KNeighborsClassifierCV([1, 6], scoring=scoring).fit(rows, y)
    score = get_scorer(scoring or "accuracy")._score_func
    expected = [
        score(y, cross_val_predict(theirs.KNeighborsClassifier(k), rows, y, cv=LeaveOneOut()))
        for k in (1, 6)
    ]
    assert_allclose(found.cv_results_["mean_test_score"], expected)


def test_left_out_predictions_are_scored_together():
    y = NOISY[:, 0]
    model = KNeighborsRegressorCV().fit(X, y)
    assert_array_equal(model.cv_results_["param_n_neighbors"], range(1, 51))
    plain = theirs.KNeighborsRegressor(model.n_neighbors_).fit(X, y)
    assert model.best_score_ == pytest.approx(r2_score(y, plain.predict(None)))


def test_a_k_above_the_fold_has_no_score():
    results = KNeighborsRegressorCV([9, 10, 11]).fit(X[:10], NOISY[:10]).cv_results_
    assert np.isnan(results["mean_test_score"]).tolist() == [False, True, True]
    assert results["rank_test_score"].tolist() == [1, 2, 2]


@over("n_neighbors", [[], [0], [1.5], "3", None, [500]])
def test_bad_candidates_are_refused(n_neighbors):
    model = KNeighborsClassifierCV(n_neighbors)
    with pytest.raises((TypeError, ValueError), match="n_neighbors"):
        model.fit(X, NAMES)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(X)
