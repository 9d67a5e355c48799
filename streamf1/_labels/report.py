"""What a ConfusionAccumulator adds to the standard report: its largest mistakes, and intervals."""

import dataclasses

import numpy as np

from streamf1._intervals import independent
from streamf1._labels.kind import ConfusionKind
from streamf1._report import Confusion, Report
from streamf1._report.contents import Intervals
from streamf1._report.reporter import Reporter
from streamf1._scores.table import REPORTED_F1, Scope
from streamf1._state.outcomes import outcomes_of
from streamf1._state.tables import Cells, Table
from streamf1._state.tally import Tally


class ConfusionReporter(Reporter):
    kind: ConfusionKind
    reported = "accuracy", *REPORTED_F1, "balanced_accuracy", "mcc", "kappa"

    def report(self, tally: Tally, scope: Scope) -> Report:
        report = super().report(tally, scope)
        if not self.kind.matrix:
            return report
        cells = self.kind.cells(tally, "report")
        by_class = report.by_class._replace(confusions=largest_mistakes(cells, 10), cells=cells)
        return dataclasses.replace(report, by_class=by_class)

    def intervals(self, tally: Tally, scope: Scope, level: float) -> Intervals:
        return independent.reported_intervals(self.kind, tally, self.usual_names(scope), scope, level)

    def outcomes(self, tally: Tally) -> Table:
        return outcomes_of(tally.tables[0]) if self.kind.matrix else tally.tables[0]


def largest_mistakes(cells: Cells, n: int) -> list[Confusion]:
    true, pred = cells.columns
    mistakes = np.flatnonzero(true.values() != pred.values())
    top = cells.take(mistakes[np.argsort(-cells.counts[mistakes], kind="stable")[:n]])
    return list(zip(*(column.values().tolist() for column in top.columns), top.counts.tolist(), strict=True))
