"""Distances, nearest neighbours and MinHash on scikit-learn's handwritten digits."""

import time
from collections.abc import Callable
from timeit import repeat

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors

import simkern


def milliseconds(call: Callable[[], object]) -> float:
    time.sleep(0.15)  # Let the other library's idle threads stop spinning.
    return 1000 * min(repeat(call, number=1, repeat=5))


def compare(job: str, ours: Callable[[], object], theirs: Callable[[], object], note: str) -> None:
    our_time, their_time = milliseconds(ours), milliseconds(theirs)
    print(f"{job:24}{our_time:7.1f} ms{their_time:12.1f} ms{their_time / our_time:7.1f}x   {note}")


def distances(rows: np.ndarray, metric: str) -> None:
    def ours() -> np.ndarray:
        return simkern.pairwise_distances(rows, metric=metric)

    def theirs() -> np.ndarray:
        return pairwise_distances(rows, metric=metric)

    compare(f"{metric} matrix", ours, theirs, f"differ by {abs(ours() - theirs()).max():.0e}")


def neighbours(images: np.ndarray, labels: np.ndarray, k: int = 5) -> None:
    train, test, train_labels, test_labels = train_test_split(images, labels, random_state=0)

    def ours() -> np.ndarray:
        return simkern.knn(test, train, k=k).indices

    def theirs() -> np.ndarray:
        return NearestNeighbors().fit(train).kneighbors(test, k)[1]

    def accuracy(indices: np.ndarray) -> str:
        votes = [np.bincount(voters).argmax() for voters in train_labels[indices]]
        return f"{np.mean(votes == test_labels):.1%}"

    note = f"accuracy {accuracy(ours())} and {accuracy(theirs())}"
    compare(f"{k} nearest neighbours", ours, theirs, note)


def minhash(sets: np.ndarray, n_hashes: int = 128) -> None:
    """The Hamming distance between signatures estimates the Jaccard distance between sets."""
    signatures = simkern.minhash(sets, n_hashes)
    error = abs(simkern.pdist(signatures, "hamming") - simkern.pdist(sets, "jaccard")).mean()
    elapsed = milliseconds(lambda: simkern.minhash(sets, n_hashes))
    job = f"MinHash, {n_hashes} hashes"
    print(f"{job:24}{elapsed:7.1f} ms{'':26}estimates Jaccard with a mean error of {error:.3f}")


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    inked = images > 7
    info = simkern.info()
    print(f"{len(images):,} images of 8 x 8 pixels; {info['isa']}, {info['n_threads']} threads\n")
    print(f"{'simkern':>34}{'scikit-learn':>15}")
    for metric in ("euclidean", "cosine", "manhattan", "chebyshev"):
        distances(images, metric)
    distances(inked, "jaccard")
    neighbours(images, labels)
    minhash(inked)


if __name__ == "__main__":
    main()
