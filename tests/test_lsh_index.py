import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from simkern import LSHIndex, _lsh_segments
from simkern._bands import bandings
from simkern._engine.sketch import write_band_keys
from simkern._set_input import as_sorted_sets
from simkern._storage import Contents, read_file, write_file
from tests.forms import over
from tests.set_oracle import as_csr, families, pairs, pairs_at, triples

# With this recall LSH misses nothing in a small test; with 1 the index is exact.
RECALLS = over("recall", [1 - 1e-9, 1])


def expected_pairs(queries, held, threshold):
    ids = sorted(held)
    found = pairs(queries, [held[i] for i in ids], threshold=threshold)
    return [(left, ids[right], similarity) for left, right, similarity in found]


@RECALLS
@over("threshold", [0.01, 0.5, 0.8, 1])
def test_any_history_of_changes_answers_as_a_dict_does(rng, monkeypatch, recall, threshold):
    monkeypatch.setattr(_lsh_segments, "_SMALL", 0)
    pool, index, held = families(rng, 150, 500), LSHIndex(threshold, recall=recall), {}
    for _ in range(60):
        sets = [pool[i] for i in rng.integers(150, size=rng.choice([0, 1, 1, 3, 30]))]
        form = as_csr(sets, 500) if rng.random() < 0.5 else sets
        action = rng.choice(["add", "add with ids", "remove"])
        if action == "add":
            held |= zip(index.add(form).tolist(), sets, strict=True)
        elif action == "add with ids":
            ids = rng.permutation(sorted(set(range(600)) - set(held)))[: len(sets)].tolist()
            assert index.add(form, ids).tolist() == ids
            held |= zip(ids, sets, strict=True)
        else:
            ids = [i for i in held if rng.random() < 0.15]
            index.remove(ids)
            held = {i: held[i] for i in held if i not in ids}
        assert len(index) == len(held)
        assert triples(index.query(form)) == expected_pairs(sets, held, threshold)
    assert triples(index.query(pool)) == expected_pairs(pool, held, threshold) != []


@over("threshold", [0.05, 0.3, 0.5, 0.8, 0.95])
@over("size", [20, 100, 1000])
@over("recall", [0.5, 0.99])
def test_recall_at_the_threshold(threshold, size, recall):
    sets = as_csr(pairs_at(threshold, size, 2000))
    index = LSHIndex(threshold, recall=recall, seed=size)
    index.add(sets[::2])
    found = index.query(sets[1::2])
    assert len(found) >= 2000 * recall
    assert (found.left == found.right).all()
    assert (found.similarity == threshold).all()


@over("size", [10, 30, 100])
def test_every_banding_misses_about_as_often_as_independent_slots(size):
    """Few bands and sets of about as many members as slots are where dependence tells most."""
    n = 20_000
    sets = as_sorted_sets(as_csr(pairs_at(0.7, size, n)), "X", None)
    for banding in bandings(0.7, 0.8, 128):
        keys = banding.keys(sets, 0, None)
        missed = (keys[:, ::2] != keys[:, 1::2]).all(axis=0).mean()
        independent = (1 - 0.7**banding.depth) ** banding.n_bands
        assert independent <= 0.1
        assert missed <= 1.1 * independent + 4 * (independent / n) ** 0.5

        whole = np.empty(keys.shape, np.uint64)
        write_band_keys(sets, 0, banding.depth, whole, None, False)
        assert (whole >> 32 == keys).all()


def test_crowded_buckets_change_no_answer(rng):
    rows = rng.integers(100, 10**9, (3000, 40))
    rows[:, :34] = np.arange(34)
    queries = rows.copy()
    queries[:, -4:] += 1
    index = LSHIndex(0.8, recall=0.1)
    index.add(as_csr(rows))
    together = triples(index.query(as_csr(queries)))
    singly = [
        (i, *pair[1:]) for i in range(200) for pair in triples(index.query([set(queries[i])]))
    ]
    assert together[: len(singly)] == singly
    assert 300 < len(together) < 3000


@over("recall", [0.99, 1])
def test_copies_and_a_shared_column_are_not_quadratic(recall):
    n = 200_000
    index = LSHIndex(0.82, recall=recall)
    index.add(as_csr(np.tile(np.arange(10), (n, 1))))
    assert len(index.query(as_csr(np.tile(np.arange(1, 11), (n, 1))))) == 0
    rows = np.column_stack([np.zeros(n, int), np.arange(1, n + 1)])
    index = LSHIndex(0.5, recall=recall)
    index.add(as_csr(rows))
    assert triples(index.query(as_csr(rows))) == [(i, i, 1) for i in range(n)]


def test_at_most_16_bytes_a_set_and_band(rng):
    n, size, n_bands = 40_000, 4, LSHIndex()._scheme.banding.n_bands
    sets = as_csr(rng.integers(10**9, size=(n, size)), 10**9)
    tracemalloc.start()
    index = LSHIndex()
    for start in range(0, n, 1000):
        index.add(sets[start : start + 1000])
    for start in range(6):
        index.remove(np.arange(start, n, 10))
        held, _ = tracemalloc.get_traced_memory()
        assert held <= len(index) * (16 * n_bands + 2 * (4 * size + 16))
    tracemalloc.stop()


