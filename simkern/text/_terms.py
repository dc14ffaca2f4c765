"""Texts as rows of term counts, and those as weighted rows for the search engine."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simkern._engine.copying import concatenated
from simkern._engine.rows import Rows, survey
from simkern._engine.sets import Sets
from simkern._engine.terms import Vocabulary, weigh
from simkern._row_arrays import offsets_of
from simkern.text._tokens import Tokens


class Counts(NamedTuple):
    """How often each text has each term, in CSR form with rising terms."""

    offsets: NDArray[np.int64]
    terms: NDArray[np.int32]
    counts: NDArray[np.uint32]

    @property
    def n_texts(self) -> int:
        return len(self.offsets) - 1

    def where(self, keep: NDArray[np.bool_]) -> "Counts":
        sizes = np.diff(self.offsets)
        entries = keep.repeat(sizes)
        return Counts(offsets_of(sizes[keep]), self.terms[entries], self.counts[entries])

    def weighted(self, factors: NDArray[np.float64], n_threads: int | None, **scaling: Any) -> Rows:
        """Rows with a column for each of `factors`; `weigh` explains the scaling."""
        values = weigh(Sets(self.offsets, self.terms), self.counts, factors, n_threads, **scaling)
        index = np.int32 if len(values) < 2**31 else np.int64
        terms, offsets = self.terms.astype(index, copy=False), self.offsets.astype(index)
        rows = Rows.csr(values, terms, offsets, len(factors))
        survey(rows, n_threads)
        return rows


def count_terms(
    batches: Iterable[Tokens], vocabulary: Vocabulary, n_threads: int | None, *, learn: bool
) -> Counts:
    parts = [Counts(*vocabulary.count(batch.sets, learn, n_threads)) for batch in batches]
    return stack(parts, n_threads)


def stack(parts: Sequence[Counts], n_threads: int | None) -> Counts:
    if len(parts) == 1:
        return parts[0]
    offsets, terms, counts = zip(*parts, strict=True)
    sizes = np.concatenate([np.diff(part) for part in offsets])
    return Counts(
        offsets_of(sizes), concatenated(terms, n_threads), concatenated(counts, n_threads)
    )


def smooth_idf(frequencies: NDArray[np.int64], n_texts: int) -> NDArray[np.float64]:
    """scikit-learn's inverse document frequency."""
    return np.asarray(np.log((1 + n_texts) / (1 + frequencies)) + 1)
