"""Texts and their ids, read a batch at a time from files of any format."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

from simkern.cli._batches import Batch, TextBatch, json_batches, parquet_batches, require_column
from simkern.cli._files import Input, filled_batches, find_inputs, read_lines
from simkern.cli._sheets import Layout, Sheet

RECORD_FORMATS = ("csv", "tsv", "jsonl", "parquet", "text")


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
                sheet = Sheet(file, encoding)
                if header := sheet.find_header(column):
                    sheet.note_title(header)
                    for name in filter(None, (column, id_column)):
                        require_column(f"{file.path}, line {header.line}", name, header.cells)
                    self.headers[file] = header

    def __iter__(self) -> Iterator[Batch]:
        for file in self.files:
            if file.format == "jsonl":
                yield from json_batches(file, self.encoding)
            elif file.format == "parquet":
                yield from parquet_batches(file)
            elif file.format == "text":
                yield from self._text_batches(file)
            elif file in self.headers:
                yield from Sheet(file, self.encoding).batches(self.headers[file])

    def has(self, column: str) -> bool:
        """To judge by the first record."""
        first = next(iter(self), None)
        return first is not None and first.find(column)[0] is not None

    @cached_property
    def id_type(self) -> type:
        """Records are numbered if no column of ids is named and the first has no "id"."""
        return str if self.id_column or self.has("id") else int

    def texts(self) -> Iterator[str]:
        for batch in self:
            if self.id_column:
                batch.texts(self.id_column)  # to fail now, not after all the work
            yield from batch.texts(self.column)

    def ids(self) -> Iterator[int | str]:
        return count() if self.id_type is int else chain.from_iterable(map(self._ids_of, self))

    def load(self) -> tuple[Sequence[Any], list[str]]:
        """The ids and the texts."""
        ids, texts = [], []
        for batch in self:
            texts += batch.texts(self.column)
            if self.id_type is str:
                ids += self._ids_of(batch)
        return ids or range(len(texts)), texts

    def _ids_of(self, batch: Batch) -> list[str]:
        ids = batch.texts(self.id_column) if self.id_column else batch.find("id")
        return [batch.place(row) if name is None else name for row, name in enumerate(ids)]

    def _text_batches(self, file: Input) -> Iterator[Batch]:
        lines = read_lines(file.path, self.encoding)
        if not self.lines:
            yield TextBatch(file, [1], {"id": [file.name], self.column: ["".join(lines)]})
            return
        for numbers, some in filled_batches(lines):
            ids = [f"{file.name}:{number}" for number in numbers]
            texts = [line.rstrip("\r\n") for line in some]
            yield TextBatch(file, numbers, {"id": ids, self.column: texts}, some)
