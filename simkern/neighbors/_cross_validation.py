"""Estimators that choose k. One search for the largest k holds the neighbours of every other."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.neighbors import sort_graph_by_row_values
from sklearn.utils.validation import check_is_fitted

from simkern._engine.votes import Ballots, winners
from simkern._parameters import as_integer
from simkern._sklearn import as_n_threads
from simkern.neighbors._base import KNeighborsMixin
from simkern.neighbors._classification import KNeighborsClassifier
from simkern.neighbors._regression import KNeighborsRegressor
from simkern.neighbors._searchers import RecordedSearcher

_ONE_TO_FIFTY = tuple(range(1, 51))
_MOST_PREDICTIONS = 1 << 24  # held at a time
# The scores that can judge the predictions for every k in one call, and their signs.
_COLUMN_SCORES = {
    None: (metrics.r2_score, 1),
    "r2": (metrics.r2_score, 1),
    "neg_mean_squared_error": (metrics.mean_squared_error, -1),
    "neg_root_mean_squared_error": (metrics.root_mean_squared_error, -1),
    "neg_mean_absolute_error": (metrics.mean_absolute_error, -1),
}


class ChoosingMixin(KNeighborsMixin):
    _plain_class: ClassVar[type]

    def __init__(
        self,
        n_neighbors: Any = _ONE_TO_FIFTY,
        *,
        cv: Any = None,
        scoring: Any = None,
        weights: Any = "uniform",
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.cv, self.scoring, self.weights = n_neighbors, cv, scoring, weights
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    @property
    def _parameter_constraints(self) -> dict[str, Any]:
        own = {
            "n_neighbors": "no_validation",
            "cv": ["cv_object"],
            "scoring": [str, callable, None],
        }
        return super()._parameter_constraints | own

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Score every k, and fit on all the samples with the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        groups : array-like of shape (n_samples,), optional
            For a `cv` that splits by group.
        """
        vars(self).pop("n_neighbors_", None)
        super().fit(X, y)  # type: ignore[misc]
        ks = _as_candidates(self.n_neighbors)
        stops, places = np.unique(ks, return_inverse=True)
        folds = self._folds(self._training_targets(), groups)
        scores = np.stack([self._score_fold(*fold, stops)[places] for fold in folds], axis=1)
        mean = scores.mean(axis=1)
        if np.isnan(mean).all():
            raise ValueError(
                f"no value of n_neighbors has a score with n_samples = {self.n_samples_fit_}: "
                "each is above the size of a training fold, or is scored as NaN"
            )
        ranked = np.where(np.isnan(mean), np.inf, -mean)
        self.cv_results_ = {
            "param_n_neighbors": ks,
            "params": [{"n_neighbors": k} for k in ks.tolist()],
            "mean_test_score": mean,
            "rank_test_score": 1 + np.sort(ranked).searchsorted(ranked).astype(np.int32),
        }
        if self.cv is not None:
            self.cv_results_["std_test_score"] = scores.std(axis=1)
            self.cv_results_ |= {f"split{i}_test_score": s for i, s in enumerate(scores.T)}
        best = np.nanargmax(mean)
        self.best_score_, self.n_neighbors_ = float(mean[best]), int(ks[best])
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "n_neighbors_" in vars(self)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """What `kneighbors` finds, as a CSR matrix of ones or (``mode="distance"``) distances."""
        k = self._default_k() if n_neighbors is None else n_neighbors
        return super().kneighbors_graph(X, k, mode)  # type: ignore[misc]

    def _default_k(self) -> int:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.n_neighbors_

    def _folds(self, y: NDArray[Any], groups: Any) -> Iterator[tuple[Any, Any, NDArray[Any]]]:
        """For each fold: a plain estimator fitted on the rest, the queries and their targets."""
        X, names = self._fit_X, ("weights", "metric", "p", "metric_params", "n_jobs")
        settings = {name: getattr(self, name) for name in names}
        if self.cv is None:
            if groups is not None:
                raise ValueError("groups needs a cv that splits by group, such as GroupKFold()")
            model = self._plain_class(**settings)
            vars(model).update(vars(self), n_neighbors=1)
            yield model, None, y
            return
        for train, test in check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, groups):
            rows, queries = X[train], X[test]
            if self.metric == "precomputed":
                rows, queries = (_columns(distances, train) for distances in (rows, queries))
            yield self._plain_class(**settings).fit(rows, y[train]), queries, y[test]

    def _score_fold(self, model: Any, X: Any, y: Any, ks: NDArray[np.int64]) -> NDArray[np.float64]:
        """The score for each of `ks`, which rise; NaN where there are too few training samples."""
        scores = np.full(len(ks), np.nan)
        ks = ks[ks <= model.n_samples_fit_ - (X is None)]
        if not len(ks):
            return scores
        found = model._nearest(X, ks[-1])
        if self._scores_in_bulk() and not callable(self.weights):
            ballots, step = model._weigh(found), 1 + _MOST_PREDICTIONS // y.size
            for start in range(0, len(ks), step):
                some = ks[start : start + step]
                scores[start : start + len(some)] = self._bulk_scores(model, ballots, some, y)
        else:
            scorer = metrics.check_scoring(model, self.scoring)
            model._searcher = RecordedSearcher(model._searcher, X, found)
            for i, k in enumerate(ks.tolist()):
                model.n_neighbors = k
                scores[i] = scorer(model, X, y)
        return scores

    def _training_targets(self) -> NDArray[Any]:
        raise NotImplementedError

    def _scores_in_bulk(self) -> bool:
        raise NotImplementedError

    def _bulk_scores(self, model: Any, ballots: Ballots, ks: NDArray[np.int64], y: Any) -> Any:
        raise NotImplementedError


