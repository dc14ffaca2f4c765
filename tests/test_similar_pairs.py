import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from simkern import _copies, _set_input, similar_pairs
from simkern._engine.copying import concatenated
from simkern._engine.pair_order import order_pairs
from simkern._engine.set_probe import PAIR
from simkern._joins import Join, bandings_worth_trying
from simkern._set_input import as_sorted_sets
from tests.forms import FORMS, over, packed, random_rows
from tests.set_oracle import SIMILARITIES, as_csr, families, pairs, pairs_at, triples


@pytest.fixture
def lsh(monkeypatch):
    """Make LSH run wherever it may, although the exact join would be faster."""
    monkeypatch.setattr("simkern._joins.exact_join_cost", lambda *_: 1e30)


@over("metric", list(SIMILARITIES))
@over("threshold", [1e-300, 0.1, 0.3, 0.5, 2 / 3, 0.8, 0.95, 1.0])
@over("n_columns", [12, 300, 10**12])
def test_the_exact_join_finds_every_pair(each_isa, rng, metric, threshold, n_columns):
    sets = families(rng, 200, n_columns)
    X, Y = sets[:70], sets[70:]
    options = {"threshold": threshold, "metric": metric}
    alone, across = pairs(sets, **options), pairs(X, Y, **options)
    assert alone
    for _ in each_isa():
        assert triples(similar_pairs(as_csr(sets, n_columns), **options)) == alone
        assert triples(similar_pairs(X, as_csr(Y, n_columns), **options)) == across
        assert triples(similar_pairs(as_csr(X, n_columns), Y, **options)) == across


SMALL_SETS = st.lists(st.frozensets(st.integers(0, 9)), max_size=25)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    X=SMALL_SETS,
    Y=st.none() | SMALL_SETS,
    metric=st.sampled_from(list(SIMILARITIES)),
    sizes=st.lists(st.integers(1, 9), min_size=3, max_size=3).map(sorted),
    toward=st.sampled_from([None, 0, 1]),
)
def test_thresholds_on_and_beside_a_similarity(X, Y, metric, sizes, toward):
    threshold = SIMILARITIES[metric](*sizes)
    options = {"threshold": threshold if toward is None else np.nextafter(threshold, toward)}
    assert triples(similar_pairs(X, Y, metric=metric, **options)) == pairs(
        X, Y, metric=metric, **options
    )


@over("metric", list(SIMILARITIES))
def test_sets_of_very_different_and_very_large_sizes(metric):
    sets = [set(range(start, start + n)) for n in (3, 900, 70_000, 90_000) for start in (0, 2)]
    for threshold in (0.005, 0.75):
        options = {"threshold": threshold, "metric": metric}
        assert triples(similar_pairs(sets, **options)) == pairs(sets, **options)
        assert triples(similar_pairs(sets, sets, **options)) == pairs(sets, sets, **options)


@over("recall", [1.0, 0.99])
@pytest.mark.usefixtures("lsh")
def test_boundaries_and_false_candidates(recall):
    def found(sets, threshold):
        return triples(similar_pairs(sets, threshold=threshold, recall=recall))

    assert found([{1, 2, 3, 4}, {1, 2, 3, 4, 5}], 0.8) == [(0, 1, 0.8)]
    assert found([{1, 2}, {1, 2, 3}, {2, 1}], 1.0) == [(0, 2, 1.0)]
    assert found([range(1, 11), range(4, 14)], 0.6) == []
    assert found([set(), set(), {1}], 0.1) == []


@over("metric", list(SIMILARITIES))
@over("threshold", [0.01, 0.3, 0.8, 1.0])
@pytest.mark.usefixtures("lsh")
def test_the_lsh_join_returns_true_pairs_only(each_isa, rng, metric, threshold):
    sets = families(rng, 300, 1000)
    for X, Y in ((sets, None), (sets[:100], sets[100:])):
        options = {"threshold": threshold, "metric": metric}
        expected = pairs(X, Y, **options)
        found = [triples(similar_pairs(X, Y, recall=0.5, **options)) for _ in each_isa()]
        assert found == [sorted(set(found[0]) & set(expected))] * len(found)
        assert len(found[0]) >= 0.5 * len(expected) > 0
        assert triples(similar_pairs(X, Y, recall=1 - 1e-9, **options)) == expected


@over("size", [5, 50, 500, 5000])
@pytest.mark.usefixtures("lsh")
def test_recall_at_the_threshold(size):
    sets = as_csr(pairs_at(0.8, size, 2000))
    found = similar_pairs(sets, threshold=0.8, recall=0.99)
    assert 1956 <= len(found) <= 2000
    assert (found.similarity == 0.8).all()


@pytest.mark.usefixtures("lsh")
def test_recall_of_cosine_for_nested_sets_whose_jaccard_is_least():
    found = similar_pairs(
        as_csr(pairs_at(0.25, 40, 2000)), threshold=0.5, metric="cosine", recall=0.9
    )
    assert 1800 <= len(found) < 2000


