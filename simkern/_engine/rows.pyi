from typing import Any

import numpy as np
from numpy.typing import NDArray

SUPPORTED_DTYPES: frozenset[np.dtype[Any]]

class Rows:
    values: NDArray[Any]
    offsets: NDArray[Any]
    columns: NDArray[Any]
    longest_row: int
    least: float
    most: float
    whole: bool
    @staticmethod
    def dense(values: NDArray[Any]) -> Rows: ...
    @staticmethod
    def bits(packed: NDArray[np.uint8], n_bits: int) -> Rows: ...
    @staticmethod
    def csr(
        values: NDArray[Any], columns: NDArray[Any], offsets: NDArray[Any], n_columns: int
    ) -> Rows: ...
    def __len__(self) -> int: ...
    @property
    def n_columns(self) -> int: ...
    @property
    def n_stored(self) -> int: ...
    @property
    def is_sparse(self) -> bool: ...
    @property
    def is_packed(self) -> bool: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...

def survey(rows: Rows, n_threads: int | None) -> bool: ...
def check_columns(rows: Rows) -> tuple[int, bool]: ...
