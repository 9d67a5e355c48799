"""The counts that every score is read from."""

from typing import NamedTuple

import numpy as np

from streamf1._types import Array, FloatArray


class ClassCounts(NamedTuple):
    """Each class against the rest: four arrays of one shape."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @classmethod
    def among(cls, total: Array | float, tp: Array, fp: Array, fn: Array, dropped: Array | int = 0) -> "ClassCounts":
        """The counts when each class was judged on rows worth `total`, apart from those `dropped`."""
        return cls(tp, fp, fn, _less(total, dropped + tp + fn + fp))

    @classmethod
    def exclusive(cls, tp: Array, fp: Array, fn: Array) -> "ClassCounts":
        """The counts when each row has one class. Summing the others keeps digits that a difference loses."""
        support = tp + fn
        others = np.zeros_like(support)
        others[1:] += support[:-1].cumsum()
        others[:-1] += support[:0:-1].cumsum()[::-1]
        return cls(tp, fp, fn, _less(others, fp))

    @property
    def support(self) -> Array:
        return np.asarray(self.tp + self.fn)

    def take(self, classes: Array | slice) -> "ClassCounts":
        return ClassCounts(self.tp[classes], self.fp[classes], self.fn[classes], self.tn[classes])

    def as_floats(self) -> "ClassCounts":
        """Formulas add and multiply counts, which could overflow as integers."""
        if self.tp.dtype == self.tn.dtype == np.float64:
            return self
        tp, fp, fn, tn = self
        return ClassCounts(tp.astype(float), fp.astype(float), fn.astype(float), tn.astype(float))

    def summed(self) -> "ClassCounts":
        return ClassCounts(*(counts.sum(keepdims=True, dtype=np.float64) for counts in self))


def _less(whole: Array | float, part: Array) -> Array:
    rest: Array = whole - part
    if rest.dtype.kind == "f":  # With weights, rounding leaves a trace where there should be none.
        rest[rest < 1e-13 * whole] = 0
    return rest


def divide(above: Array, below: Array, zero_division: float) -> FloatArray:
    """The quotients, with `zero_division` wherever the divisor is 0."""
    if below.ndim and np.count_nonzero(below) == below.size:
        return np.divide(above, below, dtype=np.float64)
    out = np.full(np.broadcast_shapes(above.shape, below.shape), zero_division, np.float64)
    return np.divide(above, below, out=out, where=below != 0)