def test_ids_count_up_and_a_refused_change_leaves_no_trace():
    index = LSHIndex()
    assert index.add(np.eye(2, 3)).tolist() == [0, 1]
    index.remove(1)
    for change, message in [
        (lambda: index.add([{2}, {1}], [5, 0]), "0, which is in the index already"),
        (lambda: index.add([{2}], [5, 6]), "one entry for each"),
        (lambda: index.add([{2}, "oak"]), "row 1 of sets"),
        (lambda: index.add(np.eye(4)), "sets has 4 columns, but the index has 3"),
        (lambda: index.query(np.eye(4)), "sets has 4 columns"),
        (lambda: index.remove([0, 1]), "1, which is not in the index"),
        (lambda: index.remove([0], n_threads=0), "n_threads"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            change()
    assert triples(index.query(np.eye(3))) == [(0, 0, 1)]
    assert index.add([{2}]).tolist() == [2]
    assert repr(index) == "<LSHIndex: 2 sets, threshold=0.8, recall=0.99>"


def test_later_changes_to_the_input_do_not_reach_the_index(capsys):
    matrix, index = as_csr([[1, 2], [3]]), LSHIndex()
    ids = index.add(matrix, [7, 4], progress=True)
    matrix.indices[:], matrix.indptr[:], ids[:] = 9, 0, 0
    assert triples(index.query([{3}, {1, 2}], progress=True)) == [(0, 4, 1), (1, 7, 1)]
    assert "100%" in capsys.readouterr().err


def through_a_file(index, folder):
    index.save(folder / "index")
    return LSHIndex.load(folder / "index")


@over(
    "restore",
    {
        "file": through_a_file,
        "pickle": lambda index, _: pickle.loads(pickle.dumps(index)),
        "copy": lambda index, _: copy.copy(index),
    },
)
@over("recall", [0.3, 1])
def test_a_restored_index_answers_the_same(rng, tmp_path, restore, recall):
    sets, index = families(rng, 400, 1000), LSHIndex(0.5, recall=recall, seed=2**64 - 1)
    assert len(restore(index, tmp_path).query(sets)) == 0
    index.add(as_csr(sets[:300], 1000))
    index.add(sets[300:], 1000 - np.arange(100))
    index.remove([3, 1000])
    restored = restore(index, tmp_path)
    assert triples(restored.query(sets)) == triples(index.query(sets)) != []
    assert restored.add([{1}]).tolist() == [1001]
    assert (len(index), len(restored)) == (398, 399)
    with pytest.raises(ValueError, match="columns"):
        restored.query(np.eye(2))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("offsets", np.array(v, int)) for v in ([], [0, 9, 3], [0, 2, 9], [-1, 2, 3], [0, 3])),
        ("offsets", np.array([0, 2, 3], np.int32)),
        ("members", np.arange(3, dtype=np.uint8)),
        ("ids", np.array([1, 1])),
        ("threshold", 2),
        ("next_id", -1),
        ("n_columns", "3"),
    ],
)
def test_a_file_whose_contents_disagree_is_refused(tmp_path, name, value):
    path, index = tmp_path / "index", LSHIndex()
    index.add([{1, 2}, {3}])
    index.save(path)
    with read_file(path, "LSHIndex") as contents:
        parts = [part | {name: value} if name in part else part for part in contents]
    write_file(path, "LSHIndex", Contents(*parts))
    with pytest.raises(ValueError, match="not a valid LSHIndex file"):
        LSHIndex.load(path)


def test_threads_add_and_query_at_once():
    index = LSHIndex()

    def work(first):
        for start in range(first, first + 1000, 20):
            sets = [{i, -i - 1} for i in range(start, start + 20)]
            ids = index.add(sets)
            assert index.query(sets).right.tolist() == ids.tolist()
            index.remove(ids[:5])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, 4000, 1000)))
    assert len(index) == 3000


@pytest.mark.parametrize(("name", "value"), [("threshold", 0), ("recall", 1.5), ("seed", 0.5)])
def test_bad_parameters(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        LSHIndex(**{name: value})


def test_a_version_1_file_is_read():
    # Written once and never again: every later release must read it.
    index = LSHIndex.load(Path(__file__).parent / "files" / "lsh-index-v1.simkern")
    found = index.query([{"oak", "thé", b"a longer token", -1}, {0, 2}, set()])
    assert triples(found) == [(0, 7, 0.75), (1, 3, 1)]
    assert (len(index), index.add([{1}]).tolist()) == (3, [21])


@RECALLS
def test_removed_copies_are_never_paired(recall):
    copies = [{-1, -2}] * 2000
    index = LSHIndex(recall=recall)
    index.add([*copies, *({i} for i in range(8000))])
    index.remove(range(1000))
    index.remove(range(1001, 2000))
    tracemalloc.start()
    try:
        found = index.query([*copies, {5}])
        assert tracemalloc.get_traced_memory()[1] < 4 * len(copies) ** 2
    finally:
        tracemalloc.stop()
    assert triples(found) == [*((i, 1000, 1) for i in range(2000)), (2000, 2005, 1)]


def test_tokens_are_not_held_to_the_width_of_a_matrix():
    # The exact join sizes its table of frequencies by the width; too small a one is quadratic.
    index = LSHIndex(recall=1)
    index.add(np.ones((1, 1)))
    index.add([{"oak"}])
    assert [segment.sets.n_columns for segment in index._state.segments] == [None]