class KNeighborsClassifierCV(ChoosingMixin, KNeighborsClassifier):
    """A `KNeighborsClassifier` that chooses k by cross-validation, with one search for each fold.

    Parameters
    ----------
    n_neighbors : sequence of int, default 1 to 50
        The values to try. Of equally good ones the first is chosen. One that is above the size of
        a training fold scores NaN.
    cv : int, splitter or iterable of splits, optional
        As for `GridSearchCV`, whose scores it gives. By default each sample is predicted from all
        the others, and those predictions are scored together.
    scoring : str or callable, optional
        As for `GridSearchCV`; by default accuracy. With ``cv=None`` a callable gets ``X=None``,
        for which the estimator's methods leave each sample out.
    weights, metric, p, metric_params, n_jobs
        As for `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
        The chosen k.
    best_score_ : float
    cv_results_ : dict
        ``params``, ``param_n_neighbors``, ``mean_test_score`` and ``rank_test_score``; with `cv`,
        also ``std_test_score`` and ``split0_test_score``, ``split1_test_score``, ...
    """

    _plain_class = KNeighborsClassifier

    def _training_targets(self) -> NDArray[Any]:
        columns = [classes[labels] for classes, labels in self._outputs]
        return np.stack(columns, axis=1) if self.outputs_2d_ else columns[0]

    def _scores_in_bulk(self) -> bool:
        return self.scoring in (None, "accuracy")

    def _bulk_scores(self, model: Any, ballots: Ballots, ks: NDArray[np.int64], y: Any) -> Any:
        right = np.ones((len(ks), len(y)), bool)
        for (classes, labels), truth in zip(model._outputs, y.reshape(len(y), -1).T, strict=True):
            places = classes.searchsorted(truth).clip(max=len(classes) - 1)
            wanted = np.where(classes[places] == truth, places, len(classes))
            right &= winners(ballots, labels, len(classes), ks, as_n_threads(self.n_jobs)) == wanted
        return np.count_nonzero(right, axis=1) / len(y)


class KNeighborsRegressorCV(ChoosingMixin, KNeighborsRegressor):
    """A `KNeighborsRegressor` that chooses k by cross-validation, with one search for each fold.

    It has the parameters and attributes of `KNeighborsClassifierCV`. The default score is R².
    """

    _plain_class = KNeighborsRegressor

    def _training_targets(self) -> NDArray[Any]:
        return self._y.astype(self._mean_dtype, copy=False)

    def _scores_in_bulk(self) -> bool:
        return not callable(self.scoring) and self.scoring in _COLUMN_SCORES

    def _bulk_scores(self, model: Any, ballots: Ballots, ks: NDArray[np.int64], y: Any) -> Any:
        score, sign = _COLUMN_SCORES[self.scoring]
        predicted = model._means(ballots, ks).reshape(len(y), -1)
        truth = np.tile(y.reshape(len(y), -1), len(ks))
        columns = score(truth, predicted, multioutput="raw_values")
        # R² is a single NaN for a fold of one sample.
        return sign * np.broadcast_to(columns, truth.shape[1]).reshape(len(ks), -1).mean(axis=1)


def _as_candidates(n_neighbors: Any) -> NDArray[np.int64]:
    values = n_neighbors if np.iterable(n_neighbors) else [n_neighbors]
    ks = np.array([as_integer(k, "each of n_neighbors", least=1) for k in values], np.int64)
    if not len(ks):
        raise ValueError("n_neighbors must hold at least one value")
    return ks


def _columns(distances: Any, train: NDArray[Any]) -> Any:
    kept = distances[:, train]
    if sparse.issparse(kept):
        return sort_graph_by_row_values(kept, warn_when_not_sorted=False)
    return kept
