"""Results with named columns of one length."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EDGE_ROWS = 5  # shown from each end of a long table
_CELL_WIDTH = 50


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Equal-length arrays as attributes. A subclass is a dataclass that names them."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """The columns by name, not copied; pandas and Polars make a data frame of it."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        columns = [[name, *_cells(column)] for name, column in self.to_dict().items()]
        aligned = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns]
        title = f"{type(self).__name__}: {len(self):,} row{'s' * (len(self) != 1)}"
        return "\n".join([title, *map("  ".join, zip(*aligned, strict=True))])


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(Table):
    """Pairs of rows, and how similar the two of each pair are."""

    left: NDArray[np.int64]
    right: NDArray[np.int64]
    similarity: NDArray[np.float64]


def _cells(column: NDArray[Any]) -> list[str]:
    if len(column) > 2 * _EDGE_ROWS:
        return [*_cells(column[:_EDGE_ROWS]), "...", *_cells(column[-_EDGE_ROWS:])]
    texts = [f"{value:.6g}" if column.dtype.kind == "f" else str(value) for value in column]
    return [text if len(text) <= _CELL_WIDTH else f"{text[: _CELL_WIDTH - 3]}..." for text in texts]
