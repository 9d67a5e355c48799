"""Plots of an accumulator's counts, on matplotlib (the extra `plot`).

Each function takes `ax=` and returns the Axes. Where there are more classes than the Axes has room to name,
it shows the worst ones and says so.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamf1._accumulators.confusion import ConfusionAccumulator
from streamf1._accumulators.multilabel import MultilabelAccumulator
from streamf1._accumulators.threshold import ThresholdAccumulator
from streamf1._extras import require
from streamf1._scores import formulas, thresholds
from streamf1._scores.counts import ClassCounts, divide
from streamf1._state.column import Column
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import printable, shorten
from streamf1._types import Array, FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["classwise", "confusion_matrix", "threshold_curve"]

_BLUE, _ORANGE, _GREEN, _GREY = "#0072b2", "#d55e00", "#009e73", "#666666"
_SIZE, _LINE, _NAME = 9, 13.5, 150  # In points: the size of small text, the height of its line, the widest label.
_MAX_BARS, _MAX_SIDE, _MAX_CURVES = 25, 20, 10
_PLAIN: dict[str, Any] = {"fontsize": _SIZE, "parse_math": False, "usetex": False}


def confusion_matrix(acc: ConfusionAccumulator, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the counts of true against predicted, coloured by their share of the true class.

    Of many classes, it shows those in the largest mistakes.

    Parameters
    ----------
    acc : ConfusionAccumulator
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a size that suits.

    Examples
    --------
    >>> confusion_matrix(ConfusionAccumulator().update([0, 1, 1], [0, 1, 0])).get_title()
    'Confusion matrix'
    """
    _check(acc, ConfusionAccumulator, "confusion_matrix", "a ConfusionAccumulator")
    tally = acc._store.read()
    cells = acc._kind.cells(tally, "plot.confusion_matrix")
    labels, counts, _ = acc._kind.totals(tally).shown()
    if not tally.rows:
        return _empty(ax)
    true, pred = map(Vocabulary(Column.of(labels.tolist())).find, cells.columns)
    side = min(len(labels), _MAX_SIDE if ax is None else min(_MAX_SIDE, _lines(min(_points(ax)) * 0.6)))
    shown = _most_confused(true, pred, cells.counts, len(labels), side)
    names = _names(labels[shown], _NAME if ax is None else min(_points(ax)) / 4)
    if ax is None:
        inches = max(2.4, 0.42 * side) + max(map(_width, names)) / 72
        ax = _new_axes(inches + 1.5, inches + 0.9)

    place = np.full(len(labels) + 1, -1)  # The last is for a prediction of the ignored label.
    place[shown] = np.arange(side)
    kept = (place[true] >= 0) & (place[pred] >= 0)
    matrix = np.zeros((side, side), cells.counts.dtype)
    matrix[place[true[kept]], place[pred[kept]]] = cells.counts[kept]
    shares = divide(matrix, counts.support[shown, None], 0.0)
    # With cells forced square, matplotlib's layouts push labels off the page.
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="share of the true class").ax.tick_params(labelsize=_SIZE)

    ax.set_xticks(range(side), names, **_PLAIN)
    ax.set_yticks(range(side), names, **_PLAIN)
    title = "Confusion matrix" if side == len(labels) else f"The {side} most confused of {len(labels):,} classes"
    ax.set(xlabel="predicted", ylabel="true", title=title)
    ax.tick_params(axis="x", labelrotation=90)
    ax.figure.figure.draw_without_rendering()  # The layout settles how large a cell is.
    cell = _points(ax) / side
    if max(map(_width, names)) + _SIZE / 2 < cell[0]:
        ax.tick_params(axis="x", labelrotation=0)
    _write_cells(ax, matrix, shares, cell)
    return ax


