"""What `dedup` writes. It reads the files again for that, so no record stays in memory."""

from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from simkern.cli._batches import Batch, fold, parquet_schema
from simkern.cli._files import InputError, format_of
from simkern.cli._output import SEPARATOR_OF, Outputs, check_format, json_line, sheet_writer
from simkern.cli._records import Records
from simkern.cli._sheets import SEPARATORS
from simkern.text._duplicates import Duplicates

Flags = NDArray[np.bool_]
_ROW_GROUP_BYTES = 2**26


class KeptRecords:
    """Copies records to JSON Lines, which can hold any, or to the format that they all have."""

    def __init__(self, records: Records, path: Path) -> None:
        self.records, self.path, self.format = records, path, format_of(path)
        formats, shapes = {file.format for file in records.files}, []
        if formats <= {"csv", "tsv"}:
            formats = {"csv", "tsv"}
            shapes = [sorted(map(fold, header.names)) for header in records.headers.values()]
        elif formats == {"parquet"}:
            shapes = [parquet_schema(file.path) for file in records.files]
        elif formats != {"text"} or not records.lines:
            formats = set()
        check_format(path, [*sorted(formats), "jsonl"])
        if self.format != "jsonl" and any(shape != shapes[0] for shape in shapes):
            raise click.UsageError("the files have different columns; write to a .jsonl file")
        self._versions = self._find_versions()

    def write(self, outputs: Outputs, keep: Flags) -> None:
        self.check_unchanged()
        batches = self._with_flags(keep)
        if self.format == "parquet":
            self._write_parquet(outputs, batches)
            return
        with outputs.text(self.path) as text:
            if self.format in SEPARATOR_OF:
                self._write_sheet(text, batches)
                return
            for batch, flags in batches:
                if batch.file.format == self.format:
                    lines = compress(batch.lines, flags)
                    text.writelines(line if line[-1] == "\n" else line + "\n" for line in lines)
                else:
                    names = batch.names()
                    for row in _kept_rows(batch, names, flags):
                        text.write(json_line(dict(zip(names, row, strict=True))))

    def check_unchanged(self) -> None:
        for path, _, _ in self._versions - self._find_versions():
            raise InputError(f"{path}: the file changed while it was being read")

    def _find_versions(self) -> set[tuple[Path, int, int]]:
        found = ((file.path, file.path.stat()) for file in self.records.files)
        return {(path, status.st_size, status.st_mtime_ns) for path, status in found}

    def _with_flags(self, keep: Flags) -> Iterator[tuple[Batch, Flags]]:
        for batch in self.records:
            yield batch, keep[: len(batch)]
            keep = keep[len(batch) :]

    def _write_sheet(self, text: Any, batches: Iterable[tuple[Batch, Flags]]) -> None:
        """With the first file's header, and its separator: decimal commas go with semicolons."""
        for file, header in list(self.records.headers.items())[:1]:
            alike = file.format == self.format and header.separator in SEPARATORS
            writer = sheet_writer(
                text, header.separator if alike else SEPARATOR_OF[str(self.format)]
            )
            writer.writerow(header.cells)
            for batch, flags in batches:
                own = batch.names()
                folded = {fold(name): name for name in own}
                names = [name if name in own else folded[fold(name)] for name in header.names]
                writer.writerows(_kept_rows(batch, names, flags))

    def _write_parquet(self, outputs: Outputs, batches: Iterable[tuple[Batch, Flags]]) -> None:
        import pyarrow.parquet

        schema = parquet_schema(self.records.files[0].path)
        group, n_bytes = [], 0
        with outputs.binary(self.path) as file, pyarrow.parquet.ParquetWriter(file, schema) as out:
            for batch, flags in batches:
                # As slices, since PyArrow's filter refuses some types, such as string_view.
                runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
                slices = [batch.table[start:end] for start, end in [(0, 0), *runs.tolist()]]
                kept = pyarrow.concat_tables(slices).combine_chunks()
                group += kept.to_batches()
                if (n_bytes := n_bytes + kept.nbytes) > _ROW_GROUP_BYTES:
                    out.write_table(pyarrow.Table.from_batches(group, schema))
                    group, n_bytes = [], 0
            out.write_table(pyarrow.Table.from_batches(group, schema))


def dropped_rows(records: Records, found: Duplicates) -> Iterator[tuple[Any, Any, float]]:
    """For each dropped record: its id, that of its representative, and their similarity."""
    n_followers = np.bincount(found.representative[~found.keep], minlength=len(found))
    involved = ~found.keep | (n_followers > 0)
    ids = {}  # of the representatives whose followers are still to come
    for position, (name, wanted) in enumerate(zip(records.ids(), involved, strict=False)):
        if not wanted:
            continue
        leader = int(found.representative[position])
        if leader == position:
            ids[leader] = name
            continue
        yield name, ids[leader], float(found.similarity[position])
        n_followers[leader] -= 1
        if not n_followers[leader]:
            del ids[leader]


def _kept_rows(batch: Batch, names: list[str], flags: Flags) -> Iterator[tuple[Any, ...]]:
    return compress(zip(*map(batch.values, names), strict=True), flags)
