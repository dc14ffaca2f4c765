"""Data meant to defeat a screen that rounds rows to bytes. The first rows are the queries."""

from collections.abc import Callable

import numpy as np

from bench import data
from bench.inputs import Source

WIDTH = 128
N_QUERIES = 1000


def _source(name: str, distort: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Source:
    return Source(name, lambda n: distort(data.gaussian(n, WIDTH), np.random.default_rng(1)))


def _farthest_first(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Every row is nearer to each query than nearly all the rows before it."""
    lengths = np.r_[np.full(N_QUERIES, 0.01), np.geomspace(1000, 1, len(rows) - N_QUERIES)]
    return rows * (lengths / np.linalg.norm(rows, axis=1))[:, None]


def _unlike_queries(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.vstack([50 * rows[:N_QUERIES] + 200, rows[N_QUERIES:]])


def _half_zeros(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each of which is nearer to every query than any other row is."""
    return rows * ((rng.random(len(rows)) < 0.5) | (np.arange(len(rows)) < N_QUERIES))[:, None]


UNLIKE = _source("queries unlike the data", _unlike_queries)
SOURCES = [
    _source("offset 10,000", lambda rows, rng: rows + 10_000),
    _source("magnitude 1e30", lambda rows, rng: rows * 1e30),
    _source("magnitude 1e-30", lambda rows, rng: rows * 1e-30),
    _source("one huge column", lambda rows, rng: rows * np.r_[10_000, np.ones(WIDTH - 1)]),
    _source("outlier rows", lambda rows, rng: rows * 1e6 ** (rng.random((len(rows), 1)) < 0.01)),
    _source("heavy tails", lambda rows, rng: rng.standard_cauchy(rows.shape)),
    _source("tight far clusters", lambda rows, rng: 1000 * data.clustered(*rows.shape, 1e-3)),
    _source("integer lattice", lambda rows, rng: rows > 0),
    _source("masses of duplicates", lambda rows, rng: rows[rng.integers(20, size=len(rows))]),
    _source("half the rows zeros", _half_zeros),
    _source("farthest first", _farthest_first),
    UNLIKE,
]
# Those whose rows are also nearly parallel, which no product in float32 tells apart.
PARALLEL = [
    s for s in SOURCES if s.name in ("offset 10,000", "one huge column", "tight far clusters")
]
