"""Sets in plain Python: MinHash as docs/sets.md specifies it, and joins by brute force."""

import math
from itertools import chain

import numpy as np
from scipy import sparse

MASK = 2**64 - 1


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def splitmix(state, index):
    return mix(state + index * 0x9E3779B97F4A7C15 & MASK)


def member(token):
    if isinstance(token, str):
        token = token.encode("utf-8", "surrogatepass")
    if not isinstance(token, bytes):
        return int(token) & MASK
    state = splitmix(0, len(token) + 1)
    for start in range(0, len(token), 8):
        state = mix(state ^ int.from_bytes(token[start : start + 8], "little"))
    return state


def signature(tokens, n_hashes=128, seed=0):
    """Every offer of every member, with none skipped."""
    multipliers = np.array([splitmix(seed, j + 2) >> 32 | 1 for j in range(n_hashes)], np.uint64)
    least = np.full(n_hashes, 2**32 - 1, np.uint64)
    for token in tokens:
        high, low = divmod(splitmix(splitmix(seed, 1), member(token)), 2**32)
        offers = 2**31 + multipliers * (high | 1) % 2**32 // 2
        offers[low * n_hashes >> 32] = high // 2
        least = np.minimum(least, offers)
    return least


SIMILARITIES = {
    "jaccard": lambda shared, a, b: shared / (a + b - shared),
    "cosine": lambda shared, a, b: shared / math.sqrt(a * b),
    "containment": lambda shared, a, b: shared / a,
}


def pairs(X, Y=None, *, threshold, metric="jaccard"):
    """(left, right, similarity) for lists of Python sets."""
    return [
        (i, j, similarity)
        for i, x in enumerate(X)
        for j, y in enumerate(X if Y is None else Y)
        if Y is not None or i < j or (i > j and metric == "containment")
        if (shared := len(x & y))
        if (similarity := SIMILARITIES[metric](shared, len(x), len(y))) >= threshold
    ]


def triples(table):
    return list(zip(*(column.tolist() for column in table.to_dict().values()), strict=True))


def as_csr(rows, n_columns=2**63 - 1):
    """A boolean matrix whose rows have these columns, in the order given."""
    if isinstance(rows, np.ndarray):
        columns, sizes = rows.ravel(), np.full(len(rows), rows.shape[1])
    else:
        columns, sizes = np.fromiter(chain(*rows), np.int64), list(map(len, rows))
    offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
    if n_columns < 2**31:
        columns, offsets = columns.astype(np.int32), offsets.astype(np.int32)
    return sparse.csr_array((np.ones(len(columns), bool), columns, offsets), (len(rows), n_columns))


def families(rng, n_sets, n_columns):
    """Sets of many sizes, each an earlier one with some edits: every similarity occurs."""

    def draw(n):
        return set((n_columns ** rng.random(n) - 1).astype(int).tolist())

    sets = [set(), set()]
    while len(sets) < n_sets:
        parent = sets[rng.integers(len(sets))] if rng.random() < 0.8 else draw(rng.integers(60))
        change = rng.choice([0, 0.03, 0.1, 0.4])
        kept = {member for member in sorted(parent) if rng.random() >= change}
        sets.append(kept | draw(rng.poisson(change * (len(parent) + 5))))
    return [sets[i] for i in rng.permutation(n_sets)]


def pairs_at(jaccard, size, n_pairs):
    """Ranges 2i and 2i + 1: one of `size` integers, and the share `jaccard` of it."""
    lengths = (size, round(jaccard * size))
    return [range(i * size, i * size + n) for i in range(n_pairs) for n in lengths]