def classwise(acc: ConfusionAccumulator | MultilabelAccumulator, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each class's F1 as a bar, worst first, beside its support.

    Parameters
    ----------
    acc : ConfusionAccumulator or MultilabelAccumulator
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a size that suits.

    Examples
    --------
    >>> classwise(ConfusionAccumulator().update([0, 1, 1], [0, 1, 0])).get_title()
    'F1 by class'
    """
    _check(
        acc,
        ConfusionAccumulator | MultilabelAccumulator,
        "classwise",
        "a ConfusionAccumulator or a MultilabelAccumulator",
    )
    classes = acc._totals()
    labels, counts, _ = classes.shown()
    if not (classes.rows and len(labels)):
        return _empty(ax)
    scores = formulas.fbeta(counts.as_floats(), 0.0)
    room = _MAX_BARS if ax is None else _lines(_points(ax)[1] * 0.9)
    shown = np.lexsort((-counts.support, scores))[:room]
    names = _names(labels[shown], _NAME if ax is None else _points(ax)[0] / 3)
    if ax is None:
        ax = _new_axes(5.5 + max(map(_width, names)) / 72, 1.5 + 0.24 * max(len(shown), 3))

    rows = range(len(shown))
    ax.barh(rows, 1, 0.7, color="#eeeeee")  # A track, so that a score of 0 shows as an empty one.
    ax.barh(rows, scores[shown], 0.7, color=_BLUE)
    ax.set_yticks(rows, names, **_PLAIN)
    notes = [f"{f1:.2f}  (n = {_amount(n)})" for f1, n in zip(scores[shown], counts.support[shown], strict=True)]
    right = ax.secondary_yaxis("right")
    right.set_yticks(rows, notes, **_PLAIN)
    for axes in (ax, right):
        axes.tick_params(axis="y", length=0)
        axes.spines[[side for side in ("top", "left", "right") if side in axes.spines]].set_visible(False)

    macro, micro = (acc.f1(average) for average in ("macro", "micro"))
    ax.axvline(macro, color=_ORANGE, linestyle="--", clip_on=False)
    one, many = classes.nouns
    title = f"F1 by {one}" if len(shown) == len(labels) else f"The {len(shown)} worst of {len(labels):,} {many}"
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5), title=title)
    ax.set_xlabel(f"F1: macro {macro:.2f} (dashed), micro {micro:.2f}")
    return ax


def threshold_curve(acc: ThresholdAccumulator[Any], *, ax: "Axes | None" = None) -> "Axes":
    """Draw F1, precision and recall against the threshold, and mark the best F1.

    With several labels, it draws the F1 of each; of many, those whose best F1 is worst.

    Parameters
    ----------
    acc : ThresholdAccumulator
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> acc = ThresholdAccumulator(scale="probability").update([0, 0, 1, 1], [0.1, 0.2, 0.4, 0.9])
    >>> threshold_curve(acc).get_title()
    'Best F1 1.000 at 0.3'
    """
    _check(acc, ThresholdAccumulator, "threshold_curve", "a ThresholdAccumulator")
    acc = acc.copy()  # Read twice below, while another thread may update it.
    if not acc.n_samples:
        return _empty(ax)
    ax = _new_axes(6.8, 4) if ax is None else ax
    edges = acc._kind.ruler.edges
    best, scores, _ = map(np.atleast_1d, acc.best_threshold())
    # A label that never occurs scores 0 at every threshold, and has no curve to look at.
    shown = np.sort(np.lexsort((scores, scores == 0))[:_MAX_CURVES])
    marks = []
    for label, histogram in enumerate(acc._histograms()):
        if label not in shown:
            continue
        counts = ClassCounts(*(array[1:-1] for array in thresholds.counts_above(histogram).as_floats()))
        name = "F1" if len(best) == 1 else f"{label}: {scores[label]:.2f} at {best[label]:.15g}"
        style = {"color": _BLUE} if len(best) == 1 else {}
        (line,) = ax.plot(edges, formulas.fbeta(counts, 0.0), label=name, linewidth=2, zorder=3, **style)  # type: ignore[arg-type]
        ax.plot(
            best[label], scores[label], "o", color=line.get_color(), markeredgecolor="white", zorder=4, clip_on=False
        )
        if len(best) == 1:
            ax.plot(edges, formulas.precision(counts, math.nan), label="precision", color=_ORANGE, linestyle="--")
            ax.plot(edges, formulas.recall(counts, math.nan), label="recall", color=_GREEN, linestyle=":")
        marks += [best[label], *_where_it_changes(edges, histogram)]

    _scale_thresholds(ax, acc._kind.ruler.scale, np.array(marks), best[shown])
    title = f"Best F1 {scores[0]:.3f} at {best[0]:.15g}" if len(best) == 1 else "F1 by label"
    if len(shown) < len(best):
        title = f"The {len(shown)} worst of {len(best):,} labels"
    ax.set(ylim=(0, 1.02), ylabel="score" if len(best) == 1 else "F1", title=title)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=_SIZE)
    return ax


def _check(acc: object, kind: Any, call: str, wanted: str) -> None:
    require("matplotlib", "plot")
    if not isinstance(acc, kind):
        hint = " Pass its total()." if hasattr(acc, "total") else " Pass its .a or .b." if hasattr(acc, "b") else ""
        raise TypeError(f"acc is a {type(acc).__name__}, but plot.{call} draws {wanted}.{hint}")


def _new_axes(width: float, height: float) -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _empty(ax: "Axes | None") -> "Axes":
    ax = _new_axes(4, 1.5) if ax is None else ax
    ax.text(0.5, 0.5, "Nothing has been counted.", ha="center", va="center", color=_GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax


def _points(ax: "Axes") -> FloatArray:
    """The width and height of the Axes."""
    return np.array(ax.get_window_extent().size, np.float64) * float(72 / ax.figure.dpi)


def _lines(points: float) -> int:
    return max(2, int(points / _LINE))


def _width(text: str) -> float:
    """Of small text, in points."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    return text_to_path.get_text_width_height_descent(text, FontProperties(size=_SIZE), ismath=False)[0]


def _names(labels: Array, room: float) -> list[str]:
    """Harmless text for each label, about `room` points wide at most. Those shortened alike are numbered."""
    names = []
    for label in labels.tolist():
        text = printable(shorten(str(label), 200))
        text = text if text and text == text.strip() else f'"{text}"'
        tries = (shorten(text, limit) for limit in range(40, 8, -2))
        names.append(next((name for name in tries if _width(name) <= room), shorten(text, 8)))
    return [f"{name} ({names[:i].count(name) + 1})" if names.count(name) > 1 else name for i, name in enumerate(names)]


def _amount(count: float) -> str:
    return f"{count:,.0f}" if 1000 <= count < 1e9 else f"{count:.3g}"


def _most_confused(true: Array, pred: Array, counts: Array, classes: int, room: int) -> Array:
    """The positions of the classes to show: all in their order, or else pair by pair, largest mistake first."""
    if classes <= room:
        return np.arange(classes)
    mistakes = np.flatnonzero((true != pred) & (pred >= 0))
    # Fewer classes than `room` cannot hold this many mistakes, so these are enough to fill it.
    largest = mistakes[np.argsort(-counts[mistakes], kind="stable")[: room**2]]
    pairs = np.stack([true[largest], pred[largest]], 1).ravel().tolist()
    return np.array(list(dict.fromkeys([*pairs, *range(room)]))[:room])


def _write_cells(ax: "Axes", matrix: Array, shares: FloatArray, cell: FloatArray) -> None:
    """Write the counts in their cells, unless they would be too small to read."""
    texts = {(row, column): _amount(matrix[row, column]) for row, column in np.argwhere(matrix).tolist()}
    widest = max([_LINE, *map(_width, set(texts.values()))])
    if (size := min(11, *(0.85 * _SIZE * cell / [widest, _SIZE]))) >= 6:
        for (row, column), text in texts.items():
            colour = "white" if shares[row, column] > 0.6 else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size, in_layout=False)


