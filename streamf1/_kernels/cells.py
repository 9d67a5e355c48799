"""The loop that counts rows of several integer columns into a dense table, a block of rows at a time.

Each column adds its share to a row's cell: its offset in the column's window, times a stride. A value
outside the window adds a large penalty instead. A mask and an ignored label are columns too, whose penalty
drops the row. So one vector loop does all the arithmetic and all the checks, and only the counting is scalar.

Columns arrive as bytes, with their types in a plan, so that one compiled loop serves every mix of types.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba import types

from streamf1._kernels.jit import kernel, step
from streamf1._kernels.vector_rows import BLOCK, add_shares, copy_within
from streamf1._kernels.vectors import prefetch, reinterpret, scratch
from streamf1._types import Array

MAX_ARRAYS = 7  # Two keys, four columns and a mask.
BLOCK_BYTES = 8 * BLOCK
MAX_CELLS = 2**24
OUTSIDE, DROPPED = MAX_CELLS, 16 * MAX_CELLS
BYTE = np.dtype(np.uint8)
NO_BYTES = np.zeros(0, BYTE)


@lru_cache(256)
def plan(windows: tuple[range, ...], ignore: int | None, ignore_at: int, *dtypes: np.dtype[Any]) -> Array:
    """One line for each pass over a block: (array, type, low, size, stride, penalty).

    `dtypes` are those of the columns, then that of the mask if there is one.
    """
    passes = []
    for at, window in enumerate(windows):
        stride = math.prod(map(len, windows[at + 1 :]))
        passes.append(line(at, dtypes[at], window.start, len(window), stride, OUTSIDE))
    if len(dtypes) > len(windows):
        passes.append(line(len(windows), dtypes[-1], 1, 1, 0, DROPPED))
    if ignore is not None:
        passes.append(ignoring_line(ignore_at, dtypes[ignore_at], ignore))
    return np.array(passes, np.int64)


def line(at: int, dtype: np.dtype[Any], low: int, size: int, stride: int, penalty: int) -> tuple[int, ...]:
    """The line of a plan for a pass over array `at`, whose window is the `size` values from `low`."""
    code = {"b": 0, "u": dtype.itemsize, "i": -dtype.itemsize}[dtype.kind]
    if dtype.itemsize < 4:  # These are compared in 32 bits. A window this far away is out of their reach as well.
        low = min(max(low, -(2**30)), 2**30)
    return at, code, low, size, stride, penalty


def ignoring_line(at: int, dtype: np.dtype[Any], ignore: int) -> tuple[int, ...]:
    """A pass that drops the rows with one label. Its window wraps round, and holds every other integer."""
    return line(at, dtype, ignore + 1 if ignore < 2**63 - 1 else ~ignore, -1, 0, DROPPED)


@step
def add_column(cells: Array, address: int, start: int, rows: int, passes: Array, at: int) -> None:
    """Make pass `at` over up to BLOCK rows, from row `start` of the column at this address."""
    code, last_block = passes[at, 1], scratch(BLOCK_BYTES, np.uint8)
    width = max(abs(code), 1)
    first = address + start * width
    if rows < BLOCK:  # A vector must not read past the end of the column.
        copy_within(last_block, 0, first, rows * width, 1, False, (0, 255, 0))
        first = np.int64(last_block.ctypes.data)  # type: ignore[assignment]
    add_shares(cells, first, code, passes[at, 2], passes[at, 3], passes[at, 4], passes[at, 5])


@step
def _count_in_bytes(counts: Array, low_bytes: Array, cells: Array, rows: int) -> None:
    end, side = np.int32(len(counts)), np.int32(len(low_bytes) - len(counts))
    stride, scale = np.int32(side + 1), np.float32(1 / (side + 1))
    places = scratch(BLOCK, np.uint32)
    for i in range(BLOCK):  # Floats divide in vectors. The product then checks the quotient.
        label = np.int32(np.float32(np.int32(cells[i])) * scale + np.float32(0.5))
        is_diagonal = (np.int32(label * stride) == np.int32(cells[i])) & (label < side)
        places[i] = np.uint32(end + label) if is_diagonal else cells[i]
    for i in range(rows):
        place = places[i]
        low_bytes[place] = low = np.uint8(low_bytes[place] + 1)
        if low == 0:
            counts[cells[i]] += 256


@kernel
def _count(
    table: Array, lanes: int, low_bytes: Array, passes: Array, arrays: Sequence[Array], weights: Array, length: int
) -> int:
    counts, sums, spare = reinterpret(table, np.int64), reinterpret(table, np.float64), len(table) // lanes - 1
    cells = scratch(BLOCK, np.uint32)
    for start in range(0, length, BLOCK):
        rows = min(BLOCK, length - start)
        for i in range(BLOCK):
            cells[i] = 0
        for i in range(rows if len(weights) else 0):
            cells[i] = DROPPED * (weights[np.uint64(start + i)] == 0)
        for at in range(len(passes)):
            add_column(cells, np.int64(arrays[passes[at, 0]].ctypes.data), start, rows, passes, at)  # type: ignore[arg-type]
        outside = False
        for i in range(BLOCK):
            past = np.uint32(cells[i] - np.uint32(OUTSIDE))
            outside |= (past < np.uint32(DROPPED - OUTSIDE)) & (np.int32(i) < np.int32(rows))  # type: ignore[assignment]
            cells[i] = min(cells[i], np.uint32(spare)) + np.uint32(np.uint32(i & (lanes - 1)) * np.uint32(spare + 1))
        if outside:
            return start
        if len(weights):
            for i in range(rows):
                prefetch(weights, start + 4 * BLOCK + i)
                sums[cells[i]] += weights[np.uint64(start + i)]
        elif len(low_bytes):
            _count_in_bytes(counts, low_bytes, cells, rows)
        else:
            for i in range(rows):
                counts[cells[i]] += 1
    return length


@cache
def _compiled() -> Callable[..., int]:
    """The loop for its one signature. Calling it directly also saves numba's look at each argument's type."""
    data, number = types.uint8[::1], types.int64
    arrays = types.UniTuple(data, MAX_ARRAYS)
    signature = number[::1], number, data, number[:, ::1], arrays, types.float64[::1], number
    return _count.compile(signature)  # type: ignore[attr-defined, no-any-return]


_NO_WEIGHTS = np.zeros(0)
_PADDING = [[NO_BYTES] * (MAX_ARRAYS - given) for given in range(MAX_ARRAYS + 1)]


def count(
    table: Array, lanes: int, low_bytes: Array, passes: Array, arrays: Sequence[Array], weights: Array | None
) -> int:
    """Count rows until a block holds a kept one outside the windows, and return how many were counted.

    `table` is of int64, or of float64 with weights. It holds `lanes` tables end to end, a power of two, and the
    last cell of each takes the dropped rows. Adding to one counter again and again makes each addition wait for
    the last, so neighbouring rows use different lanes. `low_bytes`, unless empty, holds the lowest byte of each
    count and carries into `table`: eight times as many of those fit in the processor's cache. If it is
    longer than `table` by a matrix's width, the diagonal's bytes lie side by side at its end: most rows go there.
    """
    data = (*[array.ravel().view(BYTE) for array in arrays], *_PADDING[len(arrays)])
    weights = _NO_WEIGHTS if weights is None else np.ascontiguousarray(weights, np.float64)
    return _compiled()(table, lanes, low_bytes, passes, data, weights, len(arrays[0]))
