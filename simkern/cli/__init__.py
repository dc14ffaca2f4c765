"""The command line: files in, tables out. docs/command-line.md describes it."""

import signal
import sys
from importlib.util import find_spec


def main() -> None:
    """Run the command in ``sys.argv``, and exit with its status."""
    if not all(map(find_spec, ("click", "dateutil", "pyarrow"))):
        sys.exit("The command line needs more packages: pip install 'simkern[cli]'")
    from simkern.cli._commands import commands

    # As an exception, so that unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    commands(prog_name="simkern")
