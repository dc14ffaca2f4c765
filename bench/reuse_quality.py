"""Prints the quality of `find_reuse` and `track_memes`: ``python -m bench.reuse_quality``.

Besides the files that `bench.data` lists, the folder that SIMKERN_DATA names must hold these:

    clough-stevenson/docs.jsonl.gz    answers and originals, with "id", "label" and "source_id"
    news-2016/docs.jsonl.gz           articles, with "date" and "source"
"""

import gzip
import json
import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from simkern import text

FOLDER = os.environ.get("SIMKERN_DATA")
WORD = re.compile(r"[^\W_]+")
# The later chapter first.
PARALLELS = [
    ("Psa 18", "2Sm 22"),
    ("Psa 53", "Psa 14"),
    ("Isa 37", "2Ki 19"),
    ("Jer 52", "2Ki 25"),
    ("Neh 7", "Ezra 2"),
    ("Mic 4", "Isa 2"),
]


def records(name: str) -> list[dict[str, Any]]:
    with gzip.open(Path(FOLDER) / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def covered(length: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Which characters of a text lie in a passage."""
    inside = np.zeros(length, bool)
    for start, end in zip(starts, ends, strict=True):
        inside[start:end] = True
    return inside


def share_of_words(whole: str, found: Any, rows: np.ndarray) -> float:
    inside = covered(len(whole), found.start[rows], found.end[rows])
    return float(np.mean([inside[word.start()] for word in WORD.finditer(whole)]))


def bible_parallels() -> dict[tuple[str, str], tuple[float, bool]]:
    """For each parallel, the share of the later chapter in it, and if no source gives more."""
    verses = defaultdict(list)
    for verse in records("kjv/verses"):
        verses[f"{verse['book']} {verse['chapter']}"].append(verse["text"])
    names, chapters = list(verses), [" ".join(chapter) for chapter in verses.values()]
    found, results = text.find_reuse(chapters), {}
    for pair in PARALLELS:
        later, earlier = map(names.index, pair)
        rows = found.text == later
        main_source = np.bincount(found.source[rows], (found.end - found.start)[rows]).argmax()
        share = share_of_words(chapters[later], found, rows & (found.source == earlier))
        results[pair] = share, main_source == earlier
    return results


def flagged_answers() -> tuple[Counter[str], Counter[str]]:
    """By label: the answers of which their original covers 15%, and all answers."""
    documents = records("clough-stevenson/docs")
    originals = {row["id"]: row["text"] for row in documents if row["label"] == "orig"}
    answers = [row for row in documents if row["label"] != "orig"]
    found = text.find_reuse([row["text"] for row in answers], originals.values())
    flagged: Counter[str] = Counter()
    for k, row in enumerate(answers):
        rows = (found.text == k) & (found.source == list(originals).index(row["source_id"]))
        flagged[row["label"]] += share_of_words(row["text"], found, rows) >= 0.15
    return flagged, Counter(row["label"] for row in answers)


def edit_words(rng: np.random.Generator, words: list[str], rate: float, others: list[str]) -> str:
    """Replace, drop or add to this share of the words."""
    edited = []
    for word in words:
        other = others[rng.integers(len(others))]
        edits = [[other], [], [word, other]]
        edited += edits[rng.integers(3)] if rng.random() < rate else [word]
    return " ".join(edited)


def misread(rng: np.random.Generator, words: list[str], rate: float, others: list[str]) -> str:
    """Replace this share of the characters, spaces too, as bad OCR does."""
    characters = np.array(list(" ".join(words)))
    wrong = rng.random(len(characters)) < rate
    characters[wrong] = rng.choice(list("abcdeilmnorstu1 "), wrong.sum())
    return "".join(characters)


def planted(
    sources: list[str], hosts: list[str], damage: Any = edit_words, rate: float = 0.1
) -> tuple[float, float]:
    """Character F1, and pieces a passage, for 30 to 150 words of a source put into each host."""
    rng = np.random.default_rng(0)
    long_enough = [words for source in sources if len(words := source.split()) >= 150]
    texts, spans = [], []
    for host in hosts:
        words, around = long_enough[rng.integers(len(long_enough))], host.split()
        length, cut = rng.integers(30, 151), rng.integers(len(around))
        start = rng.integers(len(words) - length + 1)
        before = " ".join(around[:cut]) + " "
        passage = damage(rng, words[start : start + length], rate, around)
        texts.append(f"{before}{passage} {' '.join(around[cut:])}")
        spans.append((len(before), len(before) + len(passage)))
    found = text.find_reuse(texts, sources)
    n_right = n_found = n_pieces = 0
    for k, (start, end) in enumerate(spans):
        starts, ends = found.start[found.text == k], found.end[found.text == k]
        inside = covered(len(texts[k]), starts, ends)
        n_right, n_found = n_right + inside[start:end].sum(), n_found + inside.sum()
        n_pieces += np.sum((starts < end) & (ends > start))
    n_planted = sum(end - start for start, end in spans)
    return 2 * n_right / (n_found + n_planted), n_pieces / len(spans)


def reuters_in_news(damage: Any = edit_words, rate: float = 0.1) -> tuple[float, float]:
    """All of Reuters is searched, and what it shares with the hosts by chance counts as wrong."""
    sources = [row["text"] for row in records("reuters21578/docs")]
    hosts = [row["text"] for row in records("news-2016/docs")[:500]]
    return planted(sources, hosts, damage, rate)


def news_memes() -> Any:
    articles = records("news-2016/docs")
    return text.track_memes(*([row[key] for row in articles] for key in ("text", "date", "source")))


def main() -> None:
    if not FOLDER:
        raise SystemExit("Set SIMKERN_DATA to the folder of the data sets.")
    for (later, earlier), (share, is_main) in bible_parallels().items():
        print(f"{later} from {earlier}: {share:.0%} of its words; main source: {is_main}")
    flagged, answers = flagged_answers()
    print("Clough and Stevenson:", {label: f"{flagged[label]}/{n}" for label, n in answers.items()})
    for damage, rate in [(edit_words, 0.1), (edit_words, 0.25), (misread, 0.02), (misread, 0.05)]:
        f1, pieces = reuters_in_news(damage, rate)
        print(f"Planted, {damage.__name__} at {rate:.0%}: F1 {f1:.3f}, {pieces:.2f} pieces")
    threads = news_memes().threads.to_dict().values()
    for phrase, mentions, sources, peak in list(zip(*threads, strict=True))[:20]:
        print(f"{mentions:3} mentions, {sources:2} sources, {peak.astype('M8[D]')}: {phrase}")


if __name__ == "__main__":
    main()
