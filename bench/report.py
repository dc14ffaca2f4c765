"""Results as Markdown tables and a chart."""

import math
import platform
import re
import statistics
import tomllib
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import cpuinfo
import threadpoolctl

import simkern
from bench import data
from bench.harness import OURS

Row = dict[str, Any]  # table, case, floor, goal, and results by contestant
_OWN_BASELINES = ("simkern, two inputs", "simkern, one thread", "shingles", "one process")
_HEADLINES = (
    "Euclidean matrix",
    "Manhattan matrix",
    "Batch of queries",
    "One query at a time",
    "Sparse top-10, cosine",
    "MinHash, CSR",
    "Fit and predict, 50 or more columns",
    "Raw text to duplicates",
    "Names to matches",
)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _time(result: dict[str, Any]) -> str:
    text = f"{'~' * result['estimated']}{_figure(result['seconds'] * 1000)}"
    return f"{text} (wrong: {result['wrong']})" if result["wrong"] else text


def _peers(row: Row) -> list[str]:
    """The peers' names, the fastest first."""
    return sorted(set(row["results"]) - {OURS}, key=lambda name: row["results"][name]["seconds"])


def _ratio(row: Row, peer: str) -> float:
    return row["results"][peer]["seconds"] / row["results"][OURS]["seconds"]


def _is_complete(row: Row) -> bool:
    return OURS in row["results"] and len(row["results"]) > 1


def _verdict(row: Row) -> str:
    ratio = _ratio(row, _peers(row)[0])
    if row["floor"] is None:
        return ""
    if ratio < row["floor"]:
        return "below floor"
    return "goal" if row["goal"] and ratio >= row["goal"] else "floor"


def _ratio_cells(row: Row) -> dict[str, str]:
    if not _is_complete(row):
        return _time_cells(row)
    results, peers = row["results"], _peers(row)

    def ratio_to_first(names: list[str]) -> str:
        return f"{'~' * results[names[0]]['estimated']}{_figure(_ratio(row, names[0]))}x"

    cells = {
        "simkern, ms": _time(results[OURS]),
        "Fastest peer, ms": f"{peers[0]} {_time(results[peers[0]])}",
        "Ratio": ratio_to_first(peers),
        "Floor": f"{row['floor']}x" if row["floor"] else "",
        "Goal": f"{row['goal']}x" if row["goal"] else "",
        "Reaches": _verdict(row),
    } | results[OURS]["columns"]
    if limit := results[OURS].get("limit"):
        cells["Of the limit (goal 90%)"] = f"{limit[0] / results[OURS]['seconds']:.0%} {limit[1]}"
    if sklearn := [name for name in peers if name.partition(",")[0] == "scikit-learn"]:
        cells["To scikit-learn"] = ratio_to_first(sklearn)
    if results[peers[0]]["wrong"]:
        right = [name for name in peers if not results[name]["wrong"]]
        cells["To a right peer"] = f"{ratio_to_first(right)} {right[0]}" if right else "none is"
    return cells


def _time_cells(row: Row) -> dict[str, str]:
    return {f"{name}, ms": _time(result) for name, result in row["results"].items()}


def _markdown(records: list[dict[str, str]]) -> str:
    names = dict.fromkeys(name for record in records for name, cell in record.items() if cell)
    columns = [[name, "", *(record.get(name, "") for record in records)] for name in names]
    padded = [
        [cell.ljust(max(map(len, column)), "-" if i == 1 else " ") for i, cell in enumerate(column)]
        for column in columns
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*padded, strict=True))


def _by_table(rows: list[Row]) -> dict[str, list[Row]]:
    return {row["table"]: [each for each in rows if each["table"] == row["table"]] for row in rows}


def _tables(rows: list[Row], cells: Callable[[Row], dict[str, str]]) -> str:
    return "\n".join(
        f"### {table}\n\n" + _markdown([{"Case": row["case"]} | cells(row) for row in members])
        for table, members in _by_table(rows).items()
    )


