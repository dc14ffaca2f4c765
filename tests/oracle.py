"""Brute force in plain float64, and the accuracy that simkern promises against it.

``Oracle(X, Y, metric)`` holds every distance and checks a result of any kind against them. Its
own errors are a few units in the last place, a thousandth of the tolerance: it subtracts before it
squares, scales before it sums, and uses fractions for integers that float64 cannot hold.
"""

from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from simkern import PackedBits

TOLERANCE = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-12}
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "tanimoto": "jaccard"}
POWERS = {"euclidean": 2, "sqeuclidean": 2, "manhattan": 1, "chebyshev": np.inf}


def dense(rows):
    """Rows of any form as a NumPy array."""
    if isinstance(rows, PackedBits):
        return np.unpackbits(rows.array, axis=1, count=rows.n_bits).astype(bool)
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def result_dtype(X, Y=None):
    dtypes = [dense(rows).dtype for rows in (X, Y) if rows is not None]
    return np.dtype("f4" if all(d.kind == "f" and d.itemsize < 8 for d in dtypes) else "f8")


def assert_identical(actual, expected):
    """Arrays, or tuples of arrays, with the same dtypes, shapes and values."""
    if isinstance(expected, tuple):
        for a, e in zip(actual, expected, strict=True):
            assert_identical(a, e)
    else:
        assert_array_equal(actual, expected, strict=True)


def assert_within(actual, expected, error):
    """Each value is within its own error, or infinite if its dtype cannot hold it."""
    assert actual.shape == expected.shape
    limits = np.finfo(actual.dtype)
    error = error + np.where(expected == 0, 0, float(limits.smallest_subnormal))
    with np.errstate(invalid="ignore", over="ignore"):
        close = np.isfinite(expected) & (np.abs(actual - expected) <= error)
        overflows = np.abs(expected) + error > float(limits.max)
        wrong = ~(close | (overflows & (actual == np.copysign(np.inf, expected))))
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} values are wrong; at {at}, {actual[at]!r} "
            f"is not within {error[at]:.3g} of {expected[at]!r}"
        )


