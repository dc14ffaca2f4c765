"""Passages that texts share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simkern._engine.grams import Grams, Words
from simkern._engine.passages import find_passages
from simkern._parameters import as_integer
from simkern._table import Table
from simkern.text._tokens import read_words
from simkern.text._words import Located, join_words

# Short seeds find edited passages. Longer ones find those whose short runs are all commonplace.
_SEED_SIZES = (3, 8, 1024)


@dataclass(frozen=True, eq=False, repr=False)
class Passages(Table):
    """``texts[text][start:end]`` reuses ``sources[source][source_start:source_end]``."""

    text: NDArray[np.int64]
    start: NDArray[np.int64]
    end: NDArray[np.int64]
    source: NDArray[np.int64]
    source_start: NDArray[np.int64]
    source_end: NDArray[np.int64]
    similarity: NDArray[np.float64]


def find_reuse(
    texts: Iterable[str],
    sources: Iterable[str] | None = None,
    *,
    min_words: int = 8,
    all_pairs: bool = False,
    n_threads: int | None = None,
    progress: bool = False,
) -> Passages:
    """Find the passages that texts take from sources, or from earlier texts.

    A passage may have changed, inserted and dropped words. Words are those of `shingles`, so
    case, punctuation and spacing do not count.

    Parameters
    ----------
    texts : iterable of str
        Read once.
    sources : iterable of str, optional
        Only these are indexed, and `texts` stream past. By default a text's sources are the
        texts before it.
    min_words : int, default 8
        The fewest words in a passage. One with many edits must be longer.
    all_pairs : bool, default False
        Whether to report a passage against every source that has it. By default it is reported
        against the earliest, and not at all if it lies inside a longer passage.
    n_threads : int, optional
        By default the OpenMP setting, capped by the cores that the process may use.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    table
        A row for each passage, ordered by text, start and source: ``texts[text][start:end]``
        reuses ``sources[source][source_start:source_end]``. `similarity` is the share of the
        longer passage's words that are aligned.

    Examples
    --------
    >>> source = "It was the best of times, it was the worst of times, it was the age of wisdom"
    >>> text = "As Dickens put it: it was the best of days, it was the worst of times. Quite."
    >>> found = find_reuse([text], [source])
    >>> text[found.start[0] : found.end[0]]
    'it was the best of days, it was the worst of times'
    """
    min_words = as_integer(min_words, "min_words", least=1)
    if not isinstance(all_pairs, bool | np.bool_):
        raise TypeError(f"all_pairs must be True or False, not {all_pairs!r}")
    sizes = sorted({min(size, min_words) for size in _SEED_SIZES})

    def index(words: Words, searchable: bool) -> list[Grams]:
        levels: list[Grams] = []
        for size in sizes:
            shorter = levels[-1] if levels and not all_pairs else None
            levels.append(Grams(words, size, n_threads, shorter=shorter, searchable=searchable))
            if all_pairs:
                levels[-1].chain()
        return levels

    batches = read_words(texts, "texts", n_threads, progress, spans=True)
    if sources is None:
        whole = join_words(batches, "texts")
        rows = find_passages(index(whole.words, False), min_words, all_pairs, n_threads, progress)
        return _locate(rows, whole, whole, 0)

    known = join_words(read_words(sources, "sources", n_threads, progress, spans=True), "sources")
    indexes, parts, n_read = index(known.words, True), [], 0
    for batch in batches:
        part, levels = join_words([batch], "texts"), list[Grams]()
        for size, grams in zip(sizes, indexes, strict=True):
            shorter = levels[-1] if levels else None
            levels.append(Grams(part.words, size, n_threads, shorter=shorter, index=grams))
        rows = find_passages(levels, min_words, all_pairs, n_threads, False)
        parts.append(_locate(rows, part, known, n_read).to_dict().values())
        n_read += len(batch.texts)
    return Passages(*map(np.concatenate, zip(*parts, strict=True)))


def _locate(rows: NDArray[np.int32], texts: Located, sources: Located, n_before: int) -> Passages:
    """Put passages in order, and turn the positions of their words into those of characters."""
    order = np.argsort(rows[:, 2].astype(np.int64) << 32 | rows[:, 4], kind="stable")
    columns = rows.take(order, axis=0).T.astype(np.int64, order="C")
    text, source, start, end, source_start, source_end, n_aligned, _ = columns
    return Passages(
        text + n_before,
        *texts.characters(start, end),
        source.copy(),
        *sources.characters(source_start, source_end),
        n_aligned / np.maximum(end - start, source_end - source_start),
    )
