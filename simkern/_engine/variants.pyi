import numpy as np
from numpy.typing import NDArray

from simkern._engine.grams import Words

def thread_phrases(
    phrases: Words, mentions: NDArray[np.int64], n_threads: int | None
) -> NDArray[np.int32]: ...
