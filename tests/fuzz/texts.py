"""Text from all of Unicode, against the tokenizer's oracle and through every job that reads it."""

import sys
import unicodedata
from functools import cache

from simkern.text import TextIndex, find_duplicates, find_reuse, match, shingles, track_memes
from tests import text_oracle as oracle
from tests.fuzz.damage import pick
from tests.test_tokenizer import SAMPLES, check_words, columns


@cache
def _alphabets():
    """Strings of each width, and the characters that take the tokenizer's rarer paths."""
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    return [
        *("ab ", "aZ9 .\0", everything[:128], everything[:256], everything[:0x3400], everything),
        "".join(filter(unicodedata.decomposition, everything[:0x30000])),
        "ae" + "".join(filter(unicodedata.combining, everything[:0x20000])),
        everything[0x1100:0x1200] + "가각",
        "\"'“”„‘’«»「」\n a",
        "ﷺ㍿½ß",
        "".join(SAMPLES),
    ]


def try_texts(rng, folder):
    alphabets = [pick(rng, _alphabets()) for _ in range(rng.integers(1, 4))]
    pieces = [_piece(rng, pick(rng, alphabets)) for _ in range(12)]
    # Pieces recur, so that texts have something in common.
    texts = ["".join(pick(rng, pieces) for _ in range(rng.integers(6))) for _ in range(8)]

    size, unit = pick(rng, [1, 2, 5, 2**40]), pick(rng, ["word", "char"])
    sets = columns(shingles(texts, size, unit=unit))
    # A long run of marks is normalised in pieces, unlike the oracle's.
    plain = [row for row, text in enumerate(texts) if not _has_long_cluster(text)]
    check_words([texts[row] for row in plain])
    for row in plain:
        runs = oracle.runs(texts[row], size, unit)
        assert sets[row] == sorted({oracle.column(run, unit) for run in runs}), ascii(texts[row])

    found = find_duplicates(texts, 1, size=size, unit=unit)
    keys = [row or text for row, text in zip(sets, texts, strict=True)]
    assert found.representative.tolist() == [keys.index(key) for key in keys]
    matched = match(texts, texts, size=size, unit=unit, threshold=1).left
    assert matched.tolist() == [row for row in range(len(texts)) if sets[row]]
    hits = TextIndex(texts).search(texts, 1).indices
    assert (hits[:, 0] >= 0).tolist() == list(map(bool, sets))

    min_words, all_pairs = pick(rng, [1, 3, 8]), rng.random() < 0.5
    found = find_reuse(texts, pick(rng, [None, texts]), min_words=min_words, all_pairs=all_pairs)
    for text, start, end, source, first, last, similarity in zip(
        *found.to_dict().values(), strict=True
    ):
        assert 0 <= start < end <= len(texts[text])
        assert 0 <= first < last <= len(texts[source])
        assert 0 < similarity <= 1
    quoting = [f"{text} “{text}”" for text in texts]
    found = track_memes(quoting, ["2000-01-01"] * 8, min_words=min_words, min_mentions=1).mentions
    for text, phrase in zip(found.text, found.phrase, strict=True):
        assert "".join(phrase.split()) in "".join(quoting[text].split())


def _piece(rng, alphabet):
    """Of a length at or near that of a vector, as a rule."""
    length = max(0, pick(rng, [1, 1, 4, 8, 16, 32, 64, 128]) + rng.integers(-1, 2))
    return "".join(alphabet[k] for k in rng.integers(len(alphabet), size=length))


def _has_long_cluster(text):
    firsts = (unicodedata.normalize("NFKD", character)[0] for character in text)
    attaches = (unicodedata.category(c)[0] == "M" or "\u1160" <= c <= "\u11ff" for c in firsts)
    return bytes([True] * 31) in bytes(attaches)