class Oracle:
    """The distances from the rows of X to those of Y, as `distances`."""

    def __init__(self, X, Y=None, metric="euclidean", *, p=None, w=None):
        self.is_self = Y is None
        self.dtype = result_dtype(X, Y)
        self.metric = ALIASES.get(metric, metric)
        self.p = POWERS.get(self.metric, 2 if p is None else p)
        self.w = None if w is None else np.asarray(w, np.float64)
        self.X, self.Y = _as_numbers(dense(X), dense(X if Y is None else Y))
        with np.errstate(all="ignore"):
            # The error allowed is the tolerance times the scale.
            self.distances, self.scale = self._compute()
        if self.metric in ("cosine", "correlation"):
            x_labels, y_labels = self._labels
            zero = (x_labels[:, None] == y_labels) & (self.distances < 0.5)
            if self.is_self:
                np.fill_diagonal(zero, True)
            self.distances[zero] = self.scale[zero] = 0

    def check_matrix(self, actual, dtype=None):
        self._check_values(actual, np.s_[:], dtype)
        if self.is_self:
            assert_array_equal(actual, actual.T)

    def check_condensed(self, actual, dtype=None):
        self._check_values(actual, np.triu_indices(len(self.X), 1), dtype)

    def check_paired(self, actual, dtype=None):
        self._check_values(actual, np.diag_indices(len(self.X)), dtype)

    def check_neighbors(self, result, k, *, include_self=False, allowed=True):
        """`result.indices` are positions in Y; `allowed` is a mask that broadcasts to all pairs."""
        distances, indices = result
        assert distances.shape == indices.shape == (len(self.X), k)
        allowed = self._allowed(allowed, include_self)
        counts = np.minimum(allowed.sum(axis=1), k)
        found = np.arange(k) < counts[:, None]
        assert (indices[~found] == -1).all()
        assert (distances[~found] == np.inf).all()
        offsets = np.concatenate([[0], counts.cumsum()])
        self._check_lists(distances[found], indices[found], offsets, allowed, include_self, None)

    def check_radius(self, result, radius, *, include_self=False, allowed=True):
        distances, indices, offsets = result
        assert offsets.dtype == np.int64
        assert offsets.shape == (len(self.X) + 1,)
        assert offsets[0] == 0
        assert distances.shape == indices.shape == (offsets[-1],)
        assert (distances <= radius).all()
        allowed = self._allowed(allowed, include_self)
        self._check_lists(distances, indices, offsets, allowed, include_self, radius)

    @cached_property
    def is_exact(self):
        """Whether float64 gives the same distances, and so ties, in any order of summation."""
        if self.w is not None or self.X.dtype == object:
            return False
        if self.metric in ("cosine", "correlation", "haversine"):
            return False
        if self.metric in ("hamming", "jaccard") or self.p in (0, np.inf):
            return True
        whole = all((a == a.round()).all() and (np.abs(a) <= 2**16).all() for a in (self.X, self.Y))
        return whole and self.p in (1, 2)

    def _compute(self):
        X, Y = self.X, self.Y
        if self.metric in ("cosine", "correlation"):
            x, y = (_unit(_centred(a) if self.metric == "correlation" else a) for a in (X, Y))
            return np.clip(1 - x @ y.T, 0, 2), np.ones((len(X), len(Y)))
        if self.metric == "negative_dot":
            (x, x_exponents), (y, y_exponents) = _scaled(X), _scaled(Y)
            norms = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(y, axis=1))
            exponents = x_exponents + y_exponents.T
            return -np.ldexp(x @ y.T, exponents), np.ldexp(norms, exponents)
        if self.metric == "jaccard":
            x, y = (X != 0).astype(float), (Y != 0).astype(float)
            common = x @ y.T
            union = x.sum(axis=1)[:, None] + y.sum(axis=1) - common
            distances = np.where(union > 0, 1 - common / union, 0)
            return distances, (distances > 0).astype(float)
        if self.metric == "haversine":
            return _haversine(X, Y)
        distances = self._sum_over_columns()
        return distances, distances / self.p if 0 < self.p < 1 else distances

    def _sum_over_columns(self):
        X, Y, p = self.X, self.Y, self.p
        squared = self.metric == "sqeuclidean"
        if self.w is None and _suits_scipy(X) and _suits_scipy(Y):
            name = {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}.get(p)
            if name:
                return cdist(X, Y, self.metric if squared or self.metric == "hamming" else name)
        w = np.ones(X.shape[1]) if self.w is None else self.w
        X, Y, w = X[:, w > 0], np.ascontiguousarray(Y[:, w > 0]), w[w > 0]
        distances = np.empty((len(X), len(Y)))
        for row, x in zip(distances, X, strict=True):
            if self.metric == "hamming" or p == 0:
                row[:] = (w * (x != Y)).sum(axis=1) / (w.sum() if self.metric == "hamming" else 1)
                continue
            gaps = np.abs(x - Y).astype(float)
            largest = gaps.max(axis=1, initial=0)
            if p == np.inf:
                row[:] = largest
                continue
            # A power of two scales without rounding, but would let a high power vanish.
            unit = np.ldexp(0.5, np.frexp(largest)[1]) if p <= 2 else largest + (largest == 0)
            total = (w * (gaps / unit[:, None]) ** p).sum(axis=1)
            row[:] = total * unit * unit if squared else total ** (1 / p) * unit
            row[largest == np.inf] = np.inf
        return distances

    @cached_property
    def _labels(self):
        """A number for each row of X and of Y, shared by equal rows."""
        seen, key = {}, tuple if self.X.dtype == object else np.ndarray.tobytes
        # Adding zero turns -0.0 into 0.0.
        return [
            np.array([seen.setdefault(key(row), len(seen)) for row in rows + 0], int)
            for rows in (self.X, self.Y)
        ]

    def _check_values(self, actual, pairs, dtype):
        assert actual.dtype == (self.dtype if dtype is None else dtype)
        assert_within(actual, self.distances[pairs], TOLERANCE[actual.dtype] * self.scale[pairs])
        if self.metric != "negative_dot":
            assert (actual >= 0).all()
        if self.metric in ("cosine", "correlation"):
            assert (actual <= 2).all()

    def _allowed(self, allowed, include_self):
        allowed = np.broadcast_to(allowed, self.distances.shape).copy()
        if self.is_self:
            np.fill_diagonal(allowed, include_self)
        return allowed

    def _check_lists(self, distances, indices, offsets, allowed, include_self, radius):
        assert indices.dtype == np.int64
        assert ((indices >= 0) & (indices < len(self.Y))).all()
        queries = np.repeat(np.arange(len(self.X)), np.diff(offsets))
        self._check_values(distances, (queries, indices), np.float64)
        if self.is_exact:
            assert_array_equal(distances, self.distances[queries, indices])
        tolerance = 0 if self.is_exact else TOLERANCE[distances.dtype]
        labels, positions = self._labels[1], np.arange(len(self.Y))

        for query, left_out in enumerate(allowed):
            span = slice(offsets[query], offsets[query + 1])
            found, at = indices[span], distances[span]
            assert left_out[found].all(), f"query {query} has a row that is not allowed"
            assert len(set(found.tolist())) == len(found), f"query {query} has a row twice"
            left_out[found] = False
            if include_self and self.is_self:
                assert found[:1].tolist() == [query]
                found, at = found[1:], at[1:]
            in_order = (np.lexsort((found, at)) == np.arange(len(found))).all()
            assert in_order, f"query {query} is not ordered by distance, then position"

            # No row that is left out may be closer for certain, nor tie and come earlier.
            error = tolerance * self.scale[query] if tolerance else np.zeros(len(self.Y))
            with np.errstate(invalid="ignore"):  # a dot product and its error may both overflow
                at_most = self.distances[query] + error
            if radius is not None:
                missed = at_most <= radius
            elif len(found):
                ties = (at_most == at[-1]) & (error == 0) | (labels == labels[found[-1]])
                missed = (at_most < at[-1]) | ties & (positions < found[-1])
            else:
                continue
            missed = np.flatnonzero(missed & left_out)
            assert not len(missed), f"query {query} misses rows {missed[:10]}"


