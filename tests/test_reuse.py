import numpy as np
import pytest

from simkern.text import _tokens, _words, find_reuse
from tests.text_oracle import random_texts, words


def fresh(name, n):
    """Words that occur nowhere else."""
    return [f"{name}{k}" for k in range(n)]


def join(*parts):
    return " ".join(word for part in parts for word in part)


def rows(found):
    return list(zip(*(column.tolist() for column in found.to_dict().values()), strict=True))


def quoted(found, texts, sources=None):
    """Each passage as (text, its words there, source, its words there)."""
    sources = texts if sources is None else sources
    return [
        (text, texts[text][start:end], source, sources[source][source_start:source_end])
        for text, start, end, source, source_start, source_end, _ in rows(found)
    ]


def longest_common_subsequence(a, b):
    lengths = [0] * (len(b) + 1)
    for word in a:
        before = lengths[:]
        for k, other in enumerate(b):
            lengths[k + 1] = before[k] + 1 if word == other else max(before[k + 1], lengths[k])
    return lengths[-1]


def patchwork(rng, n_texts, n_words):
    """Random texts, each with a few stretches of earlier ones put into it."""
    texts = [text.split() for text in random_texts(rng, n_texts, 60, n_words)]
    for k in range(1, n_texts):
        for _ in range(rng.integers(3)):
            start, at = rng.integers(40, size=2)
            texts[k][at:at] = texts[rng.integers(k)][start : start + rng.integers(5, 40)]
    return [" ".join(text) for text in texts]


P, Q = fresh("p", 30), fresh("q", 30)


def test_offsets_slice_the_original_strings():
    source = "Préface. « Il était une fois, dans un pays très lointain, un vieux ﬁdèle roi » — fin"
    text = "😀 IL E\u0301TAIT une fois\ndans un pays TRÈS lointain: un vieux fidèle roi!"
    found = find_reuse([text], [source])
    assert quoted(found, [text], [source]) == [(0, text[2:-1], 0, source[11:-8])]
    assert found.similarity.tolist() == [1]
    assert [column.dtype for column in found.to_dict().values()] == [np.int64] * 6 + [np.float64]


@pytest.mark.parametrize(
    "passage",
    [
        "学而时习之，不亦说乎？有朋自远方来",
        "Все счастливые семьи похожи друг на друга, каждая несчастливая семья",
        "ภาษาไทยเขียนติดกันโดยไม่เว้นวรรค",
        "يولد جميع الناس أحرارا متساوين في الكرامة والحقوق",
    ],
)
def test_any_script(passage, each_isa):
    texts = [f"one {passage} two", f"three four {passage}"]
    for _ in each_isa():
        assert quoted(find_reuse(texts), texts) == [(1, passage, 0, passage)]


@pytest.mark.parametrize(
    ("edited", "similarity"),
    [
        ([*P[:10], "x", *P[11:]], 29 / 30),
        ([P[0], "x", *P[2:-2], "y", P[-1]], 28 / 30),
        ([*P[:10], *P[13:]], 27 / 30),
        ([*P[:20], *fresh("x", 8), *P[20:]], 30 / 38),
        ([*P[:8], *fresh("x", 8), *P[8:]], 30 / 38),
        ([word if k % 4 != 3 else "x" for k, word in enumerate(P)], 23 / 30),
        ([*P[:10], "p", "10", *P[11:20], P[20] + P[21], *P[22:]], 27 / 30),
    ],
)
def test_an_edited_passage_is_one_passage(edited, similarity):
    texts = [join(fresh("a", 20), P, fresh("b", 20)), join(fresh("c", 9), edited, fresh("d", 9))]
    found = find_reuse(texts)
    assert quoted(found, texts) == [(1, join(edited), 0, join(P))]
    assert found.similarity.tolist() == [similarity]


@pytest.mark.parametrize("min_words", [1, 2, 3, 4, 8, 9, 30, 1100])
def test_min_words_is_the_shortest_passage(min_words):
    shared = fresh("s", min_words)
    texts = [join(["a"], shared, ["b"]), join(["c"], shared[1:], ["d"]), join(shared)]
    found = find_reuse(texts, min_words=min_words)
    assert quoted(found, texts) == [(2, join(shared), 0, join(shared))]


@pytest.mark.parametrize("all_pairs", [False, True])
def test_swapped_and_repeated_passages(all_pairs):
    p, q = join(P), join(Q)
    texts = [join(P, Q), join(Q, P)]
    assert quoted(find_reuse(texts, all_pairs=all_pairs), texts) == [(1, q, 0, q), (1, p, 0, p)]
    texts = [p, join(P, Q, P, P)]
    assert quoted(find_reuse(texts, all_pairs=all_pairs), texts) == [(1, p, 0, p)] * 3
    found = find_reuse(texts[::-1], all_pairs=all_pairs)
    assert rows(found) == [(1, 0, len(p), 0, 0, len(p), 1)]


def test_passages_stay_inside_their_texts():
    assert len(find_reuse([join(P[:5]), join(P[5:10]), join(P[:10]), join(Q, Q)])) == 0


def test_the_earliest_source_wins_though_a_later_one_fits_a_little_better():
    edited = [*P[:10], "x", *P[11:], "y", "z"]
    found = find_reuse([join(P), join(edited), join(edited)])
    assert (found.text.tolist(), found.source.tolist()) == ([1, 2], [0, 0])


def test_a_copy_is_not_cut_up_by_older_phrases_inside_it():
    texts = [join(P[:15]), join(P[15:]), join(P), join(P)]
    assert [row for row in quoted(find_reuse(texts), texts) if row[0] == 3] == [
        (3, join(P), 2, join(P))
    ]


