"""GroupedAccumulator: one accumulator for each fold, language or customer."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from operator import methodcaller
from typing import Any, Self, overload

import numpy as np

from streamf1._base.mergeable import Inner
from streamf1._core.kind import empty_tally
from streamf1._inputs.keys import GROUPS, as_id
from streamf1._inputs.labels import as_label
from streamf1._report import Report
from streamf1._report.segments import Segments
from streamf1._scores.averaging import Average, Positive
from streamf1._scores.table import Scope
from streamf1._state.column import Column
from streamf1._state.tally import Tally
from streamf1._types import ArrayLike, Label
from streamf1._wrappers.segments import by_group
from streamf1._wrappers.wrapper import Keyed, KeyedKind, KeyedReporter, TalliesByKey


class GroupedKind(KeyedKind):
    key = GROUPS


class GroupedReporter(KeyedReporter):
    def report(self, tally: Tally, scope: Scope) -> Report:
        parts, total = TalliesByKey(self.kind.inner, tally), super().report(tally, scope)
        segments = self._all_at_once(parts, scope) or self._one_by_one(parts, scope)
        reports = _Reports(parts, partial(self.prototype._report, self.inner, scope))
        return dataclasses.replace(total, groups=reports, segments=segments)

    def _all_at_once(self, parts: TalliesByKey, scope: Scope) -> Segments | None:
        if (outcomes := self.outcomes(parts.tally)) is None:
            return None
        average = self.headline(scope).removeprefix("f1_")
        columns = {"rows": parts.rows, **by_group(outcomes, parts.keys, self.kind.totals(parts.tally), average, scope)}
        titles = {name: name for name in columns} | {"f1": "F1" if average == "binary" else f"{average} F1"}
        return Segments(parts.keys.values, columns, titles, "f1")

    def _one_by_one(self, parts: TalliesByKey, scope: Scope) -> Segments:
        rows = [self.inner.segment(own, scope) for own in parts]
        titles = {name: title for name, (title, _) in self.inner.segment(empty_tally(self.kind.inner), scope).items()}
        columns = {"rows": parts.rows, **{name: np.array([row[name][1] for row in rows]) for name in titles}}
        return Segments(parts.keys.values, columns, {"rows": "rows", **titles}, self.headline(scope))


class _Reports(Mapping[Label, Report]):
    """Each group's report. It is made when it is first asked for, because a table of groups needs few or none."""

    def __init__(self, parts: TalliesByKey, report: Callable[[Tally], Report]) -> None:
        self._positions = {group: at for at, group in enumerate(parts.keys.labels)}
        self._at = cache(lambda position: report(parts[position]))

    def __getitem__(self, group: Label) -> Report:
        return self._at(self._positions[group])

    def __iter__(self) -> Iterator[Label]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


class GroupedAccumulator(Keyed[Inner], Mapping[Label, Inner], kind=GroupedKind):
    """A read-only mapping from each group to a new accumulator of its rows.

    It takes the prototype's updates, with `groups`. Each of the prototype's scores gives a dict by group.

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
    >>> acc.recall("binary")
    {'en': 1.0, 'fr': 0.0}
    """

    _REPORTER = GroupedReporter

    def __init__(self, prototype: Inner) -> None:
        super().__init__(GroupedKind, prototype)

    def update(
        self, y_true: ArrayLike = ..., y_pred: ArrayLike = ..., *more: ArrayLike, groups: ArrayLike, **options: Any
    ) -> Self:
        """As the prototype's `update`.

        `groups` holds an integer, a string or a date for each sample, or for each item of the first axis.
        """
        given = [side for side in (y_true, y_pred) if side is not ...]  # A prototype may name them otherwise.
        return self._update("update", *given, *more, groups=groups, **options)

    def update_scores(self, y_true: ArrayLike, y_score: ArrayLike, *, groups: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update_scores`, with `groups`."""
        return self._update("update_scores", y_true, y_score, groups=groups, **options)

    def update_sets(self, y_true: ArrayLike, y_pred: ArrayLike, *, groups: ArrayLike, **options: Any) -> Self:
        """As the prototype's `update_sets`, with `groups`."""
        return self._update("update_sets", y_true, y_pred, groups=groups, **options)

    def add_counts(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        counts: ArrayLike,
        *more: ArrayLike,
        groups: ArrayLike,
        **options: Any,
    ) -> Self:
        """As the prototype's `add_counts`, with `groups`. For two models, `counts` comes after both predictions."""
        return self._update("add_counts", y_true, y_pred, counts, *more, groups=groups, **options)

    @overload
    def f1(self, average: Average, **options: Any) -> dict[Label, float]: ...
    @overload
    def f1(self, average: str | None, **options: Any) -> dict[Label, Any]: ...
    def f1(
        self,
        average: str | None,
        *,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
        zero_division: float = 0.0,
        **options: Any,
    ) -> dict[Label, Any]:
        """Each group's F1. A group that never saw `pos_label` scores `zero_division`."""
        # Only what was asked for is passed on, because not every kind of F1 takes all three.
        given = {name: value for name, value in {"labels": labels, "pos_label": pos_label}.items() if value is not None}
        given |= {"zero_division": zero_division} if zero_division != 0 else {}
        return self._read("f1", average, **given, **options)

    def score(self, name: str, **options: Any) -> dict[Label, float]:  # type: ignore[override]
        """Each group's score of this name."""
        return self._read("score", name, **options)

    def compute(self, **options: Any) -> dict[Label, dict[str, float]]:  # type: ignore[override]
        """Each group's `compute()`."""
        return self._read("compute", **options)

    def __getitem__(self, group: Label) -> Inner:
        label, parts = as_label(as_id(group)), self._parts()
        position = -1 if label is None else int(parts.keys.find(Column.of([label]))[0])
        if position < 0:
            raise KeyError(group)
        return self._prototype._with_counts(parts[position])

    def __iter__(self) -> Iterator[Label]:
        return iter(self._parts().keys.labels)

    def __len__(self) -> int:
        return len(self._parts())

    def _read(self, method: str, /, *arguments: Any, **options: Any) -> dict[Label, Any]:
        """What a method of the prototype gives for each group. In comparisons, groups of one name are paired."""
        parts, empty = self._parts(), self._prototype

        def call(tally: Tally, part_of: Callable[[Any], Inner]) -> Any:
            return self._call(empty._with_counts(tally), method, arguments, options, part_of)

        # All rows check the arguments, because a group may lack the positive label.
        call(self._kind.total(parts.tally), GroupedAccumulator.total)
        if options.get("pos_label") is not None and (label := as_label(options["pos_label"])) is not None:
            options["pos_label"] = Positive(label)
        groups = zip(parts.keys.labels, parts, strict=True)
        return {group: call(own, methodcaller("get", group, empty)) for group, own in groups}

    def _parts(self) -> TalliesByKey:
        """Each group's tally. The split is kept until the counts change, so a loop over groups makes it once."""
        tally, parts = self._store.read(), self._store.cache
        if not isinstance(parts, TalliesByKey) or parts.tally is not tally:
            parts = self._store.cache = TalliesByKey(self._kind.inner, tally)
        return parts
