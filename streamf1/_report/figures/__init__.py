"""Plots of a report's numbers. matplotlib is imported only when one is drawn."""

import importlib.util
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeAlias

from streamf1._report.contents import Contents
from streamf1._report.figures.canvas import Canvas
from streamf1._report.figures.classes import classwise, confusion_matrix, scores
from streamf1._report.figures.groups import by_group

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["Canvas", "Plot", "as_svgs", "by_group", "classwise", "confusion_matrix", "main_plot", "scores"]

Plot: TypeAlias = Callable[[Contents, Canvas], "Axes"]


def main_plot(report: Contents) -> Plot:
    """The plot that best fits a report."""
    if report.segments is not None and report.segments.are_times:
        return by_group
    if report.addition.figures:
        return report.addition.figures[0]
    if report.by_class.cells is not None:
        return confusion_matrix
    return classwise if report.by_class.nouns else scores


def as_svgs(report: Contents, plots: Iterable[Plot]) -> Iterator[tuple[str, bytes]]:
    """The title and the picture of each plot; none without matplotlib."""
    if importlib.util.find_spec("matplotlib") is None:
        return
    for plot in plots:
        with warnings.catch_warnings():  # The tables beside it show the characters that its font lacks.
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support", UserWarning)
            ax, picture = plot(report, Canvas(None, in_pyplot=False)), io.BytesIO()
            ax.figure.figure.savefig(picture, format="svg", metadata={"Date": None})
        yield ax.get_title(), picture.getvalue()
