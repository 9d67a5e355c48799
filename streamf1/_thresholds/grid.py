"""The thresholds that a ThresholdAccumulator tries."""

import math
from functools import cache
from typing import Any

import numpy as np

from streamf1 import _thresholds
from streamf1._inputs.arrays import for_kernels, read_numbers, widen
from streamf1._inputs.floats import rounded_values
from streamf1._inputs.settings import check_length
from streamf1._limits import MAX_THRESHOLDS
from streamf1._text import quote
from streamf1._types import Array, ArrayLike


class ThresholdGrid:
    """The thresholds. Bin `b` holds the scores that reach exactly `b` of them."""

    def __init__(self, scale: str, edges: Array, custom: bool) -> None:
        self.scale, self.edges, self.custom, self.bins = scale, edges, custom, len(edges) + 1
        self.bounds = (0.0, 1.0) if scale == "probability" else (-math.inf, math.inf)
        self.binner = cache(
            lambda precision: _thresholds.kernels.Binner(
                rounded_values(edges, precision), scale != "logit", for_kernels
            )
        )

    @staticmethod
    def of(scale: Any, thresholds: ArrayLike) -> "ThresholdGrid":
        if scale not in ("probability", "logit"):
            raise ValueError(f'scale is {quote(scale)}, but it must be "probability" or "logit".')
        if thresholds is None:
            return _default_grid(scale)
        check_length("thresholds", thresholds, MAX_THRESHOLDS)
        edges = widen(read_numbers("thresholds", thresholds).array).astype(np.float64)
        if edges.ndim != 1 or not len(edges):
            raise ValueError(f"thresholds has shape {edges.shape}. Pass a list of one number or more.")
        valid = (edges >= 0) & (edges <= 1) if scale == "probability" else np.isfinite(edges)
        if not valid.all():
            wanted = "from 0 to 1" if scale == "probability" else "finite"
            raise ValueError(f"thresholds holds {edges[~valid][0]}, but on the {scale} scale each must be {wanted}.")
        return ThresholdGrid(scale, np.unique(edges + 0.0), custom=True)

    def index(self, thresholds: Array) -> Array:
        """Where these thresholds are on the grid. A rounding error away is near enough, as in `0.1 * 3`.

        Infinity, which flags nothing, is one past the last.
        """
        above = np.searchsorted(self.edges, thresholds).clip(max=len(self.edges) - 1)
        below = (above - 1).clip(0)
        nearest = np.where(thresholds - self.edges[below] < self.edges[above] - thresholds, below, above)
        is_on_grid = np.isclose(self.edges[nearest], thresholds, 1e-15, 1e-15 * (self.scale == "logit"))
        if len(off := np.flatnonzero(~is_on_grid & (thresholds < math.inf))):
            raise ValueError(
                f"threshold {thresholds[off[0]]} is not on the grid; the nearest is {self.edges[nearest[off[0]]]}. "
                "Use that, or pass your own thresholds to the constructor."
            )
        return np.where(is_on_grid, nearest, len(self.edges))


@cache
def _default_grid(scale: str) -> ThresholdGrid:
    """Thresholds about 0.01 apart in logits, so that scores close to 0 or 1 are told apart.

    They are short decimals, which people can type and every machine rounds alike. Saved states refer to
    this grid by name, so it cannot change within a format version.
    """
    digits = [*range(100, 200), *range(200, 500, 2), *range(500, 1000, 5)]
    if scale == "logit":
        tail = [n * 10**power / 10 for power in range(3) for n in digits]
        upper = [n / 100 for n in range(4000)] + [edge for edge in tail if edge >= 40]
        edges = upper + [-edge for edge in upper[1:]]
    else:
        fractions = [(n, 10**power) for power in range(4, 17) for n in digits]
        edges = [n / 1000 for n in range(1001)] + [1 / 10**power for power in range(15, 301)]
        edges += [n / whole for n, whole in fractions] + [(whole - n) / whole for n, whole in fractions]
    return ThresholdGrid(scale, np.unique(edges), custom=False)
