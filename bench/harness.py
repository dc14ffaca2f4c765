"""Races between simkern and its peers.

A benchmark file is a table of cases, a table of contestants with simkern first, and a check::

    CASES = [Case("Manhattan", "GloVe", lambda: {"X": data.glove()}, floor=3, goal=5, p=1)]
    CONTESTANTS = [
        Contestant("simkern", "simkern", lambda lib, job: lib.pdist(job.X, "minkowski", p=job.p)),
        Contestant("SciPy", "scipy.spatial.distance", lambda lib, job: lib.pdist(job.X, ...)),
    ]

    @races(CASES, CONTESTANTS)
    def test_manhattan(race, case, contestant):
        race(case, contestant, check)

`check(job, answer)` returns None for a right answer, else a few words on what is wrong. A wrong
peer is reported as wrong; a wrong simkern fails the test.
"""

import re
import time
from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

import simkern

OURS = "simkern"
THREADS = simkern.info()["n_threads"]
TRIAL_SHARE = 8  # a trial runs one in this many of the rows
FAR_SLOWER = 2.5  # times the fastest peer's time
REMATCH_TURNS = 4

Job = SimpleNamespace
Check = Callable[[Job, Any], str | None]


class Case:
    """A row of a results table.

    `load` returns the inputs as a dict. The *job* that contestants get has those, and `options`,
    as attributes; the case has the options alone. `floor` and `goal` are ratios of the fastest
    peer's time to simkern's.
    """

    def __init__(
        self,
        table: str,
        name: str,
        load: Callable[[], dict[str, Any]],
        floor: float | None = None,
        goal: float | None = None,
        **options: Any,
    ) -> None:
        self.table, self.name, self.load, self.floor, self.goal = table, name, load, floor, goal
        self.options = options
        vars(self).update(options)


@dataclass(frozen=True)
class Contestant:
    """One library's fastest way to do a job."""

    name: str
    library: str  # the module that `run` and `prepare` get; without it the contestant is skipped
    run: Callable[[ModuleType, Any], Any]  # (library, job) -> answer; all that is timed
    _: KW_ONLY
    takes: Callable[[Case], bool] = lambda case: True
    prepare: Callable[[ModuleType, Job], Any] = lambda library, job: job  # what `run` gets
    read: Callable[[Any], Any] = lambda answer: answer  # what the check gets
    # Try it on a share of `job.X` first and, if it is far slower than a peer before it, report
    # the estimate. Only for a contestant that is as efficient on few rows as on many.
    trial: bool = False


def races(cases: list[Case], contestants: list[Contestant]) -> pytest.MarkDecorator:
    """Parametrize a test over each case and the contestants that take it."""

    def slug(*names: str) -> str:
        return "-".join(re.sub(r"[^a-z0-9.]+", "_", name.lower()).strip("_") for name in names)

    entries = [
        pytest.param(case, contestant, id=slug(case.table, case.name, contestant.name))
        for case in cases
        for contestant in contestants
        if contestant.takes(case)
    ]
    return pytest.mark.parametrize(("case", "contestant"), entries)


@lru_cache(maxsize=1)
def job_of(case: Case) -> Job:
    """The inputs of a case, loaded once for all its contestants."""
    return Job(**(case.options | case.load()))


def seconds(call: Callable[[], Any]) -> float:
    """The time of one call, without that of freeing its result."""
    start = time.perf_counter()
    _result = call()
    return time.perf_counter() - start


def wait_for_idle_threads() -> None:
    """The last contestant's threads spin for a while, and would take cores from the next."""
    for _ in range(100):
        start = time.process_time()
        time.sleep(0.004)
        if time.process_time() - start < 0.001:
            return


def _head(job: Job, n_rows: int) -> Job:
    part = copy(job)
    part.X = job.X[:n_rows]
    return part


def _deserves_another_round(times: list[float], to_beat: float) -> bool:
    cold_start = 0.2 if len(times) == 1 else 0
    if min(times) - cold_start > FAR_SLOWER * to_beat:
        return False
    # On a virtual machine, the first few results land on memory that the host has yet to map.
    return sum(times) < (2 if len(times) < 3 else 1 if len(times) < 7 else 0.25)


@dataclass
class Timing:
    """A contestant's best time and what is wrong with its answer, in `result`."""

    result: dict[str, Any]
    call: Callable[[], Any] | None = None  # unless the time is an estimate
    record: Callable[[float], None] = lambda seconds: None

    def take_turn(self) -> None:
        wait_for_idle_threads()
        times: list[float] = []
        while len(times) < 2 or sum(times) < 0.05:
            times.append(seconds(self.call))
            self.record(times[-1])
        self.result["seconds"] = min(self.result["seconds"], *times)


def rematch(timings: list[Timing]) -> None:
    """Time short jobs again in turns, so that a busy spell of the machine cannot fall on one."""
    if all(timing.call and timing.result["seconds"] < 0.25 for timing in timings):
        for timing in timings * REMATCH_TURNS:
            timing.take_turn()


def measure(
    benchmark: BenchmarkFixture, job: Job, contestant: Contestant, check: Check, to_beat: float
) -> Timing:
    library = pytest.importorskip(contestant.library, reason=f"{contestant.name} is not installed")

    def call_on(job: Job) -> Callable[[], Any]:
        return partial(contestant.run, library, contestant.prepare(library, job))

    wait_for_idle_threads()
    if contestant.trial and to_beat < float("inf"):
        part = _head(job, job.X.shape[0] // TRIAL_SHARE)
        fixed_cost = seconds(call_on(_head(job, 2)))
        call, start = call_on(part), time.perf_counter()
        answer = call()
        estimate = fixed_cost + (time.perf_counter() - start - fixed_cost) * TRIAL_SHARE
        if estimate > FAR_SLOWER * to_beat + 0.2:
            wrong = check(part, contestant.read(answer))
            return Timing({"seconds": estimate, "estimated": True, "wrong": wrong})

    call = call_on(job)
    answer = benchmark.pedantic(call)
    while _deserves_another_round(benchmark.stats.stats.data, to_beat):
        benchmark.stats.update(seconds(call))
    wrong = check(job, contestant.read(answer))
    result = {"seconds": benchmark.stats.stats.min, "estimated": False, "wrong": wrong}
    return Timing(result, call, benchmark.stats.update)
