"""Distance matrices against the oracle: metric x dtype x storage x instruction set x sink."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial import distance
from sklearn.metrics.pairwise import haversine_distances

from simkern import paired_distances, pairwise_distances, pdist
from tests.datasets import places
from tests.forms import (
    DTYPES,
    FLOATS,
    FORMS,
    METRICS,
    STORAGES,
    WEIGHTED,
    over,
    over_metrics,
    packed,
    random_rows,
    widened,
    with_special_rows,
)
from tests.oracle import ALIASES, Oracle, assert_identical, dense
from tests.sinks import check_matrices

SPARSE = sparse.csr_array
# One of each way to sum: by differences, by dot products, by comparisons and by bits.
STEPS = ("euclidean", "manhattan", "chebyshev", "cosine", "hamming", "jaccard", "p=3")


def sample(rng, n_columns, dtype="float64", density=0.7):
    return with_special_rows(*(random_rows(rng, n, n_columns, dtype, density) for n in (13, 21)))


@over_metrics()
@over("dtype", DTYPES)
def test_every_dtype(rng, each_isa, metric, dtype):
    forms = [(np.asarray, np.asarray)] + [(SPARSE, SPARSE)] * (dtype != "float16")
    for n_columns in (11, 70):
        check_matrices(*sample(rng, n_columns, dtype), metric, each_isa, forms)


@over_metrics()
@over("dtypes", ["f4 f8", "f2 f4", "u1 f4", "? f4", "i1 u1", "? i2", "i4 f2", "i8 u8", "u4 i4"])
def test_mixed_dtypes(rng, metric, dtypes):
    X, Y = (random_rows(rng, 9, 50, dtype) for dtype in dtypes.split())
    check_matrices(X, Y, metric)
    check_matrices(Y, X, metric)


@over("form", FORMS)
@over("dtype", [*FLOATS, "uint8", "bool"])
def test_every_form_alone_and_beside_dense_rows(rng, form, dtype):
    X, Y = sample(rng, 53, dtype, density=0.3)
    forms = [(form, form), (form, np.asarray), (np.asarray, form)]
    for name in (*STEPS, "correlation"):
        check_matrices(X, Y, METRICS[name], forms=forms)


@over_metrics()
@over("n_bits", [1, 8, 63, 65, 512, 521])
def test_packed_bits(rng, each_isa, metric, n_bits):
    X, Y = sample(rng, n_bits, "bool")
    check_matrices(X, Y, metric, each_isa, [(packed, packed)])
    check_matrices(X, Y, metric, forms=[(packed, np.asarray), (SPARSE, packed)])
    check_matrices(X, random_rows(rng, 9, n_bits), metric, forms=[(packed, np.asarray)])


@over_metrics(*STEPS)
@over("dtype", FLOATS)
def test_row_counts_around_tile_edges(rng, each_isa, metric, dtype):
    for n_x, n_y in [(1, 1), (3, 65), (4, 64), (5, 63), (6, 33), (7, 31), (17, 2), (131, 129)]:
        for n_columns in (5, 50):
            X, Y = (random_rows(rng, n, n_columns, dtype) for n in (n_x, n_y))
            check_matrices(X, Y, metric, each_isa)


@over_metrics()
@over("dtype", FLOATS)
def test_widths_around_chunk_edges(rng, each_isa, metric, dtype):
    for n_columns in (1, 2, 3, 16, 47, 48, 49, 63, 64, 65, 255, 256, 257, 2047, 2048, 2049, 4100):
        X, Y = with_special_rows(*(random_rows(rng, 7, n_columns, dtype) for _ in "XY"))
        check_matrices(X, Y, metric, each_isa)


@over_metrics(*STEPS)
@over("storage", STORAGES)
def test_matrices_of_several_blocks(rng, metric, storage):
    X, Y = (random_rows(rng, n, 6 if "p" in metric else 50, "float32") for n in (610, 530))
    check_matrices(X, Y, metric, forms=[(storage, storage)])


@over_metrics()
@over("dtype", [*FLOATS, "int16"])
def test_wide_sparse_rows(rng, each_isa, metric, dtype):
    X, Y = (random_rows(rng, n, 3000, dtype, density=0.01) for n in (13, 21))
    for rows in (X, Y):
        rows[:, :4] = random_rows(rng, len(rows), 4, dtype)  # some columns are frequent
    X, Y = with_special_rows(X, Y)
    check_matrices(X, Y, metric, each_isa, [(SPARSE, SPARSE)])
    check_matrices(X, Y, metric, forms=[(SPARSE, np.asarray), (np.asarray, SPARSE)])


@over_metrics(*STEPS)
def test_sparse_rows_around_block_edges(rng, metric):
    X, Y = (random_rows(rng, n, 24, density=0.2) for n in (5, 8193))
    width = 24 if metric["metric"] == "hamming" else 10**6
    for n_y in (1023, 1024, 1025, 4097, 8192, 8193):
        actual = pairwise_distances(widened(X, width), widened(Y[:n_y], width), **metric)
        Oracle(X, Y[:n_y], **metric).check_matrix(actual)
    Oracle(Y, X, **metric).check_matrix(
        pairwise_distances(widened(Y, width), widened(X, width), **metric)
    )


@over_metrics("euclidean", "cosine")
def test_sparse_rows_against_themselves_across_blocks(rng, metric):
    X = random_rows(rng, 1100, 24, density=0.2)
    oracle = Oracle(X, **metric)
    oracle.check_matrix(pairwise_distances(widened(X, 10**6), **metric))
    oracle.check_condensed(pdist(widened(X, 10**6), **metric))


@over_metrics(*WEIGHTED)
@over("dtype", [*FLOATS, "uint8", "bool"])
def test_weights(rng, each_isa, metric, dtype):
    for n_columns, density in [(5, 0.7), (70, 0.7), (2100, 0.02)]:
        X, Y = sample(rng, n_columns, dtype, density)
        w = rng.lognormal(0, 3, n_columns) * (np.arange(n_columns) % 4 != 1)
        forms = [(np.asarray, np.asarray), (SPARSE, SPARSE)]
        forms += [(packed, packed)] * (dtype == "bool")
        check_matrices(X, Y, metric | {"w": w}, each_isa, forms)


@over("p", [0.01, 0.1, 0.999, 1, 2, 2.5, 4, 5, 7, 16, 33, 300, 1e4, np.inf, None])
@over("dtype", FLOATS)
def test_minkowski_powers(rng, each_isa, p, dtype):
    forms = [(storage, storage) for storage in STORAGES.values()]
    for n_columns in (2, 70):
        X, Y = sample(rng, n_columns, dtype)
        check_matrices(X, Y, {"metric": "minkowski", "p": p}, each_isa, forms)


@over("dtype", ["float16", *FLOATS, "int8"])
def test_haversine(rng, each_isa, dtype):
    X, Y = with_special_rows(places(rng, 67).astype(dtype), places(rng, 131).astype(dtype))
    forms = [(np.asarray, np.asfortranarray)] + [(SPARSE, SPARSE)] * (dtype != "float16")
    check_matrices(X, Y, {"metric": "haversine"}, each_isa, forms)


def test_haversine_is_that_of_scikit_learn(rng):
    X = places(rng, 30)
    assert_allclose(pairwise_distances(X, metric="haversine"), haversine_distances(X), rtol=1e-12)


def test_the_default_is_euclidean_in_the_order_of_scipy(rng):
    X, Y = sample(rng, 5)
    assert_allclose(pdist(X), distance.pdist(X), rtol=1e-12)
    assert_allclose(pairwise_distances(X, Y), distance.cdist(X, Y), rtol=1e-12)
    assert_allclose(paired_distances(X, Y[:13]), np.linalg.norm(X - Y[:13], axis=1), rtol=1e-12)


@pytest.mark.parametrize(("alias", "name"), ALIASES.items())
def test_aliases(rng, alias, name):
    X, Y = sample(rng, 5)
    assert_identical(pairwise_distances(X, Y, alias), pairwise_distances(X, Y, name))


@over("metric", ["cosine", "correlation"])
@over("storage", STORAGES)
def test_a_y_that_is_x_is_an_ordinary_y(metric, storage):
    X = storage(np.array([[0.0, 0.0], [1.0, 2.0]]))
    assert pairwise_distances(X, metric=metric).tolist() == [[0, 1], [1, 0]]
    assert pairwise_distances(X, X, metric).tolist() == [[1, 1], [1, 0]]
    assert paired_distances(X, X, metric).tolist() == [1, 0]


@over_metrics()
@over("form", STORAGES | {"packed": packed})
def test_zero_rows_give_empty_results(metric, form):
    none, one, three = (form(np.ones((n, 4))) for n in (0, 1, 3))
    assert pairwise_distances(none, three, **metric).shape == (0, 3)
    assert pairwise_distances(three, none, **metric).shape == (3, 0)
    assert pairwise_distances(none, **metric).shape == (0, 0)
    assert paired_distances(none, none, **metric).shape == (0,)
    assert pdist(none, **metric).shape == pdist(one, **metric).shape == (0,)


@over_metrics()
@over("n_columns", [3, 3000])
def test_rows_without_entries(metric, n_columns):
    X, forms = np.zeros((3, n_columns)), [(storage, storage) for storage in STORAGES.values()]
    check_matrices(X, X, metric, forms=forms)
    check_matrices(X, np.eye(3, n_columns), metric, forms=forms)


def test_lists_and_memory_maps(rng, tmp_path):
    X, Y = sample(rng, 9)
    np.save(tmp_path / "y.npy", Y)
    mapped = np.load(tmp_path / "y.npy", mmap_mode="r")
    actual = pairwise_distances(X.tolist(), mapped)
    assert type(actual) is np.ndarray
    Oracle(X, Y).check_matrix(actual)


def test_broadcast_rows():
    X = np.broadcast_to(np.arange(70.0), (9, 70))
    check_matrices(X, np.broadcast_to(np.arange(9.0)[:, None], (9, 70)), {})


def test_data_frames_of_mixed_dtypes():
    frame = pytest.importorskip("pandas").DataFrame({"a": [0, 3], "b": [0, 4.0], "c": [True] * 2})
    assert pdist(frame).tolist() == [5]


def test_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([[0.0, 0.0], [3.0, 4.0]], requires_grad=True)
    assert_identical(pdist(tensor), np.float32([5]))


@over("form", FORMS)
def test_input_is_never_modified(rng, form):
    def contents(rows):
        names = ("data", "indices", "indptr", "row", "col") if sparse.issparse(rows) else ()
        parts = [getattr(rows, name) for name in names if hasattr(rows, name)]
        return tuple(np.array(part) for part in (dense(rows), *parts))

    X, w = form(random_rows(rng, 9, 50)), rng.random(50)
    before, w_before = contents(X), w.copy()
    for name, metric in METRICS.items():
        pairwise_distances(X, w=w if name in WEIGHTED else None, **metric)
    assert_identical((*contents(X), w), (*before, w_before))


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot")
@over("scale", [1e-25, 1e-12, 1, 1e25])
@over("width", [49, 1025])
def test_paired_float32_rows_of_any_magnitude(rng, each_isa, metric, scale, width):
    X, Y = (scale * rng.normal(size=(2, 9, width))).astype(np.float32)
    Y[0], Y[1], X[2] = X[0], 0, 0
    expected = pairwise_distances(X, Y, **metric, dtype=np.float64).diagonal()
    sizes = np.linalg.norm(X.astype(float), axis=1) * np.linalg.norm(Y.astype(float), axis=1)
    unit = {"cosine": 1, "negative_dot": sizes}.get(metric["metric"], expected)
    fits = (expected == 0) | ((abs(expected) > 1e-30) & (abs(expected) < 1e38))
    for _ in each_isa():
        found = paired_distances(X, Y, **metric)
        assert (abs(found - expected) <= 1e-5 * unit)[fits].all()


@over_metrics("cosine", "correlation")
@over("dtype", ["float32", "float64"])
def test_many_parallel_sparse_rows(rng, each_isa, metric, dtype):
    X = sparse.csr_array(
        (np.eye(5)[rng.integers(5, size=530)] * rng.normal(size=(530, 1))).astype(dtype)
    )
    for _ in each_isa():
        Oracle(X[:21], X, **metric).check_matrix(pairwise_distances(X[:21], X, **metric))
    matrix = pairwise_distances(X, **metric)
    Oracle(X, None, **metric).check_matrix(matrix)
    assert np.array_equal(pdist(X, **metric), matrix[np.triu_indices(530, 1)])


@over_metrics("cosine", "correlation")
@over("n_rows", [64, 65, 250, 1001])
@over("n_queries", [1, 2, 9])
def test_few_queries_against_many_rows_of_one_entry(rng, each_isa, metric, n_rows, n_queries):
    X = rng.normal(size=(n_queries, 24))
    Y = sparse.csr_array(np.eye(24)[rng.integers(24, size=n_rows)] * rng.normal(size=(n_rows, 1)))
    oracle = Oracle(X, Y, **metric)
    for _ in each_isa():
        oracle.check_matrix(pairwise_distances(X, Y, **metric))


@over("n_threads", [4, 12, 64])
def test_many_workers_change_nothing(rng, n_threads):
    X, Y = rng.normal(size=(301, 400)), rng.normal(size=(4099, 400))
    expected = pairwise_distances(X, Y, n_threads=1)
    assert np.array_equal(pairwise_distances(X, Y, n_threads=n_threads), expected)


@over_metrics("euclidean", "manhattan", "cosine", "negative_dot")
@over("dtype", FLOATS)
@over("value", {"NaN": np.nan, "infinity": -np.inf})
def test_paired_rows_that_are_summed_in_place_are_still_checked(metric, dtype, value):
    X, Y = np.zeros((2, 5, 40), dtype)
    Y[3, 39] = value
    with pytest.raises(ValueError, match=r"Y contains (NaN|infinity) in row 3"):
        paired_distances(X, Y, **metric)
