"""What a model hands a metric: labels or scores. Shape and dtype tell them apart, never values."""

from typing import Any

from streamf1 import ConfusionAccumulator
from streamf1._inputs.arrays import same_shape
from streamf1._inputs.floats import read_thresholds
from streamf1._inputs.predictions import Rule
from streamf1._inputs.settings import whole_number


def checked_rule(threshold: float | None, class_axis: int | None, top_k: int) -> Rule:
    """The rule as plain values, refused when the metric is made rather than an epoch later."""
    return Rule(
        None if threshold is None else read_thresholds(threshold).item(),
        None if class_axis is None else whole_number("class_axis", class_axis, -64, 63),
        whole_number("top_k", top_k, 1, 2**31),
    )


def shape_of(name: str, values: Any) -> tuple[int, ...]:
    try:
        return tuple(values.shape)
    except AttributeError:
        raise TypeError(f"{name} is a {type(values).__name__}. Pass a tensor or an array.") from None


def is_floating(values: Any) -> bool:
    dtype = values.dtype
    return dtype.is_floating_point if hasattr(dtype, "is_floating_point") else "float" in str(dtype).lower()


def count(
    acc: ConfusionAccumulator, true: Any, pred: Any, rule: Rule, sample_weight: Any = None, mask: Any = None
) -> None:
    """Floats are scores, and so is anything with one more axis than `true`. The rest are labels."""
    one_a_row = same_shape(shape_of("y_true", true), shape_of("y_pred", pred))
    if is_floating(pred) or not (one_a_row or pred.ndim <= true.ndim):
        threshold, axis, top_k = rule
        axis = None if one_a_row else axis
        acc.update_scores(
            true, pred, threshold=threshold, class_axis=axis, top_k=top_k, sample_weight=sample_weight, mask=mask
        )
    elif rule.top_k > 1:
        raise ValueError(f"top_k is {rule.top_k}, but the predictions are labels. Pass a score for each class.")
    else:
        acc.update(true, pred, sample_weight=sample_weight, mask=mask)
