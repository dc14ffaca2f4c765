"""The estimators against scikit-learn's own, on data without tied distances."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import config_context, get_config
from sklearn import neighbors as theirs
from sklearn.exceptions import EfficiencyWarning, NotFittedError
from sklearn.utils._param_validation import InvalidParameterError

from simkern import knn
from simkern import neighbors as ours
from tests.forms import over

RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(150, 4)), RNG.normal(size=(40, 4))
CODES = RNG.integers(4, size=150)
LABELS = {
    "integers": 10 * CODES - 5,
    "strings": np.array(["oak", "elm", "fir", "a yew"])[CODES],
    "objects": np.array(["oak", "elm", "fir", "a yew"], object)[CODES],
    "bytes": (3 + 80 * CODES).astype(np.uint8),
    "booleans": CODES > 1,
    "two_outputs": np.c_[CODES, RNG.integers(2, size=150)],
}
TARGETS = {
    "floats": RNG.normal(size=150),
    "float32": RNG.random(150, np.float32),
    "integers": CODES,
    "a_column": RNG.normal(size=(150, 1)),
    "three_outputs": RNG.normal(size=(3, 150)).T,
}
WEIGHTS = {"uniform": "uniform", "none": None, "distance": "distance", "own": lambda d: 1 / (1 + d)}
SUPERVISED = [name for name in ours.__all__ if name.endswith(("Classifier", "Regressor"))]


def assert_same(found, expected, rtol=1e-9):
    assert type(found) is type(expected)
    if isinstance(found, tuple | list) or (found.dtype == object and np.ndim(found[0])):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, rtol)
    elif sparse.issparse(found):
        assert found.shape == expected.shape
        assert_array_equal(found.indptr, expected.indptr)
        assert_array_equal(found.indices, expected.indices)
        assert_same(found.data, expected.data)
    elif found.dtype.kind == "f":
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_allclose(found, expected, rtol=rtol, atol=1e-7)
    else:
        assert_array_equal(found, expected, strict=True)


def both(name, X=X, y=None, **parameters):
    return [getattr(module, name)(**parameters).fit(X, y) for module in (ours, theirs)]


def assert_agree(models, method, *arguments, rtol=1e-9, **options):
    assert_same(*(getattr(model, method)(*arguments, **options) for model in models), rtol)


@over("y", LABELS)
@over("weights", WEIGHTS)
@over("case", {"k": ("KNeighbors", {"n_neighbors": 4}), "r": ("RadiusNeighbors", {"radius": 2.5})})
def test_votes(y, weights, case):
    models = both(case[0] + "Classifier", X, y, weights=weights, **case[1])
    for queries in (QUERIES, QUERIES[:1].tolist(), X, None):
        assert_agree(models, "predict", queries)
        assert_agree(models, "predict_proba", queries)
    assert_same(models[0].classes_, models[1].classes_)
    assert models[0].outputs_2d_ == models[1].outputs_2d_


@over("y", TARGETS)
@over("weights", WEIGHTS)
@over("case", {"k": ("KNeighbors", {"n_neighbors": 9}), "r": ("RadiusNeighbors", {"radius": 2.5})})
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast:RuntimeWarning:numpy")
def test_averages(y, weights, case):
    models = both(case[0] + "Regressor", X, y, weights=weights, **case[1])
    for queries in (QUERIES, np.vstack([X, QUERIES]), None):
        assert_agree(models, "predict", queries, rtol=1e-6 if y.dtype == np.float32 else 1e-9)


@over("weights", WEIGHTS | {"signed": lambda d: np.cos(40 * d) + 0.5})
def test_many_classes_and_neighbours_on_several_threads(rng, weights):
    rows, labels = rng.normal(size=(3000, 3)), rng.permutation(3000) % 1000
    models = both("KNeighborsClassifier", rows, labels, n_neighbors=500, weights=weights, n_jobs=2)
    queries = rng.normal(size=(150, 3))
    expected = models[1].predict_proba(queries)
    assert_same(models[0].predict_proba(queries), expected)
    assert_array_equal(models[0].predict(queries), expected.argmax(axis=1))


def test_neighbours_at_zero_share_all_the_weight():
    model = ours.KNeighborsRegressor(3, weights="distance").fit([[0], [0], [1]], [2, 4, 100])
    assert model.predict([[0]]).tolist() == [3]


@over("name", SUPERVISED)
def test_a_negative_zero_is_a_zero(name):
    distances = -np.log(np.exp(-cdist(X, X)))
    models = both(name, distances, CODES, metric="precomputed", weights="distance")
    assert_array_equal(models[0].predict(distances), CODES)
    if "Classifier" in name:
        assert_agree(models, "predict_proba", distances)


def test_a_zero_after_a_negative_distance_takes_all_the_weight():
    model = ours.KNeighborsRegressor(3, weights="distance", metric=lambda a, b: b[0] - a[0])
    assert model.fit([[-1e-16], [0], [1]], [2, 4, 100]).predict([[0]]).tolist() == [4]


def scaled_difference(a, b, scale):
    return scale * abs(a - b).sum()


METRICS = {
    **{name: {"metric": name} for name in ("l1", "l2", "chebyshev", "cosine", "correlation")},
    **{name: {"metric": name} for name in ("sqeuclidean", "canberra", "infinity", "nan_euclidean")},
    **{f"p={p}": {"p": p} for p in (1, 2, 3, np.inf)},
    "p_in_params": {"p": None, "metric_params": {"p": 1.5}},
    "weighted": {"metric_params": {"w": [1, 2, 0.5, 3]}},
    "weighted_cosine": {"metric": "correlation", "metric_params": {"w": np.arange(1.0, 5)}},
    "seuclidean": {"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}},
    "mahalanobis": {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(np.cov(X.T))}},
    "callable": {"metric": scaled_difference, "metric_params": {"scale": 2}},
    "pyfunc": {"metric": "pyfunc", "metric_params": {"func": scaled_difference, "scale": 2}},
}


@over("metric", METRICS)
def test_metrics(metric):
    models = both("NearestNeighbors", X[:50], **metric)
    models[0] = pickle.loads(pickle.dumps(models[0]))
    radius = 1.001 * models[1].kneighbors(QUERIES)[0].mean()
    for queries in (QUERIES, None):
        assert_agree(models, "kneighbors", queries, 3)
        assert_agree(models, "radius_neighbors", queries, radius, sort_results=True)
    for name in ("effective_metric_", "effective_metric_params_", "n_samples_fit_"):
        np.testing.assert_equal(*(getattr(model, name) for model in models))


@over("metric", ["jaccard", "tanimoto", "hamming", "haversine", "negative_dot", "correlation"])
@over("form", {"dense": np.asarray, "sparse": sparse.coo_matrix})
@over("algorithm", ["auto", "kd_tree"])
def test_simkern_metrics_serve_every_storage_and_algorithm(metric, form, algorithm):
    rows, y = form(X[:, :2].round()), LABELS["strings"]
    model = ours.KNeighborsClassifier(1, metric=metric, algorithm=algorithm).fit(rows, y)
    assert_array_equal(model.predict(rows), y[knn(rows, rows, k=1, metric=metric).indices[:, 0]])


def test_a_dot_product_may_have_a_negative_radius():
    model = ours.NearestNeighbors(radius=-2, metric="negative_dot").fit([[1], [2], [3]])
    assert model.radius_neighbors([[1]], return_distance=False)[0].tolist() == [2, 1]


@over("form", {"dense": np.asarray, "sparse": sparse.csr_array})
@over("name", SUPERVISED)
def test_precomputed_distances(form, name):
    train, test = cdist(X, X) + 0.1, cdist(QUERIES, X)
    if form is not np.asarray:
        train, test = (
            theirs.sort_graph_by_row_values(form(d), warn_when_not_sorted=False)
            for d in (train - 0.09 * np.eye(150), test)
        )
    models = both(name, train, 1.0 * CODES, metric="precomputed", weights="distance")
    for model in models:
        model.radius = 3
    assert_agree(models, "predict", test)
    assert_agree(models, "predict", None)


def test_an_unsorted_graph_warns():
    with pytest.warns(EfficiencyWarning):
        ours.NearestNeighbors(metric="precomputed").fit(sparse.csr_array(cdist(X, X)))


@over("metric", ["precomputed", "manhattan", lambda a, b: abs(a - b).sum()])
def test_ties_follow_the_order_of_training(rng, metric):
    rows = rng.integers(2, size=(70, 2)).astype(float)
    given = cdist(rows, rows, "cityblock") if metric == "precomputed" else rows
    model = ours.NearestNeighbors(n_neighbors=3, metric=metric).fit(given)
    assert_array_equal(model.kneighbors(given), knn(rows, rows, k=3, metric="l1"))
    assert_array_equal(model.kneighbors(), knn(rows, k=3, metric="l1"))
    (found,) = model.radius_neighbors(given[:1], 1, return_distance=False)
    assert_array_equal(found, knn(rows[:1], rows, k=len(found), metric="l1").indices[0])


@over("mode", ["connectivity", "distance"])
@over("include_self", [False, True, "auto"])
def test_graphs(mode, include_self):
    options = {"mode": mode, "include_self": include_self, "p": 1}
    assert_agree((ours, theirs), "kneighbors_graph", X, 4, **options)
    found, expected = (m.radius_neighbors_graph(X, 2, **options) for m in (ours, theirs))
    assert_same(found.sorted_indices(), expected.sorted_indices())
    assert_same(ours.radius_neighbors_graph(ours.NearestNeighbors(p=1).fit(X), 2, **options), found)


@over("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
@over("mode", ["connectivity", "distance"])
def test_transformers(name, mode):
    models = both(name, mode=mode)
    graphs = [model.fit_transform(X) for model in models]
    assert_same(*(graph if mode == "distance" else graph.sorted_indices() for graph in graphs))
    assert_agree(models, "get_feature_names_out")
    if "sparse_interface" in get_config():
        with config_context(sparse_interface="sparray"):
            assert type(models[0].transform(X)) is sparse.csr_array


def test_graphs_keep_their_zeros():
    rows = [[0], [0], [5]]
    graph = ours.kneighbors_graph(rows, 1, mode="distance")
    assert (graph.indices.tolist(), graph.data.tolist()) == ([1, 0, 0], [0, 0, 5])
    assert ours.radius_neighbors_graph(rows, 1, mode="distance").data.tolist() == [0, 0]


@over("radii", {"each": np.linspace(0, 2, 40), "one": [1.0], "0-d": np.array(1.0)})
def test_an_array_as_the_radius(radii):
    assert_agree(both("NearestNeighbors"), "radius_neighbors", QUERIES, radii, sort_results=True)


def test_fitting_on_an_estimator_or_a_tree():
    models = both("NearestNeighbors")
    for source in (*models, theirs.KDTree(X)):
        refitted = [module.NearestNeighbors().fit(source) for module in (ours, theirs)]
        assert_agree(refitted, "kneighbors", QUERIES)
    assert_agree([model.fit(model) for model in models], "kneighbors", QUERIES)


@pytest.mark.parametrize(
    ("y", "label"),
    [("integers", 5), ("integers", 99), ("strings", "most_frequent"), ("two_outputs", [0, 7])],
)
@over("weights", ["uniform", "distance"])
def test_outliers(y, label, weights):
    options = {"radius": 0.6, "outlier_label": label, "weights": weights}
    models = both("RadiusNeighborsClassifier", X, LABELS[y], **options)
    assert models[0].outlier_label_ == models[1].outlier_label_
    for method in ("predict", "predict_proba"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert_agree(models, method, QUERIES)
        messages = [str(warning.message).split(" training")[0] for warning in caught]
        assert messages[: len(messages) // 2] == messages[len(messages) // 2 :]


def test_a_regressor_without_neighbours_gives_nan_for_integer_targets_too():
    model = ours.RadiusNeighborsRegressor().fit([[0], [1]], [1, 2])
    with pytest.warns(UserWarning, match="no neighbors within specified radius"):
        assert_array_equal(model.predict([[0], [9]]), [1.5, np.nan])


def fitted(module, name="KNeighborsClassifier", rows=X, y=CODES, **parameters):
    return getattr(module, name)(**parameters).fit(rows, y)


RADIUS = "RadiusNeighborsClassifier"
COMPLAINTS = {
    "is not fitted": (NotFittedError, lambda m: m.KNeighborsRegressor().predict(X)),
    "'n_neighbors' parameter": (ValueError, lambda m: fitted(m, n_neighbors=0)),
    "'metric' parameter": (ValueError, lambda m: fitted(m, metric="taxi")),
    "'algorithm' parameter": (ValueError, lambda m: fitted(m, algorithm="fast")),
    "n_jobs == 0": (ValueError, lambda m: fitted(m, n_jobs=0).predict(X)),
    "Input X contains NaN": (ValueError, lambda m: fitted(m).predict(X * np.nan)),
    "Input X contains inf": (ValueError, lambda m: fitted(m, rows=X + np.inf)),
    "X has 2 features": (ValueError, lambda m: fitted(m).predict(X[:, :2])),
    "0 sample": (ValueError, lambda m: fitted(m).predict(X[:0])),
    "Unknown label type": (ValueError, lambda m: fitted(m, y=X[:, 0])),
    "Expected n_neighbors > 0": (ValueError, lambda m: fitted(m).kneighbors(X, 0)),
    "enter integer value": (TypeError, lambda m: fitted(m).kneighbors(X, 1.5)),
    "<= n_samples_fit, but n_neighbors = 151": (ValueError, lambda m: fitted(m).kneighbors(X, 151)),
    "n_neighbors < n_samples_fit": (ValueError, lambda m: fitted(m).kneighbors(None, 150)),
    "zero weights": (ValueError, lambda m: fitted(m, weights=lambda d: 0 * d).predict(X)),
    "must be square": (ValueError, lambda m: fitted(m, rows=abs(X), metric="precomputed")),
    "Unsupported mode": (ValueError, lambda m: fitted(m, RADIUS).radius_neighbors_graph(mode="")),
    "No neighbors found": (ValueError, lambda m: fitted(m, RADIUS).predict(X + 9)),
    "Got 1 for p": (ValueError, lambda m: m.kneighbors_graph(fitted(m), 2, p=1)),
    "include_self": (InvalidParameterError, lambda m: m.kneighbors_graph(X, 2, include_self=1)),
    "'mode' parameter": (InvalidParameterError, lambda m: m.radius_neighbors_graph(X, 1, mode="")),
    "column-vector y": (UserWarning, lambda m: fitted(m, y=CODES[:, None])),
    "p is found in metric_params": (SyntaxWarning, lambda m: fitted(m, metric_params={"p": 3})),
    "0 < p < 1": (UserWarning, lambda m: fitted(m, p=0.5)),
}  # fmt: skip


@over("words", list(COMPLAINTS))
def test_errors_and_warnings(words):
    kind, call = COMPLAINTS[words]
    for module in (theirs, ours):
        with pytest.raises(kind, match=words):  # warnings are errors here
            call(module)


@over("radius", {"shared": -1e-9, "all": np.full(150, -1.0), "some": np.resize([-1, 1e-9], 150)})
def test_nothing_is_within_a_negative_radius(radius):
    assert_same(*(model.radius_neighbors(X, radius) for model in both("NearestNeighbors")))


@over("metric", ["dice", "russellrao"])
def test_boolean_metrics_take_floats_without_a_warning(metric):
    rows = np.maximum(X, 0) + np.array([1, 0, 0, 0])
    models = both("NearestNeighbors", rows, metric=metric, radius=0.3)
    assert_same(*(model.kneighbors(rows)[0] for model in models))
    assert_same(*(model.radius_neighbors_graph().sorted_indices().toarray() for model in models))
    with pytest.raises(ValueError, match="NaN"):
        models[0].kneighbors(rows * np.nan)


def test_settings_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match="negative_dot"):
        fitted(ours, metric="negative_dot", weights="distance")
    with pytest.raises(ValueError, match="metric_params has"):
        fitted(ours, metric="tanimoto", metric_params={"V": 1})
    with pytest.raises(ValueError, match="weights must return"):
        fitted(ours, weights=lambda d: d[:, :2]).predict(X)
