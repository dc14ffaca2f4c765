"""The bounds of the screens for dense rows, and the limits that a search guesses."""

import numpy as np
from scipy import sparse

from simkern import knn, paired_distances, radius_neighbors
from simkern._engine.corpus import Corpus
from simkern._engine.graph import nearest_among_themselves
from simkern._engine.radius import within
from simkern._engine.search import nearest
from simkern._metrics import as_metric
from simkern._neighbor_lists import merge_nearest, merge_within
from simkern._rows import as_row_pair
from tests.bounds import OPTIONS, check_bounds
from tests.datasets import HOSTILE, hostile
from tests.forms import over, over_metrics
from tests.oracle import Oracle, assert_identical

BATCHED = ["euclidean", "manhattan", "chebyshev", "p=3", "hamming"]
BATCHED += ["cosine", "correlation", "negative_dot"]


@over_metrics("euclidean", "sqeuclidean", "manhattan", "cosine", "correlation", "negative_dot")
@over("name", list(HOSTILE))
@over("shape", {"narrow": (5, "float64"), "wide": (101, "float32")})
def test_bytes(rng, each_isa, metric, name, shape):
    check_bounds(*hostile(name, rng, 7, 270, *shape), metric, "bytes", each_isa)


@over_metrics("euclidean", "sqeuclidean", "manhattan", "negative_dot")
@over("dtype", ["uint8", "float32"])
@over("most", [2, 256])
def test_whole_bytes(rng, each_isa, metric, dtype, most):
    X, Y = (rng.integers(0, most, (n, 53)).astype(dtype) for n in (7, 300))
    X[0], Y[0], Y[1] = 0, 255, X[1]
    check_bounds(X, Y, metric, "whole bytes", each_isa)


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot")
@over("n_rows", [513, 3001, 9000])
@over("n_queries", [1, 13, 250])
def test_limits_seeded_from_the_first_rows(rng, each_isa, metric, n_rows, n_queries):
    """Y may end within those rows, and few queries share it out, each part with its own seeds."""
    X, Y = hostile("outlier_rows", rng, n_queries, n_rows, 45, "float32")
    ranking = knn(X, Y, k=n_rows, **metric)
    x, y = as_row_pair(X, Y, None)
    for _ in each_isa():
        corpus = Corpus(as_metric(metric["metric"], None, None, 45), y, len(x))
        corpus.method = "bytes"
        for k in (1, 8, 40):
            found = merge_nearest(nearest(corpus, x, k, **OPTIONS), len(x), k)
            assert_identical(found, [part[:, :k] for part in ranking])


@over_metrics("euclidean", "manhattan", "cosine", "correlation", "negative_dot")
@over("name", list(HOSTILE))
def test_limits_guessed_from_all_rows(rng, each_isa, metric, name):
    """More queries than are summed at a time, in more rows than are scored at a time."""
    X, Y = hostile(name, rng, 110, 1501, 83, "float32")
    distances, positions = knn(X, Y, k=len(Y), **metric)
    x, y = as_row_pair(X, Y, None)
    radius = np.median(distances[:, 200])
    for _ in each_isa():
        corpus = Corpus(as_metric(metric["metric"], None, None, 83), y, len(x))
        corpus.method = "bytes"
        for k in (32, 500):
            found = merge_nearest(nearest(corpus, x, k, **OPTIONS), len(x), k)
            assert_identical(found, (distances[:, :k], positions[:, :k]))
        found = merge_within(within(corpus, x, radius, **OPTIONS), len(x))
        assert_identical(found.indices, positions[distances <= radius])


@over_metrics("cosine", "correlation", "negative_dot")
@over("n_blank", [1, 30])
def test_many_neighbors_of_queries_without_a_direction(rng, each_isa, metric, n_blank):
    """A few are closed at their floor, and many send the search to its fallback."""
    X, Y = rng.normal(size=(40, 64)).astype(np.float32), rng.normal(size=(6000, 64))
    X[-n_blank:] = 0
    oracle = Oracle(X, Y, **metric)
    for _ in each_isa():
        oracle.check_neighbors(knn(X, Y, k=100, **metric), 100)


