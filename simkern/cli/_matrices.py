"""Rows of numbers from files of any format."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from simkern.cli._batches import (
    Batch,
    find_column,
    fold,
    json_batches,
    parquet_batches,
    parquet_schema,
    require_column,
)
from simkern.cli._files import Input, InputError, find_inputs, reading
from simkern.cli._sheets import SEPARATORS, Layout, Sheet

_FORMATS = ("npy", "npz", "csv", "tsv", "jsonl", "parquet")
_NUMBER = re.compile(r"(?i)[-+−]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf|true|false)")
_PLAIN_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)$"
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,]\d{3})+")
_LABELS_HINT = "if it holds labels, give it as --id-column, or the others as --column"


class Matrix(NamedTuple):
    rows: Any
    ids: list[str] | None = None
    names: list[str] | None = None  # of the columns

    def in_order_of(self, other: "Matrix") -> Any:
        """The rows, rearranged if `other` has the same columns in another order."""
        mine, theirs = (list(map(fold, side.names or ())) for side in (self, other))
        if mine == theirs or len(mine) != len(theirs):
            return self.rows
        if sorted(set(mine)) == sorted(theirs):
            return self.rows[:, [mine.index(name) for name in theirs]]
        shared = set(mine) & set(theirs)
        for name, partner in zip(mine, theirs, strict=True):
            if name != partner and name in shared:
                raise InputError(
                    f"the files have different columns, and {name!r} is in another place in each; "
                    "choose those to compare with --column"
                )
        return self.rows


class MatrixReader(NamedTuple):
    columns: Sequence[str]
    id_column: str | None
    header: bool | None
    encoding: str

    def read(self, path: Path) -> Matrix:
        (file,) = find_inputs([path], _FORMATS)
        if file.format in ("npy", "npz"):
            return Matrix(_load_array(path))
        if file.format == "jsonl":
            return self._from_json(file)
        return self._from_parquet(file) if file.format == "parquet" else self._from_sheet(file)

    def _choose(
        self, place: str, names: list[str], lists: Sequence[str] = ()
    ) -> tuple[str | None, list[str]]:
        """The column of ids, and those of numbers: the ones asked for, of lists, or the rest."""
        if self.id_column:
            ids: str | None = require_column(place, self.id_column, names)
        else:
            ids = find_column(place, "id", names)
        if self.columns:
            return ids, [require_column(place, name, names) for name in self.columns]
        if len(lists) > 1:
            raise InputError(f"{place}: choose one of {', '.join(lists)} with --column")
        if not (chosen := list(lists) or [name for name in names if name != ids]):
            raise InputError(f"{place}: there is no column of numbers")
        return ids, chosen

    def _from_sheet(self, file: Input) -> Matrix:
        sheet = Sheet(file, self.encoding)
        layout = _first_row(sheet)
        sheet.note_title(layout)
        place = f"{file.path}, line {layout.line}"
        names = [str(number) for number in range(1, len(layout.cells) + 1)]
        if has_header := self._is_header(place, layout.cells):
            names = layout.cells.copy()
            if not names[0]:  # pandas and R save the row labels under no name
                names[0] = "row label" if "id" in map(fold, names) else "id"
        while not layout.cells[len(names) - 1]:  # after a closing separator
            names.pop()
        id_column, chosen = self._choose(place, names)
        if self.columns:
            positions = [names.index(name) for name in chosen]
        else:
            positions = [i for i, name in enumerate(names) if name not in (id_column, "row label")]
        whole = _joined(file, [*sheet.batches(layout, has_header)] or [sheet.parse(layout, [], [])])
        for spare in () if self.columns else whole.names()[len(names) :]:
            for line, cell in zip(whole.numbers, whole.values(spare), strict=True):
                if cell.strip():
                    raise InputError(f"{place}: the last cell is empty, but not on line {line}")
        ids = whole.table[names.index(id_column)].to_pylist() if id_column else None
        chosen = [names[i] for i in positions]
        values = _to_matrix(whole, chosen, columns := [whole.table[i] for i in positions])
        if layout.separator == ";":  # as is usual where points separate thousands
            _check_mark(whole, columns, ".")
        if ids and "total" in fold(ids[-1]) and _ends_in_sums(values):
            raise InputError(f"{file.path}: the last row, {ids[-1]!r}, sums the others; remove it")
        return Matrix(values, ids, chosen if has_header else None)

    def _is_header(self, place: str, cells: list[str]) -> bool:
        if self.header is not None:
            return self.header
        counting = [str(number) for number in range(len(cells))]
        if len(cells) > 2 and cells == counting:
            raise InputError(
                f"{place}: 0, 1, 2... may be names of columns; give --header or --no-header"
            )
        # Without a header, columns are named by numbers, and the first id may be that number too.
        labelled = fold(cells[0]) in ("id", fold(self.id_column or "id")) and not cells[0].isdigit()
        return labelled or cells == ["", *counting[:-1]] or not any(map(_NUMBER.fullmatch, cells))

    def _from_parquet(self, file: Input) -> Matrix:
        schema = parquet_schema(file.path)
        labels = (schema.pandas_metadata or {}).get("index_columns", [])
        asked = {*map(fold, [*self.columns, self.id_column or "id"])}
        names = [name for name in schema.names if name not in labels or fold(name) in asked]
        lists = [field.name for field in schema if _holds_lists(field)]
        id_column, chosen = self._choose(str(file.path), names, lists)
        whole = _joined(file, [*parquet_batches(file)] or [Batch(file, [], schema.empty_table())])
        return _from_fields(whole, whole.texts(id_column) if id_column else [], chosen)

    def _from_json(self, file: Input) -> Matrix:
        import pyarrow

        if (first := next(json_batches(file, self.encoding), None)) is None:
            raise InputError(f"{file.path}: the file is empty")
        names = first.names()
        lists = [name for name in names if isinstance(first.records[0][name], list)]
        id_column, chosen = self._choose(first.place(), names, lists)
        ids, batches = [], []
        for batch in json_batches(file, self.encoding):
            for row in () if self.columns or lists else range(len(batch)):
                if len(batch.names(row)) > len(names):
                    raise InputError(
                        f"{batch.place(row)}: there are more fields than in the first record; "
                        "choose those to compare with --column"
                    )
            read = {name: batch.vectors if name in lists else batch.texts for name in chosen}
            table = pyarrow.table({name: list(read[name](name)) for name in chosen})
            batches.append(Batch(file, batch.numbers, table))
            ids += batch.texts(id_column) if id_column else []
        return _from_fields(_joined(file, batches), ids, chosen)


def _from_fields(whole: Batch, ids: list[str], chosen: list[str]) -> Matrix:
    for name, count in Counter(whole.names()).items():
        if count > 1 and name in chosen:
            raise InputError(f"{whole.file.path}: {count} columns are called {name!r}; rename one")
    rows = _to_matrix(whole, chosen, [whole.table[name] for name in chosen])
    return Matrix(rows, ids or None, chosen if len(chosen) == rows.shape[1] else None)


def _load_array(path: Path) -> Any:
    with reading(path, ValueError, KeyError, BadZipFile):
        if path.suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, "r")
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            if "format" in arrays:
                from scipy.sparse import load_npz

                return load_npz(path)
            if len(arrays) != 1:
                raise ValueError(f"not a sparse matrix or one array, but {', '.join(arrays)}")
            return arrays[arrays.files[0]]


def _first_row(sheet: Sheet) -> Layout:
    """The header or, without one, the first row of numbers."""
    if not (layouts := sheet.layouts):
        raise InputError(f"{sheet.path}: the file is empty")
    last = [row for row in layouts if row.line == layouts[-1].line and len(row.cells) > 1]
    separator = last[0].separator if last else SEPARATORS[-1]
    rows = [row for row in layouts if row.separator == separator]
    wide = [row for row in rows if len(row.cells) >= rows[-1].width]

    def is_numeric(row: Layout) -> bool:
        return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in row.cells) >= row.width

    first = next(filter(is_numeric, rows), None)
    if first is None:  # most columns hold text
        return next(row for row in wide if row.width >= min(2, rows[-1].width))
    above = [row for row in rows if row.line < first.line and row.width >= min(2, first.width)]
    return next((row for row in above if row.width >= first.width - 1), first)


def _joined(file: Input, batches: Sequence[Batch]) -> Batch:
    import pyarrow

    numbers = list(chain.from_iterable(batch.numbers for batch in batches))
    return Batch(file, numbers, pyarrow.concat_tables(batch.table for batch in batches))


def _to_matrix(whole: Batch, names: list[str], columns: list[Any]) -> NDArray[Any]:
    parts = [_to_numbers(whole, *pair) for pair in zip(names, columns, strict=True)]
    _check_mark(whole, [column for column in columns if column.type == "string"], ",")
    rows = np.concatenate([part.T for part in parts]).T if len(parts) > 1 else parts[0]
    for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)).tolist():
        raise InputError(f"{whole.place(row)}: a number is NaN or infinite")
    return rows


def _to_numbers(whole: Batch, name: str, column: Any) -> NDArray[Any]:
    """A row of numbers for each cell."""
    from pyarrow import compute, types

    width = 1
    if _holds_lists(column) and not column.null_count:
        width, *lengths = compute.list_value_length(column).to_pylist() or [0]
        for row in np.flatnonzero(np.not_equal(lengths, width)).tolist():
            raise InputError(
                f"{whole.place(row + 1)}: {lengths[row]} numbers, but the first row has {width}"
            )
        column = compute.list_flatten(column)
    elif column.type == "string":
        column = _parse_numbers(whole, name, column)
    if column.null_count:
        row = column.to_pylist().index(None) // width
        raise InputError(f"{whole.place(row)}: column {name!r} lacks a value")
    if types.is_decimal(column.type):  # through text, which rounds correctly
        column = column.cast("string").cast("float64")
    if not re.fullmatch(r"bool|u?int\d+|(half)?float|double", str(column.type)):
        raise InputError(
            f"{whole.file.path}: column {name!r} holds {column.type}, not numbers; {_LABELS_HINT}"
        )
    # Unlike to_numpy, this does not spend a quarter of a second on importing pandas.
    column = column.cast("uint8") if column.type == "bool" else column
    return np.from_dlpack(column.combine_chunks()).reshape(len(whole), width)


def _parse_numbers(whole: Batch, name: str, cells: Any) -> Any:
    from pyarrow import compute

    with suppress(ValueError):
        return cells.cast("float64")
    plain = compute.ascii_lower(compute.utf8_trim_whitespace(cells))
    for spelled, meant in {",": ".", "−": "-", "^true$": "1", "^false$": "0"}.items():
        if _has(plain, spelled.strip("^$")):
            plain = compute.replace_substring_regex(plain, spelled, meant)
    with suppress(ValueError):
        return plain.cast("float64")
    row = compute.match_substring_regex(plain, _PLAIN_NUMBER).to_pylist().index(False)
    raise InputError(
        f"{whole.place(row)}: column {name!r} has {cells[row].as_py()[:40]!r}, which is not a "
        f"plain number; {_LABELS_HINT}"
        + "; if the line names the columns, give --header"
        * name.isdigit()
    )


def _check_mark(whole: Batch, columns: list[Any], mark: str) -> None:
    """A comma or point is decimal if some cell leaves no doubt of it and none has the other."""
    from pyarrow import compute

    name, other = ("comma", ".") if mark == "," else ("point", ",")
    marked = [column for column in columns if _has(column, mark)]
    found = (column.filter(compute.match_substring(column, mark)) for column in marked)
    cells = (cell.as_py().strip() for column in found for cell in column)
    if marked and (
        all(map(_THOUSANDS.fullmatch, cells)) or any(_has(column, other) for column in columns)
    ):
        row, cell = next(pair for pair in enumerate(marked[0].to_pylist()) if mark in pair[1])
        raise InputError(
            f"{whole.place(row)}: {cell!r} may have a decimal {name} or a thousands separator; "
            "save the file with decimal points, no thousands separators, and commas between cells"
        )


def _has(column: Any, mark: str) -> bool:
    from pyarrow import compute

    return bool(compute.any(compute.match_substring(column, mark)).as_py())


def _ends_in_sums(values: NDArray[np.float64]) -> bool:
    return len(values) > 2 and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=0.01)


def _holds_lists(column: Any) -> bool:
    return hasattr(column.type, "value_field")
