"""Working arrays that may be too large for memory.

Inside `spilling`, a large one is mapped from a temporary file, whose pages the system can drop
when it needs the room. The files have no names, so nothing is left however the process ends.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SPILL_BYTES = 2**26

_is_spilling = ContextVar("is_spilling", default=False)


@contextmanager
def spilling(wanted: bool) -> Iterator[None]:
    token = _is_spilling.set(wanted)
    try:
        yield
    finally:
        _is_spilling.reset(token)


def scratch_array(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """As `numpy.empty`."""
    if not _is_spilling.get() or (n_bytes := size * np.dtype(dtype).itemsize) <= SPILL_BYTES:
        return np.empty(size, dtype)
    with temporary_file() as file:
        # Without its blocks reserved, a full disk would kill the process when a page is written.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.asarray(np.memmap(file, dtype, "w+", shape=size))


def join_in_file(parts: Iterable[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """As `numpy.concatenate` of 1-D arrays, but in a file, and holding one part at a time."""
    with temporary_file() as file:
        n_bytes = sum(file.write(part.data) for part in parts)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r")) if n_bytes else np.empty(0, dtype)


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    import tempfile  # which would add a tenth to the time of importing simkern

    with writing_temporarily(), tempfile.TemporaryFile() as file:
        yield file


@contextmanager
def writing_temporarily() -> Iterator[None]:
    """Says which disk is at fault, since the file has no name to show."""
    try:
        yield
    except OSError as error:
        import tempfile

        message = f"{error.strerror}, for a temporary file; TMPDIR can name another folder"
        raise OSError(error.errno, message, tempfile.gettempdir()) from error
