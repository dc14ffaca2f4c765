"""Classification by a vote among the neighbours."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from simkern._engine.votes import Ballots, shares, winners
from simkern._sklearn import as_n_threads
from simkern.neighbors._base import KNeighborsMixin, RadiusMixin, SearchMixin


class VotingMixin(SearchMixin):
    _ballots: Callable[[Any], Ballots]

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most weight among each query's neighbours; of equals, the first.

        With ``X=None``, each training sample is predicted from the others.
        """
        ballots, n_threads, columns = self._ballots(X), as_n_threads(self.n_jobs), []
        for output, (classes, labels) in enumerate(self._outputs):
            best = winners(ballots, labels, len(classes), None, n_threads)[0]
            columns.append(classes[best])
            if best[best.argmin()] < 0:
                columns[-1][best < 0] = self._label_without_votes(output, best < 0)
        return np.stack(columns, axis=1) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the weight among each query's neighbours.

        Returns an array of shape (n_queries, n_classes), or a list with one for each output.
        With ``X=None``, each training sample is predicted from the others.
        """
        ballots, n_threads, tables = self._ballots(X), as_n_threads(self.n_jobs), []
        for output, (classes, labels) in enumerate(self._outputs):
            table, weightless = shares(ballots, labels, len(classes), n_threads)
            if weightless[weightless.argmax()]:
                table[weightless] = classes == self._label_without_votes(output, weightless)
            tables.append(table)
        return tables if self.outputs_2d_ else tables[0]

    def _label_without_votes(self, output: int, queries: NDArray[np.bool_]) -> Any:
        raise ValueError(
            "All neighbors of some sample is getting zero weights, as those of sample "
            f"{queries.argmax()} are; `weights` must give some neighbour a positive weight."
        )

    def _fit_targets(self, X: Any, y: Any, checks: dict[str, Any]) -> Any:
        X, y = self._with_targets(X, y, checks)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        if y.ndim == 2 and not self.outputs_2d_:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected; pass y.ravel().",
                DataConversionWarning,
                stacklevel=5,
            )
        columns = y.reshape(len(y), -1)
        discrete = y.dtype.kind in "biuU"
        if not discrete:
            check_classification_targets(columns)
        self._outputs = [_encoded(column) for column in columns.T]
        classes = [classes for classes, _ in self._outputs]
        if discrete and 2 * len(classes[0]) >= len(y):  # otherwise it is slow, and finds nothing
            check_classification_targets(columns)
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        return X

    @property
    def _y(self) -> NDArray[np.int64]:
        """The labels as scikit-learn's own code expects them."""
        labels = [labels for _, labels in self._outputs]
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]


class KNeighborsClassifier(VotingMixin, KNeighborsMixin, neighbors.KNeighborsClassifier):
    """Classifies by a vote among the k nearest training samples.

    It has the parameters and attributes of `sklearn.neighbors.KNeighborsClassifier`, and takes
    simkern's metric names too. `algorithm` and `leaf_size` have no effect, and ``n_jobs=None``
    uses every thread.
    """


class RadiusNeighborsClassifier(VotingMixin, RadiusMixin, neighbors.RadiusNeighborsClassifier):
    """Classifies by a vote among the training samples within a radius.

    It has the parameters and attributes of `sklearn.neighbors.RadiusNeighborsClassifier`, and
    takes simkern's metric names too. `algorithm` and `leaf_size` have no effect, and
    ``n_jobs=None`` uses every thread.
    """

    def _label_without_votes(self, output: int, queries: NDArray[np.bool_]) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(queries)!r}, or none with "
                "any weight; raise radius, or set outlier_label."
            )
        label = self.outlier_label_[output]
        if label not in self._outputs[output][0]:
            warnings.warn(
                f"Outlier label {label} is not in training classes, so all class probabilities "
                "of outliers are 0.",
                stacklevel=3,
            )
        return label


def _encoded(column: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The classes in order, and each sample's place among them."""
    if column.dtype.kind in "iu" and column.min() >= 0 and column.max() < 4 * len(column):
        numbers = column.astype(np.intp, copy=False)  # counting beats sorting
        present = np.bincount(numbers) > 0
        places = present.cumsum(dtype=np.int64) - 1
        return present.nonzero()[0].astype(column.dtype), places[numbers]
    classes = np.unique(column)
    return classes, classes.searchsorted(column).astype(np.int64, copy=False)
