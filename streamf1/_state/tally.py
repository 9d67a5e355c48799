"""The counts of an accumulator, as values that never change.

Adding makes a new `LazySum` and leaves the old one as it was. A store therefore changes in one assignment,
which an error or Ctrl-C cannot cut in half.
"""

from collections.abc import Mapping
from functools import reduce
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

import numpy as np

from streamf1._state.tables import EMPTY, Table, add_up
from streamf1._types import INT64_MAX

# The types that the first rows fix for all later ones: whether "labels" and "groups" are strings or numbers,
# and the "width" of multilabel matrices.
Schema: TypeAlias = Mapping[str, str | int]


class Tally(NamedTuple):
    """The count tables of a set of rows, and how many rows there were."""

    tables: tuple[Table, ...]
    rows: int
    schema: Schema = MappingProxyType({})
    max_count: int = 0  # An upper bound on its counts, for the overflow check, if a row can add more than 1.

    @property
    def width(self) -> int | None:
        """How many columns the multilabel matrices had, if that was not declared."""
        width = self.schema.get("width")
        return width if isinstance(width, int) else None

    @property
    def is_weighted(self) -> bool:
        return any(table.counts.dtype.kind == "f" for table in self.tables)

    @property
    def size(self) -> int:
        """How many cells the tables keep."""
        size = 0
        for table in self.tables:
            size += table.counts.size
        return size

    def same_counts(self, other: "Tally") -> bool:
        """Whether two added-up tallies are equal."""
        if (self.rows, self.schema) != (other.rows, other.schema):
            return False
        for ours, theirs in zip(self.tables, other.tables, strict=True):
            a, b = ours.cells(), theirs.cells()
            pairs = [(x.values(), y.values()) for x, y in zip(a.columns, b.columns, strict=False)]
            if not all(np.array_equal(x, y) for x, y in [(a.counts, b.counts), *pairs]):
                return False
        return True


def agree(old: Schema, new: Schema) -> Schema:
    """Two schemas as one. It raises if they conflict."""
    if not new or old == new:
        return old
    for field in old.keys() & new.keys():
        if old[field] == new[field]:
            continue
        if field == "width":
            raise ValueError(
                f"The new rows have {new[field]} columns, but those counted so far have {old[field]}. "
                "Every batch needs one column for each of the num_labels labels."
            )
        raise TypeError(
            f"The new {field} are {new[field]}, but those counted so far are {old[field]}. "
            f"Strings and numbers cannot be mixed: convert all {field} to one or the other."
        )
    return {**old, **new}


_Waiting: TypeAlias = "tuple[Tally, _Waiting] | None"


class LazySum(NamedTuple):
    """An added-up tally, and those that wait to join it.

    They join once they are as large as it is. Each cell is then sorted only a few times on average,
    however large the total grows, and what waits never takes more room than the total or a fixed minimum.
    """

    total: Tally
    rows: int
    schema: Schema
    waiting: _Waiting = None
    waiting_size: int = 0
    max_count: int = 0

    @classmethod
    def of(cls, total: Tally) -> "LazySum":
        return cls(total, total.rows, total.schema, None, 0, total.max_count)

    def plus(self, tally: Tally) -> "LazySum":
        if not tally.rows:
            return self
        rows = check_rows(self.rows + tally.rows)
        if (max_count := self.max_count + tally.max_count) > INT64_MAX:
            raise ValueError(f"The counts of {rows:,} such samples would overflow int64. Score them in parts.")
        size = self.waiting_size + tally.size + 256  # Even an empty table takes memory.
        return LazySum(self.total, rows, agree(self.schema, tally.schema), (tally, self.waiting), size, max_count)

    def is_due(self) -> bool:
        """Whether the waiting tallies should now be added to the total."""
        return self.waiting_size >= 2**14 and self.waiting_size >= self.total.size

    def added_up(self) -> Tally:
        parts, link = [self.total.tables], self.waiting
        while link:
            tally, link = link
            parts.append(tally.tables)
        return Tally(tuple(map(add_up, zip(*parts, strict=True))), self.rows, self.schema, self.max_count)

    def with_total(self, earlier: "LazySum", total: Tally) -> "LazySum":
        """Swap in `total`, the sum of the `earlier` state, and keep newer tallies. After a reset it does nothing."""
        if self is earlier:
            return LazySum.of(total)
        newer, link = [], self.waiting
        while link and link is not earlier.waiting:
            tally, link = link
            newer.append(tally)
        return reduce(LazySum.plus, reversed(newer), LazySum.of(total)._replace(schema=self.schema)) if link else self


def check_rows(rows: int) -> int:
    """No count exceeds the number of rows, so this one check keeps all of them from wrapping."""
    if rows > INT64_MAX:
        raise ValueError(f"The counts would total {rows:,} rows, and int64 overflows past {INT64_MAX:,}.")
    return rows


class Sum:
    """A running sum of the tables that a large batch is counted in."""

    def __init__(self) -> None:
        self._sum = LazySum.of(Tally((EMPTY,), 0))

    def add(self, table: Table) -> None:
        new = self._sum.plus(Tally((table,), 1))
        self._sum = LazySum.of(new.added_up()) if new.is_due() else new

    def table(self) -> Table:
        return self._sum.added_up().tables[0] if self._sum.waiting else self._sum.total.tables[0]
