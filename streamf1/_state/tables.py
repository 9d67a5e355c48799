"""Tables of counts, dense and sparse, and the one way to add them up.

A table is the result of a GROUP BY: (true, predicted) for a confusion matrix, (true, a, b) for two
models, (label, bin, truth) for thresholds. Tables never change, so they can be shared freely.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamf1._state.column import Column, code_type, first_of_runs, share_names
from streamf1._types import INT64_MAX, Array


@dataclass(frozen=True, slots=True, eq=False)
class Cells:
    """A sparse table: one positive count a row. After `add_up` the rows are distinct and sorted."""

    columns: tuple[Column, ...]
    counts: Array

    @classmethod
    def of(cls, columns: Iterable[Column], counts: Array | None = None) -> "Cells":
        """A table of these rows, not yet added up. Without `counts`, each row counts for one."""
        stored = tuple(column.stored() for column in columns)
        return cls(stored, np.broadcast_to(np.int64(1), len(stored[0].codes)) if counts is None else counts)

    def cells(self) -> "Cells":
        return self

    def take(self, rows: Array | slice) -> "Cells":
        return Cells.of((column.take(rows) for column in self.columns), self.counts[rows])

    def integers(self, axes: int) -> list[Array]:
        """The columns of a table of integers. An empty table has no columns, so it is told how many."""
        return [column.codes for column in self.columns] or [np.zeros(0, np.int64)] * axes

    def used(self, axis: int) -> Column:
        """The values that occur along an axis."""
        return self.columns[axis]

    def bounds(self, axis: int) -> tuple[int, int]:
        codes, names = self.columns[axis]
        return (int(codes.min()), int(codes.max())) if names is None else (0, len(names) - 1)


@dataclass(frozen=True, slots=True, eq=False)
class Grid:
    """A dense table over integers: `counts[i, j]` belongs to `(lows[0] + i, lows[1] + j)`."""

    lows: tuple[int, ...]
    counts: Array

    def cells(self) -> Cells:
        (keys,) = (self.counts != 0).ravel().nonzero()
        return _unpack(keys, self.counts.reshape(-1)[keys], self.lows, self.counts.shape)

    def used(self, axis: int) -> Column:
        others = tuple(other for other in range(self.counts.ndim) if other != axis % self.counts.ndim)
        return Column(np.flatnonzero(self.counts.sum(others)) + self.lows[axis])

    def bounds(self, axis: int) -> tuple[int, int]:
        return self.lows[axis], self.lows[axis] + self.counts.shape[axis] - 1


Table: TypeAlias = Cells | Grid

EMPTY = Cells((), np.zeros(0, np.int64))
SMALL_GRID = 4096  # So few cells are kept dense, however many of them are zero.


def add_up(tables: Iterable[Table]) -> Table:
    """The sum of tables over the same axes, aligned by label: dense if that is compact, else sparse."""
    if not (parts := [table for table in tables if table.counts.size]):
        return EMPTY
    if isinstance(first := parts[0], Grid) and (grid := _add_small_grids(first, parts[1:])):
        return grid
    del tables, first  # Large parts that nobody else holds are then freed as soon as they have been used.
    parts, names = _share_names(parts)
    bounds = [[part.bounds(axis) for part in parts] for axis in range(len(names))]
    lows = tuple(min(low for low, _ in axis) for axis in bounds)
    shape = tuple(max(high for _, high in axis) - low + 1 for axis, low in zip(bounds, lows, strict=True))
    volume = math.prod(shape)

    if _compact(volume, sum(part.counts.size for part in parts)):
        grid = _add_densely(parts, lows, shape)
        del parts
        if not (filled := int(np.count_nonzero(grid.counts != 0))):
            return EMPTY
        if all(axis is None for axis in names) and _compact(volume, filled):
            return grid
        cells = grid.cells()
    elif volume <= INT64_MAX:
        cells = _add_by_key([part.cells() for part in parts], lows, shape)
    else:
        cells = _add_by_column([part.cells() for part in parts])
    columns = (Column(column.codes, axis) for column, axis in zip(cells.columns, names, strict=True))
    return Cells(tuple(columns), cells.counts)


def project(table: Table, *axes: int) -> Table:
    """The table with only these axes, in this order, summed over the others."""
    if isinstance(table, Grid) and list(axes) == sorted(axes):
        others = tuple(axis for axis in range(len(table.lows)) if axis not in axes)
        return add_up([Grid(tuple(table.lows[axis] for axis in axes), table.counts.sum(others))])
    cells = table.cells()
    return add_up([Cells(tuple(cells.columns[axis] for axis in axes), cells.counts)]) if cells.columns else EMPTY


def exact_sum(counts: Array) -> int:
    """The sum of int64 counts, even if it does not fit in int64."""
    return (int((counts >> 32).sum()) << 32) + int((counts & 0xFFFFFFFF).sum())


def _compact(volume: int, cells: int) -> bool:
    return volume <= max(SMALL_GRID, 8 * cells)


def _add_small_grids(first: Grid, others: list[Table]) -> Grid | None:
    """The sum of small grids that cover the same cells, as a training loop's do; None for any other tables."""
    counts = first.counts
    if counts.size > SMALL_GRID or counts.itemsize < 8:
        return None
    for other in others:
        if not isinstance(other, Grid) or other.lows != first.lows or other.counts.shape != counts.shape:
            return None
        counts = counts + other.counts
    return Grid(first.lows, counts) if counts.item(0) or np.count_nonzero(counts) else None


