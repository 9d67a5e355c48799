"""What the readers hand on: chunks of rows, with a column for each role."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamf1._files.roles import Role
from streamf1._files.sources import FileError
from streamf1._text import quote
from streamf1._types import Array

LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@dataclass(frozen=True)
class Chunk:
    """Some rows, with their values as the file has them."""

    columns: Mapping[Role, pa.Array]
    titles: Mapping[Role, str]  # What a message calls each column.
    place: Callable[[int, Role], str]  # The file and line of a row and role. It may be slow.
    repeats: Array | None = None  # How many rows of the file each row stands for, if not one.

    @property
    def length(self) -> int:
        return len(next(iter(self.columns.values())))

    def first_value(self, role: Role) -> int | None:
        """The first row that is not null."""
        array = self.columns[role]
        if array.null_count == len(array):
            return None
        return int(as_mask(array.is_valid()).argmax()) if array.null_count else 0

    def refuse_nested(self, role: Role, kind: pa.DataType) -> None:
        """Raise if values of this type are lists or objects, where single ones are needed."""
        if pa.types.is_nested(kind):
            raise self.error(0, role, f"has the type {quote(str(kind))}. Give a column of single values.")

    def error(self, row: int, role: Role, cause: str) -> FileError:
        return FileError(f"{self.place(row, role)}: {self.titles[role]} {cause}")


# A reader does only what must be done in order, and leaves the rest as tasks for any thread.
Task: TypeAlias = Callable[[], Chunk]


def as_numpy(array: pa.Array) -> Array:
    """A view of numbers without nulls. `to_numpy` would import pandas, which takes longer than most files."""
    return np.from_dlpack(array)


def as_mask(array: pa.Array) -> Array:
    """Booleans without nulls, in numpy."""
    return as_numpy(array.cast(pa.uint8())).view(bool)


def list_lengths(lists: pa.Array) -> Array:
    """The length of each row's list, or -1 for a null."""
    return np.array(as_numpy(lists.value_lengths().cast(pa.int64()).fill_null(-1)))


def nan_as_null(array: pa.Array) -> pa.Array:
    """pandas reads a column with gaps as floats, and a gap as NaN."""
    return pc.if_else(pc.is_nan(array), None, array) if pa.types.is_floating(array.type) else array
