"""A kernel that counts dense indicator matrices by label and by row in one pass."""

import numpy as np

from streamf1._kernels.jit import kernel
from streamf1._kernels.threads import in_pieces
from streamf1._kernels.vectors import prefetch
from streamf1._state.column import Column
from streamf1._state.tables import Cells, Table, add_up
from streamf1._types import Array

CHUNK = 2**16


@kernel
def _count(
    by_label: Array, by_row: Array, ignore: int | None,
    true: Array, pred: Array, kept: Array, weights: Array | None,
) -> bool:  # fmt: skip
    """Add to the counts (TP, FP, FN, dropped); return whether all values were 0 or 1."""
    rows, labels = true.shape
    for row in range(rows):
        if not kept[row]:
            continue
        prefetch(true, (row + 16) * labels)
        prefetch(pred, (row + 16) * labels)
        hits = alarms = misses = drops = valid = np.int32(0)
        for j in range(labels):
            t, p = true[row, j], pred[row, j]
            dropped = False if ignore is None else t == ignore
            hit, alarm, miss = (t == 1) & (p == 1), (t == 0) & (p == 1), (t == 1) & (p == 0)
            valid = np.int32(valid + (hit | alarm | miss | dropped | ((t == 0) & (p == 0))))
            hits, alarms, misses = np.int32(hits + hit), np.int32(alarms + alarm), np.int32(misses + miss)
            by_label[0, j] += hit if weights is None else hit * weights[row]
            by_label[1, j] += alarm if weights is None else alarm * weights[row]
            by_label[2, j] += miss if weights is None else miss * weights[row]
            if ignore is not None:
                drops = np.int32(drops + dropped)
                by_label[3, j] += dropped if weights is None else dropped * weights[row]
        if valid != labels:
            return False
        by_row[0, row], by_row[1, row], by_row[2, row], by_row[3, row] = hits, alarms, misses, drops
    return True


def count_dense(
    true: Array, pred: Array, kept: Array, weights: Array | None, ignore: int | None
) -> tuple[Array, Table] | None:
    """The counts (TP, FP, FN, dropped) by label, and the table of those of single rows.

    None means that a kept cell is neither 0 nor 1.
    """

    def work(start: int, stop: int) -> tuple[Array, Table] | None:
        total, tables = np.zeros((4, true.shape[1]), np.int64 if weights is None else np.float64), list[Table]()
        for first in range(start, stop, CHUNK):
            rows = slice(first, min(first + CHUNK, stop))
            amounts = None if weights is None else weights[rows]
            by_label = np.zeros(total.shape, np.int32 if weights is None else np.float64)
            by_row = np.empty((4, len(kept[rows])), np.int32)
            if not _count(by_label, by_row, ignore, true[rows], pred[rows], kept[rows], amounts):
                return None
            chosen = slice(None) if kept[rows].all() else kept[rows]
            total += by_label
            cells = Cells.of(map(Column, by_row[:, chosen]), None if amounts is None else amounts[chosen])
            tables = [add_up([*tables, cells])]
        return total, add_up(tables)

    pieces = in_pieces(work, len(true), true.nbytes + pred.nbytes, rounds=weights is not None)
    counted = [piece for piece in pieces if piece is not None]
    if len(counted) < len(pieces):
        return None
    return sum((by_label for by_label, _ in counted[1:]), counted[0][0]), add_up(table for _, table in counted)
