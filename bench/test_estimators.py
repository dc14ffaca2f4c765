"""The estimators against scikit-learn's, with the same parameters and every core for both."""

import numpy as np
import pytest

import simkern
from bench import data
from bench.harness import OURS, THREADS, Case, Contestant, races

KS = list(range(1, 31))
N_CALLS = 200  # of one row each


def labelled(rows, n_test, n_classes=10, labels=None):
    """Test rows, then training rows. Unless given, a label is the row's nearest of a few others."""
    if labels is None:
        labels = simkern.knn(rows, rows[-n_classes:], k=1).indices[:, 0]
    return {"X": rows[:n_test], "Y": rows[n_test:], "y": labels[n_test:]}


def fashion(dtype, n_rows=70_000, n_test=10_000):
    labels = None
    if data.FOLDER:
        with np.load(data.FOLDER / "fashion-mnist/fashion-mnist.npz") as file:
            labels = np.concatenate([file["test_labels"], file["train_labels"]])[:n_rows]
    return labelled(data.fashion_mnist()[:n_rows].astype(dtype), n_test, labels=labels)


def gaussian(n_rows, width, n_test, n_classes=10):
    return labelled(data.gaussian(n_rows, width).astype(np.float64), n_test, n_classes)


def clustered(n_rows, width, n_test):
    """Forty overlapping classes with heavy tails, in float32."""
    rng = np.random.default_rng(width)
    labels = rng.integers(40, size=n_rows)
    rows = rng.normal(size=(40, width))[labels] + rng.laplace(size=(n_rows, width))
    return labelled(rows.astype(np.float32), n_test, labels=labels)


def reuters():
    return labelled(data.tfidf("reuters").astype(np.float64), 4000)


def bundled(name):
    rows, labels = getattr(pytest.importorskip("sklearn.datasets"), name)(return_X_y=True)
    return {"X": rows[:N_CALLS] + 0.01, "Y": rows, "y": labels}


def fit_case(table, floor, goal, name, load, estimator="KNeighborsClassifier", **settings):
    return Case(table, name, load, floor, goal, estimator=estimator, settings=settings)


WIDE = ("Fit and predict, 50 or more columns", 8, 20)
TFIDF = ("Fit and predict, TF-IDF", 8, 20)
NARROW = ("Fit and predict, 2 to 10 columns", 3, 6)
ONE_ROW = ("Predict one row at a time", 3, 10)
CHOOSING = ("Choose among 30 values of k, 5 folds", 50, 200)

FIT_CASES = [
    fit_case(*WIDE, "Fashion-MNIST float32, 10,000 in 60,000", lambda: fashion("float32")),
    fit_case(*WIDE, "Fashion-MNIST uint8, 10,000 in 60,000", lambda: fashion("uint8")),
    fit_case(*WIDE, "GloVe, 5,000 in 195,000", lambda: labelled(data.glove(), 5000)),
    fit_case(*WIDE, "Gaussian 128 float64, 5,000 in 50,000", lambda: gaussian(55_000, 128, 5000)),
    fit_case(*WIDE, "clusters 60, 4,000 in 20,000", lambda: clustered(24_000, 60, 4000)),
    fit_case(*WIDE, "clusters 100, 4,000 in 80,000", lambda: clustered(84_000, 100, 4000)),
    fit_case(*WIDE, "clusters 300, 2,000 in 10,000", lambda: clustered(12_000, 300, 2000)),
    fit_case(*WIDE, "GloVe, k = 500, 1,000 classes, 2,000 in 198,000",
             lambda: labelled(data.glove(), 2000, 1000), n_neighbors=500, weights="distance"),
    fit_case(*TFIDF, "Reuters, Euclidean, 4,000 in 15,000", reuters),
    fit_case(*TFIDF, "Reuters, cosine, 4,000 in 15,000", reuters, metric="cosine"),
    fit_case(*NARROW, "cities, 50,000 in 121,000", lambda: labelled(data.cities(), 50_000)),
    fit_case(*NARROW, "cities, regression, 50,000 in 121,000",
             lambda: labelled(data.cities(), 50_000), "KNeighborsRegressor"),
    fit_case(*NARROW, "cities, k = 500, 1,000 classes, 10,000 in 161,000",
             lambda: labelled(data.cities(), 10_000, 1000), n_neighbors=500),
    fit_case(*NARROW, "Gaussian 5, 20,000 in 100,000", lambda: gaussian(120_000, 5, 20_000)),
    fit_case(*NARROW, "Gaussian 10, 5,000 in 50,000", lambda: gaussian(55_000, 10, 5000)),
]  # fmt: skip
ONE_ROW_CASES = [
    fit_case(*ONE_ROW, "iris, 150 calls", lambda: bundled("load_iris")),
    fit_case(*ONE_ROW, "digits, 200 calls", lambda: bundled("load_digits")),
    fit_case(*ONE_ROW, "diabetes, regression, 200 calls", lambda: bundled("load_diabetes"),
             "KNeighborsRegressor"),
]  # fmt: skip
CHOOSING_CASES = [
    fit_case(*CHOOSING, "digits", lambda: bundled("load_digits")),
    fit_case(*CHOOSING, "diabetes, regression", lambda: bundled("load_diabetes"),
             "KNeighborsRegressor"),
    fit_case(*CHOOSING, "Fashion-MNIST float32, 5,000", lambda: fashion("float32", 5000, 0)),
    fit_case(*CHOOSING, "cities, 20,000", lambda: labelled(data.cities()[:20_000], 0)),
]  # fmt: skip


