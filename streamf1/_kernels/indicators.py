"""A kernel that counts dense indicator matrices by label and by row in one pass."""

import numpy as np

from streamf1._kernels.jit import kernel, step
from streamf1._kernels.threads import Spans, in_pieces
from streamf1._kernels.vectors import add_where, count_bits, matches, prefetch
from streamf1._state.column import Column
from streamf1._state.tables import Cells, Table, add_up
from streamf1._state.tally import Sum
from streamf1._types import Array

CHUNK = 2**15


@step
def _equal(cells: Array, start: int, value: int) -> np.uint64:
    """Which of the 64 cells from `start` hold this value, as bits."""
    if start + 64 <= len(cells):
        return np.uint64(matches(cells, start, value))
    bits = np.uint64(0)
    for i in range(len(cells) - start):
        bits |= np.uint64(cells[start + i] == value) << np.uint64(i)
    return bits


@kernel
def _count(
    by_label: Array, by_row: Array, labels: int, ignore: int | None,
    true: Array, pred: Array, kept: Array, weights: Array | None,
) -> bool:  # fmt: skip
    """Add up TP, FP, FN and dropped cells, 64 labels at a time; return whether all were 0 or 1."""
    padded = by_label.shape[1]
    for row in range(len(kept)):
        if not kept[row]:
            continue
        amount = 1 if weights is None else weights[row]
        hits = alarms = misses = drops = 0
        for label in range(0, labels, 64):
            start = row * labels + label
            prefetch(true, start + 2048)
            prefetch(pred, start + 2048)
            judged = ~np.uint64(0) >> np.uint64(max(label + 64 - labels, 0))
            if ignore is not None:
                dropped = _equal(true, start, ignore) & judged
                judged ^= dropped
                drops += count_bits(dropped)
                add_where(by_label, 3 * padded + label, dropped, amount)
            t, p = _equal(true, start, 1) & judged, _equal(pred, start, 1) & judged
            if judged & ~((t | _equal(true, start, 0)) & (p | _equal(pred, start, 0))):
                return False
            hits, alarms, misses = hits + count_bits(t & p), alarms + count_bits(p & ~t), misses + count_bits(t & ~p)
            add_where(by_label, label, t & p, amount)
            add_where(by_label, padded + label, p & ~t, amount)
            add_where(by_label, 2 * padded + label, t & ~p, amount)
        by_row[0, row], by_row[1, row], by_row[2, row], by_row[3, row] = hits, alarms, misses, drops
    return True


def count_dense(
    true: Array, pred: Array, kept: Array, weights: Array | None, ignore: int | None
) -> tuple[Array, Table] | None:
    """The counts (TP, FP, FN, dropped) by label, and the table of those of single rows.

    None means that a kept cell is neither 0 nor 1.
    """
    labels = true.shape[1]
    with np.errstate(over="ignore"):
        if ignore is not None and np.array(ignore).astype(true.dtype).item() != ignore:
            ignore = None  # No uint8 is -100, though 156 has the same bits.

    def work(spans: Spans) -> tuple[Array, Table] | None:
        total, table = np.zeros((4, labels), np.int64 if weights is None else np.float64), Sum()
        for rows in (slice(at, min(at + CHUNK, stop)) for start, stop in spans for at in range(start, stop, CHUNK)):
            amounts = None if weights is None else weights[rows]
            by_label: Array = np.zeros((4, -(-labels // 64) * 64), np.int32 if weights is None else np.float64)
            by_row = np.empty((4, len(kept[rows])), np.int32)
            if not _count(
                by_label, by_row, labels, ignore, true[rows].ravel(), pred[rows].ravel(), kept[rows], amounts
            ):
                return None
            chosen = slice(None) if kept[rows].all() else kept[rows]
            total += by_label[:, :labels]
            table.add(Cells.of(map(Column, by_row[:, chosen]), None if amounts is None else amounts[chosen]))
        return total, table.table()

    shares = in_pieces(work, len(true), true.nbytes + pred.nbytes, rounds=weights is not None)
    counted = [share for share in shares if share is not None]
    if len(counted) < len(shares):
        return None
    return sum((by_label for by_label, _ in counted[1:]), counted[0][0]), add_up(table for _, table in counted)
