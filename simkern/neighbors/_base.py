"""The mixins that put simkern's search under scikit-learn's classes.

Each estimator derives from its namesake, and so has the installed version's parameters, tags and
`fit`. The mixins replace what `fit` stores and how queries are answered.
"""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from simkern._engine.copying import row_major_copy
from simkern._engine.radius import split_lists
from simkern._engine.rows import SUPPORTED_DTYPES
from simkern._engine.votes import Ballots
from simkern._metrics import METRIC_NAMES
from simkern._neighbor_lists import Neighbors, RadiusNeighbors
from simkern._row_arrays import offsets_of
from simkern._rows import is_sparse
from simkern._sklearn import as_n_threads
from simkern.neighbors._searchers import ForeignSearcher, OwnSearcher, Searcher, own_metric

Found = TypeVar("Found")

_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_CSR_TYPES = (sparse.csr_array, sparse.csr_matrix)


class SearchMixin:
    algorithm: str
    metric: Any
    metric_params: dict[str, Any] | None
    n_features_in_: int
    n_jobs: int | None
    p: float | None
    weights: Any

    # With `_fit_X`, what scikit-learn's own estimators read when they are fitted on one of these.
    _fit_method, _tree = "brute", None

    @property
    def _fit_X(self) -> Any:
        return self._searcher.rows

    @property
    def _parameter_constraints(self) -> dict[str, Any]:
        constraints = dict(super()._parameter_constraints)  # type: ignore[misc]
        if isinstance(self.metric, str) and self.metric in METRIC_NAMES:
            constraints["metric"] = [str]
        if self.metric == "negative_dot" and "radius" in constraints:
            constraints["radius"] = "no_validation"  # it may be negative; the search checks it
        return constraints

    def _fit(self, X: Any, y: Any = None) -> Self:
        if isinstance(X, BallTree | KDTree):
            X = np.asarray(X.data)
        elif hasattr(X, "_fit_method"):
            X = X._fit_X
        vars(self).pop("_searcher", None)
        self._settle_metric()
        X = self._fit_targets(X, y, _row_checks(self.metric, finite=False))
        if is_sparse(X):
            X = X.copy()
        elif not X.flags.c_contiguous:
            X = row_major_copy(X, as_n_threads(self.n_jobs))
        self._searcher = self._searcher_of(_supported(X))
        self.n_samples_fit_ = X.shape[0]
        return self

    def _searcher_of(self, rows: Any) -> Searcher:
        name, parameters = self.effective_metric_, self.effective_metric_params_
        if (metric := own_metric(name, parameters)) is None:
            return ForeignSearcher(rows, name, parameters, self.n_jobs)
        return self._explaining(OwnSearcher, rows, metric, as_n_threads(self.n_jobs))

    def _fit_targets(self, X: Any, y: Any, checks: dict[str, Any]) -> Any:
        """Validate the training data, keep what is needed of y, and return X."""
        return validate_data(self, X, **checks)

    def _with_targets(self, X: Any, y: Any, checks: dict[str, Any]) -> tuple[Any, Any]:
        """Both validated. Plain arrays are spared checks that take longer than the fit itself."""
        if not (
            type(X) is type(y) is np.ndarray
            and _is_plain(X)
            and y.shape == X.shape[:1]
            and y.dtype in SUPPORTED_DTYPES
            and np.isfinite(y).all()
        ):
            X, y = validate_data(self, X, y, multi_output=True, **checks)
            return X, y.toarray() if is_sparse(y) else y
        vars(self).pop("feature_names_in_", None)
        self.n_features_in_ = X.shape[1]
        return X, y

    def _settle_metric(self) -> None:
        metric, parameters = self.metric, dict(self.metric_params or {})
        if "p" in parameters and self.p is not None:
            warnings.warn(
                "Parameter p is found in metric_params, so the estimator's own p is ignored.",
                SyntaxWarning,
                stacklevel=5,
            )
        if metric == "minkowski":
            p, w = parameters.pop("p", self.p), parameters.pop("w", None)
            if w is None and p in _NAMED_POWERS:
                metric = _NAMED_POWERS[p]
            else:
                parameters |= {"p": p, "w": w}
            if p is not None and p < 1:
                warnings.warn(
                    "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics.",
                    stacklevel=5,
                )
        if metric == "negative_dot" and getattr(self, "weights", None) == "distance":
            raise ValueError(
                "weights='distance' needs distances, which 'negative_dot' does not give"
            )
        self.effective_metric_, self.effective_metric_params_ = metric, parameters

    def __sklearn_is_fitted__(self) -> bool:
        return "_searcher" in vars(self)

    def _queries(self, X: Any) -> Any:
        """X, validated. Plain input is spared scikit-learn's slow checks; see `_explaining`."""
        state = vars(self)
        if "_searcher" not in state:
            check_is_fitted(self)
        if X is None or (
            _is_plain(X) and X.shape[1] == self.n_features_in_ and "feature_names_in_" not in state
        ):
            return X
        finite: bool | str = "allow-nan" if self.metric == "nan_euclidean" else True
        return _supported(validate_data(self, X, reset=False, **_row_checks(self.metric, finite)))

    def _explaining(self, search: Callable[..., Found], X: Any, *arguments: Any) -> Found:
        """Leaves finding NaN and infinity to the search, and wording the error to scikit-learn."""
        try:
            return search(X, *arguments)
        except ValueError:
            if X is not None and self.metric != "nan_euclidean":
                assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
            raise