def _share_names(parts: list[Table]) -> tuple[list[Table], list[Array | None]]:
    first = parts[0]
    if isinstance(first, Grid):
        return parts, [None] * len(first.lows)
    if all(column.names is None for column in first.columns):
        return parts, [None] * len(first.columns)
    axes = [share_names(axis) for axis in zip(*(part.cells().columns for part in parts), strict=True)]
    recoded = zip(zip(*axes, strict=True), parts, strict=True)
    return [Cells(columns, part.counts) for columns, part in recoded], [axis[0].names for axis in axes]


def _add_densely(parts: list[Table], lows: tuple[int, ...], shape: tuple[int, ...]) -> Grid:
    first, dtype = parts[0], _count_type(parts)
    total: Array
    if isinstance(first, Grid) and first.counts.shape == shape:
        parts = parts[1:]
        total = first.counts.astype(dtype, order="C", copy=bool(parts))
    else:
        total = np.zeros(shape, dtype)
    for part in parts:
        if isinstance(part, Grid):
            corner = (own - low for own, low in zip(part.lows, lows, strict=True))
            total[tuple(slice(at, at + n) for at, n in zip(corner, part.counts.shape, strict=True))] += part.counts
        else:
            np.add.at(total.reshape(-1), _pack(part, lows, shape), part.counts.astype(total.dtype, copy=False))
    return Grid(lows, total)


def _add_by_key(parts: list[Cells], lows: tuple[int, ...], shape: tuple[int, ...]) -> Cells:
    keys = np.concatenate([_pack(part, lows, shape) for part in parts])
    if len(parts) == 1 and (each := parts[0].counts).strides == (0,) and each.dtype == np.int64:
        # Rows that all count the same need no order to carry their counts by, and a plain sort is far quicker.
        keys.sort()
        firsts = np.flatnonzero(first_of_runs([keys]))
        return _unpack(keys[firsts], np.diff(firsts, append=len(keys)) * each[0], lows, shape)
    # Several parts are as a rule each in order already, and the stable sort merely merges them.
    order = np.argsort(keys, kind="stable" if len(parts) > 1 else None)
    keys = keys[order]
    counts = _counts(parts)[order]
    del order
    firsts = np.flatnonzero(first_of_runs([keys]))
    keys = keys[firsts]
    counts = np.add.reduceat(counts, firsts)
    del firsts
    return _unpack(keys, counts, lows, shape)


def _add_by_column(parts: list[Cells]) -> Cells:
    """For labels so far apart that a row does not fit in one integer."""
    axes = zip(*(part.columns for part in parts), strict=True)
    columns = [np.concatenate([column.codes for column in axis], dtype=np.int64) for axis in axes]
    order = np.lexsort(columns[::-1])
    columns = [column[order] for column in columns]
    firsts = np.flatnonzero(first_of_runs(columns))
    counts = np.add.reduceat(_counts(parts)[order], firsts)
    return Cells(tuple(Column(column[firsts]) for column in columns), counts)


def _count_type(parts: Sequence[Table]) -> type:
    return np.float64 if any(part.counts.dtype.kind == "f" for part in parts) else np.int64


def _counts(parts: list[Cells]) -> Array:
    return np.concatenate([part.counts for part in parts], dtype=_count_type(parts))


def _pack(cells: Cells, lows: Sequence[int], shape: Sequence[int]) -> Array:
    """Each row's flat position in a grid. A step may wrap round, but the result fits."""
    keys = np.zeros(len(cells.counts), np.int64)
    for column, low, size in zip(cells.columns, lows, shape, strict=True):
        if size > 1:
            keys *= size
            keys += column.codes
            if low:
                keys -= low
    return keys


def _unpack(keys: Array, counts: Array, lows: Sequence[int], shape: Sequence[int]) -> Cells:
    """The cells at these flat positions of a grid. It overwrites `keys`, so as to need no more memory."""
    columns = []
    for axis in reversed(range(len(shape))):
        low, size = lows[axis], shape[axis]
        codes: Array = np.empty(len(keys), code_type(low, low + size - 1))
        if axis:
            np.divmod(keys, size, out=(keys, codes), casting="unsafe")
        else:
            codes[:] = keys
        codes += low  # If the offset wrapped round in int32, this brings it back.
        columns.append(Column(codes))
    return Cells(tuple(reversed(columns)), counts)
