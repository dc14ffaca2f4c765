"""An index's rows as a few immutable segments, oldest first, and when they are rewritten.

Each segment is several times the size of the next, so there are O(log n) of them, and a row is
copied O(log n) times however the rows arrive.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from simkern._engine.corpus import Corpus
from simkern._engine.metric import Metric
from simkern._engine.rows import Rows
from simkern._ids import Ids, present_ids
from simkern._row_arrays import can_stack, is_read_only_map, n_bytes, stack, stacked_bytes, take

_GROWTH = 4  # a segment is merged with those after it unless it has this many times their rows
_SMALL_BYTES = 1 << 16  # cheaper to copy on every add than to search apart
_LARGE_MAP_BYTES = 1 << 24  # a larger map may not fit in memory, so it is not merged
_MOST_WIDENING_BYTES = 1 << 24  # that a merge may add, by giving rows a wider dtype or storage
_LEAST_LIVE_SHARE = 0.75
_LEAST_LIVE_SHARE_OF_MAP = 0.25  # what is then copied is no larger than the screen it frees


class Segment(NamedTuple):
    corpus: Corpus
    ids: Ids
    n_bytes: int

    @property
    def is_large_map(self) -> bool:
        return self.n_bytes > _LARGE_MAP_BYTES and is_read_only_map(self.corpus.rows.values)

    @property
    def is_wasteful(self) -> bool:
        least = _LEAST_LIVE_SHARE_OF_MAP if self.is_large_map else _LEAST_LIVE_SHARE
        return self.ids.n_live < least * self.ids.n_rows

    def live_rows(self) -> Rows:
        rows, live = self.corpus.rows, self.ids.live
        return rows if live is None else take(rows, live.nonzero()[0])


def make_segment(metric: Metric, rows: Rows, ids: Ids) -> Segment:
    return Segment(Corpus(metric, rows), ids, n_bytes(rows))


def tidied(
    segments: Iterable[Segment], metric: Metric, n_threads: int | None
) -> tuple[Segment, ...]:
    """The same live rows in the same order, with small and wasteful segments rewritten."""
    groups: list[list[Segment]] = []
    for segment in segments:
        if segment.ids.n_live:
            groups.append([segment])
            while len(groups) > 1 and _should_merge(*groups[-2:]):
                groups[-2:] = [groups[-2] + groups[-1]]
    return tuple(
        _rewritten(group, metric, n_threads) if len(group) > 1 or group[0].is_wasteful else group[0]
        for group in groups
    )


def build_screens(segments: Iterable[Segment], n_threads: int | None) -> None:
    """Spare the next search the wait. A small segment may well be gone by then."""
    for segment in segments:
        if segment.n_bytes > 2 * _SMALL_BYTES:
            segment.corpus.prepare(n_threads)


def _should_merge(older: Sequence[Segment], newer: Sequence[Segment]) -> bool:
    n_older = n_newer = older_bytes = 0
    for segment in older:
        n_older += segment.ids.n_live
        older_bytes += segment.n_bytes
    for segment in newer:
        n_newer += segment.ids.n_live
    return (
        (n_older < _GROWTH * n_newer or older_bytes < _SMALL_BYTES)
        and not (older[0].is_large_map or newer[0].is_large_map)
        and _stack_well([*older, *newer])
    )


def _stack_well(segments: Sequence[Segment]) -> bool:
    parts = [segment.corpus.rows for segment in segments]
    widening = stacked_bytes(parts) - sum(segment.n_bytes for segment in segments)
    return widening <= _MOST_WIDENING_BYTES and can_stack(parts)


def _rewritten(group: Sequence[Segment], metric: Metric, n_threads: int | None) -> Segment:
    parts = [segment.live_rows() for segment in group]
    rows = stack(parts, n_threads) if len(parts) > 1 else parts[0]
    return make_segment(metric, rows, Ids(present_ids(segment.ids for segment in group)))
