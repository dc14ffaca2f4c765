"""Prints what each stage of Dask's deduplication costs: ``python -m bench.dask_stages [PAGES]``.

The tasks run one at a time in this process, so the times leave out the network and the scheduler.
Bytes are those of a stage's results as Dask would send them.
"""

import pickle
import sys
import time
from collections import Counter

from dask.callbacks import Callback
from dask.utils import key_split

import simkern.dask
from bench import pages

N_PARTITIONS = 8  # the most that one round of a shuffle serves
PART_OF = {"split": "shuffle", "join": "shuffle", "thin": "chain", "dropped": "settle"}
STAGES = "read", "sketch", "chain", "plan", "deal", "settle", "tabulate"


class Meter(Callback):
    def __init__(self) -> None:
        self.seconds, self.n_bytes = Counter(), Counter()

    def _pretask(self, key, graph, state) -> None:
        self.start = time.perf_counter()

    def _posttask(self, key, result, graph, state, worker) -> None:
        name = key_split(key)
        # The rest is nearly all the reading and parsing of the files.
        stage = name if name in STAGES else PART_OF.get(name, "read")
        self.seconds[stage] += time.perf_counter() - self.start
        if name in (*STAGES, "join", "dropped") and name != "settle":  # whose result stays
            self.n_bytes[stage] += len(pickle.dumps(result, 5))


def main() -> None:
    n_pages = int(sys.argv[1]) if sys.argv[1:] else 200_000
    found = simkern.dask.find_duplicates(pages.as_bag(pages.folder(n_pages, N_PARTITIONS)))
    with Meter() as meter:
        found.compute(scheduler="synchronous", optimize_graph=False)
    print("| Stage | µs a page | Bytes a page |\n|---|---|---|")
    for stage in *STAGES, "shuffle":
        microseconds, n_bytes = 1e6 * meter.seconds[stage], meter.n_bytes[stage]
        print(f"| {stage} | {microseconds / n_pages:.3f} | {n_bytes / n_pages:,.1f} |")


if __name__ == "__main__":
    main()
