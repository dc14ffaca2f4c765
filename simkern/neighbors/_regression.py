"""Regression by the mean of the neighbours' targets."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors

from simkern._engine.votes import Ballots, means
from simkern._sklearn import as_n_threads
from simkern.neighbors._base import KNeighborsMixin, RadiusMixin, SearchMixin


class AveragingMixin(SearchMixin):
    _ballots: Callable[[Any], Ballots]

    def predict(self, X: Any) -> NDArray[Any]:
        """The weighted mean of the targets of each query's neighbours.

        With ``X=None``, each training sample is predicted from the others.
        """
        ballots, y = self._ballots(X), self._y
        found = means(ballots, y.reshape(len(y), -1), None, as_n_threads(self.n_jobs))
        predicted = found.reshape(len(found), *y.shape[1:])
        is_uniform = self.weights is None or self.weights == "uniform"
        return predicted.astype(self._mean_dtype, copy=False) if is_uniform else predicted

    def _fit_targets(self, X: Any, y: Any, checks: dict[str, Any]) -> Any:
        X, y = self._with_targets(X, y, checks)
        self._mean_dtype = y.dtype if y.dtype.kind == "f" else np.dtype(np.float64)
        self._y = np.array(y, np.float64, order="C")
        return X


class KNeighborsRegressor(AveragingMixin, KNeighborsMixin, neighbors.KNeighborsRegressor):
    """Predicts the mean target of the k nearest training samples.

    It has the parameters and attributes of `sklearn.neighbors.KNeighborsRegressor`, and takes
    simkern's metric names too. `algorithm` and `leaf_size` have no effect, and ``n_jobs=None``
    uses every thread.
    """


class RadiusNeighborsRegressor(AveragingMixin, RadiusMixin, neighbors.RadiusNeighborsRegressor):
    """Predicts the mean target of the training samples within a radius.

    It has the parameters and attributes of `sklearn.neighbors.RadiusNeighborsRegressor`, and
    takes simkern's metric names too. `algorithm` and `leaf_size` have no effect, and
    ``n_jobs=None`` uses every thread.
    """

    def predict(self, X: Any) -> NDArray[Any]:
        """The weighted mean of the targets of each query's neighbours; NaN if it has none.

        With ``X=None``, each training sample is predicted from the others.
        """
        predicted = super().predict(X)
        if np.isnan(predicted).any():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.",
                stacklevel=2,
            )
        return predicted
