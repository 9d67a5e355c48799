"""Plots of a report's numbers. matplotlib is imported only when one is drawn."""

import importlib.util
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from streamf1._report.figures import classes, groups
from streamf1._report.figures.canvas import Canvas
from streamf1._thresholds import figures as curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from streamf1._report.report import Report


class Plot(NamedTuple):
    draw: Callable[["Report", Canvas], "Axes"]
    fits: Callable[["Report"], bool]  # Whether a report has what it draws.


MATRIX = Plot(classes.confusion_matrix, lambda report: report.cells is not None)
CLASSWISE = Plot(classes.classwise, lambda report: report.nouns is not None)
SCORES = Plot(classes.scores, lambda report: report.nouns is None and report.histograms is None)
PRECISION_RECALL = Plot(curves.precision_recall, lambda report: report.histograms is not None)
ROC = Plot(curves.roc, PRECISION_RECALL.fits)
THRESHOLDS = Plot(curves.threshold_curve, PRECISION_RECALL.fits)
GROUPS = Plot(groups.groups, lambda report: report.segments is not None)

OF_CLASSES, OF_CURVES, OF_GROUPS = (CLASSWISE, SCORES), (PRECISION_RECALL, ROC, THRESHOLDS), (GROUPS,)


def as_svgs(report: "Report", plots: Iterable[Plot]) -> Iterator[tuple[str, bytes]]:
    """The title and the picture of each plot that fits the report; none without matplotlib."""
    if importlib.util.find_spec("matplotlib") is None:
        return
    for plot in plots:
        if plot.fits(report):
            with warnings.catch_warnings():  # The tables beside it show the characters that its font lacks.
                warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support", UserWarning)
                ax, picture = plot.draw(report, Canvas(None, in_pyplot=False)), io.BytesIO()
                ax.figure.figure.savefig(picture, format="svg", metadata={"Date": None})
            yield ax.get_title(), picture.getvalue()
