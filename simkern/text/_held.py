"""Texts that can be read only once, kept for a second look."""

import pickle
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, suppress
from itertools import chain, pairwise
from typing import IO

import numpy as np
from numpy.typing import NDArray

from simkern import _scratch


class HeldTexts(ExitStack):
    """The first are in memory. Those of a long stream follow in a temporary file."""

    def __init__(self, source: Iterable[str]) -> None:
        super().__init__()
        self.count = 0
        # A collection already holds its texts, so referring to them costs nothing.
        self._room = None if isinstance(source, Sized) else _scratch.SPILL_BYTES
        self._file: IO[bytes] | None = None
        # The first row of each, and its texts or their place in the file.
        self._batches: list[tuple[int, list[str] | int]] = []

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def add(self, texts: list[str]) -> None:
        if self._room is not None and self._room > 0:
            self._room -= sum(map(sys.getsizeof, texts))
        fits = self._room is None or self._room > 0
        self._batches.append((self.count, texts if fits else self._write(texts)))
        self.count += len(texts)

    def select(self, rows: NDArray[np.intp]) -> Iterator[str]:
        """The texts at these rising positions."""
        edges = pairwise([*rows.searchsorted([first for first, _ in self._batches]), len(rows)])
        return chain.from_iterable(
            map(self._read(held).__getitem__, (rows[start:end] - first).tolist())
            for (first, held), (start, end) in zip(self._batches, edges, strict=True)
            if start < end
        )

    def _read(self, held: list[str] | int) -> list[str]:
        if isinstance(held, list):
            return held
        assert self._file
        self._file.seek(held)
        texts: list[str] = pickle.load(self._file)
        return texts

    def _write(self, texts: list[str]) -> int:
        with _scratch.writing_temporarily():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                self.callback(_discard, self._file)
            place = self._file.tell()
            # As plain strings, since a subclass might not pickle.
            pickle.dump(list(map(str.__str__, texts)), self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return place


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing repeats a write that failed, and would hide the first error
        file.close()
