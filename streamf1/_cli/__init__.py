"""The command line: arguments and printing. The work is done by the library."""

import sys

from streamf1._extras import require

__all__ = ["main"]


def main() -> None:
    """Run the streamf1 command, and exit with its status."""
    try:
        require("click", "files")
    except ModuleNotFoundError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    from streamf1._cli.commands import cli

    cli(prog_name="streamf1")
