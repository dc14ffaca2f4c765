import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from simkern.text import pagerank


@pytest.mark.parametrize("damping", [0, 0.5, 0.85, 0.99])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_agrees_with_networkx(rng, damping, form):
    links = rng.normal(size=(80, 80)) * (rng.random((80, 80)) < 0.04)
    links[:10] = 0  # dangling
    graph = nx.from_numpy_array(links != 0, create_using=nx.DiGraph)
    expected = nx.pagerank(graph, damping, max_iter=10_000, tol=1e-16, weight=None)
    found = pagerank(form(links), damping=damping)
    np.testing.assert_allclose(found, list(expected.values()), rtol=0, atol=1e-12)


@pytest.mark.parametrize("n", [300, 500, 700])
def test_the_highest_damping_stops_at_the_rounding_error(rng, monkeypatch, n):
    links = rng.random((n, n)) < 5 / n
    steps = np.where(links.any(axis=1, keepdims=True), links, True)
    flow = 0.9999 * (steps / steps.sum(axis=1, keepdims=True)).T
    expected = np.linalg.solve(np.eye(n) - flow, np.ones(n))
    rounds, multiply = [], sparse.csc_array.__matmul__
    monkeypatch.setattr(
        sparse.csc_array, "__matmul__", lambda a, b: rounds.append(1) or multiply(a, b)
    )
    np.testing.assert_allclose(pagerank(links, damping=0.9999), expected / expected.sum(), 1e-9)
    assert 0 < len(rounds) < 200


def test_a_stored_zero_is_no_link():
    links = sparse.csr_array(([0.0], [1], [0, 1, 1]), shape=(2, 2))
    assert pagerank(links).tolist() == [0.5, 0.5]


def test_no_documents():
    assert pagerank(np.empty((0, 0))).shape == (0,)


def test_bad_input():
    with pytest.raises(ValueError, match="links must be square"):
        pagerank(np.ones((2, 3)))
    with pytest.raises(ValueError, match="links"):
        pagerank([[np.nan]])
    with pytest.raises(ValueError, match="damping"):
        pagerank([[1]], damping=1)
