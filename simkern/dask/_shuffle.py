"""Moving records between partitions, as plain tasks that Dask can run again after a failure."""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkern.dask._graph import Graph, Ref

ROW_BITS = 32  # an id is its partition, followed by this many bits of row
ROW_MASK = 2**ROW_BITS - 1
_MOST_PIECES = 8  # that a partition is cut into at once


@dataclass
class Records:
    """Each has a column of `numbers`, and perhaps a text.

    The first number is a non-negative address. It leads to the partition that it would belong to
    as an id, modulo the number of partitions; so a hash will do as well.
    """

    numbers: NDArray[np.int64]
    texts: list[str] | None = None

    def take(self, order: NDArray[Any]) -> "Records":
        texts = None if self.texts is None else [self.texts[i] for i in order.tolist()]
        return Records(self.numbers.take(order, axis=1), texts)

    def __len__(self) -> int:
        return len(self.numbers.T)

    def __sizeof__(self) -> int:
        """By which Dask decides what to spill and where to run a task."""
        return self.numbers.nbytes + sum(map(sys.getsizeof, self.texts or ()))


def shuffle(graph: Graph, partitions: Sequence[Ref]) -> list[Ref]:
    """The same `Records` in as many partitions, each record at its address.

    Each stage settles one digit of the destination, so n partitions take O(n log n) tasks.
    """
    n = len(partitions)
    n_stages = math.ceil(math.log(n, _MOST_PIECES))
    base = math.ceil(n ** (1 / max(n_stages, 1)))
    base += base**n_stages < n  # the root was rounded down
    current = dict(enumerate(partitions))
    for stage in range(n_stages):
        unit, arriving = base**stage, defaultdict(list)
        for place, records in current.items():
            pieces = graph.call(_split, records, n, unit, base)
            for digit in range(base):
                destination = place + (digit - place // unit % base) * unit
                arriving[destination].append(graph.item(pieces, digit))
        current = {place: graph.call(_join, *pieces) for place, pieces in arriving.items()}
    return [current[place] for place in range(n)]


def _split(records: Records, n_partitions: int, unit: int, base: int) -> list[Records]:
    destinations = (records.numbers[0] >> ROW_BITS).astype(np.uint32) % n_partitions
    digits = (destinations // unit % base).astype(np.uint8)
    order = np.argsort(digits, kind="stable")
    ends = np.searchsorted(digits[order], np.arange(base + 1, dtype=np.uint8))
    return [records.take(order[start:end]) for start, end in pairwise(ends)]


def _join(*pieces: Records) -> Records:
    numbers = np.concatenate([piece.numbers for piece in pieces], axis=1)
    if pieces[0].texts is None:
        return Records(numbers)
    return Records(numbers, [text for piece in pieces for text in piece.texts or ()])
