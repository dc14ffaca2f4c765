"""Exact search in one call."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from simkern._engine.corpus import Corpus
from simkern._engine.graph import nearest_among_themselves
from simkern._engine.radius import within
from simkern._engine.rows import Rows
from simkern._engine.search import nearest
from simkern._engine.tasks import UnmetConditions
from simkern._metrics import as_metric
from simkern._neighbor_lists import Neighbors, RadiusNeighbors, merge_nearest, merge_within
from simkern._parameters import as_integer, as_number
from simkern._row_arrays import private_copy
from simkern._rows import RowsLike, as_row_pair, check_values

_USUAL_K = 10
_MOST_COPIED_BYTES = 256 << 20


def knn(
    X: RowsLike,
    Y: RowsLike | None = None,
    *,
    k: int,
    metric: str = "euclidean",
    p: float | None = None,
    w: ArrayLike | None = None,
    include_self: bool = False,
    n_threads: int | None = None,
    progress: bool = False,
) -> Neighbors:
    """The k rows of Y nearest to each row of X, as a float64 brute-force search finds them.

    Parameters
    ----------
    X, Y : 2-D array-like, sparse matrix or PackedBits
        The queries, and the rows to search. With ``Y=None`` X is searched, and a row is not its
        own neighbour, though its duplicates are.
    k : int
        The number of neighbours of each query.
    metric, p, w, n_threads, progress
        As for `pairwise_distances`.
    include_self : bool
        With ``Y=None``, make each row its own first neighbour.

    Returns
    -------
    Neighbors
        ``distances`` (float64) and ``indices`` (int64), each (len(X), k), ordered by distance and
        then by position in Y. Missing neighbours are index -1 at distance inf.

    Examples
    --------
    >>> knn([[0.0]], [[3.0], [-1.0], [2.0]], k=2)
    Neighbors(distances=array([[1., 2.]]), indices=array([[1, 2]]))
    """
    k = as_integer(k, "k", least=1)
    x, corpus = _queries_and_corpus(X, Y, metric, p, w, include_self, k, n_threads)
    if Y is None and (
        graph := nearest_among_themselves(
            corpus, k, include_self=include_self, n_threads=n_threads, progress=progress
        )
    ):
        return Neighbors(*graph)
    parts = _search(nearest, corpus, x, k, Y is None, include_self, n_threads, progress)
    return merge_nearest(parts, len(x), k, n_threads)


def radius_neighbors(
    X: RowsLike,
    Y: RowsLike | None = None,
    *,
    radius: float,
    metric: str = "euclidean",
    p: float | None = None,
    w: ArrayLike | None = None,
    include_self: bool = False,
    n_threads: int | None = None,
    progress: bool = False,
) -> RadiusNeighbors:
    """The rows of Y at a distance of at most `radius` from each row of X.

    The other parameters, and the order of each row's neighbours, are those of `knn`.

    Returns
    -------
    RadiusNeighbors
        ``distances``, ``indices`` and ``offsets``; row i is ``[offsets[i]:offsets[i + 1]]``.
    """
    radius = as_radius(radius, metric)
    x, corpus = _queries_and_corpus(X, Y, metric, p, w, include_self, _USUAL_K, n_threads)
    parts = _search(within, corpus, x, radius, Y is None, include_self, n_threads, progress)
    return merge_within(parts, len(x), n_threads)


def as_radius(radius: float, metric: str) -> float:
    least = float("-inf") if metric == "negative_dot" else 0
    return as_number(radius, "radius", least=least, allow_infinite=True)


def _queries_and_corpus(
    X: RowsLike,
    Y: RowsLike | None,
    metric: str,
    p: float | None,
    w: ArrayLike | None,
    include_self: bool,
    k: int,
    n_threads: int | None,
) -> tuple[Rows, Corpus]:
    if include_self and Y is not None:
        raise ValueError("include_self applies only with Y=None")
    # Checking Y beforehand would take as long as a search for one query.
    x, y = as_row_pair(X, Y, n_threads, presume_y=True)
    if len(x) == 0:
        check_values(y, "Y", n_threads)
    if 1 << 20 < y.values.nbytes <= _MOST_COPIED_BYTES and _repays_a_copy(y, len(x), k):
        copy = private_copy(y, n_threads)
        x, y = copy if x is y else x, copy
    return x, Corpus(as_metric(metric, p, w, x.n_columns), y, len(x))


def _search(
    search: Callable[..., list[Any]],
    corpus: Corpus,
    x: Rows,
    reach: float,
    self_search: bool,
    include_self: bool,
    n_threads: int | None,
    progress: bool,
) -> list[Any]:
    """`reach` is the k or the radius."""
    while True:
        try:
            return search(
                corpus,
                x,
                reach,
                self_search=self_search,
                include_self=include_self,
                n_threads=n_threads,
                progress=progress,
            )
        except UnmetConditions:
            pass
        check_values(corpus.rows, "Y", n_threads)


def _repays_a_copy(y: Rows, n_queries: int, k: int) -> bool:
    """In Fortran order, scoring a row reads a cache line for each value. That matters if most rows
    are scored, and if there are too few of them for the screen to take longer still."""
    return (
        not y.is_sparse
        and abs(y.values.strides[0]) < abs(y.values.strides[1])
        and len(y) < k * min(8 * n_queries, 400 * y.n_columns**0.5)
    )
