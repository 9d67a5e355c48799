"""Plots of groups: bars, worst first, or a line through time."""

from typing import TYPE_CHECKING

import numpy as np

from streamf1._report.contents import Contents, by_name, group_intervals
from streamf1._report.figures.canvas import BLUE, MAX_CURVES, ORANGE, Canvas, add_legend, short_amount
from streamf1._report.section import score_text
from streamf1._report.segments import Segments
from streamf1._text import label_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BANDS = 500  # Each interval takes a report of its group.


def by_group(report: Contents, canvas: Canvas) -> "Axes":
    segments = report.segments
    if segments is None or not len(segments.groups):
        return canvas.empty()
    overall = by_name(report.scores).get(report.headline, np.nan)
    name = f"{segments.titles[segments.main]}: all rows {score_text(overall, 2)} (dashed)"
    if segments.are_times and (ax := _through_time(report, segments, canvas)):
        ax.axhline(overall, color=ORANGE, linestyle="--", linewidth=1)
        ax.set(ylabel=name)
        return ax
    ax = _ranked(report, segments, canvas)
    ax.axvline(overall, color=ORANGE, linestyle="--", clip_on=False)
    ax.set_xlabel(name)
    return ax


def _ranked(report: Contents, segments: Segments, canvas: Canvas) -> "Axes":
    shown = segments.order[: canvas.room_for_bars()]
    scores, rows = segments.columns[segments.main][shown], segments.columns["rows"][shown]
    notes = [
        f"{'undefined' if np.isnan(score) else f'{score:.2f}'}  (n = {short_amount(n)})"
        for score, n in zip(scores, rows, strict=True)
    ]
    ax = canvas.bars(segments.groups[shown], scores, notes, None)
    if report.intervals is not None:
        ax.hlines(range(len(shown)), *group_intervals(report, shown), color="black", linewidth=1)
    count = len(segments.groups)
    ax.set_title("By group" if len(shown) == count else f"The {len(shown)} worst of {count:,} groups")
    return ax


def _through_time(report: Contents, segments: Segments, canvas: Canvas) -> "Axes | None":
    """A line for each key that the times follow, if any. None if the groups only look like times."""
    from matplotlib import dates

    keys, _, texts = zip(*(group.rpartition("/") for group in segments.groups[segments.order]), strict=True)
    try:
        times = np.array(texts, "datetime64[us]")
    except ValueError:
        return None
    names, owners = np.unique(np.array(keys, object), return_inverse=True)
    largest = np.sort(np.argsort(-np.bincount(owners, segments.columns["rows"][segments.order]))[:MAX_CURVES])
    ax, lines = canvas.axes(7.5, 3.8), []
    for key in largest:
        own, when = segments.order[owners == key], times[owners == key]
        colour = BLUE if len(names) == 1 else None
        lines += ax.plot(when, segments.columns[segments.main][own], marker=".", color=colour, clip_on=False)
        if report.intervals is not None and len(segments.groups) <= MAX_BANDS:
            low, high = group_intervals(report, own)
            ax.fill_between(when, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    ax.set(ylim=(0, 1.02), title="By time" if len(largest) == len(names) else f"The {len(largest)} largest groups")
    ax.spines[["top", "right"]].set_visible(False)
    if len(names) > 1:
        add_legend(ax, lines, [label_text(name, None, 24) for name in names[largest]])
    return ax
