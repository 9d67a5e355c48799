"""An ordered set of labels."""

from collections.abc import Sequence

import numpy as np

from streamf1._lock import lazy
from streamf1._state.column import Column
from streamf1._state.tables import Grid, Table
from streamf1._text import and_more, quote
from streamf1._types import Array, Label


class Vocabulary:
    """Distinct labels of one kind. Consecutive integers are kept as a range, which takes no memory."""

    def __init__(self, labels: range | Column) -> None:
        self._source = labels
        if isinstance(labels, Column) and labels.names is None and len(codes := labels.codes):
            first, last = int(codes[0]), int(codes[-1])
            if last - first + 1 == len(codes) and (codes[1:] > codes[:-1]).all():
                self._source = range(first, last + 1)

    def __len__(self) -> int:
        return len(self._source if isinstance(self._source, range) else self._source.codes)

    @property
    def span(self) -> range | None:
        """The labels, if they are consecutive integers."""
        return self._source if isinstance(self._source, range) else None

    @lazy
    def column(self) -> Column:
        return Column.of(self._source) if isinstance(self._source, range) else self._source

    @lazy
    def values(self) -> Array:
        return self.column.values()

    @property
    def labels(self) -> Sequence[Label]:
        return self.span or self.values.tolist()

    @property
    def kind(self) -> str:
        return "numbers" if self.span is not None else self.column.kind

    def at(self, positions: Array) -> Column:
        """The labels at these positions."""
        if self.span is None:
            return Column(positions, self.values)
        return Column(positions.astype(np.int64) + self.span.start if self.span.start else positions)

    def find(self, column: Column) -> Array:
        """The position of each row's label, or -1."""
        if column.kind != self.kind or not len(self):
            return np.full(len(column.codes), -1)
        if column.kind == "strings" and column.names is not None:
            found = [self._positions.get(name, -1) for name in column.names.tolist()]
            return np.array(found, np.int64)[column.codes]
        values = column.values().astype(np.int64, copy=False)
        if self.span is not None:
            return np.where((values >= self.span[0]) & (values <= self.span[-1]), values - self.span[0], -1)
        nearest = self._order[np.searchsorted(self.values, values, sorter=self._order) % len(self)]
        return np.where(self.values[nearest] == values, nearest, -1)

    def holds(self, column: Column, ignored: Label | None = None) -> bool:
        """Whether every row's label is one of these, or is `ignored`."""
        return bool(((self.find(column) >= 0) | column.equals(ignored)).all())

    def covers(self, table: Table, axes: int, ignored: Label | None) -> bool:
        """Whether `holds` is true of the last `axes` axes of a table."""
        if not table.counts.size:
            return True
        span, last = self.span, range(-axes, 0)
        are_integers = isinstance(table, Grid) or all(table.columns[axis].names is None for axis in last)
        if span and are_integers and all(low in span and high in span for low, high in map(table.bounds, last)):
            return True
        return all(self.holds(table.used(axis), ignored) for axis in last)

    def position(self, label: Label) -> int:
        """The position of one label, or -1."""
        if isinstance(span := self._source, range) and type(label) is int:
            return label - span.start if label in span else -1
        return int(self.find(Column.of([label]))[0])

    def __contains__(self, label: Label) -> bool:
        return self.position(label) >= 0

    def __str__(self) -> str:
        if self.span and len(self) > 2:
            return f"{self.span[0]} to {self.span[-1]}"
        return and_more(map(quote, self.at(np.arange(min(len(self), 8))).values().tolist()), len(self))

    @lazy
    def _positions(self) -> dict[Label, int]:
        return {label: position for position, label in enumerate(self.labels)}

    @lazy
    def _order(self) -> Array:
        return np.argsort(self.values)
