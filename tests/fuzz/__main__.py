"""Run trials with consecutive seeds, each on an instruction set of its own choosing."""

import argparse
import faulthandler
import itertools
import secrets
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from simkern import _isa
from tests.fuzz import TRIALS

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("--trial", choices=TRIALS, action="append", help="by default all, in turn")
parser.add_argument("--seed", type=int, default=secrets.randbits(32), help="the first one")
parser.add_argument("--seconds", type=float, default=300, help="0 runs only the first seed")
options = parser.parse_args()

warnings.simplefilter("error")
deadline = time.monotonic() + options.seconds
with tempfile.TemporaryDirectory() as folder:
    for seed in itertools.count(options.seed):
        _isa.use(_isa.USABLE[seed % len(_isa.USABLE)])
        for name in options.trial or TRIALS:
            # Before the trial, since a crash leaves no chance to say how to repeat it.
            print(f"\r--trial {name:10} --seed {seed} ", end="", flush=True)
            faulthandler.dump_traceback_later(60, exit=True)
            TRIALS[name](np.random.default_rng(seed), Path(folder))
        if time.monotonic() >= deadline:
            break
print(f"\nSeeds {options.seed} to {seed} passed.")
