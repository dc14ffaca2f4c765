"""Inputs: real ones from the folder that SIMKERN_DATA names, or else generated stand-ins.

The folder holds these files. Those of text have a JSON object a line, with a "text".

    fashion-mnist/fashion-mnist.npz   train and test, uint8
    glove-50d/vectors.npy             the first 200,000 vectors of glove.6B.50d
    sift10k/sift10k.npz               base, queries and groundtruth of a BIGANN sample
    cities/latlon.npy                 GeoNames cities, in degrees
    molecules/morgan2_2048.npz        packed: 2,048-bit Morgan fingerprints
    reuters21578/docs.jsonl.gz        Reuters-21578, with a "title" too
    kjv/verses.jsonl.gz, company-names/names.jsonl.gz, cities/names.jsonl.gz
"""

import gzip
import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

FOLDER = Path(os.environ["SIMKERN_DATA"]) if os.environ.get("SIMKERN_DATA") else None
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "simkern-bench"

# For each corpus: its file, and its stand-in's number of texts and mean words a text.
CORPORA = {
    "reuters": ("reuters21578/docs.jsonl.gz", 20_000, 130),
    "verses": ("kjv/verses.jsonl.gz", 31_000, 25),
    "companies": ("company-names/names.jsonl.gz", 30_000, 3),
    "cities": ("cities/names.jsonl.gz", 171_000, 1.5),
}


def gaussian(n_rows: int, width: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((n_rows, width), dtype=np.float32)


def clustered(n_rows: int, width: int, spread: float = 0.7) -> np.ndarray:
    """Rows around 100 centres."""
    centres = gaussian(100, width, seed=1)
    members = np.random.default_rng(2).integers(len(centres), size=n_rows)
    return centres[members] + np.float32(spread) * gaussian(n_rows, width)


def random_bits(n_rows: int, n_bits: int) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=(n_rows, n_bits // 8), dtype=np.uint8)


@cache
def fashion_mnist() -> np.ndarray:
    """70,000 × 784 uint8: the 10,000 test images, then the training images."""
    if not FOLDER:
        return (64 + 64 * clustered(70_000, 784)).clip(0, 255).astype(np.uint8)
    with np.load(FOLDER / "fashion-mnist/fashion-mnist.npz") as file:
        return np.vstack([file["test"], file["train"]])


@cache
def glove() -> np.ndarray:
    """200,000 × 50 float32, shuffled, since frequent words come first."""
    rows = np.load(FOLDER / "glove-50d/vectors.npy") if FOLDER else clustered(200_000, 50)
    return np.random.default_rng(0).permutation(rows)


@cache
def cities() -> np.ndarray:
    """About 171,000 (latitude, longitude) in radians, shuffled."""
    degrees = np.load(FOLDER / "cities/latlon.npy") if FOLDER else 20 * clustered(171_000, 2, 0.1)
    return np.random.default_rng(0).permutation(np.radians(degrees, dtype=np.float64))


def molecules() -> np.ndarray:
    """About 15,000 fingerprints of 2,048 packed bits."""
    if not FOLDER:
        return np.packbits(clustered(15_000, 2048) > 2.5, axis=1)
    with np.load(FOLDER / "molecules/morgan2_2048.npz") as file:
        return file["packed"]


def sift() -> dict[str, np.ndarray]:
    if not FOLDER:
        pytest.skip("the published ground truth needs SIMKERN_DATA")
    with np.load(FOLDER / "sift10k/sift10k.npz") as file:
        return dict(file)


@cache
def texts(corpus: str, field: str = "text") -> list[str]:
    """The texts of a corpus that are not empty. A stand-in's words follow Zipf's law."""
    name, n_texts, mean_words = CORPORA[corpus]
    if FOLDER:
        with gzip.open(FOLDER / name, "rt", encoding="utf-8") as lines:
            return [text for line in lines if (text := json.loads(line)[field])]
    rng = np.random.default_rng(0)
    letters = np.array(list("eeetttaaooiinnsshrrdlcumwfgypbvk"))
    words = np.array(["".join(rng.choice(letters, n)) for n in rng.integers(3, 10, 50_000)])
    ends = np.cumsum(rng.geometric(1 / mean_words, n_texts))
    ranks = (len(words) ** rng.random(ends[-1])).astype(int) - 1
    return [" ".join(text) for text in np.split(words[ranks], ends[:-1])]


@cache
def tfidf(corpus: str, unit: str = "word") -> sparse.csr_matrix:
    """Shuffled float32 TF-IDF rows of unit length, over words or character trigrams."""
    text = pytest.importorskip("sklearn.feature_extraction.text")
    options = {"analyzer": "char_wb", "ngram_range": (3, 3)} if unit == "char" else {}
    rows = text.TfidfVectorizer(dtype=np.float32, **options).fit_transform(texts(corpus))
    order = np.random.default_rng(0).permutation(rows.shape[0])
    return rows[order].sorted_indices()


@cache
def embeddings() -> np.ndarray:
    """18,000 × 384 float32: all-MiniLM-L6-v2 on headlines, verses and names, computed once."""
    if not FOLDER:
        rows = clustered(18_000, 384)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)
    path = CACHE / "all-MiniLM-L6-v2.npy"
    if not path.exists():
        sentences = texts("reuters", "title")[:10_000]
        sentences += texts("verses")[::10][:3000] + texts("companies")[::5][:5000]
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, np.random.default_rng(0).permutation(_embed(sentences)))
    return np.load(path)


def _embed(sentences: list[str]) -> np.ndarray:
    """Mean-pooled unit vectors, in order of length: batches of one length need no padding."""
    hub, onnx, tokenizers = map(
        pytest.importorskip, ("huggingface_hub", "onnxruntime", "tokenizers")
    )
    model = "Xenova/all-MiniLM-L6-v2"
    tokenizer = tokenizers.Tokenizer.from_pretrained(model).compile()
    session = onnx.InferenceSession(hub.hf_hub_download(model, "onnx/model.onnx"))
    by_length: dict[int, list[list[int]]] = {}
    for sentence in sentences:
        tokens = [int(token) for token in tokenizer.encode(sentence).ids if token]  # 0 is padding
        by_length.setdefault(len(tokens), []).append(tokens)
    pooled = []
    for group in by_length.values():
        for start in range(0, len(group), 64):
            ids = np.array(group[start : start + 64], dtype=np.int64)
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            pooled.append(session.run(None, inputs)[0].mean(axis=1))
    rows = np.vstack(pooled)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
