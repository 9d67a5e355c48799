"""What goes to standard error, and how a command ends."""

import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import click

from streamf1 import InputWarning, _startup
from streamf1._extras import require
from streamf1._text import printable
from streamf1._warnings import collected
from streamf1._wording import on_command_line

log = logging.getLogger("streamf1")

_QUIET_SECONDS = 0.5  # A bar on shorter work is only a flicker.


class _Notes(logging.Handler):
    """Shows what the library logs and warns of, and keeps the warnings for the report."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        if is_warning:
            self.warnings.append(record.getMessage())
        say("Warning: " if is_warning else "", record.getMessage(), "yellow")

    def show_warning(self, message: Warning | str, *_: object, **__: object) -> None:
        """Python's warnings look like the reader's, and each is shown once."""
        if str(message) not in self.warnings:
            log.warning("%s", message)


def say(lead: str, message: str, colour: str) -> None:
    # While a bar is shown, sys.stderr is a stand-in that prints above it.
    click.echo(click.style(lead, colour, bold=True) + printable(message), file=sys.stderr)


@contextmanager
def session() -> Iterator[list[str]]:
    """Show the library's notes, and turn each way to fail into one line and an exit status.

    It gives the list to which each warning is added.
    """
    notes, level = _Notes(), log.level
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    spelling = on_command_line.set(True)
    try:
        _startup.finish()
        with warnings.catch_warnings(action="always", category=InputWarning):
            warnings.showwarning = notes.show_warning
            yield notes.warnings
    except KeyboardInterrupt:
        say("Interrupted.", "", "red")
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        sys.exit(141)  # As if by SIGPIPE: the reader has gone, and wants no message.
    except OSError as error:
        place = "" if error.filename is None else f"{os.fsdecode(error.filename)}: "
        say("Error: ", f"{place}{error.strerror or error}.", "red")
        sys.exit(2)
    except (ValueError, TypeError, OverflowError, ModuleNotFoundError, MemoryError) as error:
        say("Error: ", "Memory ran out." if isinstance(error, MemoryError) else str(error), "red")
        sys.exit(2)
    finally:
        on_command_line.reset(spelling)
        log.removeHandler(notes)
        log.setLevel(level)


@contextmanager
def warnings_of_groups(logged: Sequence[str]) -> Iterator[None]:
    """A group's report is made only when it is needed. Each warning that then comes is shown once, unless `logged`."""
    with collected() as messages:
        yield
    for message in dict.fromkeys(messages):
        if message not in logged and (worded := f"In one group or more: {message}") not in logged:
            log.warning("%s", worded)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, float | None], None] | None]:
    """A callback that shows a bar once the work has lasted a while, or None off a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    require("rich", "files")
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.fields[rows]:,} rows"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task, start = bar.add_task("", total=None, rows=0), time.monotonic()
    with ExitStack() as stack:

        def show(rows: int, share: float | None) -> None:
            bar.update(task, rows=rows, completed=share, total=None if share is None else 1)
            if not bar.live.is_started and time.monotonic() - start > _QUIET_SECONDS:
                stack.enter_context(bar)

        yield show
