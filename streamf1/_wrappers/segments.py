"""Precision, recall and F1 of many groups at once, for the table of groups in a report."""

import math

import numpy as np

from streamf1._multilabel.totals import Multilabel
from streamf1._scores import formulas
from streamf1._scores.classes import Classes
from streamf1._scores.counts import ClassCounts, divide
from streamf1._scores.table import Scope
from streamf1._state.column import Column
from streamf1._state.outcomes import by_keys
from streamf1._state.tables import Cells, Table, project
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array

RATIOS = {"precision": formulas.precision, "recall": formulas.recall, "f1": formulas.fbeta}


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
