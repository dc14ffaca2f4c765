"""Similarity kernels for multicore CPUs: pairwise distances, exact neighbours and MinHash."""

from simkern._distances import paired_distances, pairwise_distances, pairwise_kernels, pdist
from simkern._index import Index
from simkern._isa import info
from simkern._lsh_index import LSHIndex
from simkern._minhash import minhash
from simkern._packed_bits import PackedBits
from simkern._search import knn, radius_neighbors
from simkern._similar_pairs import similar_pairs
from simkern._version import __version__

__all__ = [
    "Index",
    "LSHIndex",
    "PackedBits",
    "__version__",
    "info",
    "knn",
    "minhash",
    "paired_distances",
    "pairwise_distances",
    "pairwise_kernels",
    "pdist",
    "radius_neighbors",
    "similar_pairs",
]
