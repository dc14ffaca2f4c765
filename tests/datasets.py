"""Data that defeats shortcuts: rounding to bytes, dot products in place of differences, pruning.

Each function takes a generator and a shape. The first rows serve as queries.
"""

import numpy as np


def places(rng, n_rows):
    """(latitude, longitude) in radians, all over the globe."""
    return np.column_stack(
        [np.arcsin(rng.uniform(-1, 1, n_rows)), rng.uniform(-3.14, 3.14, n_rows)]
    )


def _one_huge_column(rng, shape):
    return rng.normal(size=shape) * np.where(np.arange(shape[1]) == 1, 1e6, 1)


def _outlier_rows(rng, shape):
    return rng.normal(size=shape) * np.where(np.arange(shape[0]) % 97 == 5, 1e8, 1)[:, None]


def _rows_of_every_size(rng, shape):
    return rng.normal(size=shape) * 10 ** rng.uniform(-15, 15, (shape[0], 1))


def _tight_clusters(rng, shape):
    centres = 1e3 * rng.normal(size=(5, shape[1]))
    return rng.choice(centres, shape[0]) + 1e-3 * rng.normal(size=shape)


def _duplicates(rng, shape):
    return rng.choice(rng.normal(size=(7, shape[1])), shape[0])


def _farthest_first(rng, shape):
    rows = rng.normal(size=shape) * np.linspace(2, 0.1, shape[0])[:, None]
    rows[: shape[0] // 10] *= 1e-2
    return rows + 1


def _unlike_queries(rng, shape):
    rows = rng.random(shape)
    rows[: shape[0] // 20] = 1e3 * rng.normal(size=(shape[0] // 20, shape[1]))
    return rows


def _on_a_line(rng, shape):
    return np.outer(rng.normal(size=shape[0]), rng.normal(size=shape[1]))


def _rounding_midpoints(rng, shape):
    """Rows that a byte grid moves as far as it can, each in the direction that misleads."""
    rows = 0.5 + rng.choice([-1e-3, 1e-3], (shape[0], 1)) * rng.random(shape)
    rows[:, 0] = rng.choice([-127, 127], shape[0])
    return rows


HOSTILE = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "large_offset": lambda rng, shape: rng.normal(size=shape) + 1e5,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e30,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-30,
    "one_huge_column": _one_huge_column,
    "outlier_rows": _outlier_rows,
    "rows_of_every_size": _rows_of_every_size,
    "heavy_tails": lambda rng, shape: rng.standard_cauchy(shape),
    "tight_clusters": _tight_clusters,
    "lattice": lambda rng, shape: rng.integers(-1, 2, shape).astype(float),
    "duplicates": _duplicates,
    "constant": lambda rng, shape: np.full(shape, 0.1),
    "farthest_first": _farthest_first,
    "unlike_queries": _unlike_queries,
    "on_a_line": _on_a_line,
    "rounding_midpoints": _rounding_midpoints,
}


def hostile(name, rng, n_queries, n_rows, n_columns, dtype="float32"):
    """Queries and rows of one kind."""
    rows = HOSTILE[name](rng, (n_queries + n_rows, n_columns)).astype(dtype)
    return rows[:n_queries], rows[n_queries:]