def _where_it_changes(edges: Array, histogram: Array) -> Array:
    """The thresholds between which nearly all the positives' scores lie, and the negatives' median."""
    negatives, positives = histogram.T.cumsum(1, dtype=np.float64)
    bins = [*np.searchsorted(positives, positives[-1] * np.array([0.005, 0.995]))] if positives[-1] else []
    bins += [np.searchsorted(negatives, negatives[-1] / 2)] if negatives[-1] else []
    return edges.take([edge for after in bins for edge in (after - 1, after)], mode="clip")


def _scale_thresholds(ax: "Axes", scale: str, marks: Array, best: Array) -> None:
    """Probabilities run from 0 to 1, unless that would press a best threshold against one end."""
    ax.set_xlabel(f"threshold ({scale})")
    inner = marks[(marks > 0) & (marks < 1)]
    if scale == "logit":
        margin = np.ptp(marks) / 20 or 1
        ax.set_xlim(marks.min() - margin, marks.max() + margin)
    elif len(inner) and ((best > 0) & (best < 1) & (abs(best - 0.5) > 0.48)).any():
        ax.set_xscale("logit")
        odds = np.array([0.5, 2]) * [(p / (1 - p)) for p in (inner.min(), inner.max())]
        ax.set_xlim(*np.minimum(odds / (1 + odds), 1 - 1e-16))
        ax.xaxis.get_major_locator().set_params(nbins=_lines(_points(ax)[0] / 6))  # type: ignore[call-arg]
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    else:
        ax.set_xlim(0, 1)
