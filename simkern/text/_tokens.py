"""Texts as streams of hashed words or shingles: the way into the tokenizer."""

from collections.abc import Iterable, Iterator, Mapping
from operator import length_hint
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.sets import Sets
from simkern._engine.tokenizer import Tokenizer
from simkern._parameters import as_integer
from simkern._progress import counted

ALL_COLUMNS = 2**63 - 1
# Characters tokenized at a time: it bounds the working memory, and the texts held from a stream.
_BATCH = 2**22


class Tokens(NamedTuple):
    """A batch of texts. The tokens of text i are ``[offsets[i]:offsets[i + 1]]`` of the rest.

    A word comes from ``text[start:end]``; `starts` and `ends` are empty unless spans were asked
    for. Words that come from one character, as 1 and 2 do from ½, share its span.
    """

    texts: list[str]
    offsets: NDArray[np.int64]
    hashes: NDArray[np.uint64]
    starts: NDArray[np.int32]
    ends: NDArray[np.int32]

    @property
    def sets(self) -> Sets:
        return Sets(self.offsets, self.hashes)


def read_words(
    texts: Iterable[str],
    name: str,
    n_threads: int | None,
    progress: bool = False,
    *,
    spans: bool = False,
) -> Iterator[Tokens]:
    """The words of `texts`, which errors call `name`, in order and in at least one batch."""
    tokenizer = Tokenizer(checked_texts(texts, name), name, n_threads, spans=spans)
    return _batches(tokenizer, length_hint(texts), progress)


def read_shingles(
    texts: Iterable[str],
    name: str,
    n_threads: int | None,
    progress: bool = False,
    *,
    size: int,
    unit: str,
    distinct: bool,
    n_columns: int = ALL_COLUMNS,
) -> Iterator[Tokens]:
    """The same for shingles: in the order of the text or, if `distinct`, strictly rising."""
    if not isinstance(unit, str) or unit not in ("word", "char"):
        raise ValueError(f"unit must be 'word' or 'char', not {unit!r}")
    tokenizer = Tokenizer(
        checked_texts(texts, name),
        name,
        n_threads,
        size=as_integer(size, "size", least=1),
        of_characters=unit == "char",
        n_columns=n_columns,
        distinct=distinct,
    )
    return _batches(tokenizer, length_hint(texts), progress)


def checked_texts(texts: Iterable[str], name: str) -> Iterable[str]:
    if isinstance(texts, str | bytes):
        raise TypeError(f"{name} is one string, not an iterable of texts; put it in a list")
    # Iterating over a data frame or a mapping would quietly give its keys.
    if (
        not isinstance(texts, Iterable)
        or isinstance(texts, Mapping)
        or len(getattr(texts, "shape", (0,))) != 1
    ):
        raise TypeError(
            f"{name} must be an iterable of strings, such as a list or one column of a table, "
            f"not this {type(texts).__name__}"
        )
    return texts


def _batches(tokenizer: Tokenizer, n_expected: int, progress: bool) -> Iterator[Tokens]:
    def read() -> Iterator[Tokens]:
        yield Tokens(*tokenizer.read(_BATCH))
        while (batch := Tokens(*tokenizer.read(_BATCH))).texts:
            yield batch

    if progress:
        return counted(read(), lambda batch: len(batch.texts), n_expected or None, "texts")
    return read()
