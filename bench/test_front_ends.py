"""The command line from file to file, and Dask against one process.

datatrove runs in the Python that SIMKERN_DATATROVE names, since it brings many packages. The cases
that take a minute or 20 GB of disk run only with SIMKERN_LONG=1.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

import simkern
from bench import pages
from bench.harness import OURS, THREADS, Case, Contestant, races
from simkern import text

LONG = bool(os.environ.get("SIMKERN_LONG"))


def corpus(n_pages, n_files):
    return lambda: {"folder": pages.folder(n_pages, n_files), "n_pages": n_pages}


def watch(*command):
    """Run a command, and return the most anonymous memory seen in it, where Linux tells."""
    peak = 0
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, 1024 * int(status.split("RssAnon:")[1].split()[0]))
            time.sleep(0.01)
    assert process.returncode == 0
    return peak


def with_output(library, job):
    job.output, job.peak = tempfile.TemporaryDirectory(), 0
    return job


def our_dedup(library, job):
    output = Path(job.output.name, "kept.jsonl")
    job.peak = watch(sys.executable, "-m", "simkern", "dedup", job.folder, "-o", output)
    return job


def datatrove_dedup(library, job):
    if not (python := os.environ.get("SIMKERN_DATATROVE")):
        pytest.skip("SIMKERN_DATATROVE names no Python with datatrove[processing] and spacy")
    script = Path(__file__).with_name("datatrove_dedup.py")
    watch(python, script, job.folder, job.output.name, THREADS)
    return job


def count_kept(job):
    with job.output as folder:
        n_kept = 0
        for path in Path(folder).iterdir():
            with open(path, "rb") as lines:
                n_kept += sum(1 for _ in lines)
    return n_kept


def check_count(job, n_kept):
    share = (job.n_pages - n_kept) / (job.n_pages // pages.COPY_EVERY)
    return None if 0.98 <= share <= 1.001 else f"drops {share:.1%} as many as there are copies"


FILES = [
    Case("Command line, dedup", "8,000 pages, 32 MB", corpus(8000, THREADS), 10, raced=True),
    *[Case("Command line, dedup", "1,000,000 pages, 4 GB", corpus(10**6, 32), raced=False)] * LONG,
]
TO_FILE = {"prepare": with_output, "read": count_kept}
PIPELINES = [
    Contestant(OURS, "click", our_dedup, **TO_FILE),
    Contestant("datatrove", "subprocess", datatrove_dedup, takes=lambda c: c.raced, **TO_FILE),
]


@races(FILES, PIPELINES)
def test_command_line(race, case, contestant):
    peaks = []
    result = race(case, contestant, lambda job, n: peaks.append(job.peak) or check_count(job, n))
    if contestant.name == OURS and peaks[0]:
        result["columns"]["Anonymous memory, MB"] = f"{peaks[0] / 1e6:,.0f}"


@pytest.fixture
def _workers(contestant, tmp_path):
    """As many processes of one thread as the single process has threads, on loopback only."""
    if contestant.name != OURS:
        yield
        return
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=THREADS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster),
    ):
        yield


def random_rows(n_rows):
    """Each contestant makes them itself, a block at a time."""
    import dask.array

    generator = dask.array.random.default_rng(0)
    return generator.standard_normal((n_rows, 128), chunks=(n_rows // 4, -1), dtype=np.float32)


def on_cluster(library, job):
    if job.task == "knn":
        return library.knn(random_rows(job.n_rows), k=10).indices.compute()
    return library.find_duplicates(pages.as_bag(job.folder), **job.how).representative.compute()


def in_one_process(library, job):
    if job.task == "knn":
        return simkern.knn(random_rows(job.n_rows).compute(), k=10).indices
    texts = chain.from_iterable(map(pages.read, sorted(job.folder.iterdir())))
    return text.find_duplicates(texts, **job.how).representative


def knn_case(n_rows, floor=None):
    return Case(CLUSTER, f"knn, {n_rows:,} × 128", dict, floor, task="knn", n_rows=n_rows)


def duplicates_case(name, n_pages, n_files, floor=None, **how):
    name = f"duplicates, {n_pages:,} pages{name}"
    return Case(CLUSTER, name, corpus(n_pages, n_files), floor, task="dedup", how=how)


CLUSTER = "Dask, one thread a worker"
JOBS = [knn_case(100_000), duplicates_case("", 100_000, 4)]
JOBS += [duplicates_case(", recall 1", 32_000, 4, recall=1)]
# The floor is for jobs of a minute. With shingles of words, that would take 14 GB of pages.
JOBS += LONG * [
    knn_case(480_000, 0.5),
    duplicates_case(", characters", 1_500_000, 48, 0.5, unit="char", size=24),
]
RUNNERS = [
    Contestant(OURS, "simkern.dask", on_cluster),
    Contestant("one process", "dask", in_one_process),
]


@pytest.mark.usefixtures("_workers")
@races(JOBS, RUNNERS)
def test_dask(race, case, contestant):
    def check(job, answer):
        first = vars(job).setdefault("answer", answer)
        assert np.array_equal(answer, first), "the cluster and the process differ"

    race(case, contestant, check)
