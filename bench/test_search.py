"""Exact search of dense rows and bits: by k, by radius, and one query at a time."""

import numpy as np

import simkern
from bench import data, hard_data
from bench import search_peers as peers
from bench.harness import OURS, Contestant, job_of, races
from bench.inputs import CITIES, FASHION, GLOVE, MINILM, MOLECULES, gaussian, random_bits, table
from bench.reference import check_neighbors, check_radius, sample

F32, F64 = "float32", "float64"

# Each of these is searched both by k and by radius.
BATCHES = [
    ("euclidean", gaussian(32), F32, 2000, 100_000),
    ("euclidean", GLOVE, F32, 1000, 199_000),
    ("euclidean", gaussian(128), F64, 2000, 30_000),
    ("euclidean", FASHION, "uint8", 1000, 60_000),
    ("cosine", MINILM, F32, 3000, 15_000),
    ("manhattan", GLOVE, F32, 1000, 50_000),
]
KNN_CASES = [
    *table(
        "Batch of queries", 3, 5,
        *BATCHES,
        ("euclidean", FASHION, F32, 2000, 30_000, {"k": 20}),
        ("euclidean", gaussian(1536), F32, 1000, 20_000),
        ("cosine", GLOVE, F32, 2000, 100_000, {"k": 20}),
        ("cosine", gaussian(769), F64, 1001, 15_001),
        ("negative_dot", GLOVE, F32, 2000, 100_000),
        ("negative_dot", MINILM, F32, 3000, 15_000),
        ("manhattan", gaussian(128), F64, 1000, 20_000),
        ("manhattan", FASHION, "uint8", 1000, 10_000),
        k=10,
    ),
    *table(
        "Two million rows", 3, 5,
        ("euclidean", gaussian(128), F32, 1000, 2_000_000),
        k=10, n_checked=8,
    ),
    *table(
        "Large k", 1.5, 3,
        ("euclidean", GLOVE, F32, 1000, 199_000, {"k": 100}),
        ("euclidean", GLOVE, F32, 1000, 199_000, {"k": 1000}),
        ("euclidean", FASHION, F32, 1000, 30_000, {"k": 100}),
        ("cosine", MINILM, F32, 2000, 16_000, {"k": 1000}),
    ),
    *table(
        "Packed bits", 2, 4,
        ("hamming", MOLECULES, "uint8", 2000, 12_000),
        ("hamming", random_bits(256), "uint8", 2000, 100_000),
        ("hamming", random_bits(2048), "uint8", 1000, 50_000),
        ("jaccard", MOLECULES, "uint8", 2000, 12_000),
        ("jaccard", random_bits(256), "uint8", 1000, 30_000),
        ("jaccard", random_bits(1024), "uint8", 1000, 30_000),
        k=10,
    ),
    *table(
        "Few columns", 1.2, 2,
        ("euclidean", CITIES, F64, 50_000, 120_000),
        ("haversine", CITIES, F64, 50_000, 120_000),
        ("euclidean", gaussian(3), F32, 100_000, 200_000),
        ("euclidean", gaussian(5), F64, 20_000, 100_000),
        ("euclidean", gaussian(8), F32, 10_000, 100_000),
        k=10, few_columns=True,
    ),
    *table(
        "Hard data", 1, 2,
        *(("euclidean", source, F32, hard_data.N_QUERIES, 40_000) for source in hard_data.SOURCES),
        *(("cosine", source, F32, hard_data.N_QUERIES, 40_000) for source in hard_data.PARALLEL),
        ("manhattan", hard_data.UNLIKE, F32, hard_data.N_QUERIES, 40_000),
        k=10,
    ),
]  # fmt: skip
RADIUS_CASES = table("Radius", 3, 5, *BATCHES, mean_found=20)
ONE_QUERY_CASES = table(
    "One query at a time", 2, 4,
    ("euclidean", gaussian(128), F32, 20, 500_000),
    ("euclidean", FASHION, F32, 20, 60_000),
    ("cosine", gaussian(768), F32, 20, 50_000),
    k=10,
)  # fmt: skip
GRAPH_CASES = table(
    "Neighbour graph", 0.7, 2, ("euclidean", FASHION, F32, 60_000, None), k=15, n_checked=64
)


def ours(simkern, job):
    X, Y = map(simkern.PackedBits, (job.X, job.Y)) if job.packed else (job.X, job.Y)
    return simkern.knn(X, Y, k=job.k, metric=job.metric)


