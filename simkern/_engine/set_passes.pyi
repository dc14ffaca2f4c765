from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern._engine.sets import Sets

def sort_sets(sets: Sets, n_threads: int | None) -> Sets: ...
def take_sets(sets: Sets, rows: NDArray[np.integer[Any]], n_threads: int | None) -> Sets: ...
def fingerprints(sets: Sets, n_threads: int | None) -> NDArray[np.uint64]: ...
