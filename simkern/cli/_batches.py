"""Consecutive records of a file, as columns.

PyArrow is imported where it is used, since commands that do not need it start sooner without.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern.cli._files import Input, InputError, filled_batches, read_lines, reading

_PARQUET_ROWS = 1024  # read at a time
_ONE_OBJECT = "each line must hold one JSON object, as {...}"
# Numbers stay as written. PyArrow cannot do that, and version 27 refuses a line above 1 MB.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


@dataclass
class Batch:
    file: Input
    numbers: Sequence[int]  # of each record's line, or in Parquet its row
    table: Any = None  # Arrow's
    lines: Sequence[str] = ()  # as written, if a record is a line

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int = 0) -> str:
        unit = "row" if self.file.format == "parquet" else "line"
        return f"{self.file.path}, {unit} {self.numbers[row]}"

    def names(self, row: int = 0) -> list[str]:
        return list(self.table.column_names)

    def values(self, name: str) -> list[Any]:
        try:
            return list(self.table[name].to_pylist())
        except (KeyError, OverflowError, ValueError) as error:  # KeyError: the name repeats
            raise InputError(
                f"{self.file.path}: column {name!r} cannot be read: {error}"
            ) from error

    def find(self, column: str) -> list[Any]:
        """The column's texts, however its name is spelled; None for a record that lacks it."""
        if (name := find_column(str(self.file.path), column, self.names())) is None:
            return [None] * len(self)
        values = self.values(name)
        if kinds := {list, dict, bytes}.intersection(map(type, values)):
            raise InputError(
                f"{self.file.path}: {name!r} holds {kinds.pop().__name__} values, not text"
            )
        return ["" if value is None else str(value) for value in values]

    def texts(self, column: str) -> list[str]:
        if None in (texts := self.find(column)):
            row = texts.index(None)
            raise missing_column(self.place(row), column, self.names(row))
        return texts


class TextBatch(Batch):
    """Plain text needs no parser, and its `table` is a dict of lists."""

    def names(self, row: int = 0) -> list[str]:
        return list(self.table)

    def values(self, name: str) -> list[Any]:
        return list(self.table[name])


class JsonBatch(Batch):
    """Each line has fields of its own. It is not parsed if it is only to be copied."""

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        return [self._parse(row) for row in range(len(self))]

    def names(self, row: int = 0) -> list[str]:
        return list(self.records[row])

    def find(self, column: str) -> list[Any]:
        texts = self._fields(column)
        for row, value in enumerate(texts):
            if isinstance(value, list | dict):
                kind = "array" if isinstance(value, list) else "object"
                raise InputError(f"{self.place(row)}: {column!r} holds a JSON {kind}, not text")
            if isinstance(value, bool):
                texts[row] = json.dumps(value)
        return texts

    def vectors(self, column: str) -> Iterator[NDArray[np.float64]]:
        for row, value in enumerate(self._fields(column)):
            with suppress(TypeError, ValueError):
                value = np.fromiter(map(float, value), float) if type(value) is list else None
            if not isinstance(value, np.ndarray):
                raise InputError(f"{self.place(row)}: {column!r} is not a list of numbers")
            yield value

    def _fields(self, column: str) -> list[Any]:
        """None for a record that lacks it, and an empty text for a null."""
        values = [record.get(column) for record in self.records]
        for row, record in enumerate(self.records):
            if values[row] is None and (name := find_column(self.place(row), column, record)):
                values[row] = "" if record[name] is None else record[name]
        return values

    def _parse(self, row: int) -> dict[str, Any]:
        try:
            record = _decode(self.lines[row])
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise InputError(f"{self.place(row)}: not JSON ({cause}); {_ONE_OBJECT}") from error
        if not isinstance(record, dict):
            raise InputError(f"{self.place(row)}: {_ONE_OBJECT}")
        return record


def json_batches(file: Input, encoding: str) -> Iterator[JsonBatch]:
    lines = read_lines(file.path, encoding, newline="\n")
    return (JsonBatch(file, numbers, lines=some) for numbers, some in filled_batches(lines))


def parquet_schema(path: Path) -> Any:
    import pyarrow.parquet

    with reading(path, pyarrow.ArrowException), open(path, "rb") as file:
        return pyarrow.parquet.read_schema(file)


def parquet_batches(file: Input) -> Iterator[Batch]:
    import pyarrow.parquet

    # Given a name, PyArrow might take it for a URL.
    with reading(file.path, pyarrow.ArrowException), open(file.path, "rb") as source:
        reader = pyarrow.parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
        first = 1
        for table in filter(len, reader.iter_batches(_PARQUET_ROWS, use_threads=False)):
            yield Batch(file, range(first, first + len(table)), pyarrow.Table.from_batches([table]))
            first += len(table)


def fold(name: str) -> str:
    """What two spellings of a column's name have in common."""
    return " ".join(name.casefold().replace("_", " ").split())


def find_column(place: str, wanted: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `wanted`, preferably as it is spelled."""
    found = [name for name in names if name == wanted]
    found = found or [name for name in names if fold(name) == fold(wanted)]
    if len(found) > 1:
        raise InputError(f"{place}: {len(found)} columns are called {wanted!r}; rename one")
    return found[0] if found else None


def require_column(place: str, wanted: str, names: Sequence[str]) -> str:
    if (name := find_column(place, wanted, names)) is None:
        raise missing_column(place, wanted, names)
    return name


def missing_column(place: str, wanted: str, names: Iterable[str]) -> InputError:
    there = ", ".join(repr(name[:40]) for name in names if name) or "none"
    return InputError(f"{place}: no column {wanted!r}; the columns are {there}")
