"""Confidence intervals for one score on independent rows. Each is a formula: nothing is drawn at random.

Throughout, `z` is the normal quantile of the level: 1.96 at 95%.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from streamf1._intervals.distributions import normal_tails
from streamf1._intervals.influence import Influence, ModelCells
from streamf1._scores.counts import ClassCounts
from streamf1._types import Array

# A family of intervals: for each z, the low end and the high end.
Ends: TypeAlias = Callable[[float], tuple[float, float]]


class Interval(NamedTuple):
    """A score and its confidence interval: `low <= estimate <= high`, or all NaN."""

    estimate: float
    low: float
    high: float


NO_INTERVAL = Interval(math.nan, math.nan, math.nan)


class Pool(NamedTuple):
    """The rows behind a binary or micro F1. A miss is `double` if both its classes are scored."""

    hits: float
    single: float
    double: float


def bounded(estimate: float, ends: Ends, limits: tuple[float, float] = (0.0, 1.0), fall: float = 0.0) -> Ends:
    """The same intervals, reaching `fall` lower, and made to hold the estimate and to lie within the limits."""

    def within(z: float) -> tuple[float, float]:
        low, high = ends(z)
        return min(max(low - fall, limits[0]), estimate), max(min(high, limits[1]), estimate)

    return within


def wilson(hits: float, misses: float, cost: float = 1.0) -> Ends:
    """Wilson's interval on the share of hits, turned into the score hits / (hits + cost * misses)."""

    def ends(z: float) -> tuple[float, float]:
        fewest_hits, fewest_misses = _least_share(hits, misses, z), _least_share(misses, hits, z)
        low = fewest_hits / (fewest_hits + cost * (1 - fewest_hits))
        high = (1 - fewest_misses) / (1 - fewest_misses + cost * fewest_misses)
        return low, high

    return ends


def pooled_wilson(pool: Pool, one_class: bool) -> Ends:
    """`wilson` for a binary or micro F1."""
    errors = pool.single + 2 * pool.double
    if not errors:
        return wilson(pool.hits, 0, 0.5 if one_class else 1.0)
    # Misses of two sizes vary as much as somewhat fewer misses of one size between them.
    size = (pool.single + 4 * pool.double) / errors
    return wilson(pool.hits, errors / size, size / 2)


def pooled_delta(pool: Pool) -> Ends:
    """`delta` for a binary or micro F1, which needs no cells: two classes can stand for them all."""
    hits, single, double = pool
    counts = ClassCounts(*np.array([[hits, 0], [0, double], [single + double, 0], [0, 0]]))
    return delta(Influence(counts, "micro"), ModelCells(np.zeros(3, int), np.array([0, -1, 1]), np.array(pool)))


def delta(average: Influence, rows: ModelCells) -> Ends:
    """The large-sample interval: the multinomial variance of the cells, carried through the derivative."""
    deviation = math.sqrt(sum_of_squares(average.slopes(rows), rows.counts))
    return lambda z: (average.score - z * deviation, average.score + z * deviation)


def jackknife(average: Influence, rows: ModelCells) -> Ends:
    """The interval for a macro or weighted average.

    A rare class makes the variance of a macro average large, but can only score from 0 to 1. So the interval
    never reaches past what the common classes allow, with the rare ones at their worst or their best.
    """
    whole = _row_jackknife(average, rows)
    counted = average.weights > 0
    common = counted & ~average.rare
    if average.average != "macro" or common.sum() in (0, counted.sum()):
        return whole
    of_common = _row_jackknife(average.over(common), rows)

    def ends(z: float) -> tuple[float, float]:
        (low, high), (common_low, common_high) = whole(z), of_common(z)
        share = float(common.sum() / (counted.sum() + average.new_classes(z**2)))
        return max(low, share * common_low), min(high, share * common_high + 1 - share)

    return ends


def sum_of_squares(changes: Array, counts: Array) -> float:
    return float((changes**2 * counts).sum())


def _row_jackknife(average: Influence, rows: ModelCells) -> Ends:
    """The variance from leaving out one row, with allowances for what a small sample hides.

    The jackknife sees only the kinds of row that occurred. As in Wilson's interval, each end also allows
    for z squared rows of the kind that would move it most, so a flawless small class is not taken as sure.
    """
    if not average.weights.any():
        return lambda z: (0.0, 1.0)
    deviation = math.sqrt(sum_of_squares(average.removals(rows), rows.counts))
    room = 1 - average.score

    def ends(z: float) -> tuple[float, float]:
        margin = z * deviation
        # Towards 1 the misses run out, and their variance with them.
        upper_margin = -room * math.expm1(-margin / room) if room > 0 else 0
        down, up = math.hypot(margin, average.drop(z**2)), math.hypot(upper_margin, average.rise(z**2))
        bias = average.small_class_bias(slack=up)
        return average.score - down + min(bias, 0), average.score + up + max(bias, 0) + average.undefined()

    return ends


def _least_share(count: float, others: float, z: float) -> float:
    """The lower end of Wilson's interval for `count` rows beside so many others."""
    if not count:
        return 0.0
    rows = count + others
    least = count**2 / (count + z**2 / 2 + z * math.sqrt(count * others / rows + z**2 / 4))
    if count <= 2:  # Here Wilson's end is too high. Where m are expected, k or more have a chance below m^k / k!.
        least = min(least, (math.gamma(count + 1) * normal_tails(z)) ** (1 / count))
    return least / rows
