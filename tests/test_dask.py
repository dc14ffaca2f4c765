"""Dask's answers are those of one machine, however the input is partitioned."""

import os
import pickle
import random
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import simkern
from simkern import text

dask = pytest.importorskip("dask")

import dask.array as da  # noqa: E402
import dask.bag as db  # noqa: E402
from dask.callbacks import Callback  # noqa: E402

import simkern.dask as clustered  # noqa: E402
from simkern.dask import _groups  # noqa: E402
from simkern.dask._graph import Graph  # noqa: E402
from simkern.dask._shuffle import Records, shuffle  # noqa: E402

CHUNKS = [((60,), (6,)), ((0, 25, 0, 1, 34), (2, 4)), ((5,) * 12, (6,))]


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def rows(rng):
    """Few values, so ties and duplicates cross the blocks."""
    rows = rng.integers(-1, 2, (60, 6)).astype(np.float32)
    rows[[3, 40]], rows[[7, 30, 59]] = 0, rows[50]
    return rows


def bag_of(texts, ends):
    parts = [texts[start:end] for start, end in pairwise([0, *ends, len(texts)])]
    return db.from_delayed([dask.delayed(part, traverse=False) for part in parts])


def corpus(n, seed=0):
    """Edits of earlier texts, which make chains and pairs near the threshold; and odd texts."""
    rng, texts = random.Random(seed), []
    for _ in range(n):
        if texts and rng.random() < 0.7:
            words = rng.choice(texts).split()
            for _ in range(rng.randrange(3) * bool(words)):
                words[rng.randrange(len(words))] = f"w{rng.randrange(10**6)}"
        else:
            words = [f"w{rng.randrange(3000)}" for _ in range(rng.choice([1, 2, 40, 60, 90]))]
        texts.append(rng.choice(["", "?", "\ud800"]) if rng.random() < 0.03 else " ".join(words))
    return texts


def assert_same_table(found, expected):
    for name, column in expected.to_dict().items():
        assert_array_equal(getattr(found, name), column, name, strict=True)


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "negative_dot", "jaccard"])
def test_knn(rows, chunks, metric):
    lazy = da.from_array(rows, chunks)
    for k in 1, 7, 70:
        for options in {}, {"include_self": True}:
            found = clustered.knn(lazy, k=k, metric=metric, **options)
            expected = simkern.knn(rows, k=k, metric=metric, **options)
            assert found.indices.shape == (60, k)
            for ours, theirs in zip(dask.compute(*found), expected, strict=True):
                assert_array_equal(ours, theirs, strict=True)
    found = dask.compute(*clustered.knn(rows[:9], lazy, k=7, metric=metric))
    assert_array_equal(found, simkern.knn(rows[:9], rows, k=7, metric=metric))


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"metric": "minkowski", "p": 3, "w": [1, 2, 0, 1, 1, 4]}]
)
def test_pairwise_distances(rows, chunks, options):
    lazy = da.from_array(rows, chunks)
    square = clustered.pairwise_distances(lazy, **options)
    assert square.dtype == np.float32
    square = square.compute()
    assert_array_equal(square, square.T)
    assert_allclose(square, simkern.pairwise_distances(rows, **options), 1e-5, 1e-6, strict=True)
    assert_allclose(
        clustered.pairwise_distances(lazy, lazy, dtype=float, **options).compute(),
        simkern.pairwise_distances(rows, rows, dtype=float, **options),
        atol=1e-12,
        strict=True,
    )


def test_sparse_blocks_bits_and_minhash(rows):
    lazy = da.from_array(rows, ((25, 0, 35), 3)).map_blocks(sparse.csr_array)
    assert_array_equal(
        clustered.minhash(lazy, 16, seed=3).compute(), simkern.minhash(rows, 16, seed=3)
    )
    bits = simkern.PackedBits(np.packbits(rows != 0, axis=1), 6)
    for others in sparse.coo_array(rows), bits, rows.tolist():
        found = dask.compute(*clustered.knn(lazy, others, k=3))
        assert_array_equal(found, simkern.knn(rows, others, k=3))


@pytest.mark.parametrize("dtype", ["f2", ">f2", ">f4", "i1", bool])
def test_dtypes(rows, dtype):
    rows = rows.astype(dtype)
    found = clustered.pairwise_distances(da.from_array(rows, 25)).compute()
    assert_allclose(found, simkern.pairwise_distances(rows), 1e-5, strict=True)


def test_no_rows(rows):
    nothing = da.from_array(rows[:0])
    assert clustered.pairwise_distances(nothing, rows).compute().shape == (0, 60)
    assert (clustered.knn(rows, nothing, k=2).indices.compute() == -1).all()
    assert len(clustered.find_duplicates(bag_of([], [0])).compute()) == 0


