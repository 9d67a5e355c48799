"""The command line: arguments and printing. The work is done by the library."""

import os
import sys
import traceback
from pathlib import Path

from streamf1._extras import require

__all__ = ["main"]


def main() -> None:
    """Run the streamf1 command, and exit with its status."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed by the shell, as with >&-.
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    try:
        require("click", "files")
    except ModuleNotFoundError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    from streamf1._cli.commands import cli

    try:
        cli(prog_name="streamf1")
    except Exception:  # Python would exit with 1, which means that a gate has failed.
        traceback.print_exc()
        sys.exit(2)