@over_metrics("euclidean", "cosine", "negative_dot")
@over("include_self", [False, True])
def test_many_neighbors_among_themselves(rng, metric, include_self):
    X = hostile("duplicates", rng, 900, 0, 40, "float64")[0] + rng.normal(size=(900, 40))
    ranking = knn(X, k=len(X), include_self=include_self, **metric)
    x = as_row_pair(X, None, None)[0]
    corpus = Corpus(as_metric(metric["metric"], None, None, 40), x, len(x))
    corpus.method = "bytes"
    parts = nearest(corpus, x, 60, self_search=True, include_self=include_self, **OPTIONS)
    assert_identical(merge_nearest(parts, len(x), 60), [part[:, :60] for part in ranking])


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
@over("n_queries", [7, 13])
def test_roundings_that_all_fall_one_way(rng, each_isa, metric, n_queries):
    """The first columns fix the scale. The others round to 0, so every estimate is far off."""
    Y = np.tile(-0.49 * rng.random((600, 1)), 200)
    Y[:, 0], Y[:, 1] = rng.choice([-127, 127], 600), rng.integers(-2, 3, 600)
    Y[1::2] = -Y[::2]
    check_bounds(rng.uniform(20, 21, (n_queries, 200)), Y, metric, "bytes", each_isa)


@over_metrics("euclidean", "cosine", "correlation", "negative_dot")
@over("width", [32, 33, 47, 64, 1030])
def test_bytes_of_mixed_columns(rng, each_isa, metric, width):
    """Rows with a few large values are rotated. Those with a single one then round without loss."""
    rows = np.eye(width)[rng.integers(width, size=400)] * rng.integers(-3, 4, (400, 1))
    rows[::3] += rng.standard_t(2, (134, width)) * np.geomspace(1e-9, 0.1, 134)[:, None]
    check_bounds(rows[:13].astype(np.float32), rows[13:], metric, "bytes", each_isa)


@over("reach", [1.01, 3, 1e3, 1e9, 1e15])
@over("dtype", ["float32", "float64"])
@over("weighted", [False, True])
def test_queries_beyond_the_grid(rng, each_isa, reach, dtype, weighted):
    """A few rows lie beyond it too."""
    X, Y = reach * rng.uniform(-1, 1, (13, 70)), rng.uniform(-1, 1, (600, 70))
    Y[::100] = X[:6] * rng.uniform(0.9, 1.1, (6, 70))
    options = {"metric": "manhattan"} | ({"w": rng.random(70)} if weighted else {})
    check_bounds((X + 5).astype(dtype), (Y + 5).astype(dtype), options, "bytes", each_isa)


@over_metrics("cosine", "correlation")
@over("width", [1, 2, 3, 8])
def test_boxes_around_rows_without_a_direction(rng, each_isa, metric, width):
    X, Y = (rng.integers(-1, 2, (n, width)) * rng.integers(1, 4, (n, 1)) for n in (9, 300))
    X[0], X[1], Y[::7], Y[3::50] = 0, 2, 0, 5
    check_bounds(X, Y, metric, "boxes", each_isa)


@over_metrics("euclidean", "manhattan", "chebyshev", "p=1.5", "p=3", "cosine", "correlation")
@over("name", list(HOSTILE))
def test_boxes(rng, each_isa, metric, name):
    check_bounds(*hostile(name, rng, 7, 300, 1 + len(name) % 8), metric, "boxes", each_isa)


WEIGHTS = {
    "even": lambda rng, n: rng.uniform(0.5, 2, n),
    "spread": lambda rng, n: 10 ** rng.uniform(-11, 11, n),
    "mostly_zero": lambda rng, n: np.arange(n) % 4 == 1,
}


@over_metrics("euclidean", "sqeuclidean", "manhattan")
@over("name", list(HOSTILE))
def test_bytes_of_weighted_columns(rng, each_isa, metric, name):
    for draw in WEIGHTS.values():
        options = metric | {"w": draw(rng, 101)}
        check_bounds(*hostile(name, rng, 5, 270, 101), options, "bytes", each_isa)


