import tracemalloc

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from simkern.text import match
from tests import text_oracle as oracle


def cosines(texts, choices, size, unit):
    def analyzer(text):
        return oracle.runs(text, size, unit)

    vocabulary = {run for text in texts + choices for run in analyzer(text)}
    vectorizer = TfidfVectorizer(analyzer=analyzer, vocabulary=vocabulary).fit(choices)
    return (vectorizer.transform(texts) @ vectorizer.transform(choices).T).toarray()


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize(("size", "unit"), [(3, "char"), (1, "word")])
@pytest.mark.parametrize(("k", "threshold"), [(1, 0), (4, 0.6), (99, 0.3), (10**9, 0), (260, 0.01)])
def test_equals_brute_force(rng, each_isa, alone, size, unit, k, threshold):
    choices = oracle.random_texts(rng, 500, 5)
    texts = choices if alone else oracle.random_texts(rng, 60, 5, n_words=2000)
    expected = cosines(texts, choices, size, unit)
    if alone:
        np.fill_diagonal(expected, 0)
    best = -np.sort(-expected)[:, :k]
    good = (best > 0) & (best >= threshold)
    for _ in each_isa():
        given = None if alone else iter(choices)
        found = match(iter(texts), given, k=k, threshold=threshold, size=size, unit=unit)
        assert np.array_equal(found.left, good.nonzero()[0])
        np.testing.assert_allclose(found.similarity, best[good], atol=1e-12)
        np.testing.assert_allclose(found.similarity, expected[found.left, found.right], atol=1e-12)


@pytest.mark.parametrize("k", [257, 298, 299, 300, 10**9])
def test_a_large_k_among_many_equals(k):
    texts = ["oak", "elm"] * 40 + ["oak"] * 260 + ["ash"]
    expected = [
        (i, j)
        for i, text in enumerate(texts)
        for j in [j for j, other in enumerate(texts) if other == text and j != i][:k]
    ]
    found = match(texts, k=k)
    assert list(zip(found.left, found.right, strict=True)) == expected


def test_memory_follows_the_result_and_not_k():
    texts = [f"w{k // 2}" for k in range(4000)]
    tracemalloc.start()
    found = match(texts, k=len(texts), size=1, unit="word")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found.right, np.arange(4000) ^ 1)
    assert peak < 20e6  # k places for each text would take 256 MB


def test_equal_names_are_at_exactly_one_and_ties_go_to_the_earlier():
    found = match(["ACME, Inc."], ["acme ltd", "Acme Inc", "acme inc."], k=3, threshold=1)
    assert (found.right.tolist(), found.similarity.tolist()) == ([1, 2], [1, 1])


def test_what_no_choice_has_counts_against_a_match():
    assert match(["Apple Zyxwv"], ["Apple", "Pear"]).similarity[0] < 0.6


def test_choices_that_are_the_texts_are_ordinary_choices():
    texts = ["oak", "oaks"]
    assert match(texts, texts).right.tolist() == [0, 1]
    assert match(texts).right.tolist() == [1, 0]


@pytest.mark.parametrize(
    "lists", [([], None), ([], ["a"]), (["a"], []), (["a"], None), (["", ""], None), (["a"], ["b"])]
)
def test_nothing_to_match(lists):
    assert len(match(*lists)) == 0


def test_bad_input():
    with pytest.raises(TypeError, match=r"choices .* position 1 holds None"):
        match(["a"], ["a", None])
    for bad in [{"k": 0}, {"threshold": 80}, {"threshold": -1}]:
        with pytest.raises(ValueError, match=next(iter(bad))):
            match(["a"], **bad)
