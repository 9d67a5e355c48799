"""Where a plot is drawn, and what all plots share: colours, sizes, names and bars."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamf1._text import label_text, shorten
from streamf1._types import Array, FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#666666"
SIZE, LINE, NAME = 9, 13.5, 150  # In points: the size of small text, the height of its line, the widest label.
MAX_BARS, MAX_CURVES = 25, 10
PLAIN: dict[str, Any] = {"fontsize": SIZE, "parse_math": False, "usetex": False}


class Canvas(NamedTuple):
    """The caller's Axes, or else a new figure. One that is not `in_pyplot` never shows and needs no closing."""

    given: "Axes | None"
    in_pyplot: bool = True

    def axes(self, width: float, height: float) -> "Axes":
        """The Axes to draw on. A new figure has this size, in inches."""
        if self.given is not None:
            return self.given
        if self.in_pyplot:
            from matplotlib import pyplot

            return pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        from matplotlib.figure import Figure

        return Figure((width, height), layout="constrained").add_subplot()

    def empty(self, text: str = "Nothing has been counted.") -> "Axes":
        ax = self.axes(4, 1.5)
        ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return ax

    def room_for_bars(self) -> int:
        return MAX_BARS if self.given is None else lines_in(size_of(self.given)[1] * 0.9)

    def bars(self, labels: Array, scores: Array, notes: Sequence[str], display: Mapping[str, str] | None) -> "Axes":
        """A bar from 0 to 1 for each score, with its label on the left and a note on the right."""
        names = tick_names(labels, NAME if self.given is None else size_of(self.given)[0] / 3, display)
        ax = self.axes(5.5 + max(map(width_of, names)) / 72, 1.5 + 0.24 * max(len(names), 3))
        rows = range(len(names))
        ax.barh(rows, 1, 0.7, color="#eeeeee")  # A track, so that a score of 0 shows as an empty one.
        ax.barh(rows, np.nan_to_num(scores), 0.7, color=BLUE)
        ax.set_yticks(rows, names, **PLAIN)
        right = ax.secondary_yaxis("right")
        right.set_yticks(rows, notes, **PLAIN)
        for axes in (ax, right):
            axes.tick_params(axis="y", length=0)
            axes.spines[[side for side in ("top", "left", "right") if side in axes.spines]].set_visible(False)
        ax.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
        return ax


def add_legend(ax: "Axes", lines: Sequence[Any], names: Sequence[str]) -> None:
    """Beside the Axes, where it hides no curve. Names are given apart, or one that opens with _ would be dropped."""
    ax.spines[["top", "right"]].set_visible(False)
    legend = ax.legend(lines, [""] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)


def size_of(ax: "Axes") -> FloatArray:
    """The width and height of the Axes."""
    return np.array(ax.get_window_extent().size, np.float64) * float(72 / ax.figure.dpi)


def lines_in(points: float) -> int:
    return max(2, int(points / LINE))


def width_of(text: str) -> float:
    """The width of this text at the small size, in points."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    return text_to_path.get_text_width_height_descent(text, FontProperties(size=SIZE), ismath=False)[0]


def tick_names(labels: Array, room: float, display: Mapping[str, str] | None = None) -> list[str]:
    """Harmless text for each label, about `room` points wide at most. Those shortened alike are numbered."""
    names = []
    for label in labels.tolist():
        text = label_text(label, display, 200)
        tries = (shorten(text, limit) for limit in range(40, 8, -2))
        names.append(next((name for name in tries if width_of(name) <= room), shorten(text, 8)))
    return [f"{name} ({names[:i].count(name) + 1})" if names.count(name) > 1 else name for i, name in enumerate(names)]


def short_amount(count: float) -> str:
    return f"{count:,.0f}" if 1000 <= count < 1e9 else f"{count:.3g}"
