"""The tokenizer and the shingle hash in plain Python, and texts to try them on."""

import re
import unicodedata

import numpy as np

from tests.set_oracle import member, mix

UNSPACED = re.compile(
    "CJK |IDEOGRAPHIC |HIRAGANA |KATAKANA|BOPOMOFO |YI |THAI |LAO |KHMER |MYANMAR |TAI |NEW TAI "
    "|BALINESE |JAVANESE "
)


def role(character):
    kind = unicodedata.category(character)[0]
    if kind in "LN":
        return "A" if UNSPACED.match(unicodedata.name(character, "")) else "L"
    return "M" if kind == "M" else " "


def words(text):
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return [text[m.start() : m.end()] for m in re.finditer("AM*|L[LM]*", "".join(map(role, text)))]


def runs(text, size, unit):
    """Shingles as tuples of words or of characters, with repeats."""
    units = words(text)
    if units and unit == "char":
        units = f" {' '.join(units)} "
    return [tuple(units[k : k + size]) for k in range(max(len(units) - size + 1, bool(units)))]


def column(run, unit, n_features=2**63 - 1):
    state = 0
    for item in run:
        state = state * 0x9E3779B97F4A7C15 + (ord(item) if unit == "char" else member(item))
    return mix(state % 2**64) % n_features


def random_texts(rng, n, longest, n_words=300):
    """Texts whose words follow Zipf's law; some are empty."""
    odds = 1 / np.arange(1, n_words + 1)
    drawn = rng.choice(n_words, (n, longest), p=odds / odds.sum())
    return [" ".join(f"w{word}" for word in row[: rng.integers(longest + 1)]) for row in drawn]
