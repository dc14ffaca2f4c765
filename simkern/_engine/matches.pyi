import numpy as np
from numpy.typing import NDArray

def list_pairs(
    chosen: NDArray[np.bool_],
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    values: NDArray[np.float64],
    n_threads: int | None,
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]: ...
