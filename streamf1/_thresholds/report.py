"""What a ThresholdAccumulator adds to the standard report: bounds on its areas, and its operating points."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamf1._core.kind import Kind
from streamf1._report import Addition, Report, Section
from streamf1._report.reporter import Reporter, SegmentRow
from streamf1._report.section import left_out, score_text, threshold_text
from streamf1._scores.table import Scope
from streamf1._state.tally import Tally
from streamf1._thresholds.curves import Goal, OperatingPoint
from streamf1._thresholds.histograms import AREAS, Histograms
from streamf1._thresholds.ranking import Bounded
from streamf1._types import Array

WIDE = 0.02  # Bounds that are further apart than this get a warning.


class ThresholdReporter(Reporter):
    main = "average_precision"

    def __init__(
        self, kind: Kind, precision: Any = None, recall: Any = None, costs: Any = None, **options: Any
    ) -> None:
        super().__init__(kind, **options)
        self.reported = [name for name in kind.computed() if name != "best_threshold"]
        has_goal = any(value is not None for value in (precision, recall, costs))
        self.goal = Goal.checked(precision, recall, costs) if has_goal else None

    def report(self, tally: Tally, scope: Scope) -> Report:
        """With several labels, the areas are macro averages, and the points are of one threshold for all labels."""
        report, goal = super().report(tally, scope), self.goal
        totals = self.kind.totals(tally).among(scope.labels)
        areas = {name: totals.area(formula, "macro") for name, (_, formula) in AREAS.items()}
        points = _points(totals, totals.pooled, goal)
        details = _as_dicts({**areas, **points})
        tables = [_bounds_table(areas, totals), _points_table(points, goal, totals)]
        if totals.labels:
            labelled = zip(totals.listed, totals, strict=True)
            details["labels"] = [{"label": label, **_of_label(totals, own, goal)} for label, own in labelled]
            tables.append(_label_table(details["labels"], scope))
        warnings = (*_undefined(totals), *_wide(areas, totals, report.n_samples))
        if goal and math.isnan(points["chosen"].threshold):
            warnings += (f"No threshold on the grid gives {goal}.",)
        if goal and points["chosen"].threshold == math.inf:
            warnings += ("Flagging nothing costs less than any threshold on the grid, so the threshold is infinity.",)
        addition = Addition(tuple(tables), details=details, figures=totals.plots, totals=totals)
        return dataclasses.replace(report, addition=addition, warnings=warnings)

    def segment(self, tally: Tally, scope: Scope) -> SegmentRow:
        """One group's row: both areas, and its own best threshold or the one that meets the goal."""
        totals, goal = self.kind.totals(tally).among(scope.labels), self.goal
        positives = float(totals.pooled[:, 1].sum())
        row = {"positives": ("positives", positives)}
        row |= {name: (title, totals.area(formula, "macro").estimate) for name, (title, formula) in AREAS.items()}
        for key, point in _points(totals, totals.pooled, goal).items():
            fields = {"threshold": f"{key} threshold"} | (
                {"precision": "precision", "recall": "recall"} if key == "chosen" else {"f1": "F1"}
            )
            row |= {
                f"{key}_{name}": (title, getattr(point, name) if positives else math.nan)
                for name, title in fields.items()
            }
        return row


def _points(totals: Histograms, histogram: Array, goal: Goal | None) -> dict[str, OperatingPoint[float]]:
    return {"best": totals.point(histogram, None)} | ({"chosen": totals.point(histogram, goal)} if goal else {})


def _of_label(totals: Histograms, histogram: Array, goal: Goal | None) -> dict[str, Any]:
    areas = {name: formula(histogram) for name, (_, formula) in AREAS.items()}
    return _as_dicts({**areas, **_points(totals, histogram, goal)})


def _as_dicts(results: dict[str, Any]) -> dict[str, Any]:
    return {name: result._asdict() for name, result in results.items()}


def _undefined(totals: Histograms) -> Iterator[str]:
    one_sided = sum(not own.any(0).all() for own in totals)
    if one_sided and totals.labels:
        yield f"The macro areas leave out {one_sided:,} of {totals.labels:,} labels, which lack positives or negatives."
    elif one_sided:
        yield f"No row is {'negative' if totals.pooled[:, 1].any() else 'positive'}, so the areas are undefined."


def _wide(areas: dict[str, Bounded[float]], totals: Histograms, rows: int) -> Iterator[str]:
    """Warn of wide bounds, unless each score has a bin of its own, so that no grid could do better."""
    wide = [f"{AREAS[name][0]} {low:.3f} to {high:.3f}" for name, (_, low, high) in areas.items() if high - low > WIDE]
    if wide and any(np.count_nonzero(own.any(1)) < rows for own in totals):
        yield (
            f"The bounds are wide ({'; '.join(wide)}), because scores share bins. To narrow them, count with finer "
            "thresholds= where the scores lie, or spread the scores out, as logits do. "
            "If the scores that share a bin are truly equal, the estimates are exact."
        )


def _bounds_table(areas: dict[str, Bounded[float]], totals: Histograms) -> Section:
    suffix = " macro" if totals.labels else ""
    rows: list[tuple[str, ...]] = [
        (AREAS[name][0] + suffix, score_text(low, 4), score_text(high, 4)) for name, (_, low, high) in areas.items()
    ]
    return Section("Scores are binned, so the exact areas lie in these bounds", ("area", "low", "high"), rows, [])


def _points_table(points: dict[str, OperatingPoint[float]], goal: Goal | None, totals: Histograms) -> Section:
    titles = {"best": "best F1", "chosen": str(goal)}
    rows = [(titles[name], threshold_text(point[0]), *map(score_text, point[1:])) for name, point in points.items()]
    title = "One threshold for all labels, micro average" if totals.labels else "Thresholds"
    return Section(title, ("goal", "threshold", "precision", "recall", "F1"), rows, [])


def _label_table(labels: list[dict[str, Any]], scope: Scope) -> Section:
    title, notes = "By label, at its own best threshold", []
    if len(labels) > scope.rows:
        title = f"The {scope.rows} labels with the worst F1, at their own best thresholds"
        notes.append(left_out(len(labels) - scope.rows))
        labels = sorted(labels, key=lambda label: label["best"]["f1"])[: scope.rows]
    rows = [
        (
            scope.show(label["label"]),
            *(score_text(label[name]["estimate"]) for name in AREAS),
            threshold_text(label["best"]["threshold"]),
            score_text(label["best"]["f1"]),
        )
        for label in labels
    ]
    return Section(title, ("label", *(title for title, _ in AREAS.values()), "threshold", "F1"), rows, notes)
