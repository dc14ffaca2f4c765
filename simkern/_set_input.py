"""Turns every accepted form of sets into `Sets`, without modifying it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from simkern._engine.copying import concatenated
from simkern._engine.rows import Rows
from simkern._engine.set_passes import sort_sets, take_sets
from simkern._engine.sets import Sets, sets_of_bits
from simkern._engine.tasks import UnmetConditions
from simkern._engine.tokens import TokenReader
from simkern._ids import distinct
from simkern._rows import as_rows, csr_arrays, is_sparse

# Rows, which stand for their non-zero columns, or an iterable of collections of tokens.
SetsLike: TypeAlias = Any

# Tokens, or cells of a dense matrix, converted at a time: it bounds the memory, and the wait
# for Ctrl-C.
_BATCH = 2**22
_FEW_MEMBERS = 2**15  # which take no longer than the calls that handle them
# Joins hold positions and sizes in 32 bits.
MAX_JOINED = 2**31 - 1


def as_sorted_sets(data: SetsLike, name: str, n_threads: int | None, presume: bool = False) -> Sets:
    """Check `data`, which error messages call `name`, and give each set's members in order.

    With `presume`, a CSR matrix comes back unread.
    """
    if is_matrix(data):
        sets = _sorted_columns(data, name, n_threads, presume)
    else:
        parts = [sort_sets(batch, n_threads) for batch in batches_of_tokens(data, name)]
        sets = concatenate(parts, n_threads)
    return joinable(sets)


def joinable(sets: Sets) -> Sets:
    if max(len(sets), len(sets.members)) > MAX_JOINED and (
        max(len(sets), sets.sizes.max()) > MAX_JOINED
    ):
        raise ValueError(f"a join takes at most {MAX_JOINED:,} sets, of as many members each")
    return sets


def concatenate(parts: Sequence[Sets], n_threads: int | None = 1) -> Sets:
    if len(parts) == 1:
        return parts[0]
    offsets = np.cumsum(np.concatenate([[0], *(part.sizes for part in parts)]), dtype=np.int64)
    widths = {part.n_columns for part in parts}  # tokens have none, and obey none
    members = concatenated([part.members for part in parts], n_threads)
    return Sets(offsets, members, widths.pop() if len(widths) == 1 else None)


def sample(sets: Sets, size: int, n_threads: int | None) -> Sets:
    """About `size` of the sets, the same ones every time.

    Of large sets it takes down to a third as many, lest the sample cost as much as it saves.
    """
    affordable = len(sets) // 64 + _FEW_MEMBERS * len(sets) // (len(sets.members) + 1)
    size = min(size, max(size // 3, affordable, 1))
    return sets if len(sets) <= size else take_sets(sets, spread(len(sets), size), n_threads)


def spread(n_rows: int, size: int) -> NDArray[np.intp]:
    """About `size` distinct positions below `n_rows`, rising."""
    # Multiples of the golden ratio spread evenly, and fall in step with no pattern of rows.
    return distinct((np.arange(size) * (5**0.5 - 1) / 2 % 1 * n_rows).astype(np.intp))


def is_matrix(data: SetsLike) -> bool:
    """Whether `data` is rows of numbers, as opposed to collections of tokens."""
    if isinstance(data, np.ndarray) and data.dtype.kind in "SUT":
        return False
    return (
        is_sparse(data)
        or len(getattr(data, "shape", ())) > 1
        or (hasattr(data, "__array__") and not isinstance(data, Iterable))
    )


def unread_csr(data: SetsLike, name: str) -> Sets | None:
    """A CSR matrix in place, with its entries yet to be checked; None for any other input."""
    if not (is_sparse(data) and data.format == "csr" and data.ndim == 2 and data.shape[1]):
        return None
    values, columns, offsets = csr_arrays(data, name)
    return _as_sets(offsets, columns, data.shape[1], values)


def batches_of_rows(rows: Rows, n_threads: int | None) -> Iterator[Sets]:
    """The non-zero columns of checked rows, in at least one batch."""
    if rows.is_sparse:
        offsets, columns = rows.offsets, rows.columns
        if len(zeros := np.flatnonzero(rows.values == 0)):
            offsets, columns = offsets - np.searchsorted(zeros, offsets), np.delete(columns, zeros)
        yield _as_sets(offsets, columns, rows.n_columns)
        return
    size = max(1, _BATCH // (rows.n_columns + 1))
    for start in range(0, max(len(rows), 1), size):
        block = rows.values[start : start + size]
        if not rows.is_packed:
            block = np.packbits(block if block.dtype == bool else block != 0, axis=1)
        yield sets_of_bits(block, rows.n_columns, n_threads)


def batches_of_tokens(collections: SetsLike, name: str) -> Iterator[Sets]:
    """The tokens of each collection, in at least one batch."""
    if isinstance(collections, str | bytes):
        raise TypeError(
            f"{name} is a string, not an iterable of collections of tokens; "
            "simkern.text.shingles turns texts into sets"
        )
    if not isinstance(collections, Iterable):
        raise TypeError(
            f"{name} must be a matrix or an iterable of collections of tokens, "
            f"not {type(collections).__name__}"
        )
    if _is_nested_numbers(collections):
        raise TypeError(
            f"{name} is nested lists of numbers, which could be rows of a matrix or sets of "
            f"integers; pass numpy.array({name}) for rows, or map(set, {name}) for sets"
        )
    reader = TokenReader(collections, name)
    yield reader.read(_BATCH)
    while len(batch := reader.read(_BATCH)):
        yield batch


def _sorted_columns(matrix: Any, name: str, n_threads: int | None, presume: bool) -> Sets:
    if getattr(matrix, "shape", ()) and matrix.shape[0] > MAX_JOINED:
        raise ValueError(f"{name} has more than {MAX_JOINED:,} sets, the most for a join")
    if (csr := unread_csr(matrix, name)) is not None:
        with suppress(UnmetConditions):
            return csr if presume else sort_sets(csr, n_threads)
    return concatenate(
        list(batches_of_rows(as_rows(matrix, name, n_threads), n_threads)), n_threads
    )


def _as_sets(offsets: Any, columns: Any, n_columns: int, values: Any = None) -> Sets:
    members = columns.view(f"u{columns.itemsize}")
    return Sets(offsets.astype(np.int64, copy=False), members, n_columns, values)


def _is_nested_numbers(data: object) -> bool:
    """Whether the functions that take rows would take `data` too, ragged or not."""
    if not isinstance(data, list | tuple):
        return False
    kinds: set[type] = set()
    for row in data:
        if not (isinstance(row, list | tuple) or getattr(row, "ndim", 0) > 0):
            return False
        kinds.update(map(type, row))
        if not all(issubclass(kind, Number | np.bool_) for kind in kinds):
            return False
    return bool(kinds)
