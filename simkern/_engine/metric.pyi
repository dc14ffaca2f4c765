import numpy as np
from numpy.typing import NDArray

class Metric:
    def __init__(
        self,
        form: str,
        step: str,
        formula: str,
        p: float,
        scale: float,
        n_columns: int,
        weights: NDArray[np.float64] | None,
    ) -> None: ...
