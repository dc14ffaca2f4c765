"""An index of sets that finds those similar to a query."""

import threading
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from simkern._bands import bandings
from simkern._engine.pair_order import order_pairs
from simkern._engine.set_passes import sort_sets
from simkern._engine.sets import Sets
from simkern._engine.tasks import count_workers
from simkern._ids import ID_LIMIT, IdsLike, assign_ids, present_ids, remove_ids
from simkern._locks import Guarded
from simkern._lsh_segments import Scheme, Segment, after_adding, after_removing
from simkern._parameters import as_integer, as_seed, as_share
from simkern._set_input import MAX_JOINED, SetsLike, as_sorted_sets, concatenate
from simkern._storage import Contents, PathLike, read_file, write_file
from simkern._table import Pairs

_KIND = "LSHIndex"
_MOST_SLOTS = 256


class _State(NamedTuple):
    """Replaced whole by each change, so that a failed one leaves no trace."""

    segments: list[Segment]
    next_id: int
    n_columns: int | None  # of the first matrix that was added


class LSHIndex(Guarded):
    """Sets that can be searched for those with a Jaccard similarity of at least `threshold`.

    The index keeps the sets and verifies every candidate, so similarities are exact and none is
    below the threshold. It may be used from several threads at once, and can be pickled.

    Parameters
    ----------
    threshold : float, default 0.8
        Above 0 and at most 1.
    recall : float, default 0.99
        Each similar set, one exactly at the threshold too, is found with at least this
        probability over `seed`. Where LSH cannot deliver that (a recall of 1, or a very low
        threshold), the index holds what the exact join needs and finds them all.
    seed : int, default 0
        Chooses the hash functions.

    Examples
    --------
    >>> index = LSHIndex(threshold=0.6)
    >>> index.add([{"oak", "elm", "ash"}, {"fir", "yew"}], ids=[10, 20])
    array([10, 20])
    >>> index.query([{"oak", "elm", "ash", "box"}])
    Pairs: 1 row
    left  right  similarity
       0     10        0.75
    """

    def __init__(self, threshold: float = 0.8, *, recall: float = 0.99, seed: int = 0) -> None:
        threshold, self._recall = as_share(threshold, "threshold"), as_share(recall, "recall")
        # Nothing is known of the sets to come, and the deepest bands suffer least from crowding.
        options = [None, *bandings(threshold, self._recall, _MOST_SLOTS)]
        self._scheme = Scheme(threshold, options[-1], as_seed(seed))
        self._state = _State([], 0, None)
        self._guard_with(threading.Lock)

    def __len__(self) -> int:
        return sum(segment.ids.n_live for segment in self._state.segments)

    def __repr__(self) -> str:
        threshold, recall = self._scheme.threshold, self._recall
        return f"<LSHIndex: {len(self):,} sets, {threshold=}, {recall=}>"

    def add(
        self,
        sets: SetsLike,
        ids: IdsLike | None = None,
        *,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> NDArray[np.int64]:
        """Add a copy of some sets.

        Parameters
        ----------
        sets : array, sparse matrix, PackedBits, or iterable of collections of str, bytes or int
            As for `minhash`. All the matrices that an index is given must have one width.
        ids : array-like of int, optional
            A distinct, non-negative id for each set, none of them in the index. By default they
            count up from 0, and are never reused.
        n_threads : int, optional
            By default the OpenMP setting, capped by the cores that the process may use.
        progress : bool, default False
            Whether to show a progress bar.

        Returns
        -------
        int64 array
            The ids.
        """
        given = as_sorted_sets(sets, "sets", n_threads)
        copy = Sets(given.offsets.copy(), given.members.copy(), given.n_columns)
        return self._adopt(copy, ids, n_threads, progress)

    def remove(self, ids: IdsLike, *, n_threads: int | None = None) -> None:
        """Remove the sets with these ids. If one is unknown, raise and remove none."""
        count_workers(n_threads, 0)
        with self._changing:
            segments = self._state.segments
            remaining = remove_ids(ids, [segment.ids for segment in segments])
            segments = after_removing(self._scheme, segments, remaining, n_threads)
            self._state = self._state._replace(segments=segments)

    def query(
        self, sets: SetsLike, *, n_threads: int | None = None, progress: bool = False
    ) -> Pairs:
        """Find, for each of some sets, the similar ones in the index.

        Parameters
        ----------
        sets, n_threads, progress
            As for `add`. An empty set matches nothing.

        Returns
        -------
        table
            Columns ``left`` (a position in `sets`), ``right`` (an id) and ``similarity``, sorted
            by left and then right.
        """
        queries, state = as_sorted_sets(sets, "sets", n_threads), self._state
        _common_width(state, queries)
        keys = self._scheme.keys(queries, n_threads)
        parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        for segment in state.segments:
            largest = segment is state.segments[0]
            pairs = segment.finder.pairs(queries, keys, n_threads, progress and largest)
            if segment.ids.live is not None:
                pairs = pairs[segment.ids.live[pairs["right"]]]
            if len(pairs):
                left, positions, similarity = order_pairs(pairs, n_threads)
                parts.append((left, segment.ids.at(positions), similarity))
        left, right, similarity = map(np.concatenate, zip(*parts, strict=True))
        if len(parts) <= 2 and not ((left[1:] == left[:-1]) & (right[1:] < right[:-1])).any():
            return Pairs(left, right, similarity)
        order = np.lexsort((right, left))
        return Pairs(left[order], right[order], similarity[order])

    def save(self, path: PathLike) -> None:
        """Write the index to a file, which replaces any old one only once it is complete."""
        write_file(path, _KIND, self._contents())

    @classmethod
    def load(cls, path: PathLike, *, n_threads: int | None = None) -> Self:
        """Read an index that `save` wrote. A damaged file raises ValueError."""
        count_workers(n_threads, 0)
        index = cls.__new__(cls)
        with read_file(path, _KIND) as contents:
            index._restore(contents, n_threads)
        return index

    def __getstate__(self) -> tuple[Any, ...]:
        return tuple(self._contents())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._restore(Contents(*state), None)

    def _adopt(
        self, sets: Sets, ids: IdsLike | None, n_threads: int | None, progress: bool
    ) -> NDArray[np.int64]:
        with self._changing:
            state = self._state
            n_columns, segments = _common_width(state, sets), state.segments
            if len(self) + len(sets) > MAX_JOINED:
                raise ValueError(f"an LSHIndex holds at most {MAX_JOINED:,} sets")
            new, next_id = assign_ids(ids, len(sets), (s.ids for s in segments), state.next_id)
            if len(sets):
                keys = self._scheme.keys(sets, n_threads, progress)
                segments = after_adding(self._scheme, segments, new, sets, keys, n_threads)
            self._state = _State(segments, next_id, n_columns)
        return new.all().copy()

    def _contents(self) -> Contents:
        """Only the sets and their ids: the tables take about as long to rebuild as to read."""
        state = self._state
        parts = [segment.live_sets(None) for segment in state.segments]
        sets = concatenate(parts or [Sets(np.zeros(1, np.int64), np.empty(0, np.uint32))])
        metadata = {
            "threshold": self._scheme.threshold,
            "recall": self._recall,
            "seed": self._scheme.seed,
            "next_id": state.next_id,
            "n_columns": state.n_columns,
        }
        ids = present_ids(segment.ids for segment in state.segments)
        return Contents(metadata, {"ids": ids, "offsets": sets.offsets, "members": sets.members})

    def _restore(self, contents: Contents, n_threads: int | None) -> None:
        metadata, arrays = contents
        LSHIndex.__init__(
            self, metadata["threshold"], recall=metadata["recall"], seed=metadata["seed"]
        )
        if (n_columns := metadata["n_columns"]) is not None:
            n_columns = as_integer(n_columns, "n_columns", least=0)
        next_id = as_integer(metadata["next_id"], "next_id", least=0, most=ID_LIMIT)
        self._state = _State([], next_id, n_columns)
        sets = _stored_sets(arrays["offsets"], arrays["members"], n_threads)
        self._adopt(sets, arrays["ids"], n_threads, False)


def _common_width(state: _State, sets: Sets) -> int | None:
    if state.n_columns is None:
        return sets.n_columns
    if sets.n_columns not in (None, state.n_columns):
        raise ValueError(f"sets has {sets.n_columns} columns, but the index has {state.n_columns}")
    return state.n_columns


def _stored_sets(offsets: NDArray[Any], members: NDArray[Any], n_threads: int | None) -> Sets:
    if members.ndim != 1 or members.dtype not in (np.uint32, np.uint64):
        raise ValueError("its members are not a 1-D array of uint32 or uint64")
    if not (
        offsets.dtype == np.int64
        and offsets.ndim == 1
        and (offsets[0], offsets[-1]) == (0, len(members))
        and (offsets[1:] >= offsets[:-1]).all()
        and np.diff(offsets).max(initial=0) <= MAX_JOINED
    ):
        raise ValueError("its offsets do not divide its members into sets")
    return sort_sets(Sets(offsets, members), n_threads)
