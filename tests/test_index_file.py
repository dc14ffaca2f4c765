"""What an `Index` keeps in a file. The container is tested in test_storage.py."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from simkern import Index
from simkern._storage import Contents, read_file, write_file
from tests.forms import over, replaces_a_mapped_file

# Written once and never again: every later release must read it. It has a segment of each storage.
VERSION_1 = Path(__file__).parent / "files" / "index-v1.simkern"


@pytest.mark.parametrize("mmap", [False, True])
def test_a_version_1_file_is_read(mmap):
    index = Index.load(VERSION_1, mmap=mmap)
    assert index.ids.tolist() == [7, 3, 10, 11, 20]
    distances, ids = index.search([0, 0, 0], 5)
    assert ids.tolist() == [11, 7, 20, 3, 10]
    assert distances.tolist() == [0, 2.5, 4, 9, 12]
    assert index.add([[0, 0, 0]]).tolist() == [25]


@over("p", [0, 0.1, np.inf])
def test_the_metric_survives(rng, tmp_path, p):
    Y = rng.random((20, 3))
    index = Index(Y, "minkowski", p=p, w=[0.1, 0, 3])
    index.save(tmp_path / "index")
    np.testing.assert_array_equal(Index.load(tmp_path / "index").search(Y, 4), index.search(Y, 4))


@over("form", {"dense": np.asarray, "sparse": sparse.csr_array})
@replaces_a_mapped_file
def test_a_large_map_stays_on_disk_and_removed_rows_leave_the_file(rng, tmp_path, form):
    Y, path = rng.random((12_000, 256)), tmp_path / "index"
    Index(form(Y)).save(path)
    tracemalloc.start()
    try:
        index = Index.load(path, mmap=True)
        index.remove(range(0, 12_000, 2))
        index.add(form(Y[:1600]))
        assert tracemalloc.get_traced_memory()[0] < 0.5 * Y.nbytes
    finally:
        tracemalloc.stop()
    index.save(path)
    saved = path.read_bytes()
    assert Y[5001].tobytes() in saved
    assert Y[5000].tobytes() not in saved
    assert Index.load(path).search(Y[[0, 11_999]], 1).indices.tolist() == [[12_000], [11_999]]


FAULTS = {
    "nan": ({}, {"0/values": np.full((2, 3), np.nan)}, "NaN"),
    "width": ({}, {"0/values": np.ones((2, 4))}, "4 columns"),
    "column": ({}, {"1/columns": np.int32([3])}, "column index"),
    "offsets": ({}, {"1/offsets": np.int32([0, 5, 1])}, "indptr"),
    "bits": ({}, {"2/bits": np.ones((1, 9), np.uint8)}, "bytes a row"),
    "shared_id": ({}, {"2/ids": np.int64([7])}, "ids has 7"),
    "few_ids": ({}, {"0/ids": np.int64([7])}, "each of 2 rows"),
    "metric": ({"metric": "taxi"}, {}, "taxi"),
    "segments": ({"n_segments": 4}, {}, "it has no"),
}


@over("fault", FAULTS)
def test_a_file_that_breaks_the_rules_is_refused(tmp_path, fault):
    metadata, arrays, words = fault
    with read_file(VERSION_1, "Index") as good:
        bad = Contents(good.metadata | metadata, good.arrays | arrays)
    write_file(tmp_path / "index", "Index", bad)
    with pytest.raises(ValueError, match=f"not a valid Index file: .*{words}"):
        Index.load(tmp_path / "index")
