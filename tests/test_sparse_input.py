"""Sparse input is brought into order as SciPy would bring it."""

import numpy as np
import pytest
from scipy import sparse

from simkern._engine.corpus import Corpus
from simkern._engine.search import nearest
from simkern._metrics import as_metric
from simkern._neighbor_lists import merge_nearest
from simkern._rows import as_rows
from tests.forms import over
from tests.oracle import assert_identical


@over("dtype", ["bool", "int16", "float32", "float64"])
@over("width", [300, 2**23, 2**31 - 1, 2**40, 2**63 - 1])
def test_unsorted_rows_are_sorted(rng, dtype, width):
    """The widths need keys of 32 bits, of 64, and of more."""
    counts = np.r_[0, 256, rng.integers(40, size=3000), 0]
    choices = width - 1 - np.arange(300) * (width // 300)
    columns = np.concatenate([rng.choice(choices, n, replace=False) for n in counts])
    index_dtype = np.int32 if width < 2**31 else np.int64
    arrays = columns.astype(index_dtype), np.r_[0, counts.cumsum()].astype(index_dtype)
    X = sparse.csr_array(
        (rng.integers(99, size=len(columns)).astype(dtype), *arrays), (3003, width)
    )
    rows, expected = as_rows(X, "X", 3), X.sorted_indices()
    assert_identical(rows.columns, expected.indices)
    assert (rows.values == expected.data).all()
    assert (X.indices == columns).all()


@over("row", [0, 20_000, 49_999])
def test_faults_are_found_in_any_row(row):
    X = sparse.csr_array(np.ones((50_000, 2)))
    X.indices[2 * row] = 1
    assert as_rows(X, "X", 3).values[2 * row] == 2
    X.indices[2 * row] = 2
    with pytest.raises(ValueError, match=f"row {row} has a column"):
        as_rows(X, "X", 3)


@over("index_dtype", ["int32", "int64"])
@over("rows", [[], [1, 1, 1, 4], [0, 0, 5], [4, 1, 1, 1], [0, 0, 1, 2, 3, 4, 5]])
def test_coo_in_any_order_with_duplicates_that_would_wrap(rows, index_dtype):
    rows = np.array(rows, index_dtype)
    X = sparse.coo_array((np.full(len(rows), 200, np.uint8), (rows, rows % 3)), shape=(6, 3))
    found = as_rows(X, "X", None)
    expected = np.zeros((6, 3))
    np.add.at(expected, (rows, rows % 3), 200)
    arrays = found.values, found.columns, found.offsets
    assert (sparse.csr_array(arrays, shape=(6, 3)).toarray() == expected).all()


def test_postings_have_room_for_rows_that_centring_fills_in(rng):
    dense = rng.normal(5, 1, (300, 40)) * (rng.random((300, 40)) < 0.7)
    rows = as_rows(sparse.csr_array(dense), "Y", 1)
    corpus = Corpus(as_metric("correlation", None, None, 40), rows, len(rows))
    corpus.method = "postings"
    parts = nearest(corpus, rows, 3, n_threads=1, progress=False)
    found = merge_nearest(parts, len(rows), 3).distances
    expected = np.sort(1 - np.corrcoef(dense), axis=1)[:, :3]
    np.testing.assert_allclose(found, expected, atol=1e-12)
