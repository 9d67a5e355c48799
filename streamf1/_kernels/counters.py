"""Counts rows of integer columns into a table: densely while their values lie close together, else by sorting."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from streamf1._kernels import cells, pairs
from streamf1._kernels.threads import Pieces, cut_to, in_pieces
from streamf1._state.column import Column
from streamf1._state.tables import EMPTY, SMALL_GRID, Cells, Grid, Table, add_up
from streamf1._state.tally import Sum
from streamf1._types import INT64_MAX, INT64_MIN, Array

CHUNK = 2**18  # Rows of int64 that are counted, or sorted, at a time. Narrower rows take as many bytes.
CONVERTED = 2**15  # The same where weights must first be converted to float64, which copies them.
SAMPLE = 2**13  # Rows that a window is fitted to.
SHORT = 2**15  # Below this many rows, a small table is filled in one call.
LONG = 2**17  # From this many rows, it pays to choose a special loop.
LARGE_TABLE = 2**16  # From this many cells, a table of int64 no longer fits the processor's cache.
LANES = 4

Hints: TypeAlias = Sequence[range | None]
Windows: TypeAlias = tuple[range, ...]


class Rows(NamedTuple):
    """Some rows. One is dropped if `keep` is false, its weight is 0, or column `ignore_at` equals `ignore`."""

    columns: Sequence[Array]
    keep: Array | None
    weights: Array | None
    ignore: int | None = None
    ignore_at: int = 0

    def cut(self, start: int, stop: int) -> "Rows":
        return self._map(lambda array: array[start:stop])

    def repeated(self, times: int) -> "Rows":
        return self if times == 1 else self._map(lambda array: np.repeat(array, times))

    def kept_rows(self) -> Array | None:
        """Which rows are kept, or None if nothing can drop one."""
        kept = self.keep
        if self.weights is not None:
            kept = _both(kept, self.weights != 0)
        if self.ignore is not None:
            kept = _both(kept, self.columns[self.ignore_at].astype(np.int64, copy=False) != self.ignore)
        return kept

    def kept(self) -> "Rows":
        """Only the rows that are kept."""
        kept = self.kept_rows()
        if kept is None or np.count_nonzero(kept) == len(kept):
            return self
        rows = np.flatnonzero(kept)
        return self._map(lambda array: array[rows])

    def _map(self, change: Callable[[Array], Array]) -> "Rows":
        keep = None if self.keep is None else change(self.keep)
        weights = None if self.weights is None else change(self.weights)
        return Rows([change(column) for column in self.columns], keep, weights, self.ignore, self.ignore_at)


def _both(kept: Array | None, also: Array) -> Array:
    return also if kept is None else kept & also


def count_rows(
    columns: Sequence[Array],
    keep: Array | None,
    weights: Array | None,
    ignore: int | None,
    ignore_at: int,
    spans: Hints,
) -> Table:
    """The added-up table of one to six flat integer columns of equal length.

    `spans` says what range each column is expected to lie in, or None. Values outside it are counted too.
    """
    size = len(columns[0])
    # A short batch's time is all overhead, so it takes the hints at their word.
    extent = extent_of(*spans) if size < SHORT and None not in spans else None
    if extent and 0 < extent.volume <= SMALL_GRID:
        arrays = columns if keep is None else [*columns, keep]
        counts = np.zeros(extent.volume + 1, np.int64 if weights is None else np.float64)
        if cells.count(counts, 1, cells.NO_BYTES, extent.passes(arrays, ignore, ignore_at), arrays, weights) == size:
            return extent.table(counts[:-1])
    chunk = Rows(columns, keep, weights, ignore, ignore_at)
    if extent and size < SAMPLE and extent.volume > _most_cells(size):
        return _by_sorting(chunk.kept())

    if weights is None:
        step = CHUNK * 8 // max(column.itemsize for column in columns)
    else:
        step = CHUNK if weights.dtype == np.float64 else CONVERTED

    def work(pieces: Pieces) -> Table:
        counter = Counter(size, spans, weights is not None)
        for start, stop in cut_to(pieces, step):
            counter.add(chunk.cut(start, stop))
        return counter.table()

    return sum_of(in_pieces(work, size, sum(column.nbytes for column in columns), rounds=weights is not None))


def sum_of(tables: Sequence[Table]) -> Table:
    """The sum of added-up tables that nothing else holds yet, so that dense ones of one extent add in place."""
    first, *others = tables
    if not isinstance(first, Grid):
        return add_up(tables) if others else first
    if not all(isinstance(t, Grid) and (t.lows, t.counts.shape) == (first.lows, first.counts.shape) for t in others):
        return add_up(tables)
    for table in others:
        np.add(first.counts, table.counts, first.counts)
    return first


class Counter:
    """Counts chunks of a batch of `size` rows in a dense table, which covers a window of values in each column.

    A row outside the windows starts a wider table. If that would be too large, its chunk is sorted instead.
    """

    def __init__(self, size: int, hints: Hints, weighted: bool) -> None:
        self._size, self._hints, self._weighted = size, hints, weighted
        self._earlier: Sum | None = None
        self._dense: _Dense | None = None
        if None not in hints:
            self._open(tuple(hints))  # type: ignore[arg-type]

    def add(self, chunk: Rows) -> None:
        size = len(chunk.columns[0])
        while (done := self._dense.fill(chunk) if self._dense else 0) < size:
            chunk, size = chunk.cut(done, size), size - done
            sample = chunk.cut(0, SAMPLE).kept().columns
            if not len(sample[0]):
                chunk, size = chunk.cut(SAMPLE, size), max(size - SAMPLE, 0)
            elif not self._widen([bounds_of(column) for column in sample]):
                self._set_aside(_by_sorting(chunk.kept()))
                return

    def table(self) -> Table:
        table = self._dense.table() if self._dense else EMPTY
        if self._earlier is None:
            return table
        self._earlier.add(table)
        return self._earlier.table()

    def _widen(self, bounds: list[tuple[int, int]]) -> bool:
        if self._dense:
            return self._open(tuple(map(window_round, bounds, self._dense.extent.windows)))
        unhinted = [None] * len(bounds)
        return any(self._open(tuple(map(window_round, bounds, hints))) for hints in (self._hints, unhinted))

    def _open(self, windows: Windows) -> bool:
        """Start a table over these windows, if the batch has enough rows to be worth its memory."""
        extent = extent_of(*windows)
        if not 0 < extent.volume <= _most_cells(self._size):
            return False
        if self._dense:
            self._set_aside(self._dense.table())
        self._dense = _Dense(extent, self._size, self._weighted)
        return True

    def _set_aside(self, table: Table) -> None:
        self._earlier = self._earlier or Sum()
        self._earlier.add(table)


def _most_cells(rows: int) -> int:
    """The largest dense table that so many rows are worth."""
    return min(4 * rows + 4 * SMALL_GRID, cells.MAX_CELLS // 2)


def bounds_of(column: Array) -> tuple[int, int]:
    """The lowest and highest value. On short arrays `argmin` is several times quicker than `min`."""
    return int(column.item(column.argmin())), int(column.item(column.argmax()))


def window_round(bounds: tuple[int, int], old: range | None) -> range:
    """A window that holds the old one and these bounds, with room to spare so that it seldom has to grow."""
    low, high = bounds
    if old is None:
        if low >= 0 and high <= 1:
            return range(int(high > 0) + 1)
        room = (high - low) // 32
        start, stop = low - room, high + 1 + room
    else:
        room = (old.stop - old.start) // 2
        start = old.start if low >= old.start else min(low, old.start - room)
        stop = old.stop if high < old.stop else max(high + 1, old.stop + room)
    floor = 0 if low >= 0 and (old is None or old.start >= 0) else INT64_MIN
    return range(max(start, floor), min(stop, INT64_MAX + 1))


class Extent(NamedTuple):
    """Where a dense table lies: a window of values for each column."""

    windows: Windows
    lows: tuple[int, ...]
    shape: tuple[int, ...]
    volume: int

    def table(self, counts: Array) -> Table:
        """The table of these flat counts."""
        grid = Grid(self.lows, counts.reshape(self.shape))
        if self.volume <= SMALL_GRID:
            return grid if counts.item(0) or np.count_nonzero(counts) else EMPTY
        if 8 * np.count_nonzero(counts[: self.volume // 4]) >= self.volume:  # The rest need not be looked at.
            return grid
        filled = np.count_nonzero(counts)
        return grid if 8 * filled >= self.volume else grid.cells() if filled else EMPTY

    def passes(self, arrays: Sequence[Array], ignore: int | None, ignore_at: int) -> Array:
        return cells.plan(self.windows, ignore, ignore_at, *[array.dtype for array in arrays])


@lru_cache(256)
def extent_of(*windows: range) -> Extent:
    shape = tuple(window.stop - window.start for window in windows)
    return Extent(windows, tuple(window.start for window in windows), shape, math.prod(shape))


class _Dense:
    """A dense table that is being filled, and the choice of the loop that fills it."""

    def __init__(self, extent: Extent, size: int, weighted: bool) -> None:
        self.extent, volume = extent, extent.volume
        self._lanes = LANES if size >= SAMPLE and volume <= min(size // 16, LARGE_TABLE // LANES) else 1
        self._table = np.zeros(self._lanes * (volume + 1), np.float64 if weighted else np.int64)
        self._low_bytes = cells.NO_BYTES
        if volume > LARGE_TABLE and not weighted:
            diagonal = extent.shape[1] if len(extent.shape) == 2 and extent.lows[0] == extent.lows[1] else 0
            self._low_bytes = np.zeros(volume + 1 + diagonal, np.uint8)

    def fill(self, chunk: Rows) -> int:
        """Count rows, stopping at or a little before one outside the windows, and return how many that was."""
        (columns, keep, weights, ignore, ignore_at), extent = chunk, self.extent
        if len(columns[0]) >= LONG and len(columns) == 2 and weights is None and ignore_at == 0:
            true, pred = columns
            if extent.windows == (range(2), range(2)):
                return pairs.count_binary(self._table, ignore, true, pred, keep)
            if pairs.in_long_runs(true, pred, keep):
                return pairs.count_runs(self._table, extent.lows, extent.shape, ignore, true, pred, keep)
        arrays = columns if keep is None else [*columns, keep]
        passes = extent.passes(arrays, ignore, ignore_at)
        return cells.count(self._table, self._lanes, self._low_bytes, passes, arrays, weights)

    def table(self) -> Table:
        """The counts. Nothing may be counted after this."""
        counts = self._table if self._lanes == 1 else self._table.reshape(self._lanes, -1).sum(0)
        if len(self._low_bytes):
            diagonal = self._low_bytes[len(counts) :]
            counts += self._low_bytes[: len(counts)]
            places = counts[:: len(diagonal) + 1][: len(diagonal)]
            places += diagonal[: len(places)]
        return self.extent.table(counts[:-1])


def _by_sorting(chunk: Rows) -> Table:
    """The table of rows that are all kept, and lie too far apart for a dense one."""
    parts = []
    # Among many classes most rows are hits, which need only one axis and no sorting.
    if len(chunk.columns) == 2 and len(chunk.columns[0]) >= SAMPLE:
        is_hit = chunk.columns[0] == chunk.columns[1]
        hits = count_rows(chunk.columns[:1], is_hit, chunk.weights, None, 0, [None]).cells()
        parts.append(Cells(hits.columns * 2, hits.counts))
        chunk = Rows(chunk.columns, ~is_hit, chunk.weights).kept()
    columns = [Column(column.astype(np.int64, copy=False)) for column in chunk.columns]
    rest = add_up([Cells.of(columns, None if chunk.weights is None else chunk.weights.astype(np.float64))])
    return sum_of([*parts, rest])
