import numpy as np
from numpy.typing import NDArray

def follow_earliest(
    leaders: NDArray[np.int64], earlier: NDArray[np.int64], later: NDArray[np.int64]
) -> NDArray[np.bool_]: ...
def unite(
    leaders: NDArray[np.int64], left: NDArray[np.int64], right: NDArray[np.int64]
) -> None: ...
def roots(leaders: NDArray[np.int64], rows: NDArray[np.int64]) -> NDArray[np.int64]: ...
