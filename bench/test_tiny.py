"""Calls so small that their time is that of checking the input and setting out.

Each contestant makes a thousand calls, so a time in milliseconds is one call's in microseconds.
"""

import subprocess
import sys

from bench import search_peers
from bench.harness import OURS, Contestant, races
from bench.inputs import gaussian, table
from bench.reference import check_matrix, check_neighbors
from bench.test_distances import scipy_name

N_CALLS = 1000
F32, F64 = "float32", "float64"

MATRICES = table(
    "Tiny matrix, 1,000 calls", 0.7, 1,
    ("euclidean", gaussian(10), F64, 10, 10),
    ("euclidean", gaussian(10), F32, 10, 10),
    ("cosine", gaussian(32), F64, 10, 10),
    ("manhattan", gaussian(3), F64, 10, 10),
)  # fmt: skip
QUERIES = [
    ("euclidean", gaussian(8), F32, 1, 100),
    ("euclidean", gaussian(32), F32, 1, 100),
    ("euclidean", gaussian(128), F32, 1, 100),
    ("euclidean", gaussian(32), F64, 1, 100),
]
BY_FUNCTION = table("One query by knn, 1,000 calls", 0.7, 1, *QUERIES, k=5)
BY_INDEX = table("One query by Index, 1,000 calls", 0.7, 1, *QUERIES, k=5)


def repeating(name, library, bind, **options):
    """`bind(library, job)` gives the call, which takes no arguments."""

    def run(library, call):
        for _ in range(N_CALLS - 1):
            call()
        return call()

    return Contestant(name, library, run, prepare=bind, **options)


def our_matrix(simkern, job):
    return lambda: simkern.pairwise_distances(job.X, job.Y, job.metric)


def scipy_matrix(distance, job):
    metric = scipy_name(job)
    return lambda: distance.cdist(job.X, job.Y, metric)


def our_knn(simkern, job):
    return lambda: simkern.knn(job.X, job.Y, k=job.k)


def faiss_knn(faiss, job):
    return lambda: faiss.knn(job.X, job.Y, job.k)


def our_search(simkern, job):
    index = simkern.Index(job.Y)
    return lambda: index.search(job.X, job.k)


def faiss_search(faiss, job):
    index = search_peers.faiss_index(faiss, job)
    return lambda: index.search(job.X, job.k)


def searchers(ours, theirs):
    return [
        repeating(OURS, "simkern", ours),
        repeating("faiss", "faiss", theirs, read=lambda found: (None, found[1])),
    ]


@races(
    MATRICES,
    [
        repeating(OURS, "simkern", our_matrix),
        repeating("SciPy", "scipy.spatial.distance", scipy_matrix),
    ],
)
def test_tiny_matrix(race, case, contestant):
    race(case, contestant, check_matrix)


@races(BY_FUNCTION, searchers(our_knn, faiss_knn))
def test_one_query_by_function(race, case, contestant):
    race(case, contestant, check_neighbors)


@races(BY_INDEX, searchers(our_search, faiss_search))
def test_one_query_by_index(race, case, contestant):
    race(case, contestant, check_neighbors)


def import_seconds():
    """In a new process, from Python's own account of it."""
    command = [sys.executable, "-X", "importtime", "-c", "import numpy, simkern"]
    last = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()[
        -1
    ]
    return int(last.split("|")[1]) / 1e6


def test_import(benchmark, capsys):
    benchmark.pedantic(import_seconds)  # which may have to compile bytecode
    added = min(import_seconds() for _ in range(5))
    with capsys.disabled():
        print(f"\nimport simkern adds {1000 * added:.0f} ms to NumPy's")
