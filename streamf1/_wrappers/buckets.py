"""Reading a clustered tally: the value of a score with each bucket left out, and the intervals that follow."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamf1._core.kind import Kind, empty_tally
from streamf1._intervals import differences, formulas
from streamf1._intervals.differences import NO_COMPARISON, Comparison
from streamf1._intervals.formulas import NO_INTERVAL, Ends, Interval
from streamf1._intervals.jackknife import Jackknife
from streamf1._scores.classes import Classes
from streamf1._scores.table import SHARE, UNLIMITED
from streamf1._state.tally import LazySum, Tally
from streamf1._types import FloatArray, Label
from streamf1._warnings import warn
from streamf1._wording import OptionError
from streamf1._wrappers.wrapper import TalliesByKey

FEW_BUCKETS = 20


class Statistic(NamedTuple):
    """A number that is read from a tally, and the range that it can lie in."""

    read: Callable[[Tally], float]
    limits: tuple[float, float] = UNLIMITED
    fall: float = 0.0  # How much lower it might be for reasons that the buckets do not show.


class Buckets:
    """The tally of each bucket that has rows, and of all together."""

    def __init__(self, kind: Kind, parts: TalliesByKey, total: Tally) -> None:
        self.kind, self.total, self.tallies = kind, total, list(parts)
        self.rows = dict(zip(parts.keys.labels, parts.rows.tolist(), strict=True))

    def __len__(self) -> int:
        return len(self.tallies)

    def left_out(self) -> Iterator[Tally]:
        """The tally of all other buckets, for each bucket in turn.

        Subtracting a bucket from the total would leave rounding errors where weights should cancel. So the
        buckets form a tree, and each half is handed the sum of all outside it: about three additions a bucket.
        Of a single bucket nothing would remain, so then there are none.
        """

        def descend(tree: _Tree, outside: Tally) -> Iterator[Tally]:
            if not tree.halves:
                yield outside
            for half, other in zip(tree.halves, reversed(tree.halves), strict=True):
                yield from descend(half, _added(outside, other.total))

        return descend(_Tree.of(self.tallies), empty_tally(self.kind)) if len(self) > 1 else iter(())

    def values(self, read: Callable[[Tally], float]) -> FloatArray:
        """The statistic with each bucket left out."""
        return np.array([read(rest) for rest in self.left_out()])

    def ends(self, statistic: Statistic, jackknife: Jackknife) -> Ends:
        """The intervals of a statistic, for each quantile of Student's t."""
        estimate = jackknife.estimate
        if statistic.limits == SHARE and estimate in (0, 1) and not jackknife.deviation:
            # A flawless or hopeless sample shows no variation. It shows only that so many buckets were like that.
            alike = sum(statistic.read(tally) == estimate for tally in self.tallies)
            ends = formulas.wilson(alike * estimate, alike * (1 - estimate))
        else:
            ends = jackknife.ends
        return formulas.bounded(estimate, ends, statistic.limits, statistic.fall)

    def interval(self, statistic: Statistic, jackknife: Jackknife, level: float) -> Interval:
        if math.isnan(jackknife.estimate):
            return NO_INTERVAL
        return Interval(jackknife.estimate, *self.ends(statistic, jackknife)(jackknife.critical_value(level)))

    def jackknife(self, statistic: Statistic) -> Jackknife:
        return Jackknife.of(statistic.read(self.total), self.values(statistic.read))

    def classes(self) -> Counter[Label]:
        """For each class that averages run over, how many buckets have it. It is empty for kinds without classes."""
        totals = map(self.kind.totals, self.tallies)
        return Counter(label for own in totals if isinstance(own, Classes) for label in own.shown().labels.tolist())

    def warn_if_few(self) -> None:
        if 0 < len(self) < FEW_BUCKETS:
            warn(
                "There is too little data for a sound interval, so it may be too narrow. "
                "It needs about 30 rows or, where rows are clustered, 30 clusters."
            )


def paired(a: Buckets, b: Buckets, of_a: Statistic, of_b: Statistic, level: float) -> Comparison:
    """b minus a, with the same bucket left out of both."""
    difference = of_b.read(b.total) - of_a.read(a.total)
    if math.isnan(difference):
        return NO_COMPARISON
    jackknife = Jackknife.of(difference, b.values(of_b.read) - a.values(of_a.read))
    low, high, p_value = jackknife.comparison(level, down=of_b.fall, up=of_a.fall)
    widest = of_a.limits[1] - of_a.limits[0]
    return Comparison(difference, max(low, -widest), min(high, widest), p_value)


def unpaired(a: Buckets, b: Buckets, of_a: Statistic, of_b: Statistic, level: float) -> Comparison:
    """b minus a, on different clusters. The side with fewer buckets gives the degrees of freedom."""
    first, second = a.jackknife(of_a), b.jackknife(of_b)
    if math.isnan(difference := second.estimate - first.estimate):
        return NO_COMPARISON
    fewer = first if first.freedom < second.freedom else second
    ends = a.ends(of_a, first), b.ends(of_b, second)
    found = differences.unpaired(first.estimate, second.estimate, *ends, fewer.critical_value(level), fewer.tails)
    return Comparison(difference, *found)


def check_same_rows(a: Buckets, b: Buckets) -> None:
    if a.rows == b.rows:
        return
    bucket = min(key for key in a.rows | b.rows if a.rows.get(key) != b.rows.get(key))
    raise OptionError(
        f"compare needs both models counted on the same rows with the same clusters=, but bucket {bucket} has "
        f"{a.rows.get(bucket, 0):,} rows here and {b.rows.get(bucket, 0):,} in the other "
        f"({a.total.rows:,} and {b.total.rows:,} in all). For different rows, use compare_unpaired.",
        "unpaired",
    )


class _Tree(NamedTuple):
    total: Tally
    halves: tuple["_Tree", ...] = ()

    @classmethod
    def of(cls, tallies: list[Tally]) -> "_Tree":
        if len(tallies) == 1:
            return cls(tallies[0])
        left, right = cls.of(tallies[: len(tallies) // 2]), cls.of(tallies[len(tallies) // 2 :])
        return cls(_added(left.total, right.total), (left, right))


def _added(first: Tally, second: Tally) -> Tally:
    return LazySum.of(first).plus(second).added_up()
