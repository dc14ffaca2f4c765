from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from simkern._engine.metric import Metric
from simkern._engine.rows import Rows

def condensed_position(i: int, j: int, n: int) -> int: ...
def fill_matrix(
    metric: Metric,
    x: Rows,
    y: Rows,
    out: NDArray[Any],
    check_values: Callable[[Rows, str, int | None], None] | None = None,
    *,
    symmetric: bool,
    function: tuple[str, float, float, float] | None = None,
    n_threads: int | None,
    progress: bool,
) -> None: ...
