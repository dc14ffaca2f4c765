"""Checks a screen's bounds where they are tightest, on every instruction set.

A lower bound is sound if the pair is found within a radius of exactly its distance. An upper bound
is sound if no k gives an answer other than the start of the full ranking, which no bound decides.
"""

import numpy as np

from simkern import knn
from simkern._engine.corpus import Corpus
from simkern._engine.radius import within
from simkern._engine.search import nearest
from simkern._metrics import as_metric
from simkern._neighbor_lists import merge_nearest, merge_within
from simkern._rows import as_row_pair
from tests.oracle import Oracle, assert_identical

OPTIONS = {"n_threads": None, "progress": False}


def check_bounds(X, Y, options, method, each_isa, n_queries=None):
    distances, positions = ranking = knn(X, Y, k=Y.shape[0], **options)
    Oracle(X, Y, **options).check_neighbors(ranking, Y.shape[0])
    x, y = as_row_pair(X, Y, None)
    for _ in each_isa():
        metric = as_metric(options["metric"], options.get("p"), options.get("w"), y.n_columns)
        corpus = Corpus(metric, y, n_queries or len(x))
        corpus.method = method
        for k in (1, 5, 40):
            found = merge_nearest(nearest(corpus, x, k, **OPTIONS), len(x), k)
            assert_identical(found, (distances[:, :k], positions[:, :k]))
        for i, rank in enumerate(np.geomspace(1, len(y), len(x)).astype(int) - 1):
            radius = distances[i, rank]
            found = merge_within(within(corpus, x, radius, **OPTIONS), len(x))
            assert_identical(found.indices, positions[distances <= radius])
