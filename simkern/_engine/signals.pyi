from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from simkern._engine.corpus import Corpus
from simkern._engine.rows import Rows

SIGNALS: tuple[str, ...]
MOST_TERMS_IN_TEXT: int

class Blend(Corpus):
    def __init__(
        self,
        corpus: Corpus,
        n_queries: int,
        weights: Sequence[float],
        prominence: NDArray[np.float64] | None,
        places: NDArray[np.float64] | None,
        near: NDArray[np.float64] | None,
        history: Rows | None,
    ) -> None: ...
    def signals(
        self, x: Rows, queries: NDArray[np.int64], positions: NDArray[np.int64]
    ) -> NDArray[np.float64]: ...
