"""What the sweep draws with, and its random rows: their shape, dtype and layout."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bench import data
from bench.harness import Check, Contestant, Job

MOST_ROWS, MOST_COLUMNS = 10**6, 10**5
MOST_VALUES = 2**23  # stored in X and Y together, or in a result
DTYPES = {"float32": 10, "float64": 8, "float16": 1, "uint8": 2, "int8": 1, "int16": 1}
DTYPES |= {"int32": 1, "int64": 2, "bool": 1}
FLOATS = {"float32": 1, "float64": 1}
DENSE = {"C": 8, "Fortran": 3, "every other row": 1, "every other column": 1, "lists": 0.5}
SPARSE = {"CSR": 4, "CSC": 1, "COO": 1}

_LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "C": lambda rows: rows,
    "Fortran": np.asfortranarray,
    "every other row": lambda rows: rows.repeat(2, axis=0)[::2],
    "every other column": lambda rows: rows.repeat(2, axis=1)[:, ::2],
    "lists": np.ndarray.tolist,
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_array,
    "COO": sparse.coo_array,
    "packed": lambda rows: rows,
}


class Dice:
    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def pick(self, choices: Sequence[Any] | dict[Any, float]) -> Any:
        """One of the choices; a dict gives their weights."""
        weights = np.array([*choices.values()] if isinstance(choices, dict) else [1] * len(choices))
        return list(choices)[self.rng.choice(len(weights), p=weights / weights.sum())]

    def size(self, least: int, most: int) -> int:
        """With every order of magnitude as likely."""
        return min(most, int(least * ((most + 1) / least) ** self.rng.random()))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability


class Drawn(NamedTuple):
    name: str
    case: Job  # what `Contestant.takes` reads
    load: Callable[[float], Job]  # the job, cut down to about this share of its work
    contestants: list[Contestant]
    check: Check


class Form(NamedTuple):
    """What X and Y look like, but for their numbers of rows."""

    dtype: str
    layouts: tuple[str, str]
    width: int
    n_entries: int  # in a row; fewer than `width` only if a layout is sparse

    @property
    def packed(self) -> bool:
        return "packed" in self.layouts

    @property
    def sparse(self) -> bool:
        return any(layout in SPARSE for layout in self.layouts)

    def load(self, n_x: int, n_y: int) -> float:
        """How much there is to read, in values of an array."""
        costs = dict.fromkeys(SPARSE, 8 * self.n_entries + 8)
        costs |= {"lists": 30 * self.width + 100, "packed": self.width / 4 + 1}
        sides = zip((n_x, n_y), self.layouts, strict=True)
        return sum(n * costs.get(layout, self.width) for n, layout in sides)

    def __str__(self) -> str:
        layouts = " and ".join(dict.fromkeys(self.layouts))
        filled = f" with {self.n_entries:,} filled" if self.sparse else ""
        return f"{self.width:,} columns{filled}, {self.dtype}, {layouts}"


def draw_form(dice: Dice, storage: str, dtype: str, width: int) -> Form:
    if storage == "packed":
        return Form("uint8", ("packed", "packed"), 8 * math.ceil(width / 8), width)
    if storage == "dense":
        layout = dice.pick(DENSE)
        dtype = "float64" if layout == "lists" else dtype
        return Form(dtype, (dice.pick(["C", layout]), layout), width, width)
    layouts = [dice.pick(SPARSE)] * 2
    if storage == "mixed":
        layouts[dice.pick([0, 1])] = "C"
    dtype = "float32" if dtype == "float16" else dtype  # which SciPy does not hold
    return Form(dtype, tuple(layouts), width, dice.size(1, max(1, width // 2)))


@cache
def _pool() -> np.ndarray:
    return data.gaussian(1, MOST_VALUES + 12_345).ravel()


def _values(shape: tuple[int, int], dtype: str, metric: str, side: int) -> np.ndarray:
    size = math.prod(shape)
    values = (_pool()[-size:] if side else _pool()[:size]).reshape(shape)
    if dtype == "bool":
        return values > 0.5
    if metric in ("hamming", "jaccard"):
        return np.abs(values).astype(np.uint8).astype(dtype)
    if np.dtype(dtype).kind == "f":
        return (0.25 * values if metric == "haversine" else values).astype(dtype)
    return (20 * values + (128 if dtype == "uint8" else 0)).astype(dtype)


def plain_rows(form: Form, metric: str, n_rows: int, side: int) -> Any:
    """Rows for X (side 0) or Y, in C order, CSR or packed."""
    if form.packed:
        return np.random.default_rng(side).integers(256, size=(n_rows, form.width // 8), dtype="u1")
    values = _values((n_rows, form.n_entries), form.dtype, metric, side)
    if not form.sparse:
        return values
    # One column from each stretch of the row, with the first of a stretch the most frequent.
    stretch = form.width // form.n_entries
    places = np.random.default_rng(side).random(values.shape, np.float32) ** 2 * stretch
    columns = places.astype(np.int32) + stretch * np.arange(form.n_entries, dtype=np.int32)
    offsets = np.arange(0, values.size + 1, form.n_entries, dtype=np.int32)
    values[values == 0] = 1
    return sparse.csr_array((values.ravel(), columns.ravel(), offsets), (n_rows, form.width))


def laid_out(rows: Any, layout: str) -> Any:
    return _LAYOUTS[layout](rows.toarray() if sparse.issparse(rows) and layout in DENSE else rows)


def as_array(rows: Any, packed: bool, dtype: str | None = None, order: str | None = None) -> Any:
    """Any layout as an array, which is copied only if it must be."""
    if packed:
        rows = np.unpackbits(rows, axis=1).view(bool)
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype, order)
