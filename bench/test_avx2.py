"""Search and Manhattan matrices against faiss, with both held to AVX2: `make bench-avx2`."""

import os

import pytest

from bench import search_peers, test_distances, test_search
from bench.harness import OURS, Contestant, races
from bench.inputs import FASHION, GLOVE, MINILM, gaussian, random_bits, table
from bench.reference import check_matrix, check_neighbors

pytestmark = pytest.mark.skipif(
    os.environ.get("SIMKERN_ISA") != "avx2", reason="needs SIMKERN_ISA=avx2"
)

F32, F64 = "float32", "float64"

KNN_CASES = table(
    "Search with AVX2", 1.5, 2.5,
    ("euclidean", gaussian(32), F32, 2000, 100_000),
    ("euclidean", GLOVE, F32, 1000, 199_000),
    ("euclidean", gaussian(128), F64, 2000, 30_000),
    ("euclidean", FASHION, "uint8", 1000, 30_000),
    ("euclidean", gaussian(1536), F32, 1000, 20_000),
    ("cosine", MINILM, F32, 3000, 15_000),
    ("negative_dot", GLOVE, F32, 2000, 100_000),
    ("hamming", random_bits(256), "uint8", 2000, 100_000),
    ("manhattan", GLOVE, F32, 1000, 50_000),
    ("manhattan", gaussian(128), F64, 1000, 20_000),
    ("manhattan", FASHION, "uint8", 1000, 10_000),
    k=10,
)  # fmt: skip
MATRIX_CASES = table(
    "Manhattan matrix with AVX2", 1.5, 2.5,
    ("manhattan", gaussian(3), F32, 3000, 4000),
    ("manhattan", gaussian(32), F32, 3000, 4000),
    ("manhattan", GLOVE, F32, 2000, 4000),
    ("manhattan", FASHION, F32, 1000, 2000),
    ("manhattan", gaussian(1536), F32, 700, 1500),
)  # fmt: skip

KNN_CONTESTANTS = [
    Contestant(OURS, "simkern", test_search.ours),
    test_search.peer("faiss", "faiss", search_peers.faiss_knn),
]
MATRIX_CONTESTANTS = [
    Contestant(OURS, "simkern", test_distances.ours),
    Contestant("faiss", "faiss", test_distances.faiss_pairwise),
]


@races(KNN_CASES, KNN_CONTESTANTS)
def test_knn(race, case, contestant):
    race(case, contestant, check_neighbors)


@races(MATRIX_CASES, MATRIX_CONTESTANTS)
def test_matrix(race, case, contestant):
    race(case, contestant, check_matrix)
