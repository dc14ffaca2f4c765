"""What a `TextIndex` holds of its texts, and how that is stored."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.sets import Sets
from simkern._engine.signals import MOST_TERMS_IN_TEXT
from simkern._engine.terms import Vocabulary, count_documents
from simkern._ids import Ids, assign_ids, present_ids
from simkern._row_arrays import checked_rows
from simkern.text._signals import Floats, as_degrees, as_prominence
from simkern.text._terms import Counts, stack

_CSR_ARRAYS = ("values", "columns", "offsets")


class Documents(NamedTuple):
    """Texts that were added together. Removed ones stay until the parts are merged."""

    ids: Ids
    counts: Counts
    prominence: Floats | None
    locations: Floats | None


def describe(ids: Ids, counts: Counts, prominence: Any, locations: Any) -> Documents:
    """Check what was given beside the texts."""
    n = counts.n_texts
    if len(long := np.flatnonzero(np.diff(counts.offsets) > MOST_TERMS_IN_TEXT)):
        raise ValueError(
            f"position {long[0]} of texts has more than {MOST_TERMS_IN_TEXT:,} distinct words"
        )
    return Documents(
        ids,
        counts,
        None if prominence is None else as_prominence(prominence, n),
        None if locations is None else as_degrees(locations, "locations", n),
    )


def merged(parts: Sequence[Documents]) -> Documents:
    """The texts that have not been removed, as one part."""
    if len(parts) == 1 and parts[0].ids.live is None:
        return parts[0]

    def column(arrays: list[Floats | None], shape: tuple[int, ...]) -> Floats | None:
        if all(array is None for array in arrays):
            return None
        filled = [
            np.full((ids.n_live, *shape), np.nan)
            if array is None
            else array[slice(None) if ids.live is None else ids.live]
            for (ids, *_), array in zip(parts, arrays, strict=True)
        ]
        return np.concatenate(filled)

    return Documents(
        Ids(present_ids(part.ids for part in parts)),
        stack([p.counts if p.ids.live is None else p.counts.where(p.ids.live) for p in parts], 1),
        column([part.prominence for part in parts], ()),
        column([part.locations for part in parts], (2,)),
    )


def to_arrays(documents: Documents, vocabulary: Vocabulary) -> dict[str, NDArray[Any]]:
    """What docs/file-format.md describes. Nothing is left of a word that no text has any more."""
    ids, counts, prominence, locations = documents
    used = count_documents(counts.terms, len(vocabulary), 1) > 0
    arrays: dict[str, Any] = {
        "ids": ids.all(),
        "words": vocabulary.hashes()[used],
        "offsets": counts.offsets,
        "columns": (np.cumsum(used) - 1).astype(np.int32)[counts.terms],
        "values": counts.counts,
        "prominence": prominence,
        "locations": locations,
    }
    return {name: array for name, array in arrays.items() if array is not None}


def from_arrays(
    arrays: Mapping[str, NDArray[Any]], n_threads: int | None
) -> tuple[Documents, Vocabulary]:
    words, values = arrays["words"], arrays["values"]
    if words.dtype != np.uint64 or words.ndim != 1 or values.dtype != np.uint32 or not values.all():
        raise ValueError("its words must be uint64, and its values positive uint32")
    vocabulary = Vocabulary()
    vocabulary.count(Sets(np.array([0, len(words)], np.int64), words), True, n_threads)
    if len(vocabulary) != len(words):
        raise ValueError("it has a word twice")
    rows = checked_rows({name: arrays[name] for name in _CSR_ARRAYS}, len(words), n_threads)
    if not np.array_equal(rows.columns, arrays["columns"]):  # they have been tidied
        raise ValueError("the columns of a text do not rise")
    counts = Counts(rows.offsets.astype(np.int64), rows.columns.astype(np.int32), rows.values)
    ids = assign_ids(arrays["ids"], len(rows), (), 0)[0]
    return describe(ids, counts, arrays.get("prominence"), arrays.get("locations")), vocabulary
