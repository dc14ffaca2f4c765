"""Prints how the text jobs grow with the corpus: ``python -m bench.text_growth [MEGABYTES ...]``.

Each text joins quarters of four stories, and one in twenty is a copy. Memory is the peak that
tracemalloc sees beyond the texts, which leaves out the workers' buffers and an index's postings.
"""

import sys
from functools import partial

import numpy as np

from bench import data
from bench.harness import seconds
from bench.set_growth import peak_bytes
from simkern import text

JOBS = {job.__name__: job for job in (text.shingles, text.find_duplicates, text.TextIndex)}


def corpus(n_bytes: int) -> list[str]:
    stories = [story for story in data.texts("reuters") if len(story) > 400]
    quarters = [s[k * len(s) // 4 : (k + 1) * len(s) // 4] for s in stories for k in range(4)]
    n_texts = int(n_bytes / 4 / np.mean(list(map(len, quarters))))
    drawn = np.random.default_rng(0).integers(len(quarters), size=(n_texts, 4))
    drawn[::20] = drawn[: len(drawn[::20])]
    return ["".join(map(quarters.__getitem__, row)) for row in drawn.tolist()]


def main() -> None:
    print("| Text |", " | ".join(f"`{name}`" for name in JOBS), "|")
    print("|---" * (len(JOBS) + 1) + "|")
    for megabytes in map(int, sys.argv[1:] or (10, 100, 1000)):
        texts = corpus(megabytes * 10**6)
        calls = [partial(job, texts) for job in JOBS.values()]
        cells = (f"{seconds(call):.2f} s, {peak_bytes(call) / 1e6:,.0f} MB" for call in calls)
        print(f"| {megabytes:,} MB |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