@over_metrics("euclidean", "manhattan", "chebyshev", "p=1.5")
@over("name", list(HOSTILE))
def test_boxes_of_weighted_columns(rng, each_isa, metric, name):
    width = 1 + len(name) % 8
    for draw in WEIGHTS.values():
        options = metric | {"w": draw(rng, width)}
        check_bounds(*hostile(name, rng, 3, 300, width), options, "boxes", each_isa)


@over("case", {"zero": (0.01, 1e-5), "subnormal": (0.5, 1e-160)})
def test_boxes_whose_distances_underflow(rng, each_isa, case):
    X, Y, (p, weight) = rng.random((40, 2)), rng.random((3000, 2)), case
    options = {"metric": "minkowski", "p": p, "w": [weight, weight]}
    distances, positions = knn(X, Y, k=len(Y), **options)
    x, y = as_row_pair(X, Y, None)
    for _ in each_isa():
        corpus = Corpus(as_metric("minkowski", p, options["w"], 2), y, len(x))
        corpus.method = "boxes"
        found = merge_nearest(nearest(corpus, x, 9, **OPTIONS), len(x), 9)
        assert_identical(found, (distances[:, :9], positions[:, :9]))
        found = merge_within(within(corpus, x, distances[0, 9], **OPTIONS), len(x))
        assert_identical(found.indices, positions[distances <= distances[0, 9]])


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
@over("width", [1, 7, 9, 24, 257])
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


@over_metrics(*BATCHED)
@over("shape", {"few": (3, 21, 513), "blocks": (69, 70, 1031), "long": (5, 6, 16_001)})
@over("dtype", ["float32", "float64"])
def test_wide_batches_have_the_bits_of_the_scorer(rng, each_isa, metric, shape, dtype):
    """Some pairs share no column, and some only the last."""
    X, Y = (rng.normal(0.3, size=(n, shape[2])).astype(dtype) for n in shape[:2])
    X[0], X[1, ::2], X[2, :-1], Y[0], Y[-1, 1::2], Y[2, 100:], Y[3] = 0, 0, 0, 0, 0, 0, X[1]
    expected = None
    for forms in [(X, Y), (np.asfortranarray(X), np.asfortranarray(Y)), (X, sparse.csr_array(Y))]:
        x, y = as_row_pair(*forms, None)
        corpus = Corpus(as_metric(metric["metric"], metric.get("p"), None, shape[2]), y, len(x))
        for _ in each_isa():
            for corpus.method in ["plain", "exact"][expected is not None :]:
                found = merge_nearest(nearest(corpus, x, len(y), **OPTIONS), len(x), len(y))
                expected = expected or found
                assert_identical(found, expected)


@over_metrics("euclidean", "manhattan")
@over("width", [3, 9, 41, 600, 4100])
@over("density", [0.02, 1])
def test_batches_of_weighted_columns(rng, each_isa, metric, width, density):
    X, Y = (rng.normal(size=(n, width)) * (rng.random((n, width)) < density) for n in (11, 43))
    for draw in WEIGHTS.values():
        options = metric | {"w": draw(rng, width)}
        for method in ("plain", "exact"):
            check_bounds(X, Y, options, method, each_isa)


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


@over_metrics("cosine", "correlation")
@over("name", list(HOSTILE))
@over("method", ["float32 chords", "float64 chords"])
def test_chords(rng, each_isa, metric, name, method):
    """Some rows are parallel to within any precision, and some have no direction."""
    X, Y = hostile(name, rng, 7, 260, [3, 50, 2100][len(name) % 3], "float64")
    Y[:60] = X[0] * (1 + np.geomspace(1e-16, 1e-3, 60)[:, None] * rng.normal(size=Y[:60].shape))
    X[1], X[2], Y[60], Y[61] = 0, -X[0], 0, 1
    check_bounds(X, Y, metric, method, each_isa)


@over_metrics("cosine", "correlation")
@over("spread", [1e-3, 1e-6, 1e-9])
@over("n_queries", [150, 900])
def test_bundles_of_nearly_parallel_rows(rng, metric, spread, n_queries):
    """The search falls back once, twice, and then in vain. With many queries it starts again."""
    X, Y = (
        rng.choice([-1, 1], (n, 1)) * (np.arange(40) + spread * rng.normal(0, 20, (n, 40)))
        for n in (n_queries, 9000)
    )
    found, ranking = knn(X, Y, k=4, **metric), knn(X[::6], Y, k=len(Y), **metric)
    assert_identical([part[::6] for part in found], [part[:, :4] for part in ranking])


