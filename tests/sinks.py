"""Runs one input through every entry point, and checks each result against the oracle."""

import numpy as np

from simkern import knn, paired_distances, pairwise_distances, pdist, radius_neighbors
from tests.oracle import Oracle, assert_identical

DENSE = ((np.asarray, np.asarray),)


def _this_isa():
    return [None]


def check_matrices(X, Y, options, each_isa=_this_isa, forms=DENSE):
    """Arrays X and Y, in each pair of `forms`, through the distance functions."""
    across, within = Oracle(X, Y, **options), Oracle(X, **options)
    n = min(len(X), len(Y))
    for x_form, y_form in forms:
        x, y, x_head, y_head = x_form(X), y_form(Y), x_form(X[:n]), y_form(Y[:n])
        paired = Oracle(X[:n], Y[:n], **options) if len(X) > n else across
        for _ in each_isa():
            across.check_matrix(pairwise_distances(x, y, **options))
            within.check_matrix(pairwise_distances(x, **options))
            within.check_condensed(pdist(x, **options))
            paired.check_paired(paired_distances(x_head, y_head, **options))


def check_searches(X, Y, options, each_isa=_this_isa, forms=DENSE, k=3):
    """The same for the searches, which must also agree with each other to the last bit."""
    oracle = Oracle(X, Y, **options)
    first = None
    for x_form, y_form in forms:
        x, y = x_form(X), None if Y is None else y_form(Y)
        for _ in each_isa():
            nearest = knn(x, y, k=k, **options)
            if first is None:
                oracle.check_neighbors(nearest, k)
                radius = _boundary_radius(nearest.distances)
            around = radius_neighbors(x, y, radius=radius, **options)
            if first is None:
                oracle.check_radius(around, radius)
                _assert_agree(nearest, around, radius)
                first = nearest, around
            assert_identical((nearest, around), first)


def _boundary_radius(distances):
    """A distance that occurs, so that some rows lie exactly on the boundary."""
    finite = np.sort(distances[np.isfinite(distances)])
    return float(finite[len(finite) // 2]) if len(finite) else 1.0


def _assert_agree(nearest, around, radius):
    """Both searches list the same rows at the same distances, as far as both reach."""
    k = nearest.indices.shape[1]
    inside = nearest.distances <= radius
    assert_identical(inside.sum(axis=1), np.minimum(np.diff(around.offsets), k))
    places = (around.offsets[:-1, None] + np.arange(k))[inside]
    assert_identical(around.indices[places], nearest.indices[inside])
    assert_identical(around.distances[places], nearest.distances[inside])
