"""From scores to predicted labels. Shapes decide how, never values."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamf1 import _kernels
from streamf1._inputs import device
from streamf1._inputs.arrays import Shape, any_along, place, plain_array, read_array, same_shape, widen
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.floats import INFINITY_OF, Floats, read_scores, read_thresholds, rounded, rounded_values
from streamf1._inputs.frames import check_column_order
from streamf1._inputs.labels import read_labels
from streamf1._inputs.settings import whole_number
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array, ArrayLike, Label

SLAB_BYTES = 2**22
SCORES_PER_ROW = 8  # numpy compares so many scores in the time that it takes to count a row.


class Rule(NamedTuple):
    """The arguments of `update_scores` that say how a score becomes a label."""

    threshold: float | None
    class_axis: int | None
    top_k: int


def predict(
    extras: Extras,
    y_true: ArrayLike,
    y_score: ArrayLike,
    rule: Rule,
    declared: Vocabulary | None,
    ignore_index: Label | None,
) -> tuple[Batch, Vocabulary]:
    """The batch of true labels and the predictions that the scores make, and the classes that the scores are of."""
    check_column_order("y_score", y_score, declared)
    scores = y_score if device.on_device(y_score) else read_scores(y_score)
    shape, pred = tuple((scores.array if isinstance(scores, Floats) else scores).shape), None
    if device.on_device(y_true) and not isinstance(scores, Floats):
        axis, classes = _layout(tuple(y_true.shape), shape, rule, declared)
        pred = _choose(scores, axis, rule, device.positions(y_true, classes) if rule.top_k > 1 else None)
    extras, (pred, y_true) = extras.to_host(pred, y_true)
    labels = {"y_true": read_labels("y_true", y_true)}
    axis, classes = _layout(labels["y_true"].shape, shape, rule, declared)
    if extras.warnings and axis == 1:
        extras.warnings.check_columns(declared, y_score=y_score)
    hidden = scores.hidden if isinstance(scores, Floats) else None
    hidden = hidden if axis is None else any_along(hidden, axis)
    batch = Batch(labels["y_true"].shape, extras, labels, ignore_index, [hidden])
    if not batch.size:
        pred = np.zeros(0, np.int8)
    elif pred is None:
        true = classes.find(batch.columns["y_true"]) if rule.top_k > 1 else None
        (pred,) = device.to_host(_choose(scores, axis, rule, true))
    flat = read_array("y_score", pred).array.ravel()
    if batch.size and flat.item(flat.argmin()) < 0:  # On a short batch, `min` takes several times as long.
        if (nan := (flat < 0) & batch.kept()).any():
            row = place("row ", batch.shape, int(nan.argmax()))
            raise ValueError(f"y_score holds NaN in {row}. Correct it, or drop the row with mask=.")
        flat = np.maximum(flat, 0)
    batch.columns["y_score"] = classes.at(flat)
    if axis is None:
        batch.check_for_indicators(declared)
    return batch, classes


def best_columns(
    y_true: ArrayLike, y_score: ArrayLike, axis: Any, declared: Vocabulary | None
) -> tuple[tuple[Array, Array], int] | None:
    """The true labels with each row's best column, and the number of columns, for the usual logits.

    Those are on the host, with the classes last and no NaN. For all other input it gives None, and `predict`
    reads or refuses it.
    """
    if not _kernels.are_loaded():
        return None
    true, scores = plain_array(y_true), plain_array(y_score)
    if true is None or scores is None or (infinity := INFINITY_OF.get(scores.dtype)) is None:
        return None
    shape = scores.shape
    is_last = len(shape) == 2 if axis is None else type(axis) is int and axis in (-1, true.ndim) and len(shape) > 1
    if not (is_last and true.size and true.shape == shape[:-1] and _is_contiguous(scores)):
        return None
    if (columns := shape[-1]) < 2 or (declared is not None and len(declared) != columns):
        return None
    best = _kernels.scores.argmax_of_rows(scores.ravel().view(infinity.dtype), infinity, columns)
    if best.item(best.argmin()) < 0:
        return None
    return (true, best if len(shape) == 2 else best.reshape(true.shape)), columns


def _is_contiguous(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def _layout(true: Shape, scores: Shape, rule: Rule, declared: Vocabulary | None) -> tuple[int | None, Vocabulary]:
    """The class axis, or None for one score a row, and the classes that the scores are of."""
    axis = class_axis_of(true, scores, rule, None if declared is None else len(declared))
    return axis, declared or Vocabulary(range(2 if axis is None else scores[axis]))


def class_axis_of(true: Shape, scores: Shape, rule: Rule, classes: int | None) -> int | None:
    """The axis of the scores that lists the classes, or None for one score a row. It raises if the shapes do not fit.

    `classes` is how many are declared. `DeviceCounter` calls this under `torch.compile`, so it uses no numpy.
    """
    whole_number("top_k", rule.top_k, 1, 2**31)
    if true == scores == (0,):  # An empty list has no more axes to show.
        return None
    axis = None
    if rule.class_axis is not None:
        axis = whole_number("class_axis", rule.class_axis, -len(scores), len(scores) - 1) % len(scores)
    elif not same_shape(true, scores):
        if len(scores) > 2:
            raise ValueError(
                f"y_score has shape {scores} and y_true {true}. Say which axis holds the classes: "
                "class_axis=1 for images, class_axis=-1 for tokens."
            )
        axis = len(scores) - 1
    if axis is not None:
        rest = scores[:axis] + scores[axis + 1 :]
        if not scores or not (same_shape(true, rest) or true == (*scores[:axis], 1, *scores[axis + 1 :])):
            raise ValueError(
                f"y_score has shape {scores}, which does not fit y_true's {true}. Pass one score for each "
                "row with a threshold, or one for each row and class."
            )
    if axis is None or scores[axis] == 1:
        _check_two_classes(scores, rule, classes)
        return None

    columns = scores[axis]
    if rule.threshold is not None:
        raise ValueError(
            f"threshold is given, but y_score has {columns} scores a row. Leave threshold out to take the "
            "best class, or pass only the positive class's scores."
        )
    if not columns or classes not in (None, columns):
        wanted = "one class or more" if classes is None else f"the {classes} of num_classes or labels"
        raise ValueError(f"y_score has {columns} classes along axis {axis} of shape {scores}, but needs {wanted}.")
    whole_number("top_k", rule.top_k, 1, columns)
    return axis


def _check_two_classes(scores: Shape, rule: Rule, classes: int | None) -> None:
    if rule.threshold is None:
        raise ValueError(
            f"y_score has one score for each item of y_true (shape {scores}). For binary labels pass threshold= "
            "(0.5 for probabilities, 0 for logits); if y_true is one-hot, pass its argmax instead; "
            "for several labels a row, use MultilabelAccumulator."
        )
    if rule.top_k != 1:
        raise ValueError(f"top_k is {rule.top_k}, but y_score has one score a row. Pass one for each class.")
    if classes not in (None, 2):
        raise ValueError(
            f"A threshold chooses between two classes, but num_classes or labels declares {classes}. "
            "Pass a score for each class."
        )


def _choose(scores: Any, axis: int | None, rule: Rule, true: Any) -> Any:
    """Each row's class as a position, or -1 for NaN, wherever the scores are."""
    if axis is None:
        return reach(scores, read_thresholds(rule.threshold))
    if not isinstance(scores, Floats):
        return device.argmax(scores, axis, true, rule.top_k)
    if true is None and not _kernels.are_worth_loading(scores.array.size // SCORES_PER_ROW):
        values = widen(scores.array)
        return np.where(np.isnan(values).any(axis), -1, values.argmax(axis))
    return _argmax(scores.bits, scores.infinity, axis, true, rule.top_k)


def reach(scores: Any, thresholds: Array) -> Any:
    """1 where a score reaches its threshold, 0 where it does not, and -1 where it is NaN."""
    if not isinstance(scores, Floats):
        return device.reach(scores, rounded_values(thresholds, device.precision(scores)))
    if not _kernels.are_worth_loading(scores.array.size // SCORES_PER_ROW):
        values = widen(scores.array).reshape(-1, len(thresholds))
        reached = np.where(np.isnan(values), np.int8(-1), values >= rounded_values(thresholds, scores.precision))
        return reached.reshape(scores.array.shape)
    bits = np.ascontiguousarray(scores.bits).reshape(-1, len(thresholds))
    reached = _kernels.scores.reach(bits, scores.infinity, rounded(thresholds, scores.precision).bits)
    return reached.reshape(scores.array.shape)


def _argmax(bits: Array, infinity: Any, axis: int, true: Array | None, top_k: int) -> Array:
    """Read the scores where they lie if some place for the class axis makes them contiguous."""
    for position in (axis, bits.ndim - 1, 0):
        moved = bits if position == axis else np.moveaxis(bits, axis, position)
        if moved.flags.c_contiguous:
            blocks = moved.reshape(math.prod(moved.shape[:position]), moved.shape[position], -1)
            return _kernels.scores.argmax(blocks, infinity, true, top_k)
    moved = np.atleast_2d(np.moveaxis(bits, axis, -1))
    step = max(1, SLAB_BYTES // moved[0].nbytes)
    trues = None if true is None else true.reshape(len(moved), -1)
    slabs = []
    for start in range(0, len(moved), step):
        slab = np.ascontiguousarray(moved[start : start + step]).reshape(-1, moved.shape[-1], 1)
        own = None if trues is None else trues[start : start + step].ravel()
        slabs.append(_kernels.scores.argmax(slab, infinity, own, top_k))
    return np.concatenate(slabs)
