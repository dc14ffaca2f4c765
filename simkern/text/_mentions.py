"""What `track_memes` reads: the phrases that texts quote, and the texts' times and sources."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping, Set
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.quotations import find_quotations
from simkern._engine.variants import thread_phrases
from simkern.text._tokens import checked_texts, read_shingles, read_words
from simkern.text._words import join_words

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_FIRST_YEAR, _LAST_YEAR = np.datetime64("0001"), np.datetime64("9999")
_WHOLE_TEXT = 2**31  # as the size of a shingle


class Quoted(NamedTuple):
    """A row for each quotation in the texts, and the distinct ways in which they are spelled."""

    n_texts: int
    spellings: NDArray[np.object_]
    text: NDArray[np.int64]
    spelling: NDArray[np.int64]


def read_quotations(texts: Iterable[str], progress: bool) -> Quoted:
    spellings, spelling, counts = find_quotations(checked_texts(texts, "texts"), progress)
    text = np.arange(len(counts)).repeat(np.fromiter(counts, np.int64, len(counts)))
    return Quoted(len(counts), np.fromiter(spellings, object, len(spellings)), text, spelling)


def group_spellings(
    quoted: Quoted, min_words: int, n_threads: int | None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Number each spelling's phrase, which is its words, and its thread; -1 if it is left out."""
    spellings = quoted.spellings
    lengths = np.concatenate([np.diff(b.offsets) for b in read_words(spellings, "", n_threads)])
    taken = np.flatnonzero(lengths >= min_words)
    batches = read_shingles(
        spellings[taken], "", n_threads, size=_WHOLE_TEXT, unit="word", distinct=False
    )
    hashes = np.concatenate([batch.hashes for batch in batches])
    _, firsts, phrases = np.unique(hashes, return_index=True, return_inverse=True)
    uses = np.bincount(quoted.spelling, minlength=len(spellings))[taken]
    mentions, examples = np.bincount(phrases, uses).astype(np.int64), taken[firsts]

    order = np.lexsort((examples, -mentions, -lengths[examples]))
    words = join_words(read_words(spellings[examples[order]], "", n_threads), "quotations").words
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    phrase, thread = np.full((2, len(spellings)), -1)
    phrase[taken] = rank[phrases]
    thread[taken] = thread_phrases(words, mentions[order], n_threads)[phrase[taken]]
    return phrase, thread


def as_times(times: Any) -> NDArray[np.datetime64]:
    """Microseconds; in UTC where a zone is given."""
    column = _as_column(times, "times")
    if column.dtype.kind == "M":
        for position in (column.argmin(), column.argmax()) if len(column) else ():
            _check_moment(column[position], int(position))  # the first NaT counts as both
        return column.astype("M8[us]")
    values = column.tolist()
    ticks = np.fromiter(map(_ticks, values, range(len(values))), np.int64, len(values))
    return ticks.view("M8[us]")


def _check_moment(moment: np.datetime64, position: int) -> None:
    if np.isnat(moment):
        raise ValueError(f"times has no time at position {position}")
    # NumPy would wrap around without a word when it converts a far year to microseconds.
    if not _FIRST_YEAR <= moment.astype("M8[Y]") <= _LAST_YEAR:
        raise ValueError(
            f"position {position} of times holds {moment}, outside the years 1 to 9999; "
            "is its unit right?"
        )


def _ticks(value: object, position: int) -> int:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(
                f"position {position} of times holds {reprlib.repr(value)}, "
                "which is not an ISO 8601 date or time"
            ) from None
    if isinstance(value, datetime):
        if value != value:  # pandas' NaT
            raise ValueError(f"times has no time at position {position}")
        return (value - (_UTC_EPOCH if value.tzinfo else _EPOCH)) // _TICK
    if isinstance(value, np.datetime64):
        _check_moment(value, position)
    if isinstance(value, date | np.datetime64):
        return int(np.array(value, "M8[us]").view(np.int64))
    raise TypeError(
        "times must be datetime64 values, datetime objects or ISO 8601 strings, "
        f"but position {position} holds {reprlib.repr(value)}"
    )


def as_sources(sources: Any) -> tuple[NDArray[np.object_], NDArray[np.int64]]:
    """The distinct sources as they first occur, and each text's number among them."""
    values = _as_column(sources, "sources").tolist()
    try:
        numbers: dict[Hashable, int] = {name: k for k, name in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise TypeError(f"sources must be names or numbers: {error}") from None
    codes = np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))
    for name, code in numbers.items():
        if name is None or str(name == name) != "True":  # NaN; pandas' NA has no truth value
            raise ValueError(f"sources has no source at position {np.argmax(codes == code)}")
    return np.fromiter(numbers, object, len(numbers)), codes


def _as_column(values: Any, name: str) -> NDArray[Any]:
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(
            f"{name} must hold a value for each text, in their order, not {reprlib.repr(values)}"
        )
    column = np.asarray(values) if hasattr(values, "__array__") else np.fromiter(values, object)
    if column.ndim != 1:
        raise ValueError(f"{name} must be one column, not of shape {column.shape}")
    return column
