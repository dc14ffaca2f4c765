"""Jobs with one very short side, which have drivers of their own."""

import numpy as np
import pytest
from scipy import sparse

from simkern import PackedBits, knn, paired_distances, pairwise_distances, pairwise_kernels
from simkern._engine.corpus import Corpus
from simkern._engine.search import nearest
from simkern._metrics import as_metric
from simkern._rows import as_row_pair
from tests.datasets import HOSTILE, hostile, places
from tests.forms import over, over_metrics, packed
from tests.oracle import Oracle, assert_identical
from tests.sinks import check_searches


def check_lanes(X, Y, options, each_isa):
    """Against the ranking that each query gets alone, by the chosen way and by the tile."""
    alone = [knn(X[i : i + 1], Y, k=Y.shape[0], **options) for i in range(X.shape[0])]
    ranking = [np.vstack(parts) for parts in zip(*alone, strict=True)]
    x, y = as_row_pair(X, Y, None)
    for _ in each_isa():
        metric = as_metric(options["metric"], options.get("p"), options.get("w"), y.n_columns)
        corpus = Corpus(metric, y, len(x))
        for corpus.method in (None, "tiles of queries"):
            for k in {min(k, len(y)) for k in (1, 2, 3, 7, 20)}:
                [found] = nearest(corpus, x, k, n_threads=None, progress=False)
                assert_identical(found, [part[:, :k] for part in ranking])


@over_metrics("euclidean", "manhattan", "cosine", "correlation", "negative_dot")
@over("name", list(HOSTILE))
@over("shape", {"narrow": (9, 5, "float64"), "wide": (70, 51, "float32")})
def test_many_queries_in_few_rows(rng, each_isa, metric, name, shape):
    X, Y = hostile(name, rng, 270, *shape)
    X[3], X[-1], Y[1] = Y[0], 0, Y[2]
    check_lanes(X, Y, metric, each_isa)


@over_metrics()
@over("n_rows", [1, 33])
@over("form", {"dense": np.asarray, "sparse": sparse.csr_array})
def test_every_metric_in_few_rows(rng, each_isa, metric, n_rows, form):
    X, Y = (rng.normal(size=(n, 12)).round().astype(np.float32) for n in (67, n_rows))
    Oracle(X, Y, **metric).check_neighbors(knn(form(X), form(Y), k=1, **metric), 1)
    check_lanes(form(X), form(Y), metric, each_isa)


@over_metrics("euclidean", "chebyshev", "hamming", "p=0.5")
def test_weights_in_few_rows(rng, each_isa, metric):
    X, Y = (rng.normal(size=(n, 20)).round(1) for n in (67, 40))
    check_lanes(X, Y, metric | {"w": rng.lognormal(0, 2, 20) * (np.arange(20) != 1)}, each_isa)


@over_metrics("euclidean", "manhattan", "cosine")
def test_masses_of_ties_in_few_rows(rng, each_isa, metric):
    X, Y = (rng.integers(0, 2, (n, 2)).astype(np.float32) for n in (200, 400))
    check_lanes(X, Y, metric, each_isa)


@over_metrics("hamming", "jaccard")
@over("n_bits", [1, 8, 72, 1001])
@over("n_rows", [1, 5, 70])
def test_many_queries_in_few_rows_of_bits(rng, each_isa, metric, n_bits, n_rows):
    X, Y = (rng.random((n, n_bits)) < rng.random((n, 1)) for n in (131, n_rows))
    X[0] = Y[0] = False
    check_lanes(packed(X), packed(Y), metric, each_isa)


def test_few_places(rng, each_isa):
    rows = places(rng, 100)
    check_lanes(rows[6:], rows[:7], {"metric": "haversine"}, each_isa)


