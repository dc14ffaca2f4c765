"""The result of `track_memes`: its tables, the plot of the news cycle, and who reports first."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from simkern._parameters import as_integer
from simkern._table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Step = str | timedelta | np.timedelta64

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "D": 86400, "W": 7 * 86400}
_MONDAY = np.datetime64("1970-01-05", "us")  # steps count from here, so that weeks start right
_MOST_CELLS = 10**8


@dataclass(frozen=True, eq=False, repr=False)
class Threads(Table):
    """Phrases with their variants, the most mentioned first. A thread's number is its row."""

    phrase: NDArray[np.object_]
    mentions: NDArray[np.int64]
    sources: NDArray[np.int64]
    peak: NDArray[np.datetime64]


@dataclass(frozen=True, eq=False, repr=False)
class Mentions(Table):
    """The texts that mention each thread, by thread and time."""

    thread: NDArray[np.int64]
    text: NDArray[np.int64]
    phrase: NDArray[np.object_]
    time: NDArray[np.datetime64]
    source: NDArray[np.object_]


@dataclass(frozen=True, eq=False, repr=False)
class Volume(Table):
    """How many texts mention each thread in the step that starts at `time`."""

    time: NDArray[np.datetime64]
    thread: NDArray[np.int64]
    count: NDArray[np.int64]


@dataclass(frozen=True, eq=False, repr=False)
class Lags(Table):
    """How long after a thread's peak each source first mentions it, the earliest first."""

    source: NDArray[np.object_]
    lag_hours: NDArray[np.float64]
    reported: NDArray[np.int64]


class Memes:
    """Threads of quotations, as `track_memes` returns them.

    Attributes
    ----------
    threads : table
        `phrase` (the commonest variant), `mentions`, `sources` (how many) and `peak` (the median
        time of the mentions). The most mentioned come first.
    mentions : table
        `thread` (a row of `threads`), `text`, `phrase` (as quoted there), `time` and `source`.
        A text counts once for a thread.
    """

    def __init__(
        self, threads: Threads, mentions: Mentions, source_numbers: NDArray[np.int64] | None
    ) -> None:
        self.threads, self.mentions, self._source_numbers = threads, mentions, source_numbers

    def __repr__(self) -> str:
        return f"Memes with {len(self.mentions):,} mentions\n{self.threads!r}"

    def volume(self, top: int = 50, *, step: Step = "1D") -> Volume:
        """Count the mentions of the top threads over time.

        Parameters
        ----------
        top : int, default 50
            The number of threads.
        step : str or timedelta, default "1D"
            A number and one of the units s, min, h, D and W.

        Returns
        -------
        table
            `time` (the start of a step), `thread` and `count`, by time and thread. Steps in which
            a thread is not mentioned have no row.
        """
        top, rows = self._top(top)
        length = _as_step(step)
        steps = (self.mentions.time[rows] - _MONDAY) // length
        distinct, steps = np.unique(steps, return_inverse=True)
        cells, counts = np.unique(steps * top + self.mentions.thread[rows], return_counts=True)
        return Volume(_MONDAY + distinct[cells // top] * length, cells % top, counts)

    def plot(self, top: int = 20, *, step: Step = "1D", ax: "Axes | None" = None) -> "Axes":
        """Stack the volumes of the top threads. Needs ``pip install 'simkern[plot]'``.

        Threads are numbered in the order of their busiest steps, and named in the legend.

        Parameters
        ----------
        top : int, default 20
            The number of threads.
        step : str or timedelta, default "1D"
            As for `volume`.
        ax : matplotlib.axes.Axes, optional
            By default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        volume, length = self.volume(top, step=step), _as_step(step)
        try:
            from simkern.text._news_plot import draw_stack
        except ModuleNotFoundError as error:
            raise ImportError("plot needs Matplotlib: pip install 'simkern[plot]'") from error
        if not len(volume):
            return draw_stack(ax, volume.time, np.zeros((0, 0), np.int64), [])
        # An empty step at either end brings the stack down to the axis.
        columns = (volume.time - volume.time[0]) // length + 1
        shape = int(volume.thread.max()) + 1, int(columns[-1]) + 2
        if shape[0] * shape[1] > _MOST_CELLS:
            raise ValueError(f"step {step!r} makes {shape[1]:,} steps, too many to plot")
        counts = np.zeros(shape, np.int64)
        counts[volume.thread, columns] = volume.count
        times = volume.time[0] + (np.arange(shape[1]) - 1) * length
        return draw_stack(ax, times, counts, list(self.threads.phrase[: shape[0]]))

    def lag_table(self, top: int = 100, *, min_reported: int | None = None) -> Lags:
        """Rank the sources by how early they report.

        Parameters
        ----------
        top : int, default 100
            The number of threads.
        min_reported : int, optional
            The fewest of those threads that a source must mention; by default a tenth.

        Returns
        -------
        table
            `source`; `lag_hours`, the median over its threads of its first mention minus the
            peak; and `reported`, the number of those threads. The earliest come first.
        """
        top, rows = self._top(top)
        least = (
            top / 10 if min_reported is None else as_integer(min_reported, "min_reported", least=0)
        )
        if self._source_numbers is None:
            raise ValueError("lag_table needs the sources of the texts; give them to track_memes")
        mentions = self.mentions
        _, firsts = np.unique(
            self._source_numbers[rows] * top + mentions.thread[rows], return_index=True
        )
        source = self._source_numbers[firsts]
        delay = mentions.time[firsts] - self.threads.peak[mentions.thread[firsts]]
        hours = delay / np.timedelta64(1, "h")
        _, examples, reported = np.unique(source, return_index=True, return_counts=True)
        early, late = middles(hours[np.lexsort((hours, source))], reported)
        lag = (early + late) / 2
        order = np.lexsort((-reported, lag))
        order = order[reported[order] >= least]
        return Lags(mentions.source[firsts[examples[order]]], lag[order], reported[order])

    def _top(self, top: int) -> tuple[int, slice]:
        """How many of the top threads there are, and their rows of `mentions`."""
        top = min(as_integer(top, "top", least=1), len(self.threads))
        return top, slice(self.threads.mentions[:top].sum())


def middles(values: NDArray[Any], sizes: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The two values whose mean is the median, for sorted groups that lie end to end."""
    starts = np.cumsum(sizes) - sizes
    return values[starts + (sizes - 1) // 2], values[starts + sizes // 2]


def _as_step(step: Step) -> np.timedelta64:
    length = np.timedelta64(0, "us")
    if isinstance(step, str):
        if (parts := re.fullmatch(r"(\d{0,7}) ?(\w+)", step)) and parts[2] in _SECONDS:
            length += np.timedelta64(int(parts[1] or 1) * _SECONDS[parts[2]], "s")
    elif isinstance(step, timedelta | np.timedelta64):
        given = np.timedelta64(step)
        if np.datetime_data(given.dtype)[0] not in ("Y", "M", "generic"):  # of no fixed length
            length += given.astype("m8[us]")
    else:
        raise TypeError(f"step must be a string such as '6h', or a timedelta, not {step!r}")
    if not length > np.timedelta64(0, "us"):
        raise ValueError(f"step must be a positive number of s, min, h, D or W, not {step!r}")
    return length
