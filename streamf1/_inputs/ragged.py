"""Rows of any length, such as sentences, from lists, padded arrays and columns of lists."""

import importlib
import sys
from collections.abc import Collection, Mapping, Sequence, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamf1._inputs.arrays import read_array
from streamf1._inputs.frames import column_names, library_of
from streamf1._text import quote
from streamf1._types import Array, ArrayLike

NOT_A_ROW = -1


class Ragged(NamedTuple):
    """The items of all rows, laid end to end and not yet checked."""

    name: str
    lengths: Array  # NOT_A_ROW where something else stands, such as None. That is a fault only if the row is kept.
    items: Any
    rows: Sequence[Any] | None = None  # As they were given, for messages.
    hidden: Array | None = None  # The items that a masked array hides.

    def check_rows(self, kept: Array, why: str) -> None:
        """Raise if a kept row is not a collection."""
        if (wrong := kept & (self.lengths == NOT_A_ROW)).any():
            row = int(wrong.argmax())
            raise TypeError(f"{self.name}[{row}] is {quote(None if self.rows is None else self.rows[row])}{why}")

    def positions(self, kept: Array) -> Array | slice:
        """Where the items of the kept rows are."""
        return slice(None) if kept.all() else np.flatnonzero(np.repeat(kept, np.maximum(self.lengths, 0)))


def place_in_rows(name: str, lengths: Array, index: int) -> str:
    """An item as its owner would write it: `y_true[3][17]`."""
    sizes = np.maximum(lengths, 0)
    row = int(np.searchsorted(sizes.cumsum(), index, "right"))
    return f"{name}[{row}][{index - sizes[:row].sum()}]"


def read_ragged(name: str, values: ArrayLike, ordered: bool = True) -> Ragged:
    """If `ordered`, a set is not a row."""
    library = library_of(values)
    if library == "pandas" and hasattr(getattr(values, "dtype", None), "pyarrow_dtype"):
        library, values = "pyarrow", sys.modules["pyarrow"].array(values)
    if library == "pyarrow" and hasattr(getattr(values, "type", None), "value_field"):
        compute = importlib.import_module("pyarrow.compute")
        lengths = compute.list_value_length(values).fill_null(NOT_A_ROW)
        return Ragged(name, np.asarray(lengths, np.int64), compute.list_flatten(values))
    if library == "polars" and hasattr(getattr(values, "dtype", None), "inner"):
        values = values.cast(sys.modules["polars"].List(values.dtype.inner))
        lengths = values.list.len().cast(int).fill_null(NOT_A_ROW)
        return Ragged(name, lengths.to_numpy(), values.filter(lengths > 0).explode())
    if len(getattr(values, "shape", ())) > 1 and not library:
        array, hidden = read_array(name, values)
        flat = (array.shape[0] * array.shape[1], *array.shape[2:])
        lengths = np.full(len(array), array.shape[1], np.int64)
        return Ragged(name, lengths, array.reshape(flat), None, None if hidden is None else hidden.reshape(flat))
    return _from_list(name, as_list(name, values), ordered)


def as_list(name: str, values: ArrayLike) -> Sequence[Any]:
    """The rows of any container, as Python's own values."""
    if column_names(values) is not None:
        raise TypeError(f"{name} is a table. Pass one of its columns, with a list in each cell.")
    if not is_collection(type(values), ordered=True) or getattr(values, "ndim", 1) == 0:
        raise TypeError(f"{name} is a {type(values).__name__}. Pass a list with one item for each row.")
    if isinstance(values, list | tuple):
        return values
    convert = next((getattr(values, way) for way in ("to_pylist", "to_list", "tolist") if hasattr(values, way)), None)
    return convert() if convert else list(values)


def is_collection(kind: type, ordered: bool) -> bool:
    """Whether a value of this type holds items. A string is one item, and never a row of characters."""
    if issubclass(kind, str | bytes | Mapping) or (ordered and issubclass(kind, Set)):
        return False
    return issubclass(kind, Collection) or (hasattr(kind, "__len__") and hasattr(kind, "__getitem__"))


def _from_list(name: str, given: Sequence[Any], ordered: bool) -> Ragged:
    rows, kinds = given, set(map(type, given))
    if any(hasattr(kind, "tolist") for kind in kinds):  # Rows that are arrays or tensors.
        if kinds == {np.ndarray} and len({(row.dtype, row.ndim, row.shape[1:]) for row in rows}) == 1 and rows[0].ndim:
            return Ragged(name, np.fromiter(map(len, rows), np.int64, len(rows)), np.concatenate(rows))
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
        kinds = set(map(type, rows))
    if others := {kind for kind in kinds if not is_collection(kind, ordered)}:
        lengths = np.array([NOT_A_ROW if type(row) in others else len(row) for row in rows], np.int64)
        rows = [row for row in rows if type(row) not in others]
    else:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return Ragged(name, lengths, list(chain.from_iterable(rows)), given)
