"""Estimators that choose k. One search for the largest k holds the neighbours of every other."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.neighbors import sort_graph_by_row_values
from sklearn.utils.validation import check_is_fitted

from simkern._engine.votes import Ballots, means, winners
from simkern._parameters import as_integer
from simkern._sklearn import as_n_threads
from simkern.neighbors._base import KNeighborsMixin
from simkern.neighbors._classification import KNeighborsClassifier
from simkern.neighbors._regression import KNeighborsRegressor
from simkern.neighbors._searchers import RecordedSearcher, Searcher

_ONE_TO_FIFTY = tuple(range(1, 51))
_ALL = slice(None)  # as both sides of a split, each sample against the others
_MOST_PREDICTIONS = 1 << 24  # held at a time
# The scores that are computed for every k at once. Any other takes a call for each k and fold.
_BULK_REGRESSION_SCORES = (
    None,
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
)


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
        y = self._training_targets()
        folds = [self._score_fold(y, train, test, stops) for train, test in self._splits(y, groups)]
        scores = np.stack(folds, axis=1)[places]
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

    def _splits(self, y: NDArray[Any], groups: Any) -> Iterator[tuple[Any, Any]]:
        if self.cv is not None:
            splitter = check_cv(self.cv, y, classifier=is_classifier(self))
            yield from splitter.split(self._fit_X, y, groups)
        elif groups is not None:
            raise ValueError("groups needs a cv that splits by group, such as GroupKFold()")
        else:
            yield _ALL, _ALL

    def _fold(self, train: Any, test: Any) -> tuple[Searcher, Any]:
        """A fold's training rows and its queries."""
        if test is _ALL:
            return self._searcher, None
        rows, queries = self._fit_X[train], self._fit_X[test]
        if self.metric == "precomputed":
            rows, queries = (_columns(distances, train) for distances in (rows, queries))
        return self._searcher_of(rows), queries

    def _score_fold(
        self, y: NDArray[Any], train: Any, test: Any, ks: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """The score for each of `ks`, which rise; NaN where there are too few training samples."""
        searcher, X = self._fold(train, test)
        scores = np.full(len(ks), np.nan)
        ks = ks[ks <= searcher.rows.shape[0] - (X is None)]
        if not len(ks):
            return scores
        found = searcher.nearest(X, int(ks[-1]), as_n_threads(self.n_jobs))
        if self._scores_in_bulk() and not callable(self.weights):
            ballots, step = self._weigh(found), 1 + _MOST_PREDICTIONS // max(y[test].size, 1)
            for start in range(0, len(ks), step):
                some = ks[start : start + step]
                scores[start : start + len(some)] = self._bulk_scores(ballots, some, train, test)
            return scores
        names = ("weights", "metric", "p", "metric_params", "n_jobs")
        model = self._plain_class(**{name: getattr(self, name) for name in names})
        model.fit(searcher.rows, y[train])
        model._searcher = RecordedSearcher(searcher, X, found)
        scorer = check_scoring(model, self.scoring)
        for i, k in enumerate(ks.tolist()):
            model.n_neighbors = k
            scores[i] = scorer(model, X, y[test])
        return scores

    def _training_targets(self) -> NDArray[Any]:
        raise NotImplementedError

    def _scores_in_bulk(self) -> bool:
        raise NotImplementedError

    def _bulk_scores(self, ballots: Ballots, ks: NDArray[np.int64], train: Any, test: Any) -> Any:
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

    def _bulk_scores(self, ballots: Ballots, ks: NDArray[np.int64], train: Any, test: Any) -> Any:
        right: Any = True
        for classes, labels in self._outputs:
            best = winners(ballots, labels[train], len(classes), ks, as_n_threads(self.n_jobs))
            right &= best == labels[test]
        return right.mean(axis=1)


class KNeighborsRegressorCV(ChoosingMixin, KNeighborsRegressor):
    """A `KNeighborsRegressor` that chooses k by cross-validation, with one search for each fold.

    It has the parameters and attributes of `KNeighborsClassifierCV`. The default score is R².
    """

    _plain_class = KNeighborsRegressor

    def _training_targets(self) -> NDArray[Any]:
        return self._y.astype(self._mean_dtype, copy=False)

    def _scores_in_bulk(self) -> bool:
        return self.scoring in _BULK_REGRESSION_SCORES

    def _bulk_scores(self, ballots: Ballots, ks: NDArray[np.int64], train: Any, test: Any) -> Any:
        targets = self._y.reshape(len(self._y), -1)
        truth = targets[test]
        errors = means(ballots, targets[train], ks, as_n_threads(self.n_jobs))
        errors -= truth[:, None]
        if self.scoring == "neg_mean_absolute_error":
            return -np.abs(errors, out=errors).mean(axis=(0, 2))
        squared = np.square(errors, out=errors).mean(axis=0)  # for each k and output
        if self.scoring == "neg_mean_squared_error":
            return -squared.mean(axis=1)
        if self.scoring == "neg_root_mean_squared_error":
            return -np.sqrt(squared).mean(axis=1)
        if len(truth) < 2:
            return np.nan
        # As in `r2_score`, a constant target scores 1 if it is met, and otherwise 0.
        variance = truth.var(axis=0)
        unexplained = np.divide(squared, variance, out=np.sign(squared), where=variance > 0)
        return 1 - unexplained.mean(axis=1)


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
