"""Quotations followed through time."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern._engine.tasks import count_workers
from simkern._parameters import as_integer
from simkern.text._mentions import as_sources, as_times, group_spellings, read_quotations
from simkern.text._news_cycle import Memes, Mentions, Threads, middles

# A thread is boilerplate if one source has it this often, and the other sources have under this
# fraction of the share that their number of texts would give them.
_BOILERPLATE_REPEATS = 5
_BOILERPLATE_SHARE = 0.25
# It is the title of a show or a book if so many mentions look like one, and they are not news.
_TITLE_SHARE = 0.75
_TITLE_WORDS = 6
_TITLE_SPREAD = np.timedelta64(14, "D")  # the standard deviation of their times


def track_memes(
    texts: Iterable[str],
    times: Iterable[Any],
    sources: Iterable[Hashable] | None = None,
    *,
    min_words: int = 3,
    min_mentions: int = 5,
    n_threads: int | None = None,
    progress: bool = False,
) -> Memes:
    """Gather the quotations in dated texts into threads of variants.

    The method is that of Leskovec, Backstrom and Kleinberg, "Meme-tracking and the dynamics of
    the news cycle" (2009). Stock phrases, titles of works, and boilerplate that one source
    repeats are left out.

    Parameters
    ----------
    texts : iterable of str
        Read once. Only what stands in quotation marks counts.
    times : iterable of numpy.datetime64, datetime or ISO 8601 str
        When each text appeared. Times with a zone are converted to UTC.
    sources : iterable of str or int, optional
        Who published each text. `lag_table` and the test for boilerplate need them.
    min_words : int, default 3
        The fewest words in a phrase.
    min_mentions : int, default 5
        The fewest texts that mention a thread.
    n_threads : int, optional
        By default the OpenMP setting, capped by the cores that the process may use.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Memes
        With the tables `threads` and `mentions`, and the methods `volume`, `plot` and `lag_table`.

    Examples
    --------
    >>> texts = ['"We choose to go to the Moon."', 'Why "go to the Moon"?', "“Go to the moon”"]
    >>> memes = track_memes(texts, ["1962-09-12", "1962-09-13", "1962-09-20"], min_mentions=2)
    >>> memes.threads.phrase[0], int(memes.threads.mentions[0])
    ('go to the Moon', 3)
    """
    min_words = as_integer(min_words, "min_words", least=1)
    min_mentions = as_integer(min_mentions, "min_mentions", least=1)
    count_workers(n_threads, 0)  # refuses a bad value before the texts are used up
    moments = as_times(times)
    if sources is None:
        names, publishers = np.array([None]), np.zeros(len(moments), np.int64)
    else:
        names, publishers = as_sources(sources)
    quoted = read_quotations(texts, progress)
    for name, column in ("times", moments), ("sources", publishers):
        if len(column) != quoted.n_texts:
            raise ValueError(f"{name} has {len(column):,} values for {quoted.n_texts:,} texts")

    phrases, threads = group_spellings(quoted, min_words, n_threads)
    rows = _first_in_each_text(threads[quoted.spelling], quoted.text)
    text, spelling = quoted.text[rows], quoted.spelling[rows]
    thread = threads[spelling]

    n_mentions = np.bincount(thread)
    n_sources, is_boilerplate = _survey_sources(thread, publishers[text], np.bincount(publishers))
    n_sources *= sources is not None
    wanted = (n_mentions >= min_mentions) & ~is_boilerplate
    suspects = np.flatnonzero((wanted & _are_spread(thread, moments[text]))[thread])
    titled = _count_titles(quoted.spellings, spelling[suspects], thread[suspects], len(wanted))
    chosen = np.flatnonzero(wanted & (titled < _TITLE_SHARE * n_mentions))
    chosen = chosen[np.argsort(-n_mentions[chosen], kind="stable")]
    rank = np.full(len(n_mentions), -1)
    rank[chosen] = np.arange(len(chosen))

    rows = np.flatnonzero(rank[thread] >= 0)
    rows = rows[np.lexsort((moments[text[rows]], rank[thread[rows]]))]
    text, spelling, thread = text[rows], spelling[rows], rank[thread[rows]]
    time, counts = moments[text], n_mentions[chosen]
    early, late = middles(time, counts)
    commonest = quoted.spellings[_most_used(thread, spelling, phrases)]
    return Memes(
        Threads(commonest, counts, n_sources[chosen], early + (late - early) // 2),
        Mentions(thread, text, quoted.spellings[spelling], time, names[publishers[text]]),
        None if sources is None else publishers[text],
    )


def _first_in_each_text(thread: NDArray[np.int64], text: NDArray[np.int64]) -> NDArray[np.int64]:
    """The rows of each text's first mention of each thread, in order of text."""
    rows = np.flatnonzero(thread >= 0)
    keys = text[rows] * (thread.max(initial=0) + 1) + thread[rows]
    return rows[np.unique(keys, return_index=True)[1]]


def _survey_sources(
    thread: NDArray[np.int64], source: NDArray[np.int64], texts_of_source: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Each thread's number of sources, and whether it is the boilerplate of one."""
    n_mentions = np.bincount(thread)
    pairs, repeats = np.unique(thread * len(texts_of_source) + source, return_counts=True)
    thread, source = np.divmod(pairs, len(texts_of_source))
    share_of_others = 1 - repeats / n_mentions[thread]
    expected = 1 - texts_of_source[source] / texts_of_source.sum()
    hoarded = (repeats >= _BOILERPLATE_REPEATS) & (share_of_others < _BOILERPLATE_SHARE * expected)
    return np.bincount(thread), np.bincount(thread, hoarded) > 0


def _are_spread(thread: NDArray[np.int64], time: NDArray[np.datetime64]) -> NDArray[np.bool_]:
    n_mentions = np.bincount(thread).clip(1)
    age = (time - time[:1]) / _TITLE_SPREAD
    deviation = age - (np.bincount(thread, age) / n_mentions)[thread]
    return np.asarray(np.bincount(thread, deviation**2) > n_mentions)


def _count_titles(
    spellings: NDArray[np.object_], spelling: NDArray[np.int64], thread: NDArray[np.int64], n: int
) -> NDArray[np.int64]:
    """For each of `n` threads, how many of these mentions look like a title."""
    used, is_title = np.flatnonzero(np.bincount(spelling)), np.zeros(len(spellings), bool)
    is_title[used] = list(map(_looks_like_title, spellings[used]))
    return np.bincount(thread[is_title[spelling]], minlength=n)


def _looks_like_title(phrase: str) -> bool:
    """Whether it is short, and capitalised but for little words inside it."""
    if not phrase[0].isupper() or phrase.count(" ") >= _TITLE_WORDS or phrase.isupper():
        return False
    words = phrase.split()
    return words[-1][0].isupper() and all(len(word) < 4 or word[0].isupper() for word in words)


def _most_used(
    thread: NDArray[np.int64], spelling: NDArray[np.int64], phrases: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Each thread's commonest spelling of its commonest phrase, the longest among equals."""
    threads, uses = np.empty_like(phrases), np.bincount(spelling)
    threads[spelling] = thread
    used = np.flatnonzero(uses)
    phrase = phrases[used]
    phrase_uses = np.bincount(phrase, uses[used])[phrase]
    used = used[np.lexsort((-uses[used], phrase, -phrase_uses, threads[used]))]
    return used[np.flatnonzero(np.diff(threads[used], prepend=-1))]
