"""Input that is valid, but was probably meant otherwise. It is counted as given, with a warning."""

from typing import Any

import numpy as np

from streamf1._inputs.frames import column_names
from streamf1._state.column import Column
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array
from streamf1._warnings import warn

SURE_ROWS = 8  # From so many rows, a pattern on one side alone is no accident.


class WarningLog:
    """What one accumulator has warned of, so that each warning comes once, and the columns that it last saw."""

    __slots__ = ("_columns", "_topics")

    def __init__(self) -> None:
        self._topics: frozenset[str] = frozenset()
        self._columns: list[Any] | None = None

    def copy(self) -> "WarningLog":
        twin = WarningLog()
        twin._topics, twin._columns = self._topics, self._columns
        return twin

    def forget_columns(self) -> None:
        self._columns = None

    def warn(self, topic: str, message: str) -> None:
        if topic not in self._topics:
            warn(message)  # First, so that a warning which is turned into an error is raised every time.
            self._topics |= {topic}

    def check_columns(self, classes: Vocabulary | None, **tables: Any) -> None:
        """Columns pair by position. Warn if a name stands elsewhere among the classes, or in an earlier table."""
        for name, table in tables.items():
            if (names := column_names(table)) is None:
                continue
            is_unnamed = names == list(range(len(names)))
            meant = list(classes.labels) if classes else list(range(len(names)))
            for others, where in (
                ([] if is_unnamed else meant, "the classes are"),
                (self._columns, "earlier ones were"),
            ):
                if others and _has_moved(names, others):
                    self.warn(
                        "columns",
                        f"The columns of {name} are {quote(names)}, but {where} {quote(others)}. Columns pair by "
                        "position, not by name: reorder them, or declare their order with labels=.",
                    )
            self._columns = names

    def check_indicators(self, shape: tuple[int, ...], sides: list[Column], classes: Vocabulary | None) -> None:
        """Warn if labels of this shape, the true ones first, look like one-hot or multi-hot rows."""
        if any(side.names is not None for side in sides) or not len(sides[0].codes):
            return
        true, *others = (side.codes.reshape(shape) for side in sides)
        for axis in {1, len(shape) - 1}:
            width = shape[axis]
            rows = true.size // width
            has_a_column_a_class = classes is not None and len(classes) == width > 2
            if width < 2 or not _is_one_hot(true, axis):
                is_suspect = has_a_column_a_class and rows >= SURE_ROWS and all(map(_is_binary, [true, *others]))
            elif rows >= SURE_ROWS or has_a_column_a_class:
                is_suspect = all(other.min() >= 0 and other.max() <= 1 for other in others)
            else:
                is_suspect = rows > 1 and all(_is_one_hot(other, axis) for other in others)
            if is_suspect:
                self.warn_of_indicators(shape, axis)

    def warn_of_indicators(self, shape: tuple[int, ...], axis: int) -> None:
        self.warn(
            "indicators",
            f"y_true has shape {shape} and looks like one-hot or multi-hot rows, but each 0 and 1 is counted "
            f"as a sample. For one class a row, pass argmax({axis}) of both sides; for several, use "
            "MultilabelAccumulator. If each item is a sample, flatten the arrays.",
        )

    def check_one_problem(self, true: Array) -> None:
        """Warn if the true labels of one binary problem look like one-hot rows."""
        if true.ndim == 2 and len(true) >= SURE_ROWS and true.shape[1] > 1 and _is_one_hot(true, 1):
            self.warn(
                "indicators",
                f"y_true has shape {true.shape} and looks like one-hot rows, but each 0 and 1 is counted as a sample "
                f"of one binary problem. Construct with num_labels={true.shape[1]}, or pass only the positive "
                "class's column of both sides. If each item is a sample, flatten the arrays.",
            )


def _has_moved(names: list[Any], others: list[Any]) -> bool:
    """Whether a name is in both lists, at different places. As a name, 1 and "1" are the same."""
    ours, theirs = list(map(str, names)), list(map(str, others))
    shared = set(ours) & set(theirs)
    return any(a != b and (a in shared or b in shared) for a, b in zip(ours, theirs, strict=False))


def _is_binary(labels: Array) -> bool:
    return all(part.min() >= 0 and part.max() <= 1 and part.any() for part in (labels[:SURE_ROWS], labels))


def _is_one_hot(labels: Array, axis: int) -> bool:
    """Two rows are tried first, so that ordinary masks and tokens cost nothing to clear."""
    rows = np.moveaxis(labels, axis, -1) if axis < labels.ndim - 1 else labels
    if any(np.count_nonzero(rows[(end,) * (rows.ndim - 1)]) != 1 for end in (0, -1)):
        return False
    return bool(labels.min() >= 0 and (labels.sum(axis) == 1).all())
