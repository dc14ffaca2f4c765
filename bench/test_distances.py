"""Matrices of distances and kernels."""

from functools import partial

import numpy as np
from scipy.spatial.distance import squareform

from bench import data, limits
from bench.harness import OURS, THREADS, Contestant, job_of, races
from bench.inputs import (
    FASHION,
    GLOVE,
    MOLECULES,
    REUTERS,
    Source,
    gaussian,
    random_bits,
    squares,
    table,
    unit,
)
from bench.reference import check_matrix

F32, F64 = "float32", "float64"
KERNELS = ("linear", "rbf", "poly", "sigmoid", "laplacian")
PRODUCTS = ("euclidean", "sqeuclidean", "cosine", "correlation", "negative_dot", *KERNELS[:-1])
ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "hamming": 0, "minkowski": None}
CATEGORIES = Source("categories 100", lambda n: data.gaussian(n, 100).round())
INKED = Source("Fashion-MNIST > 127", lambda n: data.fashion_mnist()[:n] > 127)

CASES = [
    *table(
        "Euclidean matrix", 1, None,
        ("euclidean", gaussian(3), F32, 4000, 5000),
        ("euclidean", gaussian(3), F64, 3000, 4000),
        ("euclidean", gaussian(17), F32, 3001, 4999),
        ("euclidean", GLOVE, F32, 3000, 5000),
        ("euclidean", GLOVE, F64, 3000, 4000),
        ("euclidean", gaussian(128), F32, 100, 100),
        ("euclidean", gaussian(128), F32, 3000, 4000),
        ("euclidean", gaussian(257), F64, 1537, 2003),
        ("euclidean", FASHION, F32, 2000, 3000),
        ("euclidean", FASHION, F64, 1500, 2000),
        ("euclidean", gaussian(1536), F32, 1500, 2000),
        ("euclidean", gaussian(1536), F64, 1000, 1500),
    ),
    *table(
        "Cosine matrix", 1, None,
        ("cosine", gaussian(3), F32, 4000, 5000),
        ("cosine", GLOVE, F32, 3000, 5000),
        ("cosine", gaussian(129), F64, 2001, 2999),
        ("cosine", gaussian(385), F32, 2001, 2999),
        ("cosine", FASHION, F32, 2000, 3000),
        ("cosine", FASHION, F64, 1500, 2000),
        ("cosine", gaussian(1536), F32, 1500, 2000),
    ),
    *table(
        "Kernel matrix", 1, None,
        ("linear", GLOVE, F32, 3000, 5000),
        ("linear", FASHION, F32, 2000, 3000),
        ("linear", gaussian(1536), F64, 1000, 1500),
        ("rbf", GLOVE, F32, 3000, 5000),
        ("rbf", gaussian(257), F64, 1537, 2003),
        ("poly", gaussian(128), F32, 2000, 3000),
        ("laplacian", GLOVE, F64, 2000, 3000),
    ),
    *table(
        "Manhattan matrix", 3, 5,
        ("manhattan", gaussian(3), F32, 3000, 4000),
        ("manhattan", GLOVE, F32, 2000, 4000),
        ("manhattan", gaussian(129), F64, 1001, 1999),
        ("manhattan", FASHION, F32, 1000, 2000),
        ("manhattan", FASHION, F64, 500, 1000),
        ("manhattan", gaussian(1536), F32, 700, 1500),
    ),
    *table(
        "Chebyshev and Hamming matrix", 6, 20,
        ("chebyshev", gaussian(3), F32, 3000, 4000),
        ("chebyshev", GLOVE, F32, 2000, 3000),
        ("chebyshev", gaussian(129), F64, 1001, 1999),
        ("chebyshev", FASHION, F32, 700, 1000),
        ("hamming", CATEGORIES, F32, 1500, 2000),
        ("hamming", CATEGORIES, F64, 1500, 2000),
        ("hamming", FASHION, "uint8", 700, 1000),
    ),
    *table(
        "Minkowski matrix, whole p", 10, 50,
        ("minkowski", GLOVE, F32, 700, 1000, {"p": 3}),
        ("minkowski", gaussian(129), F64, 401, 599, {"p": 4}),
        ("minkowski", FASHION, F32, 200, 300, {"p": 5}),
    ),
    *table(
        "Minkowski matrix, fractional p", 4, 10,
        ("minkowski", GLOVE, F32, 700, 1000, {"p": 1.5}),
        ("minkowski", gaussian(129), F64, 401, 599, {"p": 2.7}),
        ("minkowski", FASHION, F32, 200, 300, {"p": 0.7}),
    ),
    *table(
        "Jaccard matrix", 2, 5,
        ("jaccard", MOLECULES, "uint8", 3000, 4000),
        ("jaccard", random_bits(256), "uint8", 3000, 4000),
        ("jaccard", INKED, "bool", 3000, 4000),
    ),
    *table(
        "Sparse cosine and Euclidean matrix", 3, 6,
        ("cosine", REUTERS, F32, 2000, 8000),
        ("cosine", REUTERS, F64, 2000, 8000),
        ("euclidean", REUTERS, F32, 2000, 8000),
        ("euclidean", REUTERS, F64, 2000, 8000),
    ),
    *table(
        "Sparse Manhattan matrix", 10, 50,
        ("manhattan", REUTERS, F32, 1000, 3000),
        ("manhattan", REUTERS, F64, 1000, 3000),
    ),
]  # fmt: skip

