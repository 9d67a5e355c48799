"""The rules for labels that look one-hot or multi-hot. They are counted as given, with a warning."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from streamf1._inputs.arrays import Shape
from streamf1._inputs.warning_log import WarningLog
from streamf1._types import Array

MANY_ROWS = 8  # From so many rows, a pattern on one side alone is no accident.
_FIRST_ITEMS = 512  # These are tried first, so that a large batch of ordinary labels costs nothing to clear.


def indicator_axis(shape: Shape, classes: int | None, is_one_hot: Callable[[int], bool]) -> int | None:
    """The axis that seems to hold the classes, in labels of this shape that are all 0 or 1; else None.

    One-hot rows are always suspect. So are any two axes, and an axis with an item for each declared class,
    unless the user has declared two classes: that says that 0 and 1 are the labels of pixels.

    Parameters
    ----------
    shape : tuple of int
    classes : int or None
        How many classes are declared.
    is_one_hot : callable
        Whether every row along a given axis holds exactly one 1.
    """
    for axis in _wide_axes(shape):
        has_a_column_a_class = shape[axis] == classes and math.prod(shape) >= MANY_ROWS * shape[axis]
        may_be_multi_hot = classes != 2 and (len(shape) == 2 or has_a_column_a_class)
        if may_be_multi_hot or is_one_hot(axis):
            return axis
    return None


def find_indicators(sides: Sequence[Array], classes: int | None) -> int | None:
    """`indicator_axis` of arrays that may hold any numbers. The true labels come first."""
    if sides[0].size and sides[0].item(0) not in (0, 1):  # This clears most batches of a stream at once.
        return None
    axis = indicator_axis(sides[0].shape, classes, lambda axis: _is_one_hot(sides, axis))
    return axis if axis is not None and _hold_only_0_and_1(sides) else None


def warn_of_indicators(warnings: WarningLog, shape: Shape, axis: int) -> None:
    """The warning for labels in which `indicator_axis` has found this axis."""
    warnings.warn(
        "indicators",
        f"y_true has shape {shape} and looks like one-hot or multi-hot rows, but each 0 and 1 is counted "
        f"as a sample. For one class a row, pass argmax({axis}) of both sides; for several, use "
        "MultilabelAccumulator. If each item is a sample, flatten the arrays, or for binary masks pass num_classes=2.",
    )


def channel_axis(shape: Shape, classes: int, is_one_hot: Callable[[int], bool]) -> int | None:
    """As `indicator_axis`, for masks whose first axis lists the cases: the axis with a channel for each class.

    Channels that overlap, or lack the background, are not one-hot. They show as a fourth axis of a case, or
    with more than two classes as a volume that has about as many slices as classes.
    """
    case_axes = [axis for axis in range(1, len(shape)) if shape[axis] > 1]
    for axis in sorted(_wide_axes(shape), key=shape.__getitem__):
        others = [shape[other] for other in case_axes if other != axis]
        is_shortest = len(others) > 1 and shape[axis] < min(others)
        fits_classes = shape[axis] in (classes, classes - 1)
        may_overlap = len(case_axes) > 3 or (classes > 2 and fits_classes and is_shortest)
        is_telling = math.prod(shape) >= MANY_ROWS * shape[axis] or (len(others) > 0 and shape[axis] > 2)
        may_be_one_hot = (fits_classes or is_shortest) and is_telling
        if may_overlap or (may_be_one_hot and is_one_hot(axis)):
            return axis
    return None


def find_channels(sides: Sequence[Array], classes: int) -> int | None:
    """`channel_axis` of arrays that may hold any numbers. The true labels come first."""
    axis = channel_axis(sides[0].shape, classes, lambda axis: _is_one_hot(sides, axis))
    return axis if axis is not None and _hold_only_0_and_1(sides) else None


def find_in_counts(rule: Callable[..., int | None], shape: Shape, classes: int | None, *cells: Array) -> int | None:
    """`indicator_axis` or `channel_axis` of labels that a device has counted, as cells (true, predicted, count).

    Counts do not say where the ones were, so labels pass for one-hot if they have as many ones as rows.
    """
    *sides, counts = (column[cells[2] > 0] for column in cells)

    def is_one_hot(axis: int) -> bool:
        rows = counts.sum() / shape[axis]
        return bool(rows > 1) and all(counts @ side == rows for side in (sides if rows < MANY_ROWS else sides[:1]))

    return rule(shape, classes, is_one_hot) if len(counts) and _hold_only_0_and_1(sides) else None


def warn_if_indicators(warnings: WarningLog, shape: Shape, classes: int | None, *cells: Array) -> None:
    """`warn_of_indicators`, if these cells were counted from labels that look so."""
    if axis := find_in_counts(indicator_axis, shape, classes, *cells):
        warn_of_indicators(warnings, shape, axis)


def are_indicator_rows(lengths: Array, items: Array) -> bool:
    """Whether collections of these lengths, with their integers end to end, are the rows of a 0/1 matrix."""
    width = int(lengths.max(initial=0))
    if width < 2 or lengths.min() < width or items.min() < 0 or items.max() > 1:
        return False
    # [0, 1] may well be the set of both labels, and so may a lone [1, 0].
    return width > 2 or not ((items.reshape(-1, 2) == [0, 1]).all() or items.tolist() == [1, 0])


def _wide_axes(shape: Shape) -> list[int]:
    """The axes where classes are usually kept, channels first or last, if they have two items or more."""
    if len(shape) < 2 or 0 in shape:
        return []
    return [axis for axis in sorted({1, len(shape) - 1}) if shape[axis] > 1]


def _hold_only_0_and_1(sides: Sequence[Array]) -> bool:
    """Whether they do, and there is a 1 among them."""
    first = sides[0].flat[:_FIRST_ITEMS]
    if first.item(first.argmax()) > 1:
        return False
    return all(side.min() >= 0 and side.max() <= 1 for side in sides) and any(side.any() for side in sides)


def _is_one_hot(sides: Sequence[Array], axis: int) -> bool:
    """Whether the true labels are one-hot along this axis. Of a few rows, the predictions must be so too."""
    true = sides[0]
    rows = true.size // true.shape[axis]
    for end in (0, -1):  # Two rows are enough to clear an ordinary mask.
        if np.count_nonzero(true[(end,) * axis + (slice(None),) + (end,) * (true.ndim - axis - 1)]) != 1:
            return False
    if rows < MANY_ROWS and (rows == 1 or len(sides) == 1):
        return False
    return all((side.sum(axis) == 1).all() for side in (sides if rows < MANY_ROWS else [true]))
