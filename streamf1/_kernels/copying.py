"""The kernel that checks a short batch and copies it into a buffer, in one call.

It takes the batch as a Python tuple and reads each array's type and shape itself, as a C extension does. So it
compiles once for every mix of types, and no time goes on checking them in Python.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from streamf1._kernels.jit import atomic_kernel
from streamf1._kernels.objects import array_fields, length_at, python_tuple, tuple_size
from streamf1._kernels.vector_rows import copy_within
from streamf1._types import Array

# The first line of a plan.
FILLED, ROOM, MOST_ROWS, ARRAY_TYPE = range(4)
# Each further line, one for each array. START is its place in the block, and WIDTH its items a row.
DTYPE, AXES, WIDTH, START, KEPT_SIZE, CODE, LOW, HIGH, ALSO = range(9)


def first_line(room: int, most_rows: int) -> list[int]:
    """The start of a plan for so many rows, which takes batches of up to `most_rows`."""
    return [0, room, most_rows, id(np.ndarray), 0, 0, 0, 0, 0]


def array_line(
    dtype: np.dtype[Any], row_shape: tuple[int, ...], start: int, kept_as: np.dtype[Any], bounds: tuple[int, int, int]
) -> list[int]:
    """The line of a plan for one array, which is kept as it is or as int8. The caller keeps `dtype` alive."""
    code = -dtype.itemsize if dtype.kind == "f" else dtype.itemsize
    return [id(dtype), 1 + len(row_shape), row_shape[0] if row_shape else 1, start, kept_as.itemsize, code, *bounds]


def _append(block: Array, plan: Array, arrays: Any) -> bool:
    filled, rows = plan[0, FILLED], -1
    if tuple_size(arrays) != len(plan) - 1:
        return False
    for at in range(1, len(plan)):
        data, axes, shape = array_fields(arrays, at - 1, plan[0, ARRAY_TYPE], plan[at, DTYPE])
        if axes != plan[at, AXES] or (axes == 2 and length_at(shape, 1) != plan[at, WIDTH]):
            return False
        if at == 1:
            rows = length_at(shape, 0)
        if length_at(shape, 0) != rows or rows > min(plan[0, MOST_ROWS], plan[0, ROOM] - filled):
            return False
        start, size = plan[at, START] + filled * plan[at, WIDTH] * plan[at, KEPT_SIZE], rows * plan[at, WIDTH]
        narrow, bounds = plan[at, KEPT_SIZE] == 1, (plan[at, LOW], plan[at, HIGH], plan[at, ALSO])
        if not copy_within(block, start, data, size, plan[at, CODE], narrow, bounds):
            return False
    plan[0, FILLED] = filled + rows
    return True


@cache
def append() -> Callable[[Array, Array, tuple[Any, ...]], bool]:
    """A kernel of (block, plan, arrays), which adds the arrays' rows to `block` if they fit and are all valid.

    Otherwise the rows that are filled stay as they were. It takes only contiguous arrays, of no subclass,
    whose dtypes are the very objects in the plan.
    """
    return atomic_kernel(_append, (types.uint8[::1], types.int64[:, ::1], python_tuple))