@pytest.mark.usefixtures("lsh")
def test_the_seed_decides_which_pairs_are_missed():
    sets = as_csr(pairs_at(0.5, 20, 1000))
    first, again, other = (
        triples(similar_pairs(sets, threshold=0.5, recall=0.5, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other


@over("recall", [1.0, 0.9])
@pytest.mark.usefixtures("lsh")
def test_many_rows_on_any_number_of_threads(rng, recall):
    n = 40_000
    rows = rng.integers(0, 10**6, (n, 12)) * 16 + np.arange(12)
    rows = np.vstack([rows, rows])
    rows[n:, 0] += 15
    one, several = (
        similar_pairs(as_csr(rows), threshold=0.8, recall=recall, n_threads=t) for t in (1, 5)
    )
    assert triples(one) == triples(several)
    assert len(one) >= recall * n
    assert set(triples(one)) <= {(i, i + n, 11 / 13) for i in range(n)}


@over("form", FORMS | {"packed": packed, "frame": pd.DataFrame})
@over("signed", [False, True])
def test_rows_are_their_non_zero_columns(rng, form, signed):
    rows = random_rows(rng, 20, 11, density=0.5)
    expected = pairs([set(np.flatnonzero(row)) for row in rows], threshold=0.7, metric="cosine")
    matrix = form(rows if signed else abs(rows))
    assert triples(similar_pairs(matrix, threshold=0.7, metric="cosine")) == expected != []


@over("fault", ["order", "repeat", "zero", "column"])
@over("route", ["bands", "exact", "copies"])
def test_one_fault_in_a_matrix_is_found_by_whichever_pass_comes_first(
    each_isa, rng, monkeypatch, fault, route
):
    monkeypatch.setattr(
        Join, "cheapest", lambda _, options: None if route == "exact" else options[0]
    )
    sets = [sorted(rng.choice(10**6, 40, replace=False).tolist()) for _ in range(150)]
    sets = sets[:5] * 60 if route == "copies" else sets * 2
    matrix = sparse.csr_array((np.ones(12_000), np.ravel(sets), 40 * np.arange(301)), (300, 10**6))
    columns, options = matrix.indices[-80:-40], {"threshold": 0.9, "recall": 1 - 1e-9}
    if fault == "column":
        columns[-1] = 10**6
        with pytest.raises(ValueError, match="Y is a malformed CSR matrix: row 298"):
            similar_pairs(matrix[:9], matrix, **options)
        return
    if fault == "order":
        columns[:] = columns[::-1].copy()
    else:
        sets[-2] = sets[-2][1:]
        columns[0], matrix.data[-80] = (columns[1], 1) if fault == "repeat" else (columns[0], 0)
    sets = list(map(set, sets))
    within, across = pairs(sets, None, threshold=0.9), pairs(sets[:150], sets, threshold=0.9)
    for _ in each_isa():
        assert triples(similar_pairs(matrix, **options)) == within
        assert triples(similar_pairs(iter(sets[:150]), matrix, **options)) == across


def test_repeated_tokens_count_once_across_batches(rng, monkeypatch, capsys):
    monkeypatch.setattr(_set_input, "_BATCH", 50)
    texts = [list(rng.choice(list("abcdefgh"), rng.integers(12))) for _ in range(60)]
    found = similar_pairs(iter(texts), threshold=0.6, metric="tanimoto", progress=True)
    assert triples(found) == pairs(list(map(set, texts)), threshold=0.6)
    assert "100%" in capsys.readouterr().err


def test_y_that_is_x_is_an_ordinary_y():
    sets = iter([{1}, {2}, {1}])
    found = similar_pairs(sets, sets, threshold=1)
    assert triples(found) == [(0, 0, 1), (0, 2, 1), (1, 1, 1), (2, 0, 1), (2, 2, 1)]


@over("recall", [1.0, 0.9])
def test_no_rows(recall):
    for X, Y in (([], None), ([], [{1}]), ([{1}], []), (np.empty((0, 3)), None)):
        found = similar_pairs(X, Y, threshold=0.5, recall=recall)
        assert len(found) == 0
        assert [column.dtype for column in found.to_dict().values()] == ["i8", "i8", "f8"]


@over("metric", list(SIMILARITIES))
@over("colliding", [False, True])
def test_copies(rng, monkeypatch, metric, colliding):
    if colliding:
        monkeypatch.setattr(_copies, "fingerprints", lambda sets, _: sets.sizes % 2 + 1)
    distinct = [set(), {1, 2, 3}, {1, 2, 3, 4}, {2, 3, 4}, {8, 9}]
    copies = [distinct[i] for i in rng.integers(5, size=90)] + [{1, 2}]
    for X, Y in ((copies, None), (copies, distinct), (distinct, copies), (copies, copies[::-1])):
        options = {"threshold": 0.7, "metric": metric}
        assert triples(similar_pairs(X, Y, **options)) == pairs(X, Y, **options)


def test_giant_groups_that_narrowly_miss_each_other():
    X, Y = (as_csr(np.tile(np.arange(start, start + 10), (300_000, 1))) for start in (0, 1))
    assert len(similar_pairs(X, Y, threshold=0.82, recall=0.99)) == 0


@over("metric", list(SIMILARITIES))
@over("recall", [1.0, 0.99])
@pytest.mark.parametrize(("size", "threshold"), [(2, 0.51), (5, 0.3), (20, 0.8)])
@over("self_join", [True, False])
def test_a_column_that_every_row_has_adds_no_candidates(metric, recall, size, threshold, self_join):
    def sets(first):
        rows = first + np.arange(n * size).reshape(n, size)
        rows[:, 0] = 0
        return as_sorted_sets(as_csr(rows), "X", None)

    n = 30_000
    join = Join(None if self_join else sets(n * size), sets(0), metric, threshold, None)
    assert (
        join.probe(join.cheapest(bandings_worth_trying(metric, threshold, recall)), 0).cost(None)
        < 1000 * n
    )


def test_the_faster_join_is_chosen(rng):
    def banding(rows, threshold, metric="jaccard", recall=0.99):
        sets = as_sorted_sets(as_csr(rows), "X", None)
        options = bandings_worth_trying(metric, threshold, recall)
        return Join(None, sets, metric, threshold, None).cheapest(options)

    large = rng.integers(0, 10**9, (2000, 300))
    assert banding(large, 0.8) is not None
    assert banding(large, 0.8, recall=1) is None
    assert banding(large, 0.8, "containment") is None
    assert banding(large, 0.001) is None
    large[:, :250] = np.arange(250)  # boilerplate, which makes every pair collide in some band
    assert banding(large, 0.8) is None


@over("recall", [1.0, 0.99])
def test_memory_grows_linearly(rng, recall):
    def peak(n):
        sets = as_csr(rng.integers(0, 10**9, (n, 30)))
        tracemalloc.start()
        similar_pairs(sets, threshold=0.8, recall=recall)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(100_000) < 11 * peak(10_000)


def test_the_table():
    found = similar_pairs([{1, 2}, {1, 2, 3}], threshold=0.5)
    assert repr(found) == "Pairs: 1 row\nleft  right  similarity\n   0      1    0.666667"
    assert pd.DataFrame(found.to_dict()).to_dict("list") == {
        "left": [0],
        "right": [1],
        "similarity": [2 / 3],
    }
    lines = repr(similar_pairs([{1}] * 100, threshold=1)).splitlines()
    assert (lines[0], len(lines)) == ("Pairs: 4,950 rows", 13)
    assert (lines[7].split(), lines[-1].split()) == (["..."] * 3, ["98", "99", "1"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("threshold", value) for value in (0, 1.01, np.nan, "0.5", None)),
        *(("recall", value) for value in (0, 99, True)),
        *(("metric", value) for value in ("euclidean", ["jaccard"])),
        ("seed", -1),
        ("n_threads", 0),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        similar_pairs([{1}], **{"threshold": 0.5, name: value})


@pytest.mark.parametrize(
    ("Y", "message"),
    [
        (np.ones((2, 4)), "X has 3 columns, but Y has 4"),
        (sparse.csr_array([[1, 1, 1], [0, np.nan, 0]]), "Y contains NaN in row 1"),
        ([[0, 1, 1]], r"map\(set, Y\)"),
        (["oak"], "row 0 of Y"),
        (np.float64(1), "Y must be 2-D"),
        (np.broadcast_to(True, (2**31, 3)), "more than 2,147,483,647 sets"),
    ],
)
def test_bad_sets(Y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        similar_pairs(np.eye(3), Y, threshold=0.5)


@over("n_pairs", [0, 1, 2, 300, 5000])
@over("n_rows", [1, 70, 10**5, 2**31 - 1])
def test_pairs_are_ordered_however_few_they_are_beside_the_rows(rng, n_pairs, n_rows):
    pairs = np.empty(n_pairs, PAIR)
    pairs["left"] = n_rows - 1 - (n_rows * rng.random(n_pairs) ** 9).astype(int)
    pairs["right"] = 2**31 - 2 - 400_000 * rng.permutation(n_pairs)
    pairs["similarity"] = rng.random(n_pairs)
    for column, name in zip(order_pairs(pairs, 3), PAIR.names, strict=True):
        assert_array_equal(column, np.sort(pairs)[name])


@over("n_threads", [1, 5])
def test_batches_are_joined_as_numpy_would(rng, n_threads):
    parts = [rng.integers(2**32, size=n, dtype=np.uint32) for n in (0, 700_001, 1, 0, 90_000)]
    for some in (parts, parts[:1] * 2, [parts[1][::3], parts[4].astype(np.uint64) << 20]):
        joined, expected = concatenated(some, n_threads), np.concatenate(some)
        assert joined.dtype == expected.dtype
        assert_array_equal(joined, expected)
