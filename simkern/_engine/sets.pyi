from typing import Any

import numpy as np
from numpy.typing import NDArray

class Sets:
    offsets: NDArray[np.int64]
    members: NDArray[np.unsignedinteger[Any]]
    n_columns: int | None
    def __init__(
        self,
        offsets: NDArray[np.int64],
        members: NDArray[Any],
        n_columns: int | None = None,
        values: NDArray[Any] | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    @property
    def is_unread(self) -> bool: ...
    @property
    def sizes(self) -> NDArray[np.int64]: ...

def sets_of_bits(packed: NDArray[np.uint8], n_bits: int, n_threads: int | None) -> Sets: ...
