import numpy as np
from numpy.typing import NDArray

from simkern._engine.sets import Sets

class Vocabulary:
    def __len__(self) -> int: ...
    def copy(self) -> Vocabulary: ...
    def hashes(self) -> NDArray[np.uint64]: ...
    def count(
        self, tokens: Sets, learn: bool, n_threads: int | None
    ) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.uint32]]: ...

def count_documents(
    terms: NDArray[np.int32], n_terms: int, n_threads: int | None
) -> NDArray[np.int64]: ...
def weigh(
    terms: Sets,
    counts: NDArray[np.uint32],
    factors: NDArray[np.float64],
    n_threads: int | None,
    *,
    to_unit_length: bool = False,
    fixed: float = 0,
    per_token: float = 0,
) -> NDArray[np.float64]: ...
