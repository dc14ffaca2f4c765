"""Checks of answers, on a sample of their rows, against plain float64 arithmetic."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from bench.harness import Job

TOLERANCE = 1e-5  # simkern's for float32, which the peers get for every dtype
# The metrics whose error is judged beside the largest value, not beside the value itself.
_ABSOLUTE = ("negative_dot", "linear", "rbf", "poly", "sigmoid", "laplacian")


def _dense(x: np.ndarray, y: np.ndarray, job: Job) -> np.ndarray:
    if getattr(job, "packed", False):
        x, y = np.unpackbits(x, axis=1).view(bool), np.unpackbits(y, axis=1).view(bool)
        return cdist(x, y, job.metric, w=getattr(job, "w", None))
    x, y, gamma = x.astype(np.float64), y.astype(np.float64), 1 / x.shape[1]
    if getattr(job, "w", None) is not None:
        power = {"p": job.p} if job.p else {}
        return cdist(x, y, job.metric.replace("manhattan", "cityblock"), w=job.w, **power)
    match job.metric:
        case "linear":
            return x @ y.T
        case "negative_dot":
            return -x @ y.T
        case "poly":
            return (gamma * x @ y.T + 1) ** 3
        case "sigmoid":
            return np.tanh(gamma * x @ y.T + 1)
        case "jaccard":
            return cdist(x != 0, y != 0, "jaccard")
        case "cosine" | "correlation":
            return np.nan_to_num(cdist(x, y, job.metric), nan=1)
        case "rbf":
            return np.exp(-gamma * cdist(x, y, "sqeuclidean"))
        case "laplacian":
            return np.exp(-gamma * cdist(x, y, "cityblock"))
        case "minkowski":
            return cdist(x, y, "minkowski", p=job.p)
        case "haversine":
            sines = np.sin((x[:, None] - y) / 2) ** 2
            cosines = np.outer(np.cos(x[:, 0]), np.cos(y[:, 0]))
            return 2 * np.arcsin(np.sqrt(sines[..., 0] + cosines * sines[..., 1]))
    return cdist(x, y, "cityblock" if job.metric == "manhattan" else job.metric)


def _sparse(x: sparse.csr_matrix, y: sparse.csr_matrix, job: Job) -> np.ndarray:
    if job.metric not in ("cosine", "euclidean", "manhattan"):
        return _dense(x.toarray(), y.toarray(), job)
    x, y = (sparse.csr_matrix(rows, dtype=np.float64) for rows in (x, y))
    if job.metric == "cosine":
        norms = np.outer(sparse.linalg.norm(x, axis=1), sparse.linalg.norm(y, axis=1))
        return 1 - (x @ y.T).toarray() / np.where(norms, norms, 1)
    p = {"manhattan": 1, "euclidean": 2}[job.metric]
    repeat = np.zeros(y.shape[0], dtype=int)
    w = np.ones(x.shape[1]) if getattr(job, "w", None) is None else job.w
    return np.stack([abs(y - row[repeat]).power(p) @ w for row in x]) ** (1 / p)


def sample(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of `job.X` by number, and their distances to all of `job.Y`."""
    if not hasattr(job, "sample"):
        rows = np.linspace(0, job.X.shape[0] - 1, getattr(job, "n_checked", 12), dtype=int)
        compute = _sparse if sparse.issparse(job.Y) else _dense
        blocks = (job.Y[start : start + 8192] for start in range(0, job.Y.shape[0], 8192))
        job.sample = rows, np.hstack([compute(job.X[rows], block, job) for block in blocks])
    rows, distances = job.sample
    present = rows < job.X.shape[0]  # A trial has only the first rows.
    return rows[present], distances[present]


def _scale(job: Job, values: np.ndarray) -> np.ndarray:
    """What an error in each of the values is relative to."""
    if job.metric in ("cosine", "correlation"):
        return np.ones_like(values)
    if job.metric in _ABSOLUTE:
        return np.full_like(values, max(abs(sample(job)[1]).max(), 1))
    return np.maximum(abs(values), 1e-300)


def _error(job: Job, found: np.ndarray, true: np.ndarray, tolerance: float) -> str | None:
    worst = np.max(abs(found - true) / _scale(job, true), initial=0)
    if worst <= tolerance:
        return None
    return f"error {worst:.0e}" if worst < 1 else "no digit right in some"


def check_matrix(job: Job, matrix: Any) -> str | None:
    rows, true = sample(job)
    return _error(job, np.asarray(matrix)[rows], true, TOLERANCE)


def check_paired(job: Job, distances: Any) -> str | None:
    rows = np.linspace(0, job.X.shape[0] - 1, 8, dtype=int)
    head = Job(**vars(job) | {"X": job.X[rows], "Y": job.Y[rows], "n_checked": len(rows)})
    return _error(head, np.asarray(distances)[rows], sample(head)[1].diagonal(), TOLERANCE)


def check_neighbors(job: Job, answer: Any) -> str | None:
    """Of (distances, indices); any row that ties with the k-th counts as right.

    A peer gives None for its distances. simkern's must be those of float64.
    """
    distances, indices = answer
    tolerance = TOLERANCE if distances is None else 1e-12
    rows, true = sample(job)
    best = np.sort(np.partition(true, job.k - 1)[:, : job.k])
    limits = best[:, -1] + tolerance * _scale(job, best[:, -1])
    n_right = 0
    for row, row_distances, limit in zip(rows, true, limits, strict=True):
        found = np.unique(indices[row])
        n_right += np.sum(row_distances[found[found >= 0]] <= limit)
        if sparse.issparse(job.X) and job.metric == "cosine" and limit >= 1:
            n_right += job.k - len(indices[row])  # Sparse products omit rows that share nothing.
    if n_right < best.size:
        return f"finds {n_right / best.size:.1%}"
    return None if distances is None else _error(job, distances[rows], best, tolerance)


def check_radius(job: Job, indices: Any) -> str | None:
    """Of each row's neighbours; one within the tolerance of the radius may fall either way."""
    rows, true = sample(job)
    found = np.zeros(true.shape, dtype=bool)
    for position, row in enumerate(rows):
        found[position, indices[row]] = True
    is_clear = abs(true - job.radius) > TOLERANCE * _scale(job, true)
    n_wrong = np.sum(is_clear & (found != (true <= job.radius)))
    return f"{n_wrong} missed or extra" if n_wrong else None
