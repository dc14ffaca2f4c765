import numpy as np
from numpy.typing import NDArray

from simkern._engine.corpus import Corpus

def nearest_among_themselves(
    corpus: Corpus, k: int, *, include_self: bool, n_threads: int | None, progress: bool
) -> tuple[NDArray[np.float64], NDArray[np.int64]] | None: ...
