"""The kernel that checks a short batch and copies it into a buffer, in one call."""

from typing import Any

import numpy as np
from numba import literal_unroll

from streamf1._kernels.jit import atomic_kernel, step
from streamf1._types import Array


@step
def _copy(array: Array, block: Array, slot: Array, filled: int) -> bool:
    """Copy one array after the rows that are `filled`, and say whether all its values were within bounds."""
    start, width, narrow, size = slot[0], slot[1], slot[2], array.size
    low, high, also = array.dtype.type(slot[3]), array.dtype.type(slot[4]), array.dtype.type(slot[5])
    values, valid = array.flat, True
    if narrow:
        small = block[start + filled * width :][:size].view(np.int8)
        for i in range(size):
            value = values[np.uint64(i)]
            within = ((value >= low) & (value <= high)) | (value == also)
            small[i] = whole = np.int8(value if within else low)
            valid &= within & (array.dtype.type(whole) == value)
    else:
        same = block[start + filled * width * array.itemsize :][: size * array.itemsize].view(array.dtype)
        for i in range(size):
            same[i] = value = values[np.uint64(i)]
            valid &= ((value >= low) & (value <= high)) | (value == also)
    return valid


@atomic_kernel
def append(block: Array, plan: Array, *arrays: Any) -> bool:
    """Add the arrays' rows to `block` if they fit and are all valid. Otherwise its rows stay as they were.

    Row 0 of `plan` holds the rows filled, the room for rows, and the most rows in one batch. Then comes a
    slot for each array: its start in `block`, items a row, whether they are kept as int8, and its bounds.
    """
    filled, rows, at = plan[0, 0], len(arrays[0]), 1
    valid = rows <= plan[0, 2] and filled + rows <= plan[0, 1]
    for array in literal_unroll(arrays):
        valid = valid and len(array) == rows and array.size == rows * plan[at, 1]
        valid = valid and _copy(array, block, plan[at], filled)
        at += 1
    if valid:
        plan[0, 0] = filled + rows
    return bool(valid)
