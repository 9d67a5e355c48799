"""What a model hands a metric: labels or scores. Shape and dtype tell them apart, never values."""

import inspect
import math
from typing import Any

import numpy as np

from streamf1 import ConfusionAccumulator, MultilabelAccumulator, PairedAccumulator, SetAccumulator
from streamf1._base.mergeable import Mergeable
from streamf1._inputs.arrays import same_shape
from streamf1._inputs.floats import read_thresholds
from streamf1._inputs.predictions import Rule
from streamf1._inputs.settings import whole_number
from streamf1._text import quote


def is_wrapper(acc: object) -> bool:
    return hasattr(type(acc), "prototype")


def base_prototype(acc: Any) -> Any:
    """The accumulator inside any wrappers, which decides what an update takes."""
    return base_prototype(acc.prototype) if is_wrapper(acc) else acc


def takes(acc: Any, call: str, argument: str) -> bool:
    """Whether the accumulator has this call, with this argument."""
    method = getattr(base_prototype(acc), call, None)
    return method is not None and argument in inspect.signature(method).parameters


def empty_accumulator(prototype: Any, num_classes: int | None, ignore_index: int | None) -> Any:
    """What a metric counts with: an empty copy of the prototype, or without one a `ConfusionAccumulator`."""
    if prototype is None:
        return ConfusionAccumulator(num_classes, ignore_index=ignore_index)
    if not isinstance(prototype, Mergeable):
        raise TypeError(f"prototype is {quote(prototype)}. Pass an accumulator that merges: ConfusionAccumulator(3).")
    if isinstance(base_prototype(prototype), PairedAccumulator):
        raise TypeError("prototype is a PairedAccumulator, but a metric sees one model. Pass a ConfusionAccumulator.")
    for name, value in (("num_classes", num_classes), ("ignore_index", ignore_index)):
        if value is not None:
            raise ValueError(f"{name} is given beside prototype. Leave it out, and give it to the prototype.")
    return prototype.copy().reset()


def checked_rule(acc: Any, threshold: Any, class_axis: int | None, top_k: int) -> Rule:
    """The rule as plain values, refused when the metric is made rather than an epoch later."""
    if threshold is not None:
        labels = math.prod(np.shape(threshold)) if isinstance(base_prototype(acc), MultilabelAccumulator) else 1
        threshold = read_thresholds(threshold, labels).squeeze().tolist()
    axis = None if class_axis is None else whole_number("class_axis", class_axis, -64, 63)
    if axis == -1 and not takes(acc, "update_scores", "class_axis"):  # Such a kind always reads the last axis.
        axis = None
    rule = Rule(threshold, axis, whole_number("top_k", top_k, 1, 2**31))
    for name in _given(threshold=rule.threshold, class_axis=axis, top_k=None if top_k == 1 else top_k):
        if not takes(acc, "update_scores", name):
            raise ValueError(
                f"{name} is given, but a {type(base_prototype(acc)).__name__} has no use for it. Leave it out."
            )
    return rule


def shape_of(name: str, values: Any) -> tuple[int, ...]:
    try:
        return tuple(values.shape)
    except AttributeError:
        raise TypeError(f"{name} is a {type(values).__name__}. Pass a tensor or an array.") from None


def is_floating(values: Any) -> bool:
    dtype = values.dtype
    return dtype.is_floating_point if hasattr(dtype, "is_floating_point") else "float" in str(dtype).lower()


def count(acc: Any, true: Any, pred: Any, rule: Rule, into: Any = None, **extras: Any) -> None:
    """Add a batch by the update that fits it. Extras that are None are left out, as not every kind has them.

    `into` takes the update in the accumulator's place, as a `Deferred` or a `DeviceCounter` does.
    """
    base, into = base_prototype(acc), acc if into is None else into
    are_scores, one_a_row = _read_as(base, true, pred)
    threshold, axis, top_k = rule
    if are_scores and hasattr(base, "update_scores"):
        extras.update(threshold=threshold, class_axis=None if one_a_row else axis, top_k=None if top_k == 1 else top_k)
        if threshold is None and isinstance(base, MultilabelAccumulator):
            raise ValueError("The predictions are scores. Set threshold: 0 for logits, 0.5 for probabilities.")
        into.update_scores(true, pred, **_given(**extras))
    elif are_scores and not one_a_row and hasattr(base, "update_classes"):
        into.update_classes(true, pred, **_given(**extras))
    elif are_scores and isinstance(base, SetAccumulator):
        raise ValueError("The predictions are scores, but a SetAccumulator compares items. Pass the predicted ids.")
    elif extras.get("softmax"):
        raise ValueError("softmax needs a class a row and a score for each class. Of one-hot rows, pass argmax(1).")
    elif top_k > 1:
        raise ValueError(f"top_k is {top_k}, but the predictions are labels. Pass a score for each class.")
    else:
        into.update(true, pred, **_given(**extras))


def _read_as(acc: Any, true: Any, pred: Any) -> tuple[bool, bool]:
    """Whether the predictions are scores (floats, or with one more axis), and whether there is one for each label."""
    if isinstance(pred, (list, tuple)) and _has_ragged_rows(acc):  # torch 2.6 cannot compile `list | tuple`.
        if not (len(true) and pred and hasattr(true[0], "shape") and hasattr(pred[0], "shape")):
            return False, True  # Plain lists of tags or items.
        true, pred = true[0], pred[0]
    one_a_row = same_shape(shape_of("y_true", true), shape_of("y_pred", pred))
    return is_floating(pred) or not (one_a_row or pred.ndim <= true.ndim), one_a_row


def _has_ragged_rows(acc: Any) -> bool:
    """Sentences, cases and sets differ in size, so they may come as lists."""
    return not isinstance(acc, ConfusionAccumulator | MultilabelAccumulator)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
