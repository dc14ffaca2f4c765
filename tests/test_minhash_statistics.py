"""The signatures behave as those of truly random hash functions do, however regular the ids."""

import numpy as np
import pytest
from scipy import stats

from simkern import minhash
from tests.forms import over
from tests.set_oracle import as_csr

N_HASHES = 128
IDS = {
    "consecutive": lambda rng, n: np.arange(n),
    "stride 1000": lambda rng, n: np.arange(n) * 1000,
    "stride 2**32": lambda rng, n: np.arange(n) << 32,
    "stride 2**38 + 1": lambda rng, n: np.arange(n) * (2**38 + 1),
    "random": lambda rng, n: rng.integers(0, 2**63 - 1, n),
}
# (members of each set, members shared), so that Jaccard is 1/2, 2/3 or 1/19.
SHAPES = [(3, 2), (10, 1), (10, 8), (100, 80), (1000, 800), (10_000, 8000), (100_000, 80_000)]


def matches(ids, size, shared, seed):
    """Which slots agree, for each of the disjoint pairs of sets that the ids make."""
    unions = ids.reshape(-1, 2 * size - shared)
    first, second = (as_csr(part) for part in (unions[:, :size], unions[:, -size:]))
    return minhash(first, N_HASHES, seed=seed) == minhash(second, N_HASHES, seed=seed)


def scatter_dependence(union):
    """Two slots that members fall in cannot share a winner: their indicators' correlation."""
    reached = 1 - 2 * (1 - 1 / N_HASHES) ** union + (1 - 2 / N_HASHES) ** union
    return -reached / (union - 1)


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) <= 4.5 * stats.sem(samples)


@over("ids", IDS)
@pytest.mark.parametrize(("size", "shared"), SHAPES)
def test_bias_variance_and_band_collisions(rng, ids, size, shared):
    union = 2 * size - shared
    jaccard = shared / union
    n_pairs = min(2000, 1_200_000 // union)
    chosen = ids(rng, n_pairs * union)
    agree = np.concatenate([matches(chosen, size, shared, seed) for seed in range(10)])
    estimates = agree.mean(axis=1)
    assert_mean(estimates, jaccard)

    covariance = scatter_dependence(union) * jaccard * (1 - jaccard)
    variance = (jaccard * (1 - jaccard) + (N_HASHES - 1) * covariance) / N_HASHES
    assert_mean((estimates - jaccard) ** 2, variance)

    for n_rows in (2, 4, 8) if jaccard > 0.1 else (2,):
        # To first order in the covariance; what is left out is below a thousandth of the rate.
        n_couples = n_rows * (n_rows - 1) / 2
        rate = jaccard**n_rows + n_couples * covariance * jaccard ** (n_rows - 2)
        for bands in (
            agree.reshape(len(agree), n_rows, -1),
            agree.reshape(len(agree), -1, n_rows).swapaxes(1, 2),
        ):
            assert_mean(bands.all(axis=1).mean(axis=1), rate)


@over("ids", IDS)
def test_different_single_members_agree_nowhere(rng, ids):
    # Chance gives 2**-31 for a pair of ids, whose slots then agree together.
    assert not matches(ids(rng, 40_000), 1, 0, 0).any()


@over("size", [2, 5, 40, 1000])
def test_each_member_of_one_set_wins_equally_often_over_seeds(size):
    wins = np.zeros(size)
    singles = as_csr(np.arange(size)[:, None])
    for seed in range(400):
        winners = minhash(singles, 16, seed=seed).argmin(axis=0)
        wins += np.bincount(winners, minlength=size)
    assert stats.chisquare(wins).pvalue > 1e-4
