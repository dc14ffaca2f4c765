"""scikit-learn's neighbour estimators on simkern's exact search, and estimators that choose k."""

import simkern._sklearn  # noqa: F401
from simkern.neighbors._classification import KNeighborsClassifier, RadiusNeighborsClassifier
from simkern.neighbors._cross_validation import KNeighborsClassifierCV, KNeighborsRegressorCV
from simkern.neighbors._graphs import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from simkern.neighbors._regression import KNeighborsRegressor, RadiusNeighborsRegressor

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
