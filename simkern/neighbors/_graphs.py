"""Neighbours and their graphs, without targets."""

from typing import Any

from sklearn import neighbors
from sklearn.utils._param_validation import StrOptions, validate_parameter_constraints

from simkern.neighbors._base import KNeighborsMixin, RadiusMixin

_GRAPH_CONSTRAINTS = {
    "mode": [StrOptions({"connectivity", "distance"})],
    "include_self": ["boolean", StrOptions({"auto"})],
}


class NearestNeighbors(KNeighborsMixin, RadiusMixin, neighbors.NearestNeighbors):
    """Finds the k nearest training samples, or those within a radius.

    It has the parameters and attributes of `sklearn.neighbors.NearestNeighbors`, and takes
    simkern's metric names too. `algorithm` and `leaf_size` have no effect, and ``n_jobs=None``
    uses every thread.
    """


class KNeighborsTransformer(KNeighborsMixin, neighbors.KNeighborsTransformer):
    """Turns samples into a sparse graph of their k nearest training samples.

    It has the parameters and attributes of `sklearn.neighbors.KNeighborsTransformer`; see
    `NearestNeighbors` for what differs. With ``mode="distance"`` a row has ``n_neighbors + 1``
    entries, since a training sample is its own neighbour.
    """


class RadiusNeighborsTransformer(RadiusMixin, neighbors.RadiusNeighborsTransformer):
    """Turns samples into a sparse graph of the training samples within a radius.

    It has the parameters and attributes of `sklearn.neighbors.RadiusNeighborsTransformer`; see
    `NearestNeighbors` for what differs.
    """


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph of each sample's k nearest, as `sklearn.neighbors.kneighbors_graph` gives it.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
    n_neighbors : int
    mode : {"connectivity", "distance"}
        Whether the graph holds ones or distances.
    metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    include_self : bool or "auto"
        Whether a sample may be its own neighbour; "auto" is True for ``mode="connectivity"``.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        Each row is ordered by distance, and keeps its zeros.
    """
    settings = {"metric": metric, "p": p, "metric_params": metric_params}
    with_self = _includes_self(include_self, mode, "kneighbors_graph")
    model = _fitted(X, settings, n_neighbors=n_neighbors, n_jobs=n_jobs)
    return model.kneighbors_graph(model._fit_X if with_self else None, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph of the samples at most `radius` apart.

    The other parameters and the result are those of `kneighbors_graph`.
    """
    settings = {"metric": metric, "p": p, "metric_params": metric_params}
    with_self = _includes_self(include_self, mode, "radius_neighbors_graph")
    model = _fitted(X, settings, radius=radius, n_jobs=n_jobs)
    return model.radius_neighbors_graph(model._fit_X if with_self else None, radius, mode)


def _fitted(X: Any, settings: dict[str, Any], **parameters: Any) -> Any:
    if not hasattr(X, "get_params"):
        return NearestNeighbors(**settings, **parameters).fit(X)
    for name, value in settings.items():
        if value != getattr(X, name):
            raise ValueError(f"Got {value} for {name}, while the estimator has {getattr(X, name)}")
    return X


def _includes_self(include_self: bool | str, mode: str, caller: str) -> bool:
    given = {"mode": mode, "include_self": include_self}
    validate_parameter_constraints(_GRAPH_CONSTRAINTS, given, caller)
    return mode == "connectivity" if include_self == "auto" else bool(include_self)
