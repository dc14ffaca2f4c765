import numpy as np
from numpy.typing import NDArray

class Ballots:
    def __init__(
        self,
        indices: NDArray[np.int64],
        offsets: NDArray[np.int64] | None,
        weights: NDArray[np.float64] | None,
        inverse: bool,
    ) -> None: ...

def winners(
    ballots: Ballots,
    labels: NDArray[np.int64],
    n_classes: int,
    stops: NDArray[np.int64] | None,
    n_threads: int | None,
) -> NDArray[np.int64]: ...
def shares(
    ballots: Ballots, labels: NDArray[np.int64], n_classes: int, n_threads: int | None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]: ...
def means(
    ballots: Ballots,
    targets: NDArray[np.float64],
    stops: NDArray[np.int64] | None,
    n_threads: int | None,
) -> NDArray[np.float64]: ...
