"""All the pairs of sets that are at least so similar."""

from contextlib import suppress

from simkern._engine.pair_order import order_pairs
from simkern._engine.set_probe import METRICS
from simkern._engine.sets import Sets
from simkern._engine.tasks import UnmetConditions
from simkern._joins import Join, bandings_worth_trying, find_pairs
from simkern._parameters import as_seed, as_share
from simkern._set_input import SetsLike, as_sorted_sets
from simkern._table import Pairs


def similar_pairs(
    X: SetsLike,
    Y: SetsLike | None = None,
    *,
    threshold: float,
    metric: str = "jaccard",
    recall: float = 1.0,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool = False,
) -> Pairs:
    """Find the pairs of sets whose similarity is at least `threshold`.

    Similarities are exact, and no pair below the threshold is ever returned. Empty sets match
    nothing.

    Parameters
    ----------
    X : array, sparse matrix, PackedBits, or iterable of collections of str, bytes or int
        The sets, as for `minhash`. A row of a matrix stands for its non-zero columns: its
        values play no other part, under any metric. For the cosine of weighted rows, such as
        TF-IDF vectors or embeddings, use `radius_neighbors`.
    Y : the same, optional
        The sets to pair them with. By default, X is joined with itself.
    threshold : float
        Above 0 and at most 1.
    metric : {"jaccard", "cosine", "containment"}, default "jaccard"
        The number of members that x and y share, divided by the size of their union
        (``"jaccard"``, or ``"tanimoto"``), by ``sqrt(len(x) * len(y))`` (``"cosine"``), or by
        ``len(x)`` (``"containment"``).
    recall : float, default 1.0
        With 1, every pair is found. A lower value permits LSH, which runs if it promises to be
        faster: each pair, one exactly at the threshold too, is then found with at least this
        probability over `seed`.
    seed : int, default 0
        Chooses the hash functions of LSH.
    n_threads : int, optional
        By default the OpenMP setting, capped by the cores that the process may use.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    table
        Columns ``left`` (a row of X), ``right`` (a row of Y) and ``similarity``, sorted by left
        and then right. With ``Y=None`` each pair comes once, with ``left < right``, except under
        containment, where (i, j) and (j, i) are different pairs.

    Examples
    --------
    >>> similar_pairs([{1, 2, 3, 4}, {7, 8}, {1, 2, 3, 4, 5}], threshold=0.8)
    Pairs: 1 row
    left  right  similarity
       0      2         0.8
    """
    threshold, recall = as_share(threshold, "threshold"), as_share(recall, "recall")
    seed = as_seed(seed)
    names = [*METRICS, "tanimoto"]
    if not isinstance(metric, str) or metric not in names:
        raise ValueError(f"metric must be one of {', '.join(names)}, not {metric!r}")
    metric = "jaccard" if metric == "tanimoto" else metric
    options = bandings_worth_trying(metric, threshold, recall)

    def join(x: Sets, y: Sets) -> Pairs:
        if None not in (x.n_columns, y.n_columns) and x.n_columns != y.n_columns:
            raise ValueError(f"X has {x.n_columns} columns, but Y has {y.n_columns}")
        both = Join(None if Y is None else x, y, metric, threshold, n_threads)
        return Pairs(*order_pairs(find_pairs(both, options, seed, progress), n_threads))

    # LSH checks a CSR matrix as it hashes it, which saves waiting for memory twice.
    x = y = as_sorted_sets(X, "X", n_threads, presume=bool(options))
    if Y is not None and Y is not X:
        y = as_sorted_sets(Y, "Y", n_threads, presume=bool(options))
    with suppress(UnmetConditions):
        return join(x, y)
    checked = as_sorted_sets(X, "X", n_threads) if x.is_unread else x
    if y is x:
        return join(checked, checked)
    return join(checked, as_sorted_sets(Y, "Y", n_threads) if y.is_unread else y)
