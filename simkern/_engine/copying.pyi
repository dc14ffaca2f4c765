from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def concatenated(parts: Sequence[NDArray[Any]], n_threads: int | None) -> NDArray[Any]: ...
def row_major_copy(values: NDArray[Any], n_threads: int | None) -> NDArray[Any]: ...
