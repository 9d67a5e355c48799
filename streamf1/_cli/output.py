"""What goes to standard output and to files."""

import dataclasses
import io
import json
import os
import shutil
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from streamf1 import Leaderboard, Report
from streamf1._answers.targets import IMAGE, REPORT, STATE, Target, check_targets, suffix_of
from streamf1._atomic import write_atomically
from streamf1._cli import terminal
from streamf1._extras import require
from streamf1._report import Section
from streamf1._report.text import as_plain_text
from streamf1._text import display_width, shorten
from streamf1._urls import shown
from streamf1._warnings import collected


class Outputs(NamedTuple):
    """Where a command's answer goes."""

    as_json: bool
    output: str | None
    plot: str | None
    title: str  # Of a page.

    @classmethod
    def take(cls, paths: Sequence[str], flags: dict[str, Any]) -> Self:
        """Remove the flags for output, and check them. It fails before the work, not after it."""
        as_json, output, plot = (flags.pop(name, None) for name in ("as_json", "output", "plot"))
        scored, save = [path for path in (*paths, flags.get("pred_file")) if path], flags.get("save")
        targets = Target("--save", save, STATE), Target("--plot", plot, IMAGE), Target("--output", output, REPORT)
        check_targets(*targets, inputs=[*scored, flags.get("true_file"), flags["names"]])
        if plot is not None:
            require("matplotlib", "plot")
        names = ", ".join(Path(shown(path)).name for path in scored if path != "-")
        return cls(as_json, output, plot, f"streamf1 report: {shorten(names, 100)}".removesuffix(": "))

    def deliver(self, answer: Report | Leaderboard, logged: Sequence[str], failures: Sequence[str]) -> None:
        """Write and print the answer, and exit with 1 if a gate has failed. `logged` has the warnings so far."""
        with terminal.warnings_of_groups(logged):
            printed = _as_json(answer.to_dict()) if self.as_json else _tables(answer.sections())
        with collected():  # Those warnings need not come again.
            self._write(answer, logged, failures)
        _print(printed)
        for failure in failures:
            terminal.say("Failed: ", failure, "red")
        if failures:
            sys.exit(1)

    def _write(self, answer: Report | Leaderboard, logged: Sequence[str], failures: Sequence[str]) -> None:
        if self.output is not None:
            # Whoever is sent the file has not seen the terminal.
            notes = *(f"Failed: {failure}" for failure in failures), *logged
            text = self._document(answer, notes, suffix_of(self.output))
            write_atomically(self.output, text.encode(errors="backslashreplace"))
        if self.plot is not None and isinstance(answer, Report):
            write_atomically(self.plot, _image(answer, suffix_of(self.plot)[1:]))

    def _document(self, answer: Report | Leaderboard, notes: Sequence[str], suffix: str) -> str:
        if suffix == ".json":
            return _as_json(({"warnings": notes} if notes else {}) | answer.to_dict())
        answer = dataclasses.replace(answer, warnings=(*notes, *answer.warnings))
        return answer.to_markdown() if suffix == ".md" else answer.to_html(title=self.title)


def _as_json(values: dict[str, Any]) -> str:
    return json.dumps(values, indent=2) + "\n"


def _image(report: Report, kind: str) -> bytes:
    require("matplotlib", "plot").use("agg")
    from matplotlib import pyplot

    from streamf1 import plot

    image = io.BytesIO()
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        figure: Any = plot.overview(report).figure
        figure.savefig(image, format=kind, dpi=150, bbox_inches="tight")
    pyplot.close(figure)
    if caught:  # A font that lacks the labels' script warns of every character, several times.
        terminal.log.warning("--plot: %s", caught[0].message)
    return image.getvalue()


def _print(text: str) -> None:
    data = text.encode(sys.stdout.encoding, "backslashreplace")
    try:
        while data:  # Under PYTHONUNBUFFERED, `print` drops what a filling disk does not take.
            data = data[sys.stdout.buffer.write(data) :]
        sys.stdout.flush()
    except OSError as error:
        # Python flushes again as it exits, and would print the same failure with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror, "standard output") from None


def _tables(sections: list[Section]) -> str:
    """Styled for a terminal; elsewhere the report's own text, which no width can cut."""
    if not sys.stdout.isatty():
        return f"{as_plain_text(sections)}\n"
    require("rich", "files")
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    width = shutil.get_terminal_size().columns
    console = Console(highlight=False, width=10_000, height=100)  # At the real width, Rich would cut cells short.
    with console.capture() as capture:
        for at, section in enumerate(sections):
            console.print(Text("\n" * bool(at) + section.title, "bold cyan"))
            for part, columns in enumerate(_parts_that_fit(section, width) if section.rows else ()):
                table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="none", border_style="dim")
                for column in columns:
                    name, is_text = section.header[column], column < section.text_columns
                    style = "bold" if name in ("F1", "F1 macro", "model", "verdict") else "none"
                    table.add_column(Text(name), justify="left" if is_text else "right", style=style)
                for row in section.rows:
                    table.add_row(*(Text(row[column]) for column in columns))
                console.line(bool(part))
                console.print(table)
            for note in section.notes:
                text = Text(f" {note}", "dim") if section.header else Text(f"! {note}", "bold yellow")
                console.print(text, width=width, overflow="fold")
    return capture.get()


def _parts_that_fit(section: Section, width: int) -> list[list[int]]:
    """The columns of each part of a table that is too wide for the terminal. Every part repeats the first."""
    widths = [max(map(display_width, column)) + 3 for column in zip(section.header, *section.rows, strict=True)]
    parts = [[0]]
    for column in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[at] for at in (*parts[-1], column)) > width + 1:
            parts.append([0])
        parts[-1].append(column)
    return parts