SYMMETRIC_CASES = table(
    "One input beside two", 1.5, 1.9,
    *(
        (metric, source, dtype, n_rows, None, {"output": output})
        for metric, source, dtype, n_rows in [
            ("euclidean", gaussian(128), F32, 4000),
            ("euclidean", FASHION, F32, 3000),
            ("cosine", gaussian(257), F64, 2501),
            ("manhattan", gaussian(1536), F32, 1500),
        ]
        for output in ("square", "condensed")
    ),
)  # fmt: skip


def power(job):
    return {"p": job.p} if job.p else {}


def ours(simkern, job):
    X, Y = map(simkern.PackedBits, (job.X, job.Y)) if job.packed else (job.X, job.Y)
    if job.metric in KERNELS:
        return simkern.pairwise_kernels(X, Y, job.metric)
    # As NumKong does, give bits a float32 result.
    dtype = F32 if job.metric == "jaccard" else None
    return simkern.pairwise_distances(X, Y, job.metric, p=job.p, dtype=dtype)


def matmul_recipe(np, job):
    """One matrix product, with the rest done in place."""
    X, Y, gamma = unit(job.X, job.metric), unit(job.Y, job.metric), 1 / job.X.shape[1]
    if job.metric == "linear":
        return X @ Y.T
    if job.metric == "negative_dot":
        return -X @ Y.T if len(X) < len(Y) else X @ -Y.T
    if job.metric in ("cosine", "correlation"):
        result = X @ Y.T
        return np.subtract(1, result, out=result)
    if job.metric in ("poly", "sigmoid"):
        result = (gamma * X) @ Y.T
        result += 1
        if job.metric == "sigmoid":
            return np.tanh(result, out=result)
        return np.multiply(result, np.square(result), out=result)
    scale = -gamma if job.metric == "rbf" else 1
    result = (-2 * scale * X) @ Y.T
    result += scale * squares(X)[:, None]
    result += scale * squares(Y)
    if job.metric == "rbf":
        return np.exp(result, out=result)
    np.maximum(result, 0, out=result)
    return np.sqrt(result, out=result) if job.metric == "euclidean" else result


def scikit_learn(metrics, job, n_jobs=None):
    compute = metrics.pairwise_kernels if job.metric in KERNELS else metrics.pairwise_distances
    return compute(job.X, job.Y, metric=job.metric, n_jobs=n_jobs, **power(job))


