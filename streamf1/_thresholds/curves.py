"""From histograms of scores to the counts at each threshold, and to the threshold that best meets a goal."""

import math
import numbers
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from streamf1._scores.counts import ClassCounts
from streamf1._scores.formulas import fbeta, precision, recall
from streamf1._text import quote
from streamf1._types import Array, FloatArray

# A float for one binary problem, or an array with one item a label.
Value = TypeVar("Value", float, FloatArray)


class Curve(NamedTuple):
    """The scores at each threshold. With several labels, each score has one row a label."""

    thresholds: FloatArray
    precision: FloatArray
    recall: FloatArray
    f1: FloatArray


class ThresholdCounts(NamedTuple):
    """The counts at each threshold. With several labels, each count has one row a label."""

    thresholds: FloatArray
    tp: Array
    fp: Array
    fn: Array
    tn: Array


class OperatingPoint(NamedTuple, Generic[Value]):
    """A threshold and the exact scores there, or all NaN if no threshold reaches the goal."""

    threshold: Value
    precision: Value
    recall: Value
    f1: Value


class Goal(NamedTuple):
    """What a threshold is chosen for. Exactly one field is set."""

    precision: float | None
    recall: float | None
    costs: tuple[float, float] | None

    @classmethod
    def checked(cls, precision: Any, recall: Any, costs: Any) -> "Goal":
        if sum(value is not None for value in (precision, recall, costs)) != 1:
            raise ValueError("Pass exactly one of precision=, recall= and costs=, as in precision=0.9.")
        return cls(_check_share("precision", precision), _check_share("recall", recall), _check_costs(costs))

    def __str__(self) -> str:
        if self.costs:
            return f"least cost, FP {self.costs[0]:g} and FN {self.costs[1]:g}"
        return (
            f"recall at least {self.recall:g}" if self.precision is None else f"precision at least {self.precision:g}"
        )


def counts_above(histogram: Array) -> ClassCounts:
    """The counts when everything from bin `b` up is called positive, for `b` from 0 to one past the last.

    The histogram is (..., bin, truth). Bin `b` holds the scores that reach exactly `b` thresholds, so
    position `i + 1` gives the counts at threshold `i`.
    """
    none = np.zeros_like(histogram[..., :1, :])
    below = np.concatenate([none, histogram], -2).cumsum(-2)
    above = np.concatenate([histogram, none], -2)[..., ::-1, :].cumsum(-2)[..., ::-1, :]
    return ClassCounts(tp=above[..., 1], fp=above[..., 0], fn=below[..., 1], tn=below[..., 0])


def counts_at_thresholds(histogram: Array) -> ClassCounts:
    """For one label: the counts at each threshold of the grid."""
    return ClassCounts(*(counts[1:-1] for counts in counts_above(histogram)))


def best(histogram: Array, beta: float) -> tuple[int, float, float]:
    """For one label: the best threshold's index, its F-beta, and a bound on that of any threshold at all.

    A threshold that falls inside a bin at best finds all of that bin's positives and none of its negatives.
    """
    counts = counts_above(histogram).as_floats()
    scores = fbeta(counts, 0.0, beta)[1:-1]
    luckiest = ClassCounts(counts.tp[:-1], counts.fp[1:], counts.fn[:-1], counts.tn[1:])
    index = _among_equals(scores == scores.max(), counts.tp[1:-1])
    return index, float(scores[index]), float(max(fbeta(luckiest, 0.0, beta).max(), scores[index]))


def choose(histogram: Array, goal: Goal) -> int | None:
    """For one label: the index of the threshold that best meets the goal, or None if none reaches it.

    The index is one past the last if flagging nothing costs less than any threshold on the grid.
    """
    counts = counts_at_thresholds(histogram).as_floats()
    precisions, recalls = precision(counts, math.nan), recall(counts, math.nan)
    if goal.costs:
        eligible = np.ones(len(counts.tp), bool)
        costs = goal.costs[0] * counts.fp + goal.costs[1] * counts.fn
        if not _reaches(goal.costs[1] * counts.support[-1:], costs.min()).all():
            return len(costs)
        merits = [-costs, -counts.fp, counts.tp]
    elif goal.precision is not None:
        eligible = _reaches(precisions, goal.precision) & (counts.support > 0)
        merits = [counts.tp, -counts.fp]
    else:
        eligible = _reaches(recalls, goal.recall or 0.0)
        merits = [np.nan_to_num(precisions), counts.tp]
    if not eligible.any():
        return None
    for merit in merits:  # Each later merit breaks the ties of the one before.
        eligible &= merit == merit[eligible].max()
    return _among_equals(eligible, counts.tp)


def point_at(histogram: Array, edges: FloatArray, index: int | None) -> OperatingPoint[float]:
    """For one label: the threshold at this index, and the scores there."""
    if index is None:
        return OperatingPoint(math.nan, math.nan, math.nan, math.nan)
    counts = counts_above(histogram).take(np.array([index + 1])).as_floats()
    threshold = float(edges[index]) if index < len(edges) else math.inf
    return OperatingPoint(threshold, *(float(score(counts, 0.0)[0]) for score in (precision, recall, fbeta)))


def _among_equals(equals: Array, tp: Array) -> int:
    """Which of several equally good thresholds to give.

    The middle of the first run leaves the widest margin on both sides. But a threshold that finds no
    positive can only raise false alarms, and then the highest is safest.
    """
    indices = np.flatnonzero(equals)
    first = int(indices[0])
    if not tp[first]:
        return int(indices[-1])
    run = int(np.append(equals[first:], False).argmin())
    return first + (run - 1) // 2


def _reaches(scores: FloatArray, goal: float) -> Array:
    """Sums of weights are rounded, and must not make 9 of 10 fall short of 0.9."""
    return scores >= goal * (1 - 1e-14)


def _check_share(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} is {quote(value)}, but it must be a number from 0 to 1. For 90%, pass 0.9.")
    return None if value is None else float(value)


def _check_costs(costs: Any) -> tuple[float, float] | None:
    if costs is None:
        return None
    pair = list(costs) if isinstance(costs, tuple | list) or np.ndim(costs) == 1 else []
    valid = len(pair) == 2 and all(isinstance(cost, numbers.Real) and 0 <= float(cost) < math.inf for cost in pair)
    if not valid or not any(pair):
        raise ValueError(
            f"costs is {quote(costs)}, but it must be the cost of a false positive and of a false negative, "
            "such as (1, 10). Neither may be negative, and one must be above 0."
        )
    return float(pair[0]), float(pair[1])