@over_metrics("euclidean", "negative_dot", "chebyshev")
def test_a_limit_guessed_from_sorted_rows_is_corrected(rng, metric):
    """The first chunk holds only the nearest of the rows, so the guess is far too low."""
    Y = rng.normal(size=(20_000, 24)).astype(np.float32)
    X = np.tile(Y[:1], (30, 1)) + 0.01 * rng.normal(size=(30, 24)).astype(np.float32)
    Y = Y[knn(X[:1], Y, k=len(Y), **metric).indices[0]]
    X[::2] *= -1
    ranking = knn(X, Y, k=len(Y), **metric)
    assert_identical(knn(X, Y, k=700, **metric), [part[:, :700] for part in ranking])


@over("k", [20, 150])
def test_a_limit_guessed_for_shuffled_rows_is_corrected(rng, k):
    """The first queries find Y shuffled, but the neighbours of the last lie together."""
    X, Y = (rng.normal(size=(n, 24)).astype(np.float32) for n in (1500, 70_000))
    X[-40:] += 3
    Y[:200] += 3
    expected = knn(X[-60:], Y, k=len(Y))
    found = knn(X, Y, k=k, n_threads=1)
    assert_identical([part[-60:] for part in found], [part[:, :k] for part in expected])


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot")
@over("k", [10, 40])
def test_a_limit_guessed_by_rank_is_corrected(rng, each_isa, metric, k):
    """Rows of unequal lengths have unequal errors, so their sums rank them poorly."""
    rows = (rng.normal(size=(2300, 100)) * rng.lognormal(0, 1, (2300, 1))).astype(np.float32)
    X, Y = rows[:300], rows[300:]
    among_y = knn(Y[:50], Y, k=len(Y), **metric)
    is_other = among_y.indices != np.arange(50)[:, None]
    expected = [part[:, :k] for part in knn(X, Y, k=len(Y), **metric)]
    for _ in each_isa():
        assert_identical(knn(X, Y, k=k, **metric), expected)
    assert_identical(
        knn(Y, k=k, **metric).indices[:50], among_y.indices[is_other].reshape(50, -1)[:, :k]
    )


@over_metrics("euclidean", "sqeuclidean", "cosine", "negative_dot")
@over("name", list(HOSTILE))
@over("shape", {"many queries": (1500, 40), "many rows": (60, 1000)})
def test_float64_rows_screened_in_float32(rng, each_isa, metric, name, shape):
    """Some rows differ only beyond float32."""
    X, Y = hostile(name, rng, *shape, 70, "float64")
    Y[1:12] = Y[0] * (1 + 1e-9 * rng.normal(size=(11, 70)))
    X[:4] = Y[0] * (1 + np.array([[0], [1e-9], [1e-4], [0.5]]) * rng.normal(size=(4, 70)))
    x, y = as_row_pair(X, Y, None)
    corpus = Corpus(as_metric(metric["metric"], None, None, 70), y, len(x))
    expected = [part[:, :3] for part in knn(X[:20], Y, k=len(Y), **metric)]
    corpus.method = "tiles of queries" if len(X) > len(Y) else "plain"
    for _ in each_isa():
        found = merge_nearest(nearest(corpus, x, 3, **OPTIONS), len(x), 3)
        assert_identical([part[:20] for part in found], expected)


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


