"""Encoded rows: the form that a chunk has from the time it is encoded until it is counted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from streamf1._files.chunk import Chunk, as_mask
from streamf1._files.labels import MISSING
from streamf1._files.roles import Role
from streamf1._files.sources import FileError
from streamf1._types import Array


class Coded(NamedTuple):
    """A label, or a list of labels, in each row. Python sees each distinct label once, and never each cell."""

    values: list[object]
    codes: Array  # Into `values` at first. The counting replaces them with numbers that hold across chunks.
    lengths: Array | None = None  # For lists, how many codes each row has; -1 if it has no list.
    bounds: Array | None = None  # For lists of spans, the start and end that go with each code.

    @property
    def sizes(self) -> Array:
        """How many codes each row has."""
        return np.ones(len(self.codes), np.int64) if self.lengths is None else np.maximum(self.lengths, 0)

    def owners(self) -> Array:
        """The row of each code."""
        return np.repeat(np.arange(len(sizes := self.sizes)), sizes)

    def any_in_row(self, flags: Array) -> Array:
        """From a flag for each code to a flag for each row."""
        if self.lengths is None:
            return flags
        found = np.zeros(len(self.lengths), bool)
        found[np.searchsorted(np.cumsum(self.sizes), np.flatnonzero(flags), "right")] = True
        return found

    def only_items(self) -> Array:
        """Each row's code if it has exactly one, and otherwise MISSING."""
        found, sizes = np.full(len(self.sizes), MISSING), self.sizes
        found[sizes == 1] = self.codes[np.cumsum(sizes)[sizes == 1] - 1]
        return found

    def missing(self) -> Array:
        flags = self.any_in_row(self.codes == MISSING)
        return flags if self.lengths is None else flags | (self.lengths < 0)

    def take(self, rows: Array) -> "Coded":
        """The flagged rows."""
        if self.lengths is None:
            return self._replace(codes=self.codes[rows])
        return self._items(np.repeat(rows, self.sizes), self.lengths[rows])

    def keeping(self, items: Array) -> "Coded":
        """The same lists, with only the flagged items."""
        return self._items(items, np.bincount(self.owners()[items], minlength=len(self.sizes)))

    def without_lists(self, rows: pa.Array) -> "Coded":
        """The same, but the flagged rows, which are empty, have no list at all."""
        return self._replace(lengths=np.where(as_mask(rows), -1, self.sizes))

    def as_lists(self, items: Array | pa.Array) -> pa.Array:
        """Arrow lists of these lengths, from one item for each code."""
        return pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(self.sizes)]), items)

    def _items(self, flags: Array, lengths: Array) -> "Coded":
        return Coded(self.values, self.codes[flags], lengths, None if self.bounds is None else self.bounds[flags])


class Numeric(NamedTuple):
    """A number, or a row of numbers, in each row. NaN is a missing one."""

    values: Array
    names: tuple[str, ...] = ()  # Of the columns, if they have names.

    def missing(self) -> Array:
        if self.values.dtype.kind != "f":
            return np.zeros(len(self.values), bool)
        gaps = np.isnan(self.values)
        return np.asarray(gaps if gaps.ndim == 1 else gaps.any(axis=1))

    def take(self, rows: Array) -> "Numeric":
        return self._replace(values=self.values[rows])


Side: TypeAlias = Coded | Numeric  # The truth, or one model's predictions.


@dataclass(frozen=True)
class Rows:
    """The rows of a chunk, or some of them. Where it pays, equal rows are kept once."""

    chunk: Chunk
    sides: dict[Role, Side]  # The truth and then each model, under the role of its first column.
    group: Coded | None
    clusters: pa.Array | None
    weights: Array | None  # NaN where missing.
    counts: Array | None  # From a column of counts; -1 where missing.
    repeats: Array | None  # How many rows of the file each row stands for.
    size: int
    origins: Callable[[], Array]  # Gives the first position of each row in the chunk. It may be slow.

    @property
    def true_role(self) -> Role:
        return next(iter(self.sides))

    def coded(self) -> dict[Role, Coded]:
        """The sides that hold labels."""
        return {role: side for role, side in self.sides.items() if isinstance(side, Coded)}

    def take(self, flags: Array) -> "Rows":
        """The flagged rows."""
        if flags.all():
            return self
        amounts = {name: getattr(self, name) for name in ("weights", "counts", "repeats")}
        return replace(
            self,
            sides={role: side.take(flags) for role, side in self.sides.items()},
            group=None if self.group is None else self.group.take(flags),
            clusters=None if self.clusters is None else self.clusters.filter(flags),
            size=int(np.count_nonzero(flags)),
            origins=lambda: self.origins()[flags],
            **{name: column[flags] for name, column in amounts.items() if column is not None},
        )

    @property
    def file_rows(self) -> int:
        """How many rows of the file these stand for."""
        return self.size if self.repeats is None else int(self.repeats.sum())

    def earliest(self, flags: Array) -> int:
        """The flagged row that comes first in the file."""
        return int(np.flatnonzero(flags)[self.origins()[flags].argmin()])

    def error(self, flags: Array, role: Role, cause: str) -> FileError:
        """An error that names the place of the earliest flagged row."""
        return self.chunk.error(int(self.origins()[flags].min()), role, cause)
