"""Running the command line in this process, inside a temporary folder."""

import csv
import io
from pathlib import Path

import pytest

testing = pytest.importorskip("click.testing")

from simkern.cli._commands import commands  # noqa: E402


def run(command, *more, status=0):
    result = testing.CliRunner().invoke(commands, [*command.split(), *more], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def table(command, *more):
    """The rows on standard output, without the header."""
    output = run(command, *more).stdout_bytes.decode()
    return list(csv.reader(io.StringIO(output, newline="")))[1:]


def error(command, *more, status=1):
    result = run(command, *more, status=status)
    assert not result.stdout
    return result.stderr


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
