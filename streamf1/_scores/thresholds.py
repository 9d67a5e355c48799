"""From histograms of scores to the counts at each threshold."""

from typing import NamedTuple

import numpy as np

from streamf1._scores.counts import ClassCounts
from streamf1._scores.formulas import fbeta
from streamf1._types import Array, FloatArray


class Curve(NamedTuple):
    """The scores at each threshold. With several labels, each score has one row a label."""

    thresholds: FloatArray
    precision: FloatArray
    recall: FloatArray
    f1: FloatArray


def counts_above(histogram: Array) -> ClassCounts:
    """The counts when everything from bin `b` up is called positive, for `b` from 0 to one past the last.

    The histogram is (..., bin, truth). Bin `b` holds the scores that reach exactly `b` thresholds, so
    position `i + 1` gives the counts at threshold `i`.
    """
    none = np.zeros_like(histogram[..., :1, :])
    below = np.concatenate([none, histogram], -2).cumsum(-2)
    above = np.concatenate([histogram, none], -2)[..., ::-1, :].cumsum(-2)[..., ::-1, :]
    return ClassCounts(tp=above[..., 1], fp=above[..., 0], fn=below[..., 1], tn=below[..., 0])


def best(histogram: Array, beta: float) -> tuple[int, float, float]:
    """For one label: the best threshold's index, its F-beta, and a bound on that of any threshold at all.

    A threshold that falls inside a bin at best finds all of that bin's positives and none of its negatives.
    """
    counts = counts_above(histogram).as_floats()
    scores = fbeta(counts, 0.0, beta)[1:-1]
    luckiest = ClassCounts(counts.tp[:-1], counts.fp[1:], counts.fn[:-1], counts.tn[1:])
    # Where neighbours score the same, the middle one leaves the widest margin on both sides.
    first = int(scores.argmax())
    ties = int(np.append(scores[first:] != scores[first], True).argmax())
    return first + (ties - 1) // 2, float(scores[first]), float(max(fbeta(luckiest, 0.0, beta).max(), scores[first]))
