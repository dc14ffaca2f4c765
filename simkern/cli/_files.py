"""Telling files apart by their names, and turning them into lines."""

import gzip
import os
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".txt": "text",
    ".md": "text",
    ".rst": "text",
    ".npy": "npy",
    ".npz": "npz",
}
TEXTUAL = ("csv", "tsv", "jsonl", "text")  # the formats that may be gzipped
_BATCH_LINES, _BATCH_CHARACTERS = 2**13, 2**20


class InputError(click.ClickException):
    """A file cannot be used. The message starts with the place."""


class Input(NamedTuple):
    path: Path
    format: str
    name: str  # the path; or if one folder was all that was given, the part inside it


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> str | None:
    if not is_gzipped(path):
        return FORMATS.get(path.suffix.lower())
    inner = FORMATS.get(Path(path.stem).suffix.lower())
    return inner if inner in TEXTUAL else None


def suffixes_of(formats: Iterable[str]) -> str:
    return ", ".join(suffix for name in formats for suffix in FORMATS if FORMATS[suffix] == name)


def find_inputs(paths: Sequence[Path], formats: tuple[str, ...]) -> list[Input]:
    """The files themselves, and for a folder those below it, sorted by name."""
    inputs: list[Input] = []
    for path in paths:
        if path.is_dir():
            inputs += _inputs_below(path, formats, len(paths) == 1)
        elif not path.is_file():
            raise InputError(f"{path}: not a regular file; a pipe cannot be read twice")
        elif (name := format_of(path)) in formats:
            inputs.append(Input(path, name, str(path)))
        else:
            raise InputError(f"{path}: the name must end in one of {suffixes_of(formats)}")
    return inputs


def read_lines(path: Path, encoding: str, newline: str = "") -> Generator[str, None, None]:
    """Lines with their ends as written, and without a byte-order mark."""
    opener: Any = gzip.open if is_gzipped(path) else partial(open, buffering=2**18)
    n_read = 0
    with reading(path), opener(path, "rt", encoding=encoding, newline=newline) as file:
        try:
            for line in file:
                yield line if n_read else line.removeprefix("\ufeff")
                n_read += 1
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # it holds the block after the last line
                n_read += error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{path}, line {n_read + 1}: not {encoding} text; name the file's encoding, as in "
                "--encoding cp1252 or --encoding utf-16"
            ) from error


def in_batches(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[list[int], list[str]]]:
    """Numbered lines, as the numbers and the lines of some at a time."""
    numbers, batch, size = [], [], 0
    for number, line in lines:
        numbers.append(number)
        batch.append(line)
        if (size := size + len(line)) > _BATCH_CHARACTERS or len(batch) == _BATCH_LINES:
            yield numbers, batch
            numbers, batch, size = [], [], 0
    if batch:
        yield numbers, batch


def filled_batches(lines: Iterable[str]) -> Iterator[tuple[list[int], list[str]]]:
    """`in_batches`, for the lines that are not blank."""
    return in_batches(pair for pair in enumerate(lines, 1) if pair[1].lstrip())


@contextmanager
def reading(path: Path | str, *faults: type[Exception]) -> Iterator[None]:
    """Gives the file's name to what goes wrong in reading it."""
    faults += OSError, EOFError, zlib.error
    try:
        yield
    except faults as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def note(message: str) -> None:
    click.echo(message, err=True)


def _inputs_below(folder: Path, formats: tuple[str, ...], alone: bool) -> list[Input]:
    def fail(error: OSError) -> None:
        raise error

    inputs, others = [], []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        others += [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if (kind := format_of(path)) in formats and path.is_file():
                shown = path.relative_to(folder) if alone else path
                inputs.append(Input(path, kind, shown.as_posix()))
            else:
                others.append(path)
    if not inputs:
        raise InputError(f"{folder}: no file in it ends in one of {suffixes_of(formats)}")
    if others:
        note(f"{folder}: left out {len(others):,} of other kinds, such as {min(others)}")
    return sorted(inputs, key=lambda found: found.name)
