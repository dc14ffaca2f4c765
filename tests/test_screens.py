"""Each screen's bounds, tested where they are tightest, on every instruction set.

A lower bound is sound if the pair is found within a radius of exactly its distance. An upper bound
is sound if no k gives an answer other than the start of the full ranking, which no bound decides.
"""

import numpy as np
from scipy import sparse

from simkern import knn, paired_distances, radius_neighbors
from simkern._engine.corpus import Corpus
from simkern._engine.search import nearest, within
from simkern._metrics import as_metric
from simkern._neighbor_lists import merge_nearest, merge_within
from simkern._rows import as_row_pair
from tests.datasets import HOSTILE, hostile
from tests.forms import over, over_metrics
from tests.oracle import Oracle, assert_identical

BATCHED = ["euclidean", "manhattan", "chebyshev", "p=3", "hamming"]
BATCHED += ["cosine", "correlation", "negative_dot"]
OPTIONS = {"n_threads": None, "progress": False}


def check_bounds(X, Y, options, method, each_isa):
    distances, positions = ranking = knn(X, Y, k=Y.shape[0], **options)
    Oracle(X, Y, **options).check_neighbors(ranking, Y.shape[0])
    x, y = as_row_pair(X, Y, None)
    for _ in each_isa():
        metric = as_metric(options["metric"], options.get("p"), None, y.n_columns)
        corpus = Corpus(metric, y, len(x))
        corpus.method = method
        for k in (1, 5, 40):
            found = merge_nearest(nearest(corpus, x, k, **OPTIONS), len(x), k)
            assert_identical(found, (distances[:, :k], positions[:, :k]))
        for i, rank in enumerate(np.geomspace(1, len(y), len(x)).astype(int) - 1):
            radius = distances[i, rank]
            found = merge_within(within(corpus, x, radius, **OPTIONS), len(x))
            assert_identical(found.indices, positions[distances <= radius])


@over_metrics("euclidean", "sqeuclidean", "manhattan", "cosine", "correlation", "negative_dot")
@over("name", list(HOSTILE))
@over("shape", {"narrow": (5, "float64"), "wide": (101, "float32")})
def test_bytes(rng, each_isa, metric, name, shape):
    check_bounds(*hostile(name, rng, 7, 270, *shape), metric, "bytes", each_isa)


@over_metrics("euclidean", "cosine", "correlation")
@over("name", list(HOSTILE))
def test_projections(rng, each_isa, metric, name):
    check_bounds(*hostile(name, rng, 7, 200, 259, "float32"), metric, "projections", each_isa)


@over_metrics("euclidean", "sqeuclidean", "cosine")
@over("rank", [1, 20, 100])
def test_projections_that_lose_nothing(rng, each_isa, metric, rank):
    """Rows within the basis leave the bound no slack but that of its roundings."""
    rows = rng.normal(size=(330, rank)) @ rng.normal(size=(rank, 530))
    rows[::50] = 0
    check_bounds(rows[:20], rows[20:], metric, "projections", each_isa)


@over_metrics("cosine")
def test_projections_for_a_query_that_can_have_no_answer(rng, each_isa, metric):
    """Such a query is at 1 from every row, but a row too short for the codes passes any sieve."""
    rows = (rng.normal(size=(330, 8)) @ rng.normal(size=(8, 256))).astype(np.float32)
    rows[0], rows[100] = 0, 1e-25 * rows[1]
    x, y = as_row_pair(rows[:20], rows[20:], None)
    oracle = Oracle(rows[:20], rows[20:], **metric)
    for _ in each_isa():
        corpus = Corpus(as_metric("cosine", None, None, 256), y, len(x))
        corpus.method = "projections"
        oracle.check_radius(merge_within(within(corpus, x, 0.3, **OPTIONS), len(x)), 0.3)


