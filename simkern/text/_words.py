"""Batches of words joined into one sequence, for the jobs in which the order of words counts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.grams import Words
from simkern._row_arrays import offsets_of
from simkern.text._tokens import Tokens

MOST_WORDS = 2**31 - 2  # positions have 32 bits


class Located(NamedTuple):
    """Words, and the characters of its text that each comes from."""

    words: Words
    starts: NDArray[np.int32]
    ends: NDArray[np.int32]


def join_words(batches: Iterable[Tokens], name: str) -> Located:
    sizes, codes, starts, ends, n_words = [], [], [], [], 0
    for batch in batches:
        n_words += len(batch.hashes)
        if n_words > MOST_WORDS:
            raise ValueError(f"{name} hold more than {MOST_WORDS:,} words, the most for one index")
        sizes.append(np.diff(batch.offsets))
        codes.append(batch.hashes.astype(np.uint32))
        starts.append(batch.starts)
        ends.append(batch.ends)
    words = Words(offsets_of(np.concatenate(sizes)), codes)
    return Located(words, np.concatenate(starts), np.concatenate(ends))
