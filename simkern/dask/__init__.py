"""Distances, neighbours, MinHash and deduplication over Dask collections.

Each function only builds a graph. Any of Dask's schedulers can run it, and the answer is that of
one machine however the input is partitioned.
"""

from importlib.util import find_spec

if find_spec("dask") is None:
    raise ModuleNotFoundError("simkern.dask needs Dask: pip install 'simkern[dask]'", name="dask")

from simkern.dask._arrays import knn, minhash, pairwise_distances
from simkern.dask._duplicates import find_duplicates

__all__ = ["find_duplicates", "knn", "minhash", "pairwise_distances"]
