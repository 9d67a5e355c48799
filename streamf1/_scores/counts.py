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
        tn = total - dropped - (tp + fn) - fp
        if tn.dtype.kind == "f":  # With weights, rounding leaves a trace where there should be none.
            tn[tn < 1e-13 * total] = 0
        return cls(tp, fp, fn, tn)

    @property
    def support(self) -> Array:
        return np.asarray(self.tp + self.fn)

    def take(self, classes: Array) -> "ClassCounts":
        return ClassCounts(*(counts[classes] for counts in self))

    def as_floats(self) -> "ClassCounts":
        """Formulas add and multiply counts, which could overflow as integers."""
        return ClassCounts(*(counts.astype(np.float64, copy=False) for counts in self))

    def summed(self) -> "ClassCounts":
        return ClassCounts(*(counts.sum(keepdims=True, dtype=np.float64) for counts in self))


def divide(above: Array, below: Array, zero_division: float) -> FloatArray:
    out = np.full(np.broadcast_shapes(above.shape, below.shape), zero_division, np.float64)
    return np.divide(above, below, out=out, where=below != 0)
