"""The commands. Each reads its files, makes one call to the library and writes a table."""

from collections.abc import Iterator
from datetime import datetime
from importlib.util import find_spec
from itertools import count, repeat
from pathlib import Path
from typing import Any

import click
import numpy as np

import simkern
from simkern import text
from simkern._metrics import METRIC_NAMES
from simkern._rows import as_rows
from simkern._table import Table
from simkern.cli import _options as options
from simkern.cli._dates import parse_dates
from simkern.cli._files import InputError, format_of, note, reading
from simkern.cli._kept import KeptRecords, dropped_rows
from simkern.cli._matrices import MatrixReader
from simkern.cli._options import COUNT, INPUT, INPUT_FILE, OUTPUT, SHARE, running
from simkern.cli._output import TABLE_FORMATS, Outputs, check_format
from simkern.cli._page import Excerpt, render
from simkern.cli._records import Records

Paths = tuple[Path, ...]
_PREVIEW = 200  # characters of a search hit


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(simkern.__version__, message="%(prog)s %(version)s")
def commands() -> None:
    """Find neighbours, duplicates, matches and reused passages in files.

    Texts come from CSV, TSV, JSON Lines, Parquet and text files, or folders of them. Results go
    to standard output or to the file that -o names, and messages to standard error.

    The exit status is 0 on success, 1 if a file cannot be read or written, 2 for a wrong
    command, and 130 after Ctrl-C.
    """


commands.command_class = options.Command


@commands.command()
@click.argument("queries", type=INPUT_FILE)
@click.argument("data", type=INPUT_FILE, required=False)
@click.option("-k", type=COUNT, default=10, help="Neighbours for each query.")
@click.option(
    "--metric",
    type=click.Choice(METRIC_NAMES, case_sensitive=False),
    metavar="NAME",
    help=f"{', '.join(METRIC_NAMES)}.  [default: euclidean; with --packed, hamming]",
)
@click.option("-p", type=click.FloatRange(min=0), help="The order of minkowski.")
@click.option("--packed", is_flag=True, help="The rows are bytes from numpy.packbits.")
@options.table_output
@click.option(
    "--column",
    "columns",
    metavar="NAME",
    multiple=True,
    help="A column of numbers or of lists; may be repeated.  [default: all but the ids]",
)
@click.option("--header/--no-header", default=None, help="Whether CSV starts with column names.")
@options.common
def knn(
    queries: Path,
    data: Path | None,
    k: int,
    metric: str | None,
    p: float | None,
    packed: bool,
    output: Path | None,
    threads: int | None,
    **how: Any,
) -> None:
    """Find the rows of DATA nearest to each row of QUERIES.

    Without DATA, the other rows of QUERIES are searched. Both may be .npy, sparse .npz, CSV, TSV,
    JSON Lines or Parquet. An .npz output holds the arrays "distances" and "indices".
    """
    check_format(output, (*TABLE_FORMATS, "npz"))
    paths = [queries] if data is None else [queries, data]
    if (how["columns"] or how["id_column"]) and {*map(format_of, paths)} <= {"npy", "npz"}:
        raise click.UsageError("--column and --id-column are for tables, not for arrays")
    outputs = Outputs(paths, output)
    matrices = [MatrixReader(**how).read(path) for path in paths]
    x, y = matrices[0], matrices[-1]
    sides = [matrix.in_order_of(x) for matrix in matrices]
    for side, path in enumerate(paths):
        with reading(path, ValueError, TypeError):
            sides[side] = simkern.PackedBits(sides[side]) if packed else sides[side]
            as_rows(sides[side], "the array", threads)
    if (widths := [rows.shape[1] for rows in sides])[0] != widths[-1]:
        raise InputError(f"{queries} has {widths[0]} columns, but {data} has {widths[-1]}")

    as_arrays = output is not None and format_of(output) == "npz"
    k = k if as_arrays else max(1, min(k, sides[-1].shape[0]))
    metric = metric or ("hamming" if packed else "euclidean")
    found = simkern.knn(*sides, k=k, metric=metric, p=p, **running(threads))

    def rows() -> Iterator[tuple[Any, ...]]:
        query_ids, ids = x.ids or range(len(found.indices)), y.ids or range(sides[-1].shape[0])
        for query, distances, indices in zip(query_ids, *found, strict=True):
            neighbors = [ids[index] for index in indices.tolist() if index >= 0]
            yield from zip(repeat(query), count(1), neighbors, distances.tolist())

    with outputs:
        if output and as_arrays:
            with outputs.binary(output) as file:
                np.savez(file, distances=found.distances, indices=found.indices)
        else:
            query, neighbor = (str if matrix.ids else int for matrix in (x, y))
            columns = {"query": query, "rank": int, "neighbor": neighbor, "distance": float}
            outputs.table(output, columns, rows())


