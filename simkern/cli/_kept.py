"""What `dedup` writes. It reads the files again for that, so no record stays in memory."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from simkern.cli._files import InputError, format_of
from simkern.cli._output import SEPARATOR_OF, Outputs, check_format, json_line, sheet_writer
from simkern.cli._records import Records, field_names, parquet_batches, parquet_schema
from simkern.cli._sheets import SEPARATORS, fold
from simkern.text._duplicates import Duplicates

_ROW_GROUP_BYTES = 2**26


class KeptRecords:
    """Copies records to JSON Lines, which can hold any, or to the format that they all have."""

    def __init__(self, records: Records, path: Path) -> None:
        self.records, self.path, self.format = records, path, format_of(path)
        formats, shapes = {file.format for file in records.files}, []
        if formats <= {"csv", "tsv"}:
            formats = {"csv", "tsv"}
            shapes = [sorted(map(fold, field_names(row))) for row in records.headers.values()]
        elif formats == {"parquet"}:
            shapes = [parquet_schema(file.path) for file in records.files]
        elif formats != {"text"} or not records.lines:
            formats = set()
        check_format(path, [*sorted(formats), "jsonl"])
        if self.format != "jsonl" and any(shape != shapes[0] for shape in shapes):
            raise click.UsageError("the files have different columns; write to a .jsonl file")
        self._versions = self._find_versions()

    def write(self, outputs: Outputs, keep: NDArray[np.bool_]) -> None:
        self.check_unchanged()
        if self.format == "parquet":
            self._write_parquet(outputs, keep)
            return
        kept = (record for record, wanted in zip(self.records, keep, strict=True) if wanted)
        with outputs.text(self.path) as text:
            if self.format in SEPARATOR_OF:
                self._write_sheet(text, (record.fields for record in kept))
                return
            for record in kept:
                line = record.raw if record.file.format == self.format else json_line(record.fields)
                text.write(line if line.endswith("\n") else line + "\n")

    def check_unchanged(self) -> None:
        for path, _, _ in self._versions - self._find_versions():
            raise InputError(f"{path}: the file changed while it was being read")

    def _find_versions(self) -> set[tuple[Path, int, int]]:
        found = ((file.path, file.path.stat()) for file in self.records.files)
        return {(path, status.st_size, status.st_mtime_ns) for path, status in found}

    def _write_sheet(self, text: Any, rows: Iterable[Mapping[str, str]]) -> None:
        """With the first file's header, and its separator: decimal commas go with semicolons."""
        for file, header in list(self.records.headers.items())[:1]:
            alike = file.format == self.format and header.separator in SEPARATORS
            writer = sheet_writer(
                text, header.separator if alike else SEPARATOR_OF[str(self.format)]
            )
            writer.writerow(header.cells)
            names = field_names(header)
            for fields in rows:
                if list(fields) == names:
                    writer.writerow(fields.values())
                else:
                    folded = {fold(name): cell for name, cell in fields.items()}
                    writer.writerow(fields.get(name, folded[fold(name)]) for name in names)

    def _write_parquet(self, outputs: Outputs, keep: NDArray[np.bool_]) -> None:
        import pyarrow.parquet

        schema = parquet_schema(self.records.files[0].path)
        group, n_bytes = [], 0
        with outputs.binary(self.path) as file, pyarrow.parquet.ParquetWriter(file, schema) as out:
            for source in self.records.files:
                for batch in parquet_batches(source.path):
                    group.append(batch.filter(keep[: len(batch)]))
                    keep, n_bytes = keep[len(batch) :], n_bytes + group[-1].nbytes
                    if n_bytes > _ROW_GROUP_BYTES:
                        out.write_table(pyarrow.Table.from_batches(group))
                        group, n_bytes = [], 0
            out.write_table(pyarrow.Table.from_batches(group, schema))


def dropped_rows(records: Records, found: Duplicates) -> Iterator[tuple[Any, Any, float]]:
    """For each dropped record: its id, that of its representative, and their similarity."""
    n_followers = np.bincount(found.representative[~found.keep], minlength=len(found))
    involved = ~found.keep | (n_followers > 0)
    ids = {}  # of the representatives whose followers are still to come
    for position, (record, wanted) in enumerate(zip(records, involved, strict=True)):
        if not wanted:
            continue
        name, leader = records.id_of(record, position), int(found.representative[position])
        if leader == position:
            ids[leader] = name
            continue
        yield name, ids[leader], float(found.similarity[position])
        n_followers[leader] -= 1
        if not n_followers[leader]:
            del ids[leader]
