"""Random changes to arrays, aimed at the edges that a check might miss."""

import numpy as np

from tests.forms import DTYPES

EDGES = [0, 1, -1, 2, 255, 2**16, 2**31 - 1, 2**31, 2**32, 2**53, 2**63 - 1, -(2**63)]
FLOAT_EDGES = [np.nan, np.inf, -np.inf, -0.0, 5e-324, 1e-40, 1e38, 1e308, -1e308]


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def damaged(rng, array):
    """A changed copy. Most changes are to one value, since those get past the first checks."""
    change = pick(rng, [_set_to_edge, _nudge, _swap, _flip_bit] * 2 + [_retype, _resize, _reshape])
    with np.errstate(all="ignore"):
        return (change if array.size else _resize)(rng, np.array(array, order="C"))


def _place(rng, array):
    return pick(rng, [0, array.size - 1, *rng.integers(array.size, size=3)])


def _set_to_edge(rng, array):
    edge = pick(rng, FLOAT_EDGES if array.dtype.kind == "f" else [*EDGES, array.size])
    places = slice(None) if rng.random() < 0.1 else _place(rng, array)
    array.flat[places] = np.array(edge).astype(array.dtype)
    return array


def _nudge(rng, array):
    array.flat[_place(rng, array)] += np.array(pick(rng, [-1, 1])).astype(array.dtype)
    return array


def _swap(rng, array):
    places = [_place(rng, array), _place(rng, array)]
    array.flat[places] = array.flat[places[::-1]]
    return array


def _flip_bit(rng, array):
    raw = array.reshape(-1).view(np.uint8)
    raw[_place(rng, raw)] ^= 1 << int(rng.integers(1 if array.dtype == bool else 8))
    return array


def _retype(rng, array):
    return array.astype(pick(rng, DTYPES))


def _resize(rng, array):
    shape = [max(0, n + pick(rng, [-n, -1, 0, 0, 1, n])) for n in array.shape]
    return np.resize(array, shape)


def _reshape(rng, array):
    flat = array.reshape(-1)
    return pick(rng, [flat, flat[:, None], array[None], array.T, flat[:1].reshape(())])
