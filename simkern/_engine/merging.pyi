from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def merge_lists(
    parts: Sequence[tuple[NDArray[Any], ...]],
    merged: tuple[NDArray[Any], ...],
    n_queries: int,
    by_part: bool,
    n_threads: int | None,
) -> None: ...
