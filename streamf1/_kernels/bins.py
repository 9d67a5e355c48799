"""Kernels that bin scores against any sorted thresholds, exactly, with about one comparison a score.

A cheap function that never decreases maps each score to a slot: for a probability the leading bits of
its odds, for a logit its value on a fine ruler. A guide says how many thresholds lie in earlier slots,
and so are below the score. Only those in the score's own slot, seldom more than one, are left to compare.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from streamf1._kernels.counters import Chunk, Counter, Hints, sum_of
from streamf1._kernels.jit import kernel, step
from streamf1._kernels.threads import Spans, in_pieces
from streamf1._kernels.vectors import prefetch, scratch
from streamf1._state.tables import Table
from streamf1._types import Array

SLOTS = 2**15
BLOCK = 128
CHUNK_CELLS = 2**16
_FIRST_SLOT = (127 - 64) << 8  # Odds from 2**-64 to 2**64, at 256 slots an octave.


@step
def _slot(score: Any, odds: bool) -> np.int32:
    """In float32, of which a vector holds the most. Rounding never puts two scores out of order."""
    if odds:
        bits = np.float32(np.float32(score) / np.float32(np.float32(1) - score)).view(np.int32)
        slot = np.int32(np.int32(bits >> 15) - np.int32(_FIRST_SLOT))
        return np.int32(0 if slot < 0 else SLOTS - 1 if slot >= SLOTS else slot)
    ruled = np.float32(score) * np.float32(128) + np.float32(SLOTS // 2)
    return np.int32(min(ruled if ruled > 0 else np.float32(0), np.float32(SLOTS - 1)))  # NaN goes to 0.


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
    reached, slots, truths = scratch(BLOCK, np.uint32), scratch(BLOCK, np.uint32), scratch(BLOCK, np.uint32)
    for start in range(0, len(scores), BLOCK):
        size, valid, crowded = min(BLOCK, len(scores) - start), True, False
        for i in range(size):
            at = np.uint64(start + i)
            score, slot = scores[at], np.uint32(_slot(scores[at], odds))
            fine = ((score >= 0) & (score <= 1) if odds else score == score) & ((true[at] == 0) | (true[at] == 1))
            valid &= fine if keep is None else fine | ~keep[at]
            slots[i], truths[i] = slot, true[at] == 1
        if not valid:
            return False
        for i in range(0, BLOCK, 8):
            prefetch(scores, start + 4 * BLOCK + i)
            prefetch(true, start + 4 * BLOCK + i)
        for i in range(size):
            below = guide[slots[i]]
            crowded |= below < 0
            below = np.uint32(max(below, ~below))
            reached[i] = below + (edges[below] <= scores[np.uint64(start + i)])
        for i in range(size if crowded else 0):
            low, high = np.int64(reached[i]), np.int64(max(guide[slots[i] + 1], ~guide[slots[i] + 1]))
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if edges[middle] <= scores[start + i] else (low, middle)
            reached[i] = low
        for i in range(size):
            at = np.uint64(start + i)
            if out is not None:
                out[at] = reached[i]
            if table is not None and (keep is None or keep[at]):
                cell = 2 * reached[i] + truths[i] + (0 if offsets is None else offsets[at])
                table[np.uint64(cell)] += 1 if weights is None else weights[at]
    return True


class Binner:
    """Bins for sorted thresholds that are rounded to one precision. A bin is how many a score reaches.

    Scores and true labels are matrices (row, label); `keep` and `weights` have one item a row.
    """

    def __init__(self, edges: Array, odds: bool) -> None:
        self._bins, self._dtype = len(edges) + 1, edges.dtype
        slots = np.empty(len(edges), np.int32)
        _slots(edges, odds, slots)
        below = np.searchsorted(slots, np.arange(SLOTS + 2))
        # An inverted entry marks a slot crowded with several thresholds, which takes a search.
        guide = np.where(np.diff(below) > 1, ~below[:-1], below[:-1]).astype(np.int32)
        self._bin = partial(_bin, odds, np.append(edges, edges.dtype.type(np.nan)), guide)  # No score reaches NaN.

    def table(
        self, scores: Array, true: Array, keep: Array | None, weights: Array | None,
        keys: Sequence[Array] = (), spans: Hints = (),
    ) -> Table | None:  # fmt: skip
        """The table (*keys, label, bin, truth), or None if a kept cell is not valid.

        `keys` are integer columns with one item a row, and `spans` the ranges that they are expected to lie in.
        """
        rows, labels = scores.shape
        step = max(1, min(rows, CHUNK_CELLS // labels))
        label_column = np.tile(np.arange(labels, dtype=np.int32), step)
        hints = [*spans, range(labels), range(self._bins), range(2)]

        def work(pieces: Spans) -> Table | None:
            counter = Counter(scores.size, hints, weights is not None)
            for start, stop in pieces:
                for at in range(start, stop, step):
                    part = slice(at, min(at + step, stop))
                    own = [np.repeat(key[part], labels) for key in keys]
                    kept, amounts = (a if a is None else np.repeat(a[part], labels) for a in (keep, weights))
                    if amounts is not None:
                        kept = amounts != 0 if kept is None else kept & (amounts != 0)
                    values = scores[part].astype(self._dtype, copy=False).ravel()
                    truth = true[part].ravel()
                    truth = truth.astype(np.float64) if truth.dtype.char in "eg" else truth
                    out = np.empty(len(values), np.int32)
                    if not self._bin(values, truth, kept, None, None, None, out):
                        return None
                    counter.add(Chunk([*own, label_column[: len(out)], out, truth == 1], kept, amounts))
            return counter.table()

        shares = in_pieces(work, rows, scores.nbytes + true.nbytes, rounds=weights is not None)
        tables = [table for table in shares if table is not None]
        return sum_of(tables) if len(tables) == len(shares) else None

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
