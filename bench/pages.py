"""A corpus of any size that is like web pages, as files of JSON Lines.

A page joins 25 runs of 27 words from the news stories, about 4 kB. Every tenth page is a copy of
an earlier one with another last run, which gives a Jaccard similarity of about 0.92.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import data

COPY_EVERY = 10
_RUNS, _WORDS = 25, 27


def folder(n_pages: int, n_files: int) -> Path:
    """Written once, into the cache."""
    path = data.CACHE / f"pages-{'real' if data.FOLDER else 'generated'}-{n_pages}-{n_files}"
    if path.exists():
        return path
    words = " ".join(data.texts("reuters")).split()
    runs = [json.dumps(" ".join(words[i : i + _WORDS]))[1:-1] for i in range(0, len(words), _WORDS)]
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(runs), size=(n_pages, _RUNS), dtype=np.int32)
    copies = np.arange(COPY_EVERY - 1, n_pages, COPY_EVERY)
    originals = rng.integers(copies)
    drawn[copies, :-1] = drawn[originals - (originals % COPY_EVERY == COPY_EVERY - 1), :-1]

    draft = path.with_suffix(".draft")
    draft.mkdir(parents=True, exist_ok=True)
    for number, ids in enumerate(np.array_split(np.arange(n_pages), n_files)):
        with open(draft / f"{number:04}.jsonl", "w") as file:
            for page, row in zip(ids, drawn[ids].tolist(), strict=True):
                text = " ".join(map(runs.__getitem__, row))
                file.write(f'{{"id": "{page}", "text": "{text}"}}\n')
    return draft.rename(path)


def read(file: Path) -> Iterator[str]:
    with open(file) as lines:
        yield from (json.loads(line)["text"] for line in lines)


def load(file: Path) -> list[str]:
    return list(read(file))


def as_bag(path: Path):
    import dask
    import dask.bag

    return dask.bag.from_delayed([dask.delayed(load)(file) for file in sorted(path.iterdir())])
