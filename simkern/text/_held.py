"""Texts that can be read only once, kept for a second look."""

import pickle
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, suppress
from typing import IO

import numpy as np
from numpy.typing import NDArray

from simkern import _scratch


class HeldTexts(ExitStack):
    """The first are in memory. Those of a long stream follow in a temporary file."""

    def __init__(self, source: Iterable[str]) -> None:
        super().__init__()
        self.count = 0
        self._in_memory: list[str] = []
        # A collection already holds its texts, so referring to them costs nothing.
        self._room = None if isinstance(source, Sized) else _scratch.SPILL_BYTES
        self._file: IO[bytes] | None = None
        self._batches: list[tuple[int, int]] = []  # the first row of each, and its place

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def add(self, texts: list[str]) -> None:
        if self._room is not None and self._room > 0:
            self._room -= sum(map(sys.getsizeof, texts))
        if self._room is None or self._room > 0:
            self._in_memory += texts
        else:
            self._write(texts)
        self.count += len(texts)

    def select(self, rows: NDArray[np.intp]) -> Iterator[str]:
        """The texts at these rising positions."""
        early, *later = np.split(rows, np.searchsorted(rows, [row for row, _ in self._batches]))
        yield from map(self._in_memory.__getitem__, early.tolist())
        for (first, place), wanted in zip(self._batches, later, strict=True):
            if self._file and len(wanted):
                self._file.seek(place)
                yield from map(pickle.load(self._file).__getitem__, (wanted - first).tolist())

    def _write(self, texts: list[str]) -> None:
        with _scratch.writing_temporarily():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                self.callback(_discard, self._file)
            self._batches.append((self.count, self._file.tell()))
            # As plain strings, since a subclass might not pickle.
            pickle.dump(list(map(str.__str__, texts)), self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing repeats a write that failed, and would hide the first error
        file.close()