def fit(library, job, **options):
    return getattr(library, job.estimator)(**job.settings, **options).fit(job.Y, job.y)


def predict_each(library, prepared):
    model, rows = prepared
    return np.concatenate([model.predict(row) for row in rows])


def one_row_contestant(name, library):
    return Contestant(
        name, library, predict_each, prepare=lambda lib, job: (fit(lib, job), job.X[:, None])
    )


def choose(library, job):
    return getattr(library, f"{job.estimator}CV")(KS, cv=5).fit(job.Y, job.y)


def grid_search(library, job):
    model = getattr(pytest.importorskip("sklearn.neighbors"), job.estimator)()
    return library.GridSearchCV(model, {"n_neighbors": KS}, cv=5, n_jobs=THREADS).fit(job.Y, job.y)


def check_predictions(job, predicted):
    """Against a sample of scikit-learn's predictions, which may break ties another way."""
    model = fit(pytest.importorskip("sklearn.neighbors"), job, algorithm="brute")
    expected = model.predict(job.X[:200])
    share = np.isclose(predicted[:200], expected, equal_nan=True).mean()
    return None if share >= 0.98 else f"{share:.0%} agree with brute force"


def check_scores(job, search):
    model = getattr(pytest.importorskip("sklearn.neighbors"), job.estimator)(KS[6])
    scores = pytest.importorskip("sklearn.model_selection").cross_val_score(model, job.Y, job.y)
    error = abs(search.cv_results_["mean_test_score"][6] - scores.mean())
    return None if error < 0.002 else f"a score is off by {error:.3f}"


@races(
    FIT_CASES,
    [
        Contestant(OURS, "simkern.neighbors", lambda lib, job: fit(lib, job).predict(job.X)),
        Contestant(
            "scikit-learn",
            "sklearn.neighbors",
            lambda lib, job: fit(lib, job, n_jobs=THREADS).predict(job.X),
        ),
    ],
)
def test_fit_and_predict(race, case, contestant):
    race(case, contestant, check_predictions)


@races(
    ONE_ROW_CASES,
    [
        one_row_contestant(OURS, "simkern.neighbors"),
        one_row_contestant("scikit-learn", "sklearn.neighbors"),
    ],
)
def test_one_row(race, case, contestant):
    race(case, contestant, check_predictions)


@races(
    CHOOSING_CASES,
    [
        Contestant(OURS, "simkern.neighbors", choose),
        Contestant("GridSearchCV", "sklearn.model_selection", grid_search),
    ],
)
def test_choosing_k(race, case, contestant):
    race(case, contestant, check_scores)
