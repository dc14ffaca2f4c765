import numpy as np
from numpy.typing import NDArray

class Words:
    offsets: NDArray[np.int64]
    n_texts: int
    n_words: int
    def __init__(self, offsets: NDArray[np.int64], batches: list[NDArray[np.uint32]]) -> None: ...

class Grams:
    def __init__(
        self,
        words: Words,
        size: int,
        n_threads: int | None,
        *,
        shorter: Grams | None = None,
        index: Grams | None = None,
        searchable: bool = False,
    ) -> None: ...
    def chain(self) -> None: ...
