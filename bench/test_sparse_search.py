"""Exact search of sparse rows, with the building of any index included."""

import numpy as np

from bench import data
from bench.harness import OURS, THREADS, Contestant, races
from bench.inputs import REUTERS, Source, table
from bench.reference import check_neighbors
from bench.search_peers import sklearn_knn

COMPANIES = Source("company trigrams", lambda n: data.tfidf("companies", "char"), sparse=True)
CITY_NAMES = Source("city trigrams", lambda n: data.tfidf("cities", "char"), sparse=True)

CASES = [
    *table(
        "Sparse top-10, cosine", 2, 4,
        ("cosine", REUTERS, "float32", 19_000, None),
        ("cosine", REUTERS, "float64", 4000, 15_000),
        ("cosine", COMPANIES, "float32", 29_000, None),
        ("cosine", CITY_NAMES, "float32", 20_000, 150_000),
        ("cosine", CITY_NAMES, "float32", 45_000, None),
        k=10,
    ),
    *table(
        "Sparse top-10, Manhattan and Euclidean", 15, 50,
        ("manhattan", REUTERS, "float32", 1000, 15_000),
        ("euclidean", REUTERS, "float32", 2000, 15_000),
        ("manhattan", COMPANIES, "float64", 2000, 25_000),
        ("euclidean", COMPANIES, "float64", 4000, 25_000),
        k=10,
    ),
]  # fmt: skip


def ours(simkern, job):
    return simkern.knn(job.X, job.Y, k=job.k, metric=job.metric)


def sp_matmul_topn(library, job):
    return library.sp_matmul_topn(job.X, job.Y.T.tocsr(), job.k, sort=True, n_threads=THREADS)


def similaripy_dot(similaripy, job):
    options = {"verbose": False, "format_output": "csr", "num_threads": THREADS}
    return similaripy.dot_product(job.X, job.Y.T.tocsr(), job.k, **options)


def product_peer(name, library, run):
    """A library that keeps the largest dot products, which for rows of unit length are cosines."""
    return Contestant(
        name,
        library,
        run,
        takes=lambda case: case.metric == "cosine",
        read=lambda top: (None, np.split(top.indices, top.indptr[1:-1])),
    )


CONTESTANTS = [
    Contestant(OURS, "simkern", ours),
    product_peer("sp-matmul-rs", "sp_matmul_rs", sp_matmul_topn),
    product_peer("sparse_dot_topn", "sparse_dot_topn", sp_matmul_topn),
    product_peer("similaripy", "similaripy", similaripy_dot),
    Contestant(
        "scikit-learn",
        "sklearn.neighbors",
        sklearn_knn,
        takes=lambda case: case.metric != "cosine",
        read=lambda found: (None, found),
    ),
]


@races(CASES, CONTESTANTS)
def test_sparse_knn(race, case, contestant):
    race(case, contestant, check_neighbors)
