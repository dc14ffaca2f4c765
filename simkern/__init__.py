"""Similarity kernels for multicore CPUs: pairwise distances, exact neighbours and MinHash."""

from simkern._isa import info
from simkern._packed_bits import PackedBits
from simkern._version import __version__

__all__ = [
    "PackedBits",
    "__version__",
    "info",
]
