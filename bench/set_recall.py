"""Prints the recall table of docs/sets.md: ``python -m bench.set_recall``.

A pair is a run of consecutive integers and the share of it that the threshold names, so its
similarity is exactly the threshold: the hardest case for LSH.
"""

import numpy as np
from datasketch import MinHash, MinHashLSH

import simkern
from bench.set_data import as_csr

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
SIZES = (5, 20, 100, 1000, 5000)
OUR_PAIRS, THEIR_PAIRS = 5000, 500


def subset_sizes(size: int) -> dict[float, int]:
    """For each threshold that sets of this size can meet exactly."""
    return {t: round(t * size) for t in THRESHOLDS if round(t * size) / size == t}


def ours(size: int) -> dict[float, float]:
    runs = np.arange(OUR_PAIRS * size).reshape(OUR_PAIRS, size)
    whole, recalls = as_csr(runs), {}
    for threshold, n in subset_sizes(size).items():
        index = simkern.LSHIndex(threshold)
        index.add(whole)
        recalls[threshold] = len(index.query(as_csr(runs[:, :n]))) / OUR_PAIRS
    return recalls


def datasketch(size: int) -> dict[float, float]:
    sizes, empty = subset_sizes(size), MinHash()
    indexes = {threshold: MinHashLSH(threshold) for threshold in sizes}
    n_found = dict.fromkeys(sizes, 0)
    for pair in range(THEIR_PAIRS):
        tokens = [b"%d" % member for member in range(pair * size, (pair + 1) * size)]
        sketch, sketches, n_done = empty.copy(), {}, 0
        for n in [*sizes.values(), size]:
            sketch.update_batch(tokens[n_done:n])
            sketches[n], n_done = sketch.copy(), n
        for threshold, index in indexes.items():
            index.insert(pair, sketch)
            n_found[threshold] += pair in index.query(sketches[sizes[threshold]])
    return {threshold: n / THEIR_PAIRS for threshold, n in n_found.items()}


def main() -> None:
    columns = [(ours(size), datasketch(size)) for size in SIZES]
    print("| Threshold |", " | ".join(f"{size:,} members" for size in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for t in THRESHOLDS:
        cells = (f"{a[t]:.1%} / {b[t]:.0%}" if t in a else "–" for a, b in columns)
        print(f"| {t} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
