"""What a DiceAccumulator adds to the standard report: how each class fares over the cases."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamf1._dice.scores import DICE_SCORES
from streamf1._report import Addition, ClassScores, Report, Section
from streamf1._report.reporter import Reporter, SegmentRow
from streamf1._report.section import amount_text, counted, left_out, records, score_text
from streamf1._scores import formulas
from streamf1._scores.table import Scope
from streamf1._state.tally import Tally
from streamf1._text import and_more


class DiceReporter(Reporter):
    reported = tuple(DICE_SCORES)

    def report(self, tally: Tally, scope: Scope) -> Report:
        """The report, with a table of classes whose scores are means and quantiles over the cases."""
        report, cases = super().report(tally, scope), self.kind.totals(tally)
        shown = cases.shown(scope.labels).labels
        columns = {
            "label": shown,
            "f1": cases.means(formulas.fbeta, "skip_both")[shown],
            "median": np.array([cases.quantile(0.5, label, "skip_both") for label in shown]),
            "worst_tenth": np.array([cases.quantile(0.1, label, "skip_both") for label in shown]),
            "pooled": cases.pooled(shown),
            "jaccard": cases.means(formulas.jaccard, "skip_both")[shown],
            "cases": cases.cases("skip_both")[shown],
            "support": cases.cases("skip_true")[shown],
        }
        rows = records(columns)
        unknown, unseen = np.full(len(shown), math.nan), len(cases.chosen(scope.labels)) - len(shown)
        classes = ClassScores(shown, unknown, unknown, columns["f1"], columns["support"])
        table = _class_table(rows, list(_notes(cases.background, scope, unseen)), scope)
        return dataclasses.replace(
            report,
            by_class=report.by_class._replace(classes=classes, unseen=unseen),
            addition=Addition(class_table=table, details={"classes": rows, "empty": "skip_both"}),
            warnings=tuple(_never_found(rows, scope)),
        )

    def segment(self, tally: Tally, scope: Scope) -> SegmentRow:
        columns = super().segment(tally, scope)
        return {name: columns[name] for name in self.kind.computed()}


def _notes(background: int | None, scope: Scope, unseen: int) -> Iterator[str]:
    yield "A case is left out for a class that is on neither side of it (empty=skip_both)."
    if scope.labels is None and background is not None:
        yield f"The background, {scope.show(background)}, is in no mean."
    if unseen:
        yield f"In no case, and so in no mean: {counted(unseen, 'class', 'classes')}."


def _class_table(rows: list[dict[str, Any]], notes: list[str], scope: Scope) -> Section:
    title = "Dice by class, over cases"
    if len(rows) > scope.rows:
        title, notes = f"The {scope.rows} classes with the worst Dice", [left_out(len(rows) - scope.rows), *notes]
        rows = sorted(rows, key=lambda row: (not row["support"], row["f1"]))[: scope.rows]
    scores = "f1", "median", "worst_tenth", "pooled"
    lines: list[tuple[str, ...]] = [
        (scope.show(row["label"]), *(score_text(row[key]) for key in scores), amount_text(row["cases"])) for row in rows
    ]
    return Section(title, ("class", "mean", "median", "worst tenth", "pooled", "cases"), lines, notes)


def _never_found(rows: list[dict[str, Any]], scope: Scope) -> Iterator[str]:
    if missed := [scope.show(row["label"]) for row in rows if row["support"] and not row["pooled"]]:
        yield f"Never found in any case: {and_more(missed[:3], len(missed))}."
