import numpy as np
from numpy.typing import NDArray

from simkern._engine.sets import Sets

def follow_links(
    sources: Sets, given: NDArray[np.float64], n_threads: int | None
) -> NDArray[np.float64]: ...
