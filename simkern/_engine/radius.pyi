from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern._engine.corpus import Corpus
from simkern._engine.rows import Rows

def within(
    corpus: Corpus,
    x: Rows,
    radius: float,
    *,
    self_search: bool = False,
    include_self: bool = False,
    allowed: Rows | None = None,
    n_threads: int | None,
    progress: bool,
) -> list[tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]]: ...
def split_lists(values: NDArray[Any], offsets: NDArray[np.int64]) -> NDArray[np.object_]: ...
