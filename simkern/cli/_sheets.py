"""CSV and TSV as spreadsheets save them: any separator, a title above the header, empty rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from simkern.cli._batches import Batch, fold, missing_column
from simkern.cli._files import Input, InputError, in_batches, note, read_lines

# A comma is the likeliest to stand inside a cell, so it is tried last.
SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_HEAD_LINES = 30  # in which the header must be
# Before the separator is known: a line, with those over which its quoted cells go on.
_ANY_ROW = re.compile(rf'(?:(?<![^{SEPARATORS}\r\n]) *+"(?:[^"]|"")*+"?|[^\r\n])++')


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

    @property
    def names(self) -> list[str]:
        """Of the columns, with a number for those that repeat or have none."""
        counts = Counter(self.cells)
        return [
            name if name and counts[name] == 1 else f"{name} (column {number})".strip()
            for number, name in enumerate(self.cells, 1)
        ]

    def is_a_header_for(self, other: "Layout") -> bool:
        """As opposed to a title, which has fewer cells, or a space after each of its commas."""
        return (
            self.line < other.line
            and (self.separator, len(self.cells)) == (other.separator, len(other.cells))
            and self.width >= max(other.width, 2)
            and (other.spaced or not self.spaced)
        )


class Sheet:
    def __init__(self, file: Input, encoding: str) -> None:
        self.file, self.path, self.encoding = file, file.path, encoding

    @cached_property
    def layouts(self) -> list[Layout]:
        """Each of the first rows that is not empty, as each separator would divide it."""
        head = "".join(islice(read_lines(self.path, self.encoding), _HEAD_LINES))
        layouts = [
            _layout_of(len(re.split(r"\r\n?|\n", head[: row.start()])), row[0], separator)
            for row in _ANY_ROW.finditer(head)
            for separator in SEPARATORS
        ]
        empty = {layout.line for layout in layouts if not layout.width}
        return [layout for layout in layouts if layout.line not in empty]

    def find_header(self, column: str) -> Layout | None:
        """The row that names `column`. None if the file is empty."""
        if not (layouts := self.layouts):
            return None
        naming = [row for row in layouts if fold(column) in map(fold, row.cells)]
        # Below a row of the same build, the name is only a value.
        naming = [row for row in naming if not any(above.is_a_header_for(row) for above in layouts)]
        naming.sort(key=lambda row: (row.line, -row.width, -len(row.cells)))
        wide = [row for row in naming if any(row.cells[1:])]
        if naming[:1] != wide[:1]:  # a title, or the header of prose without separators
            wide = [row for row in wide if not row.spaced and row.line < layouts[-1].line]
        # The first that will do, since a text further down may hold the name between separators.
        header = next(chain(filter(self._fits_next_row, wide), wide, naming), None)
        if header is None:
            line = next((row.line for row in layouts if row.width > 1), layouts[0].line)
            likeliest = max((row for row in layouts if row.line == line), key=lambda r: r.width)
            raise missing_column(f"{self.path}, line {line}", column, likeliest.cells)
        return header._replace(separator=_NO_SEPARATOR) if len(header.cells) == 1 else header

    def note_title(self, layout: Layout) -> None:
        if any(row.line < layout.line for row in self.layouts):
            note(f"{self.path}: the table starts on line {layout.line}; left out the text above")

    def batches(self, layout: Layout, has_header: bool = True) -> Iterator[Batch]:
        """The rows that are not empty, with every cell as text."""
        for numbers, rows in in_batches(islice(self._rows(layout), has_header, None)):
            yield self.parse(layout, numbers, rows)

    def _rows(self, layout: Layout) -> Iterator[tuple[int, str]]:
        """Their lines and texts. PyArrow counts no lines, and lets a stray quote swallow rows."""
        separator, cell = layout.separator, _cell(layout.separator, layout.spaced)
        is_whole = re.compile(rf"{cell}(?:[{separator}]{cell})*[\r\n]*").fullmatch
        is_empty = re.compile(rf'(?:[\s{separator}]|"\s*"(?!"))*').fullmatch
        source = read_lines(self.path, self.encoding)
        lines = islice(enumerate(source, 1), layout.line - 1, None)
        for number, line in lines:
            parts = [line]
            while '"' in line and not is_whole(line):
                for _, following in lines if is_whole(line + '"') else ():
                    parts.append(following)
                    if '"' in following:
                        line = '"' + following  # as it goes on with the cell that is open
                        break
                else:
                    source.close()  # or the error's traceback would keep the file open
                    raise InputError(
                        f"{self.path}, line {number}: a cell opens with a quotation mark but does "
                        'not close with one; inside such a cell, write " as ""'
                    )
            if not is_empty(row := "".join(parts)):
                yield number, _unspaced(row, separator) if layout.spaced else row

    def parse(self, layout: Layout, numbers: list[int], rows: list[str]) -> Batch:
        # After an empty line, since PyArrow would drop a U+FEFF that came first.
        table, misfits = _read_csv("\n" + "".join(rows), layout.separator, layout.names)
        needed = max(i + 1 for i, cell in enumerate(layout.cells) if cell)
        for misfit in misfits:  # it may have more or fewer empty cells at its end, and that is all
            row, n_extra = misfit.number - 1, misfit.actual_columns - len(layout.cells)
            cells, *extra = misfit.text.rsplit(layout.separator, max(n_extra, 0))
            if misfit.actual_columns < needed or {*map(str.strip, extra)} - {"", '""'}:
                raise InputError(
                    f"{self.path}, line {numbers[row]}: the row's cells number "
                    f"{misfit.actual_columns}, but those of line {layout.line} number {needed}"
                )
            rows[row] = cells + layout.separator * -n_extra + "\n"
        return self.parse(layout, numbers, rows) if misfits else Batch(self.file, numbers, table)

    def _fits_next_row(self, layout: Layout) -> bool:
        try:
            following = in_batches(islice(self._rows(layout), 1, 2))
            return any(self.parse(layout, *row) for row in following)
        except InputError:
            return False


def _layout_of(number: int, row: str, separator: str) -> Layout:
    cells = row.split(separator)
    if '"' in row:  # the quote that is added closes a cell that this separator leaves open
        cells = _read_csv(_unspaced(row + '\n"\n', separator), separator)[0].column_names
    cells = [cell.strip() for cell in cells]
    return Layout(number, separator, cells, row.count(separator + " ") >= len(cells) - 1 > 0)


def _cell(separator: str, spaced: bool) -> str:
    """The pattern of a cell, quoted or not."""
    return " *+" * spaced + rf'("[^"]*+(?:""[^"]*+)*"|(?!")[^{separator}\r\n]*+)'


def _unspaced(text: str, separator: str) -> str:
    return re.sub(_cell(separator, True), r"\1", text)


def _read_csv(text: str, separator: str, names: Sequence[str] = ()) -> tuple[Any, list[Any]]:
    """A table of texts, and the rows of other widths. Without `names`, the first row has them."""
    import pyarrow.csv

    def set_aside(row: Any) -> str:
        misfits.append(row)
        return "skip"

    misfits: list[Any] = []
    data = text.encode()
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
    )
    return table, misfits