def scipy_name(job):
    return "cityblock" if job.metric == "manhattan" else job.metric


def scipy_cdist(distance, job):
    return distance.cdist(job.X, job.Y, scipy_name(job), **power(job))


def faiss_pairwise(faiss, job):
    p = job.p or ORDERS[job.metric]
    kind = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}
    result = faiss.pairwise_distances(job.X, job.Y, kind.get(p, faiss.METRIC_Lp), p)
    if p not in (1, np.inf):
        result **= 1 / p
    return result


def torch_cdist(torch, job):
    X, Y = torch.from_numpy(job.X), torch.from_numpy(job.Y)
    if X.dtype not in (torch.float32, torch.float64):
        X, Y = X.float(), Y.float()
    result = torch.cdist(X, Y, job.p or ORDERS[job.metric])
    return result.div_(X.shape[1]) if job.metric == "hamming" else result


def numkong_packed(numkong, job):
    if job.metric == "jaccard":
        X, Y = (rows if job.packed else np.packbits(rows, axis=1) for rows in (job.X, job.Y))
        return numkong.jaccards_packed(X, numkong.hammings_pack(Y), threads=THREADS)
    name = {"euclidean": "euclideans", "cosine": "angulars", "linear": "dots"}[job.metric]
    return getattr(numkong, f"{name}_packed")(job.X, numkong.dots_pack(job.Y), threads=THREADS)


def dense(*metrics, dtype=None):
    """Takes the plain arrays among the cases of these metrics."""
    return lambda case: (
        case.metric in metrics and dtype in (None, case.dtype) and not (case.sparse or case.packed)
    )


def suits_sklearn(case):
    return not case.packed and case.metric != "negative_dot"


CONTESTANTS = [
    Contestant(OURS, "simkern", ours),
    Contestant("NumPy", "numpy", matmul_recipe, takes=dense(*PRODUCTS)),
    Contestant(
        "faiss", "faiss", faiss_pairwise, takes=dense(*ORDERS.keys() - {"hamming"}, dtype=F32)
    ),
    Contestant("torch", "torch", torch_cdist, takes=dense(*ORDERS)),
    Contestant(
        "NumKong",
        "numkong",
        numkong_packed,
        takes=lambda case: case.packed or dense("euclidean", "cosine", "linear", "jaccard")(case),
        trial=True,
    ),
    Contestant(
        "scikit-learn, n_jobs",
        "sklearn.metrics",
        partial(scikit_learn, n_jobs=THREADS),
        takes=suits_sklearn,
        trial=True,
    ),
    Contestant(
        "scikit-learn",
        "sklearn.metrics",
        scikit_learn,
        takes=suits_sklearn,
        trial=True,
    ),
    Contestant(
        "SciPy",
        "scipy.spatial.distance",
        scipy_cdist,
        takes=dense(*ORDERS, "sqeuclidean", "cosine", "correlation", "jaccard"),
        trial=True,
    ),
]


def one_input(simkern, job):
    compute = simkern.pdist if job.output == "condensed" else simkern.pairwise_distances
    return compute(job.X, metric=job.metric)


SYMMETRIC_CONTESTANTS = [
    Contestant(OURS, "simkern", one_input, read=lambda d: squareform(d) if d.ndim == 1 else d),
    Contestant("simkern, two inputs", "simkern", ours),
]


@races(CASES, CONTESTANTS)
def test_matrix(race, case, contestant):
    result = race(case, contestant, check_matrix)
    if contestant.name == OURS and case.metric in PRODUCTS and not case.sparse:
        result["limit"] = limits.least_time(job_of(case).X, job_of(case).Y)


@races(SYMMETRIC_CASES, SYMMETRIC_CONTESTANTS)
def test_symmetric(race, case, contestant):
    race(case, contestant, check_matrix)
