"""The `PackedBits` container."""

import pickle

import numpy as np
import pytest

from simkern import PackedBits, knn, pairwise_distances
from tests.forms import DENSE_FORMS, over
from tests.oracle import Oracle, assert_identical, dense


@pytest.fixture
def bits(rng):
    return rng.random((6, 77)) < 0.5


def test_shape(bits):
    array = np.packbits(bits, axis=1)
    assert PackedBits(array).shape == (6, 80)
    assert PackedBits(array, 77).shape == (6, 77)
    assert len(PackedBits(array)) == 6


@over("rows", [slice(1, 4), slice(None, None, -2), slice(0), [4, 0, 0], [True, False] * 3])
def test_row_selection(bits, rows):
    assert_identical(dense(PackedBits(np.packbits(bits, axis=1), 77)[rows]), bits[rows])


def test_pickle(bits):
    rows = PackedBits(np.packbits(bits, axis=1), 77)
    assert_identical(dense(pickle.loads(pickle.dumps(rows))), bits)


@over("form", DENSE_FORMS)
@over("metric", ["hamming", "jaccard", "cosine"])
def test_the_bytes_may_have_any_layout(isa, bits, form, metric):
    rows = PackedBits(form(np.packbits(bits, axis=1)), 77)
    Oracle(bits, metric=metric).check_matrix(pairwise_distances(rows, metric=metric))


@pytest.mark.parametrize(
    ("array", "n_bits", "word"),
    [
        (np.ones((2, 2), bool), None, "uint8"),
        (np.ones(2, np.uint8), None, "2-D"),
        (np.ones((2, 2), np.uint8), 17, "n_bits"),
        (np.ones((2, 2), np.uint8), -1, "n_bits"),
        (np.ones((2, 2), np.uint8), 9.5, "n_bits"),
    ],
)
def test_bad_arguments_are_named(array, n_bits, word):
    with pytest.raises((TypeError, ValueError), match=word):
        PackedBits(array, n_bits)


@pytest.mark.parametrize("n_bits", [512, 545, 2048, 4500])
def test_rows_with_mostly_empty_words(rng, each_isa, n_bits):
    """Some rows are full, and one has only the bits that would make a float32 -0."""
    flags = rng.random((150, n_bits)) < 0.01
    flags[5::11], flags[1] = True, np.arange(n_bits) % 512 == 24
    X, Y = (PackedBits(np.packbits(part, axis=1), n_bits) for part in (flags[:20], flags[20:]))
    expected = (flags[:20, None] != flags[20:]).sum(axis=2) / n_bits
    for _ in each_isa():
        np.testing.assert_array_equal(pairwise_distances(X, Y, "hamming"), expected)
        found = knn(X, Y, k=9, metric="hamming")
        np.testing.assert_array_equal(found.indices, expected.argsort(kind="stable")[:, :9])
