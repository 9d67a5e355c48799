"""One side of a pair, from a .npy file: a value a row, or a matrix with a column for each class or label."""

import os
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from streamf1._files.options import Options, flag
from streamf1._files.readers.records import CHUNK_BYTES, CHUNK_ROWS, blaming
from streamf1._files.roles import (
    PRED,
    SCORE,
    Role,
)
from streamf1._files.sources import Source
from streamf1._text import quote
from streamf1._types import Array


def role_of(source: Source, role: Role, options: Options) -> Role:
    """The role that a file can play: a matrix of floats in place of predicted labels is a score for each class."""
    array = _rows(source, options)
    is_matrix = array.ndim == 2 and array.shape[1] > 0
    if array.ndim == 1 or (is_matrix and options.multi_hot):
        return role
    if is_matrix and role == PRED and array.dtype.kind == "f":
        return SCORE
    raise source.error(
        f"its shape is {array.shape}, of {array.dtype}. Give one value a row or, as the predictions and without "
        f"{flag('threshold')}, a matrix of float scores. For a column for each label, give "
        f"{flag('multi_hot', True)}. Flatten masks, and take the argmax of one-hot rows."
    )


def read(source: Source, options: Options) -> Iterator[pa.Array]:
    """Slices of the file. The rows of a matrix are lists."""
    array = _rows(source, options)
    if array.dtype.kind not in "biufUS":
        raise source.error(f"its type is {quote(str(array.dtype))}. Save numbers or strings.")
    step = min(CHUNK_ROWS, max(1, CHUNK_BYTES // max(array[:1].nbytes, 1)))
    for start in range(0, len(array), step):
        source.share_read = min(1, (start + step) / len(array))
        # Each slice has a mapping of its own, or the pages that were read would all stay resident.
        part = _rows(source, options)[start : start + step]
        with blaming(source, "a .npy file"):
            part = np.array(part, part.dtype.newbyteorder("="), order="C")
            values = pa.array(part.ravel())
        yield values if part.ndim == 1 else pa.FixedSizeListArray.from_arrays(values, part.shape[1])


def open_array(source: Source) -> Array:
    path = os.fsdecode(source.seekable_path())
    with blaming(source, "a .npy file of numbers or strings"):
        try:
            array: Array = np.lib.format.open_memmap(path, "r")
        except (TokenError, SyntaxError, TypeError, OverflowError) as error:
            raise ValueError("its header is not valid") from error
    return array


def _rows(source: Source, options: Options) -> Array:
    array = open_array(source)
    return array[:, 0] if array.shape[1:] == (1,) and not options.multi_hot else array
