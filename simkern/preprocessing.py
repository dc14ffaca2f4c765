"""scikit-learn transformers."""

import simkern._sklearn  # noqa: F401

# isort: split

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

from simkern._minhash import minhash
from simkern._packed_bits import PackedBits
from simkern._set_input import SetsLike, is_matrix

__all__ = ["MinHasher"]


class MinHasher(TransformerMixin, BaseEstimator):
    """`simkern.minhash` as a transformer. Follow it with an estimator of ``metric="hamming"``.

    It learns nothing, so `transform` works without `fit`.

    Parameters
    ----------
    n_hashes : int, default 128
        The length of a signature.
    seed : int, default 0
        Chooses the hash functions.

    Attributes
    ----------
    n_features_in_, feature_names_in_
        Set when it is fitted on a matrix, and on a data frame.
    """

    def __init__(self, n_hashes: int = 128, *, seed: int = 0) -> None:
        self.n_hashes, self.seed = n_hashes, seed

    def fit(self, X: SetsLike, y: Any = None) -> Self:
        """Check the parameters, and note the columns of a matrix. An iterable is not read."""
        minhash([], self.n_hashes, seed=self.seed)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self._validated(X, reset=True)
        return self

    def transform(self, X: SetsLike) -> NDArray[np.uint32]:
        """The signatures of any sets that `simkern.minhash` takes: (n_sets, n_hashes) uint32."""
        return minhash(self._validated(X, reset=False), self.n_hashes, seed=self.seed)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names ``minhasher0``, ``minhasher1``, ...; `input_features` plays no part."""
        return np.array([f"minhasher{i}" for i in range(self.n_hashes)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _validated(self, X: SetsLike, reset: bool) -> SetsLike:
        if isinstance(X, PackedBits):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if is_matrix(X) or _holds_no_tokens(X):
            return validate_data(self, X, reset=reset, accept_sparse="csr")
        return X


def _holds_no_tokens(X: SetsLike) -> bool:
    """Whether X is an array of numbers, or nested lists of floats, which are never tokens."""
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "biufc"
    first = X[0] if isinstance(X, list | tuple) and X else None
    return isinstance(first, list | tuple) and any(isinstance(value, float) for value in first)
