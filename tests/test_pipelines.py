"""simkern inside scikit-learn's pipelines, searches and persistence."""

import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.base import clone
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import simkern
from simkern import neighbors as ours
from simkern._sklearn import as_n_threads
from simkern.preprocessing import MinHasher
from tests.forms import over, packed

X, Y = make_blobs(120, 5, centers=3, cluster_std=3.0, random_state=0)


def topical_texts(rng, n):
    topics = rng.integers(3, size=n)
    words = rng.zipf(1.3, (n, 40)) % 500 + 40 * topics[:, None]
    return [" ".join(f"w{word}" for word in text) for text in words], topics


@over("metric", ["euclidean", "cosine", "manhattan"])
def test_tfidf_into_a_classifier(rng, metric):
    texts, topics = topical_texts(rng, 300)
    settings = {"metric": metric, "weights": "distance"}
    pipeline = make_pipeline(TfidfVectorizer(), ours.KNeighborsClassifier(**settings))
    found = pipeline.fit(texts[:250], topics[:250]).predict_proba(texts[250:])
    rows = pipeline[0].transform(texts).toarray()  # scikit-learn misreads unsorted sparse rows
    expected = theirs.KNeighborsClassifier(**settings).fit(rows[:250], topics[:250])
    assert_allclose(found, expected.predict_proba(rows[250:]))


def test_workers_of_a_grid_search_share_the_cores():
    def threads(model, X, y):
        most = max(simkern.info()["n_threads"], as_n_threads(-1))
        return {"accuracy": model.score(X, y), "threads": most}

    grid = {"n_neighbors": [1, 5], "weights": ["uniform", "distance"]}
    search = GridSearchCV(ours.KNeighborsClassifier(), grid, scoring=threads, refit=False, n_jobs=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS", raising=False)  # which joblib would pass on
        results = search.fit(X, Y).cv_results_
    expected = GridSearchCV(theirs.KNeighborsClassifier(), grid).fit(X, Y).cv_results_
    assert_array_equal(results["mean_test_accuracy"], expected["mean_test_score"])
    assert results["mean_test_threads"].max() <= max(joblib.cpu_count() // 2, 1)


@over("form", {"dense": np.asarray, "sparse": sparse.csr_array})
def test_a_dump_holds_the_rows_once_and_is_mapped_in_place(rng, tmp_path, form):
    rows, path = rng.random((4000, 128)), tmp_path / "model"
    model = ours.KNeighborsClassifier().fit(form(rows), np.arange(4000) % 7)
    joblib.dump(model, path)
    assert path.stat().st_size < 1.6 * rows.nbytes
    tracemalloc.start()
    try:
        loaded = joblib.load(path, mmap_mode="r")
        assert tracemalloc.get_traced_memory()[0] < 0.1 * rows.nbytes
    finally:
        tracemalloc.stop()
    assert_array_equal(loaded.predict_proba(rows[:20]), model.predict_proba(rows[:20]))


def through(module, transformer, consumer, method, **parameters):
    pipeline = make_pipeline(getattr(module, transformer)(**parameters), clone(consumer))
    with threadpool_limits(1):  # on so few rows, threads only wait for each other
        return getattr(pipeline, method)(X)


def test_a_graph_into_tsne():
    tsne = TSNE(metric="precomputed", perplexity=5, init="random", max_iter=250, random_state=0)
    found, expected = (
        through(module, "KNeighborsTransformer", tsne, "fit_transform", n_neighbors=16)
        for module in (ours, theirs)
    )
    assert_allclose(found, expected, atol=1e-3)


def test_a_graph_into_isomap():
    isomap = Isomap(n_neighbors=45, metric="precomputed", eigen_solver="dense")
    found = through(ours, "KNeighborsTransformer", isomap, "fit_transform", n_neighbors=45)
    assert_allclose(found, isomap.set_params(metric="euclidean").fit_transform(X), atol=1e-9)


def test_a_graph_into_dbscan():
    dbscan = DBSCAN(4.5, metric="precomputed")
    found = through(ours, "RadiusNeighborsTransformer", dbscan, "fit_predict", radius=4.5)
    assert len(set(found)) > 2
    assert_array_equal(found, DBSCAN(4.5).fit_predict(X))


def test_a_graph_into_spectral_clustering():
    spectral = SpectralClustering(3, n_neighbors=45, affinity="nearest_neighbors", random_state=0)
    expected = spectral.fit_predict(X)
    spectral.set_params(affinity="precomputed_nearest_neighbors")
    options = {"n_neighbors": 45, "mode": "distance"}
    found = through(ours, "KNeighborsTransformer", spectral, "fit_predict", **options)
    assert adjusted_rand_score(found, expected) == 1


def test_pairwise_kernels_as_an_svc_kernel():
    own = SVC(kernel=lambda a, b: simkern.pairwise_kernels(a, b, "rbf", gamma=0.05)).fit(X, Y)
    expected = SVC(gamma=0.05).fit(X, Y).decision_function(X)
    assert_allclose(own.decision_function(X), expected, atol=1e-6)


def test_minhasher_into_hamming_neighbours(rng):
    texts, topics = topical_texts(rng, 300)
    sets = [set(text.split()) for text in texts]
    pipeline = make_pipeline(MinHasher(256), ours.KNeighborsClassifier(metric="hamming"))
    assert pipeline.fit(sets[:250], topics[:250]).score(sets[250:], topics[250:]) == 1


def test_minhasher_is_minhash_for_every_form_of_sets(rng):
    bits = rng.random((20, 30)) < 0.3
    expected, sets = simkern.minhash(bits, 16, seed=3), [set(np.flatnonzero(row)) for row in bits]
    hasher = MinHasher(16, seed=3)
    for form in (bits, sparse.coo_array(bits), packed(bits), pd.Series(sets), iter(sets)):
        assert_array_equal(hasher.fit_transform(form), expected, strict=True)
    assert list(hasher.set_output(transform="pandas").transform(sets))[-1] == "minhasher15"
    with pytest.raises(TypeError, match="nested lists"):
        hasher.transform([[1, 2], [3, 4]])
    with pytest.raises(ValueError, match="n_hashes"):
        MinHasher(0).fit(sets)
