"""Kernels that count (true, predicted) pairs of integers.

All take the same batch: `true`, `pred`, and the optional `keep`, `weights` and `ignore`; numba compiles
away the ones that are None. A table covers the labels from `low` to `low + side - 1`. No kernel writes
for a row outside that window: it stops, and returns how many rows it has counted.

A square table is flat: `side * side` cells, then LANES counters for the hits of each class, then LANES
for dropped rows. Most rows are hits, often of one class, and adding to one counter again and again
makes each addition wait for the last. Neighbouring rows use different lanes, so none waits.
"""

import numpy as np

from streamf1._kernels.jit import kernel, short_kernel, step
from streamf1._kernels.vectors import differences, lowest_bit, prefetch, scratch
from streamf1._types import INT64_MAX, INT64_MIN, Array

LANES = 8
BLOCK = 64
SHORT = 2**16


@step
def _kept(true: Array, keep: Array | None, weights: Array | None, ignore: int | None, row: int) -> bool:
    kept = True
    if keep is not None:
        kept &= keep[np.uint64(row)]
    if weights is not None:
        kept &= weights[np.uint64(row)] != 0
    if ignore is not None:
        kept &= np.int64(true[np.uint64(row)]) != ignore
    return kept


@step
def _offset(labels: Array, row: int, low: int) -> np.uint64:
    """Unsigned, so that one comparison finds labels on either side of the window."""
    return np.uint64(np.int64(labels[np.uint64(row)])) - np.uint64(low)


@kernel
def span(ignore: int | None, true: Array, pred: Array, keep: Array | None, weights: Array | None) -> tuple[int, int]:
    """The lowest and the highest label in the kept rows."""
    low, high = INT64_MAX, INT64_MIN
    for row in range(len(true)):
        kept = _kept(true, keep, weights, ignore, row)
        t, p = int(np.int64(true[row])), int(np.int64(pred[row]))
        low = min(low, min(t, p) if kept else INT64_MAX)
        high = max(high, max(t, p) if kept else INT64_MIN)
    return low, high


@step
def _fits(side: int, low: int, ignore: int | None, true: Array, pred: Array, keep: Array | None) -> bool:
    if len(true) != len(pred) or len(true) > SHORT:
        return False
    worst = np.uint64(0)
    for row in range(len(true)):
        further = max(_offset(true, row, low), _offset(pred, row, low))
        worst = max(worst, further if _kept(true, keep, None, ignore, row) else np.uint64(0))
    return bool(worst < np.uint64(side))


@kernel
def count_blocks(
    table: Array, side: int, low: int, ignore: int | None,
    true: Array, pred: Array, keep: Array | None, weights: Array | None,
) -> int:  # fmt: skip
    """Find the cells of a block of rows in vector code, check them all at once, then count them."""
    cells = scratch(BLOCK, np.uint32)
    for start in range(0, len(true), BLOCK):
        size = min(BLOCK, len(true) - start)
        worst = np.uint64(0)
        for i in range(size):
            kept = _kept(true, keep, weights, ignore, start + i)
            t, p = _offset(true, start + i, low), _offset(pred, start + i, low)
            worst = max(worst, max(t, p) if kept else np.uint64(0))
            lane = side * side + (np.int64(t) if kept else side) * LANES + (i & (LANES - 1))
            cells[i] = np.int64(t) * side + np.int64(p) if kept & (t != p) else lane
        if worst >= np.uint64(side):
            return start
        for i in range(0, BLOCK, 64 // true.itemsize):
            prefetch(true, start + 4 * BLOCK + i)
            prefetch(pred, start + 4 * BLOCK + i)
        for i in range(size):
            table[cells[i]] += 1 if weights is None else weights[np.uint64(start + i)]
    return len(true)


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
            if _kept(true, keep, None, ignore, first):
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
            kept = _kept(true, keep, None, ignore, row)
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


@kernel
def list_misses(
    hits: Array, pairs: Array, pair_weights: Array, filled: Array, low: int, ignore: int | None,
    true: Array, pred: Array, keep: Array | None, weights: Array | None,
) -> int:  # fmt: skip
    """For many classes: count the hits within the window, and append every other row to `pairs`.

    Each row is written at the end of the list, and the end moves only after a miss, so nothing branches
    on the data. `filled` holds the length of the list and the rows counted; `hits` ends in a spare counter.
    """
    length, counted, spare = filled[0], filled[1], np.uint64(len(hits) - 1)
    rows = min(len(true), pairs.shape[1] - length)
    for row in range(rows):
        kept, t = _kept(true, keep, weights, ignore, row), _offset(true, row, low)
        hit = kept & (t == _offset(pred, row, low)) & (t < spare)
        pairs[0, length], pairs[1, length] = true[row], pred[row]
        if weights is None:
            hits[min(t, spare)] += hit
        else:
            hits[min(t, spare)] += weights[row] if hit else 0
            pair_weights[length] = weights[row]
        length += kept & ~hit
        counted += kept
    filled[0], filled[1] = length, counted
    return int(rows)


@short_kernel
def add_to_square(
    table: Array, side: int, low: int, ignore: int | None, true: Array, pred: Array, keep: Array | None
) -> bool:
    """Count a short batch wholly, or not at all."""
    fits = _fits(side, low, ignore, true, pred, keep)
    if fits:
        count_blocks(table, side, low, ignore, true, pred, keep, None)
    return fits


@short_kernel
def add_plainly(table: Array, side: int, low: int, true: Array, pred: Array) -> bool:
    """The same without arguments that are None, each of which costs a tenth of a short update to pass."""
    fits = _fits(side, low, None, true, pred, None)
    if fits:
        count_blocks(table, side, low, None, true, pred, None, None)
    return fits


@short_kernel
def add_to_list(
    hits: Array, pairs: Array, filled: Array, low: int, ignore: int | None,
    true: Array, pred: Array, keep: Array | None,
) -> bool:  # fmt: skip
    """Count a short batch wholly, or not at all."""
    fits = filled[0] + len(true) <= pairs.shape[1] and _fits(len(hits) - 1, low, ignore, true, pred, keep)
    if fits:
        list_misses(hits, pairs, hits, filled, low, ignore, true, pred, keep, None)
    return bool(fits)
