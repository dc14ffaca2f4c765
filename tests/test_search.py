"""`knn` and `radius_neighbors`: order, ties, boundaries, and every form of input."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy import sparse

from simkern import Index, knn, radius_neighbors
from simkern._engine.copying import row_major_copy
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
    with_special_rows,
)
from tests.oracle import Oracle, assert_identical
from tests.sinks import check_searches

DENSE, SPARSE = np.asarray, sparse.csr_array
PAIRINGS = [(DENSE, DENSE), (SPARSE, SPARSE), (DENSE, SPARSE), (SPARSE, DENSE)]


def sample(rng, n_columns, dtype="float64", density=0.7):
    return with_special_rows(*(random_rows(rng, n, n_columns, dtype, density) for n in (9, 70)))


def column(*values):
    return np.array(values, float)[:, None]


@over_metrics()
@over("dtype", DTYPES)
def test_every_dtype(rng, each_isa, metric, dtype):
    forms = PAIRINGS[:1] if dtype == "float16" else PAIRINGS[:2]
    forms += [(packed, packed), (packed, DENSE), (SPARSE, packed)] * (dtype == "bool")
    for n_columns in (3, 70):
        X, Y = sample(rng, n_columns, dtype)
        check_searches(X, Y, metric, each_isa, forms)
        check_searches(X, None, metric, forms=forms)


@over("form", FORMS)
def test_every_form_gives_the_dense_answer(rng, form):
    X, Y = sample(rng, 53, "float32", density=0.2)
    for metric in METRICS.values():
        check_searches(X, Y, metric, forms=[(DENSE, DENSE), (form, form), (DENSE, form)])


@over_metrics()
@over("dtype", ["float16", "float32", "uint8", "int64", "bool"])
def test_the_dtype_that_holds_a_value_changes_nothing(rng, metric, dtype):
    X, Y = sample(rng, 20, dtype)
    expected = knn(X.astype(float), Y.astype(float), k=9, **metric)
    assert_identical(knn(X, Y, k=9, **metric), expected)
    assert_identical(knn(X.astype(float), Y, k=9, **metric), expected)
    check_searches(random_rows(rng, 9, 20), Y, metric)


@over_metrics(*WEIGHTED)
@over("dtype", [*FLOATS, "bool"])
def test_weights(rng, each_isa, metric, dtype):
    for n_columns, density in [(3, 0.7), (70, 0.7), (2100, 0.01)]:
        X, Y = sample(rng, n_columns, dtype, density)
        w = rng.lognormal(0, 3, n_columns) * (np.arange(n_columns) % 4 != 1)
        check_searches(X, Y, metric | {"w": w}, each_isa, PAIRINGS[:2])


@over_metrics()
def test_wide_sparse_rows_that_seldom_overlap(rng, each_isa, metric):
    X, Y = sample(rng, 2100, "float32", density=0.003)
    check_searches(X, Y, metric, each_isa, PAIRINGS, k=20)


@over_metrics()
@over("k", [1, 2, 16, 17, 69, 70, 71, 200])
def test_any_k_and_missing_neighbors(rng, metric, k):
    X, Y = sample(rng, 5)
    check_searches(X, Y, metric, forms=PAIRINGS[:2], k=k)
    check_searches(Y, None, metric, forms=PAIRINGS[:2], k=k)


@over_metrics()
@over("storage", STORAGES)
def test_include_self_puts_each_row_first(rng, metric, storage):
    X = sample(rng, 5)[1]
    oracle = Oracle(X, **metric)
    for k in (1, 4, 70, 71):
        nearest = knn(storage(X), k=k, include_self=True, **metric)
        oracle.check_neighbors(nearest, k, include_self=True)
    around = radius_neighbors(storage(X), radius=0.75, include_self=True, **metric)
    oracle.check_radius(around, 0.75, include_self=True)


@over("storage", STORAGES)
def test_ties_go_to_the_earlier_row(storage):
    result = knn(storage(column(0)), storage(column(1, -1, 1, -1, 1, 0)), k=3)
    assert result.indices.tolist() == [[5, 0, 1]]
    assert result.distances.tolist() == [[0, 1, 1]]


@over("storage", STORAGES)
def test_a_row_is_not_its_own_neighbor_but_its_duplicates_are(storage):
    X = storage(column(0, 0, 5))
    assert knn(X, k=1).indices.tolist() == [[1], [0], [0]]
    assert knn(X, k=2, include_self=True).indices.tolist() == [[0, 1], [1, 0], [2, 0]]
    assert knn(X, X, k=1).indices.tolist() == [[0], [0], [2]]
    around = radius_neighbors(X, radius=0)
    assert (around.indices.tolist(), around.offsets.tolist()) == ([1, 0], [0, 1, 2, 2])
    assert radius_neighbors(X, X, radius=0).indices.tolist() == [0, 1, 0, 1, 2]


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 3e4), ("float64", 1e9)])
@over("n_queries", [1, 3000])
@over("storage", STORAGES)
def test_neighbors_far_from_the_origin(dtype, offset, n_queries, storage):
    X, Y = np.full((n_queries, 1), offset, dtype), (offset + column(2, 1, 0)).astype(dtype)
    distances, indices = knn(storage(X), storage(Y), k=3)
    assert (indices == [2, 1, 0]).all()
    assert (distances == [0, 1, 2]).all()


def test_rows_that_share_no_column_are_neighbors_too():
    result = knn(SPARSE(np.eye(3)[:1]), SPARSE(np.eye(3)[1:]), k=2, metric="cosine")
    assert (result.indices.tolist(), result.distances.tolist()) == ([[0, 1]], [[1, 1]])


@over("storage", STORAGES)
@over("dtype", [*FLOATS, "uint8"])
def test_the_radius_is_inclusive(storage, dtype):
    x, y = storage(np.zeros((1, 3), dtype)), storage(np.ones((1, 3), dtype))
    assert radius_neighbors(x, y, radius=3**0.5).indices.tolist() == [0]
    assert radius_neighbors(x, y, radius=np.nextafter(3**0.5, 0)).indices.tolist() == []


@over_metrics()
@over("storage", STORAGES)
def test_the_radius_is_judged_on_the_distance_returned(rng, metric, storage):
    x, Y = storage(random_rows(rng, 1, 9, "float32")), storage(random_rows(rng, 30, 9, "float32"))
    distances = knn(x, Y, k=30, **metric).distances[0]
    for radius in (*distances, *np.nextafter(distances[distances != 0], -np.inf), np.inf):
        found = radius_neighbors(x, Y, radius=radius, **metric)
        assert_identical(found.distances, distances[distances <= radius])


@over("storage", STORAGES)
def test_rows_too_far_for_float64_are_still_neighbors(storage):
    result = knn(storage(column(1e308)), storage(column(-1e308, 0)), k=3)
    assert result.indices.tolist() == [[1, 0, -1]]
    assert result.distances.tolist() == [[1e308, np.inf, np.inf]]


@over_metrics()
@over("form", STORAGES | {"packed": packed})
def test_zero_rows_and_lone_rows(metric, form):
    none, one, three = (np.ones((n, 4)) for n in (0, 1, 3))
    for X, Y in [(none, three), (three, none), (none, None), (one, None)]:
        check_searches(X, Y, metric, forms=[(form, form)])


def test_results_are_named_tuples():
    assert knn([[0], [1]], k=1)._fields == ("distances", "indices")
    assert radius_neighbors([[0], [1]], radius=1)._fields == ("distances", "indices", "offsets")


@over("dtype", ["float32", "float64", "int32", "uint64", "int16", ">f4"])
def test_rows_in_fortran_order_are_copied_to_the_bit(rng, dtype):
    values = np.frombuffer(rng.bytes(8 * 2001 * 300), dtype)[: 2001 * 600]
    values = values.reshape(2001, -1, order="F")
    for rows in (values, values[::-1], np.ascontiguousarray(values)[:, 1:]):
        copy = row_major_copy(rows, None)
        assert copy.flags.c_contiguous
        assert copy.dtype == rows.dtype
        assert copy.tobytes() == rows.tobytes()


def test_a_search_does_not_depend_on_the_order_of_the_array(rng):
    X = rng.normal(size=(1500, 200))
    assert_identical(knn(np.asfortranarray(X), k=3), knn(X, k=3))
    assert_identical(knn(X[:400], np.asfortranarray(X), k=3), knn(X[:400], X, k=3))


PRESUMING = (
    "euclidean",
    "manhattan",
    "cosine",
    "correlation",
    "negative_dot",
    "chebyshev",
)


@over_metrics(*PRESUMING)
@over("dtype", ["float32", "float64"])
@over("exponent", [-0.99, -0.6, -0.3, 0, 0.3, 0.6, 0.97])
@over("n_queries", [3, 100])
def test_rows_that_are_unlike_the_first(rng, metric, dtype, exponent, n_queries):
    """A large Y is not surveyed beforehand, as an index's rows are."""
    X, Y = (rng.normal(size=(n, 64)).astype(dtype) for n in (n_queries, 4200))
    Y[700:1100] *= np.finfo(dtype).max ** exponent
    X[1], Y[50], Y[800] = 0, 0, Y[801]
    Y[90] = X[0]
    found = knn(X, Y, k=12, **metric)
    assert_identical(found, Index(Y, **metric).search(X, 12))
    Oracle(X[:3], Y, **metric).check_neighbors([part[:3] for part in found], 12)


@over_metrics(*PRESUMING)
@over("value", [np.nan, np.inf, -np.inf])
@over("place", [(0, 0), (1234, 40), (4199, 64)])
def test_rows_that_are_checked_on_the_way_are_refused_all_the_same(
    rng, each_isa, metric, value, place
):
    Y = rng.normal(size=(4200, 65)).astype(np.float32)
    Y[1:10] = 0  # which leave a query of zeros nothing more to find
    queries = [Y[20:21].copy(), Y[20:220].copy(), Y[1:2].copy(), Y[:0]]
    Y[place] = value
    searches = [partial(knn, k=3), partial(knn, k=4000), partial(radius_neighbors, radius=0)]
    for _ in each_isa():
        for X, search in product(queries, searches):
            with pytest.raises(ValueError, match=f"Y contains (NaN|infinity) in row {place[0]}$"):
                search(X, Y, **metric)


@over("n_rows", [1, 100])
def test_rows_that_share_their_memory_are_checked_in_full(rng, n_rows):
    row = rng.random(300_000 // n_rows)
    row[2500] = np.nan
    with pytest.raises(ValueError, match="Y contains NaN in row 0"):
        knn(np.ones((3, len(row))), np.broadcast_to(row, (n_rows, len(row))), k=10)
