"""Sparse matrices whose arrays were changed behind SciPy's back, through every way in."""

import numpy as np
import pytest
from scipy import sparse

import simkern
from simkern.text import pagerank
from tests.forms import METRICS, random_rows
from tests.fuzz.damage import damaged, pick
from tests.oracle import assert_identical


def try_matrix(rng, folder):
    size, metric = pick(rng, [1, 6, 70]), METRICS[pick(rng, METRICS)]
    rows = random_rows(rng, size, size, "int8", pick(rng, [0.1, 0.6])) % 4
    matrix = sparse.csr_array(rows.astype(pick(rng, ["bool", "int16", "float32", "float64"])))
    if rng.random() < 0.5:
        matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    for name in rng.choice(["data", "indices", "indices", "indptr"], pick(rng, [1, 1, 2])):
        setattr(matrix, name, damaged(rng, getattr(matrix, name)))
    before = [part.copy() for part in (matrix.data, matrix.indices, matrix.indptr)]

    calls = [
        lambda X: simkern.knn(X, rows, k=3, **metric),
        lambda X: simkern.Index(X, **metric).search(rows, 3),
        lambda X: simkern.pairwise_distances(X, metric="jaccard", dtype="float64"),
        lambda X: simkern.Index(rows).search(rows, 3, allow=X if sparse.issparse(X) else X != 0),
        lambda X: simkern.minhash(X, 16),
        lambda X: tuple(simkern.similar_pairs(X, threshold=0.3).to_dict().values()),
        lambda X: _query(X, rows),
        pagerank,
    ]
    dense = _meaning(matrix)
    for call in calls:
        if dense is None:
            with pytest.raises(ValueError, match=r"malformed CSR|NaN in row|infinity in row"):
                call(matrix)
        else:
            assert_identical(call(matrix), call(dense))
    assert_identical((matrix.data, matrix.indices, matrix.indptr), tuple(before))


def _query(sets, queries):
    index = simkern.LSHIndex(0.3)
    index.add(sets)
    return tuple(index.query(queries).to_dict().values())


def _meaning(matrix):
    """The dense rows that CSR arrays stand for, or None if they break a rule."""
    (n_rows, n_columns), values = matrix.shape, matrix.data
    if not (
        matrix.indices.dtype.kind in "iu"
        and matrix.indptr.dtype.kind in "iu"
        and matrix.indptr.shape == (n_rows + 1,)
        and matrix.indices.shape == values.shape == (values.size,)
    ):
        return None
    columns, offsets = matrix.indices.tolist(), matrix.indptr.tolist()
    if offsets[0] != 0 or offsets != sorted(offsets) or offsets[-1] > len(columns):
        return None
    # Duplicate entries add up in their own dtype, unless that is narrow enough to wrap or round.
    dtype = {"b": bool, "f": np.result_type(values, "f4")}.get(values.dtype.kind, "i8")
    dense = np.zeros(matrix.shape, "u8" if values.dtype == "u8" else dtype)
    for row in range(n_rows):
        for k in range(offsets[row], offsets[row + 1]):
            if not 0 <= columns[k] < n_columns:
                return None
            with np.errstate(all="ignore"):
                dense[row, columns[k]] += values[k]
    return dense if np.isfinite(dense).all() else None
