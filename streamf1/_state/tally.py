"""The whole state of an accumulator, as a value.

Adding makes a new `Pile` and leaves the old one as it was. An accumulator therefore changes in one
assignment, which an error or Ctrl-C cannot cut in half.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from streamf1._state.tables import EMPTY, Table, add_up
from streamf1._types import INT64_MAX

Learned: TypeAlias = Mapping[str, str | int]


@dataclass(frozen=True, slots=True, eq=False)
class Tally:
    """The tables that some rows came to."""

    tables: tuple[Table, ...]
    rows: int
    # What the rows showed, and later rows must agree with: the kind of "labels" and "groups", the "width".
    learned: Learned = field(default_factory=dict)

    @property
    def width(self) -> int | None:
        """How many columns the multilabel matrices had, if that was not declared."""
        width = self.learned.get("width")
        return width if isinstance(width, int) else None

    @property
    def size(self) -> int:
        return sum(table.counts.size for table in self.tables)

    def same_counts(self, other: "Tally") -> bool:
        """Whether two added-up tallies are equal."""
        if (self.rows, self.learned) != (other.rows, other.learned):
            return False
        for ours, theirs in zip(self.tables, other.tables, strict=True):
            a, b = ours.cells(), theirs.cells()
            pairs = [(x.values(), y.values()) for x, y in zip(a.columns, b.columns, strict=False)]
            if not all(np.array_equal(x, y) for x, y in [(a.counts, b.counts), *pairs]):
                return False
        return True


def agree(old: Learned, new: Learned) -> Learned:
    """Both sets of facts as one."""
    for fact in old.keys() & new.keys():
        if old[fact] == new[fact]:
            continue
        if fact == "width":
            raise ValueError(
                f"The new rows have {new[fact]} columns, but those counted so far have {old[fact]}. "
                "Every batch needs one column for each of the num_labels labels."
            )
        raise TypeError(
            f"The new {fact} are {new[fact]}, but those counted so far are {old[fact]}. "
            f"Strings and numbers cannot be mixed: convert all {fact} to one or the other."
        )
    return {**old, **new}


_Waiting: TypeAlias = "tuple[Tally, _Waiting] | None"


class Pile(NamedTuple):
    """An added-up tally, and those that wait to join it.

    They join once they are as large as it is. Each cell is then sorted only a few times on average,
    however large the total grows, and what waits never takes more room than the total or a fixed minimum.
    """

    total: Tally
    rows: int
    learned: Learned
    waiting: _Waiting = None
    waiting_size: int = 0

    @classmethod
    def of(cls, total: Tally) -> "Pile":
        return cls(total, total.rows, total.learned)

    def plus(self, tally: Tally) -> "Pile":
        if not tally.rows:
            return self
        rows = check_rows(self.rows + tally.rows)
        size = self.waiting_size + tally.size + 256  # Even an empty table takes memory.
        pile = Pile(self.total, rows, agree(self.learned, tally.learned), (tally, self.waiting), size)
        return pile.settled() if size >= max(2**14, self.total.size) else pile

    def settled(self) -> "Pile":
        if self.waiting is None:
            return self
        tallies = []
        link: _Waiting = (self.total, self.waiting)
        while link:
            tally, link = link
            tallies.append(tally.tables)
        tables = tuple(add_up(parts) for parts in zip(*tallies, strict=True))
        return Pile.of(Tally(tables, self.rows, self.learned))


def check_rows(rows: int) -> int:
    """No count exceeds the number of rows, so this one check keeps all of them from wrapping."""
    if rows > INT64_MAX:
        raise ValueError(f"The counts would total {rows:,} rows, and int64 overflows past {INT64_MAX:,}.")
    return rows


class Sum:
    """A running sum of the tables that a large batch is counted in."""

    def __init__(self) -> None:
        self._pile = Pile.of(Tally((EMPTY,), 0))

    def add(self, table: Table) -> None:
        self._pile = self._pile.plus(Tally((table,), 1))

    def table(self) -> Table:
        return self._pile.settled().total.tables[0]
