"""Kernels that bin scores against any sorted thresholds, exactly, with about one comparison a score.

A cheap function that never decreases maps each score to a slot: for a probability the leading bits of
its odds, for a logit its value in steps of 1/128. A guide says how many thresholds lie in earlier slots,
and so are below the score. Only those in the score's own slot, seldom more than one, are left to compare.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamf1._kernels.counters import Counter, Hints, Rows, sum_of
from streamf1._kernels.jit import kernel, step
from streamf1._kernels.threads import Pieces, cut_to, in_pieces
from streamf1._kernels.vectors import prefetch, scratch
from streamf1._state.column import Column
from streamf1._state.tables import Cells, Grid, Table
from streamf1._types import Array

SLOTS = 2**15
BLOCK = 128
CHUNK_CELLS = 2**17
_ALL = np.zeros(0, bool)
_FIRST_SLOT = (127 - 64) << 8  # Odds from 2**-64 to 2**64, at 256 slots an octave.


@step
def _slot(score: Any, odds: bool) -> np.int32:
    """In float32, of which a vector holds the most. Rounding never puts two scores out of order."""
    if odds:
        bits = np.float32(np.float32(score) / np.float32(np.float32(1) - score)).view(np.int32)
        slot = np.int32(np.int32(bits >> 15) - np.int32(_FIRST_SLOT))
        return np.int32(0 if slot < 0 else SLOTS - 1 if slot >= SLOTS else slot)
    steps = np.float32(score) * np.float32(128) + np.float32(SLOTS // 2)
    return np.int32(min(steps if steps > 0 else np.float32(0), np.float32(SLOTS - 1)))  # NaN goes to 0.


@kernel
def _slots(scores: Array, odds: bool, out: Array) -> None:
    for i in range(len(scores)):
        out[i] = _slot(scores[i], odds)


@step
def _in_range(score: Any, odds: bool) -> bool:
    return (score >= 0) & (score <= 1) if odds else score == score  # type: ignore[no-any-return]


@kernel
def _bin(
    odds: bool, edges: Array, below: Array, guide: Array,
    scores: Array, true: Array, keep: Array, codes: Array,
) -> bool:  # fmt: skip
    """Write `2 * bin + truth` for each score, and return whether all that are kept are valid. `keep` may be empty."""
    slots, found, crowded = scratch(BLOCK, np.uint32), scratch(BLOCK, np.uint32), np.uint32(len(edges) - 1)
    for start in range(0, len(scores), BLOCK):
        size, valid, highest = min(BLOCK, len(scores) - start), True, np.uint32(0)
        for i in range(size):
            slots[i] = _slot(scores[np.uint64(start + i)], odds)
            valid &= _in_range(scores[np.uint64(start + i)], odds)
        for i in range(size):
            # The prefetches also keep this loop scalar. On many processors vector gathers are four times slower.
            prefetch(scores, start + 2 * BLOCK + i)
            prefetch(true, start + 2 * BLOCK + i)
            first = guide[slots[i]]
            found[i] = first + (edges[first] <= scores[np.uint64(start + i)])
        for i in range(size):
            highest = max(highest, found[i])
        for i in range(size if highest == crowded else 0):
            if found[i] == crowded:
                low, high = below[slots[i]], below[slots[i] + 1]
                while low < high:
                    middle = (low + high) >> 1
                    low, high = (middle + 1, high) if edges[middle] <= scores[start + i] else (low, middle)
                found[i] = low
        for i in range(size):
            truth = true[np.uint64(start + i)]
            codes[np.uint64(start + i)] = 2 * found[i] + (truth == 1)
            valid &= (truth == 0) | (truth == 1)
        for at in range(start, start if valid else start + size):
            fine = _in_range(scores[at], odds) and (true[at] == 0 or true[at] == 1)
            if not fine and (len(keep) == 0 or keep[at]):
                return False
    return True


class Binner:
    """Bins for sorted thresholds that are rounded to one precision. A score's bin is how many thresholds it reaches.

    `convert` gives some scores or true labels a type that numba has. It is applied a chunk at a time.
    """

    def __init__(self, edges: Array, odds: bool, convert: Callable[[Array], Array]) -> None:
        self._bins, self._convert = len(edges) + 1, convert
        slots = np.empty(len(edges), np.int32)
        _slots(edges, odds, slots)
        below = np.searchsorted(slots, np.arange(SLOTS + 1)).astype(np.int64)
        # Two NaNs, which no score reaches, follow the thresholds. The first serves scores above every threshold.
        # The second marks a slot that is crowded with several thresholds, and so takes a search.
        padded = np.append(edges, np.full(2, np.nan, edges.dtype))
        guide = np.where(np.diff(below) > 1, len(padded) - 1, below[:-1]).astype(np.uint32)
        self._bin = partial(_bin, odds, padded, below, guide)

    def table(
        self, scores: Array, true: Array, keep: Array | None, weights: Array | None,
        keys: Sequence[Array] = (), spans: Hints = (),
    ) -> Table | None:  # fmt: skip
        """The table (*keys, label, bin, truth), or None if a kept cell is not valid.

        Scores and true labels are matrices (row, label). The rest have one item a row: `keys` are integer
        columns, and `spans` the ranges that they are expected to lie in.
        """
        rows, labels = scores.shape
        by_row, step = Rows(keys, keep, weights), max(1, min(rows, CHUNK_CELLS // labels))
        label_column = [np.tile(np.arange(labels, dtype=np.int32), step)] if labels > 1 else []
        hints = [*spans, *[range(labels)] * len(label_column), range(2 * self._bins)]

        def work(pieces: Pieces) -> Table | None:
            counter, codes = Counter(scores.size, hints, weights is not None), np.empty(step * labels, np.int32)
            for start, stop in cut_to(pieces, step):
                own, size = by_row.cut(start, stop).repeated(labels), (stop - start) * labels
                values, truths = (self._convert(array[start:stop]).ravel() for array in (scores, true))
                kept = own.kept_rows()
                if not self._bin(values, truths, _ALL if kept is None else kept, codes):
                    return None
                counter.add(own._replace(columns=[column[:size] for column in (*own.columns, *label_column, codes)]))
            return counter.table()

        shares = in_pieces(work, rows, scores.nbytes + true.nbytes, rounds=weights is not None)
        tables = [table for table in shares if table is not None]
        return self._unpacked(sum_of(tables), labels) if len(tables) == len(shares) else None

    def _unpacked(self, table: Table, labels: int) -> Table:
        """Split the last axis into bin and truth. A single label was counted without an axis, so add that."""
        missing = int(labels == 1)
        if isinstance(table, Grid) and table.bounds(-1) == (0, 2 * self._bins - 1):
            shape = *table.counts.shape[:-1], *[1] * missing, self._bins, 2
            return Grid((*table.lows, *[0] * missing, 0), table.counts.reshape(shape))
        if not (cells := table.cells()).columns:
            return table
        codes = cells.columns[-1].codes
        last = *[np.zeros_like(codes)] * missing, codes >> 1, codes & 1
        return Cells((*cells.columns[:-1], *map(Column, last)), cells.counts)
