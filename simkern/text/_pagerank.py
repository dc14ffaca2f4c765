"""The prominence of documents that link to each other."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern._engine.links import follow_links
from simkern._engine.sets import Sets
from simkern._parameters import as_number
from simkern._rows import RowsLike, as_rows
from simkern._set_input import batches_of_rows, concatenate

_TOLERANCE = 1e-12  # for the sum of the ranks' errors
_ROUNDING = 1e-14  # a change this small that has stopped shrinking is noise
_MOST_DAMPING = 0.9999  # the number of rounds can grow as 1 / (1 - damping)
_FEW_LINKS = 3  # a document, below which one loop over all links beats a loop for each


def pagerank(
    links: RowsLike, *, damping: float = 0.85, n_threads: int | None = None
) -> NDArray[np.float64]:
    """The share of time that a random reader who follows links spends on each document.

    Parameters
    ----------
    links : square array-like or sparse matrix
        Document i links to j if ``links[i, j] != 0``; the values play no other part. A document
        without links passes its rank to all alike.
    damping : float, default 0.85
        The probability of following a link rather than jumping anywhere, from 0 to 0.9999.
    n_threads : int, optional
        As for `shingles`. The ranks do not depend on it.

    Returns
    -------
    ndarray of float64
        Ranks that sum to 1, for `TextIndex`'s `prominence`.

    Examples
    --------
    >>> pagerank([[0, 1], [0, 0]]).round(3)
    array([0.351, 0.649])
    """
    damping = as_number(damping, "damping", least=0)
    if damping > _MOST_DAMPING:
        raise ValueError(f"damping must be at most {_MOST_DAMPING}, not {damping}")
    rows = as_rows(links, "links", n_threads)
    if (n := len(rows)) != rows.n_columns:
        raise ValueError(f"links must be square, not of shape {(n, rows.n_columns)}")
    if n == 0:
        return np.empty(0)
    flow = _flow(concatenate(list(batches_of_rows(rows, n_threads))), damping, n_threads)

    ranks, change = np.full(n, 1 / n), math.inf
    # Each round shrinks the error, which starts below 2, by the damping at least.
    for _ in range(math.ceil(math.log(_TOLERANCE / 2, damping)) if damping else 0):
        previous, ranks = ranks, flow(ranks)
        ranks += (1 - ranks.sum()) / n
        last_change, change = change, np.abs(ranks - previous).sum()
        if change <= _TOLERANCE * (1 - damping) or last_change <= change <= _ROUNDING:
            break
    return ranks


def _flow(targets: Sets, damping: float, n_threads: int | None) -> Callable[[Any], Any]:
    """The function from ranks to what each document receives along its incoming links."""
    from scipy.sparse import csr_array  # here, since it takes as long to import as all the rest

    n, n_links = len(targets), len(targets.members)
    index = np.int32 if max(n, n_links) < 2**31 else np.int64
    places: Any = targets.members.astype(index), targets.offsets.astype(index)
    shares = damping / np.maximum(targets.sizes, 1)
    if n > 1 and n_links < _FEW_LINKS * n:  # the product would be a scalar for n = 1
        return csr_array((shares.repeat(targets.sizes), *places), shape=(n, n)).T.tocoo().dot
    links = csr_array((np.ones(n_links, bool), *places), shape=(n, n)).tocsc()
    sources = Sets(links.indptr.astype(np.int64), links.indices.view(f"u{links.indices.itemsize}"))
    return lambda ranks: follow_links(sources, shares * ranks, n_threads)