def test_mistakes_are_refused_before_anything_runs(rows):
    lazy = da.from_array(rows, 10)
    for call, message in [
        (lambda: clustered.knn(lazy, k=0), "k must be at least 1"),
        (lambda: clustered.knn(lazy, lazy, k=1, include_self=True), "include_self"),
        (lambda: clustered.knn(lazy, lazy[:, :2], k=1), "X has 6 columns, but Y has 2"),
        (lambda: clustered.knn(lazy[lazy[:, 0] > 0], k=1), "compute_chunk_sizes"),
        (lambda: clustered.pairwise_distances(lazy, metric="far"), "metric must be"),
        (lambda: clustered.pairwise_distances(lazy[0]), "X must be 2-D"),
        (lambda: clustered.minhash(bag_of(["a"], [])), "sets must be a Dask array"),
        (lambda: clustered.find_duplicates(["a"]), "bag or series"),
        (lambda: clustered.find_duplicates(bag_of(["a"], []), 0), "threshold"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_bad_data_names_its_place(rows):
    rows[43, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN in row 3 .* start at row 40"):
        clustered.minhash(da.from_array(rows, 10)).compute()
    with pytest.raises(TypeError, match="partition 1 of texts"):
        clustered.find_duplicates(bag_of(["a", "b", None], [1])).compute()


def test_progress_points_to_dasks_own(rows):
    for call in (
        lambda: clustered.knn(rows, k=1, progress=True),
        lambda: clustered.minhash(rows, progress=True),
        lambda: clustered.pairwise_distances(rows, progress=True),
        lambda: clustered.find_duplicates(bag_of(["a"], []), progress=True),
    ):
        with pytest.warns(UserWarning, match="distributed.progress") as caught:
            call()
        assert caught[0].filename == __file__


def test_nothing_runs_until_asked():
    found = clustered.find_duplicates(bag_of(["a"], []).map(lambda text: 1 / 0))
    assert "not yet computed" in repr(found)
    with pytest.raises(ZeroDivisionError):
        found.keep.compute()


@pytest.mark.parametrize("n", [1, 2, 8, 9, 28, 65])
def test_shuffle_delivers_every_record(rng, n):
    graph, addresses = Graph(), rng.integers(2**63, size=(n, 1, 20))
    parts = [graph.call(Records, part, list(map(str, part[0]))) for part in addresses]

    def unpack(records):
        assert records.texts == list(map(str, records.numbers[0]))
        return np.sort(records.numbers[0])

    blocks = [graph.call(unpack, part) for part in shuffle(graph, parts)]
    found = graph.array("addresses", blocks, [[np.nan] * n], np.int64).compute()
    assert found.tolist() == sorted(addresses.ravel(), key=lambda a: ((a >> 32) % n, a))


@pytest.mark.parametrize("ends", [[], [0, 1, 1, 700, 1500], list(range(0, 1500, 140))])
@pytest.mark.parametrize("linkage", ["representative", "connected"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"recall": 1},
        {"recall": 0.2, "seed": 5},  # many similar pairs are not linked
        {"threshold": 1},
        {"threshold": 0.6, "unit": "char", "size": 4},
    ],
)
def test_duplicates(ends, linkage, options):
    texts = corpus(1500, seed=len(ends))
    expected = text.find_duplicates(texts, linkage=linkage, **options)
    assert 100 < expected.keep.sum() < 1400
    found = clustered.find_duplicates(bag_of(texts, ends), linkage=linkage, **options)
    assert_same_table(found.compute(), expected)


def test_chains_across_partitions():
    texts = [" ".join(f"w{j}" for j in range(i, i + 10)) for i in range(11)]
    found = clustered.find_duplicates(bag_of(texts, range(1, 11)), size=1, recall=1)
    assert np.flatnonzero(found.keep.compute()).tolist() == [0, 2, 4, 6, 8, 10]


def test_series():
    pandas, frames = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    texts = [t for t in corpus(300) if t.isascii()]
    frame = frames.from_pandas(pandas.DataFrame({"text": texts}), npartitions=3)
    found = clustered.find_duplicates(frame["text"])
    assert_same_table(dask.compute(found)[0], text.find_duplicates(texts))
    with pytest.raises(TypeError, match="bag or series"):
        clustered.find_duplicates(frame)


def words(start, n, letter="w"):
    return " ".join(f"{letter}{i}" for i in range(start, start + n))


STEM = words(0, 100)
# In each, one group holds much or all of the corpus.
CROWDS = {
    "exact join": (lambda: [f"{t} {words(0, 30)}" for t in corpus(600)], {"recall": 1}),
    "low threshold": (lambda: corpus(600), {"threshold": 0.004, "size": 1}),
    "template": (lambda: [f"{STEM} {words(i % 450 * 20, 20, 'x')}" for i in range(600)], {}),
    "chain": (lambda: [words(i * 7 % 600 * 2, 60) for i in range(600)], {}),
    "near-copies": (lambda: [f"{STEM} x{i}" for i in range(600)], {}),
    "copied partitions": (lambda: [words(i % 50 * 40, 40) for i in range(600)], {}),
    "no words": (lambda: ["?" * (i % 97) for i in range(600)], {}),
}


def characters_in(value):
    if isinstance(value, list | tuple):
        return sum(map(characters_in, value))
    return len(value) if isinstance(value, str) else sum(map(len, getattr(value, "texts", 0) or ()))


def most_held_by_a_task(lazy):
    """The table, and the most characters that any task was given or gave back."""
    held = [0]

    def measure(key, result, graph, state, worker):
        held.append(characters_in(result))

    def measure_inputs(key, graph, state):
        held.append(characters_in([state["cache"][need] for need in state["dependencies"][key]]))

    with Callback(pretask=measure_inputs, posttask=measure):
        return lazy.compute(optimize_graph=False), max(held)


@pytest.mark.parametrize("linkage", ["representative", "connected"])
@pytest.mark.parametrize("name", CROWDS)
def test_a_task_holds_about_two_partitions(name, linkage):
    texts, options = CROWDS[name][0](), CROWDS[name][1] | {"linkage": linkage}
    found, held = most_held_by_a_task(
        clustered.find_duplicates(bag_of(texts, range(50, 600, 50)), **options)
    )
    assert_same_table(found, text.find_duplicates(texts, **options))
    largest = max(characters_in(texts[start : start + 50]) for start in range(0, 600, 50))
    assert largest <= held <= 2.5 * largest < characters_in(texts) / 3


def test_blocks_are_even_in_characters_not_in_texts():
    long = [f"{words(0, 1000)} {words(i * 200, 200, 'x')}" for i in range(20)]
    texts = long + [f"y{i // 2}" for i in range(1600)]
    lazy = clustered.find_duplicates(bag_of(texts, [*range(2, 20, 2), *range(20, 1620, 160)]))
    found, held = most_held_by_a_task(lazy)
    assert_same_table(found, text.find_duplicates(texts))
    assert held <= 3 * characters_in(long[-2:])


@pytest.mark.parametrize("linkage", ["representative", "connected"])
def test_fewer_blocks_than_partitions(monkeypatch, linkage):
    """As with hundreds of partitions, which would take long."""
    assert _groups.count_blocks(4096) == 1024
    monkeypatch.setattr(_groups, "count_blocks", lambda n_partitions: 3)
    texts = CROWDS["chain"][0]() + corpus(300)
    found = clustered.find_duplicates(bag_of(texts, range(100, 900, 100)), linkage=linkage)
    assert_same_table(found.compute(), text.find_duplicates(texts, linkage=linkage))


@pytest.mark.parametrize("linkage", ["representative", "connected"])
@pytest.mark.parametrize("recall", [0.99, 1])
def test_giant_groups_take_linear_work(monkeypatch, linkage, recall):
    near_miss = f"{STEM} {words(0, 30, 'y')}"
    texts = [near_miss, *(t for i in range(2000) for t in (f"{STEM} x{i}", "another text", ""))]
    expected = text.find_duplicates(texts, linkage=linkage, recall=recall)
    compared, original = [], text.find_duplicates

    def count(texts, **options):
        compared.append(len(texts))
        return original(texts, **options)

    monkeypatch.setattr(text, "find_duplicates", count)
    bag = bag_of(texts, range(300, 6000, 300))
    found = clustered.find_duplicates(bag, linkage=linkage, recall=recall).compute()
    assert_same_table(found, expected)
    assert found.keep.sum() == 4
    # Each meets the near miss, the first of its kind, and perhaps the near miss again.
    assert len(texts) <= sum(compared) < 3 * len(texts)


def test_tasks_use_one_thread_unless_told(rows, monkeypatch):
    seen = []

    def spy(sets, n_threads, n_hashes, seed):
        seen.append(n_threads)
        return np.zeros((sets.shape[0], n_hashes), np.uint32)

    monkeypatch.setattr(simkern, "minhash", spy)
    for n_threads, expected in (None, 1), (3, 3):
        clustered.minhash(da.from_array(rows, 30), n_threads=n_threads).compute()
        assert set(seen) == {expected}
        seen.clear()


def test_records_send_a_repeated_text_once():
    long = "word " * 10_000
    assert len(pickle.dumps(Records(np.zeros((2, 99), int), [long] * 99))) < 2 * len(long)


# Dask leaves sockets and files to the garbage collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_cluster_of_processes_survives_a_killed_worker(rows, tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "killed"

    class KillOnce(distributed.WorkerPlugin):
        """Ends its own process abruptly, when the texts have been dealt out."""

        def transition(self, key, start, finish, **kwargs):
            if finish == "executing" and key[0].startswith("settle"):
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    texts = corpus(3000)
    with (
        dask.config.set(scheduler=None),
        local_cluster(2, tmp_path) as cluster,
        distributed.Client(cluster) as client,
    ):
        found = dask.compute(*clustered.knn(da.from_array(rows, (20, 6)), k=5))
        assert_array_equal(found, simkern.knn(rows, k=5))
        client.register_plugin(KillOnce())
        found = clustered.find_duplicates(bag_of(texts, range(0, 3000, 500))).compute()
    assert marker.exists()
    assert_same_table(found, text.find_duplicates(texts))


def local_cluster(n_workers, folder):
    """Processes of one thread that listen on loopback only, without a dashboard."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        local_directory=str(folder),
    )
