"""Every public way to compute, on one set of inputs, for tests of what all must survive."""

import pickle
from functools import cached_property

import numpy as np
from scipy import sparse

import simkern
from simkern import text
from tests.text_oracle import random_texts


class Inputs:
    """`n` rows, sets and texts, each made when it is first used."""

    def __init__(self, n):
        self.n, self.rng = n, np.random.default_rng(0)

    @cached_property
    def rows(self):
        return self.rng.random((self.n, 40), np.float32)

    @cached_property
    def bits(self):
        return simkern.PackedBits(np.packbits(self.rows < 0.3, axis=1))

    @cached_property
    def sparse(self):
        """Square, and with runs of equal rows."""
        columns = np.sort(self.rng.zipf(1.2, (self.n, 8)) % self.n)[np.arange(self.n) // 3]
        arrays = np.ones(columns.size), columns.ravel(), 8 * np.arange(self.n + 1)
        return sparse.csr_array(arrays, shape=(self.n, self.n))

    @cached_property
    def texts(self):
        own, shared = (random_texts(self.rng, n, 12) for n in (self.n, self.n // 4 + 1))
        return [f"{start} ﬁ e\u0301 “{shared[k // 4]}”" for k, start in enumerate(own)]

    @cached_property
    def tokens(self):
        return [line.split() for line in self.texts]


def _index(given, **options):
    index = simkern.Index(given.rows[10:], "cosine", **options)
    index.add(given.rows[:10], **options)
    index.remove(np.arange(0, given.n, 2), **options)
    queries, index = given.rows[:200], pickle.loads(pickle.dumps(index))
    found = index.search(queries, 5, allow=np.arange(0, given.n, 3), **options)
    return *found, *index.search_radius(queries, 0.1, **options)


def _lsh_index(given, **options):
    index = simkern.LSHIndex(0.7)
    index.remove(index.add(given.sparse, **options)[::2], **options)
    return pickle.loads(pickle.dumps(index)).query(given.sparse[:500], **options)


def _text_index(given, **options):
    index = text.TextIndex(given.texts, locations=given.rows[:, :2], **options)
    index.remove([0])
    plain = index.search(given.texts[:100], **options)
    return *plain, *index.search(given.texts[:100], near=(0, 0), **options)


def _estimator(given, n_threads=None):
    from simkern.neighbors import KNeighborsClassifier

    model = KNeighborsClassifier(n_jobs=n_threads).fit(given.rows, np.arange(given.n) % 3)
    return model.predict_proba(given.rows[:300])


def _memes(given, **options):
    times = np.arange(given.n).astype("M8[m]")
    return text.track_memes(given.texts, times, min_mentions=2, **options).mentions


# Each takes `Inputs`, and `n_threads`.
CALLS = {
    "matrix": lambda g, **kw: simkern.pairwise_distances(g.rows[:50], g.rows, **kw),
    "sparse matrix": lambda g, **kw: simkern.pairwise_distances(g.sparse[:50], g.sparse, **kw),
    "pdist": lambda g, **kw: simkern.pdist(g.rows[:700], "manhattan", **kw),
    # The first pair is of equal rows, which only the scorer settles.
    "paired": lambda g, **kw: simkern.paired_distances(
        g.rows, np.vstack([g.rows[:1], g.rows[:0:-1]]), "cosine", **kw
    ),
    "kernel": lambda g, **kw: simkern.pairwise_kernels(g.rows[:50], g.rows, "rbf", **kw),
    "knn": lambda g, **kw: simkern.knn(g.rows[:300], g.rows, k=60, **kw),
    "graph": lambda g, **kw: simkern.knn(np.tile(g.rows[:3000], 4), k=3, **kw),
    "sphere": lambda g, **kw: simkern.knn(g.rows[:, :2], k=2, metric="haversine", **kw),
    "bits": lambda g, **kw: simkern.knn(g.bits[:300], g.bits, k=5, metric="jaccard", **kw),
    "sparse knn": lambda g, **kw: simkern.knn(g.sparse[:300], g.sparse, k=5, metric="cosine", **kw),
    "radius": lambda g, **kw: simkern.radius_neighbors(g.rows[:100], g.rows, radius=2.2, **kw),
    "index": _index,
    "estimator": _estimator,
    "minhash": lambda g, **kw: simkern.minhash(g.tokens, **kw),
    "exact join": lambda g, **kw: simkern.similar_pairs(g.sparse, threshold=0.8, **kw),
    "lsh join": lambda g, **kw: simkern.similar_pairs(g.tokens, threshold=0.9, recall=0.9, **kw),
    "lsh index": _lsh_index,
    "shingles": lambda g, **kw: text.shingles(g.texts, unit="char", **kw).indices,
    "duplicates": lambda g, **kw: text.find_duplicates(g.texts, 0.5, size=2, **kw),
    "match": lambda g, **kw: text.match(g.texts[:100], g.texts, k=3, **kw),
    "text index": _text_index,
    "pagerank": lambda g, **kw: text.pagerank(g.sparse, **kw),
    "reuse": lambda g, **kw: text.find_reuse(g.texts, **kw),
    "memes": _memes,
}


def answer(name, given, **options):
    """What a call returns, as a tuple of arrays."""
    result = CALLS[name](given, **options)
    if hasattr(result, "to_dict"):
        return tuple(result.to_dict().values())
    return tuple(result) if isinstance(result, tuple) else (result,)
