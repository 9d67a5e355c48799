"""One side of a pair, from a .npy file: a value a row, or a matrix with a column for each class or label."""

import os
from collections.abc import Iterator, Mapping
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from streamf1._files.chunk import Chunk
from streamf1._files.options import Options
from streamf1._files.readers.records import CHUNK_BYTES, CHUNK_ROWS, blaming
from streamf1._files.roles import PRED, SCORE, Role
from streamf1._files.sources import Source
from streamf1._text import quote
from streamf1._types import Array
from streamf1._wording import flag


def chunks(source: Source, role: Role, titles: Mapping[Role, str], options: Options) -> Iterator[Chunk]:
    """Slices of the file. The rows of a matrix are lists."""
    array = _rows(source, options)
    is_matrix = array.ndim == 2 and array.shape[1] > 0
    if is_matrix and role == PRED and array.dtype.kind == "f" and not options.multi_hot:
        role = SCORE  # There is a score for each class.
    elif array.ndim != 1 and not (is_matrix and options.multi_hot):
        raise source.error(
            f"its shape is {array.shape}, of {array.dtype}. Give one value a row or, as the predictions and without "
            f"{flag('threshold')}, a matrix of float scores. For a column for each label, give "
            f"{flag('multi_hot', True)}. Flatten masks, and take the argmax of one-hot rows."
        )
    if array.dtype.kind not in "biufUS":
        raise source.error(f"its type is {quote(str(array.dtype))}. Save numbers or strings.")
    step = min(CHUNK_ROWS, max(1, CHUNK_BYTES // max(array[:1].nbytes, 1)))

    def chunk(start: int) -> Chunk:
        source.share_read = min(1, (start + step) / len(array))
        # Each slice has a mapping of its own, or the pages that were read would all stay resident.
        part = _rows(source, options)[start : start + step]
        with blaming(source, "a .npy file"):
            values = pa.array(np.array(part, part.dtype.newbyteorder("="), order="C").ravel())
        rows = pa.FixedSizeListArray.from_arrays(values, part.shape[1]) if is_matrix else values
        return Chunk({role: rows}, titles, lambda row, _: source.row(start + row))

    return map(chunk, range(0, len(array), step))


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
