"""The main scores of every group, side by side."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamf1._lock import lazy
from streamf1._report.section import records
from streamf1._scores import formulas
from streamf1._scores.classes import Classes
from streamf1._scores.counts import ClassCounts, divide
from streamf1._scores.decisions import Multilabel
from streamf1._scores.table import Scope
from streamf1._state.column import Column
from streamf1._state.outcomes import by_keys
from streamf1._state.tables import Cells, Table, project
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array

# ISO text of a month, a day or a time, which may follow other keys.
TIME = re.compile(r"(?:(.*)/)?(\d{4}-\d\d(?:-\d\d(?:T[\d:.]+)?)?)", re.DOTALL)
RATIOS = {"precision": formulas.precision, "recall": formulas.recall, "f1": formulas.fbeta}


@dataclass(frozen=True, eq=False)
class Segments:
    """A column for each amount or score, with an item for each group. An undefined score is NaN."""

    groups: Array
    columns: Mapping[str, Array]
    titles: Mapping[str, str]
    main: str  # The column that groups are ranked by.

    @lazy
    def are_times(self) -> bool:
        return self.groups.dtype == object and all(map(TIME.fullmatch, self.groups))

    @lazy
    def order(self) -> Array:
        """Times are in order. Other groups come worst first, larger ones first on ties, and undefined ones last."""
        if self.are_times:
            return np.argsort([group.rpartition("/")[2] for group in self.groups], kind="stable")
        return np.lexsort((-self.columns["rows"], self.columns[self.main]))

    def records(self) -> list[dict[str, Any]]:
        columns = {"group": self.groups, **self.columns}
        return records({name: column[self.order] for name, column in columns.items()})


def by_group(outcomes: Table, groups: Vocabulary, whole: Classes, average: str, scope: Scope) -> dict[str, Array]:
    """Precision, recall and F1 of all groups at once, from their table (group, ..., label, outcome)."""
    owners, labels, counts = _per_class(outcomes, groups)
    chosen, classes = ~labels.equals(whole.ignore_index), None
    if average == "binary":
        chosen = labels.equals(scope.positive)
    elif scope.labels is not None or (isinstance(whole, Multilabel) and whole.declared):
        listed = Vocabulary(Column.of(whole.shown(scope.labels).labels.tolist()))
        chosen, classes = listed.find(labels) >= 0, len(listed)
    owners, counts = owners[chosen], counts.take(chosen)

    def sums(values: Array) -> Array:
        return np.bincount(owners, values, len(groups))

    totals = ClassCounts(*map(sums, counts))
    if average != "macro":
        ratios = {name: formula(totals, math.nan) for name, formula in RATIOS.items()}
        return {"positives": totals.support, **ratios}
    occurring = sums(counts.support + counts.fp > 0)
    terms = occurring if classes is None else np.where(occurring > 0, classes, 0)
    return {name: divide(sums(formula(counts, 0.0)), terms, math.nan) for name, formula in RATIOS.items()}


def _per_class(outcomes: Table, groups: Vocabulary) -> tuple[Array, Column, ClassCounts]:
    """For each class in each group: the group's position, the label, and its counts."""
    cells = project(outcomes, 0, -2, -1).cells()
    (group, label), counts = by_keys(cells if cells.columns else Cells.of([Column.of([])] * 3))
    return groups.find(group), label, ClassCounts(*counts.astype(np.float64))
