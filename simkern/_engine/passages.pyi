import numpy as np
from numpy.typing import NDArray

from simkern._engine.grams import Grams

def find_passages(
    levels: list[Grams], min_words: int, all_pairs: bool, n_threads: int | None, progress: bool
) -> NDArray[np.int32]: ...
