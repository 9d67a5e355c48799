"""The jackknife over buckets of clusters: a score's uncertainty, from its values with each bucket left out."""

import math
from typing import NamedTuple, Self

import numpy as np

from streamf1._intervals.differences import p_value
from streamf1._intervals.distributions import t_critical_value, t_tails
from streamf1._types import FloatArray

# The logit scale may make a margin up to this many times as wide.
MOST_STRETCH = 2.0


class Jackknife(NamedTuple):
    """A value from all buckets, and what leaving each out shows of its error."""

    estimate: float
    deviation: float  # The standard error. It is infinite where the buckets cannot tell.
    bias: float
    skew: float  # From -1 to 1. It nears an end when one bucket alone makes the deviation.
    freedom: int

    @classmethod
    def of(cls, estimate: float, left_out: FloatArray) -> Self:
        buckets = len(left_out)
        if buckets < 2 or not np.isfinite([estimate, *left_out]).all():
            return cls(estimate, math.inf, 0.0, 0.0, 1)
        pulls = estimate - left_out
        bias = -(buckets - 1) * float(pulls.mean())
        pulls -= pulls.mean()
        size = math.hypot(*pulls)
        skew = float(((pulls / size) ** 3).sum()) if size else 0.0
        return cls(estimate, size * math.sqrt(1 - 1 / buckets), bias, skew, buckets - 1)

    def critical_value(self, level: float) -> float:
        return t_critical_value(level, self.freedom)

    def tails(self, t: float) -> float:
        return t_tails(t, self.freedom)

    def ends(self, t: float) -> tuple[float, float]:
        """The interval of a score, at this quantile of Student's t.

        Scores near 1 vary less than those below them, so a sample that is luckily high also looks too sure.
        Each margin is therefore at least what it would be on the logit scale. The same holds near 0.
        """
        if self.deviation == math.inf:
            return -math.inf, math.inf
        score, (down, up) = self.estimate, self._margins(t)
        # A value that is not clear of 0 may be one that can be negative, such as MCC.
        if min(0.5, 2 * self.deviation) < score < 1:
            down, up = _stretched(down, score, 1 - score), _stretched(up, 1 - score, score)
        return score - down - max(self.bias, 0), score + up - min(self.bias, 0)

    def comparison(self, level: float, down: float = 0.0, up: float = 0.0) -> tuple[float, float, float]:
        """The interval and the p-value of a difference, which may be off by `down` or `up` for other reasons."""

        def ends(t: float) -> tuple[float, float]:
            # A large bucket that pulls a difference to itself looks like skew the other way, so both ends get more.
            margin = max(self._margins(t))
            return self.estimate - margin - down, self.estimate + margin + up

        if self.deviation == math.inf:
            return -math.inf, math.inf, 1.0
        return *ends(self.critical_value(level)), p_value(ends, self.tails)

    def _margins(self, t: float) -> tuple[float, float]:
        """Student's margins. Where a few buckets pull one way, that side grows by the first Edgeworth term."""
        lean = self.skew * (2 * t**2 + 1) / 6
        return (t - min(lean, 0)) * self.deviation, (t + max(lean, 0)) * self.deviation


def _stretched(margin: float, ahead: float, behind: float) -> float:
    """A margin as the logit scale has it, if that is wider. It starts between `ahead` and `behind`, which sum to 1."""
    shrunk = ahead * math.exp(-margin / (ahead * behind))
    on_logit_scale = ahead - shrunk / (shrunk + behind)
    return min(max(on_logit_scale, margin), MOST_STRETCH * margin)
