"""Two loops for (true, predicted) pairs that beat the general one: for masks in long runs, and for binary labels.

`keep` and `ignore` are optional, and numba compiles away the ones that are None. Neither loop writes for a row
outside its table: it stops, and returns how many rows it has counted.
"""

import numpy as np

from streamf1._kernels.jit import kernel, step
from streamf1._kernels.vectors import differences, lowest_bit
from streamf1._types import Array


@step
def _kept(true: Array, keep: Array | None, ignore: int | None, row: int) -> bool:
    kept = True
    if keep is not None:
        kept &= keep[np.uint64(row)]
    if ignore is not None:
        kept &= np.int64(true[np.uint64(row)]) != ignore
    return kept


@step
def _offset(labels: Array, row: int, low: int) -> np.uint64:
    """Unsigned, so that one comparison finds labels on either side of the window."""
    return np.uint64(np.int64(labels[np.uint64(row)])) - np.uint64(low)


def in_long_runs(true: Array, pred: Array, keep: Array | None) -> bool:
    """Whether under one row in twelve differs from the next, judging by a sample."""
    stride = (len(true) // 127) | 1
    changes = (true[:-1:stride] != true[1::stride]) | (pred[:-1:stride] != pred[1::stride])
    if keep is not None:
        changes |= keep[:-1:stride] != keep[1::stride]
    return bool(12 * np.count_nonzero(changes) < len(changes))


@kernel
def count_runs(
    table: Array, lows: tuple[int, ...], shape: tuple[int, ...], ignore: int | None,
    true: Array, pred: Array, keep: Array | None,
) -> int:  # fmt: skip
    """For masks: find where the rows change, 64 at a time, and add the length of each run."""
    first = 0
    for start in range(0, len(true), 64):
        if start + 64 < len(true):
            ends = differences(true, start) | differences(pred, start)
            if keep is not None:
                ends |= differences(keep, start)
        else:  # Each of the last rows is a run.
            ends = ~np.uint64(0) >> np.uint64(start + 64 - len(true))
        while ends:
            stop = start + lowest_bit(ends) + 1
            if _kept(true, keep, ignore, first):
                t, p = _offset(true, first, lows[0]), _offset(pred, first, lows[1])
                if t >= np.uint64(shape[0]) or p >= np.uint64(shape[1]):
                    return first
                table[t * np.uint64(shape[1]) + p] += stop - first
            first = stop
            ends &= ends - np.uint64(1)
    return len(true)


@kernel
def count_binary(table: Array, ignore: int | None, true: Array, pred: Array, keep: Array | None) -> int:
    """For the labels 0 and 1: four sums give the four cells. They are narrow, so a vector holds many."""
    for start in range(0, len(true), 8192):
        rows = trues = preds = both = outside = np.uint16(0)
        for row in range(start, min(start + 8192, len(true))):
            kept = _kept(true, keep, ignore, row)
            t, p = true[np.uint64(row)], pred[np.uint64(row)]
            outside = np.uint16(outside | (kept & ((t | p) >> 1 != 0)))
            rows = np.uint16(rows + kept)
            trues = np.uint16(trues + (kept & (t == 1)))
            preds = np.uint16(preds + (kept & (p == 1)))
            both = np.uint16(both + (kept & (t == 1) & (p == 1)))
        if outside:
            return start
        table[0] += rows + both - trues - preds
        table[1] += preds - both
        table[2] += trues - both
        table[3] += both
    return len(true)
