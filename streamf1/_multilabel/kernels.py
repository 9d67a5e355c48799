"""A kernel that counts dense indicator matrices by label and by row in one pass."""

from collections.abc import Sequence

import numpy as np

from streamf1._kernels.counters import Hints, count_rows, extent_of
from streamf1._kernels.jit import kernel, step
from streamf1._kernels.threads import Pieces, in_pieces
from streamf1._kernels.vectors import add_where, count_bits, matches, prefetch
from streamf1._state.tables import EMPTY, Table, add_up
from streamf1._types import Array

CHUNK = 2**19  # Rows counted at a time, so that int32 holds their counts.
MAX_TOTALS = 2**21  # Keys times labels.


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
    true: Array, pred: Array, kept: Array, weights: Array | None, slots: Array, first: int, stop: int,
) -> bool:  # fmt: skip
    """Add up TP, FP, FN and dropped cells, 64 labels at a time; return whether all were 0 or 1."""
    padded = by_label.shape[2]
    for row in range(first, stop):
        if not kept[row]:
            continue
        slot = slots[row] if len(slots) else 0
        amount = 1 if weights is None else weights[row]
        hits = alarms = misses = drops = 0
        for label in range(0, labels, 64):
            start, at = row * labels + label, slot * 4 * padded + label
            prefetch(true, start + 2048)
            prefetch(pred, start + 2048)
            judged = ~np.uint64(0) >> np.uint64(max(label + 64 - labels, 0))
            if ignore is not None:
                dropped = _equal(true, start, ignore) & judged
                judged ^= dropped
                drops += count_bits(dropped)
                add_where(by_label, 3 * padded + at, dropped, amount)
            t, p = _equal(true, start, 1) & judged, _equal(pred, start, 1) & judged
            if judged & ~((t | _equal(true, start, 0)) & (p | _equal(pred, start, 0))):
                return False
            hits, alarms, misses = hits + count_bits(t & p), alarms + count_bits(p & ~t), misses + count_bits(t & ~p)
            add_where(by_label, at, t & p, amount)
            add_where(by_label, padded + at, p & ~t, amount)
            add_where(by_label, 2 * padded + at, t & ~p, amount)
        by_row[0, row], by_row[1, row], by_row[2, row], by_row[3, row] = hits, alarms, misses, drops
    return True


def count_dense(
    true: Array, pred: Array, kept: Array, weights: Array | None, ignore: int | None,
    keys: Sequence[Array] = (), spans: Hints = (),
) -> tuple[Table, Table] | None:  # fmt: skip
    """The tables (*keys, label, outcome) and (*keys, TP, FP, FN, dropped), of which the second counts rows.

    `keys` are integer columns with one item a row, and `spans` the ranges that they lie in, where those are known.
    None means that a kept cell is neither 0 nor 1, or that the keys are too many to have a dense table each.
    """
    labels = true.shape[1]
    with np.errstate(over="ignore"):
        if ignore is not None and np.array(ignore).astype(true.dtype).item() != ignore:
            ignore = None  # No uint8 is -100, though 156 has the same bits.
    by_key = extent_of(
        *(span or range(int(key.min()), int(key.max()) + 1) for key, span in zip(keys, spans, strict=True))
    )
    if keys and by_key.volume * max(labels, 64) > min(true.size // 4 + 2**14, MAX_TOTALS):
        return None
    totals = np.zeros((by_key.volume, 4, labels), np.int64 if weights is None else np.float64)
    hints = [*by_key.windows, None, None, None, range(1) if ignore is None else None]
    by_row: Table = EMPTY
    for start in range(0, len(true), CHUNK):
        rows = slice(start, start + CHUNK)
        own, amounts = [key[rows] for key in keys], None if weights is None else weights[rows].astype(np.float64)
        offsets = tuple(key.astype(np.int64) - low for key, low in zip(own, by_key.lows, strict=True))
        slots = np.ravel_multi_index(offsets, by_key.shape, "clip") if keys else np.zeros(0, np.intp)
        outcomes = _count_chunk(totals, ignore, true[rows], pred[rows], kept[rows], amounts, np.asarray(slots))
        if outcomes is None:
            return None
        counted = count_rows([*own, *outcomes], kept[rows], amounts, None, 0, hints)
        by_row = add_up([by_row, counted]) if start else counted
    return extent_of(*by_key.windows, range(labels), range(4)).table(totals.transpose(0, 2, 1).ravel()), by_row


def _count_chunk(
    totals: Array, ignore: int | None, true: Array, pred: Array, kept: Array, weights: Array | None, slots: Array
) -> Array | None:
    """Add each row to its slot in `totals`, or to the only one, and return its counts, as (outcome, row)."""
    labels = true.shape[1]
    by_row = np.zeros((4, len(true)), np.int32)
    flat = true.ravel(), pred.ravel()

    def work(pieces: Pieces) -> Array | None:
        by_label = np.zeros((len(totals), 4, -(-labels // 64) * 64), np.int32 if weights is None else np.float64)
        valid = all(_count(by_label, by_row, labels, ignore, *flat, kept, weights, slots, *piece) for piece in pieces)
        return by_label[:, :, :labels] if valid else None

    for by_label in in_pieces(work, len(true), true.nbytes + pred.nbytes, rounds=weights is not None):
        if by_label is None:
            return None
        totals += by_label
    return by_row
