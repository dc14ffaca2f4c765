import tracemalloc

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from simkern import _duplicates
from simkern._engine.pair_order import order_pairs
from simkern.text import find_duplicates
from tests import text_oracle as oracle

LINKAGES = ["representative", "connected"]


def edited_copies(rng, n, n_originals):
    """Chains of small edits, with exact copies and texts without words among them."""
    texts = [rng.integers(1000, size=rng.integers(1, 30)) for _ in range(n_originals)]
    while len(texts) < n:
        words = texts[rng.integers(len(texts))].copy()
        words[rng.integers(len(words), size=rng.integers(3))] = rng.integers(1000)
        texts.append(words)
    texts = [" ".join(map(str, words)) for words in texts] + ["", "?", "!"] * 3
    return rng.permutation(texts).tolist()


def jaccard_matrix(texts, size, unit="word"):
    sets = [set(oracle.runs(text, size, unit)) or {text} for text in texts]
    return np.array([[len(a & b) / len(a | b) for b in sets] for a in sets])


def expected_representatives(linked, linkage):
    if linkage == "connected":
        labels = connected_components(linked)[1]
        return np.unique(labels, return_index=True)[1][labels].tolist()
    leaders = []
    for i in range(len(linked)):
        leaders.append(next((j for j in range(i) if leaders[j] == j and linked[i, j]), i))
    return leaders


@pytest.fixture(params=["at once", "by halves"])
def _division(request, monkeypatch):
    if request.param == "by halves":
        monkeypatch.setattr(_duplicates, "_FEW_ROWS", 8)
        monkeypatch.setattr(_duplicates, "_HARMLESS_LINKS", 1)


@pytest.mark.usefixtures("_division")
@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize(
    ("threshold", "size", "unit"), [(0.8, 1, "word"), (0.4, 3, "word"), (1, 4, "char")]
)
def test_full_recall_equals_brute_force(rng, linkage, threshold, size, unit):
    texts = edited_copies(rng, 300, 6)
    similarity = jaccard_matrix(texts, size, unit)
    expected = expected_representatives(similarity >= threshold, linkage)
    found = find_duplicates(iter(texts), threshold, size=size, unit=unit, recall=1, linkage=linkage)
    assert found.representative.tolist() == expected
    assert found.keep.tolist() == [leader == i for i, leader in enumerate(expected)]
    assert found.similarity.tolist() == similarity[np.arange(len(texts)), expected].tolist()


@pytest.mark.parametrize("linkage", LINKAGES)
def test_lsh_answers_do_not_depend_on_the_route(rng, monkeypatch, each_isa, linkage):
    texts = edited_copies(rng, 600, 5)

    def run(**options):
        found = find_duplicates(texts, 0.7, size=1, recall=0.3, linkage=linkage, **options)
        return found.representative.tolist()

    expected = run(n_threads=1)
    assert expected != run(seed=1)
    assert all(run(n_threads=3) == expected for _ in each_isa())
    monkeypatch.setattr(_duplicates, "_HARMLESS_LINKS", 10**9)
    assert run() == expected
    monkeypatch.setattr(_duplicates, "exact_join_cost", lambda *_: -1)
    assert run() == expected


def test_a_dropped_text_is_always_similar_to_a_kept_one(rng):
    texts = edited_copies(rng, 400, 30)
    found = find_duplicates(texts, 0.6, size=2, recall=0.5)
    rows = np.arange(len(texts))
    assert found.keep[found.representative].all()
    assert (found.representative <= rows).all()
    assert (found.similarity == jaccard_matrix(texts, 2)[rows, found.representative]).all()
    assert found.similarity.min() >= 0.6


def test_recall_at_the_threshold():
    texts = [" ".join(map(str, range(10 * i, 10 * i + n))) for i in range(2000) for n in (8, 10)]
    assert (~find_duplicates(texts, size=1).keep).sum() >= 1956


def test_short_texts():
    assert find_duplicates(["oak", "elm", "oak"]).keep.tolist() == [True, True, False]


def test_chains():
    texts = [" ".join(map(str, range(i, i + 10))) for i in range(11)]
    assert np.flatnonzero(find_duplicates(texts, size=1).keep).tolist() == [0, 2, 4, 6, 8, 10]
    connected = find_duplicates(texts, size=1, linkage="connected")
    assert connected.representative.tolist() == [0] * 11
    assert connected.similarity[[1, 10]].tolist() == [9 / 11, 0]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_no_texts_and_no_words(linkage):
    assert len(find_duplicates([], linkage=linkage)) == 0
    texts = ["", "❤\ufe0f", "", "☺\ufe0f", "❤\ufe0f"] * 100
    assert find_duplicates(texts, linkage=linkage).representative.tolist() == [0, 1, 0, 3, 1] * 100


@pytest.fixture
def listed(monkeypatch):
    """The number of pairs that each join has listed."""
    counts = []

    def counting(pairs, n_threads):
        counts.append(len(pairs))
        return order_pairs(pairs, n_threads)

    monkeypatch.setattr(_duplicates, "order_pairs", counting)
    return counts


@pytest.mark.parametrize("linkage", LINKAGES)
def test_two_giant_groups_of_copies(linkage, listed):
    texts = ["a b c d e f g h", "a b c d e f g x"] * 500_000
    found = find_duplicates(texts, linkage=linkage)
    assert (found.representative == np.arange(len(texts)) % 2).all()
    assert sum(listed) < 10 * len(texts)


@pytest.mark.parametrize(
    ("linkage", "recall", "n"),
    [("representative", 0.99, 500_000), ("connected", 0.99, 30_000), ("connected", 1, 30_000)],
)
def test_a_giant_group_of_near_copies(linkage, recall, n, listed):
    start = " ".join(f"w{i}" for i in range(99))
    tracemalloc.start()
    found = find_duplicates((f"{start} {i}" for i in range(n)), recall=recall, linkage=linkage)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.keep.sum() == 1
    assert sum(listed) < 10 * n
    assert peak < 8 * 100 * n * 3  # three times the shingles


@pytest.mark.parametrize(
    "bad", [{"threshold": 0}, {"recall": 2}, {"seed": -1}, {"linkage": "single"}, {"size": 0}]
)
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        find_duplicates(["a"], **bad)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("together", [True, False])
def test_groups_of_middling_size_are_not_listed_at_once(monkeypatch, linkage, together):
    n_texts, n_groups, listed, find = 20_000, 200, [], _duplicates.Links.find
    groups = np.arange(n_texts) % n_groups
    groups = np.sort(groups) if together else groups

    def watch(*arguments):
        listed.append(len(pairs := find(*arguments)))
        return pairs

    monkeypatch.setattr(_duplicates.Links, "find", watch)
    texts = [f"a{g} b{g} c{g} x{i}" for i, g in enumerate(groups)]
    found = find_duplicates(texts, 0.5, size=1, recall=1, linkage=linkage)
    assert found.keep.sum() == n_groups
    assert (groups[found.representative] == groups).all()
    assert max(listed) < 16 * n_texts  # of 49.5 a text