def test_a_passage_whose_short_runs_are_all_commonplace():
    texts = [join(P[k : k + 3]) for k in range(28)] + [join(P), join(P)]
    assert quoted(find_reuse(texts), texts) == [(29, join(P), 28, join(P))]
    assert find_reuse(texts[-1:], texts[:-1]).source.tolist() == [28]


def test_all_pairs_reports_every_source():
    texts = [join(fresh(f"a{k}x", 5), P, fresh(f"b{k}x", 5)) for k in range(60)]
    found = find_reuse(texts, all_pairs=True)
    assert quoted(found, texts) == [(i, join(P), j, join(P)) for i in range(60) for j in range(i)]
    assert find_reuse([join(P)], texts, all_pairs=True).source.tolist() == list(range(60))


def test_an_often_reprinted_passage():
    texts = [f"a{k} b{k} {join(P)} c{k}" for k in range(30_000)]
    found = find_reuse(texts)
    assert quoted(found, texts) == [(k, join(P), 0, join(P)) for k in range(1, 30_000)]


@pytest.mark.parametrize("all_pairs", [False, True])
@pytest.mark.parametrize("period", ["la", "a b c d e"])
def test_one_word_over_and_over(period, all_pairs):
    text = " ".join([period] * 100_000)
    found = find_reuse([text, text], all_pairs=all_pairs)
    assert rows(found) == [(1, 0, len(text), 0, 0, len(text), 1)]
    found = find_reuse([text[: len(text) * 3 // 5], text], all_pairs=all_pairs)
    assert (found.start[0], found.end[-1]) == (0, len(text))
    assert len(found) == 2


@pytest.mark.parametrize("all_pairs", [False, True])
@pytest.mark.parametrize(("n_words", "min_words"), [(4, 8), (30, 5), (300, 8), (3000, 14)])
def test_against_brute_force(rng, n_words, min_words, all_pairs):
    texts = patchwork(rng, 30, n_words)
    found = find_reuse(texts, min_words=min_words, all_pairs=all_pairs)
    assert rows(found) == sorted(rows(found), key=lambda row: (row[0], row[1], row[3]))
    assert (found.source < found.text).all()
    for (_, passage, _, original), similarity in zip(
        quoted(found, texts), found.similarity, strict=True
    ):
        a, b = words(passage), words(original)
        assert len(a) >= min_words
        assert (a[0], a[-1]) == (b[0], b[-1])
        assert 0.5 <= similarity <= longest_common_subsequence(a, b) / max(len(a), len(b))

    homes, n_checked = {}, 0
    for k, text in enumerate(texts):
        split = text.split()
        for at in range(len(split) - min_words + 1):
            run = " ".join(split[at : at + min_words])
            start = len(" ".join([*split[:at], ""]))
            overlaps = (found.text == k) & (found.start < start + len(run)) & (found.end > start)
            if earlier := homes.setdefault(run, set()) - {k}:
                assert overlaps.any()
                assert not all_pairs or earlier <= set(found.source[overlaps])
                n_checked += 1
            homes[run].add(k)
    assert n_checked > 100


@pytest.mark.parametrize("all_pairs", [False, True])
def test_threads_and_batches_change_nothing(rng, monkeypatch, all_pairs):
    texts = patchwork(rng, 2500, 3000)

    def both(n_threads):
        options = {"all_pairs": all_pairs, "n_threads": n_threads}
        streamed = find_reuse(iter(texts[1500:]), iter(texts[:1500]), **options)
        return rows(find_reuse(iter(texts), **options)), rows(streamed)

    expected = both(1)
    assert min(map(len, expected)) > 300
    assert both(3) == expected
    monkeypatch.setattr(_tokens, "_BATCH", 5000)
    assert both(2) == expected


def test_a_long_text_is_indexed_throughout():
    whole = fresh("w", 100_000)
    pieces = [join(whole[at : at + 8]) for at in range(32_750, 32_780)]
    expected = [(k, piece, 0, piece) for k, piece in enumerate(pieces)]
    assert quoted(find_reuse(pieces, [join(whole)]), pieces, [join(whole)]) == expected


@pytest.mark.parametrize(
    ("texts", "sources"),
    [([], None), (["", "?"], None), ([], [join(P)]), ([join(P)], []), ([join(P)] * 2, [""])],
)
@pytest.mark.parametrize("all_pairs", [False, True])
def test_nothing_to_find(texts, sources, all_pairs):
    found = find_reuse(texts, sources, all_pairs=all_pairs)
    assert len(found) == 0
    assert found.source_start.dtype == np.int64


def test_progress(capsys):
    assert len(find_reuse([join(P)] * 2, progress=True)) == 1
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"texts": "a text"}, TypeError, "texts is one string"),
        ({"sources": "a text"}, TypeError, "sources is one string"),
        ({"sources": ["a", None]}, TypeError, "sources must all be strings, but position 1"),
        ({"min_words": 0}, ValueError, "min_words must be at least 1"),
        ({"min_words": 2.5}, TypeError, "min_words must be an integer"),
        ({"all_pairs": "no"}, TypeError, "all_pairs must be True or False"),
        ({"n_threads": 0}, ValueError, "n_threads"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        find_reuse(**({"texts": ["a"]} | arguments))


def test_only_indexed_words_are_limited(monkeypatch):
    monkeypatch.setattr(_words, "MOST_WORDS", 100)
    monkeypatch.setattr(_tokens, "_BATCH", 100)
    assert len(find_reuse([join(P)] * 9, [join(P)])) == 9
    with pytest.raises(ValueError, match="texts hold more than 100 words"):
        find_reuse([join(P)] * 9)
    assert len(find_reuse([join(P)] * 2, min_words=2**63 - 1)) == 0
