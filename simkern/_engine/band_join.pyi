import numpy as np
from numpy.typing import NDArray

from simkern._engine.set_probe import Probe
from simkern._engine.sets import Sets

class BandProbe(Probe):
    def __init__(
        self,
        x: Sets,
        x_keys: NDArray[np.uint32],
        y: Sets,
        keys: NDArray[np.uint32],
        links: NDArray[np.int32],
        heads: NDArray[np.int32],
        metric: str,
        threshold: float,
    ) -> None: ...

def link_sets(
    sets: Sets,
    start: int,
    keys: NDArray[np.uint32],
    links: NDArray[np.int32],
    heads: NDArray[np.int32],
    n_threads: int | None,
) -> None: ...
def self_probe(
    sets: Sets, keys: NDArray[np.uint32], metric: str, threshold: float, n_threads: int | None
) -> BandProbe: ...
