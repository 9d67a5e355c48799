"""The kernels of a running table: one checks a batch and counts it in place, and one gives the totals by class.

A table is a block of int32 and a plan. The block starts with three sums for each class: its hits, its true rows
and its predicted rows. Then come the lanes of a dense matrix, as in `cells.count`, or else a list of pairs. Both
kernels hold the GIL, so no thread, signal or fork ever sees part of a batch.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numba import typeof, types

from streamf1._kernels import cells, counters
from streamf1._kernels.cells import DROPPED, OUTSIDE, add_column
from streamf1._kernels.copying import ARRAY_TYPE, FILLED, MOST_ROWS, ROOM, first_line
from streamf1._kernels.jit import atomic_kernel, step
from streamf1._kernels.objects import array_fields, length_at, python_tuple, tuple_size
from streamf1._kernels.scores import along_rows
from streamf1._kernels.vector_rows import BLOCK, copy_within
from streamf1._kernels.vectors import reinterpret, scratch
from streamf1._state.outcomes import FN, FP, TP
from streamf1._state.tables import SMALL_GRID, Table
from streamf1._types import Array

# A plan's first line goes on from that of `copying`. LANES is 0 for a list. FRESH_ROWS is for how many more rows
# the sums by class are kept up to date, or -1 if they are stale. Each further line is a `cells.line`, then DTYPE.
LOW, SIDE, LANES, FRESH_ROWS = range(ARRAY_TYPE + 1, ARRAY_TYPE + 5)
DTYPE = 6
_NOT_A_FLAG = 4 * DROPPED
MAX_ROWS = 2**21  # In a batch, which holds the GIL for a few milliseconds.
MAX_SCORES = 31  # In a row.
_SCORE_BYTES = 8 * BLOCK * (MAX_SCORES + 1)

DTypes: TypeAlias = tuple[np.dtype[Any], ...]


def most_rows(side: int, true: np.dtype[Any]) -> int:
    """The longest batch to count in place. Longer ones gain from threads, or from the loops of `pairs`.

    They then pay for a table of their own, so the larger that is, the longer they must be.
    """
    shortest = 2 * counters.LONG if true.itemsize == 8 else counters.LONG
    return max(shortest, min(8 * side * side, MAX_ROWS)) - 1


def empty(window: range, ignore: int | None, dtypes: DTypes, room: int | None) -> tuple[Array, Array]:
    """The block and plan of a list with `room` for so many rows, or else of a dense matrix.

    `dtypes` are those of the true labels, the predictions and any mask. The caller keeps them alive.
    """
    size, plan = _layout(window, ignore, dtypes, tuple(map(id, dtypes)), room)
    return np.zeros(size, np.int32), plan.copy()


@lru_cache(256)
def _layout(
    window: range, ignore: int | None, dtypes: DTypes, ids: tuple[int, ...], room: int | None
) -> tuple[int, Array]:
    side = len(window)
    lanes = 0 if room else counters.LANES if side * side <= SMALL_GRID // counters.LANES else 1
    pred = cells.BYTE if dtypes[1].kind == "f" else dtypes[1]  # The line of scores serves only to check their type.
    lines = [cells.line(at, dtype, window.start, side, 1, OUTSIDE) for at, dtype in enumerate([dtypes[0], pred])]
    if len(dtypes) > 2:  # A mask holds 0 or 1, and drops its row at 0. Another value must be refused in any row.
        lines += [cells.line(2, dtypes[2], 1, 1, 0, DROPPED), cells.line(2, dtypes[2], 0, 2, 0, _NOT_A_FLAG)]
    if ignore is not None:
        lines.append(cells.ignoring_line(0, dtypes[0], ignore))
    first = [*first_line(room or 2**31 - 1, most_rows(side, dtypes[0]))[:LOW], window.start, side, lanes, -1]
    plan = np.array([first, *([*line, ids[line[0]], 0] for line in lines)], np.int64)
    return 3 * side + (2 * room if room else lanes * (side * side + 1)), plan


@step
def _count_block(block: Array, plan: Array, trues: Array, preds: Array, rows: int, filled: int, amount: int) -> int:
    """Add `amount` for each kept row, and return how many those are; or return -1 if any row is not valid."""
    side, lanes = np.uint32(plan[0, SIDE]), np.uint32(plan[0, LANES])
    counts, places, spare = block[3 * side :], scratch(BLOCK, np.uint32), np.uint32(side * side)
    kept = faults = np.uint32(0)
    for i in range(BLOCK):
        true, is_row = trues[i], np.uint32(i) < np.uint32(rows)
        is_kept = is_row & (true < np.uint32(DROPPED))
        is_outside = np.uint32(true | preds[i]) >= np.uint32(OUTSIDE)
        faults = np.uint32(faults | (is_kept & is_outside) | (is_row & (true >= np.uint32(_NOT_A_FLAG))))
        kept = np.uint32(kept + is_kept)
        place = np.uint32(true * side + preds[i]) if is_kept else spare
        places[i] = place + np.uint32(np.uint32(i & (lanes - 1)) * np.uint32(spare + 1))
    if faults:
        return -1
    if lanes:
        for i in range(rows):
            counts[places[i]] += amount
    elif amount > 0:
        for i in range(rows):  # A dropped row is overwritten by the next.
            counts[np.uint64(2 * filled)], counts[np.uint64(2 * filled + 1)] = trues[i], preds[i]
            filled += trues[i] < DROPPED
    for i in range(rows if plan[0, FRESH_ROWS] >= 0 else 0):
        if trues[i] < DROPPED:
            _add_to_sums(block, side, trues[i], preds[i])
    return np.int64(kept)  # type: ignore[return-value]


@step
def _add_to_sums(block: Array, side: Any, true: int, pred: int) -> None:
    block[np.uint64(true)] += true == pred
    block[np.uint64(side + true)] += 1
    block[np.uint64(2 * side + pred)] += 1


@step
def _argmax_of_block(infinity: Any, address: int, start: int, rows: int, side: int, preds: Array) -> None:
    """A row with NaN gets -1, which is outside every window. The scores are copied, so vectors can read past them."""
    data = scratch(_SCORE_BYTES, np.uint8)
    bits = reinterpret(data, type(infinity))
    copy_within(data, 0, address + start * side * bits.itemsize, rows * side * bits.itemsize, 1, False, (0, 255, 0))
    along_rows(bits, infinity, side, preds, 0, (rows + 15) // 16 * 16)


def _add(infinity: Any, block: Array, plan: Array, arrays: Any) -> bool:
    addresses, rows = scratch(3, np.int64), -1
    for line in range(1, len(plan)):
        at = plan[line, 0]
        if at >= tuple_size(arrays):
            return False
        addresses[at], axes, shape = array_fields(arrays, at, plan[0, ARRAY_TYPE], plan[line, DTYPE])
        is_scores = infinity is not None and at == 1
        if axes != 1 + is_scores or (is_scores and length_at(shape, 1) != plan[0, SIDE]):
            return False
        if line > 1 and length_at(shape, 0) != rows:
            return False
        rows = length_at(shape, 0)
    if rows > plan[0, MOST_ROWS] or plan[0, FILLED] + rows > plan[0, ROOM]:
        return False
    plan[0, FRESH_ROWS] = max(plan[0, FRESH_ROWS] - rows, -1)

    # The batch is read only once. At a bad block, the blocks before it are read again and taken back.
    trues, preds = scratch(BLOCK, np.uint32), scratch(BLOCK, np.uint32)
    start, filled, amount = 0, plan[0, FILLED], 1
    while start < rows:
        size = min(BLOCK, rows - start)
        for i in range(BLOCK):
            trues[i] = preds[i] = 0
        for line in range(1, len(plan)):
            at = plan[line, 0]
            if infinity is None or at != 1:
                add_column(preds if at == 1 else trues, addresses[at], start, size, plan, line)
        if infinity is not None:
            _argmax_of_block(infinity, addresses[1], start, size, plan[0, SIDE], preds)
        kept = _count_block(block, plan, trues, preds, size, filled, amount)
        if kept < 0 and amount > 0:
            start, rows, amount, plan[0, FRESH_ROWS] = 0, start, -1, -1
        else:
            start, filled = start + BLOCK, filled + kept
    if amount > 0:
        plan[0, FILLED] = filled
    return amount > 0


@step
def _refresh_sums(block: Array, plan: Array) -> None:
    side = plan[0, SIDE]
    hits, trues, preds, counts = block[:side], block[side : 2 * side], block[2 * side : 3 * side], block[3 * side :]
    for i in range(3 * side):
        block[i] = 0
    for i in range(0 if plan[0, LANES] else plan[0, FILLED]):
        _add_to_sums(block, side, counts[2 * i], counts[2 * i + 1])
    for lane in range(plan[0, LANES]):
        for true in range(side):
            row, total = counts[lane * (side * side + 1) + true * side :], np.int32(0)
            for pred in range(side):
                preds[np.uint64(pred)] += row[np.uint64(pred)]
                total = np.int32(total + row[np.uint64(pred)])
            hits[true] += row[true]
            trues[true] += total


def _add_totals(block: Array, plan: Array, totals: Array, low: int) -> tuple[int, int, int, int]:
    side, offset, seen = plan[0, SIDE], plan[0, LOW] - low, 0
    if plan[0, FRESH_ROWS] < 0:
        _refresh_sums(block, plan)
    # Keeping the sums slows counting. It stops when it has cost about as much as to find them again.
    plan[0, FRESH_ROWS] = side * side // 8
    for i in range(side):
        totals[TP, np.uint64(offset + i)] += block[i]
        totals[FN, np.uint64(offset + i)] += block[np.uint64(side + i)] - block[i]
        totals[FP, np.uint64(offset + i)] += block[np.uint64(2 * side + i)] - block[i]
    for i in range(totals.shape[1]):
        tp, fp, fn, at = totals[TP, i], totals[FP, i], totals[FN, i], np.uint64(seen)
        totals[TP, at], totals[FP, at], totals[FN, at], totals[-1, at] = tp, fp, fn, low + i
        seen += (tp | fp | fn) != 0
    return seen, totals[-1, 0], totals[-1, seen - 1], plan[0, FILLED]


@cache
def add(infinity: Any) -> Callable[[Array, Array, tuple[Any, ...]], bool]:
    """A kernel of (block, plan, arrays) that counts all the rows, or none. It takes what `copying.append` takes.

    The predictions are labels if `infinity` is None. Otherwise they are floats of its format, one for each class.
    """
    signature = typeof(infinity), types.int32[::1], types.int64[:, ::1], python_tuple
    return partial(atomic_kernel(_add, signature), infinity)


@cache
def add_totals() -> Callable[[Array, Array, Array, int], tuple[int, int, int, int]]:
    """A kernel of (block, plan, totals, low) that adds to an array (outcome, class) of the classes from `low`.

    It moves the classes that occur to the front, and writes their labels in the last row. It returns how many
    they are, the first, the last, and the table's rows.
    """
    return atomic_kernel(_add_totals, (types.int32[::1], types.int64[:, ::1], types.int64[:, ::1], types.int64))


def add_listed(block: Array, plan: Array, old_block: Array, old_plan: Array) -> bool:
    """Add the rows of a list to a table whose window holds its own, if they fit."""
    filled, side, lanes = plan.item(FILLED), plan.item(SIDE), plan.item(LANES)
    pairs = _listed(old_block, old_plan) + np.int32(old_plan.item(LOW) - plan.item(LOW))
    if filled + len(pairs) > plan.item(ROOM):
        return False
    if lanes:
        np.add.at(block[3 * side :], pairs[:, 0] * side + pairs[:, 1], np.int32(1))
    plan[0, FILLED] += len(pairs)
    if not lanes:
        _listed(block, plan)[filled:] = pairs
    return True


def table(block: Array, plan: Array) -> Table:
    """The counts, as a new table (true, predicted)."""
    low, side, lanes = plan.item(LOW), plan.item(SIDE), plan.item(LANES)
    window = range(low, low + side)
    if lanes:
        counts = block[3 * side :].reshape(lanes, -1)[:, :-1]
        return counters.extent_of(window, window).table(counts.sum(0, np.int64))
    columns = [column + np.int64(low) for column in _listed(block, plan).T.astype(np.int64, order="C")]
    return counters.count_rows(columns, None, None, None, 0, (window, window))


def _listed(block: Array, plan: Array) -> Array:
    return block[3 * plan.item(SIDE) :].reshape(-1, 2)[: plan.item(FILLED)]
