import numpy as np
from numpy.typing import NDArray

def order_pairs(
    pairs: NDArray[np.void], n_threads: int | None
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]: ...