@over_metrics("hamming", "jaccard")
@over("n_bits", [1, 63, 64, 256, 1001])
def test_few_queries_in_packed_bits(rng, each_isa, metric, n_bits):
    X, Y = (rng.random((n, n_bits)) < rng.random((n, 1)) for n in (9, 600))
    X[0] = Y[0] = False
    padded = np.packbits(np.pad(Y, ((0, 0), (0, -n_bits % 8)), constant_values=True), axis=1)
    y, oracle = PackedBits(padded, n_bits), Oracle(X, Y, **metric)
    for _ in each_isa():
        for dtype in ("float32", "float64"):
            whole = pairwise_distances(packed(X), y, dtype=dtype, **metric)
            oracle.check_matrix(whole, dtype)
            parts = [pairwise_distances(x, y, dtype=dtype, **metric) for x in np.split(X, [1, 5])]
            assert_identical(np.vstack(parts), whole)
        Oracle(Y[:300], Y[300:], **metric).check_paired(
            paired_distances(y[:300], y[300:], **metric)
        )
    check_searches(X[:3], Y, metric, each_isa, [(packed, lambda rows: y)])


@over("n_bits", [100, 512])
def test_sparse_queries_in_packed_bits_do_not_depend_on_their_batch(rng, n_bits):
    X, Y = sparse.csr_array(rng.random((5, n_bits)) < 0.3), packed(rng.random((100, n_bits)) < 0.3)
    whole, few = (pairwise_distances(x, Y, "jaccard", dtype="float32") for x in (X, X[:4]))
    assert_identical(few, whole[:4])


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot")
@over("dtype", ["float32", "float64"])
@over("n_few", [1, 40])
@over("last", [1, 0, 1e-10, 1e-30, 2e7, 1e25])
def test_many_rows_checked_on_the_way_keep_their_bits(rng, metric, dtype, n_few, last):
    """With `out` they are checked first. The last rows may be unlike the first."""
    few, many = (rng.normal(size=(n, 53)).astype(dtype) for n in (n_few, 5100))
    many[-50:] *= last
    many[-1] = few[0] = 1e-3 * many[-2]
    for X, Y in [(few, many), (many, few), (1e15 * few, many), (many, 1e-15 * few)]:
        found = pairwise_distances(X, Y, **metric)
        assert_identical(found, pairwise_distances(X, Y, **metric, out=np.empty_like(found)))
        Oracle(X[-60:], Y[-60:], **metric).check_matrix(found[-60:, -60:], dtype)


@over("function", {"distances": pairwise_distances, "kernels": pairwise_kernels})
@over("dtype", ["float32", "float64"])
@over("n_few", [0, 1, 40, 100])
@over("row", [0, 2345, 5099])
def test_many_rows_checked_on_the_way_hide_no_fault(rng, function, dtype, n_few, row):
    few, many = (rng.normal(size=(n, 60)).astype(dtype)[:, :53] for n in (n_few, 5100))
    many[row, 52] = np.nan if row % 2 else -np.inf
    for arguments, name in [((few, many), "Y"), ((many, few), "X"), ((many, None), "X")]:
        with pytest.raises(ValueError, match=f"{name} contains (NaN|infinity) in row {row}$"):
            function(*arguments)
    out = np.zeros((n_few, len(many)))
    with pytest.raises(ValueError, match="Y contains"):
        function(few, many, out=out)
    assert not out.any()


@over("n_columns", [6, 17, 1024])
@over("dtype", ["float32", "float64"])
def test_paired_correlations(rng, each_isa, n_columns, dtype):
    X, Y = rng.normal(size=(2, 40, n_columns)).astype(dtype)
    X[0], X[1], X[2], X[3], X[4, 0] = 7, Y[1], X[2] + 1e5, 1e-30 * X[3], 1e6
    oracle = Oracle(X, Y, metric="correlation")
    for _ in each_isa():
        oracle.check_paired(paired_distances(X, Y, "correlation"))
    for fault, name in [(np.nan, "NaN"), (np.inf, "infinity")]:
        Y[9, 1] = fault
        with pytest.raises(ValueError, match=f"Y contains {name} in row 9"):
            paired_distances(X, Y, "correlation")
