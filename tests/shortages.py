"""Calls that run out of memory. Each function needs a process of its own, on Linux."""

import ctypes
import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import simkern
from simkern import text
from tests.calls import CALLS, Inputs, answer
from tests.oracle import assert_identical

MB = 2**20


@contextmanager
def room_for(n_bytes):
    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def fail_allocations(n_rows=600, growth=1.02, names=CALLS):
    """Fail the first allocation of each call, then the second, ...; later ones at wider steps."""
    given, countdown = Inputs(n_rows), ctypes.c_long.in_dll(ctypes.CDLL(None), "countdown")
    for name in names:
        expected = answer(name, given, n_threads=2)
        place = n_refusals = n_spare = 0
        while n_spare <= 0:
            countdown.value = place = int(place * growth) + 1
            try:
                found = answer(name, given, n_threads=2)
            except MemoryError:
                found, n_refusals = expected, n_refusals + 1
            n_spare, countdown.value = countdown.value, 0
            assert_identical(found, expected)
        print("refused" if n_refusals else "passed", flush=True)


def ask_too_much():
    """Each result would take tens of gigabytes."""
    n = 100_000
    rows, rng = np.zeros((n, 1), np.float32), np.random.default_rng(0)
    wide = rng.random((n, 16), np.float32)
    alike, copies = [{-1, -2, k} for k in range(n)], [{1}] * n
    texts = [f"{k} one two three four five six seven eight nine" for k in range(n)]
    index, lsh, engine = simkern.Index(wide), simkern.LSHIndex(0.4), text.TextIndex(texts)
    lsh.add(alike)
    for call in (
        lambda: simkern.pairwise_distances(rows),
        lambda: simkern.pairwise_kernels(rows),
        lambda: simkern.pdist(rows),
        lambda: simkern.knn(rows, k=n),
        lambda: simkern.knn(rows, k=2**40),
        lambda: simkern.radius_neighbors(rows, radius=1),
        lambda: index.search(wide, n),
        lambda: index.search_radius(wide, 9),
        lambda: simkern.Index().search(wide, 2**40),
        lambda: simkern.minhash(alike, 2**16),
        lambda: simkern.similar_pairs(alike, threshold=0.4),
        lambda: simkern.similar_pairs(copies, threshold=1),
        lambda: lsh.query(alike),
        lambda: engine.search(texts, n),
        lambda: text.match(texts, k=n),
        lambda: text.find_reuse(texts, all_pairs=True),
        lambda: text.shingles(texts[0] for _ in range(10**9)),
    ):
        try:
            with room_for(64 * MB):
                call()
        except MemoryError:
            print("refused", flush=True)
        else:
            print("passed", flush=True)


def start_threads():
    """Their stacks do not fit, and the OpenMP runtime would end the process."""
    rows = np.random.default_rng(0).random((1000, 50))
    try:
        with room_for(64 * MB):
            simkern.pdist(rows, "minkowski", p=2.5, n_threads=64)
    except MemoryError as error:
        print(error)
