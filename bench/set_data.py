"""Sets for the benchmarks, as boolean CSR rows with sorted columns."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

from bench import data

N_IDS = 2**31 - 1


def as_csr(rows: np.ndarray) -> sparse.csr_array:
    """The sets whose members are the rows of an integer array."""
    offsets = np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32)
    columns = np.sort(rows.astype(np.int32), axis=1).ravel()
    matrix = sparse.csr_array((np.ones(rows.size, bool), columns, offsets), (len(rows), N_IDS))
    matrix.sum_duplicates()
    return matrix


def near_copies(n_sets: int, size: int, n_shared: int = 0) -> sparse.csr_array:
    """Random ids. Every tenth set is the one before with up to a fifth of its members replaced.

    The first `n_shared` members are the same in all.
    """
    rng = np.random.default_rng(0)
    rows = rng.integers(N_IDS, size=(n_sets, size), dtype=np.int32)
    copies = rows[1::10]
    kept = rng.random(copies.shape) >= 0.2 * rng.random((len(copies), 1))
    copies[kept] = rows[:-1:10][kept]
    rows[:, :n_shared] = np.arange(n_shared)
    return as_csr(rows)


@cache
def ngrams(corpus: str, n: int, unit: str = "word") -> sparse.csr_array:
    """The n-grams of each text that has any, hashed to columns."""
    text = pytest.importorskip("sklearn.feature_extraction.text")
    vectorizer = text.HashingVectorizer(
        analyzer=unit, ngram_range=(n, n), n_features=N_IDS - 1, alternate_sign=False, norm=None
    )
    rows = sparse.csr_array(vectorizer.transform(data.texts(corpus)), dtype=bool)
    return rows[np.diff(rows.indptr) > 0].sorted_indices()


def molecules() -> sparse.csr_array:
    return sparse.csr_array(np.unpackbits(data.molecules(), axis=1), dtype=bool)


def words(corpus: str) -> list[list[str]]:
    return [tokens for text in data.texts(corpus) if (tokens := text.split())]


def as_lists(matrix: sparse.csr_array) -> list[list[int]]:
    return [row.tolist() for row in np.split(matrix.indices, matrix.indptr[1:-1])]
