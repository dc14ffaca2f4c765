from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern._engine.sets import Sets

PAIR: np.dtype[np.void]
METRICS: dict[str, int]

class Probe:
    def cost(self, n_threads: int | None) -> float: ...
    def pairs(self, n_threads: int | None, progress: bool) -> NDArray[np.void]: ...
    def pairs_within(
        self, budget: float, n_threads: int | None, progress: bool
    ) -> NDArray[np.void] | None: ...

class ListedProbe(Probe):
    def __init__(
        self,
        x: Sets,
        y: Sets,
        left: NDArray[Any],
        right: NDArray[Any],
        metric: str,
        threshold: float,
    ) -> None: ...
