import numpy as np
from numpy.typing import NDArray

from simkern._engine.set_probe import Probe
from simkern._engine.sets import Sets

class BandTable:
    sets: Sets
    keys: NDArray[np.uint32]
    def __init__(self, sets: Sets, keys: NDArray[np.uint32], n_threads: int | None) -> None: ...
    def probe(
        self, x: Sets, x_keys: NDArray[np.uint32], metric: str, threshold: float
    ) -> Probe: ...

def self_probe(
    sets: Sets, keys: NDArray[np.uint32], metric: str, threshold: float, n_threads: int | None
) -> Probe: ...
def have_candidates(
    offsets: NDArray[np.int64], keys: NDArray[np.uint32], n_threads: int | None
) -> NDArray[np.bool_]: ...