def _as_numbers(*arrays):
    """The arrays as float64 if that loses nothing, else as fractions."""
    if any(a.dtype.kind in "iu" and (np.abs(a.astype(float)) >= 2**53).any() for a in arrays):
        return [np.frompyfunc(Fraction, 1, 1)(a.astype(object)) for a in arrays]
    return [np.ascontiguousarray(a, np.float64) for a in arrays]


def _suits_scipy(rows):
    """SciPy is much faster, and as accurate while sums are short and squares stay in range."""
    if rows.dtype == object or not 0 < rows.shape[1] <= 300:
        return False
    magnitudes = np.abs(rows[rows != 0])
    return bool(((magnitudes > 1e-100) & (magnitudes < 1e100)).all())


def _scaled(rows):
    """Each row over a power of two near its largest value, and the exponents."""
    rows = rows.astype(float)
    exponents = np.frexp(np.abs(rows).max(axis=1, initial=0, keepdims=True))[1]
    return np.ldexp(rows, -exponents), exponents


def _unit(rows):
    rows = _scaled(rows)[0]
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / (norms + (norms == 0))


def _centred(rows):
    rows = rows if rows.dtype == object else _scaled(rows)[0]
    # Taking off one value first makes a constant row exactly zero, and any offset harmless.
    rows = (rows - rows[:, :1]).astype(float)
    return rows - rows.sum(axis=1, keepdims=True) / rows.shape[1]


def _haversine(X, Y):
    sines = np.sin((X[:, None] - Y) / 2) ** 2
    h = np.clip(sines[..., 0] + np.outer(np.cos(X[:, 0]), np.cos(Y[:, 0])) * sines[..., 1], 0, 1)
    distances = 2 * np.arcsin(np.sqrt(h))
    # The formula itself loses digits near the antipode, at the poles and across the date line.
    rounding = 1e-15 * (1 + 1 / np.sqrt(np.maximum(1 - h, 2.0**-53)))
    return distances, np.where(h > 0, distances + rounding / TOLERANCE[distances.dtype], 0)
