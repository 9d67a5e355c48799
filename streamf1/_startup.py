"""Ctrl-C while the streamf1 command is still importing, when there is nothing to clean up.

The package is imported before any of the command's own code can run, so it imports this module first.
A program that imports streamf1 as a library is not affected.
"""

import os
import signal
import sys


def _is_the_command() -> bool:
    """Whether this process is `streamf1` or `python -m streamf1`."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python fills in the module's path only after it has imported the package.
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    return os.path.basename(program).removesuffix(".exe") == "streamf1"  # noqa: PTH119 (pathlib is slow to import)


def _exit_at_once(number: int, frame: object) -> None:
    os._exit(128 + number)


def finish() -> None:
    """From here on, Ctrl-C raises KeyboardInterrupt as usual."""
    if signal.getsignal(signal.SIGINT) is _exit_at_once:
        signal.signal(signal.SIGINT, signal.default_int_handler)


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _exit_at_once)
