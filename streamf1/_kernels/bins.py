"""Kernels that bin scores against any sorted thresholds, exactly, with about one comparison a score.

A cheap function that never decreases maps each score to a slot: for a probability the leading bits of
its odds, for a logit its value on a fine ruler. A guide says how many thresholds lie in earlier slots,
and so are below the score. Only those in the score's own slot, seldom more than one, are left to compare.
"""

import numpy as np

from streamf1._kernels.jit import kernel, step
from streamf1._kernels.vectors import prefetch, scratch
from streamf1._types import Array

SLOTS = 2**15
BLOCK = 256
_FIRST_SLOT = (1023 - 64) << 8  # Odds from 2**-64 to 2**64, at 256 slots an octave.


@step
def _slot(score: float, odds: bool) -> int:
    wide = np.float64(score)
    if odds:
        leading = int(np.float64(wide / (1 - wide)).view(np.int64)) >> 44
        return min(max(leading - _FIRST_SLOT, 0), SLOTS - 1)
    ruled = wide * 128 + SLOTS // 2
    return int(np.int32(min(ruled if ruled > 0 else 0.0, SLOTS - 1.0)))  # NaN goes to 0.


@kernel
def _slots(scores: Array, odds: bool, out: Array) -> None:
    for i in range(len(scores)):
        out[i] = _slot(scores[i], odds)


@kernel
def _bin(scores: Array, odds: bool, edges: Array, guide: Array, out: Array) -> None:
    slots = scratch(BLOCK, np.uint32)
    for start in range(0, len(scores), BLOCK):
        size = min(BLOCK, len(scores) - start)
        for i in range(size):
            slots[i] = _slot(scores[np.uint64(start + i)], odds)
        for i in range(0, BLOCK, 8):
            prefetch(scores, start + 2 * BLOCK + i)
        for i in range(size):
            score, low, high = scores[np.uint64(start + i)], guide[slots[i]], guide[slots[i] + np.uint32(1)]
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if edges[middle] <= score else (low, middle)
            out[np.uint64(start + i)] = low + (edges[np.uint64(low)] <= score)
        for i in range(size):
            score = scores[np.uint64(start + i)]
            valid = (score >= 0) & (score <= 1) if odds else score == score
            out[np.uint64(start + i)] = out[np.uint64(start + i)] if valid else -1


@kernel
def scatter(table: Array, bins: Array, true: Array, keep: Array | None, weights: Array | None) -> None:
    """Count into a table (label, bin, truth) from matrices (row, label), skipping whatever does not fit it."""
    rows, labels = bins.shape
    for row in range(rows):
        if keep is None or keep[row]:
            for label in range(labels):
                b, t = np.uint64(bins[row, label]), np.uint64(true[row, label])
                if (b < np.uint64(table.shape[1])) & (t < np.uint64(2)):
                    table[label, b, t] += 1 if weights is None else weights[row]


class Binner:
    """Bins for sorted thresholds that are rounded to one precision."""

    def __init__(self, edges: Array, odds: bool) -> None:
        slots = np.empty(len(edges), np.int32)
        _slots(edges, odds, slots)
        self._odds, self._edges = odds, np.append(edges, edges.dtype.type(np.nan))  # No score reaches NaN.
        self._guide = np.searchsorted(slots, np.arange(SLOTS + 1)).astype(np.int32)

    def __call__(self, scores: Array) -> Array:
        """How many thresholds each score reaches, or -1 for NaN and for a probability outside 0 to 1."""
        out = np.empty(scores.shape, np.int32)
        _bin(scores.reshape(-1), self._odds, self._edges, self._guide, out.reshape(-1))
        return out
