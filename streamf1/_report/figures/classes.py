"""Plots of classes and of single scores."""

from typing import TYPE_CHECKING

import numpy as np

from streamf1._report.contents import Contents, by_name, title_of
from streamf1._report.figures.canvas import (
    BLUE,
    LINE,
    NAME,
    ORANGE,
    PLAIN,
    SIZE,
    Canvas,
    lines_in,
    short_amount,
    size_of,
    tick_names,
    width_of,
)
from streamf1._report.matrix import MAX_SIDE, excerpt
from streamf1._report.section import score_text
from streamf1._state.column import objects
from streamf1._types import Array, FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MANY_CLASSES = 100  # Of more, the worst few say little, so the plot shows how all are spread.


def confusion_matrix(report: Contents, canvas: Canvas) -> "Axes":
    if not (report.n_samples and len(report.by_class.classes.label)):
        return canvas.empty()
    given = canvas.given
    room = MAX_SIDE if given is None else min(MAX_SIDE, lines_in(min(size_of(given)) * 0.6))
    title, labels, counts, shares = excerpt(report, room)
    name_room = NAME if given is None else min(size_of(given)) / 4
    side, names = len(labels), tick_names(labels, name_room, report.scope.names)
    inches = max(2.4, 0.42 * side) + max(map(width_of, names)) / 72
    ax = canvas.axes(inches + 1.5, inches + 0.9)
    # With cells forced square, matplotlib's layouts push labels off the page.
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="share of the true class").ax.tick_params(labelsize=SIZE)

    ax.set_xticks(range(side), names, **PLAIN)
    ax.set_yticks(range(side), names, **PLAIN)
    ax.set(xlabel="predicted", ylabel="true", title=title)
    ax.tick_params(axis="x", labelrotation=90)
    ax.figure.figure.draw_without_rendering()  # The layout settles how large a cell is.
    cell = size_of(ax) / side
    if max(map(width_of, names)) + SIZE / 2 < cell[0]:
        ax.tick_params(axis="x", labelrotation=0)
    _write_cells(ax, counts, shares, cell)
    return ax


def _write_cells(ax: "Axes", matrix: Array, shares: FloatArray, cell: FloatArray) -> None:
    """Write the counts in their cells, unless they would be too small to read."""
    texts = {(row, column): short_amount(matrix[row, column]) for row, column in np.argwhere(matrix).tolist()}
    widest = max([LINE, *map(width_of, set(texts.values()))])
    if (size := min(11, *(0.85 * SIZE * cell / [widest, SIZE]))) >= 6:
        for (row, column), text in texts.items():
            colour = "white" if shares[row, column] > 0.6 else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size, in_layout=False)


def classwise(report: Contents, canvas: Canvas) -> "Axes":
    defined = np.flatnonzero(~np.isnan(report.by_class.classes.f1))
    if not (report.n_samples and report.by_class.nouns and len(defined)):
        return canvas.empty()
    labels, _, _, f1, support = (column[defined] for column in report.by_class.classes)
    one, many = report.by_class.nouns
    if len(labels) > MANY_CLASSES:
        ax = _spread(f1, canvas, many)
        ax.set_title(f"F1 of {len(labels):,} {many}")
    else:
        shown = np.lexsort((-support, f1, support == 0))[: canvas.room_for_bars()]
        notes = [f"{score:.2f}  (n = {short_amount(n)})" for score, n in zip(f1[shown], support[shown], strict=True)]
        ax = canvas.bars(labels[shown], f1[shown], notes, report.scope.names)
        ax.set_title(f"F1 by {one}" if len(shown) == len(labels) else f"The {len(shown)} worst of {len(labels)} {many}")
    averages = report.scores["f1"]
    ax.axvline(averages["macro"], color=ORANGE, linestyle="--", clip_on=False)
    micro = f", micro {averages['micro']:.2f}" if "micro" in averages else ""
    ax.set_xlabel(f"F1: macro {averages['macro']:.2f} (dashed){micro}")
    return ax


def _spread(scores: Array, canvas: Canvas, noun: str) -> "Axes":
    ax = canvas.axes(6.4, 3.6)
    ax.hist(scores, 20, range=(0, 1), color=BLUE, edgecolor="white")
    ax.set(xlim=(0, 1), ylabel=noun)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def scores(report: Contents, canvas: Canvas) -> "Axes":
    if not (report.n_samples and (values := by_name(report.scores))):
        return canvas.empty()
    names = sorted(values, key=lambda name: not name.startswith("f1_"))
    titles, found = objects([title_of(report, name) for name in names]), [values[name] for name in names]
    ax = canvas.bars(titles, np.array(found), list(map(score_text, found)), None)
    ax.set_title("Scores")
    return ax
