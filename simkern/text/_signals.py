"""Checks what users give for the signals beside the text, and turns it into their values."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkern._engine.signals import SIGNALS
from simkern._parameters import as_number
from simkern._rows import as_numeric_array
from simkern.text._tokens import checked_texts

Floats: TypeAlias = NDArray[np.float64]

_LARGEST_WEIGHT = 1e100  # so that no score overflows


def as_prominence(values: ArrayLike, n_texts: int) -> Floats:
    array = as_numeric_array(values, "prominence").astype(np.float64)
    if array.shape != (n_texts,):
        raise ValueError(
            f"prominence must have one value for each of {n_texts} texts, not shape {array.shape}"
        )
    if len(bad := np.flatnonzero(~(np.isfinite(array) & (array >= 0)))):
        raise ValueError(
            f"prominence must be finite and non-negative, but row {bad[0]} is {array[bad[0]]}"
        )
    return array


def saturated(prominence: Floats) -> Floats:
    """p / (p + the median p), which is 0 where p is."""
    values, positive = np.zeros(len(prominence)), prominence > 0
    if positive.any():
        with np.errstate(over="ignore"):
            values[positive] = 1 / (1 + 2 * (np.median(prominence / 2) / prominence[positive]))
    return values


def as_degrees(points: ArrayLike, name: str, n_rows: int, *, shared: bool = False) -> Floats:
    """(latitude, longitude) for each row or, if `shared`, perhaps one for all."""
    array = as_numeric_array(points, name).astype(np.float64)
    if (shared and array.shape == (2,)) or array.size == n_rows == 0:
        array = np.resize(array, (n_rows, 2))
    if array.shape != (n_rows, 2):
        raise ValueError(
            f"{name} must be (latitude, longitude) in shape {'(2,) or ' * shared}({n_rows}, 2), "
            f"not {array.shape}"
        )
    if len(bad := np.flatnonzero((np.abs(array) > (90, 360)).any(axis=1))):
        raise ValueError(
            f"{name} must be (latitude, longitude) in degrees, within ±90 and ±360, "
            f"but row {bad[0]} is {tuple(array[bad[0]].tolist())}"
        )
    return array


def on_sphere(degrees: Floats) -> Floats:
    """The points' three coordinates, as rows."""
    north, east = np.radians(degrees).T
    return np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


def joined_histories(history: Iterable[Any], n_queries: int) -> list[str]:
    """Each query's earlier queries as one text."""
    texts = []
    for row, earlier in enumerate(checked_texts(history, "history")):
        strings = list(checked_texts(earlier, f"the history of query {row}"))
        if not all(isinstance(string, str) for string in strings):
            raise TypeError(f"the history of query {row} must hold only strings")
        texts.append(" ".join(strings))
    if len(texts) != n_queries:
        raise ValueError(
            f"history must have a list for each of {n_queries} queries, not {len(texts)}"
        )
    return texts


def as_weights(weights: object) -> dict[str, float]:
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must be a dict over {', '.join(SIGNALS)}, not {weights!r}")
    checked = {}
    for name, value in weights.items():
        if name not in SIGNALS:
            raise ValueError(f"weights has {name!r}, which is none of {', '.join(SIGNALS)}")
        checked[name] = as_number(value, f"weights[{name!r}]")
        if abs(checked[name]) > _LARGEST_WEIGHT:
            raise ValueError(f"weights[{name!r}] must lie within ±{_LARGEST_WEIGHT:g}")
    return checked
