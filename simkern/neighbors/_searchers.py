"""Searches of an estimator's training rows: by simkern, or by scikit-learn for other metrics.

Queries are validated already; None stands for the training rows, each without itself. Results are
contiguous, and in simkern's order.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import neighbors
from sklearn.utils import assert_all_finite

from simkern._index import BorrowingIndex
from simkern._metrics import METRIC_NAMES, find_recipe
from simkern._neighbor_lists import Neighbors, RadiusNeighbors
from simkern._row_arrays import offsets_of
from simkern._search import knn, radius_neighbors

_TREE_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}
# scikit-learn's trees are exact only where the triangle inequality holds.
_SAFE_IN_TREES = (
    "canberra",
    "mahalanobis",
    "rogerstanimoto",
    "seuclidean",
    "sokalmichener",
    "sokalsneath",
)
# Its trees read these metrics' rows as sets, where its brute force warns that it must convert them.
_OF_BOOLEANS = ("dice", "russellrao")
_MOST_CANDIDATES = 1 << 22  # asked of scikit-learn at a time, to settle ties


class Searcher(ABC):
    rows: Any

    @abstractmethod
    def nearest(self, X: Any, k: int, n_threads: int | None) -> Neighbors: ...

    @abstractmethod
    def within(self, X: Any, radius: float, n_threads: int | None) -> RadiusNeighbors: ...


def own_metric(metric: Any, parameters: dict[str, Any]) -> dict[str, Any] | None:
    """simkern's arguments for a metric, or None if only scikit-learn can compute it."""
    name = _TREE_ALIASES.get(metric, metric) if isinstance(metric, str) else None
    if name not in METRIC_NAMES:
        return None
    if unknown := parameters.keys() - {"p", "w"}:
        if name in neighbors.VALID_METRICS["brute"]:
            return None
        raise ValueError(f"metric_params has {unknown}, which metric {metric!r} does not take")
    if parameters.get("w") is not None and find_recipe(name, None).form != "plain":
        return None
    p = parameters.get("p") if name == "minkowski" else None
    return {"metric": name, "p": p, "w": parameters.get("w")}


class OwnSearcher(Searcher):
    def __init__(self, rows: Any, metric: dict[str, Any], n_threads: int | None = None) -> None:
        self.rows, self.metric = rows, metric
        self.index = BorrowingIndex(rows, **metric, n_threads=n_threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnSearcher, (self.rows, self.metric)  # the rows once, and mappable by joblib

    def nearest(self, X: Any, k: int, n_threads: int | None) -> Neighbors:
        if X is None:
            return knn(self.rows, k=k, **self.metric, n_threads=n_threads)
        return self.index.search(X, k, n_threads=n_threads)

    def within(self, X: Any, radius: float, n_threads: int | None) -> RadiusNeighbors:
        if X is None:
            return radius_neighbors(self.rows, radius=radius, **self.metric, n_threads=n_threads)
        return self.index.search_radius(X, radius, n_threads=n_threads)


class ForeignSearcher(Searcher):
    def __init__(self, rows: Any, metric: Any, parameters: dict[str, Any], n_jobs: Any) -> None:
        if metric == "pyfunc":
            parameters = parameters.copy()
            metric = parameters.pop("func", None)
        self.model = neighbors.NearestNeighbors(
            algorithm="auto" if metric in _SAFE_IN_TREES else "brute",
            metric=metric,
            p=None,
            metric_params=parameters,
            n_jobs=n_jobs,
        )
        self.model.fit(self._as_read(rows))
        self.rows = self.model._fit_X if metric == "precomputed" else rows

    def nearest(self, X: Any, k: int, n_threads: int | None) -> Neighbors:
        queries = self.rows if X is None else X
        if self.model.metric == "precomputed" and sparse.issparse(queries):
            # A graph has no further neighbours to offer, so its ties keep their stored order.
            distances, indices = self.model.kneighbors(X, k)
        elif X is None:
            distances, indices = self._in_order(queries, k + 1, k + 2)
            others = indices != np.arange(len(indices))[:, None]
            others[others.all(axis=1), -1] = False
            distances, indices = distances[others].reshape(-1, k), indices[others].reshape(-1, k)
        else:
            distances, indices = self._in_order(X, k, k + 1)
        return Neighbors(np.ascontiguousarray(distances, np.float64), self._checked(indices))

    def within(self, X: Any, radius: float, n_threads: int | None) -> RadiusNeighbors:
        lists = self.model.radius_neighbors(self._as_read(X), radius)
        counts = np.fromiter(map(len, lists[1]), np.int64)
        distances, indices = (np.concatenate(list(arrays)) for arrays in lists)
        order = np.lexsort((indices, distances, np.arange(len(counts)).repeat(counts)))
        return RadiusNeighbors(
            distances[order].astype(np.float64), self._checked(indices[order]), offsets_of(counts)
        )

    def _in_order(self, X: Any, k: int, n_asked: int) -> Neighbors:
        """Asks for more neighbours until every row that ties with the k-th is among them."""
        n_rows = self.model.n_samples_fit_
        distances, indices = self.model.kneighbors(self._as_read(X), min(n_asked, n_rows))
        order = np.lexsort((indices, distances))
        distances, indices = (np.take_along_axis(a, order, 1) for a in (distances, indices))
        if n_asked < n_rows:
            tied = np.flatnonzero(distances[:, k - 1] == distances[:, -1])
            step = 1 + _MOST_CANDIDATES // (8 * n_asked)
            for start in range(0, len(tied), step):
                some = tied[start : start + step]
                distances[some, :k], indices[some, :k] = self._in_order(X[some], k, 8 * n_asked)
        return Neighbors(distances[:, :k], indices[:, :k])

    def _as_read(self, X: Any) -> Any:
        if X is None or self.model.metric not in _OF_BOOLEANS:
            return X
        assert_all_finite(X, input_name="X")
        return X.astype(bool, copy=False)

    def _checked(self, indices: Any) -> Any:
        """They may come straight from a graph that the caller made."""
        if indices.size and not 0 <= indices.min() <= indices.max() < self.model.n_samples_fit_:
            raise ValueError("X has a column index that is not that of a training sample")
        return np.ascontiguousarray(indices, np.int64)


class RecordedSearcher(Searcher):
    """Answers one set of queries, for any k up to that of the record, without searching again."""

    def __init__(self, searcher: Searcher, queries: Any, record: Neighbors) -> None:
        self.rows, self.searcher = searcher.rows, searcher
        self.queries, self.record = queries, record

    def nearest(self, X: Any, k: int, n_threads: int | None) -> Neighbors:
        distances, indices = self.record
        if X is not self.queries or k > indices.shape[1]:
            return self.searcher.nearest(X, k, n_threads)
        return Neighbors(distances[:, :k].copy(), indices[:, :k].copy())

    def within(self, X: Any, radius: float, n_threads: int | None) -> RadiusNeighbors:
        return self.searcher.within(X, radius, n_threads)
