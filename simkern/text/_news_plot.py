"""The stacked plot of the news cycle: the only module that needs Matplotlib."""

import numpy as np
from matplotlib import colormaps, dates, pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

_LABEL_WIDTH = 52
_LEGEND_ROWS = 25


def draw_stack(
    ax: Axes | None, times: NDArray[np.datetime64], counts: NDArray[np.int64], phrases: list[str]
) -> Axes:
    """Draw a band for each row of `counts`, numbered at its widest and named in the legend."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=(13, 5.5), layout="constrained")
    ax.set_ylabel("Texts that mention a thread")
    ax.spines[["top", "right"]].set_visible(False)
    if not phrases:
        return ax
    order = np.argsort(counts.argmax(axis=1), kind="stable")
    counts = counts[order]
    # The palette pairs a dark and a light shade of each hue; neighbours should differ in hue.
    colors = colormaps["tab20"]([(2 * k + k // 10 % 2) % 20 for k in range(len(order))])
    labels = [f"{k + 1}  {_shortened(phrases[thread])}" for k, thread in enumerate(order)]
    ax.stackplot(times, counts, labels=labels, colors=colors, linewidth=0)

    centres = counts.cumsum(axis=0) - counts / 2
    for k, busiest in enumerate(counts.argmax(axis=1)):
        badge = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": colors[k]}
        place = times[busiest], centres[k, busiest]
        ax.annotate(str(k + 1), place, ha="center", va="center", fontsize=7, bbox=badge)
    columns = -(-len(order) // _LEGEND_ROWS)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9, ncols=columns)
    locator = ax.xaxis.get_major_locator()
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(x=0)
    return ax


def _shortened(phrase: str) -> str:
    cut = phrase if len(phrase) <= _LABEL_WIDTH else f"{phrase[: _LABEL_WIDTH - 1].rstrip()}…"
    return cut.replace("$", r"\$")  # two of them would start a formula
