"""More than 2**31 elements, in and out. Rows of zeros that are never written take no memory."""

import numpy as np
import pytest
from scipy import sparse

import simkern
from tests.forms import on_demand, over

pytestmark = on_demand

N = 2**31 + 2**20


@over("metric", ["euclidean", "manhattan", "cosine", "jaccard"])
def test_dense_rows(rng, metric):
    Y = np.zeros((N // 1024, 1024), np.uint8)
    X = Y[-2:] = rng.integers(3, size=(2, 1024), dtype=np.uint8)
    last = [len(Y) - 2, len(Y) - 1]
    assert simkern.pairwise_distances(X, Y, metric).argmin(axis=1).tolist() == last
    assert simkern.knn(X, Y, k=1, metric=metric).indices.ravel().tolist() == last


def test_an_index_and_its_file(rng, tmp_path):
    Y = np.zeros((N // 1024, 1024), np.int8)
    Y[-1] = rng.integers(9, size=1024)
    simkern.Index(Y).save(tmp_path / "index")
    index = simkern.Index.load(tmp_path / "index", mmap=True)
    (tmp_path / "index").unlink()
    assert index.search(Y[-1], 2).indices.tolist() == [len(Y) - 1, 0]
    assert index.search_radius(Y[-1], 1).indices.tolist() == [len(Y) - 1]


def test_rows_beyond_the_two_billionth():
    Y = np.zeros((N, 1), np.uint8)
    Y[-1] = 9
    assert simkern.knn([[8]], Y, k=2).indices.tolist() == [[N - 1, 0]]


def test_bits_beyond_the_two_billionth():
    bits = np.zeros((1, N // 8), np.uint8)
    bits[0, -1] = 4
    assert (simkern.minhash(simkern.PackedBits(bits)) == simkern.minhash([{N - 3}])).all()


def test_sparse_entries():
    # Every row but the last holds column 0 many times over, which SciPy allows.
    columns, offsets = np.zeros(N, np.int64), np.r_[0 : N - 2 : 2**16, N - 2, N]
    columns[-2:] = 5, 7
    X = sparse.csr_array((len(offsets) - 1, 8), dtype=bool)
    X.data, X.indices, X.indptr = np.ones(N, bool), columns, offsets
    assert (simkern.minhash(X)[-2:] == simkern.minhash([{0}, {5, 7}])).all()


@over("function", ["rectangular", "symmetric"])
def test_a_matrix(function):
    X = np.arange(46_400, dtype=np.float32)[:, None]
    found = simkern.pairwise_distances(X, X if function == "rectangular" else None, "manhattan")
    assert found.size > 2**31
    for row in (0, 23_000, -100, -1):
        assert (found[row] == abs(X - X[row]).ravel()).all()


def test_a_condensed_matrix():
    found = simkern.pdist(np.arange(65_600, dtype=np.float32)[:, None], "manhattan")
    assert found.size > 2**31
    assert found[-6:].tolist() == [1, 2, 3, 1, 2, 1]
    assert found.min() == 1


def test_signatures():
    sets = sparse.eye_array(N // 4096, format="csr")
    found = simkern.minhash(sets, 4096)
    assert (found[-3:] == simkern.minhash(sets[-3:], 4096)).all()


def test_too_many_sets_for_a_join_are_refused():
    with pytest.raises(ValueError, match="2,147,483,647"):
        simkern.similar_pairs(np.broadcast_to(True, (N, 1)), threshold=1)
