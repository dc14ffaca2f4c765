"""What the commands share: their options, and how they fail."""

import errno
import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Callable[..., Any]], Any]

INPUT = click.Path(exists=True, path_type=Path)
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
COUNT = click.IntRange(min=1)
SHARE = click.FloatRange(0, 1, min_open=True)


class Command(click.Command):
    """Reports errors in one line, and lets an option that takes files take several at once."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        listing = {name for p in self.params if p.multiple and p.type is INPUT for name in p.opts}
        spelled: list[str] = []
        option = None
        for argument in args:
            if argument.startswith("-"):
                option = name if (name := argument.partition("=")[0]) in listing else None
            elif option and spelled[-1] != option:
                spelled.append(option)
            spelled.append(argument)
        return super().parse_args(ctx, spelled)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except OSError as error:
            if error.errno == errno.EPIPE:  # the reader has had enough, and click ends quietly
                raise
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except MemoryError as error:
            raise click.ClickException(f"out of memory. {error}") from error
        except (ValueError, TypeError) as error:  # how the library refuses its input
            raise click.ClickException(str(error)) from error


def running(n_threads: int | None) -> dict[str, Any]:
    """The arguments that every long call takes."""
    return {"n_threads": n_threads, "progress": sys.stderr.isatty()}


def _known_encoding(ctx: click.Context, option: click.Parameter, name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise click.BadParameter(f"there is no encoding {name!r}") from None
    return name


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


files = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=INPUT)
table_output = click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help="A .csv, .tsv, .jsonl or .parquet file.  [default: CSV on standard output]",
)
common = _together(
    click.option(
        "--id-column",
        metavar="NAME",
        help="The column that names records.  [default: id, or else numbers from 0]",
    ),
    click.option(
        "--encoding",
        default="utf-8",
        metavar="NAME",
        callback=_known_encoding,
        help="Of the input files.",
    ),
    click.option("--threads", type=COUNT, help="[default: all the cores allowed]"),
)
# With --id-column and --encoding, these are the arguments of `Records`.
text_input = _together(
    click.option("--column", default="text", metavar="NAME", help="The column with the text."),
    click.option("--lines", is_flag=True, help="Take each line of a text file as a record."),
    common,
)


def shingling(size: int, unit: str) -> Decorator:
    return _together(
        click.option("--size", type=COUNT, default=size, help="Words or characters in a shingle."),
        click.option(
            "--unit", type=click.Choice(["word", "char"]), default=unit, help="Of a shingle."
        ),
    )
