"""Rows of numbers from files of any format."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from simkern.cli._files import Input, InputError, find_inputs, reading
from simkern.cli._records import as_text, json_records, parquet_batches, parquet_schema
from simkern.cli._sheets import SEPARATORS, Layout, Sheet, find_column, fold, require_column

_FORMATS = ("npy", "npz", "csv", "tsv", "jsonl", "parquet")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+")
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
        readers = {"jsonl": self._from_json, "parquet": self._from_parquet}
        return readers.get(file.format, self._from_sheet)(file)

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
        sheet = Sheet(file.path, self.encoding)
        layout = _first_row(sheet)
        sheet.note_title(layout)
        rows, place = sheet.rows(layout), f"{file.path}, line {layout.line}"
        names = [str(number) for number in range(1, len(layout.cells) + 1)]
        if has_header := self._is_header(place, layout.cells):
            next(rows)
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
        ids: list[str] = []

        def numbers() -> Iterator[tuple[str, list[Any]]]:
            id_position = names.index(id_column) if id_column else 0
            for line, cells in rows:
                if not self.columns and any(map(str.strip, cells[len(names) :])):
                    raise InputError(f"{place}: the last cell is empty, but not on line {line}")
                ids.append(cells[id_position])
                yield f"{file.path}, line {line}", [cells[i] for i in positions]

        chosen = [names[i] for i in positions]
        values = _to_floats(numbers(), chosen)
        if id_column and ids and "total" in fold(ids[-1]) and _ends_in_sums(values):
            raise InputError(f"{file.path}: the last row, {ids[-1]!r}, sums the others; remove it")
        return Matrix(values, ids if id_column else None, chosen if has_header else None)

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

    def _from_json(self, file: Input) -> Matrix:
        records = json_records(file, self.encoding)
        if (first := next(records, None)) is None:
            raise InputError(f"{file.path}: the file is empty")
        lists = [name for name, value in first.fields.items() if isinstance(value, list)]
        id_column, chosen = self._choose(first.place, list(first.fields), lists)
        widths = [len(_listed(first.value(name))) for name in chosen]
        ids: list[str] = []

        def numbers() -> Iterator[tuple[str, list[Any]]]:
            for record in chain([first], records):
                if id_column:
                    ids.append(record.text(id_column))
                parts = [_listed(record.value(name)) for name in chosen]
                for part, width in zip(parts, widths, strict=True):
                    if len(part) != width:
                        raise _uneven(record.place, len(part), width)
                yield record.place, list(chain.from_iterable(parts))

        names = [name for name, width in zip(chosen, widths, strict=True) for _ in range(width)]
        return Matrix(_to_floats(numbers(), names), ids if id_column else None, names)

    def _from_parquet(self, file: Input) -> Matrix:
        import pyarrow

        schema = parquet_schema(file.path)
        table = pyarrow.Table.from_batches(parquet_batches(file.path), schema)
        names = [name for name in schema.names if not name.startswith("__index_level_")]
        lists = [name for name in names if _holds_lists(table[name])]
        id_column, chosen = self._choose(str(file.path), names, lists)
        rows = np.column_stack([_from_arrow(file.path, name, table[name]) for name in chosen])
        ids = list(map(as_text, table[id_column].to_pylist())) if id_column else None
        return Matrix(rows, ids, chosen if len(chosen) == rows.shape[1] else None)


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
    if not (layouts := sheet.layouts()):
        raise InputError(f"{sheet.path}: the file is empty")
    last = [row for row in layouts if row.line == layouts[-1].line and len(row.cells) > 1]
    rows = sheet.layouts(last[0].separator if last else SEPARATORS[-1])
    wide = [row for row in rows if len(row.cells) >= rows[-1].width]

    def is_numeric(row: Layout) -> bool:
        return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in row.cells) >= row.width

    first = next(filter(is_numeric, rows), None)
    if first is None:  # most columns hold text
        return next(row for row in wide if row.width >= min(2, rows[-1].width))
    above = [row for row in rows if row.line < first.line and row.width >= min(2, first.width)]
    return next((row for row in above if row.width >= first.width - 1), first)


def _to_floats(rows: Iterable[tuple[str, list[Any]]], names: list[str]) -> NDArray[np.float64]:
    """Commas are decimal if some cell leaves no doubt of it and none has a point."""
    values, n_rows = array("d"), 0
    doubtful, has_points, has_decimal_commas = None, False, False
    for place, cells in rows:
        try:
            row = list(map(float, cells))
        except (TypeError, ValueError, OverflowError):
            row = [_spelled_number(place, *pair) for pair in zip(names, cells, strict=True)]
            for cell in (str(cell).strip() for cell in cells if "," in str(cell)):
                if not _THOUSANDS.fullmatch(cell):
                    has_decimal_commas = True
                doubtful = doubtful or f"{place}: {cell!r}"
        has_points = has_points or any("." in str(cell) for cell in cells)
        if not all(map(math.isfinite, row)):
            raise InputError(f"{place}: a number is NaN or infinite")
        values.extend(row)
        n_rows += 1
    if doubtful and (has_points or not has_decimal_commas):
        raise InputError(
            f"{doubtful} may have a decimal comma or a thousands separator; "
            "save all the numbers with decimal points and without thousands separators"
        )
    return np.array(values).reshape(n_rows, len(names))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _uneven(place: str, length: int, width: int) -> InputError:
    return InputError(f"{place}: {length} numbers, but the first row has {width}")


def _ends_in_sums(values: NDArray[np.float64]) -> bool:
    return len(values) > 2 and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=0.01)


def _spelled_number(place: str, name: str, cell: Any) -> float:
    try:
        return float(str(cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        raise InputError(
            f"{place}: column {name!r} has {str(cell)[:40]!r}, which is not a plain number; "
            + _LABELS_HINT
            + "; if the line names the columns, give --header" * name.isdigit()
        ) from None


def _holds_lists(column: Any) -> bool:
    return hasattr(column.type, "value_field")


def _from_arrow(path: Path, name: str, column: Any) -> NDArray[Any]:
    from pyarrow import compute

    if column.null_count:
        row = column.is_null().to_numpy().argmax()
        raise InputError(f"{path}, row {row + 1}: column {name!r} has no value")
    width = 1
    if _holds_lists(column):
        lengths = compute.list_value_length(column).to_numpy()
        width = lengths[0] if len(lengths) else 0
        if len(odd := np.flatnonzero(lengths != width)):
            raise _uneven(f"{path}, row {odd[0] + 1}", lengths[odd[0]], width)
    values: NDArray[Any] = (
        compute.list_flatten(column) if _holds_lists(column) else column
    ).to_numpy()
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"{path}: column {name!r} holds {column.type}, not numbers; " + _LABELS_HINT
        )
    return values.reshape(len(column), width)
