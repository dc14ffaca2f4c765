"""MinHash signatures of sets."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from simkern._engine.sketch import write_signatures
from simkern._engine.tasks import UnmetConditions
from simkern._parameters import as_integer, as_seed
from simkern._progress import counted
from simkern._rows import as_rows
from simkern._set_input import SetsLike, batches_of_rows, batches_of_tokens, is_matrix, unread_csr

MAX_HASHES = 2**16


def minhash(
    sets: SetsLike,
    n_hashes: int = 128,
    *,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool = False,
) -> NDArray[np.uint32]:
    """Compute a MinHash signature for each set.

    The ``"hamming"`` distance between two signatures is an unbiased estimate of the Jaccard
    distance between their sets, and the signature of a union is the elementwise minimum of the
    signatures. The values are the same on every CPU, operating system and release.

    Parameters
    ----------
    sets : array, sparse matrix, PackedBits, or iterable of collections of str, bytes or int
        A row of a matrix stands for its non-zero columns. An integer token means the same as
        that column number, and a string the same as its UTF-8 bytes. An iterable is read once.
    n_hashes : int, default 128
        The length of a signature, at most 65,536. The estimate's standard error is at most
        ``0.5 / sqrt(n_hashes)``.
    seed : int, default 0
        Chooses the hash functions; from 0 to 2**64 - 1. Signatures can be compared only if they
        have the same `seed` and `n_hashes`.
    n_threads : int, optional
        By default the OpenMP setting, capped by the cores that the process may use.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    (n_sets, n_hashes) uint32 array
        An empty set has 2**32 - 1 throughout.

    Examples
    --------
    >>> a, b = minhash([range(0, 600), range(200, 800)], 1024)
    >>> round(float((a == b).mean()), 1)  # 400 shared of 800
    0.5
    """
    n_hashes = as_integer(n_hashes, "n_hashes", least=1, most=MAX_HASHES)
    seed = as_seed(seed)

    if not is_matrix(sets):
        parts, batches = [], batches_of_tokens(sets, "sets")
        for batch in counted(batches, len, None, "sets") if progress else batches:
            parts.append(np.empty((len(batch), n_hashes), np.uint32))
            write_signatures(batch, seed, parts[-1], n_threads, False)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    if (csr := unread_csr(sets, "sets")) is not None:
        out = np.empty((len(csr), n_hashes), np.uint32)
        with suppress(UnmetConditions):
            write_signatures(csr, seed, out, n_threads, progress)
            return out

    rows = as_rows(sets, "sets", n_threads)
    rest = out = np.empty((len(rows), n_hashes), np.uint32)
    batches = batches_of_rows(rows, n_threads)
    for batch in counted(batches, len, len(rows), "sets") if progress else batches:
        write_signatures(batch, seed, rest, n_threads, False)
        rest = rest[len(batch) :]
    return out
