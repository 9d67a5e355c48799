"""What goes to standard output and to files."""

import io
import json
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import streamf1
from streamf1._atomic import write_atomically
from streamf1._cli import terminal
from streamf1._cli.gates import Gate
from streamf1._extras import require
from streamf1._files.labels import find_label

_IMAGES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_plot(plot: str | None) -> None:
    """Fail before the work, not after it."""
    if plot is not None:
        if Path(plot).suffix.lower() not in _IMAGES:
            raise ValueError(f"{plot}: the name given to --plot must end in one of {', '.join(_IMAGES)}.")
        require("matplotlib", "plot")


class View:
    """An accumulator and its report."""

    def __init__(self, accumulator: Any, pos_label: str | None, ignore_case: bool = False) -> None:
        self._state = accumulator
        shown = accumulator.total() if isinstance(accumulator, streamf1.SlidingWindow) else accumulator
        self._total = shown.total() if isinstance(shown, streamf1.GroupedAccumulator) else shown
        if not hasattr(self._total, "report"):
            kind = type(self._total).__name__
            raise ValueError(f"A {kind} has no report. Open it in Python with streamf1.load(path).")
        label = None if pos_label is None else find_label(pos_label, self._total.labels, ignore_case)
        self._report = shown.report(pos_label=label)

    def deliver(self, *, as_json: bool, plot: str | None, gates: Iterable[Gate], save: str | None = None) -> None:
        """The counts are saved first, because they may have taken hours."""
        if save is not None:
            self._state.save(save)
        failures = [failure for gate in gates if (failure := gate.failure(self._report.to_dict()))]
        if plot is not None:
            write_atomically(plot, self._image(Path(plot).suffix[1:].lower()))
        _print(json.dumps(self._report.to_dict(), indent=2) + "\n" if as_json else _tables(self._report))
        for failure in failures:
            terminal.say("Failed: ", failure, "red")
        if failures:
            sys.exit(1)

    def _image(self, kind: str) -> bytes:
        require("matplotlib", "plot").use("agg")
        from matplotlib import pyplot

        from streamf1 import plot

        draw = plot.classwise if isinstance(self._total, streamf1.MultilabelAccumulator) else plot.confusion_matrix
        image = io.BytesIO()
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            figure: Any = draw(self._total).figure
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


def _tables(report: Any) -> str:
    """Styled for a terminal; elsewhere the report's own text, which no width can cut."""
    if not sys.stdout.isatty():
        return f"{report}\n"
    require("rich", "files")
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # A narrow terminal may wrap a line, which loses nothing. Rich would squeeze out whole columns.
    console = Console(highlight=False, width=10_000, height=100)
    with console.capture() as capture:
        for at, section in enumerate(report.sections()):
            console.print(Text("\n" * bool(at) + section.title, "bold cyan"))
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="none", border_style="dim")
            for column, name in enumerate(section.header):
                style = "bold" if name in ("F1", "F1 macro", "model") else "none"
                table.add_column(Text(name), justify="left" if column < section.text_columns else "right", style=style)
            for row in section.rows:
                table.add_row(*map(Text, row))
            if section.rows:
                console.print(table)
            for note in section.notes:
                console.print(Text(f" {note}", "dim") if section.header else Text(f"! {note}", "bold yellow"))
    return capture.get()
