"""From the record batches of Parquet, Arrow and frames to chunks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa

from streamf1._files.chunk import LIST_TYPES, Chunk, Task, as_numpy
from streamf1._files.readers.paths import column_at, shape_of_type
from streamf1._files.readers.request import Choice, Request
from streamf1._files.sources import FileError, Frame, Source
from streamf1._text import printable, shorten

CHUNK_ROWS = 2**17
CHUNK_BYTES = 2**22
_PART_BYTES = 2**10  # Even an empty array takes memory.


@contextmanager
def blaming(source: Source, kind: str) -> Iterator[None]:
    """Put the file's name on a library's complaint about its bytes."""
    try:
        yield
    except (FileError, FileNotFoundError, PermissionError, IsADirectoryError, ConnectionError):
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError) as error:
        detail = shorten(printable(error), 160)
        raise source.error(f"it is cut short, damaged or not {kind} ({detail}). Write it again.") from error


def choose_fields(request: Request, schema: pa.Schema) -> Choice:
    return request.choose(schema.names, shape_of_type(pa.struct(schema)))


def needed_fields(choice: Choice, schema: pa.Schema) -> list[int]:
    """The positions of the columns to read."""
    needed = {steps[0] for steps in choice.steps.values()}
    return [at for at, name in enumerate(schema.names) if name in needed]


def record_tasks(choice: Choice, records: Iterable[pa.RecordBatch], start: int = 0) -> Iterator[Task]:
    """Tasks of about one size, however large or small the batches that the file's writer chose."""
    parts, size = [], 0
    for whole in records:
        row_bytes = 1 + sum(map(_size, whole.columns)) // max(len(whole), 1)
        step = 1 + CHUNK_BYTES // row_bytes
        for offset in range(0, len(whole), step):
            parts.append(whole.slice(offset, step))
            size += row_bytes * len(parts[-1]) + _PART_BYTES
            if size >= CHUNK_BYTES:
                yield partial(join_records, choice, parts, start)
                parts, start, size = [], start + sum(map(len, parts)), 0
    if parts:
        yield partial(join_records, choice, parts, start)


def _size(array: pa.Array) -> int:
    """The bytes of a column. String views may point into the text of a far larger one, which does not count."""
    if pa.types.is_dictionary(array.type):
        return int(array.indices.nbytes)
    return 16 * len(array) if pa.types.is_string_view(array.type) else int(widened(array).nbytes)


def join_records(choice: Choice, records: Iterable[pa.RecordBatch], start: int) -> Chunk:
    """One chunk of the records, which begin at row `start` of their file."""
    arrays = {}
    with blaming(choice.source, "readable"):
        parts = list(records)
        for role, steps in choice.steps.items():
            pieces = [part[steps[0]] for part in parts]
            if not isinstance(choice.source, Frame):
                pieces = list(map(_checked, pieces))
            if role.holds_labels and pa.types.is_string_view(pieces[0].type):  # This is faster than widening them.
                pieces = [piece.dictionary_encode() for piece in pieces]
            pieces = [column_at(widened(piece), steps[1:]) for piece in pieces]
            arrays[role] = pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)
    return choice.chunk(arrays, lambda row, _: choice.source.row(start + row))


def _checked(array: pa.Array) -> pa.Array:
    """Arrow follows a damaged offset or code wherever it points, so each is checked first."""
    if pa.types.is_dictionary(array.type) and array.type.index_type == pa.int32() and not array.null_count:
        array.validate()  # The full check of codes takes several times as long as numpy's maximum.
        array.dictionary.validate(full=True)
        if as_numpy(array.indices).view(np.uint32).max() >= len(array.dictionary):
            raise ValueError("a code is outside its dictionary")
    else:
        array.validate(full=True)
    return array


def widened(array: pa.Array) -> pa.Array:
    """The array in a type that every later step takes."""
    return array if (kind := _wide_type(array.type)) == array.type else array.cast(kind)


def _wide_type(kind: pa.DataType) -> pa.DataType:
    """Narrow codes may not number the labels of all parts, and Arrow can do little with Polars' string views."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _wide_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_wide_type(field.type)) for field in kind)
    if isinstance(kind, LIST_TYPES) and (items := _wide_type(kind.value_type)) != kind.value_type:
        return pa.large_list(items)
    return pa.large_string() if pa.types.is_string_view(kind) else kind
