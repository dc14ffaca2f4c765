"""Records with named fields, read one at a time from files of any format."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from simkern.cli._files import Input, InputError, find_inputs, read_lines, reading
from simkern.cli._sheets import Layout, Sheet, find_column, require_column

RECORD_FORMATS = ("csv", "tsv", "jsonl", "parquet", "text")
_PARQUET_ROWS = 1024  # read at a time
# An id such as 1.10 stays as written.
_decode = json.JSONDecoder(parse_float=str).decode


class Record:
    """A line of JSON is kept as `raw`, and parsed only when its fields are wanted."""

    __slots__ = ("_fields", "file", "number", "raw")

    def __init__(
        self, file: Input, number: int, fields: Mapping[str, Any] | None = None, raw: str = ""
    ) -> None:
        self.file, self.number, self._fields, self.raw = file, number, fields, raw

    @property
    def place(self) -> str:
        unit = "row" if self.file.format == "parquet" else "line"
        return f"{self.file.path}, {unit} {self.number}"

    @property
    def fields(self) -> Mapping[str, Any]:
        if self._fields is None:
            try:
                fields = _decode(self.raw)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise InputError(
                    f"{self.place}: not JSON ({cause}); each line must hold one whole object"
                ) from error
            if not isinstance(fields, dict):
                raise InputError(f"{self.place}: each line must hold one JSON object, as {{...}}")
            self._fields = fields
        return self._fields

    def has(self, column: str) -> bool:
        return column in self.fields or bool(find_column(self.place, column, list(self.fields)))

    def value(self, column: str) -> Any:
        fields = self.fields
        if column not in fields:
            column = require_column(self.place, column, list(fields))
        return fields[column]

    def text(self, column: str) -> str:
        if type(value := self.value(column)) is str:
            return value
        if isinstance(value, list | dict | bytes):
            raise InputError(f"{self.place}: {column!r} holds a {type(value).__name__}, not text")
        return as_text(value)


class Records:
    """The records of some files and folders, which can be read any number of times."""

    def __init__(
        self, paths: Sequence[Path], column: str, id_column: str | None, lines: bool, encoding: str
    ) -> None:
        self.files = find_inputs(paths, RECORD_FORMATS)
        self.column, self.id_column, self.lines, self.encoding = column, id_column, lines, encoding
        self.headers: dict[Input, Layout] = {}
        for file in self.files:
            if file.format in ("csv", "tsv"):
                sheet = Sheet(file.path, encoding)
                if header := sheet.find_header(column):
                    sheet.note_title(header)
                    for name in filter(None, (column, id_column)):
                        require_column(f"{file.path}, line {header.line}", name, header.cells)
                    self.headers[file] = header

    def __iter__(self) -> Iterator[Record]:
        for file in self.files:
            if file.format == "jsonl":
                yield from json_records(file, self.encoding)
            elif file.format == "parquet":
                rows = _parquet_rows(file.path)
                yield from (Record(file, number, row) for number, row in enumerate(rows, 1))
            elif file.format == "text":
                yield from self._text_records(file)
            elif file in self.headers:
                yield from self._sheet_records(file)

    def texts(self) -> Iterator[str]:
        for record in self:
            if self.id_column:
                record.text(self.id_column)  # to fail now, not after all the work
            yield record.text(self.column)

    def load(self) -> tuple[list[Any], list[str]]:
        """The ids and the texts."""
        ids, texts = [], []
        for position, record in enumerate(self):
            ids.append(self.id_of(record, position))
            texts.append(record.text(self.column))
        return ids, texts

    def id_of(self, record: Record, position: int) -> int | str:
        if self.id_column:
            return record.text(self.id_column)
        if self.id_type is int:
            return position
        return record.text("id") if record.has("id") else record.place

    @cached_property
    def id_type(self) -> type:
        """Records are numbered if no column of ids is named and the first has no "id"."""
        first = next(iter(self), None)
        return str if self.id_column or (first and first.has("id")) else int

    def _text_records(self, file: Input) -> Iterator[Record]:
        lines = read_lines(file.path, self.encoding)
        if not self.lines:
            yield Record(file, 1, {"id": file.name, self.column: "".join(lines)})
            return
        for number, line in enumerate(lines, 1):
            if line.strip():
                fields = {"id": f"{file.name}:{number}", self.column: line.rstrip("\r\n")}
                yield Record(file, number, fields, line)

    def _sheet_records(self, file: Input) -> Iterator[Record]:
        header = self.headers[file]
        names = field_names(header)
        rows = Sheet(file.path, self.encoding).rows(header)
        next(rows)
        for line, cells in rows:
            yield Record(file, line, dict(zip(names, cells, strict=True)))


def as_text(value: object) -> str:
    """A null is empty, as the cell of a spreadsheet would be."""
    return "" if value is None else str(value)


def field_names(header: Layout) -> list[str]:
    """The names of a sheet's columns, with a number for those that repeat or have none."""
    counts = Counter(header.cells)
    return [
        name if name and counts[name] == 1 else f"{name} (column {number})".strip()
        for number, name in enumerate(header.cells, 1)
    ]


def json_records(file: Input, encoding: str) -> Iterator[Record]:
    for number, line in enumerate(read_lines(file.path, encoding, newline="\n"), 1):
        if line and not line.isspace():
            yield Record(file, number, None, line)


def parquet_schema(path: Path) -> Any:
    import pyarrow.parquet

    with reading(path, pyarrow.ArrowException), open(path, "rb") as file:
        return pyarrow.parquet.read_schema(file)


def parquet_batches(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    # Given a name, PyArrow might take it for a URL.
    with reading(path, pyarrow.ArrowException), open(path, "rb") as file:
        reader = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        yield from reader.iter_batches(_PARQUET_ROWS, use_threads=False)


class _ParquetRow(Mapping[str, Any]):
    """A column is converted only if it is wanted: others may be large, or have no Python type."""

    def __init__(self, names: list[str], column: Callable[[str], list[Any]], row: int) -> None:
        self._names, self._column, self._row = names, column, row

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._column(name)[self._row]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _parquet_rows(path: Path) -> Iterator[_ParquetRow]:
    def convert(batch: Any, name: str) -> list[Any]:
        try:
            return list(batch[name].to_pylist())
        except (KeyError, OverflowError, ValueError) as error:  # KeyError: the name repeats
            raise InputError(f"{path}: column {name!r} cannot be read: {error}") from error

    for batch in parquet_batches(path):
        names, column = batch.schema.names, cache(partial(convert, batch))
        yield from (_ParquetRow(names, column, row) for row in range(len(batch)))
