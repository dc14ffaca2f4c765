import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from simkern.text import _pagerank, pagerank


@pytest.mark.parametrize("damping", [0, 0.5, 0.85, 0.99])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("density", [0.02, 0.08])
def test_agrees_with_networkx(rng, damping, form, density):
    links = rng.normal(size=(80, 80)) * (rng.random((80, 80)) < density)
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
    rounds, follow = [], _pagerank.follow_links
    monkeypatch.setattr(_pagerank, "follow_links", lambda *a: rounds.append(1) or follow(*a))
    np.testing.assert_allclose(pagerank(links, damping=0.9999), expected / expected.sum(), 1e-9)
    assert 0 < len(rounds) < 200


def test_many_links_give_the_same_ranks_on_any_threads(rng):
    places = (10_000 * rng.random((2, 600_000)) ** [[1], [3]]).astype(int)
    links = sparse.csr_array((np.ones(600_000, bool), places), (10_000, 10_000))
    found = pagerank(links, n_threads=3)
    received = links.T @ (0.85 * found / links.sum(axis=1))
    np.testing.assert_allclose(found, received + 0.15 / 10_000, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(found, pagerank(links, n_threads=1))


def test_a_stored_zero_is_no_link():
    links = sparse.csr_array(([0.0], [1], [0, 1, 1]), shape=(2, 2))
    assert pagerank(links).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("link", [0, 1])
def test_one_document(link):
    assert pagerank([[link]]).tolist() == [1]


def test_no_documents():
    assert pagerank(np.empty((0, 0))).shape == (0,)


def test_bad_input():
    with pytest.raises(ValueError, match="links must be square"):
        pagerank(np.ones((2, 3)))
    with pytest.raises(ValueError, match="links"):
        pagerank([[np.nan]])
    with pytest.raises(ValueError, match="damping"):
        pagerank([[1]], damping=1)
