"""Runs the races and keeps their results, so that the suite can be measured a part at a time."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from bench import data, report
from bench.harness import OURS, Case, Check, Contestant, Timing, job_of, measure, rematch

FOLDER = Path(__file__).parents[1] / ".benchmarks" / ("real" if data.FOLDER else "generated")
SAVED = FOLDER / "results.json"

rows: dict[str, report.Row] = {}  # the cases of this run
swept_rows: list[report.Row] = []
finalists: dict[bool, Timing] = {}  # of the case in hand: simkern, and its fastest peer so far


def saved_rows() -> dict[str, report.Row]:
    return json.loads(SAVED.read_text()) if SAVED.exists() else {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--alone", action="store_true", help="time simkern alone, against the peers' saved times"
    )
    parser.addoption("--sweep", default="0", help="seeds, or ids of jobs, between commas")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    def is_peer(item: pytest.Function) -> bool:
        entered = "contestant" in item.fixturenames
        return entered and not item.callspec.params["contestant"].name.startswith(OURS)

    if config.getoption("alone"):
        items[:] = [item for item in items if not is_peer(item)]


def pytest_runtest_teardown(item: pytest.Function, nextitem: pytest.Function | None) -> None:
    def case_of(item: pytest.Function | None) -> Case | None:
        return item.callspec.params.get("case") if hasattr(item, "callspec") else None

    if case_of(item) is not case_of(nextitem):
        if len(finalists) == 2:
            rematch(list(finalists.values()))
        finalists.clear()


@pytest.fixture
def race(benchmark: BenchmarkFixture) -> Callable[[Case, Contestant, Check], dict[str, Any]]:
    """Times and checks a contestant. Returns its result, whose "columns" join the case's row."""

    def run(case: Case, contestant: Contestant, check: Check) -> dict[str, Any]:
        key = benchmark.group = f"{case.table}: {case.name}"
        about = {"table": case.table, "case": case.name, "floor": case.floor, "goal": case.goal}
        results = rows.setdefault(key, about | {"results": {}})["results"]
        peer_times = [result["seconds"] for name, result in results.items() if name != OURS]
        to_beat = min(peer_times, default=float("inf"))
        timing = measure(benchmark, job_of(case), contestant, check, to_beat)
        result = results[contestant.name] = benchmark.extra_info = timing.result
        result["columns"] = {}
        if contestant.name == OURS or result["seconds"] < to_beat:
            finalists[contestant.name == OURS] = timing
        assert not (contestant.name == OURS and result["wrong"]), result["wrong"]
        return result

    return run


@pytest.fixture
def swept() -> Callable[[str, dict[str, Any]], None]:
    """Takes a random job's name and its contestants' results."""
    about = {"table": "Sweep", "floor": None, "goal": None}
    return lambda name, results: swept_rows.append(about | {"case": name, "results": results})


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if swept_rows:
        terminalreporter.section("the sweep's worst ratios")
        terminalreporter.write_line(report.worst_ratios(swept_rows))
    if not rows:
        return
    everything = saved_rows()
    for key, row in rows.items():
        row["results"] = everything.get(key, row)["results"] | row["results"]
    everything |= rows
    FOLDER.mkdir(parents=True, exist_ok=True)
    SAVED.write_text(json.dumps(everything, indent=1))
    report.write(list(everything.values()), FOLDER)
    terminalreporter.section("the fastest peer's time over simkern's")
    terminalreporter.write_line(report.ratio_tables(list(rows.values())))
    terminalreporter.write_line(f"Every case measured so far, with a chart: {FOLDER / 'report.md'}")
