"""The normal and Student's t distributions, as far as two-sided intervals and tests need them."""

import math
import numbers
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

from streamf1._text import quote


def check_level(level: Any) -> float:
    if not isinstance(level, numbers.Real):
        raise TypeError(f"level is {quote(level)}, but it must be a number between 0 and 1, such as 0.95.")
    if not 0 < float(level) < 1:
        raise ValueError(f"level is {quote(level)}, but it must be between 0 and 1. For 95%, pass 0.95.")
    return float(level)


def critical_value(level: Any) -> float:
    """How many standard deviations each side of the mean hold this share of a normal distribution."""
    return -NormalDist().inv_cdf((1 - check_level(level)) / 2)


def normal_tails(z: float) -> float:
    """The chance that a normal variable lies more than `z` standard deviations from its mean."""
    return math.erfc(z / math.sqrt(2))


def t_critical_value(level: float, freedom: float) -> float:
    """The same as `critical_value`, for Student's t with so many degrees of freedom."""
    return bisect_boundary(lambda t: t_tails(t, freedom) > 1 - level)


def t_tails(t: float, freedom: float) -> float:
    """The chance that Student's t lies further from 0 than `t`. It is accurate up to about 100 degrees of freedom."""
    x = freedom / (freedom + t * t)
    if x < 0.9:
        return _incomplete_beta(x, freedom / 2, 0.5)
    return 1 - _incomplete_beta(t * t / (freedom + t * t), 0.5, freedom / 2)


def bisect_boundary(condition: Callable[[float], bool]) -> float:
    """The number from 0 up at which a condition stops holding. Bisecting its arctangent needs no upper limit."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if condition(math.tan(middle)) else (low, middle)
    return math.tan(low)


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """The regularized incomplete beta function, by a power series that converges quickly unless x is near 1."""
    total, term, n = 0.0, 1.0, 0
    while total + term != total:
        total += term
        term *= x * (a + b + n) / (a + 1 + n)
        n += 1
    beta = math.exp(math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b))
    return total * math.pow(x, a) * math.pow(1 - x, b) / (a * beta)
