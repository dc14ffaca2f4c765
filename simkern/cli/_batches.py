"""Consecutive records of a file, as columns. PyArrow parses them, whatever the format.

It is imported where it is used, since commands on arrays and on text files start sooner without.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from simkern.cli._files import Input, InputError, in_batches, read_lines, reading

_PARQUET_ROWS = 1024  # read at a time
_ONE_OBJECT = "each line must hold one JSON object, as {...}"

_KEY = re.compile(r'"([^"\\]*+)"\s*:')
# The quote that closes a key, told from any other by what is before it, and a bare value.
_BARE_VALUE = re.compile(
    rb'"(?<![\s{\[,:\\]")\s*:\s*(?:null|(-?\d[-+.\deE]*|true|false|NaN|-?Infinity))'
)
_STRING = rb'("[^"\\]*+(?:\\.[^"\\]*+)*"?)'  # or one cut short, lest the search start again
_NOT_A_NUMBER = re.compile(_STRING + rb"|NaN|-?Infinity")
_NOT_A_STRING = re.compile(_STRING + rb"|[-+.\w]+")
_SURROGATE = re.compile(rb"\\(?:(\\|u[dD][89abAB]..\\u[dD][c-fC-F]..)|u[dD][89a-fA-F]\w\w)")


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
        if (name := find_column(self.place(), column, self.names())) is None:
            return [None] * len(self)
        values = self.values(name)
        if kinds := {list, dict, bytes}.intersection(map(type, values)):
            raise InputError(f"{self.place()}: {name!r} holds a {kinds.pop().__name__}, not text")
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
    """Only the fields that are wanted are converted: others may change their type at will."""

    def names(self, row: int = 0) -> list[str]:
        return list(self.schema(row).names)

    def values(self, name: str) -> list[Any]:
        return list(self.select({name: "string"})[name].to_pylist())

    def find(self, column: str) -> list[Any]:
        texts = self.values(column)
        lacking = (line for line, text in zip(self.lines, texts, strict=True) if text is None)
        keys = {key for line in lacking for key in _KEY.findall(line)} - {column}
        exact = texts.copy()
        for key in (key for key in keys if fold(key) == fold(column)):
            for row, text in enumerate(self.values(key)):
                if exact[row] is None and text is not None:
                    if texts[row] is not None:
                        find_column(self.place(row), column, self.names(row))  # refuses the two
                    texts[row] = text
        return texts

    def schema(self, row: int = 0) -> Any:
        """Of one line, with strings for all its values, since a list must be of one type."""
        line = _NOT_A_STRING.sub(lambda found: found[1] or b'""', self.lines[row].encode())
        with reading(self.place(row), ValueError):
            return _parse_json(line, 1, None).schema

    def select(self, types: dict[str, Any]) -> Any:
        """A table of these fields, with a null where one is missing."""
        try:
            return _parse_json(self._json, len(self), types)
        except ValueError as error:
            if len(self) > 1:  # PyArrow does not tell the line
                for row in range(len(self)):
                    one = slice(row, row + 1)
                    JsonBatch(self.file, self.numbers[one], lines=self.lines[one]).select(types)
            raise InputError(f"{self.place()}: {error}") from error

    @cached_property
    def _json(self) -> bytes:
        """With every plain field a string, so that 1.10 stays as written and a null is empty."""
        data = b"".join(map(str.encode, self.lines))
        return _BARE_VALUE.sub(lambda found: b'":"%s"' % (found[1] or b""), data)


def json_batches(file: Input, encoding: str) -> Iterator[JsonBatch]:
    def objects() -> Iterator[tuple[int, str]]:
        for number, line in enumerate(read_lines(file.path, encoding, newline="\n"), 1):
            if start := line.lstrip()[:1]:
                if start != "{":
                    raise InputError(f"{file.path}, line {number}: {_ONE_OBJECT}")
                yield number, line

    return (JsonBatch(file, numbers, lines=lines) for numbers, lines in in_batches(objects()))


def _parse_json(data: bytes, n_lines: int, types: dict[str, Any] | None) -> Any:
    import pyarrow.json

    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    fields = types and pyarrow.json.ParseOptions(pyarrow.schema(types.items()), False, "ignore")
    try:
        table = pyarrow.json.read_json(pyarrow.BufferReader(data), options, fields)
    except pyarrow.ArrowInvalid as error:
        # Python writes two things that JSON lacks: NaN, and half a surrogate pair.
        strict = _NOT_A_NUMBER.sub(lambda found: found[1] or b"null", data)
        strict = _SURROGATE.sub(lambda found: found[0] if found[1] else rb"\ufffd", strict)
        if strict != data:
            return _parse_json(strict, n_lines, types)
        if wrong := re.search(r"Column\(/(.*?)(/\[\])*\) changed from (\w+) to (\w+)", str(error)):
            raise ValueError(f"{wrong[1]!r} holds a JSON {wrong[4]}, not a {wrong[3]}") from error
        cause = str(error).rpartition(": ")[2].partition(". ")[0]
        raise ValueError(f"not JSON ({cause}); {_ONE_OBJECT}") from error
    if len(table) != n_lines:
        raise ValueError(_ONE_OBJECT)
    return table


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


def find_column(place: str, wanted: str, names: Sequence[str]) -> str | None:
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