def peer(name, library, run, takes=lambda case: True, **options):
    """A contestant whose answer is its indices alone."""
    return Contestant(name, library, run, takes=takes, read=lambda found: (None, found), **options)


def has_few_columns(case):
    return hasattr(case, "few_columns")


def wide(*metrics):
    return lambda case: case.metric in metrics and not has_few_columns(case)


def suits_sklearn(case):
    return not case.packed and case.metric != "negative_dot"


def suits_faiss(case):
    # With few columns a tree leaves brute force far behind.
    return wide(*peers.PRODUCTS, "manhattan", "hamming")(case) or case.source.name == "Gaussian 8"


KNN_CONTESTANTS = [
    Contestant(OURS, "simkern", ours),
    peer("pykdtree", "pykdtree.kdtree", peers.pykdtree_knn, has_few_columns),
    peer("SciPy", "scipy.spatial", peers.scipy_knn, has_few_columns),
    peer("faiss", "faiss", peers.faiss_knn, suits_faiss),
    peer("scikit-learn-intelex", "sklearnex.neighbors", peers.sklearn_knn, suits_sklearn),
    peer("scikit-learn", "sklearn.neighbors", peers.sklearn_knn, suits_sklearn, trial=True),
    peer("NumPy", "numpy", peers.numpy_knn, wide(*peers.PRODUCTS), trial=True),
    peer("NumPy", "numpy", peers.numpy_jaccard, wide("jaccard")),
    peer(
        "usearch",
        "usearch.index",
        peers.usearch_exact,
        wide(*peers.PRODUCTS, "hamming", "jaccard"),
        trial=True,
    ),
]

RADIUS_CONTESTANTS = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, job: lib.radius_neighbors(job.X, job.Y, radius=job.radius, metric=job.metric),
        read=lambda found: np.split(found.indices, found.offsets[1:-1]),
    ),
    Contestant("faiss", "faiss", peers.faiss_radius),
    Contestant("NumPy", "numpy", peers.numpy_radius, takes=wide(*peers.PRODUCTS)),
    Contestant("scikit-learn", "sklearn.neighbors", peers.sklearn_radius, trial=True),
]


def one_by_one(name, library, build, search, read=lambda found: (None, found)):
    """A contestant that builds an index untimed, and then answers each query in its own call."""
    return Contestant(
        name,
        library,
        lambda lib, built: [search(built[0], query, built[1].k) for query in built[1].X],
        prepare=lambda lib, job: (build(lib, job), job),
        read=read,
    )


ONE_QUERY_CONTESTANTS = [
    one_by_one(
        OURS,
        "simkern",
        lambda lib, job: lib.Index(job.Y, job.metric),
        lambda index, query, k: index.search(query, k),
        read=lambda found: map(np.array, zip(*found, strict=True)),
    ),
    one_by_one("NumPy", "numpy", peers.numpy_index, peers.numpy_query),
    one_by_one("faiss, sharded", "faiss", peers.faiss_shards, peers.faiss_query),
    one_by_one("faiss", "faiss", peers.faiss_index, peers.faiss_query),
    one_by_one("usearch", "usearch.index", lambda lib, job: (lib, job), peers.usearch_query),
]

GRAPH_CONTESTANTS = [
    Contestant(OURS, "simkern", lambda lib, job: lib.knn(job.X, k=job.k, include_self=True)),
    peer("pynndescent", "pynndescent", peers.pynndescent_graph, prepare=peers.pynndescent_compiled),
]


@races(KNN_CASES, KNN_CONTESTANTS)
def test_knn(race, case, contestant):
    race(case, contestant, check_neighbors)


@races(RADIUS_CASES, RADIUS_CONTESTANTS)
def test_radius(race, case, contestant):
    job = job_of(case)
    job.radius = float(np.quantile(sample(job)[1], job.mean_found / len(job.Y)))
    race(case, contestant, check_radius)


@races(ONE_QUERY_CASES, ONE_QUERY_CONTESTANTS)
def test_one_query(race, case, contestant):
    race(case, contestant, check_neighbors)


@races(GRAPH_CASES, GRAPH_CONTESTANTS)
def test_graph(race, case, contestant):
    race(case, contestant, check_neighbors)


def test_sift_distances_equal_the_published_ground_truth():
    sift = data.sift()
    differences = sift["base"][sift["groundtruth"]].astype(np.int64) - sift["queries"][:, None]
    found = simkern.knn(sift["queries"], sift["base"], k=sift["groundtruth"].shape[1])
    np.testing.assert_array_equal(found.distances, np.sqrt((differences**2).sum(axis=2)))
