import hashlib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from simkern import _set_input, minhash
from tests.forms import DTYPES, FORMS, over, packed, random_rows
from tests.set_oracle import as_csr, signature, splitmix


def test_the_reference_generator_is_splitmix64():
    assert [splitmix(0, i) for i in (1, 2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_signatures_never_change(isa):
    """Users store these values. A failure here is a fault in the code, never in the test."""
    assert minhash([{1, 2, 3}], 4).tolist() == [[2621938827, 1401122455, 3775929126, 831342762]]
    assert minhash([["oak", "thé vert", b"\xff"]], 4, seed=7).tolist() == [
        [1989375693, 2317536137, 1888289909, 323552969]
    ]
    sets = [range(2**40, 2**40 + n) for n in (0, 1, 10, 100, 1000, 10_000)]
    digest = hashlib.sha256(minhash(sets).astype("<u4").tobytes()).hexdigest()
    assert digest == "91bdb45ed4c17324e52b477d0cd3eff344af182416afe39a680b220a69074946"


@over("n_hashes", [1, 2, 15, 16, 17, 63, 128, 129, 255, 256, 257, 700, 2500])
def test_every_path_gives_the_specified_values(each_isa, rng, n_hashes):
    sizes = [0, 1, 2, 3, 4, 24, 25, 48, 49, 100, 0, 300, 600, 1000, 2048, 2049, 5000, 7]
    sets = [rng.integers(0, 2**31 - 1, size).tolist() for size in sizes]
    seed = int(rng.integers(2**64, dtype=np.uint64)) + n_hashes
    expected = [signature(tokens, n_hashes, seed) for tokens in sets]
    for _ in each_isa():
        for form in (as_csr(sets), as_csr(sets, 2**31 - 1), map(set, sets)):
            result = minhash(form, n_hashes, seed=seed)
            assert result.dtype == np.uint32
            assert_array_equal(result, expected)


@over("n_hashes", [1, 8, 44])
def test_sets_on_either_side_of_dropping_high_values(each_isa, rng, n_hashes):
    sizes = 12 * n_hashes + rng.integers(60, 70, 60)
    sets = [rng.integers(0, 2**31 - 1, size).tolist() for size in sizes]
    expected = [signature(tokens, n_hashes) for tokens in sets]
    for _ in each_isa():
        assert_array_equal(minhash(as_csr(sets, 2**31 - 1), n_hashes), expected)


def test_a_union_has_the_minimum_of_the_signatures(isa, rng):
    # One such set in fifty has a slot that its low values miss, which these hundreds cover.
    members = rng.integers(0, 2**62, (300, 3000))
    parts = minhash(as_csr(members.reshape(-1, 100))).reshape(300, 30, 128)
    assert_array_equal(minhash(as_csr(members)), parts.min(axis=1))


def test_order_and_repeats_do_not_matter(isa):
    words = [f"w{i}" for i in range(30)]
    once, reverse, repeated = minhash([words, words[::-1], words * 500])
    assert_array_equal(once, reverse)
    assert_array_equal(once, repeated)


@over("form", FORMS | {"packed": packed, "frame": pd.DataFrame})
@over("signed", [False, True])
def test_a_row_is_its_non_zero_columns(rng, form, signed):
    rows = random_rows(rng, 9, 139, density=0.3)
    rows[2] = 0
    expected = [signature(np.flatnonzero(row)) for row in rows]
    assert_array_equal(minhash(form(rows if signed else abs(rows))), expected)


@over("dtype", DTYPES)
def test_every_dtype(isa, rng, dtype):
    rows = random_rows(rng, 5, 200, dtype)
    expected = [signature(np.flatnonzero(row)) for row in rows]
    assert_array_equal(minhash(rows), expected)
    every_entry_stored = sparse.csr_array(np.ones(rows.shape))
    every_entry_stored.data = abs(rows).ravel()
    assert_array_equal(minhash(every_entry_stored), expected)


def test_duplicate_entries_that_cancel_are_no_member():
    matrix = sparse.csr_array(([2, 5, -2], [1, 3, 1], [0, 3]), shape=(1, 4))
    assert_array_equal(minhash(matrix)[0], signature([3]))
    assert matrix.data.tolist() == [2, 5, -2]


def test_every_kind_of_token():
    class Word(str):
        pass

    tokens = [
        *("abcdefghijklmnopqrstuvwxyz"[:n] for n in range(27)),
        *(b"\0" * n for n in range(18)),
        *(
            "é",
            "\x7f\x80",
            "\u07ff\u0800",
            "北京今天下雨",
            "\uffff\U00010000",
            "a\U0010ffff",
            "\ud800",
        ),
        *(Word("oak"), np.str_("elm"), np.bytes_(b"ash"), "thé" * 1000),
        *(0, True, -1, -(2**63), 2**63, 2**64 - 1, np.uint8(7), np.int64(-5), np.uint64(2**63)),
    ]
    assert_array_equal(minhash(([t] for t in tokens), 8), [signature([t], 8) for t in tokens])


@over("collection", [list, tuple, set, frozenset, dict.fromkeys, iter, np.array, pd.Series])
@over("outer", [list, tuple, iter, lambda rows: pd.Series(rows, dtype=object)])
def test_every_kind_of_collection(outer, collection):
    sets = [["oak", "elm"], [], ["ash"]]
    result = minhash(outer([collection(tokens) for tokens in sets]))
    assert_array_equal(result, [signature(tokens) for tokens in sets])


def test_collections_that_cannot_be_rows_of_numbers():
    expected = [signature([1, 2])]
    for sets in ([range(1, 3)], [{1, 2}], iter([[1, 2]]), pd.Series([np.array([1, 2])])):
        assert_array_equal(minhash(sets), expected)
    assert_array_equal(minhash([[1, "a"]]), [signature([1, "a"])])
    assert_array_equal(minhash(np.array([["a", "b"]])), [signature(["a", "b"])])


@over("sets", {"list": [], "dense": np.empty((0, 3)), "sparse": sparse.csr_array((0, 3))})
def test_no_sets(sets):
    assert minhash(sets, 5).shape == (0, 5)


@over("sets", {"list": [[]], "dense": np.empty((1, 0)), "sparse": sparse.csr_array((1, 0))})
def test_an_empty_set(sets):
    assert minhash(sets, 2).tolist() == [[2**32 - 1] * 2]


def test_batches_and_threads_change_nothing(rng, monkeypatch, capsys):
    rows = rng.random((3000, 200)) < rng.random((3000, 1)) ** 3
    sets = [set(np.flatnonzero(row).tolist()) for row in rows]
    expected = minhash(rows, n_threads=1)
    assert_array_equal(minhash(sets, n_threads=3), expected)
    monkeypatch.setattr(_set_input, "_BATCH", 5000)
    for form in (rows, packed(rows), sparse.csr_array(rows), sets):
        assert_array_equal(minhash(form, n_threads=3, progress=True), expected)
        assert capsys.readouterr().err


def malformed(**arrays):
    matrix = sparse.csr_array(np.eye(3))
    for name, array in arrays.items():
        setattr(matrix, name, np.array(array, getattr(matrix, name).dtype))
    return matrix


@pytest.mark.parametrize(
    ("sets", "error", "message"),
    [
        ([[1, 0], [2, 3]], TypeError, r"numpy.array\(sets\).*map\(set, sets\)"),
        ([(), (0.5,)], TypeError, "nested lists of numbers"),
        ([np.arange(3)], TypeError, "nested lists of numbers"),
        ("oak", TypeError, "text.shingles"),
        ([["oak"], "elm"], TypeError, "row 1 of sets is the string 'elm'.*text.shingles"),
        (np.array(["oak"]), TypeError, "text.shingles"),
        ([{1}, None], TypeError, "row 1 of sets is None"),
        ({1, 2}, TypeError, "for a single set"),
        (np.arange(3), TypeError, "for a single set"),
        (None, TypeError, "not NoneType"),
        ([{1}, {1.5}], TypeError, "str, bytes or int, but row 1 of sets has 1.5"),
        ([[("a", "b")]], TypeError, "str, bytes or int"),
        ([{2**64}], ValueError, "row 0 .* 64 bits"),
        ([{-(2**63) - 1}], ValueError, "64 bits"),
        (np.ones((2, 2, 2)), ValueError, "2-D"),
        (np.array([[1], [np.nan]]), ValueError, "NaN in row 1"),
        (np.ones((1, 1), complex), TypeError, "complex"),
        (malformed(data=[1, 1, np.nan]), ValueError, "NaN in row 2"),
        (malformed(data=[1, np.inf, 1]), ValueError, "infinity in row 1"),
        (malformed(indices=[0, 3, 1]), ValueError, "row 1 has a column index outside"),
        (malformed(indices=[0, 1, -1]), ValueError, "row 2 has a column index outside"),
        (malformed(indices=[0, 1]), ValueError, "malformed"),
        (malformed(indptr=[0, 9, 2, 3]), ValueError, "indptr decreases"),
        (malformed(indptr=[0, 1, 2, 9]), ValueError, "malformed"),
        (malformed(indptr=[-1, 1, 2, 3]), ValueError, "malformed"),
    ],
)
def test_bad_sets(sets, error, message):
    with pytest.raises(error, match=message):
        minhash(sets)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_hashes", value) for value in (0, 2**16 + 1, 1.5)),
        *(("seed", value) for value in (-1, 2**64, None)),
        ("n_threads", 0),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        minhash([], **{name: value})


def test_a_collection_that_changes_while_it_is_read():
    class Clearing:
        def __index__(self):
            tokens.clear()
            return 1

    tokens = [Clearing(), *map(str, range(100))]
    with pytest.raises(RuntimeError, match="changed"):
        minhash([tokens])
