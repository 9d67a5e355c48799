"""The base of the accumulators that merge, and what their kind's scores give them: `compute` and the report."""

import dataclasses
from collections.abc import KeysView, Mapping
from typing import Any, ClassVar, Self, TypeVar

from streamf1._base import renaming
from streamf1._base.accumulator import Accumulator
from streamf1._core import scoring
from streamf1._core.kind import Kind, empty_tally
from streamf1._core.store import Store
from streamf1._report import Report
from streamf1._report.gates import Scorer
from streamf1._report.layout import rows_to_show
from streamf1._report.reporter import Reporter
from streamf1._scores.table import SHOWN_ROWS, Scope
from streamf1._state.tally import Tally
from streamf1._text import quote
from streamf1._types import ArrayLike, Label


class Mergeable(Accumulator):
    """An accumulator whose counts add up in any order, and which has the scores of its kind."""

    _store: Store
    _REPORTER: ClassVar[type[Reporter]] = Reporter

    def __init__(self, kind: Kind) -> None:
        self._kind, self._store = kind, Store(empty_tally(kind))

    def merge(self, *others: Self) -> Self:
        """Add the counts of accumulators with the same settings, and return this one.

        Labels align by value. The others stay unchanged.
        """
        for other in others:
            self._check_alike(other, "merge")
        self._store.add(*[other._store.read() for other in others])
        return self

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self.copy().merge(other)

    def __radd__(self, other: int) -> Self:
        """Let `sum(shards)` work, which starts from 0."""
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def score(self, name: str, *, labels: ArrayLike = None, pos_label: Label | None = None) -> float:
        """One score by its name: a key of `compute()`, or any other average of it, such as "recall_weighted"."""
        return scoring.score(self._kind, self._totals(), name, Scope(labels, pos_label))

    def compute(
        self, *, pos_label: Label | None = None, classwise: bool = False, labels: ArrayLike = None
    ) -> dict[str, float]:
        """The usual scores as one flat dict, for loggers.

        Parameters
        ----------
        pos_label : int or str, optional
            Adds `f1_binary`, `precision_binary` and `recall_binary`.
        classwise : bool
            Adds `f1/<label>` for each class.
        labels : sequence, optional
            The classes that the averages run over.
        """
        return scoring.compute(self._kind, self._totals(), Scope(labels, pos_label), classwise)

    def report(
        self,
        *,
        pos_label: Label | None = None,
        labels: ArrayLike = None,
        names: Mapping[Any, str] | None = None,
        level: float | None = None,
        rows: int | None = SHOWN_ROWS,
        **options: Any,
    ) -> Report:
        """The scores, by class where there are classes, and what looks wrong. It prints as tables.

        Parameters
        ----------
        pos_label : int or str, optional
            The class of the binary scores.
        labels : sequence, optional
            The classes that count. A prediction of any other is only a miss.
        names : mapping, optional
            Display names for the labels, such as a model's `id2label`.
        level : float, optional
            Adds confidence intervals at this level, such as 0.95.
        rows : int or None
            How many classes or groups are printed, the worst first. None prints all.
        precision, recall, costs : optional
            For thresholds only: adds the point that `threshold_for` chooses.
        """
        if not isinstance(names, Mapping | None):
            raise TypeError(f"names is {quote(names)}. Pass a mapping from labels to names: dict(enumerate(names)).")
        tally, reporter = self._store.read(), self._reporter(**options)
        shown = None if names is None else {str(label): str(name) for label, name in names.items()}
        if isinstance(labels, list | KeysView):
            labels = list(labels)  # The report reads them again later, and may be pickled.
        scope = Scope(labels, pos_label, shown, level, rows_to_show(rows))
        return self._report(reporter, scoring.checked_scope(self._kind, self._kind.totals(tally), scope), tally)

    def renamed(self, labels: Mapping[Any, Label], groups: Mapping[Any, Label] | None = None) -> Self:
        """A new accumulator in which discovered labels and groups have other names.

        Groups that are given one name add up. So do labels, where there is a confusion matrix; otherwise it raises.
        It also raises if the names would mix strings and numbers, or if a true label would be `ignore_index`.
        """
        kind, tally = renaming.renamed(self._kind, self._store.read(), labels, groups or {})
        return self._of_kind(kind)._with_total(tally)

    def _report(self, reporter: Reporter, scope: Scope, tally: Tally) -> Report:
        """The report of these counts, which keeps them for its gates."""
        scorer = Scorer(self._with_total(tally), scope)
        return dataclasses.replace(reporter.report_with_intervals(tally, scope), scorer=scorer)

    def _reporter(self, **options: Any) -> Reporter:
        return self._REPORTER(self._kind, **options)

    def _totals(self) -> Any:
        return self._kind.totals(self._store.read())

    def _with_counts(self, *tallies: Tally) -> Self:
        """A new accumulator like this one, of these counts alone."""
        twin = self._with_store(Store(empty_tally(self._kind)))
        twin._store.add(*tallies)
        return twin

    def _with_total(self, total: Tally) -> Self:
        """As `_with_counts`, for a tally that is added up already."""
        return self._with_store(Store(empty_tally(self._kind), total))

    def _of_kind(self, kind: Kind) -> Self:
        """A new, empty accumulator like this one, with other settings."""
        twin = self._with_counts()
        twin._kind = kind
        return twin


Inner = TypeVar("Inner", bound=Mergeable)
