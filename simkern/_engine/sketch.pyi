from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern._engine.sets import Sets

def write_signatures(
    sets: Sets, seed: int, out: NDArray[np.uint32], n_threads: int | None, progress: bool
) -> None: ...
def write_band_keys(
    sets: Sets, seed: int, depth: int, out: NDArray[Any], n_threads: int | None, progress: bool
) -> None: ...
