"""How a batch of labels or scores becomes a confusion matrix."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamf1 import _kernels
from streamf1._core.kind import ANY_INTEGER, ANY_SCORE, Axis, Bounds, Kind, Update, counts_rows, index_axis
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.frames import count_booleans
from streamf1._inputs.one_hot import find_indicators
from streamf1._inputs.predictions import Rule, best_columns, predict
from streamf1._inputs.settings import declaration, declared_labels, one_label, why_undeclared
from streamf1._lock import lazy
from streamf1._scores.decisions import SingleLabel
from streamf1._scores.table import BINARY_SCORES, Score, scores_of
from streamf1._state.column import Column
from streamf1._state.outcomes import DROPPED, FN, FP, TP, by_label, class_totals, outcomes_of
from streamf1._state.tables import Cells, Grid, Table, exact_sum
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array, ArrayLike, Label

_SCORES = scores_of(SingleLabel)


@dataclass(frozen=True, eq=False)
class ConfusionKind(Kind):
    """One table: (true, predicted), or without the matrix (label, outcome)."""

    declared: Vocabulary | None
    ignore: Label | None
    matrix: bool = True

    @classmethod
    def of(cls, num_classes: int | None, labels: ArrayLike, ignore_index: Label | None, matrix: bool = True) -> Self:
        declared = declared_labels("num_classes", num_classes, labels)
        return cls(declared, None if ignore_index is None else one_label("ignore_index", ignore_index), matrix)

    def settings(self) -> dict[str, Any]:
        return {**declaration("num_classes", self.declared), "ignore_index": self.ignore, "matrix": self.matrix}

    def axes(self) -> Sequence[Sequence[Axis]]:
        label = Axis(self.declared, self.ignore)
        return [(label, label) if self.matrix else (label, index_axis(DROPPED))]

    def renamed(self, labels: Mapping[Any, Label]) -> Self:
        if self.declared or self.ignore is None:
            return self
        ignore = one_label(f"labels[{self.ignore!r}]", labels.get(self.ignore, self.ignore))
        return dataclasses.replace(self, ignore=ignore)

    @lazy
    def by_labels(self) -> Update:
        return Update(self._count_labels, self.label_bounds, True, self._count_valid_labels, self.looks_like_indicators)

    @lazy
    def by_scores(self) -> Update:
        return Update(self._count_scores, self._score_bounds, of_buffered=self._count_valid_scores)

    @lazy
    def by_best_columns(self) -> Update:
        return Update(self._count_best_columns, self._best_column_bounds, itemwise=True)

    @lazy
    def by_counts(self) -> Update:
        return Update(self._count_labels)

    def _count_labels(self, extras: Extras, y_true: ArrayLike, y_pred: ArrayLike, counts: ArrayLike = None) -> Tally:
        is_plain = counts is None and extras.weights is None and extras.mask is None and not extras.keys
        if is_plain and self._scores_booleans and (matrix := count_booleans(y_true, y_pred)) is not None:
            return self._tally_of(Grid((0, 0), matrix), len(y_true))
        batch = Batch.of_labels(extras, {"y_true": y_true, "y_pred": y_pred}, self.ignore, counts)
        batch.check_for_indicators(self.declared)
        return self._count(batch, self.declared)

    def _count_valid_labels(self, true: Array, pred: Array) -> Tally:
        """Count buffered labels, which are checked already. It speeds up loops that read after every batch."""
        if self.declared is None:
            span: range | None = range(max(true.item(true.argmax()), pred.item(pred.argmax()), 0) + 1)
        else:
            span = self.declared.span
        ignore = self.ignore if isinstance(self.ignore, int) else None
        pairs = _kernels.counters.count_rows((true, pred), None, None, ignore, 0, (span, span))
        return self._tally_of(pairs, len(true) if ignore is None else int(pairs.counts.sum()))

    def _count_valid_scores(self, true: Array, scores: Array, *rule: Any) -> Tally:
        """As `_count_valid_labels`, for buffered scores."""
        if (best := best_columns(true, scores, Rule(*rule), self.declared)) is None:
            return self._count_scores(Extras(), true, scores, *rule)
        return self._count_valid_labels(true, self.declared.at(best).codes if self.declared else best)

    def _tally_of(self, pairs: Table, rows: int) -> Tally:
        return self.tally((pairs if self.matrix else outcomes_of(pairs),), rows)

    @lazy
    def _scores_booleans(self) -> bool:
        """Whether both 0 and 1 are valid labels, and neither is ignored."""
        return self.ignore not in (0, 1) and (self.declared is None or (0 in self.declared and 1 in self.declared))

    def _count_scores(self, extras: Extras, y_true: ArrayLike, y_score: ArrayLike, *rule: Any) -> Tally:
        return self._count(*predict(extras, y_true, y_score, Rule(*rule), self.declared, self.ignore))

    def _count_best_columns(self, extras: Extras, y_true: ArrayLike, best: Array, columns: int) -> Tally:
        batch = Batch.of_labels(extras, {"y_true": y_true}, self.ignore)
        classes = self.declared or Vocabulary(range(columns))
        batch.columns["y_score"] = classes.at(best.ravel())
        return self._count(batch, classes)

    def _count(self, batch: Batch, allowed: Vocabulary | None) -> Tally:
        pairs = self.joint_table(batch, allowed)
        return self.batch_tally(batch, [pairs if self.matrix else outcomes_of(pairs)])

    def joint_table(self, batch: Batch, allowed: Vocabulary | None) -> Table:
        """The table of a batch's columns. It counts first, and then checks the few labels that turned up."""
        columns = list(batch.columns.values())
        table = batch.table(columns, allowed.span if allowed else None)
        if allowed is not None and not allowed.covers(table, len(columns), self.ignore):
            why = why_undeclared("num_classes", allowed) if self.declared else _why_no_column(allowed)
            batch.refuse_unknown(allowed, self.ignore, why)
        return table

    def label_bounds(self, *arrays: Array) -> list[Bounds] | None:
        """The integers that are valid as any label, if the classes are a run of integers or are discovered."""
        if self.declared is None:
            return [ANY_INTEGER] * len(arrays)
        span = self.declared.span
        return [Bounds(span[0], span[-1], self.ignore)] * len(arrays) if span else None

    def looks_like_indicators(self, *sides: Array) -> bool:
        return find_indicators(sides, self.declared and len(self.declared)) is not None

    def _score_bounds(self, y_true: Array, y_score: Array, *rule: Any) -> list[Bounds] | None:
        threshold, class_axis, _ = rule
        span = self.declared.span if self.declared else range(y_score.shape[-1] if threshold is None else 2)
        if not span or y_true.ndim != 1 or class_axis not in (None, 1, -1) or (y_score.ndim == 1 and class_axis):
            return None
        return [Bounds(span[0], span[-1], self.ignore), ANY_SCORE]

    def _best_column_bounds(self, y_true: Array, best: Array, columns: int) -> list[Bounds] | None:
        span = self.declared.span if self.declared else range(columns)
        return [Bounds(span[0], span[-1], self.ignore), Bounds(0, columns - 1)] if span else None

    def totals(self, tally: Tally) -> SingleLabel:
        seen, outcomes = class_totals(tally.tables[0]) if self.matrix else by_label(tally.tables[0])
        return SingleLabel(seen, outcomes, tally.rows, self.declared, self.ignore)

    def scores(self) -> Mapping[str, Score]:
        return _SCORES

    def computed(self) -> Sequence[str]:
        f1 = "f1_micro", "f1_macro", "f1_weighted"
        return *f1, *BINARY_SCORES, "precision_macro", "recall_macro", "accuracy", "mcc"

    def cells(self, tally: Tally, call: str) -> Cells:
        """The matrix's cells that are not zero. `call` names who needs them, for the error."""
        if not self.matrix:
            raise ValueError(f"{call} needs the matrix's cells, and matrix=False keeps only per-class totals.")
        return tally.tables[0].cells() if tally.rows else Cells.of([Column.of([])] * 2)

    def is_valid(self, tally: Tally) -> bool:
        (table,) = tally.tables
        if tally.width is not None or not table.counts.size:
            return False
        if self.matrix:
            return counts_rows(table, tally.rows) and not table.used(0).equals(self.ignore).any()
        seen, totals = by_label(table)
        if totals[[TP, FN]][:, seen.column.equals(self.ignore)].any():
            return False
        if totals.dtype.kind == "f":
            return bool(totals[[TP, FN]].any() and np.isclose(totals[FP].sum(), totals[FN].sum(), 1e-6, 0))
        hits, alarms, misses = map(exact_sum, totals[:DROPPED])
        return alarms == misses and hits + misses == tally.rows


def _why_no_column(classes: Vocabulary) -> str:
    return (
        f", but y_score scores the classes {classes}. Declare the classes of its columns with labels=[...], "
        "negative first if there is a threshold; or, if this marks padding, set ignore_index."
    )
