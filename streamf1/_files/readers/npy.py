"""One side of a pair, from a .npy file: labels, scores, or a matrix of scores with a column a class."""

import os
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from streamf1._files.batch import BATCH_BYTES, BATCH_ROWS, blaming
from streamf1._files.sources import Source
from streamf1._text import quote
from streamf1._types import Array


def read(source: Source, role: str) -> Iterator[pa.Array]:
    array = _open(source)
    is_matrix = array.ndim == 2 and role == "pred" and array.dtype.kind == "f" and array.shape[1] > 0
    if array.ndim != 1 and not is_matrix:
        raise source.error(
            f"its shape is {array.shape}, of {array.dtype}. Give one value a row or, as --pred-file without "
            "--threshold, a matrix of float scores. Flatten masks, and take the argmax of one-hot rows."
        )
    if array.dtype.kind not in "biufUS":
        raise source.error(f"its type is {quote(str(array.dtype))}. Save numbers or strings.")
    step = min(BATCH_ROWS, max(1, BATCH_BYTES // max(array[:1].nbytes, 1)))
    for start in range(0, len(array), step):
        source.share_read = start / len(array)
        # Each slice has a mapping of its own, or the pages that were read would all stay resident.
        part = _open(source)[start : start + step]
        with blaming(source, "a .npy file"):
            part = np.array(part, part.dtype.newbyteorder("="), order="C")
            values = _argmax(part) if is_matrix else pa.array(part)
        yield values


def _open(source: Source) -> Array:
    path = os.fsdecode(source.seekable_path())
    with blaming(source, "a .npy file of numbers or strings"):
        try:
            array: Array = np.lib.format.open_memmap(path, "r")
        except (TokenError, SyntaxError, TypeError, OverflowError) as error:
            raise ValueError("its header is not valid") from error
    return array[:, 0] if array.shape[1:] == (1,) else array


def _argmax(scores: Array) -> pa.Array:
    """The best column of each row, or null where it has a NaN, which numpy ranks above all numbers."""
    best = scores.argmax(axis=1)
    return pa.array(best, mask=np.isnan(scores[np.arange(len(best)), best]))
