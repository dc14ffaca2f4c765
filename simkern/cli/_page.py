"""Reused passages side by side, as one HTML page that needs no other file."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from html import escape
from itertools import pairwise
from typing import NamedTuple

from simkern.text._tokens import read_words

_CONTEXT = 80  # characters shown on each side of a passage
_WINDOW = 400  # words compared at a time, since difflib's time grows with their square or worse

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Reused passages</title>
<style>
:root { color-scheme: light dark; font: 16px/1.55 system-ui, sans-serif }
body { max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
section { display: grid; grid-template-columns: 1fr 1fr; gap: 0 2rem;
  border-top: 1px solid #8886; padding: .75rem 0; overflow-wrap: anywhere }
@media (width < 36rem) { section { grid-template-columns: 1fr } }
h2 { grid-column: 1 / -1; font-size: 1rem; margin: 0 }
h3 { font-size: .9rem; margin: .4rem 0 }
small, .context { color: light-dark(#666, #aaa); font-weight: normal }
blockquote { margin: 0; white-space: pre-wrap }
ins { background: #2da44e44 }
del { background: #e5534b44; text-decoration: underline dotted }
</style>
<h1>Reused passages</h1>
"""


class Excerpt(NamedTuple):
    name: object
    text: str
    start: int
    end: int

    @property
    def passage(self) -> str:
        return self.text[self.start : self.end]


def render(passages: Sequence[tuple[Excerpt, Excerpt, float]]) -> Iterator[str]:
    """The page, in pieces. Each passage is a text's excerpt, its source's, and their similarity."""
    yield _HEAD
    yield (
        f"<p>{len(passages):,} passage{'s' * (len(passages) != 1)}. Marked: words that are "
        "<ins>only in the text</ins> or <del>only in the source</del>.</p>\n"
    )
    for number, (text, source, similarity) in enumerate(passages, 1):
        added, removed = _differences(text.passage, source.passage)
        yield (
            f'<section id="p{number}"><h2>{number}. <small>{similarity:.0%} alike</small></h2>\n'
            f"{_side('Text', text, added, 'ins')}{_side('Source', source, removed, 'del')}"
            "</section>\n"
        )


def _side(role: str, excerpt: Excerpt, marks: list[tuple[int, int]], tag: str) -> str:
    name, text, start, end = excerpt
    passage, pieces, done = excerpt.passage, [], 0
    for first, last in marks:
        first = max(first, done)  # words that come from one character share it
        pieces += [_safe(passage[done:first]), f"<{tag}>{_safe(passage[first:last])}</{tag}>"]
        done = last
    before = "…" * (start > _CONTEXT) + text[max(start - _CONTEXT, 0) : start]
    after = text[end : end + _CONTEXT] + "…" * (end + _CONTEXT < len(text))
    return (
        f"<div><h3>{role} <bdi>{_safe(str(name))}</bdi> "
        f"<small>characters {start:,} to {end:,}</small></h3>"
        f'<blockquote dir="auto"><span class="context" dir="auto">{_safe(before)}</span>'
        f"{''.join(pieces)}{_safe(passage[done:])}"
        f'<span class="context" dir="auto">{_safe(after)}</span></blockquote></div>\n'
    )


def _safe(text: str) -> str:
    return escape(text).replace("\0", "\ufffd")


def _differences(*passages: str) -> list[list[tuple[int, int]]]:
    """For each of two passages, the spans of the runs of words that the other lacks."""
    words: list[list[int]] = []
    spans: list[list[tuple[int, int]]] = []
    for batch in read_words(passages, "passages", 1, spans=True):
        for part in (slice(*ends) for ends in pairwise(batch.offsets)):
            words.append(batch.hashes[part].tolist())
            spans.append(list(zip(batch.starts[part], batch.ends[part], strict=True)))
    marks: list[list[tuple[int, int]]] = [[], []]
    done = [0, 0]
    for *starts, size in _common_runs(*words):
        for side, start in enumerate(starts):
            if start > done[side]:
                marks[side].append((spans[side][done[side]][0], spans[side][start - 1][1]))
            done[side] = start + size
    return marks


def _common_runs(a: list[int], b: list[int]) -> Iterator[tuple[int, int, int]]:
    """(start in a, start in b, length), in order; the last is empty, and at both ends."""
    i = j = 0
    while i < len(a) and j < len(b):
        left, right = a[i : i + _WINDOW], b[j : j + _WINDOW]
        runs = [(0, 0, len(left)), (0, 0, 0)]
        if left != right:
            runs = list(SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks())
        # A run that starts late in the window may have lost a better partner beyond it.
        early = [run for run in runs[:-1] if max(run[:2]) < _WINDOW // 2] or runs[:1]
        yield from ((i + x, j + y, size) for x, y, size in early)
        x, y, size = early[-1]
        i, j = i + x + size, j + y + size
    yield len(a), len(b), 0