@over_metrics("euclidean", "manhattan", "negative_dot")
def test_roundings_that_all_fall_one_way(rng, each_isa, metric):
    """The first columns fix the scale. The others round to 0, so every estimate is far off."""
    Y = np.tile(-0.49 * rng.random((600, 1)), 200)
    Y[:, 0], Y[:, 1] = rng.choice([-127, 127], 600), rng.integers(-2, 3, 600)
    Y[1::2] = -Y[::2]
    check_bounds(rng.uniform(20, 21, (7, 200)), Y, metric, "bytes", each_isa)


@over_metrics("euclidean", "manhattan", "chebyshev", "p=1.5", "p=3")
@over("name", list(HOSTILE))
def test_boxes(rng, each_isa, metric, name):
    check_bounds(*hostile(name, rng, 7, 300, 1 + len(name) % 8), metric, "boxes", each_isa)


def test_a_row_that_wants_only_itself_walks_no_tree(rng):
    """Walking all of it for each row would take many minutes."""
    X = rng.random((300_000, 2))
    distances, positions = knn(X, k=1, include_self=True)
    assert not distances.any()
    assert_identical(positions[:, 0], np.arange(len(X)))


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot")
@over("name", list(HOSTILE))
@over("shape", {"float32": (50, "float32"), "float64": (50, "float64"), "wide": (1100, "float32")})
def test_one_pair_at_a_time(rng, each_isa, metric, name, shape):
    check_bounds(*hostile(name, rng, 3, 260, *shape), metric, "plain", each_isa)


@over_metrics(*BATCHED)
@over("name", list(HOSTILE))
def test_scoring_every_pair(rng, each_isa, metric, name):
    width = [1, 8, 9, 16, 17, 41, 300][len(name) % 7]
    check_bounds(*hostile(name, rng, 11, 270, width), metric, "exact", each_isa)


@over_metrics(*BATCHED)
@over("width", [1, 7, 9, 24, 257, 4100])
@over("density", [0.02, 1])
def test_batches_have_the_bits_of_the_scorer(rng, each_isa, metric, width, density):
    X, Y = (rng.normal(size=(n, width)) * (rng.random((n, width)) < density) for n in (11, 14))
    x, y = as_row_pair(X, Y, None)
    for _ in each_isa():
        answers = []
        for method in ("plain", "exact"):
            corpus = Corpus(as_metric(metric["metric"], metric.get("p"), None, width), y, len(x))
            corpus.method = method
            answers.append(merge_nearest(nearest(corpus, x, 14, **OPTIONS), len(x), 14))
        assert_identical(*answers)
        distances, positions = answers[0]
        paired = paired_distances(np.asfortranarray(X), Y[positions[:, 3]], **metric)
        assert_identical(paired, distances[:, 3])


@over_metrics("manhattan", "chebyshev")
def test_batches_of_values_whose_products_underflow(rng, each_isa, metric):
    X, Y = (2.0**-600 * rng.random((n, 20)) for n in (11, 50))
    check_bounds(X, Y, metric, "exact", each_isa)
    oracle = Oracle(X, Y[:11], **metric)
    for _ in each_isa():
        oracle.check_paired(paired_distances(np.asfortranarray(X), Y[:11], **metric))


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot", "p=0.5", "hamming")
@over("name", list(HOSTILE))
def test_the_float_tile(rng, each_isa, metric, name):
    check_bounds(*hostile(name, rng, 7, 260, 50), metric, "plain", each_isa)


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


@over_metrics("euclidean", "negative_dot", "chebyshev")
def test_a_limit_guessed_from_sorted_rows_is_corrected(rng, metric):
    """The first chunk holds only the nearest of the rows, so the guess is far too low."""
    Y = rng.normal(size=(20_000, 24)).astype(np.float32)
    X = np.tile(Y[:1], (30, 1)) + 0.01 * rng.normal(size=(30, 24)).astype(np.float32)
    Y = Y[knn(X[:1], Y, k=len(Y), **metric).indices[0]]
    X[::2] *= -1
    ranking = knn(X, Y, k=len(Y), **metric)
    assert_identical(knn(X, Y, k=700, **metric), [part[:, :700] for part in ranking])


