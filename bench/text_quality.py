"""Prints the quality tables of the text pages in docs/: ``python -m bench.text_quality``.

It needs SIMKERN_DATA, with cranfield/{docs,queries}.jsonl.gz and qrels.tsv.
"""

import csv
import gzip
import json
from collections import defaultdict

import numpy as np

import simkern
from bench import data
from simkern import text


def records(name: str) -> list[dict]:
    with gzip.open(data.FOLDER / name, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def start_table(*columns: str) -> None:
    print("\n|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")


def duplicates() -> None:
    stories = data.texts("reuters")
    start_table("Threshold", "Dropped by the exact join", "Precision", "Recall", "Worst recall")
    for threshold in (0.5, 0.7, 0.8, 0.9):
        pairs = simkern.similar_pairs(text.shingles(stories), threshold=threshold)
        exact = set(zip(pairs.left.tolist(), pairs.right.tolist(), strict=True))
        dropped = ~text.find_duplicates(stories, threshold, recall=1).keep
        precisions, recalls = [], []
        for seed in range(10):
            found = text.find_duplicates(stories, threshold, seed=seed)
            rows = np.flatnonzero(~found.keep)
            precisions += [(found.representative[row], row) in exact for row in rows]
            recalls.append((~found.keep)[dropped].mean())
        shares = np.mean(precisions), np.mean(recalls), min(recalls)
        print(f"| {threshold} | {dropped.sum()} |", " | ".join(f"{s:.2%}" for s in shares), "|")


def misspelt(name: str, n_edits: int, rng: np.random.Generator) -> str:
    for _ in range(n_edits):
        at, letter = rng.integers(len(name) + 1), chr(rng.integers(97, 123))
        name = (
            name[:at] + (letter, letter + name[at : at + 1], "")[rng.integers(3)] + name[at + 1 :]
        )
    return name


def matches() -> None:
    names, rng = data.texts("companies"), np.random.default_rng(0)
    # Names that differ only in case and punctuation count as one.
    same = text.find_duplicates(names, 1, size=100).representative
    rows = rng.choice(len(names), 5000, replace=False)
    start_table("Typing errors", "Right at k = 1", "Right within k = 5")
    for n_edits in (1, 2, 3):
        found = text.match([misspelt(names[row], n_edits, rng) for row in rows], names, k=5)
        right = same[found.right] == same[rows[found.left]]
        firsts = right[np.diff(found.left, prepend=-1) > 0].sum()
        print(f"| {n_edits} | {firsts / 5000:.1%} | {len(set(found.left[right])) / 5000:.1%} |")


def quality(indices: np.ndarray, relevant: list[list[int]]) -> tuple[float, float]:
    """Mean average precision, and the precision of the first ten."""
    good = np.array([np.isin(row, ids) for row, ids in zip(indices, relevant, strict=True)])
    precisions = good.cumsum(axis=1) / np.arange(1, good.shape[1] + 1)
    return np.mean((precisions * good).sum(axis=1) / list(map(len, relevant))), good[:, :10].mean()


def retrieval() -> None:
    documents, topics = records("cranfield/docs.jsonl.gz"), records("cranfield/queries.jsonl.gz")
    position = {document["id"]: row for row, document in enumerate(documents)}
    judged = defaultdict(list)
    with open(data.FOLDER / "cranfield/qrels.tsv", encoding="utf-8") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            if int(row["relevance"]):
                judged[int(row["query_id"])].append(position[int(row["doc_id"])])
    texts = [f"{document['title']} {document['text']}" for document in documents]
    queries, relevant = [t["text"] for t in topics], [judged[t["id"]] for t in topics]
    start_table("Scoring", "MAP", "Precision at 10")
    for scoring in ("tfidf", "bm25"):
        hits = text.TextIndex(texts, scoring=scoring).search(queries, len(texts))
        print("| `{}` | {:.3f} | {:.3f} |".format(scoring, *quality(hits.indices, relevant)))

    # Planted: the reader is near one relevant document, and prominence is noise.
    rng = np.random.default_rng(0)
    prominence, locations = rng.lognormal(size=len(texts)), rng.normal(0, 3, (len(texts), 2))
    near = locations[[ids[0] for ids in relevant]] + rng.normal(0, 0.2, (len(queries), 2))
    start_table("Scoring", "Location", "Prominence", "MAP: text alone", "default", "learnt")
    for scoring in ("tfidf", "bm25"):
        index = text.TextIndex(texts, scoring=scoring, prominence=prominence, locations=locations)
        defaults = index.weights_
        learnt = index.fit_weights(queries[::2], relevant[::2], near=near[::2]).weights_
        cells = [learnt["location"], learnt["prominence"]]
        for weights in ({"location": 0, "prominence": 0}, defaults, learnt):
            hits = index.search(queries[1::2], len(texts), near=near[1::2], weights=weights)
            cells.append(quality(hits.indices, relevant[1::2])[0])
        print(f"| `{scoring}` |", " | ".join(f"{cell:.3f}" for cell in cells), "|")


if __name__ == "__main__":
    if data.FOLDER is None:
        raise SystemExit("SIMKERN_DATA must name the folder of data sets")
    duplicates()
    matches()
    retrieval()
