"""The longest that Ctrl-C can wait in each call: ``python -m bench.interrupts [NAME ...]``.

A timer signals all through the call, and the longest gap between its handlers is that wait.
"""

import gc
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import simkern
from simkern import text
from tests.calls import CALLS, Inputs

Call = Callable[[], object]

_random = np.random.default_rng(0).random


def _copies(n_rows: int, n_columns: int) -> np.ndarray:
    return np.broadcast_to(_random(n_columns, np.float32), (n_rows, n_columns))


def _places(n_rows: int) -> np.ndarray:
    return _random((n_rows, 2), np.float32)


def _book(n_words: int) -> str:
    return " ".join(map(str, (1000 * _random(100_000)).astype(int))) * (n_words // 100_000)


# Each makes its input and returns the call. They have the longest steps that are known.
_CORNERS: dict[str, Callable[[], Call]] = {
    "many places": lambda: partial(simkern.Index, _places(10**7), "haversine"),
    "places matrix": lambda: partial(
        simkern.pairwise_distances, _places(1), _places(10**7), "haversine"
    ),
    "wide copies": lambda: partial(simkern.pdist, _copies(200, 10**5), "cosine"),
    "wide copies, knn": lambda: partial(simkern.knn, _copies(200, 10**5), k=5, metric="cosine"),
    "wide powers": lambda: partial(simkern.pdist, _random((100, 10**5)), "minkowski", p=2.5),
    "wide radius": lambda: partial(simkern.radius_neighbors, _copies(200, 10**5), radius=1),
    "one wide radius": lambda: partial(
        simkern.radius_neighbors, _random((1, 20)), _random((10**7, 20), np.float32), radius=9
    ),
    "many pairs": lambda: partial(simkern.similar_pairs, [{1}] * 6000, threshold=1),
    "one long text": lambda: partial(text.shingles, [_book(10**7)]),
    "two long texts": lambda: partial(text.find_reuse, [_book(5 * 10**6)] * 2),
}


def longest_wait(call: Call) -> tuple[float, float, str]:
    """The call's seconds, those of the longest wait, and the line at which that ended."""
    gc.freeze()  # or a collection would pause to visit the input
    marks = [(time.perf_counter(), "")]

    def mark(_signal: int, frame) -> None:
        place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        marks.append((time.perf_counter(), place))

    signal.signal(signal.SIGALRM, mark)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    times, places = zip(*marks, (time.perf_counter(), "the end"), strict=True)
    gaps = np.diff(times)
    return times[-1] - times[0], gaps.max(), places[gaps.argmax() + 1]


def main() -> None:
    given = Inputs(1_000_000)

    def on_a_million_rows(call: Callable[[Inputs], object]) -> Call:
        given.rows, given.bits, given.sparse, given.tokens  # noqa: B018
        return partial(call, given)

    cases = {name: partial(on_a_million_rows, call) for name, call in CALLS.items()} | _CORNERS
    print("| Call | Seconds | Longest wait | Until |\n|---|---|---|---|")
    for name in sys.argv[1:] or cases:
        print("| {} | {:.2f} | {:.2f} | {} |".format(name, *longest_wait(cases[name]())))


if __name__ == "__main__":
    main()