@commands.command()
@options.files
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    required=True,
    help="For the kept records: a file of the inputs' format, or .jsonl.",
)
@click.option(
    "--report", type=OUTPUT, help="For a table of what was dropped, and for which record."
)
@click.option("--threshold", type=SHARE, default=0.8, help="The least Jaccard similarity.")
@click.option("--recall", type=SHARE, default=0.99, help="The chance that a duplicate is found.")
@options.shingling(5, "word")
@options.text_input
def dedup(
    files: Paths,
    output: Path,
    report: Path | None,
    threshold: float,
    recall: float,
    size: int,
    unit: str,
    threads: int | None,
    **how: Any,
) -> None:
    """Copy the records that are not near-duplicates of earlier ones."""
    check_format(report)
    records = Records(files, **how)
    outputs, kept = _outputs([records], output, report), KeptRecords(records, output)
    found = text.find_duplicates(
        records.texts(), threshold, size=size, unit=unit, recall=recall, **running(threads)
    )
    with outputs:
        kept.write(outputs, found.keep)
        if report:
            columns = {"id": records.id_type, "representative": records.id_type}
            outputs.table(report, columns | {"similarity": float}, dropped_rows(records, found))
        kept.check_unchanged()
    n_kept = int(found.keep.sum())
    note(f"Kept {n_kept:,} of {len(found):,} records; dropped {len(found) - n_kept:,}.")


@commands.command()
@click.argument("file", type=INPUT)
@click.argument("choices", type=INPUT, required=False)
@click.option("-k", type=COUNT, default=1, help="The most matches for a record.")
@click.option("--threshold", type=click.FloatRange(0, 1), default=0.0, help="The least similarity.")
@options.table_output
@click.option("--choices-column", metavar="NAME", help="In CHOICES.  [default: as --column]")
@options.shingling(3, "char")
@options.text_input
def match(
    file: Path,
    choices: Path | None,
    k: int,
    threshold: float,
    output: Path | None,
    choices_column: str | None,
    size: int,
    unit: str,
    threads: int | None,
    **how: Any,
) -> None:
    """Match each name in FILE with the most similar in CHOICES.

    Without CHOICES, with the other names in FILE. A name that has no match is listed with empty
    cells.
    """
    check_format(output)
    left = right = Records([file], **how)
    if choices:
        how["column"] = choices_column or how["column"]
        right = Records([choices], **how)
    outputs = _outputs([left, right], output)
    ids, texts = left.load()
    choice_ids, choice_texts = right.load() if choices else (ids, texts)
    found = text.match(
        texts,
        choice_texts if choices else None,
        k=k,
        threshold=threshold,
        size=size,
        unit=unit,
        **running(threads),
    )

    def rows() -> Iterator[tuple[Any, ...]]:
        ends = np.searchsorted(found.left, np.arange(len(texts) + 1)).tolist()
        for row, record in enumerate(zip(ids, texts, strict=True)):
            if ends[row] == ends[row + 1]:
                yield *record, None, None, None
            for pair in range(ends[row], ends[row + 1]):
                other = found.right[pair]
                yield *record, choice_ids[other], choice_texts[other], float(found.similarity[pair])

    columns = {"id": left.id_type, "text": str, "match_id": right.id_type, "match": str}
    with outputs:
        outputs.table(output, columns | {"similarity": float}, rows())


@commands.command()
@options.files
@click.option(
    "--sources",
    metavar="FILE...",
    type=INPUT,
    multiple=True,
    help="Where passages may come from.  [default: the earlier records]",
)
@click.option("--min-words", type=COUNT, default=8, help="The shortest passage.")
@click.option("--all-pairs", is_flag=True, help="Give every source, not only the earliest.")
@options.table_output
@click.option("--html", type=OUTPUT, help="For a page with the passages side by side.")
@options.text_input
def reuse(
    files: Paths,
    sources: Paths,
    min_words: int,
    all_pairs: bool,
    output: Path | None,
    html: Path | None,
    threads: int | None,
    **how: Any,
) -> None:
    """Find passages that were copied, perhaps with changes."""
    check_format(output)
    left = Records(files, **how)
    right = Records(sources, **how) if sources else left
    outputs = _outputs([left, right], output, html)
    ids, texts = left.load()
    source_ids, originals = right.load() if sources else (ids, texts)
    found = text.find_reuse(
        texts,
        originals if sources else None,
        min_words=min_words,
        all_pairs=all_pairs,
        **running(threads),
    )
    passages = [
        (
            Excerpt(ids[row], texts[row], start, end),
            Excerpt(source_ids[source], originals[source], source_start, source_end),
            similarity,
        )
        for row, start, end, source, source_start, source_end, similarity in _rows(found)
    ]
    columns = {"id": left.id_type, "start": int, "end": int, "source": right.id_type}
    columns |= {"source_start": int, "source_end": int, "similarity": float, "passage": str}
    rows = (
        (a.name, a.start, a.end, b.name, b.start, b.end, similarity, a.passage)
        for a, b, similarity in passages
    )
    with outputs:
        if html:
            with outputs.text(html) as page:
                page.writelines(render(passages))
        outputs.table(output, columns, rows)


