"""Memory beyond the result, as tracemalloc sees it: the engine takes its scratch from NumPy."""

import gc
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import simkern
from tests.forms import over, over_metrics, packed, random_rows

MB = 2**20
SCRATCH = 8 * MB  # a few MB for each of two threads
# Each takes rows, a few more rows and keyword arguments.
CALLS = {
    "many_against_few": lambda many, few, **kw: simkern.pairwise_distances(many, few, **kw),
    "few_against_many": lambda many, few, **kw: simkern.pairwise_distances(few, many, **kw),
    "paired": lambda many, few, **kw: simkern.paired_distances(many, many, **kw),
    "many_queries": lambda many, few, **kw: simkern.knn(many, few, k=1, **kw),
    "few_queries": lambda many, few, **kw: simkern.knn(few, many, k=1, **kw),
}


@pytest.fixture(autouse=True)
def _trace():
    tracemalloc.start()
    yield
    tracemalloc.stop()


def extra_bytes(function, *arguments, **options):
    """The peak during a call on two threads, less the size of its result."""
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    result = function(*arguments, n_threads=2, **options)
    peak = tracemalloc.get_traced_memory()[1]
    return (
        peak - before - sum(a.nbytes for a in (result if isinstance(result, tuple) else [result]))
    )


@over("call", CALLS)
@over_metrics("euclidean", "manhattan", "cosine")
def test_bytes_are_not_copied_as_floats(rng, call, metric):
    many = np.frombuffer(rng.bytes(64 * 250_000), np.uint8).reshape(-1, 64)
    assert extra_bytes(call, many, many[:4], **metric) < many.nbytes + SCRATCH


@over("call", CALLS)
@over_metrics("hamming", "jaccard", "euclidean")
def test_packed_bits_are_not_unpacked_whole(rng, call, metric):
    many = simkern.PackedBits(np.frombuffer(rng.bytes(128 * 40_000), np.uint8).reshape(-1, 128))
    assert extra_bytes(call, many, many[:4], **metric) < many.array.nbytes + SCRATCH


def test_rows_are_converted_a_few_at_a_time_for_a_small_y(rng):
    X = random_rows(rng, 5000, 1000, "float32")
    assert extra_bytes(simkern.pairwise_distances, X, X[:4], "cosine") < SCRATCH / 2


@over("call", CALLS)
@over_metrics("euclidean", "chebyshev", "correlation", "jaccard")
@over("few", {"sparse": sparse.csr_array, "dense": np.asarray, "packed": packed})
def test_sparse_rows_are_not_densified_whole(rng, call, metric, few):
    n_rows, n_columns = 5000, 5000  # 200 MB if dense
    entries = np.ones(n_rows), rng.integers(n_columns, size=n_rows), np.arange(n_rows + 1)
    many = sparse.csr_array(entries, shape=(n_rows, n_columns))
    assert extra_bytes(call, many, few(many[:4].toarray()), **metric) < 2 * SCRATCH


@over("function", ["pairwise_distances", "pdist", "pairwise_kernels"])
def test_a_matrix_needs_no_second_matrix(rng, function):
    X = random_rows(rng, 3000, 50, "float32")
    assert extra_bytes(getattr(simkern, function), X) < X.nbytes + SCRATCH


@over("order", "CF")
def test_out_is_written_in_place(rng, order):
    X, out = random_rows(rng, 3000, 5, "float32"), np.empty((3000, 3000), np.float32, order)
    assert extra_bytes(simkern.pairwise_distances, X, X, out=out) + out.nbytes < SCRATCH


@over_metrics("euclidean", "chebyshev", "jaccard")
@over("storage", {"dense": np.asarray, "sparse": sparse.csr_array})
def test_a_search_holds_no_distance_matrix(rng, metric, storage):
    X = storage(random_rows(rng, 4000, 40, "float32", density=0.3))  # 64 MB of distances
    assert extra_bytes(simkern.knn, X, k=3, **metric) < SCRATCH
    assert extra_bytes(simkern.radius_neighbors, X, radius=0, **metric) < SCRATCH


@over_metrics("euclidean", "manhattan", "cosine")
def test_a_screen_is_a_fraction_of_the_rows(rng, metric):
    Y = rng.random((100_000, 128), np.float32)
    assert extra_bytes(simkern.knn, Y[:300], Y, k=10, **metric) < 0.35 * Y.nbytes + 2 * MB


def test_an_index_is_little_more_than_its_rows(rng):
    Y = rng.random((100_000, 128), np.float32)
    before = tracemalloc.get_traced_memory()[0]
    index = simkern.Index(Y)
    index.search(Y[:300], 10)
    assert tracemalloc.get_traced_memory()[0] - before < 1.35 * Y.nbytes


def test_an_index_uses_a_read_only_map_in_place(rng, tmp_path):
    np.save(tmp_path / "rows.npy", rng.random((50_000, 128), np.float32))
    Y = np.load(tmp_path / "rows.npy", mmap_mode="r")
    before = tracemalloc.get_traced_memory()[0]
    index = simkern.Index(Y)
    assert index.search(Y[7], 1).indices.tolist() == [7]
    assert tracemalloc.get_traced_memory()[0] - before < 0.35 * Y.nbytes


def test_an_index_reclaims_the_space_of_removed_rows(rng):
    rows = rng.random((2000, 128), np.float32)
    before = tracemalloc.get_traced_memory()[0]
    index = simkern.Index(rows)
    for _ in range(30):
        old_ids = np.array(index.ids)
        index.add(rows)
        index.remove(old_ids)
        index.search(rows[0], 1)
    gc.collect()
    assert tracemalloc.get_traced_memory()[0] - before < 8 * rows.nbytes


@over("call", CALLS)
@over("storage", {"dense": np.asarray, "sparse": sparse.csr_array})
def test_calls_leave_nothing_behind(rng, call, storage):
    X = storage(random_rows(rng, 500, 50))
    call(X, X)
    before = tracemalloc.get_traced_memory()[0]
    for _ in range(10):
        call(X.copy(), X)
    assert tracemalloc.get_traced_memory()[0] - before < 50_000
