"""A few seeds of each fuzzer."""

import numpy as np

from tests.forms import over
from tests.fuzz import TRIALS


@over("trial", TRIALS)
def test_a_short_run(tmp_path, trial):
    for seed in range(25):
        print("seed", seed)  # shown if the test fails
        trial(np.random.default_rng(seed), tmp_path)