@commands.command()
@options.files
@click.option("--query", "queries", multiple=True, required=True, help="May be repeated.")
@click.option("-k", type=COUNT, default=10, help="The most hits for a query.")
@click.option("--scoring", type=click.Choice(["tfidf", "bm25"]), default="tfidf")
@options.table_output
@options.text_input
def search(
    files: Paths,
    queries: tuple[str, ...],
    k: int,
    scoring: str,
    output: Path | None,
    threads: int | None,
    **how: Any,
) -> None:
    """List the records that best answer a query, with the start of each."""
    check_format(output)
    records = Records(files, **how)
    outputs = _outputs([records], output)
    ids, texts = records.load()
    engine = text.TextIndex(texts, scoring=scoring, **running(threads))
    hits = engine.search(queries, max(1, min(k, len(texts))), n_threads=threads)
    rows = (
        (query, rank + 1, ids[row], float(scores[rank]), " ".join(texts[row].split())[:_PREVIEW])
        for query, scores, indices in zip(queries, *hits, strict=True)
        for rank, row in enumerate(indices[indices >= 0])
    )
    columns = {"query": str, "rank": int, "id": records.id_type, "score": float, "text": str}
    with outputs:
        outputs.table(output, columns, rows)


@commands.command()
@options.files
@click.option("--time-column", default="date", metavar="NAME", help="When a record appeared.")
@click.option(
    "--source-column", metavar="NAME", help="Who published it.  [default: source, if any]"
)
@click.option("--day-first/--month-first", default=None, help="How to read 01/02/2016.")
@click.option("--min-words", type=COUNT, default=3, help="The shortest quotation.")
@click.option("--min-mentions", type=COUNT, default=5, help="The fewest mentions of a thread.")
@options.table_output
@click.option("--plot", type=OUTPUT, help="For a chart of the top threads: .png, .svg or .pdf.")
@click.option("--step", default="1D", help="The chart's unit of time, such as 6h or 7D.")
@options.text_input
def memes(
    files: Paths,
    time_column: str,
    source_column: str | None,
    day_first: bool | None,
    min_words: int,
    min_mentions: int,
    output: Path | None,
    plot: Path | None,
    step: str,
    threads: int | None,
    **how: Any,
) -> None:
    """List the quotations that spread, each with its variants as one thread."""
    check_format(output)
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError(f"{plot}: the name must end in one of .png, .svg, .pdf")
    if plot and not find_spec("matplotlib"):
        raise click.ClickException("--plot needs Matplotlib: pip install 'simkern[cli]'")
    records = Records(files, **how)
    outputs = _outputs([records], output, plot)
    dates: list[str] = []
    sources: list[str] = []
    places: dict[str, str] = {}
    source_column = source_column or ("source" if records.has("source") else None)
    for batch in records:
        if source_column:
            sources += map(str.strip, batch.texts(source_column))
        for row, date in enumerate(batch.texts(time_column)):
            dates.append(date)
            places.setdefault(date, batch.place(row))
    times = list(map(parse_dates(places, day_first).__getitem__, dates))
    found = text.track_memes(
        records.texts(),
        times,
        sources or None,
        min_words=min_words,
        min_mentions=min_mentions,
        **running(threads),
    )

    with outputs:
        if plot:
            from matplotlib.figure import Figure

            figure = Figure(figsize=(13, 7), layout="constrained")
            found.plot(step=step, ax=figure.subplots())
            with outputs.binary(plot) as file:
                figure.savefig(file, format=plot.suffix[1:].lower(), dpi=120)
        columns = {"phrase": str, "mentions": int, "sources": int, "peak": datetime}
        outputs.table(output, columns, _rows(found.threads))


@commands.command()
def info() -> None:
    """Show the version, instruction sets and threads."""
    for name, value in simkern.info().items():
        click.echo(f"{name}: {', '.join(value) if isinstance(value, list) else value}")


def _outputs(inputs: list[Records], *paths: Path | None) -> Outputs:
    return Outputs((file.path for records in inputs for file in records.files), *paths)


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    """As Python's own numbers, strings and datetimes."""
    columns = (c.astype("M8[us]") if c.dtype.kind == "M" else c for c in table.to_dict().values())
    return zip(*(column.tolist() for column in columns), strict=True)
