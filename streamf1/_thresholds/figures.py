"""Plots of binned scores: precision against recall, ROC, and the scores against the threshold."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from streamf1._report.contents import Contents
from streamf1._report.figures.canvas import (
    BLUE,
    GREEN,
    GREY,
    MAX_CURVES,
    ORANGE,
    Canvas,
    add_legend,
    lines_in,
    size_of,
)
from streamf1._report.section import score_text
from streamf1._scores import formulas
from streamf1._scores.counts import ClassCounts
from streamf1._text import label_text
from streamf1._thresholds import curves
from streamf1._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = {"best": ("best F1", "o", ORANGE), "chosen": ("chosen", "D", GREEN)}


def precision_recall(report: Contents, canvas: Canvas) -> "Axes":
    def place(counts: ClassCounts) -> tuple[Array, Array]:
        return formulas.recall(counts, math.nan), formulas.precision(counts, math.nan)

    ax = _curves(report, canvas, "average_precision", place, "steps-post")
    return _named(ax, "recall", "precision")


def roc(report: Contents, canvas: Canvas) -> "Axes":
    def place(counts: ClassCounts) -> tuple[Array, Array]:
        return 1 - formulas.specificity(counts, math.nan), formulas.recall(counts, math.nan)

    ax = _named(_curves(report, canvas, "roc_auc", place, "default"), "false positive rate", "recall")
    if ax.lines:
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    return ax


def _named(ax: "Axes", x: str, y: str) -> "Axes":
    if ax.lines:
        ax.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(0, 1.02))
    return ax


def _curves(report: Contents, canvas: Canvas, area: str, place: Any, style: str) -> "Axes":
    """A curve for each label, through the points that `place` gives for counts, with the operating points marked."""
    if not report.n_samples:
        return canvas.empty()
    results = _results(report)
    ax, lines, names = canvas.axes(6.4, 4), [], []
    for label, histogram in _worst(report, np.array([own[area]["estimate"] for own in results])):
        own, (x, y) = results[label], place(curves.counts_above(histogram).as_floats())
        (line,) = ax.plot(x, y, drawstyle=style, linewidth=2, color=BLUE if len(results) == 1 else None)
        if len(results) > 1:
            lines.append(line)
            name = label_text(report.addition.totals.listed[label], report.scope.names, 24)
            names.append(f"{name}: {score_text(own[area]['estimate'], 2)}")
        for key, (title, marker, colour) in _POINTS.items():
            if key in own and not math.isnan(threshold := own[key]["threshold"]):
                at = 1 + np.searchsorted(report.addition.totals.edges, threshold)
                fill = colour if len(results) == 1 else line.get_color()
                spot = np.nan_to_num([x[at], y[at]])  # Where nothing is flagged, the report gives a precision of 0.
                (dot,) = ax.plot(*spot, marker, color=fill, markeredgecolor="white", markersize=8, zorder=4)
                dot.set_clip_on(False)
                if len(results) == 1:
                    lines.append(dot)
                    where = "flag nothing" if threshold == math.inf else f"at {threshold:.15g}"
                    names.append(f"{title}\n{where}")
    title = f"{report.titles[area]} {score_text(report.scores[area])}"
    worst = f", the {MAX_CURVES} worst of {len(results):,} labels" if len(results) > MAX_CURVES else ""
    ax.set_title(title[0].upper() + title[1:] + worst)
    add_legend(ax, lines, names)
    return ax


def threshold_curve(report: Contents, canvas: Canvas) -> "Axes":
    if not report.n_samples:
        return canvas.empty()
    ax, edges, points = canvas.axes(6.8, 4), report.addition.totals.edges, [own["best"] for own in _results(report)]
    best, scores = (np.array([point[field] for point in points]) for field in ("threshold", "f1"))
    is_single, lines, names, marks, shown = len(points) == 1, [], [], [], []
    # A label that never occurs scores 0 at every threshold, and has no curve to look at.
    for label, histogram in _worst(report, np.where(scores == 0, math.nan, scores)):
        counts = curves.counts_at_thresholds(histogram).as_floats()
        lines += ax.plot(edges, formulas.fbeta(counts, 0.0), linewidth=2, zorder=3, color=BLUE if is_single else None)
        name = label_text(report.addition.totals.listed[label], report.scope.names, 24)
        names.append(f"{name}: {scores[label]:.2f} at {best[label]:.15g}")
        colour = lines[-1].get_color()
        ax.plot(best[label], scores[label], "o", color=colour, markeredgecolor="white", zorder=4, clip_on=False)
        if is_single:
            lines += ax.plot(edges, formulas.precision(counts, math.nan), color=ORANGE, linestyle="--")
            lines += ax.plot(edges, formulas.recall(counts, math.nan), color=GREEN, linestyle=":")
            names = ["F1", "precision", "recall"]
        marks += [best[label], *_where_it_changes(edges, histogram)]
        shown.append(label)

    _scale_thresholds(ax, report.addition.totals.scale, np.array(marks), best[shown])
    title = f"Best F1 {score_text(scores[0])} at {best[0]:.15g}" if is_single else "F1 by label"
    if len(shown) < len(best):
        title = f"The {len(shown)} worst of {len(best):,} labels"
    ax.set(ylim=(0, 1.02), ylabel="score" if is_single else "F1", title=title)
    add_legend(ax, lines, names)
    return ax


def _results(report: Contents) -> list[Any]:
    """The areas and the operating points of each label."""
    details = report.addition.details or {}
    return details.get("labels") or [details]


def _worst(report: Contents, scores: Array) -> Iterator[tuple[int, Array]]:
    """The labels with the lowest scores, NaN last, and their histograms."""
    shown = set(np.argsort(scores, kind="stable")[:MAX_CURVES].tolist())
    return ((label, histogram) for label, histogram in enumerate(report.addition.totals) if label in shown)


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
        ax.xaxis.get_major_locator().set_params(nbins=lines_in(size_of(ax)[0] / 6))  # type: ignore[call-arg]
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    else:
        ax.set_xlim(0, 1)
