"""The file that every index is saved in: a kind, JSON metadata and named arrays.

docs/file-format.md defines the layout.
"""

import json
import math
import mmap
import os
import shutil
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from simkern._engine.rows import SUPPORTED_DTYPES

PathLike: TypeAlias = str | os.PathLike[str]

VERSION = 1
_MAGIC = b"\x89SIMKERN"
_FIELDS = struct.Struct("<8sIIQI")  # magic, version, header size, file size, the body's checksum
_PREAMBLE_SIZE = _FIELDS.size + 4  # with the checksum of the fields
_ALIGNMENT = 64
_PIECE = 1 << 20  # values or bytes handled at a time
_DTYPES = {dtype.name: dtype for dtype in SUPPORTED_DTYPES}


class Selection(NamedTuple):
    """Stands for ``array[keep]``, which can be written without being built."""

    array: NDArray[Any]
    keep: NDArray[np.bool_]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return int(np.count_nonzero(self.keep)), *self.array.shape[1:]


class Contents(NamedTuple):
    metadata: dict[str, Any]
    arrays: Mapping[str, Any]  # arrays; for writing, selections too


def write_file(path: PathLike, kind: str, contents: Contents) -> None:
    """Replace the file at `path` in one step. The arrays may have any layout and byte order."""
    with replacing(path) as file:
        header = _encode_header(kind, contents)
        file.seek(_PREAMBLE_SIZE)
        file.write(header)
        checksum = zlib.crc32(header)
        for array in contents.arrays.values():
            for piece in _encode_array(array, file.tell()):
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
        fields = _FIELDS.pack(_MAGIC, VERSION, len(header), file.tell(), checksum)
        file.seek(0)
        file.write(_sealed(fields))


@contextmanager
def read_file(path: PathLike, kind: str, *, mapped: bool = False) -> Iterator[Contents]:
    """The verified contents of a file, with read-only arrays in native byte order.

    Build the index inside the ``with`` block: a `LookupError`, `TypeError` or `ValueError` raised
    there becomes a `ValueError` that names the file as invalid.
    """
    name = os.fspath(path)
    with open(name, "rb") as file:
        header_size = _verify(file, name)
        file.seek(_PREAMBLE_SIZE)
        try:
            header = json.loads(file.read(header_size))
            if header["kind"] != kind:
                raise ValueError(f"its kind is {header['kind']}")
            yield Contents(header["metadata"], _read_arrays(file, header["arrays"], mapped))
        except (LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{name!r} is not a valid {kind} file: {cause}") from error


def _sealed(fields: bytes) -> bytes:
    return fields + zlib.crc32(fields).to_bytes(4, "little")


def _encode_header(kind: str, contents: Contents) -> bytes:
    arrays = []
    for name, array in contents.arrays.items():
        if array.dtype.name not in _DTYPES:
            raise TypeError(f"array {name!r} cannot be stored: its dtype is {array.dtype}")
        arrays.append({"name": name, "dtype": array.dtype.name, "shape": array.shape})
    header = {"kind": kind, "metadata": contents.metadata, "arrays": arrays}
    return json.dumps(header, allow_nan=False).encode()


def _encode_array(array: NDArray[Any] | Selection, position: int) -> Iterator[bytes]:
    yield bytes(-position % _ALIGNMENT)
    if isinstance(array, Selection):
        step = 1 + _PIECE // max(array.array[:1].size, 1)
        for start in range(0, len(array.keep), step):
            yield from _encode_array(array.array[start:][:step][array.keep[start:][:step]], 0)
        return
    pieces: Any = np.nditer(
        array,
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[array.dtype.newbyteorder("<")],
        order="C",
        buffersize=_PIECE,
    )
    for piece in pieces:
        yield piece.tobytes()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is complete and on the disk."""
    target = Path(path).resolve()  # a symbolic link stays one
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot save to {os.fspath(path)!r}: it is not a regular file")
    draft = target.with_name(f".simkern-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb", buffering=_PIECE) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename not in (None, os.fspath(draft)):  # it is about another file
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # where a new name lasts only once its directory is flushed
        directory = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def _verify(file: BufferedReader, name: str) -> int:
    """Check every byte, and return the size of the header."""
    preamble, size = file.read(_PREAMBLE_SIZE), os.fstat(file.fileno()).st_size
    if not _MAGIC.startswith(preamble[: len(_MAGIC)]):
        raise ValueError(f"{name!r} is not a simkern file")
    if len(preamble) < _PREAMBLE_SIZE:
        raise ValueError(f"{name!r} is truncated: it has only {size} bytes")
    if preamble != _sealed(preamble[: _FIELDS.size]):
        raise ValueError(f"{name!r} is damaged: its preamble fails its checksum")
    _, version, header_size, expected_size, expected_checksum = _FIELDS.unpack_from(preamble)
    if version > VERSION:
        raise ValueError(
            f"{name!r} was written by a newer simkern, in format version {version}; "
            f"this one reads up to version {VERSION}, so upgrade it"
        )
    if size != expected_size:
        fault = "truncated" if size < expected_size else "damaged"
        raise ValueError(f"{name!r} is {fault}: it has {size:,} bytes, not {expected_size:,}")
    checksum = 0
    while piece := file.read(_PIECE):
        checksum = zlib.crc32(piece, checksum)
    if checksum != expected_checksum:
        raise ValueError(f"{name!r} is damaged: its contents fail their checksum")
    return int(header_size)


def _read_arrays(
    file: BufferedReader, entries: list[dict[str, Any]], mapped: bool
) -> dict[str, NDArray[Any]]:
    arrays = {}
    end, size = file.tell(), os.fstat(file.fileno()).st_size
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mapped else None
    for entry in entries:
        name, dtype, shape = entry["name"], _DTYPES.get(entry["dtype"]), entry["shape"]
        if dtype is None or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError(f"array {name!r} has dtype {entry['dtype']!r} and shape {shape}")
        start, count = end + -end % _ALIGNMENT, math.prod(shape)
        end = start + count * dtype.itemsize
        if end > size:
            raise ValueError(f"array {name!r} runs past the end")
        if mapping is None:
            file.seek(start)
            stored = np.fromfile(file, dtype.newbyteorder("<"), count)
        else:
            stored = np.frombuffer(mapping, dtype.newbyteorder("<"), count, start)
        arrays[name] = stored.astype(dtype, copy=False).reshape(shape)
        arrays[name].flags.writeable = False
    return arrays
