import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import simkern
from simkern.text import _tokens, shingles
from simkern.text._tokens import read_words
from tests import text_oracle as oracle
from tests.set_oracle import member

SAMPLES = [
    "",
    " ?! ",
    "The QUICK brown_fox, 3.14; don't\0stop @[`{/:",
    "He said “thé vert”… and the\u0301 vert — twice " * 5,
    "Straße STRASSE ﬁnal ½ x² İstanbul ΐ Ϊ\u0301 ΟΔΟΣ οδος ᾳ\u0301",
    "北京今天下雨，ｶﾞｷﾞ がか\u3099ー abc漢def 한국어 \u1112\u1161\u11ab ㄱㅏ",
    "ภาษาไทยน้ำ हिन्दी क़िला க\u0bc6\u0bbe مَرْحَبًا ﷺ a\u0323\u0307 a\u0307\u0323",
    "\u0301a ❤\ufe0f 😀 𝐀𝐁 𐐀𐐨 𠀀 \ud800 =\u0338 don´t",
    " ".join("x" * n for n in range(1, 140)),
    "a " * 200,
]
TRICKY = st.sampled_from(sorted(set("".join(SAMPLES))))
PARTS = st.text(TRICKY, max_size=6) | st.text(max_size=3) | st.text("aZ9 .", max_size=80)


def tokenized(texts, n_threads=None):
    """For each text, its words as (hash, start, end)."""
    return [
        list(zip(*(column[start:end].tolist() for column in batch[2:]), strict=True))
        for batch in read_words(texts, "texts", n_threads, spans=True)
        for start, end in zip(batch.offsets[:-1], batch.offsets[1:], strict=True)
    ]


def check_words(texts):
    for text, found in zip(texts, tokenized(texts), strict=True):
        expected = oracle.words(text)
        assert [word[0] for word in found] == [member(word) for word in expected], ascii(text)
        for word, (_, start, end) in zip(expected, found, strict=True):
            assert word in oracle.words(text[start:end]), ascii(text)


def columns(matrix):
    return [row.tolist() for row in np.split(matrix.indices, matrix.indptr[1:-1])]


def test_words_of_many_scripts(isa):
    check_words(SAMPLES)


@settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(texts=st.lists(st.lists(PARTS, max_size=8).map("".join), max_size=4))
def test_words_of_any_text(each_isa, texts):
    for _ in each_isa():
        check_words(texts)


def test_every_character_that_folds_or_composes():
    changing = [
        character
        for character in map(chr, range(min(sys.maxunicode, 0x30000)))
        if unicodedata.decomposition(character) or character.casefold() != character
    ]
    check_words([f"a{c}b {unicodedata.normalize('NFKD', c)}" for c in changing])


def test_spans_slice_the_original():
    text = "“Straße” the\u0301, ﬁn 北京 ½."
    spans = [text[start:end] for _, start, end in tokenized([text])[0]]
    assert spans == ["Straße", "the\u0301", "ﬁn", "北", "京", "½", "½"]


def test_endless_marks_are_one_word():
    text = "a" + "\u0301\u0323" * 100_000
    assert [word[1:] for word in tokenized([text])[0]] == [(0, len(text))]


def test_batches_and_threads_change_nothing(monkeypatch):
    texts = SAMPLES * 60
    expected = tokenized(SAMPLES) * 60
    assert tokenized(texts, n_threads=3) == expected
    monkeypatch.setattr(_tokens, "_BATCH", 1000)
    assert tokenized(iter(texts)) == expected


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize(("size", "n_features"), [(1, None), (3, 7), (5, None), (10**9, 2**40)])
def test_shingles(unit, size, n_features):
    width = n_features or 2**63 - 1
    found = shingles(SAMPLES, size, unit=unit, n_features=n_features)
    assert (found.shape, found.dtype) == ((len(SAMPLES), width), bool)
    assert columns(found) == [
        sorted({oracle.column(run, unit, width) for run in oracle.runs(text, size, unit)})
        for text in SAMPLES
    ]


def test_hashes_never_change():
    assert columns(shingles(["To be, or not to be", "Thé 北"])) == [
        [3889207734252235066, 6139323297379479505],
        [5844717473378143262],
    ]
    assert columns(shingles(["é北"], 3, unit="char")) == [
        [1208533487314500668, 6947127051468289511, 7178339515432882180]
    ]


def test_composed_and_decomposed_are_equal():
    pairs = simkern.similar_pairs(shingles(["thé vert", "the\u0301 vert", "the vert"]), threshold=1)
    assert (pairs.left.tolist(), pairs.right.tolist()) == ([0], [1])


def test_forms_of_texts(capsys):
    texts = ["one two", "three"]
    for form in (tuple, iter, np.array, pd.Series):
        assert columns(shingles(form(texts), progress=True)) == columns(shingles(texts))
    assert "2/2" in capsys.readouterr().err
    assert shingles([]).shape == (0, 2**63 - 1)
    assert shingles(texts, n_features=2**20).indices.dtype == np.int32


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, b"bytes"])
def test_a_missing_value_is_named_by_position(missing, monkeypatch):
    monkeypatch.setattr(_tokens, "_BATCH", 30)
    with pytest.raises(TypeError, match="position 7 holds"):
        shingles(["text"] * 7 + [missing])


@pytest.mark.parametrize("texts", ["one", b"one", None, {"a": "b"}, pd.DataFrame({"a": ["b"]})])
def test_what_is_not_texts(texts):
    with pytest.raises(TypeError, match=r"^texts "):
        shingles(texts)


@pytest.mark.parametrize(
    "bad", [{"size": 0}, {"size": 1.5}, {"unit": "line"}, {"n_features": 0}, {"n_threads": 0}]
)
def test_bad_parameters(bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        shingles(["a"], **bad)
