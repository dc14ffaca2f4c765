from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

def find_quotations(
    texts: Iterable[str], progress: bool
) -> tuple[list[str], NDArray[np.int64], list[int]]: ...
