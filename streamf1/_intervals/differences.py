"""The interval and p-value for the difference of two scores, b minus a.

In each method the interval leaves out 0 exactly when the p-value is below one minus its level.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamf1._intervals.distributions import bisect_boundary, normal_tails
from streamf1._intervals.formulas import Ends, sum_of_squares
from streamf1._intervals.influence import Influence, ModelCells
from streamf1._types import Array

# Of two like models, one shows a class this often and the other never in under 1% of samples, whatever its rate.
CONVINCING_ROWS = 6
# How much further apart than they look two models may be on a rare class.
RARE_GAP = 0.5
# A normal variable lies this many deviations from its mean in 1% of samples.
UNLIKELY = 2.58


class Comparison(NamedTuple):
    """The score of model b minus that of model a, its confidence interval, and the two-sided p-value."""

    difference: float
    low: float
    high: float
    p_value: float


NO_COMPARISON = Comparison(math.nan, math.nan, math.nan, math.nan)


class Spread(NamedTuple):
    """What is known of a difference: without sampling error it would lie from `low` to `high`."""

    low: float
    high: float
    deviation: float

    def distance(self) -> float:
        """How many deviations away 0 is."""
        gap = max(self.low, -self.high, 0)
        if not self.deviation:
            return math.inf if gap else 0.0
        return gap / self.deviation


def paired(
    difference: float, a: Influence, b: Influence, rows_a: ModelCells, rows_b: ModelCells, z: float
) -> tuple[float, float, float]:
    """The interval and p-value for two models on the same rows, whose cells line up in `rows_a` and `rows_b`."""
    if a.average == "macro":
        spreads = _macro_spreads(a, b, rows_a, rows_b)
    else:
        spreads = [_spread(difference, a, b, rows_a, rows_b)]
    low = max(-1.0, *(spread.low - z * spread.deviation for spread in spreads))
    high = min(1.0, *(spread.high + z * spread.deviation for spread in spreads))
    return min(low, difference), max(high, difference), normal_tails(max(spread.distance() for spread in spreads))


def unpaired(
    a: float, b: float, ends_a: Ends, ends_b: Ends, critical: float, tails: Callable[[float], float] = normal_tails
) -> tuple[float, float, float]:
    """The interval and p-value for two scores from different rows.

    This is Newcombe's method: the margins of the two intervals that face each other add up as deviations do.
    """

    def ends(z: float) -> tuple[float, float]:
        (low_a, high_a), (low_b, high_b) = ends_a(z), ends_b(z)
        return b - a - math.hypot(b - low_b, high_a - a), b - a + math.hypot(high_b - b, a - low_a)

    return *ends(critical), p_value(ends, tails)


def p_value(ends: Ends, tails: Callable[[float], float]) -> float:
    """The chance of the largest quantile at which a difference's interval still leaves out 0."""

    def leaves_out_zero(quantile: float) -> bool:
        low, high = ends(quantile)
        return low > 0 or high < 0

    return tails(bisect_boundary(leaves_out_zero))


def unseen_class_bias(score: float, own: Array, other: Array) -> float:
    """How much lower a macro average might be, given how often each class occurs here and on the other side.

    One stray label adds a class that scores 0, and so lowers a macro average by a whole class's share. A side
    that has not shown such a class may just have been lucky, unless the other side shows it too often for that.
    """
    only_own = int(((other == 0) & (own > 0) & (own < CONVINCING_ROWS)).sum())
    only_other = int(((own == 0) & (other > 0) & (other < CONVINCING_ROWS)).sum())
    if only_other - only_own > UNLIKELY * math.sqrt(only_other + only_own):
        only_other = only_own  # The other side has too many for luck, so it says nothing of this one.
    missed = min(only_other, UNLIKELY * math.sqrt(only_other + only_own))
    return score * missed / (int(np.count_nonzero(own)) + missed) if missed else 0.0


def _macro_spreads(a: Influence, b: Influence, rows_a: ModelCells, rows_b: ModelCells) -> list[Spread]:
    """One spread from all classes, and if some are rare, another that gives those fixed bounds instead.

    Each model's classes are held as they are. Letting a row add or remove one would count the same jump
    once for every row of the class.
    """
    in_a, in_b = a.weights > 0, b.weights > 0
    spread = _spread(b.score - a.score, a.over(in_a), b.over(in_b), rows_a, rows_b)
    spreads = [spread]

    common = in_a & in_b & ~a.rare & ~b.rare
    if common.any() and (in_a | in_b)[~common].any():
        spreads.append(_bounding_rare_classes(a, b, common, rows_a, rows_b))
    if a.listed:
        return spreads
    fall_a, fall_b = unseen_class_bias(a.score, a.touched, b.touched), unseen_class_bias(b.score, b.touched, a.touched)
    return [Spread(low - fall_b, high + fall_a, deviation) for low, high, deviation in spreads]


def _bounding_rare_classes(a: Influence, b: Influence, common: Array, rows_a: ModelCells, rows_b: ModelCells) -> Spread:
    """The sampling error of the common classes, and a range for each rare class that has true rows."""
    common_a, common_b = a.over(common), b.over(common)
    low, high, deviation = _spread(0.0, common_a, common_b, rows_a, rows_b)
    gaps = (b.scores - a.scores)[~common & (a.counts.support > 0)]
    down = (gaps - np.maximum(np.minimum(gaps, 0) - RARE_GAP, -1)).sum()
    up = (np.minimum(np.maximum(gaps, 0) + RARE_GAP, 1) - gaps).sum()
    classes = float(min(a.weights.sum(), b.weights.sum()))
    share, difference = int(common.sum()) / classes, b.score - a.score
    return Spread(
        difference + share * low - float(down) / classes,
        difference + share * high + float(up) / classes,
        share * deviation,
    )


def _spread(difference: float, a: Influence, b: Influence, rows_a: ModelCells, rows_b: ModelCells) -> Spread:
    counts = rows_a.counts
    resampled = sum_of_squares(b.removals(rows_b) - a.removals(rows_a), counts)
    # If the models are alike, each row's two predictions could as well be swapped. On few rows this varies
    # more than the jackknife shows. For accuracy it is the variance of McNemar's test.
    swapped = sum_of_squares((b.switches(rows_b, rows_a.pred) - a.switches(rows_a, rows_b.pred)) / 2, counts)
    # One more disagreement, because models that have agreed so far need not go on so.
    unseen = max(model.drop(1) + model.rise(1) for model in (a, b)) ** 2
    bias = b.small_class_bias() - a.small_class_bias()
    undefined = b.undefined() - a.undefined()
    low = difference + min(bias, 0) + min(undefined, 0)
    high = difference + max(bias, 0) + max(undefined, 0)
    return Spread(low, high, math.sqrt(max(resampled, swapped) + unseen))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction, which holds the chance of any false finding among several tests. A NaN is no test."""
    ranked = sorted((p, at) for at, p in enumerate(p_values) if not math.isnan(p))
    corrected, highest = list(p_values), 0.0
    for done, (p, at) in enumerate(ranked):
        corrected[at] = highest = max(highest, min(1.0, p * (len(ranked) - done)))
    return corrected
