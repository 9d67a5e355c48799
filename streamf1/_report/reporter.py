"""How a kind's counts become a report. A feature subclasses `Reporter` to add its own sections."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

from streamf1._core.kind import Kind
from streamf1._core.scoring import scores_among
from streamf1._report.build import build_report
from streamf1._report.contents import Intervals
from streamf1._report.report import Report
from streamf1._scores.table import Scope
from streamf1._state.tables import Table
from streamf1._state.tally import Tally

SegmentRow: TypeAlias = dict[str, tuple[str, float]]  # The title and the value of each column, by name.


class Reporter:
    """The standard report of any kind. `options` are the keywords of `report()` that only some features take."""

    reported: Sequence[str] = ()  # The names of the scores that are shown; by default, those of `compute()`.
    main: str | None = None  # The score that leads the page and ranks groups; by default, F1.

    def __init__(self, kind: Kind, **options: Any) -> None:
        if options:
            raise TypeError(f"The report of a {kind.name} takes no {next(iter(options))}.")
        self.kind, self.reported = kind, self.reported or kind.computed()

    def report(self, tally: Tally, scope: Scope) -> Report:
        """The report without intervals. A feature with more to say gives it an `Addition`."""
        scores = scores_among(self.kind, self.reported, scope)
        return build_report(self.kind.totals(tally), tally, scores, self.headline(scope), scope)

    def intervals(self, tally: Tally, scope: Scope, level: float) -> Intervals:
        """The confidence interval of each usual score that has one."""
        name = self.kind.name
        raise ValueError(
            f"A {name} has no intervals of its own. Count with ClusteredAccumulator({name}(...)), "
            "and pass each row's number as clusters= if the rows are independent."
        )

    def segment(self, tally: Tally, scope: Scope) -> SegmentRow:
        """One group's row in a table of groups."""
        totals, scores = self.kind.totals(tally), scores_among(self.kind, self.reported, scope)
        return {score.name: (score.title, score.read(totals, scope)) for score in scores}

    def outcomes(self, tally: Tally) -> Table | None:
        """The table (..., label, outcome) with any keys in front. With it, all groups are scored at once."""
        return None

    # The rest serves every feature as it is.

    def report_with_intervals(self, tally: Tally, scope: Scope) -> Report:
        """The report, with intervals if the scope has a level."""
        if scope.level is None:
            return self.report(tally, scope)
        intervals = self.intervals(tally, scope, scope.level)
        return dataclasses.replace(self.report(tally, scope), intervals=intervals, scope=scope)

    def headline(self, scope: Scope) -> str:
        """The name of the main score."""
        usual = "f1_macro" if scope.pos_label is None else "f1_binary"
        return self.main or (usual if usual in self.kind.scores() else self.reported[0])

    def usual_names(self, scope: Scope) -> list[str]:
        """The names of the scores that the report or `compute()` gives."""
        names = list(dict.fromkeys([*self.reported, *self.kind.computed()]))
        return [score.name for score in scores_among(self.kind, names, scope)]
