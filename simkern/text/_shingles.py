"""Texts as sets of shingles."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from simkern._parameters import as_integer
from simkern._set_input import concatenate
from simkern.text._tokens import ALL_COLUMNS, read_shingles

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def shingles(
    texts: Iterable[str],
    size: int = 5,
    *,
    unit: str = "word",
    n_features: int | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> "csr_array[np.bool_]":
    """Turn each text into the set of its runs of `size` words or characters.

    Texts are normalised (NFKC) and case-folded. A word is a run of letters, marks and digits; in
    scripts written without spaces each character is a word. A text shorter than `size` is one
    shingle, and a text without words has none.

    Parameters
    ----------
    texts : iterable of str
        Read once.
    size : int, default 5
        The words or characters in a shingle.
    unit : {"word", "char"}, default "word"
        Characters are those of the words, joined and surrounded by single spaces.
    n_features : int, optional
        The number of columns, for code whose cost grows with it, such as scikit-learn's linear
        models. The default, 2**63 - 1, all but rules out that two shingles share a column.
    n_threads : int, optional
        By default the OpenMP setting, capped by the cores that the process may use.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    scipy.sparse.csr_array of bool
        A row for each text, ready for `minhash`, `similar_pairs`, `LSHIndex` or `knn`. A column
        is the hash of a shingle, the same on every CPU, OS and release.

    Examples
    --------
    >>> shingles(["To be, or not to be", "?"], size=2).sum(axis=1)
    array([4, 0])
    """
    width = ALL_COLUMNS if n_features is None else as_integer(n_features, "n_features", least=1)
    batches = read_shingles(
        texts, "texts", n_threads, progress, size=size, unit=unit, distinct=True, n_columns=width
    )
    sets = concatenate([batch.sets for batch in batches], n_threads)
    # scikit-learn's liblinear and libsvm models take only 32-bit indices.
    index = np.int32 if max(width, len(sets.members)) < 2**31 else np.int64
    columns = sets.members.view(np.int64).astype(index, copy=False)
    arrays: Any = np.ones(len(columns), bool), columns, sets.offsets.astype(index, copy=False)
    from scipy.sparse import csr_array  # here, since it takes as long to import as all the rest

    return csr_array(arrays, shape=(len(sets), width))
