"""Rows of bits, eight to a byte."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkern._parameters import as_integer


class PackedBits:
    """Rows of bits, laid out as ``numpy.packbits(..., axis=1)`` does.

    Every function treats them as the boolean rows they stand for. ``len`` counts the rows, and
    a slice, an index array or a mask selects some.

    Parameters
    ----------
    array : (n_rows, n_bytes) uint8 array
        The packed rows. They are not copied.
    n_bits : int, optional
        The number of columns, by default 8 for each byte. Spare bits of the last byte are ignored.
    """

    __slots__ = ("array", "n_bits")

    def __init__(self, array: ArrayLike, n_bits: int | None = None) -> None:
        self.array: NDArray[np.uint8] = np.asarray(array)
        if self.array.dtype != np.uint8:
            raise TypeError(
                f"array must be uint8, as numpy.packbits(..., axis=1) gives, not {self.array.dtype}"
            )
        if self.array.ndim != 2:
            raise ValueError(f"array must be 2-D, not of shape {self.array.shape}")
        n_bytes = self.array.shape[1]
        self.n_bits = 8 * n_bytes if n_bits is None else as_integer(n_bits, "n_bits", least=0)
        if (self.n_bits + 7) // 8 != n_bytes:
            raise ValueError(
                f"n_bits={n_bits} needs {(self.n_bits + 7) // 8} bytes a row, "
                f"but array has {n_bytes}"
            )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of bits in a row."""
        return len(self.array), self.n_bits

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Any) -> "PackedBits":
        """Select rows by a slice, an index array or a mask. An integer gives one row, still 2-D."""
        if isinstance(rows, tuple):
            raise TypeError("PackedBits can be indexed by rows only")
        return PackedBits(np.atleast_2d(self.array[rows]), self.n_bits)

    def __repr__(self) -> str:
        return f"<PackedBits: {len(self)} rows of {self.n_bits} bits>"
