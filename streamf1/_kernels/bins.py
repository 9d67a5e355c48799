"""Kernels that bin scores against any sorted thresholds, exactly, with about one comparison a score.

A cheap function that never decreases maps each score to a slot: for a probability the leading bits of
its odds, for a logit its value on a fine ruler. A guide says how many thresholds lie in earlier slots,
and so are below the score. Only those in the score's own slot, seldom more than one, are left to compare.
"""

from functools import partial

import numpy as np

from streamf1._kernels.jit import kernel, step
from streamf1._kernels.vectors import prefetch, scratch
from streamf1._types import Array

SLOTS = 2**15
BLOCK = 128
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
def _bin(
    odds: bool, edges: Array, guide: Array, scores: Array, true: Array, keep: Array | None,
    weights: Array | None, offsets: Array | None, table: Array | None, out: Array | None,
) -> bool:  # fmt: skip
    """Count each (bin, truth) into `table`, or write each bin to `out`. Return whether all kept were valid."""
    slots, truths = scratch(BLOCK, np.uint32), scratch(BLOCK, np.uint8)
    for start in range(0, len(scores), BLOCK):
        size, valid = min(BLOCK, len(scores) - start), True
        for i in range(size):
            at = np.uint64(start + i)
            score = scores[at]
            slots[i], truths[i] = _slot(score, odds), true[at] == 1
            fine = ((score >= 0) & (score <= 1) if odds else score == score) & ((true[at] == 0) | (true[at] == 1))
            valid &= fine if keep is None else fine | ~keep[at]
        if not valid:
            return False
        for i in range(0, BLOCK, 8):
            prefetch(scores, start + 4 * BLOCK + i)
            prefetch(true, start + 4 * BLOCK + i)
        for i in range(size):
            at, slot = np.uint64(start + i), np.uint64(slots[i])
            score, low, high = scores[at], np.int64(guide[slot]), np.int64(guide[slot + np.uint64(1)])
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if edges[middle] <= score else (low, middle)
            reached = low + (edges[np.uint64(low)] <= score)
            if out is not None:
                out[at] = reached
            if table is not None and (keep is None or keep[at]):
                cell = 2 * reached + truths[i] + (0 if offsets is None else offsets[at])
                table[np.uint64(cell)] += 1 if weights is None else weights[at]
    return True


class Binner:
    """Bins for sorted thresholds that are rounded to one precision. A bin is how many a score reaches.

    Scores and true labels are matrices (row, label); `keep` and `weights` have one item a row.
    """

    def __init__(self, edges: Array, odds: bool) -> None:
        slots = np.empty(len(edges), np.int32)
        _slots(edges, odds, slots)
        guide = np.searchsorted(slots, np.arange(SLOTS + 1)).astype(np.int32)
        self._bin = partial(_bin, odds, np.append(edges, edges.dtype.type(np.nan)), guide)  # No score reaches NaN.

    def count(self, table: Array, scores: Array, true: Array, keep: Array | None, weights: Array | None) -> bool:
        """Add to a table (label, bin, truth), and say whether every kept cell was valid."""
        rows, labels = scores.shape
        offsets = np.tile(np.arange(labels) * table[0].size, rows) if labels > 1 else None
        keep, weights = (None if array is None else np.repeat(array, labels) for array in (keep, weights))
        return self._bin(scores.ravel(), true.ravel(), keep, weights, offsets, table.reshape(-1), None)

    def bins(self, scores: Array, true: Array) -> Array | None:
        """Each score's bin, or None if a cell is not valid."""
        out = np.empty(scores.size, np.int32)
        return out if self._bin(scores.ravel(), true.ravel(), None, None, None, None, out) else None
