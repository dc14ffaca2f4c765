"""The vocabulary of the case tables: named sources of rows, cut into X and Y."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bench import data
from bench.harness import Case, Job


class Source(NamedTuple):
    name: str
    rows: Callable[[int], Any]  # given how many are wanted, at least that many
    packed: bool = False  # whether the rows are packed bits
    sparse: bool = False


def gaussian(width: int) -> Source:
    return Source(f"Gaussian {width}", partial(data.gaussian, width=width))


def random_bits(n_bits: int) -> Source:
    return Source(f"{n_bits} random bits", partial(data.random_bits, n_bits=n_bits), packed=True)


FASHION = Source("Fashion-MNIST", lambda n: data.fashion_mnist())
GLOVE = Source("GloVe", lambda n: data.glove())
MINILM = Source("MiniLM", lambda n: data.embeddings())
CITIES = Source("cities", lambda n: data.cities())
MOLECULES = Source("molecules", lambda n: data.molecules(), packed=True)
REUTERS = Source("Reuters words", lambda n: data.tfidf("reuters"), sparse=True)


def table(title: str, floor: float, goal: float, *rows: tuple, **common: Any) -> list[Case]:
    """Cases from rows of (metric, source, dtype, rows of X, rows of Y[, options]).

    Y is X itself where its number of rows is None.
    """

    def case(
        metric: str, source: Source, dtype: str, n_x: int, n_y: int | None, own: dict | None = None
    ) -> Case:
        def load() -> dict[str, Any]:
            rows = source.rows(n_x + (n_y or 0))
            assert rows.shape[0] >= n_x + (n_y or 0)
            X = rows[:n_x].astype(dtype)
            return {"X": X, "Y": rows[n_x : n_x + n_y].astype(dtype) if n_y else X}

        settings = "".join(f" {name}={value}" for name, value in (own or {}).items())
        stored = "packed" if source.packed else dtype
        name = f"{metric}{settings}, {source.name}, {stored}, {n_x:,} × {n_y or n_x:,}"
        options = {"metric": metric, "dtype": dtype, "p": None, "source": source}
        options |= {"packed": source.packed, "sparse": source.sparse}
        return Case(title, name, load, floor, goal, **(options | common | (own or {})))

    return [case(*row) for row in rows]


def rows_of(simkern: ModuleType, job: Job) -> tuple[Any, Any]:
    """X and Y as simkern takes them: None for a Y that is X."""
    X, Y = map(simkern.PackedBits, (job.X, job.Y)) if job.packed else (job.X, job.Y)
    return X, None if job.Y is job.X else Y


def unit(rows: np.ndarray, metric: str) -> np.ndarray:
    """Rows whose dot products are the cosines or correlations; for other metrics, the rows."""
    if metric == "correlation":
        rows = rows - rows.mean(axis=1, keepdims=True)
    elif metric != "cosine":
        return rows
    return rows / np.sqrt(squares(rows))[:, None]


def squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