@over_metrics("euclidean", "sqeuclidean", "cosine", "manhattan")
@over("name", ["gaussian", "outlier_rows", "heavy_tails", "lattice", "tight_clusters", "on_a_line"])
def test_tiles_that_serve_rows_and_columns(rng, metric, name):
    """Where the bytes tell too few rows apart, it may give up."""
    X, _ = hostile(name, rng, 6200, 0, 128)
    X[::97], X[5::501] = X[1], 0
    some, k = np.arange(0, len(X), 7), [3, 20][len(name) % 2]
    distances, positions = knn(X[some], X, k=k + 1, **metric)
    others = np.argsort(positions == some[:, None], axis=1, kind="stable")[:, :k]
    expected = [np.take_along_axis(part, others, 1) for part in (distances, positions)]
    corpus = Corpus(as_metric(metric["metric"], None, None, 128), as_row_pair(X, None, None)[0])
    corpus.method = "bytes"
    options = {"n_threads": 1 + len(name) % 3, "progress": False}
    found = nearest_among_themselves(corpus, k, include_self=False, **options)
    if found is None:
        assert name not in ("gaussian", "lattice")
        found = knn(X, k=k, **metric)
    assert_identical([part[some] for part in found], expected)
    with_self = nearest_among_themselves(corpus, k + 1, include_self=True, **options)
    with_self = with_self or knn(X, k=k + 1, include_self=True, **metric)
    assert_identical([part[:, 1:] for part in with_self], found)
    assert_identical(with_self[1][:, 0], np.arange(len(X)))


@over_metrics("euclidean", "cosine", "negative_dot")
def test_products_of_the_largest_codes_do_not_saturate(rng, each_isa, metric):
    """Without a dot product, x86 adds two neighbouring products in 16 bits."""
    shares = np.linspace(0, 1, 7)[:, None]
    X = np.tile(np.hstack([shares, 1 - shares]), 32) * rng.choice([-1, 1], (7, 1))
    Y = rng.choice([-1.0, 1.0], (270, 64), p=[0.3, 0.7]) * rng.choice([-1, 1], (270, 1))
    Y[:2] = [[1], [-1]]
    check_bounds(X, Y, metric, "bytes", each_isa)


@over_metrics("euclidean", "cosine", "negative_dot")
@over("width", [13, 32, 33, 100, 257])
@over("method", ["bytes", "projections"])
def test_runs_of_parallel_codes_do_not_wrap(rng, each_isa, metric, width, method):
    """It also adds sixteen products in 16 bits, which come to most for parallel rows."""
    signs = np.vstack([rng.choice([-1.0, 1.0], (130, width)), np.ones((5, width))])
    rows = signs * (1 + 0.02 * rng.random(signs.shape))
    Y = np.vstack([rows, -rows])
    check_bounds(Y[-12:] * 1.01, Y, metric, method, each_isa)


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot", "chebyshev")
@over("n_queries", [2, 150])
@over("k", [1, 10, 60])
def test_later_copies_of_a_row_are_passed_over(rng, metric, n_queries, k):
    """Some rows have a copy's fingerprint, but differ from it."""
    X, Y = (rng.normal(size=(n, 48)) for n in (n_queries, 6000))
    Y[rng.random(6000) < 0.3] *= 0
    Y[rng.random(6000) < 0.5] = original = 3 * X[0] + X[1]
    Y[5000::100] = np.nextafter(original, X[0])
    X[2:] += original * (np.arange(2, n_queries) % 2)[:, None]
    for n_threads in (1, 2):
        found = knn(X, Y, k=k, n_threads=n_threads, **metric)
        assert_identical(found, tuple(part[:, :k] for part in knn(X, Y, k=len(Y), **metric)))
    ranking = knn(Y[:20], Y, k=len(Y), **metric).indices
    others = ranking[ranking != np.arange(20)[:, None]].reshape(20, -1)
    assert_identical(knn(Y, k=k, **metric).indices[:20], others[:, :k])


def test_a_mirrored_row_precedes_even_an_infinite_product(rng):
    X = rng.normal(size=(8000, 9))
    X[:, 0] = 0
    X[[10, 20], 0] = 1e200
    for n_threads in (1, 8):
        _, indices, offsets = radius_neighbors(
            X, radius=-20, metric="negative_dot", include_self=True, n_threads=n_threads
        )
        assert indices[offsets[20] : offsets[21]].tolist() == [20, 10]


@over_metrics("jaccard", "hamming")
@over("shape", [(700, 300), (4500, 256), (1100, 2047)])
@over("density", [0.02, 0.5])
def test_slices_of_bits(rng, each_isa, metric, shape, density):
    X, Y = (rng.random((n, shape[1])) < density for n in (9, shape[0]))
    X[0] = Y[0] = Y[-1] = True  # more than a byte can count
    X[1] = Y[1] = False
    check_bounds(X, Y, metric, "bits", each_isa, n_queries=1000)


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
