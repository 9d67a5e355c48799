"""Confidence intervals for one F1 and for the difference of two. Each is a formula: nothing is drawn."""

import math
import numbers
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from streamf1._scores.counts import ClassCounts
from streamf1._scores.formulas import fbeta
from streamf1._scores.influence import Influence, Rows
from streamf1._text import quote
from streamf1._types import Array


class Interval(NamedTuple):
    """An F1 and its confidence interval: `0 <= low <= estimate <= high <= 1`, or all NaN."""

    estimate: float
    low: float
    high: float


def critical_value(level: Any) -> float:
    """How many standard deviations each side of the mean hold this share of a normal distribution."""
    if not isinstance(level, numbers.Real):
        raise TypeError(f"level is {quote(level)}, but it must be a number between 0 and 1, such as 0.95.")
    if not 0 < float(level) < 1:
        raise ValueError(f"level is {quote(level)}, but it must be between 0 and 1. For 95%, pass 0.95.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


class Pool(NamedTuple):
    """The rows behind a binary or micro F1. A miss is `double` if both its classes are scored."""

    hits: float
    single: float
    double: float


def wilson(pool: Pool, one_class: bool, z: float) -> tuple[float, float]:
    """Wilson's interval on the share of hits among the rows that count, turned into F1."""
    errors = pool.single + 2 * pool.double
    # Misses of two sizes vary as much as somewhat fewer misses of one size between them.
    size = (pool.single + 4 * pool.double) / errors if errors else 1 if one_class else 2
    hits, misses = pool.hits, errors / size
    if not hits + misses:
        return 0.0, 1.0
    fewest_hits, fewest_misses = _least_share(hits, misses, z), _least_share(misses, hits, z)
    tp, fn = np.array([[fewest_hits, 1 - fewest_misses], [1 - fewest_hits, fewest_misses]])
    low, high = fbeta(ClassCounts(tp, 0 * tp, size * fn, 0 * tp), 0.0).tolist()
    return low, high


def _least_share(count: float, others: float, z: float) -> float:
    """The lower end of Wilson's interval for `count` rows beside so many others."""
    if not count:
        return 0.0
    rows = count + others
    least = count**2 / (count + z**2 / 2 + z * math.sqrt(count * others / rows + z**2 / 4))
    if count <= 2:  # Here Wilson's end is too high. Where m are expected, k or more have a chance below m^k / k!.
        least = min(least, (math.gamma(count + 1) * math.erfc(z / math.sqrt(2))) ** (1 / count))
    return least / rows


def pooled_delta(pool: Pool, z: float) -> tuple[float, float]:
    """`delta` for a binary or micro F1, which needs no cells: two classes can stand for them all."""
    hits, single, double = pool
    counts = ClassCounts(*np.array([[hits, 0], [0, double], [single + double, 0], [0, 0]]))
    return delta(Influence(counts, "micro"), Rows(np.zeros(3, int), np.array([0, -1, 1]), np.array(pool)), z)


def delta(f1: Influence, rows: Rows, z: float) -> tuple[float, float]:
    """The large-sample interval: the multinomial variance of the cells, carried through the derivative."""
    margin = z * math.sqrt(_squares(f1.slopes(rows), rows.counts))
    return f1.score - margin, f1.score + margin


def jackknife(f1: Influence, rows: Rows, z: float) -> tuple[float, float]:
    """The interval for a macro or weighted F1.

    The jackknife sees only the kinds of row that occurred. As in Wilson's interval, each end also allows
    for z squared rows of the kind that would move it most, so a flawless small class is not taken as sure.
    """
    if not f1.weights.any():
        return 0.0, 1.0
    margin = z * math.sqrt(_squares(f1.removals(rows), rows.counts))
    room = 1 - f1.score  # Towards 1 the misses run out, and their variance with them.
    up = math.hypot(-room * math.expm1(-margin / room) if room > 0 else 0, f1.rise(z**2))
    down, bias = math.hypot(margin, f1.drop(z**2)), f1.shortfall(slack=up)
    return f1.score - down + min(bias, 0), f1.score + up + max(bias, 0)


def bounded(estimate: float, low: float, high: float) -> Interval:
    return Interval(estimate, min(max(low, 0.0), estimate), max(min(high, 1.0), estimate))


def paired(
    difference: float, a: Influence, b: Influence, rows_a: Rows, rows_b: Rows, z: float
) -> tuple[float, float, float]:
    """The interval and p-value of `difference`, b minus a, where both models' rows are the same joint cells.

    The interval leaves out 0 exactly when the p-value is below its level, because both use one deviation.
    """
    counts = rows_a.counts
    resampled = _squares(b.removals(rows_b) - a.removals(rows_a), counts)
    # If the models are alike, each row's two predictions could as well be swapped. On few rows this varies
    # more than the jackknife shows. For accuracy it is the variance of McNemar's test.
    swapped = _squares((b.switches(rows_b, rows_a.pred) - a.switches(rows_a, rows_b.pred)) / 2, counts)
    # One more disagreement, because models that have agreed so far need not go on so.
    unseen = max(f1.drop(1) + f1.rise(1) for f1 in (a, b)) ** 2
    deviation = math.sqrt(max(resampled, swapped) + unseen)
    bias = b.shortfall() - a.shortfall()
    low, high = difference + min(bias, 0), difference + max(bias, 0)
    distance = max(low, -high, 0)
    p_value = math.erfc(distance / deviation / math.sqrt(2)) if distance else 1.0
    return max(low - z * deviation, -1.0), min(high + z * deviation, 1.0), p_value


def _squares(changes: Array, counts: Array) -> float:
    return float((changes**2 * counts).sum())