def ratio_tables(rows: list[Row]) -> str:
    return _tables(rows, _ratio_cells)


def worst_ratios(rows: list[Row]) -> str:
    """Of the jobs that take simkern over a millisecond; all the times, if no peer has run."""
    raced = [row for row in rows if _is_complete(row)]
    if not raced:
        return ratio_tables(rows)
    slow = [row for row in raced if row["results"][OURS]["seconds"] > 1e-3]
    slow.sort(key=lambda row: _ratio(row, _peers(row)[0]))
    ratios = [_ratio(row, _peers(row)[0]) for row in slow]
    n_slower = sum(ratio < 1 for ratio in ratios)
    return (
        f"{ratio_tables(slow[: n_slower + 10])}\nOf {len(raced)} jobs with a peer, {len(slow)} "
        f"take over a millisecond. {n_slower} of those are slower than a peer, and "
        f"their median ratio is {_figure(statistics.median(ratios or [math.nan]))}x."
    )


def _versions() -> str:
    project = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text())
    wanted = ["numpy", "scipy", "scikit-learn", *project["dependency-groups"]["bench"]]
    names = (re.split(r"[<>=;]", requirement)[0] for requirement in wanted)
    return ", ".join(f"{d.name} {d.version}" for name in names for d in distributions(name=name))


def _machine() -> str:
    cpu, pools = cpuinfo.get_cpu_info(), threadpoolctl.threadpool_info()
    facts = {
        "CPU": f"{cpu.get('brand_raw')}, family {cpu.get('family')}, model {cpu.get('model')}",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "simkern": ", ".join(f"{name} {value}" for name, value in simkern.info().items()),
        "Data": "real" if data.FOLDER else "generated stand-ins for the named data sets",
        "Libraries": _versions(),
    }
    details = ("internal_api", "version", "architecture", "num_threads")
    pool_records = [
        {"Thread pool of": Path(pool["filepath"]).parent.name}
        | {detail: str(pool.get(detail) or "") for detail in details}
        for pool in pools
    ]
    lines = "".join(f"- {name}: {fact}\n" for name, fact in facts.items())
    return f"{lines}\n{_markdown(pool_records)}"


def _draw(rows: list[Row], path: Path) -> None:
    """A line for each table that races other libraries, with a dot for each of its cases."""
    from matplotlib.figure import Figure

    raced = [row for row in rows if _is_complete(row) and _peers(row)[0] not in _OWN_BASELINES]
    tables = _by_table(raced)
    figure = Figure(figsize=(9, 1.3 + 0.3 * len(tables)), layout="constrained")
    axes = figure.subplots()
    points = [(line, row) for line, members in enumerate(tables.values()) for row in members]
    lines = [line for line, _ in points]
    for bar, colour in (("floor", "tab:red"), ("goal", "tab:green")):
        marks = [row[bar] or float("nan") for _, row in points]
        axes.plot(marks, lines, "|", color=colour, markersize=14, label=bar)
    ratios = [_ratio(row, _peers(row)[0]) for _, row in points]
    axes.plot(ratios, lines, "o", color="tab:blue", alpha=0.6, label="a case")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("simkern's speed over the fastest peer's")
    axes.set_yticks(range(len(tables)), list(tables))
    axes.set_ylim(len(tables) - 0.4, -0.6)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=120)


def write(rows: list[Row], folder: Path) -> None:
    """Write report.md, its chart, and a shorter chart for the README."""
    _draw(rows, folder / "ratios.png")
    _draw([row for row in rows if row["table"] in _HEADLINES], folder / "headlines.png")
    sections = (
        "## Ratios to the fastest peer\n",
        "![Ratios to the fastest peer](ratios.png)\n",
        "Times are the best of several runs; ~ marks an estimate from a share of the rows.\n",
        ratio_tables(rows),
        "## Every contestant\n",
        _tables(rows, _time_cells),
        "## Machine\n",
        _machine(),
    )
    (folder / "report.md").write_text("\n".join(sections), encoding="utf-8")