class KNeighborsMixin(SearchMixin):
    n_neighbors: Any

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest training samples to each query, with ties in the order of training.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default the training samples, none of which is then its own neighbour.
        n_neighbors : int, optional
            By default the estimator's.
        return_distance : bool

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : int64 array of the same shape
        """
        found = self._nearest(X, n_neighbors)
        return tuple(found) if return_distance else found.indices

    def _default_k(self) -> Any:
        return self.n_neighbors

    def _nearest(self, X: Any, k: Any = None) -> Neighbors:
        X = self._queries(X)
        k = self._default_k() if k is None else k
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        n_fit = self.n_samples_fit_
        if k > n_fit - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_fit}, "
                f"n_samples = {n_fit if X is None else X.shape[0]}"
            )
        return self._explaining(self._searcher.nearest, X, int(k), as_n_threads(self.n_jobs))

    def _ballots(self, X: Any) -> Ballots:
        return self._weigh(self._nearest(X))

    def _weigh(self, found: Neighbors) -> Ballots:
        distances, indices = found
        if not callable(self.weights):
            return Ballots(indices, None, distances if self.weights == "distance" else None, True)
        return Ballots(indices, None, _as_weights(self.weights(distances), distances.shape), False)


class RadiusMixin(SearchMixin):
    radius: Any

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The training samples at a distance of at most `radius` from each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default the training samples, none of which is then its own neighbour.
        radius : float or array of shape (n_queries,), optional
            By default the estimator's.
        return_distance, sort_results : bool
            Results come nearest first, whatever `sort_results` says.

        Returns
        -------
        distances : object array of shape (n_queries,), of float64 arrays
            Only with `return_distance`.
        indices : object array of shape (n_queries,), of int64 arrays
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, indices, offsets = self._within(X, radius)
        lists = split_lists(indices, offsets)
        return (split_lists(distances, offsets), lists) if return_distance else lists

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The samples within the radius, as a CSR matrix of shape (n_queries, n_samples_fit).

        It holds ones or, with ``mode="distance"``, the distances, zeros included.
        """
        if mode not in ("connectivity", "distance"):
            raise ValueError(
                f'Unsupported mode, must be "connectivity" or "distance", not {mode!r}'
            )
        distances, indices, offsets = self._within(X, radius)
        wants_array = get_config().get("sparse_interface") == "sparray"
        return (sparse.csr_array if wants_array else sparse.csr_matrix)(
            (distances if mode == "distance" else np.ones(len(indices)), indices, offsets),
            shape=(len(offsets) - 1, self.n_samples_fit_),
        )

    def _within(self, X: Any, radius: Any = None) -> RadiusNeighbors:
        X, n_threads = self._queries(X), as_n_threads(self.n_jobs)
        radius = self.radius if radius is None else radius
        n_queries = self.n_samples_fit_ if X is None else X.shape[0]
        is_shared = np.size(radius) == 1
        if not is_shared and np.shape(radius) != (n_queries,):
            raise ValueError(f"radius must be a number, or one for each of {n_queries} queries")
        widest = np.asarray(radius).item() if is_shared else np.max(radius)
        # Below 0, as a k-th distance less a margin can be, scikit-learn's trees find nothing.
        is_empty = isinstance(widest, Real) and widest < 0 and self.metric != "negative_dot"
        found = self._explaining(self._searcher.within, X, 0 if is_empty else widest, n_threads)
        if is_shared and not is_empty:
            return found
        distances, indices, offsets = found
        near = distances <= (widest if is_shared else np.repeat(radius, np.diff(offsets)))
        return RadiusNeighbors(distances[near], indices[near], offsets_of(near)[offsets])

    def _ballots(self, X: Any) -> Ballots:
        distances, indices, offsets = self._within(X)
        if not callable(self.weights):
            return Ballots(
                indices, offsets, distances if self.weights == "distance" else None, True
            )
        lists, counts = self.weights(split_lists(distances, offsets)), np.diff(offsets).tolist()
        weights = [_as_weights(row, (n,)) for row, n in zip(lists, counts, strict=True) if n]
        return Ballots(indices, offsets, np.concatenate([np.empty(0), *weights]), False)


def _row_checks(metric: Any, finite: bool | str) -> dict[str, Any]:
    # Converting a graph to CSR may lose its zeros, so that is left to the searcher's checks.
    formats = (
        ("csr", "csc", "coo", "lil", "bsr", "dia", "dok") if metric == "precomputed" else "csr"
    )
    return {"accept_sparse": formats, "ensure_all_finite": finite}


def _is_plain(X: Any) -> bool:
    return (
        (type(X) is np.ndarray or type(X) in _CSR_TYPES)
        and X.ndim == 2
        and 0 not in X.shape
        and X.dtype in SUPPORTED_DTYPES
    )


def _supported(X: Any) -> Any:
    return X.astype(np.float64) if X.dtype == np.longdouble and X.dtype != np.float64 else X


def _as_weights(weights: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    array = np.ascontiguousarray(weights, np.float64)
    if array.shape != shape:
        raise ValueError(
            f"weights must return the shape of its distances, {shape}, not {array.shape}"
        )
    return array
