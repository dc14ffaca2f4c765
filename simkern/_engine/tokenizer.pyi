from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

class Tokenizer:
    def __init__(
        self,
        texts: Iterable[str],
        name: str,
        n_threads: int | None,
        *,
        spans: bool = False,
        size: int = 0,
        of_characters: bool = False,
        n_columns: int = ...,
        distinct: bool = False,
    ) -> None: ...
    def read(
        self, n_characters: int
    ) -> tuple[
        list[str], NDArray[np.int64], NDArray[np.uint64], NDArray[np.int32], NDArray[np.int32]
    ]: ...
