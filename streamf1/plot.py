"""Plots on matplotlib, which comes with the extra `plot`.

Each function takes an accumulator or its `Report`, which may have been given `labels`, `names` or a goal. It draws
on `ax`, or else on a new figure of a size that suits, and returns the Axes. Where there is no room to name every
class, it shows the worst ones and says so.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from streamf1._base.accumulator import Accumulator
from streamf1._extras import require
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._report import Report, figures
from streamf1._thresholds import figures as curves
from streamf1._thresholds.histograms import Histograms

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["classwise", "confusion_matrix", "groups", "overview", "precision_recall", "roc", "threshold_curve"]


def confusion_matrix(acc: Accumulator | Report, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the counts of true against predicted, coloured by their share of the true class.

    Of many classes, it shows those in the largest mistakes.

    Examples
    --------
    >>> confusion_matrix(ConfusionAccumulator().update([0, 1, 1], [0, 1, 0])).get_title()
    'Confusion matrix'
    """
    if isinstance(acc, ConfusionAccumulator) and not acc.settings["matrix"]:
        raise ValueError(
            "plot.confusion_matrix needs the matrix's cells, and matrix=False keeps only per-class totals."
        )
    return _draw(figures.confusion_matrix, acc, ax, "confusion_matrix draws a ConfusionAccumulator")


def classwise(acc: Accumulator | Report, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each class's F1 as a bar, worst first, beside its support. Of over 100 classes, draw how F1 is spread.

    Examples
    --------
    >>> classwise(ConfusionAccumulator().update([0, 1, 1], [0, 1, 0])).get_title()
    'F1 by class'
    """
    return _draw(figures.classwise, acc, ax, "classwise draws an accumulator that has classes")


def threshold_curve(acc: Accumulator | Report, *, ax: "Axes | None" = None) -> "Axes":
    """Draw F1, precision and recall against the threshold, and mark the best F1.

    With several labels, it draws the F1 of each; of many, those whose best F1 is worst.

    Examples
    --------
    >>> from streamf1 import ThresholdAccumulator
    >>> acc = ThresholdAccumulator(scale="probability").update([0, 0, 1, 1], [0.1, 0.2, 0.4, 0.9])
    >>> threshold_curve(acc).get_title()
    'Best F1 1.000 at 0.3'
    """
    return _draw(curves.threshold_curve, acc, ax, "threshold_curve draws a ThresholdAccumulator")


def precision_recall(acc: Accumulator | Report, *, ax: "Axes | None" = None, **goal: Any) -> "Axes":
    """Draw precision against recall, and mark the best F1.

    With `precision`, `recall` or `costs`, it also marks the point that `threshold_for` chooses.
    """
    return _draw(curves.precision_recall, acc, ax, "precision_recall draws a ThresholdAccumulator", goal)


def roc(acc: Accumulator | Report, *, ax: "Axes | None" = None, **goal: Any) -> "Axes":
    """Draw recall against the false positive rate, with the points of `precision_recall`."""
    return _draw(curves.roc, acc, ax, "roc draws a ThresholdAccumulator", goal)


def groups(acc: Accumulator | Report, *, ax: "Axes | None" = None, **options: Any) -> "Axes":
    """Draw each group's main score, worst first, or as a line if the groups are times.

    `options` are those of `report`: `pos_label` chooses binary F1, and `level` adds intervals.
    """
    return _draw(figures.by_group, acc, ax, "groups draws a GroupedAccumulator", options)


def overview(acc: Accumulator | Report, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the plot that best fits any accumulator: a line through time, a curve, a matrix, classes or scores."""
    report = _report_of(acc, {})
    return figures.main_plot(report)(report, figures.Canvas(ax))


def _report_of(acc: Any, options: dict[str, Any]) -> Report:
    require("matplotlib", "plot")
    if isinstance(acc, Report) and not options:
        return acc
    if not hasattr(acc, "report"):
        advice = f"Pass {', '.join(options)} to report()." if isinstance(acc, Report) else "Pass an accumulator."
        raise TypeError(f"acc is a {type(acc).__name__}. {advice}")
    return acc.report(**options)  # type: ignore[no-any-return]


def _draw(
    plot: figures.Plot, acc: Any, ax: "Axes | None", wanted: str, options: dict[str, Any] | None = None
) -> "Axes":
    is_ambiguous = isinstance(acc, Mapping) and plot is not figures.by_group  # Of all groups, or of each?
    if is_ambiguous or not _fits(plot, report := _report_of(acc, options or {})):
        hint = " Pass its total()." if is_ambiguous else " Pass its .a or .b." if hasattr(acc, "b") else ""
        raise TypeError(f"acc is a {type(acc).__name__}, but plot.{wanted}.{hint}")
    return plot(report, figures.Canvas(ax))


def _fits(plot: figures.Plot, report: Report) -> bool:
    """Whether the report has what this plot draws."""
    needs: dict[figures.Plot, object] = {
        figures.confusion_matrix: report.by_class.cells,
        figures.classwise: report.by_class.nouns,
        figures.by_group: report.segments,
    }
    return needs[plot] is not None if plot in needs else isinstance(report.addition.totals, Histograms)
