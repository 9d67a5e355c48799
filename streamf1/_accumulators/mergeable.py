"""Accumulators whose counts add up, in any order."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, Self, TypeVar

from streamf1._accumulators.base import Accumulator
from streamf1._format import SavedTally, damaged
from streamf1._inputs.batch import Batch
from streamf1._lock import LOCK
from streamf1._state.tables import EMPTY, Cells, Grid, Table, exact_sum
from streamf1._state.tally import Learned, Pile, Tally, agree
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Label

# From this many rows, every addition is checked for overflow; counting in place is not.
NEAR_OVERFLOW = 2**62


class Axis(NamedTuple):
    """What one column of a table may hold: anything, if `allowed` is None."""

    allowed: Vocabulary | None
    also: Label | None = None
    role: str = "labels"


def index_axis(size: int) -> Axis:
    return Axis(Vocabulary(range(size)))


def counts_rows(table: Table, rows: int) -> bool:
    """Whether a table in which each row is counted once can have come from so many rows."""
    counts = table.cells().counts
    return 0 < len(counts) <= rows if counts.dtype.kind == "f" else exact_sum(counts) == rows


class Mergeable(Accumulator):
    """A subclass names its tables' axes, and has a `_count_<call>` that gives a `Tally` for each way to
    update it. `GroupedAccumulator` uses those too: `groups` puts a leading column on every table.
    """

    _pile: Pile

    def __init__(self, *axes: Sequence[Axis]) -> None:
        self._axes = axes
        self._hold([])

    @abstractmethod
    def _consistent(self, tally: Tally) -> bool:
        """Whether loaded tables, which fit their axes, also fit one another and the number of rows."""

    def _flush(self) -> None:
        """Move counts that are kept elsewhere onto the pile. The lock is held."""

    @property
    def n_samples(self) -> int:
        """The number of rows counted."""
        return self._pile.rows

    def merge(self, *others: Self) -> Self:
        """Add the counts of accumulators with the same settings, and return this one.

        Labels align by value. The others stay unchanged.
        """
        for other in others:
            self._check_alike(other, "merge")
        return self._add(*(other._read() for other in others))

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self.copy().merge(other)

    def __radd__(self, other: int) -> Self:
        """`sum` starts from 0."""
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def copy(self) -> Self:
        """An independent accumulator with the same settings and counts."""
        twin = self._holding([])
        with LOCK:
            self._flush()
            twin._pile = self._pile  # Unsettled, so that `sum` takes time linear in the shards.
        return twin

    def _check_offers(self, call: str) -> None:
        if not hasattr(self, call):
            raise TypeError(f"The prototype is a {self._kind}, which has no {call}.")

    def _add(self, *tallies: Tally) -> Self:
        with LOCK:
            if self._pile.rows + sum(tally.rows for tally in tallies) >= NEAR_OVERFLOW:
                self._flush()
            self._pile = reduce(Pile.plus, tallies, self._pile)
        return self

    def _read(self) -> Tally:
        with LOCK:
            self._flush()
            self._pile = self._pile.settled()
            return self._pile.total

    def _tallies(self) -> list[Tally]:
        return [self._read()]

    def _hold(self, tallies: list[Tally]) -> None:
        pile = self._piled(tallies)
        with LOCK:
            self._pile = pile

    def _piled(self, tallies: list[Tally]) -> Pile:
        return reduce(Pile.plus, tallies, Pile.of(Tally((EMPTY,) * len(self._axes), 0)))

    def _tally(self, tables: Sequence[Table], rows: int, width: int | None = None) -> Tally:
        """These tables as a tally, with what they show about labels that were not declared."""
        learned: Learned = {} if width is None or not rows else {"width": width, "labels": "numbers"}
        for table, axes in zip(tables, self._axes, strict=True):
            for axis, (allowed, _, role) in enumerate(axes, -len(axes)):
                if allowed is None and table.counts.size and rows:
                    kind = "numbers" if isinstance(table, Grid) else table.columns[axis].kind
                    learned = agree(learned, {role: kind})
        return Tally(tuple(tables), rows, learned)

    def _batch_tally(
        self, batch: Batch, tables: Sequence[Table], rows: int | None = None, width: int | None = None
    ) -> Tally:
        """The tally of a batch. A grouped one has one more table: the rows in each group."""
        rows = batch.count_kept() if rows is None else rows
        tally = self._tally(tables, rows, width)
        if not (batch.groups and rows):
            return tally
        learned = {**tally.learned, "groups": batch.groups[0].kind}
        return Tally((*tables, batch.table(batch.groups, batch.counts)), rows, learned)

    def _renamed(self, labels: Mapping[Any, Label]) -> Self:
        """An empty accumulator whose settings use the new names."""
        return self._holding([])

    def renamed(self, labels: Mapping[Any, Label], groups: Mapping[Any, Label] | None = None) -> Self:
        """A new accumulator in which discovered labels and groups have other names."""
        tally, renamed = self._read(), self._renamed(labels)
        tables = []
        for table, axes in zip(tally.tables, self._axes, strict=True):
            cells = table.cells()
            columns = tuple(
                column if axis.allowed else column.renamed(labels if axis.role == "labels" else groups or {})
                for column, axis in zip(cells.columns, axes, strict=False)
            )
            tables.append(Cells(columns, cells.counts))
        return renamed._add(renamed._tally(tables, tally.rows, tally.width))

    def _verified(self, saved: list[SavedTally]) -> list[Tally]:
        if len(saved) != 1 or len(saved[0].tables) != len(self._axes):
            raise damaged("it has the wrong number of tables")
        tables, rows, width = saved[0]
        for table, axes in zip(tables, self._axes, strict=True):
            if not table.counts.size:
                continue
            if len(table.lows if isinstance(table, Grid) else table.columns) != len(axes):
                raise damaged("a table has the wrong number of columns")
            for axis, (allowed, also, _) in enumerate(axes):
                if allowed is not None and not allowed.holds(table.used(axis), also):
                    raise damaged("a table holds a value that its settings do not allow")
        tally = self._tally(tables, rows, width)
        empty = width is None and not any(table.counts.size for table in tables)
        if not (self._consistent(tally) if rows else empty):
            raise damaged("its counts do not add up")
        return [tally]


Inner = TypeVar("Inner", bound=Mergeable)


def empty_like(prototype: Inner) -> Inner:
    if not isinstance(prototype, Mergeable):
        raise TypeError(f"prototype is {prototype!r}. Pass an accumulator that merges: ConfusionAccumulator().")
    return prototype._holding([])
