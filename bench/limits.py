"""What the hardware allows: the least time for a matrix of dot products."""

import ctypes
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

from bench.harness import THREADS, seconds

_POOL = ThreadPoolExecutor(THREADS)


@cache
def _fma_bytes_per_second() -> float:
    source = Path(__file__).with_name("fma_rate.c")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/fma_rate.so"
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        multiply_add = ctypes.CDLL(library).multiply_add
    multiply_add.restype = ctypes.c_double

    def work(_thread: int) -> float:
        return multiply_add(ctypes.c_long(5_000_000), ctypes.c_float(0.5))

    best = min(seconds(lambda: list(_POOL.map(work, range(THREADS)))) for _ in range(8))
    return work(0) * THREADS / best


def _write_new(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    matrix = np.empty(shape, dtype)
    list(_POOL.map(lambda part: part.fill(1), np.array_split(matrix, THREADS)))
    return matrix


def least_time(X: np.ndarray, Y: np.ndarray) -> tuple[float, str]:
    """The longer of the time for the multiply-adds and for writing a new matrix, and which."""
    arithmetic = len(X) * Y.nbytes / _fma_bytes_per_second()
    # One thread writes a small matrix before the others have woken.
    writers = (partial(write, (len(X), len(Y)), X.dtype) for write in (np.ones, _write_new))
    writing = min(seconds(write) for write in writers for _ in range(5))
    return max((arithmetic, "FMA rate"), (writing, "writing"))
