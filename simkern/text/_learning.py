"""Learning the signals' weights from judgments of relevance."""

from collections.abc import Iterable, Mapping, Set

import numpy as np

import simkern._sklearn  # noqa: F401
from simkern._ids import IdsLike, as_ids
from simkern.text._ranker import Queries, Ranker

from sklearn.linear_model import LogisticRegression  # isort: skip

_POOL = 200  # the hits of a query that are compared
_MOST_PAIRS = 1000  # of a query


def learn_weights(
    ranker: Ranker,
    queries: Queries,
    relevant: Iterable[IdsLike],
    start: Mapping[str, float],
    n_threads: int | None,
) -> dict[str, float]:
    """Weights under which a relevant hit tends to outscore the other hits of its query.

    Only hits are compared, not every relevant document: adding those that rank low would make a
    low score look like a sign of relevance. So the first weights choose the hits for the second.
    """
    if isinstance(relevant, Mapping | Set) or not isinstance(relevant, Iterable):
        raise TypeError(
            "relevant must hold the ids for each query, in the order of the queries, "
            f"not be a {type(relevant).__name__}"
        )
    judged = [as_ids(ids, f"relevant[{row}]") for row, ids in enumerate(relevant)]
    if len(judged) != len(queries.text):
        raise ValueError(
            f"relevant must have ids for each of {len(queries.text)} queries, not {len(judged)}"
        )
    for row, ids in enumerate(judged):
        if not (found := ranker.ids.find(ids)[0]).all():
            raise ValueError(f"relevant[{row}] has {ids[~found][0]}, which is not in the index")

    weights, rng = dict(start), np.random.default_rng(0)
    for _ in range(2):
        pools = ranker.search(queries, _POOL, weights, None, n_threads).indices
        differences = []
        for row, (pool, ids) in enumerate(zip(pools, judged, strict=True)):
            hits = pool[pool >= 0]
            values = ranker.signals(queries, np.full(len(hits), row), hits)
            is_good = np.isin(hits, ids)
            pairs = (values[is_good, None] - values[~is_good]).reshape(-1, values.shape[1])
            differences.append(rng.permutation(pairs)[:_MOST_PAIRS])
        if not sum(map(len, differences)):
            raise ValueError(
                f"no query has both a relevant and another document among its best {_POOL} hits"
            )
        gains = np.concatenate(differences)
        spreads = np.sqrt((gains**2).mean(axis=0))
        spreads[spreads == 0] = 1
        model = LogisticRegression(fit_intercept=False).fit(
            np.concatenate([gains, -gains]) / spreads, np.repeat([1, 0], len(gains))
        )
        learnt = model.coef_[0] / spreads
        if not learnt[0]:  # no judgment tells of the text, which should then still break ties
            learnt[0] = 1
        weights |= zip(ranker.given(queries), (learnt / abs(learnt[0])).tolist(), strict=True)
    return weights
