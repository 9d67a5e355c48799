"""GroupedAccumulator: one accumulator for each fold, language or customer."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Generic, Self, overload

import numpy as np

from streamf1._accumulators.mergeable import Axis, Inner, Mergeable, counts_rows, empty_like
from streamf1._accumulators.scored import Scored
from streamf1._inputs.labels import as_label
from streamf1._report import Report
from streamf1._scores.averaging import Average
from streamf1._scores.formulas import f_score
from streamf1._state.column import Column
from streamf1._state.tables import Cells, Table, add_up
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import ArrayLike, Label


class GroupedAccumulator(Mergeable, Mapping[Label, Inner], Generic[Inner], kind="GroupedAccumulator"):
    """A read-only mapping from each group to a new accumulator of its rows.

    Parameters
    ----------
    prototype : accumulator
        Gives its type and settings to every group. Its counts are not used.

    Examples
    --------
    >>> from streamf1 import ConfusionAccumulator
    >>> acc = GroupedAccumulator(ConfusionAccumulator())
    >>> acc.update([0, 1, 1], [0, 1, 0], groups=["en", "en", "fr"]).f1("micro")
    {'en': 1.0, 'fr': 0.0}
    """

    def __init__(self, prototype: Inner) -> None:
        self._prototype = empty_like(prototype)
        if isinstance(prototype, GroupedAccumulator):
            raise TypeError("prototype is a GroupedAccumulator. For two keys, join them into one: 'en/2024'.")
        # The prototype's tables, each with the group in front, and one that has the rows in each group.
        group = Axis(None, role="groups")
        super().__init__(*([group, *axes] for axes in self._prototype._axes), [group])

    def update(self, y_true: ArrayLike, y_pred: ArrayLike, *more: ArrayLike, groups: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update`. `groups` holds an integer or a string for each row."""
        return self._add(self._counted("update", y_true, y_pred, *more, groups=groups, **options))

    def update_scores(self, y_true: ArrayLike, y_score: ArrayLike, *, groups: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update_scores`, with `groups`."""
        return self._add(self._counted("update_scores", y_true, y_score, groups=groups, **options))

    def update_sets(self, y_true: ArrayLike, y_pred: ArrayLike, *, groups: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update_sets`, with `groups`."""
        return self._add(self._counted("update_sets", y_true, y_pred, groups=groups, **options))

    def add_counts(self, y_true: ArrayLike, y_pred: ArrayLike, counts: ArrayLike, *, groups: ArrayLike) -> Self:
        """As the prototype's `add_counts`, with `groups`."""
        return self._add(self._counted("add_counts", y_true, y_pred, counts, groups=groups))

    @property
    def prototype(self) -> Inner:
        """A new, empty accumulator of the wrapped type and settings."""
        return self._prototype.copy()

    def total(self) -> Inner:
        """A new accumulator of all groups' rows."""
        return self._prototype._holding([self._total(self._read())])

    @overload
    def f1(
        self, average: Average, *, labels: ArrayLike = ..., pos_label: Label | None = ..., zero_division: float = ...
    ) -> dict[Label, float]: ...
    @overload
    def f1(
        self, average: str | None, *, labels: ArrayLike = ..., pos_label: Label | None = ..., zero_division: float = ...
    ) -> dict[Label, Any]: ...
    def f1(
        self,
        average: str | None,
        *,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
        zero_division: float = 0.0,
    ) -> dict[Label, Any]:
        """Each group's F1. A group that never saw `pos_label` scores `zero_division`."""
        scored, tally = self._scored("f1"), self._read()
        whole, scores = scored._classes(self._total(tally)), {}
        f_score(whole, average, labels, pos_label, zero_division)  # So that no groups does not mean no checks.
        for group, own in self._split(tally):
            classes = scored._classes(own)
            classes.whole = whole
            scores[group] = f_score(classes, average, labels, pos_label, zero_division)
        return scores

    def report(self, *, pos_label: Label | None = None) -> Report:
        """The report of all rows, with that of each group."""
        scored, tally = self._scored("report"), self._read()
        total = self._total(tally)
        whole = scored._classes(total)
        groups = {group: scored._report(own, pos_label, whole) for group, own in self._split(tally)}
        return dataclasses.replace(scored._report(total, pos_label), groups=groups)

    def __getitem__(self, group: Label) -> Inner:
        label, index = as_label(group), self._index(self._read())
        position = -1 if label is None else int(index.groups.find(Column.of([label]))[0])
        if position < 0:
            raise KeyError(group)
        return self._prototype._holding([self._own(index, position)])

    def __iter__(self) -> Iterator[Label]:
        return iter(self._index(self._read()).groups.labels)

    def __len__(self) -> int:
        return len(self._index(self._read()).groups)

    def _counted(self, call: str, *arguments: ArrayLike, groups: ArrayLike, **options: Any) -> Tally:
        if groups is None:
            raise ValueError("groups is None. Pass an integer or a string for each row.")
        self._prototype._check_offers(call)
        inspect.signature(getattr(self._prototype, call)).bind(*arguments, **options)
        tally: Tally = getattr(self._prototype, f"_count_{call}")(*arguments, groups=groups, **options)
        return tally

    def _scored(self, call: str) -> Scored:
        if not isinstance(self._prototype, Scored):
            raise TypeError(f"A {self._prototype._kind} has no {call}. Read each group's own: acc[group].")
        return self._prototype

    def _index(self, tally: Tally) -> "_Index":
        """Kept until the counts change, so that reading every group costs no more than reading all."""
        index: _Index | None = self.__dict__.get("_last_index")
        if index is None or index.tally is not tally:
            index = self._last_index = _Index(tally)
        return index

    def _own(self, index: "_Index", position: int) -> Tally:
        rows = (slice(*starts[position : position + 2]) for starts in index.starts)
        tables = [_without_groups(cells.take(own)) for cells, own in zip(index.cells, rows, strict=True)]
        return self._prototype._tally(tables, int(index.rows[position]), index.tally.width)

    def _split(self, tally: Tally) -> Iterator[tuple[Label, Tally]]:
        index = self._index(tally)
        return ((group, self._own(index, position)) for position, group in enumerate(index.groups.labels))

    def _total(self, tally: Tally) -> Tally:
        tables = [add_up([_without_groups(table)]) for table in tally.tables[:-1]]
        return self._prototype._tally(tables, tally.rows, tally.width)

    def _settings(self) -> dict[str, Any]:
        return {"prototype": self._prototype._description()}

    def _arguments(self) -> list[str]:
        return [self._prototype._call()]

    def _renamed(self, labels: Mapping[Any, Label]) -> Self:
        return type(self)(self._prototype._renamed(labels))

    def _consistent(self, tally: Tally) -> bool:
        sizes = tally.tables[-1]
        if sizes.counts.dtype.kind == "f" or not counts_rows(sizes, tally.rows):
            return False
        index = _Index(tally)
        placed = all(index.groups.holds(cells.columns[0]) for cells in index.cells if cells.columns)
        return placed and all(self._prototype._consistent(self._own(index, at)) for at in range(len(index.groups)))


class _Index:
    """Where each group's cells are. An added-up table is sorted, so they lie together."""

    def __init__(self, tally: Tally) -> None:
        *self.cells, sizes = (table.cells() for table in tally.tables)
        self.tally, self.rows = tally, sizes.counts
        self.groups = Vocabulary(sizes.columns[0] if sizes.columns else range(0))
        owners = (self.groups.find(cells.columns[0]) if cells.columns else cells.counts for cells in self.cells)
        self.starts = [np.searchsorted(own, np.arange(len(self.groups) + 1)) for own in owners]


def _without_groups(table: Table) -> Cells:
    cells = table.cells()
    return Cells(cells.columns[1:], cells.counts)
