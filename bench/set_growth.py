"""Prints how the joins grow with the number of sets: ``python -m bench.set_growth``.

Sets have 30 members, one of which every set has. Memory is the peak that tracemalloc sees beyond
the input, which leaves out only the buffers in which pairs are collected.
"""

import tracemalloc
from collections.abc import Callable
from functools import partial

import simkern
from bench.harness import seconds
from bench.set_data import near_copies


def add_and_query(sets: object) -> object:
    index = simkern.LSHIndex(0.8)
    index.add(sets)
    return index.query(sets)


JOBS = {
    "exact join": partial(simkern.similar_pairs, threshold=0.8),
    "join at recall 0.99": partial(simkern.similar_pairs, threshold=0.8, recall=0.99),
    "LSHIndex, add and query": add_and_query,
}


def peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main() -> None:
    print("| Sets |", " | ".join(f"{name}: ns, bytes a set" for name in JOBS), "|")
    print("|---" * (len(JOBS) + 1) + "|")
    for n in (200_000, 600_000, 2_000_000):
        sets, cells = near_copies(n, 30, n_shared=1), []
        for job in JOBS.values():
            call = partial(job, sets)
            peak, time = peak_bytes(call), min(seconds(call) for _ in range(2))
            cells.append(f"{1e9 * time / n:,.0f}, {peak / n:,.0f}")
        print(f"| {n:,} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
