"""ROC-AUC and average precision from a histogram of scores, with bounds on what the bins hide.

A histogram is (bin, truth), lowest scores first. Bins keep the order of all scores but those that share a bin.
So the low bound ranks each bin's positives last, the high bound ranks them first, and the estimate ties them.
"""

import math
from typing import Generic, NamedTuple

import numpy as np

from streamf1._thresholds.curves import Value
from streamf1._types import Array, FloatArray


class Bounded(NamedTuple, Generic[Value]):
    """A score from binned values. On the unbinned values it lies from `low` to `high`."""

    estimate: Value
    low: Value
    high: Value


UNDEFINED = Bounded(math.nan, math.nan, math.nan)


def roc_auc(histogram: Array) -> Bounded[float]:
    """The chance that a positive outscores a negative, where a tie counts half."""
    negatives, positives = _highest_first(histogram)
    if not (positives.any() and negatives.any()):
        return UNDEFINED
    pairs = positives.sum() * negatives.sum()
    in_order, tied = negatives @ _above(positives), negatives @ positives
    return _ordered((in_order + tied / 2) / pairs, in_order / pairs, (in_order + tied) / pairs)


def average_precision(histogram: Array) -> Bounded[float]:
    """The mean, over the positives, of the precision at each one's score."""
    negatives, positives = _highest_first(histogram)
    if not (positives.any() and negatives.any()):
        return UNDEFINED
    found = positives > 0
    p, n, tp, fp = positives[found], negatives[found], _above(positives)[found], _above(negatives)[found]
    tied = p * ((tp + p) / (tp + p + fp + n))
    # At best the positives tie with each other, so that each has the precision of the last.
    first = p * ((tp + p) / (tp + p + fp))
    # At worst they follow all the bin's negatives in ever smaller steps, and the sum becomes an integral.
    wrong = fp + n
    growth = np.divide(p, tp + wrong, out=np.zeros_like(p), where=wrong > 0)
    last = p - wrong * np.log1p(growth)
    return _ordered(tied.sum() / p.sum(), last.sum() / p.sum(), first.sum() / p.sum())


def _highest_first(histogram: Array) -> FloatArray:
    """The negatives and the positives of the bins that have rows, scaled so that their products cannot overflow."""
    filled = histogram[np.flatnonzero((histogram[:, 0] > 0) | (histogram[:, 1] > 0))[::-1]].astype(np.float64)
    _, exponent = math.frexp(filled.max(initial=0))
    return np.ldexp(filled.T, -exponent)  # A power of two rounds nothing.


def _above(counts: FloatArray) -> FloatArray:
    """For each bin, the sum of those before it."""
    return np.concatenate([[0.0], counts[:-1].cumsum()])


def _ordered(estimate: float, low: float, high: float) -> Bounded[float]:
    """Rounding must not put the three out of order, or outside 0 to 1."""
    low, estimate, high = np.clip([min(low, estimate), estimate, max(high, estimate)], 0, 1).tolist()
    return Bounded(estimate, low, high)
