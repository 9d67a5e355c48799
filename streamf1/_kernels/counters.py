"""The arrays that the pair kernels count into, and the one place that chooses among those kernels."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from streamf1._kernels import pairs
from streamf1._kernels.threads import Spans, in_pieces
from streamf1._state.column import Column
from streamf1._state.tables import EMPTY, Cells, Grid, Table, add_up
from streamf1._state.tally import Sum
from streamf1._types import Array

SHORT = pairs.SHORT
CHUNK = 2**18
SMALL_SIDE = 256  # A square this small is always worth its memory.
MAX_SIDE = 2048

# Counts a short batch wholly and returns True, or changes nothing. One takes `keep` too.
Add: TypeAlias = Callable[..., bool]


class Rows(NamedTuple):
    true: Array
    pred: Array
    keep: Array | None
    weights: Array | None

    def cut(self, start: int, stop: int) -> "Rows":
        return Rows(*(None if array is None else array[start:stop] for array in self))  # type: ignore[arg-type]


class Square:
    """A dense matrix over a window of labels."""

    def __init__(self, window: range, ignore: int | None, dtype: type = np.int64) -> None:
        self.window, self._ignore, side = window, ignore, len(window)
        self._table: Array = np.zeros(side * side + (side + 1) * pairs.LANES, dtype)
        self.add_kept: Add = partial(pairs.add_to_square, self._table, side, window.start, ignore)
        plainly = partial(pairs.add_plainly, self._table, side, window.start)
        self.add: Add = plainly if ignore is None else _keeping_all(self.add_kept)

    def fill(self, rows: Rows) -> int:
        """Count rows until one is outside the window, and say how many that was."""
        where = self._table, len(self.window), self.window.start, self._ignore
        if rows.weights is None and self.window == range(2):
            return pairs.count_binary(self._table, self._ignore, *rows[:3])
        if rows.weights is None and _in_long_runs(rows):
            return pairs.count_runs(*where, *rows[:3])
        return pairs.count_blocks(*where, *rows)

    def serves(self, window: range, rows: int) -> bool:
        return window == self.window

    def rows(self) -> int:
        return int(self._table[: -pairs.LANES].sum())

    def tables(self) -> list[Table]:
        side = len(self.window)
        counts = self._table[: side * side].copy()
        counts[:: side + 1] += self._table[side * side : -pairs.LANES].reshape(side, -1).sum(1, counts.dtype)
        return [Grid((self.window.start,) * 2, counts.reshape(side, side))]


class MissList:
    """Hits counted by class over a window of labels, and all other rows listed one by one."""

    def __init__(self, window: range, ignore: int | None, room: int, weighted: bool = False) -> None:
        self.window, self._ignore = window, ignore
        self._hits: Array = np.zeros(len(window) + 1, np.float64 if weighted else np.int64)
        self._pairs = np.empty((2, room), np.int64)
        self._weights = np.empty(room if weighted else 0, self._hits.dtype)
        self._filled = np.zeros(2, np.int64)
        self.add_kept: Add = partial(pairs.add_to_list, self._hits, self._pairs, self._filled, window.start, ignore)
        self.add = _keeping_all(self.add_kept)

    def fill(self, rows: Rows) -> int:
        """Count as many rows as there is room for, and say how many that was."""
        where = self._hits, self._pairs, self._weights, self._filled, self.window.start, self._ignore
        return pairs.list_misses(*where, *rows)

    def serves(self, window: range, rows: int) -> bool:
        return window == self.window and bool(self._filled[0] + rows <= self._pairs.shape[1])

    def rows(self) -> int:
        return int(self._filled[1])

    def tables(self) -> list[Table]:
        hit, length = np.flatnonzero(self._hits[:-1] != 0), self._filled[0]
        weights = self._weights[:length].copy() if len(self._weights) else None
        return [
            Cells.of([Column(hit + self.window.start)] * 2, self._hits[hit]),
            Cells.of(map(Column, self._pairs[:, :length].copy()), weights),
        ]


def _keeping_all(add_kept: Add) -> Add:
    return lambda true, pred: add_kept(true, pred, None)


def running_counter(window: range, ignore: int | None) -> Square | MissList:
    """A counter that short batches are added to in place, by one call of its `add`."""
    if len(window) <= SMALL_SIDE:
        return Square(window, ignore)
    return MissList(window, ignore, 1 << max(len(window), SHORT).bit_length())


def window_for(rows: Rows, ignore: int | None, old: range) -> range:
    """A window round zero, the old one and these rows. Its ends are powers of two, so it seldom grows."""
    low, high = pairs.span(ignore, *rows)
    low, high = min(low, old.start), max(high, old.stop - 1, 1)
    return range(-(1 << (-low - 1).bit_length()) if low < 0 else 0, 1 << high.bit_length())


def count_pairs(rows: Rows, ignore: int | None) -> Table:
    """The table (true, predicted) of a batch of any size and any integers."""
    nbytes, weighted = rows.true.nbytes + rows.pred.nbytes, rows.weights is not None
    shares = in_pieces(partial(_count, rows, ignore), len(rows.true), nbytes, rounds=weighted)
    tables = [table for share in shares for table in share if table is not EMPTY]
    return tables[0] if len(tables) == 1 else add_up(tables)


def _count(rows: Rows, ignore: int | None, spans: Spans) -> list[Table]:
    """Count in a window that fits the next rows, and start another whenever the counter cannot go on."""
    earlier, window = Sum(), range(2)
    counter: Square | MissList | None = None
    for start, stop in spans:
        start += counter.fill(rows.cut(start, stop)) if counter else 0
        while start < stop:
            for table in counter.tables() if counter else []:
                earlier.add(table)
            counter = _counter_for(rows, window_for(rows.cut(start, start + 2**14), ignore, window), ignore)
            window = counter.window if isinstance(counter, Square) else window
            start += counter.fill(rows.cut(start, stop))
    return [earlier.table(), *(counter.tables() if counter else [])]


def _counter_for(rows: Rows, window: range, ignore: int | None) -> Square | MissList:
    side, size, weighted = window.stop - window.start, len(rows.true), rows.weights is not None
    if side <= SMALL_SIDE // 4 or (side <= MAX_SIDE and side * side <= 4 * size):
        # Narrow counts keep more of a large table in the processor's cache.
        return Square(window, ignore, np.float64 if weighted else np.int32 if size < 2**31 else np.int64)
    room = min(size, CHUNK)
    return MissList(window if side <= 4 * room else range(0), ignore, room, weighted)


def _in_long_runs(rows: Rows) -> bool:
    """Whether under one row in twelve differs from the next, judging by a sample."""
    if len(rows.true) < SHORT:
        return False
    stride = (len(rows.true) // 509) | 1
    sample = [array[:-1:stride] != array[1::stride] for array in rows[:3] if array is not None]
    return bool(12 * np.count_nonzero(np.any(sample, 0)) < len(sample[0]))
