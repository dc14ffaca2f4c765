"""CSV and TSV as spreadsheets save them: any separator, a title above the header, empty rows."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from simkern.cli._files import InputError, note, read_lines

# A comma is the likeliest to stand inside a cell, so it is tried last.
SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_HEAD_LINES = 30  # in which the header must be

csv.field_size_limit(2**31 - 1)


class Layout(NamedTuple):
    """How a file is divided, going by its first row."""

    line: int  # of that row, from 1
    separator: str
    cells: list[str]
    spaced: bool  # whether spaces follow the separators

    @property
    def width(self) -> int:
        """Not counting empty cells."""
        return sum(map(bool, self.cells))

    def is_a_header_for(self, other: "Layout") -> bool:
        """As opposed to a title, which has fewer cells, or a space after each of its commas."""
        return (
            self.line < other.line
            and (self.separator, len(self.cells)) == (other.separator, len(other.cells))
            and self.width >= max(other.width, 2)
            and (other.spaced or not self.spaced)
        )


class Sheet:
    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self.head = list(islice(read_lines(path, encoding), _HEAD_LINES))

    def layouts(self, separators: str = SEPARATORS) -> list[Layout]:
        """Each of the first lines that is not empty, as each separator would divide it."""
        layouts = []
        for number, line in enumerate(self.head, 1):
            for separator in separators:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                cells = [cell.strip() for cell in cells]
                spaced = line.count(separator + " ") >= len(cells) - 1 > 0
                layouts.append(Layout(number, separator, cells, spaced))
        empty = {layout.line for layout in layouts if not layout.width}
        return [layout for layout in layouts if layout.line not in empty]

    def find_header(self, column: str) -> Layout | None:
        """The row that names `column`. None if the file is empty."""
        if not (layouts := self.layouts()):
            return None
        naming = [row for row in layouts if fold(column) in map(fold, row.cells)]
        naming.sort(key=lambda row: (row.line, -row.width, -len(row.cells)))
        wide = [row for row in naming if row.width > 1]
        if naming and naming[0].width == 1:  # a title, or the header of prose without separators
            wide = [row for row in wide if not row.spaced and row.line < layouts[-1].line]
        # The first that will do, since a text further down may hold the name between separators.
        header = next(chain(filter(self._fits_next_row, wide), wide, naming), None)
        # Below a row of the same build, the name is only a value.
        if header is None or any(row.is_a_header_for(header) for row in layouts):
            line = next((row.line for row in layouts if row.width > 1), layouts[0].line)
            likeliest = max((row for row in layouts if row.line == line), key=lambda r: r.width)
            raise missing_column(f"{self.path}, line {line}", column, likeliest.cells)
        return header._replace(separator=_NO_SEPARATOR) if len(header.cells) == 1 else header

    def note_title(self, layout: Layout) -> None:
        if any(row.line < layout.line for row in self.layouts(layout.separator)):
            note(f"{self.path}: the table starts on line {layout.line}; left out the text above")

    def rows(self, layout: Layout) -> Iterator[tuple[int, list[str]]]:
        """The line and cells of each row that is not empty, from the first row on."""
        lines = islice(read_lines(self.path, self.encoding), layout.line - 1, None)
        reader = csv.reader(
            lines, delimiter=layout.separator, skipinitialspace=layout.spaced, strict=True
        )
        width = len(layout.cells)
        needed = max(i + 1 for i, cell in enumerate(layout.cells) if cell)
        line = layout.line
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    if len(cells) < needed or any(map(str.strip, cells[width:])):
                        raise InputError(
                            f"{self.path}, line {line}: the row's cells number {len(cells)}, "
                            f"but those of line {layout.line} number {needed}"
                        )
                    yield line, cells[:width] + [""] * (width - len(cells))
                line = layout.line + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line}: a cell opens with a quotation mark but does not close "
                'with one; inside such a cell, write " as ""'
            ) from error

    def _fits_next_row(self, layout: Layout) -> bool:
        try:
            return len(list(islice(self.rows(layout), 2))) == 2
        except InputError:
            return False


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
