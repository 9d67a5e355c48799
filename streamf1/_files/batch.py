"""What a reader hands on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from streamf1._files.columns import titles
from streamf1._files.sources import FileError, Source
from streamf1._text import printable, shorten
from streamf1._types import Array

BATCH_ROWS = 2**17
BATCH_BYTES = 2**22
_PART_BYTES = 2**10  # Even an empty array takes memory.


@dataclass(frozen=True)
class Chunk:
    """Some rows, as the file has them. Columns go by role: true, pred or score, weight, group."""

    columns: Mapping[str, pa.Array]
    titles: Mapping[str, str]  # What a message calls each column.
    place: Callable[[int, str], str]  # The file and line of a row and role. It may be slow.
    repeats: Array | None = None  # How many rows each stands for, if more than one.

    def first_value(self, role: str) -> int | None:
        """The first row that is not null."""
        array = self.columns[role]
        if array.null_count == len(array):
            return None
        return int(as_numpy(array.is_valid().cast(pa.uint8())).argmax()) if array.null_count else 0

    def error(self, row: int, role: str, cause: str) -> FileError:
        return FileError(f"{self.place(row, role)}: {self.titles[role]} {cause}")


# A reader does only what must be done in order, and leaves the rest as tasks for any thread.
Task: TypeAlias = Callable[[], Chunk]


def record_tasks(
    source: Source, records: Iterable[pa.RecordBatch], names: Mapping[str, str], start: int = 0
) -> Iterator[Task]:
    """Tasks of about one size, however large or small the batches that the file's writer chose."""

    parts, size = [], 0
    for whole in records:
        row_bytes = 1 + whole.get_total_buffer_size() // max(len(whole), 1)
        step = 1 + BATCH_BYTES // row_bytes
        for offset in range(0, len(whole), step):
            parts.append(whole.slice(offset, step))
            size += row_bytes * len(parts[-1]) + _PART_BYTES
            if size >= BATCH_BYTES:
                yield partial(join_records, source, parts, names, start)
                parts, start, size = [], start + sum(map(len, parts)), 0
    if parts:
        yield partial(join_records, source, parts, names, start)


def join_records(source: Source, records: Iterable[pa.RecordBatch], names: Mapping[str, str], start: int) -> Chunk:
    """One batch of the records, which begin at row `start` of their file."""
    with blaming(source, "readable"):
        parts = list(records)
        arrays = {role: _join([part[name] for part in parts]) for role, name in names.items()}
    return Chunk(arrays, titles(names), lambda row, _: source.row(start + row))


def _join(arrays: list[pa.Array]) -> pa.Array:
    arrays = list(map(_checked, arrays))
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def _checked(array: pa.Array) -> pa.Array:
    """Arrow follows a damaged offset or code wherever it points, so each is checked first."""
    kind = array.type
    is_coded = pa.types.is_dictionary(kind)
    if is_coded and kind.index_type == pa.int32() and not array.null_count:
        array.validate()  # The full check of codes takes several times as long as numpy's maximum.
        array.dictionary.validate(full=True)
        if as_numpy(array.indices).view(np.uint32).max() >= len(array.dictionary):
            raise ValueError("a code is outside its dictionary")
    else:
        array.validate(full=True)
    if not is_coded:
        return array
    # Narrow codes may not number the labels of all parts, and Arrow can do little with Polars' string views.
    values = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
    return array if kind == (wide := pa.dictionary(pa.int32(), values)) else array.cast(wide)


def as_numpy(array: pa.Array) -> Array:
    """A view of numbers without nulls. `to_numpy` would import pandas, which takes longer than most files."""
    return np.from_dlpack(array)


@contextmanager
def blaming(source: Source, kind: str) -> Iterator[None]:
    """Put the file's name on a library's complaint about its bytes."""
    try:
        yield
    except (FileError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError) as error:
        detail = shorten(printable(error), 160)
        raise source.error(f"it is cut short, damaged or not {kind} ({detail}). Write it again.") from error
