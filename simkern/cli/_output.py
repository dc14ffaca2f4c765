"""Results as files, which appear whole or not at all."""

import base64
import csv
import gzip
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import click

from simkern._storage import replacing
from simkern.cli._files import format_of, is_gzipped, suffixes_of

TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet")
SEPARATOR_OF = {"csv": ",", "tsv": "\t"}
_ROW_GROUP = 2**16
_GZIP_LEVEL = 4  # on text, nearly three times as fast as the usual 6, and 5% larger
# What a spreadsheet would run as a formula: not a signed number.
_FORMULA = re.compile(r"\s*(?![-+]\d+([.,]\d+)?\Z)[-+=@]")


class Outputs(ExitStack):
    """The files that a command writes. They take their places when the ``with`` block ends."""

    def __init__(self, inputs: Iterable[Path], *paths: Path | None) -> None:
        """Refuses now what would fail after the work, or would destroy an input."""
        super().__init__()
        wanted = [path for path in paths if path is not None]
        if len({path.resolve() for path in wanted}) < len(wanted):
            raise click.UsageError("two outputs have the same path")
        existing = [path for path in wanted if path.exists()]
        for source in inputs:
            for path in filter(source.samefile, existing):
                raise click.UsageError(f"{path} is an input; write to another file")
        for path in wanted:
            folder = path.resolve().parent
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise click.UsageError(f"{path}: {folder} is not a folder that can be written to")

    @contextmanager
    def binary(self, path: Path) -> Iterator[BinaryIO]:
        file = self.enter_context(replacing(path))
        yield file
        # A full disk must show before any of the files is put in place.
        file.flush()
        os.fsync(file.fileno())

    @contextmanager
    def text(self, path: Path | None) -> Iterator[TextIO]:
        """UTF-8, to standard output if there is no path."""
        with ExitStack() as stack:
            file: Any = stack.enter_context(self.binary(path)) if path else sys.stdout.buffer
            if path and is_gzipped(path):
                file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
            # JSON and the names of files can hold half a surrogate pair: spell it as JSON does.
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            stack.callback(text.detach)
            yield text

    def table(
        self, path: Path | None, columns: Mapping[str, type], rows: Iterable[Sequence[Any]]
    ) -> None:
        """In the format that the path names; without one, CSV on standard output."""
        if path is None:  # a reader that stops early, as head does, must not cost the files
            self.close()
        kind = format_of(path) if path else "csv"
        if path and kind == "parquet":
            try:
                with self.binary(path) as file:
                    _write_parquet(file, columns, iter(rows))
            except UnicodeEncodeError as error:  # from JSON, or a file's name
                near = error.object[max(error.start - 30, 0) : error.end]
                raise click.ClickException(
                    f"{path}: {near!r} is not Unicode, which Parquet needs; write to a .jsonl file"
                ) from error
            return
        with self.text(path) as text:
            if kind == "jsonl":
                text.writelines(json_line(dict(zip(columns, row, strict=True))) for row in rows)
            else:
                writer = sheet_writer(text, SEPARATOR_OF[str(kind)])
                writer.writerow(columns)
                has_texts = str in columns.values()
                writer.writerows((map(_inert, row) for row in rows) if has_texts else rows)


def check_format(path: Path | None, formats: Sequence[str] = TABLE_FORMATS) -> None:
    if path is not None and format_of(path) not in formats:
        raise click.UsageError(f"{path}: the name must end in one of {suffixes_of(formats)}")


def sheet_writer(text: TextIO, separator: str) -> Any:
    """Ends rows with LF. Were csv told to, before Python 3.13 it would not quote a lone CR."""

    class Rows:
        def write(self, row: str) -> None:
            text.write(row[:-2] + "\n")

    return csv.writer(Rows(), delimiter=separator)


def _spell(value: object) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(getattr(value, "isoformat", value.__str__)())


_encode = json.JSONEncoder(ensure_ascii=False, default=_spell).encode


def json_line(fields: Mapping[str, Any]) -> str:
    return _encode(dict(fields)) + "\n"


def _inert(cell: object) -> object:
    return f"'{cell}" if type(cell) is str and _FORMULA.match(cell) else cell


def _write_parquet(
    file: BinaryIO, columns: Mapping[str, type], rows: Iterator[Sequence[Any]]
) -> None:
    import pyarrow.parquet

    types = {int: "int64", float: "float64", str: "string"}
    schema = pyarrow.schema(
        (name, types.get(kind, "timestamp[us]")) for name, kind in columns.items()
    )
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _ROW_GROUP)):
            writer.write_table(pyarrow.table(list(zip(*group, strict=True)), schema=schema))