@over("n_threads", [1, 2])
def test_a_limit_guessed_among_infinite_distances_is_corrected(rng, n_threads):
    Y = 1e200 * rng.normal(size=(5000, 20))
    distances, positions = knn(-Y[:30], Y, k=300, metric="sqeuclidean", n_threads=n_threads)
    assert (distances == np.inf).all()
    assert (positions == np.arange(300)).all()


@over_metrics("euclidean", "sqeuclidean", "manhattan", "chebyshev", "negative_dot")
@over("method", ["bytes", "plain"])
def test_ties_between_whole_numbers(rng, each_isa, metric, method):
    X, Y = (np.eye(40, dtype=np.float32)[rng.integers(40, size=(n, 3))].sum(1) for n in (7, 600))
    check_bounds(X, Y, metric, method, each_isa)


@over_metrics("euclidean", "sqeuclidean", "cosine")
@over("name", ["gaussian", "outlier_rows", "heavy_tails", "lattice", "tight_clusters", "on_a_line"])
def test_tiles_that_serve_rows_and_columns(rng, metric, name):
    X, _ = hostile(name, rng, 6200, 0, 128)
    X[::97], X[5::501] = X[1], 0
    some = np.arange(0, len(X), 7)
    distances, positions = knn(X[some], X, k=4, **metric)
    others = np.argsort(positions == some[:, None], axis=1, kind="stable")[:, :3]
    expected = [np.take_along_axis(part, others, 1) for part in (distances, positions)]
    found = knn(X, k=3, n_threads=1 + len(name) % 3, **metric)
    assert_identical([part[some] for part in found], expected)
    with_self = knn(X, k=4, include_self=True, **metric)
    assert_identical([part[:, 1:] for part in with_self], found)
    assert_identical(with_self.indices[:, 0], np.arange(len(X)))


@over_metrics("euclidean", "cosine", "negative_dot")
def test_products_of_the_largest_codes_do_not_saturate(rng, each_isa, metric):
    """Without a dot product, x86 adds two neighbouring products in 16 bits."""
    shares = np.linspace(0, 1, 7)[:, None]
    X = np.tile(np.hstack([shares, 1 - shares]), 32) * rng.choice([-1, 1], (7, 1))
    Y = rng.choice([-1.0, 1.0], (270, 64), p=[0.3, 0.7]) * rng.choice([-1, 1], (270, 1))
    Y[:2] = [[1], [-1]]
    check_bounds(X, Y, metric, "bytes", each_isa)


@over_metrics("euclidean", "manhattan", "cosine", "correlation", "negative_dot", "jaccard", "p=1.5")
@over("form", {"dense": np.asarray, "sparse": sparse.csr_array})
def test_a_radius_search_among_the_rows_takes_each_pair_once(rng, metric, form):
    X = rng.normal(size=(4200, 70)) * (rng.random((4200, 70)) < 0.08)
    X[::97], X[5::501] = X[1], 0
    X = form(X.astype(np.float32))
    radius = np.median(knn(X[:50], X, k=6, **metric).distances[:, -1])
    distances, positions, offsets = radius_neighbors(X, X, radius=radius, **metric)
    rows = np.repeat(np.arange(4200), np.diff(offsets))
    others = positions != rows
    found = radius_neighbors(X, radius=radius, **metric)
    assert_identical(found[:2], (distances[others], positions[others]))
    assert_identical(np.diff(found.offsets), np.bincount(rows[others], minlength=4200))
    with_self = radius_neighbors(X, radius=radius, include_self=True, **metric)
    own = with_self.indices == np.repeat(np.arange(4200), np.diff(with_self.offsets))
    assert_identical([part[~own] for part in with_self[:2]], found[:2])
    assert np.isin(np.flatnonzero(own), with_self.offsets).all()
    assert own.sum() == 4200 or metric["metric"] == "negative_dot"
