"""The ids of an index's rows.

An index holds its rows in a few segments, each with an `Ids`, and remembers `next_id`, which is
above every id it has ever held. Nothing here modifies its arguments, so a refused change leaves
no trace, and a search can go on reading the old `Ids` during an accepted one.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

IdsLike: TypeAlias = ArrayLike | Iterable[int]
Integers: TypeAlias = NDArray[np.int64]

ID_LIMIT = 2**63


class Ids:
    """The distinct ids of one segment's rows, by position, and which of the rows are still there.

    Ids that count up take no memory; others are found by bisection.
    """

    __slots__ = ("_order", "_values", "highest", "live", "lowest", "n_live", "n_rows")

    def __init__(self, values: Integers) -> None:
        """`values` is kept, and must not change afterwards."""
        self.n_rows = self.n_live = len(values)
        self.live: NDArray[np.bool_] | None = None  # None while no row has been removed
        self._order: NDArray[Any] | None = None
        if self.n_rows > 1 and not (values[1:] > values[:-1]).all():
            self._order = np.argsort(values)
            self.lowest, self.highest = int(values.min()), int(values.max())
        else:
            self.lowest, self.highest = (
                (int(values[0]), int(values[-1])) if len(values) else (0, -1)
            )
        counts_up = self._order is None and self.highest - self.lowest == self.n_rows - 1
        self._values = None if counts_up else values

    @property
    def counts_up(self) -> bool:
        """Whether the id at position i is ``lowest + i``."""
        return self._values is None

    def all(self) -> Integers:
        """The id at each position, removed ones included. Do not write to it."""
        if self._values is None:
            return self.lowest + np.arange(self.n_rows, dtype=np.int64)
        return self._values

    def present(self) -> Integers:
        """The ids that have not been removed, by position. Do not write to it."""
        return self.all() if self.live is None else self.all()[self.live]

    def at(self, positions: Integers) -> Integers:
        """The ids at some positions. Position -1, a missing neighbour, gives -1."""
        if self._values is None and self.lowest == 0:
            return positions
        ids = positions + self.lowest if self._values is None else self._values[positions]
        ids[positions < 0] = -1
        return ids

    def find(self, ids: Integers) -> tuple[NDArray[np.bool_], Integers]:
        """Which of `ids` are present, and the positions of those."""
        found = (ids >= self.lowest) & (ids <= self.highest)
        candidates = ids[found]
        if self._values is None:
            positions = candidates - self.lowest
            if self.live is None:
                return found, positions
            matches = self.live[positions]
        else:
            positions = self._values.searchsorted(candidates, sorter=self._order)
            if self._order is not None:
                positions = self._order[positions]
            matches = self._values[positions] == candidates
            if self.live is not None:
                matches &= self.live[positions]
        found[found.nonzero()[0]] = matches
        return found, positions[matches]

    def without(self, positions: Integers) -> "Ids":
        """A copy in which the rows at some distinct, live positions are removed."""
        if not len(positions):
            return self
        rest = Ids.__new__(Ids)
        for name in Ids.__slots__:
            setattr(rest, name, getattr(self, name))
        rest.live = np.ones(self.n_rows, bool) if self.live is None else self.live.copy()
        rest.live[positions] = False
        rest.n_live -= len(positions)
        return rest


def as_ids(ids: IdsLike, name: str = "ids") -> Integers:
    """One id or any collection of them, as a new 1-D array."""
    is_collection = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
    given: Any = ids
    if is_collection and not hasattr(ids, "__array__"):
        given = list(given)
    array = np.atleast_1d(np.asarray(given))
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, not of shape {array.shape}")
    if array.dtype.kind not in "iu":
        # NumPy makes floats or objects of Python integers that share no integer dtype.
        array = np.array(given, dtype=object, ndmin=1)
        for value in array:
            if isinstance(value, bool) or not isinstance(value, Integral):
                raise TypeError(f"{name} must hold integers, but has {value!r}")
    if len(array):
        for extreme in (int(array.min()), int(array.max())):
            if not 0 <= extreme < ID_LIMIT:
                raise ValueError(f"{name} must lie between 0 and 2**63 - 1, but has {extreme}")
    return array.astype(np.int64)


def distinct(numbers: Integers) -> Integers:
    """As `numpy.unique`, whose hash table is many times slower than this sort."""
    ordered = np.sort(numbers)
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]


def assign_ids(
    ids: IdsLike | None, n_rows: int, held: Iterable[Ids], next_id: int
) -> tuple[Ids, int]:
    """The ids of `n_rows` new rows, and the `next_id` that follows them."""
    if ids is None:
        if next_id + n_rows > ID_LIMIT:
            raise ValueError(f"ids must be given: they cannot count up from {next_id - 1}")
        counted = np.arange(next_id, next_id + n_rows, dtype=np.uint64)
        return Ids(counted.view(np.int64)), next_id + n_rows
    values = as_ids(ids)
    if len(values) != n_rows:
        raise ValueError(f"ids must have one entry for each of {n_rows} rows, not {len(values)}")
    new, ordered = Ids(values), np.sort(values)
    if (repeated := ordered[1:] == ordered[:-1]).any():
        raise ValueError(f"ids has {ordered[repeated.argmax()]} more than once")
    for segment in held:
        if new.lowest <= segment.highest and (found := segment.find(ordered)[0]).any():
            raise ValueError(f"ids has {ordered[found.argmax()]}, which is in the index already")
    return new, max(next_id, new.highest + 1)


def remove_ids(ids: IdsLike, held: Sequence[Ids]) -> list[Ids]:
    """Each of `held` without `ids`; the same object where it has none of them."""
    unknown, remaining = distinct(as_ids(ids)), []
    for segment in held:
        if len(unknown) and unknown[0] <= segment.highest:
            found, positions = segment.find(unknown)
            unknown, segment = unknown[~found], segment.without(positions)
        remaining.append(segment)
    if len(unknown):
        raise ValueError(f"ids has {unknown[0]}, which is not in the index")
    return remaining


def present_ids(held: Iterable[Ids]) -> Integers:
    """The ids that have not been removed, in order of insertion, as a new array."""
    return np.concatenate([np.empty(0, np.int64), *(segment.present() for segment in held)])
