"""The metric table: from a name, `p` and `w` to the engine's description of a metric."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkern._engine.metric import Metric
from simkern._parameters import as_number
from simkern._rows import as_numeric_array


class Recipe(NamedTuple):
    form: str  # what each row is turned into
    step: str  # what a column adds to a pair's sum
    formula: str  # what the sum is turned into
    p: float = 1  # the power of the differences
    scale: float = 1  # the factor of the sum


RECIPES = {
    "euclidean": Recipe("plain", "squared_difference", "square_root", p=2),
    "sqeuclidean": Recipe("plain", "squared_difference", "identity", p=2),
    "manhattan": Recipe("plain", "absolute_difference", "identity"),
    "chebyshev": Recipe("plain", "largest_difference", "identity"),
    "hamming": Recipe("plain", "not_equal", "fraction", p=0),
    "cosine": Recipe("unit", "product", "angular", scale=-1),
    "correlation": Recipe("centred_unit", "product", "angular", scale=-1),
    "jaccard": Recipe("membership", "product", "jaccard", scale=-1),
    "haversine": Recipe("sphere", "squared_difference", "arc", p=2),
    "negative_dot": Recipe("plain", "product", "identity", scale=-1),
}
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "tanimoto": "jaccard"}
METRIC_NAMES = tuple(sorted([*RECIPES, *ALIASES, "minkowski"]))

_MINKOWSKI = {
    0: Recipe("plain", "not_equal", "identity", p=0),
    1: RECIPES["manhattan"],
    2: RECIPES["euclidean"],
    3: Recipe("plain", "cubed_difference", "power", p=3),
    math.inf: RECIPES["chebyshev"],
}
_LARGEST_WHOLE_POWER = 4096  # beyond it, repeated squaring is no faster than a real power


def as_metric(name: str, p: float | None, w: ArrayLike | None, n_columns: int) -> Metric:
    if p is None and w is None and type(name) is str:
        return _plain_metric(name, n_columns)
    return _new_metric(name, p, w, n_columns)


@lru_cache(maxsize=64)
def _plain_metric(name: str, n_columns: int) -> Metric:
    """Making one takes as long as a tiny matrix does."""
    return _new_metric(name, None, None, n_columns)


def _new_metric(name: str, p: float | None, w: ArrayLike | None, n_columns: int) -> Metric:
    recipe = find_recipe(name, p)
    if recipe.form == "sphere" and n_columns != 2:
        raise ValueError(
            f"metric 'haversine' needs 2 columns, latitude and longitude, not {n_columns}"
        )
    if w is None:
        return Metric(*recipe, n_columns, None)
    if recipe.form != "plain" or recipe.step == "product":
        raise ValueError(f"w applies to the p-norms and 'hamming', not to metric {name!r}")
    return Metric(*recipe, n_columns, _as_weights(w, recipe, n_columns))


def find_recipe(name: str, p: float | None) -> Recipe:
    if not isinstance(name, str):
        raise TypeError(f"metric must be one of the names {', '.join(METRIC_NAMES)}, not {name!r}")
    if name == "minkowski":
        p = 2 if p is None else as_number(p, "p", least=0, allow_infinite=True)
        if p in _MINKOWSKI:
            return _MINKOWSKI[p]
        if p < 1e-300:
            raise ValueError(f"p must be 0 or at least 1e-300, not {p}")
        whole = p == int(p) and p <= _LARGEST_WHOLE_POWER
        return Recipe("plain", "whole_power" if whole else "real_power", "power", p)
    recipe = RECIPES.get(ALIASES.get(name, name))
    if recipe is None:
        raise ValueError(f"metric must be one of {', '.join(METRIC_NAMES)}, not {name!r}")
    if p is not None:
        raise ValueError(f"p applies to metric 'minkowski', not to {name!r}")
    return recipe


def _as_weights(w: ArrayLike, recipe: Recipe, n_columns: int) -> NDArray[np.float64]:
    weights = as_numeric_array(w, "w").astype(np.float64)
    if weights.shape != (n_columns,):
        raise ValueError(f"w must have shape ({n_columns},), one per column, not {weights.shape}")
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        column = valid.argmin()
        raise ValueError(
            f"w must be finite and non-negative, but has {weights[column]} for column {column}"
        )
    if recipe.step == "largest_difference":
        return np.sign(weights)  # the limit of w ** (1 / p)
    if recipe.formula == "fraction" and n_columns:
        if not weights.any():
            raise ValueError("w must not be all zeros for metric 'hamming'")
        # Only ratios matter, and an exact rescaling keeps every sum in range.
        return np.ldexp(weights, -math.frexp(weights.max())[1])
    return weights
