"""`Index`: it answers as `knn` does on the rows it holds, whatever happened to it before."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from simkern import Index, PackedBits, knn, radius_neighbors
from tests.datasets import HOSTILE, hostile, places
from tests.forms import (
    METRICS,
    STORAGES,
    over,
    over_metrics,
    packed,
    random_rows,
    replaces_a_mapped_file,
    widened,
)
from tests.oracle import Oracle, assert_identical

# A dtype, a width and a form.
KINDS = {
    "dense": ("float32", 40, np.asarray),
    "narrow": ("float64", 3, np.asarray),
    "bytes": ("uint8", 40, np.asarray),
    "sparse": ("float64", 12, sparse.csr_array),
    "wide": ("float32", 12, lambda rows: widened(rows, 10**9)),
    "bits": ("bool", 70, packed),
}
LINE = np.arange(6.0)[:, None]


def assert_holds(index, X, Y, ids, *, k=5, allow=None, **metric):
    """The index answers X as a search of Y does, with `ids` in place of positions."""
    ids = np.append(ids, -1).astype(np.int64)
    nearest = knn(X, Y, k=k, **metric)
    assert_identical(index.search(X, k, allow=allow), (nearest.distances, ids[nearest.indices]))
    radius = float(np.sort(nearest.distances[:, 0])[X.shape[0] // 2])
    distances, positions, offsets = radius_neighbors(X, Y, radius=radius, **metric)
    found = index.search_radius(X, radius, allow=allow)
    assert_identical(found, (distances, ids[positions], offsets))


@over_metrics()
@over("kind", KINDS)
def test_search_is_that_of_knn(rng, each_isa, metric, kind):
    dtype, n_columns, form = kind
    X, Y = (form(random_rows(rng, n, n_columns, dtype)) for n in (7, 150))
    for _ in each_isa():
        assert_holds(Index(Y, **metric), X, Y, np.arange(150), **metric)


def test_weights_and_haversine(rng):
    X, Y = places(rng, 9), places(rng, 3000)
    for metric in ({"metric": "haversine"}, {"metric": "minkowski", "p": 3, "w": [0.1, 2]}):
        index = pickle.loads(pickle.dumps(Index(Y[:2000], **metric)))
        index.add(Y[2000:])
        assert_holds(index, X, Y, np.arange(3000), **metric)


@over("name", list(HOSTILE))
@over_metrics("euclidean", "manhattan", "negative_dot")
def test_rows_unlike_those_it_was_built_on(rng, name, metric):
    first = rng.normal(size=(3000, 35)).astype(np.float32)
    X, later = hostile(name, rng, 20, 1000, 35)
    index = Index(first, **metric)
    index.search(first[:100], 1)
    index.add(later)
    assert_holds(index, np.vstack([X, first[:9]]), np.vstack([first, later]), range(4000), **metric)


def test_it_survives_a_change_of_instruction_set(rng, each_isa):
    X, Y = hostile("gaussian", rng, 100, 5000, 35)
    index = Index(Y)
    for _ in each_isa():
        index = pickle.loads(pickle.dumps(index))
        assert_holds(index, X, Y, np.arange(5000))


@over("storage", STORAGES)
def test_rows_and_queries_of_another_dtype_or_storage_lose_nothing(rng, storage):
    parts = [random_rows(rng, 9, 5, dtype) for dtype in ("uint8", "float32", "float64", "bool")]
    index = Index(storage(parts[0]))
    index.add(parts[1])
    index.add(sparse.coo_array(parts[2]))
    index.add(packed(parts[3]))
    Y = np.vstack(parts)
    for X in (Y, sparse.csr_array(Y), packed(parts[3])):
        assert_holds(index, X, Y, np.arange(36))


def test_one_query_gives_one_axis():
    distances, indices = Index(LINE).search([2.25], 2)
    assert (distances.tolist(), indices.tolist()) == ([0.25, 0.75], [2, 3])


def test_an_empty_index_finds_nothing_until_it_is_filled():
    index = Index(metric="manhattan")
    assert len(index) == len(index.ids) == 0
    assert_holds(index, LINE, LINE[:0], [])
    index = pickle.loads(pickle.dumps(index))
    assert index.add(LINE).tolist() == [0, 1, 2, 3, 4, 5]
    assert_holds(index, LINE, LINE, range(6), k=8, metric="manhattan")
    assert index.search(LINE[:0], 2).indices.shape == (0, 2)


def test_default_ids_are_never_reused(tmp_path):
    index = Index(LINE)
    index.remove([5, 4])
    assert_identical(index.add(LINE[:2]), np.int64([6, 7]))
    index.remove(index.ids)
    index.save(tmp_path / "index")
    for twin in (pickle.loads(pickle.dumps(index)), Index.load(tmp_path / "index"), index):
        assert twin.add(LINE[:1]).tolist() == [8]


def test_ties_follow_insertion_not_ids():
    index = Index(np.zeros((3, 1)), ids=[2**63 - 1, 9, 4])
    index.add([[0]], ids=[1])
    index.remove([9])
    index.add([[0]], ids=[9])
    assert index.search([0], 5).indices.tolist() == [2**63 - 1, 4, 1, 9, -1]


BAD_CHANGES = {
    "present_id": (lambda index: index.add(LINE[:2], ids=[10, 3]), "3"),
    "repeated_id": (lambda index: index.add(LINE[:2], ids=[10, 10]), "10"),
    "negative_id": (lambda index: index.add(LINE[:2], ids=[10, -1]), "ids?"),
    "fractional_id": (lambda index: index.add(LINE[:2], ids=[10, 11.5]), "ids?"),
    "huge_id": (lambda index: index.add(LINE[:2], ids=np.uint64([10, 2**63])), "ids?"),
    "too_few_ids": (lambda index: index.add(LINE[:2], ids=[10]), "ids?"),
    "wrong_width": (lambda index: index.add(np.ones((2, 3))), "columns"),
    "nan": (lambda index: index.add([[1], [np.nan]]), "row 1"),
    "unknown_id": (lambda index: index.remove([2, 77]), "77"),
    "mask_for_ids": (lambda index: index.remove([True, False]), "ids?"),
}


@over("case", BAD_CHANGES)
def test_a_refused_change_changes_nothing(case):
    change, word = case
    index = Index(LINE)
    with pytest.raises((KeyError, TypeError, ValueError), match=rf"\b{word}\b"):
        change(index)
    assert len(index) == 6
    assert_holds(index, LINE, LINE, range(6), k=8)
    assert index.add(LINE[:1]).tolist() == [6]


@pytest.mark.parametrize("allow", [[0.5], ["a"], np.ones((2, 6), bool), np.ones((6, 6, 1), bool)])
def test_a_bad_allow_is_named(allow):
    with pytest.raises((TypeError, ValueError), match="allow"):
        Index(LINE).search(LINE, 1, allow=allow)


@over("kind", KINDS)
@over_metrics("euclidean", "cosine", "jaccard")
@over("share", [0, 0.002, 0.5, 1])
def test_allow_by_ids_or_by_a_mask_of_ids(rng, kind, metric, share):
    dtype, n_columns, form = kind
    X, Y = (random_rows(rng, n, n_columns, dtype) for n in (20, 2000))
    ids, mask = rng.permutation(3000)[:2000], rng.random(3000) < share
    index, kept = Index(form(Y), ids=ids, **metric), mask[ids]
    for allow in (mask, ids[kept], [*ids[kept][::-1].tolist(), *ids[kept][:3].tolist()]):
        assert_holds(index, form(X), form(Y[kept]), ids[kept], allow=allow, **metric)


@over_metrics("euclidean", "manhattan", "cosine", "hamming")
@over("storage", STORAGES)
@over("n_columns", [3, 35])
def test_allow_by_a_mask_for_each_query(rng, metric, storage, n_columns):
    X, Y = (random_rows(rng, n, n_columns, "float32") for n in (40, 3000))
    mask = rng.random((40, 3000)) < np.linspace(0, 1, 40)[:, None] ** 4
    ids = rng.permutation(3000)
    index, oracle = Index(storage(Y), ids=ids, **metric), Oracle(X, Y, **metric)
    positions = np.append(np.argsort(ids), -1)
    with_stored_false = sparse.csr_array(mask | np.eye(40, 3000, dtype=bool))
    with_stored_false.data = mask[with_stored_false.nonzero()]
    for allow in (mask, np.asfortranarray(mask), sparse.coo_array(mask), with_stored_false):
        distances, found = index.search(storage(X), 5, allow=allow)
        oracle.check_neighbors((distances, positions[found]), 5, allowed=mask[:, ids])
        radius = distances[-1, -1]
        distances, found, offsets = index.search_radius(storage(X), radius, allow=allow)
        oracle.check_radius((distances, positions[found], offsets), radius, allowed=mask[:, ids])


def overwrite(rows):
    values = rows.data if sparse.issparse(rows) else getattr(rows, "array", rows)
    values[...] = 0


@over("kind", KINDS)
def test_later_changes_to_the_arguments_have_no_effect(rng, kind):
    dtype, n_columns, form = kind
    Y = random_rows(rng, 20, n_columns, dtype)
    first, second, ids = form(Y[:10].copy()), form(Y[10:].copy()), np.arange(20)
    index = Index(first, ids=ids[:10])
    index.add(second, ids=ids[10:])
    for argument in (first, second, ids):
        overwrite(argument)
    assert_holds(index, form(Y), form(Y), np.arange(20))


def test_a_read_only_view_and_the_weights_are_copied_too():
    Y, w = LINE.copy(), np.array([2.0])
    index = Index(np.broadcast_to(Y, Y.shape), w=w)
    Y[:], w[:] = 0, 1
    assert_holds(index, LINE, LINE, range(6), w=[2])


@over("kind", KINDS)
@replaces_a_mapped_file
def test_a_mapped_index_changes_its_file_only_on_save(rng, tmp_path, kind):
    dtype, n_columns, form = kind
    Y, path = random_rows(rng, 60, n_columns, dtype), tmp_path / "index"
    Index(form(Y[:50])).save(path)
    saved = path.read_bytes()
    index, bystander = Index.load(path, mmap=True), Index.load(str(path), mmap=True)
    index.add(form(Y[50:]))
    index.remove(range(5))
    assert path.read_bytes() == saved
    index.save(path)
    for changed in (index, Index.load(path), pickle.loads(pickle.dumps(index))):
        assert_holds(changed, form(Y), form(Y[5:]), range(5, 60))
    assert_holds(bystander, form(Y), form(Y[:50]), range(50))


def test_a_deep_copy_is_independent():
    index = Index(LINE)
    twin = copy.deepcopy(index)
    twin.remove([0])
    index.add([[9]])
    assert_holds(twin, LINE, LINE[1:], range(1, 6))
    assert index.ids.tolist() == list(range(7))


@over("kind", KINDS)
@over("name", ["euclidean", "manhattan", "cosine", "jaccard"])
def test_any_history_leaves_what_a_plain_list_would_hold(tmp_path, kind, name):
    dtype, n_columns, form = kind
    rng, metric = np.random.default_rng([n_columns, len(name)]), METRICS[name]
    pool = random_rows(rng, 500, n_columns, dtype)  # drawn from again and again, for ties
    index, used = Index(**metric), set()
    ids, rows = np.empty(0, np.int64), pool[:0]
    for step in range(40):
        action = rng.choice(
            ["add", "add_own", "remove", "pickle", "load"], p=[0.3, 0.2, 0.3, 0.1, 0.1]
        )
        if action in ("add", "add_own"):
            new = rng.choice(pool, rng.choice([0, 1, 1, 7, 100, 1500]))
            if action == "add":
                new_ids = index.add(form(new))
                assert used.isdisjoint(new_ids.tolist())
            else:
                new_ids = rng.permutation(np.setdiff1d(np.arange(len(ids) + 2000), ids))[: len(new)]
                assert_identical(index.add(form(new), ids=new_ids), new_ids)
            ids, rows = np.concatenate([ids, new_ids]), np.vstack([rows, new])
            used.update(new_ids.tolist())
        elif action == "remove":
            gone = rng.random(len(ids)) < rng.choice([0.01, 0.1, 0.6, 1], p=[0.4, 0.3, 0.2, 0.1])
            index.remove(rng.permutation(ids[gone]))
            ids, rows = ids[~gone], rows[~gone]
        elif action == "pickle":
            index = pickle.loads(pickle.dumps(index))
        else:
            index.save(tmp_path / str(step))
            index = Index.load(tmp_path / str(step), mmap=step % 2 == 0)
        assert len(index) == len(ids)
        assert_identical(index.ids, ids)
        X = form(rng.choice(pool, rng.choice([1, 30])))
        assert_holds(index, X, form(rows), ids, **metric)


@over("kind", KINDS)
def test_searches_beside_changes_see_each_change_whole(rng, kind):
    dtype, n_columns, form = kind
    X, Y = (random_rows(rng, n, n_columns, dtype) for n in (50, 3000))
    index, extra_ids = Index(form(Y)), np.arange(3000, 3500)
    extra = X.repeat(10, axis=0)
    states = [knn(form(X), form(rows), k=12) for rows in (Y, np.vstack([Y, extra]))]

    def search():
        for _ in range(10):
            found = index.search(form(X), 12)
            assert any(all(map(np.array_equal, found, state)) for state in states)

    with ThreadPoolExecutor(4) as pool:
        searches = [pool.submit(search) for _ in range(4)]
        for _ in range(15):
            index.add(form(extra), ids=extra_ids)
            index.remove(extra_ids)
        for future in searches:
            future.result()


def test_adds_from_several_threads_get_their_own_ids():
    index, rows = Index(), np.arange(400.0).reshape(100, 4, 1)
    with ThreadPoolExecutor(4) as pool:
        ids = np.concatenate(list(pool.map(index.add, rows)))
    assert_identical(np.sort(ids), np.arange(400))
    assert_identical(index.search(rows.reshape(-1, 1), 1).indices[:, 0], ids)


def test_ids_past_a_mask_and_ids_not_held_are_not_allowed():
    index = Index(LINE, ids=[0, 1, 2, 2**62, 4, 5])
    index.remove([1])
    mask = np.ones(3, bool)
    for allow in (mask, mask[None], sparse.csr_array(mask[None]), {0, 1, 2, 99}):
        assert index.search([9], 3, allow=allow).indices.tolist() == [2, 0, -1]
    for nothing in ([], mask[:0], mask[None, :0]):
        assert index.search([9], 1, allow=nothing).indices.tolist() == [-1]


@over("kind", KINDS)
@over("share", [0.003, 0.1, 0.7])
def test_filters_span_segments_and_skip_removed_rows(rng, kind, share):
    dtype, n_columns, form = kind
    X, Y = (random_rows(rng, n, n_columns, dtype) for n in (9, 12_000))
    index = Index(form(Y[:10_000]))
    index.add(form(Y[10_000:]), ids=np.arange(12_000, 10_000, -1))
    ids = index.ids
    index.remove(ids[::7])
    mask = rng.random(12_001) < share
    kept = mask[ids] & (np.arange(12_000) % 7 > 0)
    grid = np.tile(mask, (9, 1))
    for allow in (mask, mask.nonzero()[0], grid, sparse.csr_array(grid)):
        assert_holds(index, form(X), form(Y[kept]), ids[kept], allow=allow)


def test_large_integers_stay_exact_beside_floats():
    index = Index(np.int64([[2**60], [2**60 + 1]]))
    index.add([[0.5]])
    index.add(np.uint64([[2**63 + 1]]))
    index.add(np.int8([[-1]]))
    assert index.search(np.int64([2**60 + 1]), 2).distances.tolist() == [0, 1]
    assert index.search(np.uint64([2**63]), 1).distances.tolist() == [1]
    assert index.search([0], 2).distances.tolist() == [0.5, 1]


def test_rows_added_one_by_one_are_copied_few_times_into_few_segments(rng):
    index, n_copied, rows = Index(), 0, rng.random((2000, 1, 2048))
    for row in rows:
        index.add(row)
        n_copied += index._snapshot.segments[-1].ids.n_rows
        assert len(index._snapshot.segments) <= 6
    assert n_copied < 20 * len(rows)


@over("n_threads", [0, 1.5])
def test_a_bad_thread_count_is_refused_by_every_method(n_threads):
    for call in (Index().add, Index(LINE).remove, partial(Index().search, k=1)):
        with pytest.raises((TypeError, ValueError), match="n_threads"):
            call(LINE.astype(np.uint8), n_threads=n_threads)


@over("narrow", {"bytes": lambda a: a, "bits": lambda a: PackedBits(a[:, :32])})
def test_one_wide_row_does_not_widen_the_rest(rng, narrow):
    rows = rng.integers(256, size=(20_000, 256), dtype=np.uint8)
    index = Index([[0.5] * 256], "hamming")
    index.add(narrow(rows))
    assert len(pickle.dumps(index)) < 1.1 * rows.nbytes
    assert index.search([0.5] * 256, 2).indices.tolist() == [0, 1]


@over("ids", ["ab", b"ab"])
def test_a_string_is_no_ids(ids):
    with pytest.raises(TypeError, match="ids must hold integers"):
        Index(np.eye(2), ids=ids)
