import numpy as np
from numpy.typing import NDArray

from simkern._engine.corpus import Corpus
from simkern._engine.rows import Rows

def nearest(
    corpus: Corpus,
    x: Rows,
    k: int,
    *,
    self_search: bool = False,
    include_self: bool = False,
    allowed: Rows | None = None,
    radius: float = ...,
    n_threads: int | None,
    progress: bool,
) -> list[tuple[NDArray[np.float64], NDArray[np.int64]]]: ...
