"""Distance and kernel matrices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from simkern._engine.matrix import fill_matrix
from simkern._engine.metric import Metric
from simkern._engine.paired import fill_paired
from simkern._engine.rows import Rows
from simkern._metrics import RECIPES, Recipe, as_metric
from simkern._parameters import as_number
from simkern._rows import RowsLike, as_row_pair, as_unsurveyed_rows, check_values, require_one_width

Floats = NDArray[np.floating[Any]]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_DOT = RECIPES["negative_dot"]._replace(scale=1)


class _Kernel(NamedTuple):
    """formula(scale * distance + offset), or the distance itself if there is no formula."""

    recipe: Recipe
    formula: str | None = None
    scale_and_offset: Callable[[float, float], tuple[float, float]] = lambda gamma, coef0: (-1, 1)


_KERNELS = {
    "linear": _Kernel(_DOT),
    "cosine": _Kernel(RECIPES["cosine"], "identity"),
    "jaccard": _Kernel(RECIPES["jaccard"], "identity"),
    "rbf": _Kernel(RECIPES["sqeuclidean"], "exponential", lambda gamma, coef0: (-gamma, 0)),
    "laplacian": _Kernel(RECIPES["manhattan"], "exponential", lambda gamma, coef0: (-gamma, 0)),
    "poly": _Kernel(_DOT, "power", lambda gamma, coef0: (gamma, coef0)),
    "sigmoid": _Kernel(_DOT, "hyperbolic_tangent", lambda gamma, coef0: (gamma, coef0)),
}
_KERNELS |= {"polynomial": _KERNELS["poly"], "tanimoto": _KERNELS["jaccard"]}


def pairwise_distances(
    X: RowsLike,
    Y: RowsLike | None = None,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Floats | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Floats:
    """The distance from every row of X to every row of Y.

    Parameters
    ----------
    X, Y : 2-D array-like, sparse matrix or PackedBits
        Rows of one width. ``Y=None`` means X against itself, in about half the time, and gives
        an exactly symmetric matrix.
    metric : str
        ``euclidean`` (``l2``), ``sqeuclidean``, ``manhattan`` (``l1``, ``cityblock``),
        ``chebyshev``, ``minkowski``, ``hamming``, ``cosine``, ``correlation``, ``jaccard``
        (``tanimoto``), ``haversine`` or ``negative_dot``.
    p : float, optional
        The order of ``minkowski``: 0 to infinity, by default 2.
    w : (n_columns,) array-like, optional
        Non-negative column weights for the p-norms and ``hamming``, as in SciPy.
    dtype : float32 or float64, optional
        By default float32 if both inputs are float32 or float16, else float64.
    out : ndarray, optional
        Where to write the result; a memory map will do.
    n_threads : int, optional
        By default the OpenMP setting, capped by the cores that the process may use.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    (len(X), len(Y)) ndarray
    """
    presume = out is None  # which is otherwise left untouched by input that is refused
    x, y = as_row_pair(X, Y, n_threads, presume, presume)
    measure = as_metric(metric, p, w, x.n_columns)
    out = _result((len(x), len(y)), x, y, dtype, out)
    fill_matrix(
        measure,
        x,
        y,
        out,
        check_values,
        symmetric=Y is None,
        n_threads=n_threads,
        progress=progress,
    )
    return out


def pdist(
    X: RowsLike,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    out: Floats | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Floats:
    """The distances between the rows of X, in SciPy's condensed order.

    The parameters are those of `pairwise_distances`.

    Returns
    -------
    (len(X) * (len(X) - 1) // 2,) ndarray
        The pairs (0, 1), (0, 2), ..., (1, 2), ...
    """
    x, _ = as_row_pair(X, None, n_threads)
    measure = as_metric(metric, p, w, x.n_columns)
    out = _result((len(x) * (len(x) - 1) // 2,), x, x, dtype, out)
    fill_matrix(measure, x, x, out, symmetric=True, n_threads=n_threads, progress=progress)
    return out


def paired_distances(
    X: RowsLike,
    Y: RowsLike,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Floats:
    """The distance from each row of X to the same row of Y.

    The parameters are those of `pairwise_distances`.

    Returns
    -------
    (len(X),) ndarray
    """
    if Y is None:
        raise TypeError("Y must be rows, one for each row of X, not None")
    x, y = as_unsurveyed_rows(X, "X", n_threads), as_unsurveyed_rows(Y, "Y", n_threads)
    require_one_width(x, y)
    if len(x) != len(y):
        raise ValueError(f"X has {len(x)} rows, but Y has {len(y)}")
    measure = as_metric(metric, p, w, x.n_columns)
    out = _result((len(x),), x, y, dtype, None)
    fill_paired(measure, x, y, out, check_values, n_threads=n_threads, progress=progress)
    return out


def pairwise_kernels(
    X: RowsLike,
    Y: RowsLike | None = None,
    metric: str = "linear",
    *,
    gamma: float | None = None,
    degree: float = 3,
    coef0: float = 1,
    dtype: DTypeLike | None = None,
    out: Floats | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Floats:
    """The similarity of every row of X to every row of Y.

    Parameters
    ----------
    X, Y, dtype, out, n_threads, progress
        As for `pairwise_distances`.
    metric : str
        ``linear``, x·y; ``cosine``; ``rbf``, exp(−gamma ‖x − y‖₂²); ``laplacian``,
        exp(−gamma ‖x − y‖₁); ``poly``, (gamma x·y + coef0) ** degree; ``sigmoid``,
        tanh(gamma x·y + coef0); or ``jaccard``, 1 less the distance.
    gamma : float, optional
        By default 1 / n_columns.
    degree : float
        At least 1.
    coef0 : float
        The constant term of ``poly`` and ``sigmoid``.

    Returns
    -------
    (len(X), len(Y)) ndarray
    """
    if not isinstance(metric, str) or metric not in _KERNELS:
        raise ValueError(f"metric must be one of {', '.join(sorted(_KERNELS))}, not {metric!r}")
    recipe, formula, coefficients = _KERNELS[metric]
    x, y = as_row_pair(X, Y, n_threads, out is None, out is None)
    gamma = 1 / max(x.n_columns, 1) if gamma is None else as_number(gamma, "gamma", least=0)
    degree, coef0 = as_number(degree, "degree", least=1), as_number(coef0, "coef0")
    out = _result((len(x), len(y)), x, y, dtype, out)
    fill_matrix(
        Metric(*recipe, x.n_columns, None),
        x,
        y,
        out,
        check_values,
        symmetric=Y is None,
        function=None if formula is None else (formula, *coefficients(gamma, coef0), degree),
        n_threads=n_threads,
        progress=progress,
    )
    return out


def _result(
    shape: tuple[int, ...], x: Rows, y: Rows, dtype: DTypeLike | None, out: Floats | None
) -> Floats:
    """A new array for the result, or `out` once it is known to be fit for it."""
    if dtype is not None:
        dtype = _as_float_dtype(dtype, "dtype")
    if out is None:
        single = x.is_single and y.is_single
        return np.empty(shape, (_FLOAT32 if single else _FLOAT64) if dtype is None else dtype)

    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    _as_float_dtype(out.dtype, "the dtype of out")
    if dtype is not None and out.dtype != dtype:
        raise ValueError(f"dtype is {dtype}, but out is {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if not (out.flags.writeable and out.flags.aligned):
        raise ValueError("out must be writable and aligned")
    if any(np.shares_memory(out, rows.values) for rows in (x, y)):
        raise ValueError("out must not overlap X or Y")
    return out


def _as_float_dtype(dtype: DTypeLike, name: str) -> np.dtype[Any]:
    try:
        parsed = np.dtype(dtype)
    except TypeError as error:
        raise TypeError(f"{name} must be float32 or float64: {error}") from None
    if parsed not in (_FLOAT32, _FLOAT64):
        raise TypeError(f"{name} must be float32 or float64, not {parsed}")
    return parsed
