"""How a batch of labels or scores becomes a confusion matrix."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamf1._core.kind import ANY_SCORE, Axis, Bounds, Kind, Update, counts_rows, index_axis
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.frames import count_booleans
from streamf1._inputs.one_hot import find_indicators
from streamf1._inputs.predictions import Rule, predict
from streamf1._inputs.settings import declaration, declared_labels, one_label, why_undeclared
from streamf1._lock import lazy
from streamf1._scores.decisions import SingleLabel
from streamf1._scores.table import BINARY_SCORES, Score, scores_of
from streamf1._state.column import Column
from streamf1._state.outcomes import DROPPED, FN, FP, TP, by_label, class_totals, outcomes_of
from streamf1._state.tables import Cells, Grid, Table, exact_sum
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import INT64_MAX, INT64_MIN, Array, ArrayLike, Label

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
        return Update(self._count_labels, self.label_bounds, True, self._tally_of, self.looks_like_indicators)

    @lazy
    def by_scores(self) -> Update:
        return Update(self._count_scores, self._score_bounds)

    @lazy
    def by_best_columns(self) -> Update:
        return Update(self._count_best_columns, self._best_column_bounds, True, self._of_columns)

    @lazy
    def by_logits(self) -> Update:
        """Scores of shape (rows, classes), whose best column is the prediction."""
        return Update(self._count_logits, self._logit_bounds, of_matrix=self._of_columns)

    @property
    def _of_columns(self) -> Callable[[Table, int], Tally] | None:
        """`Update.of_matrix` for predictions that are the numbers of columns, if those are the labels too."""
        return self._tally_of if self.declared is None or self.declared.span == range(len(self.declared)) else None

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

    def _tally_of(self, pairs: Table, rows: int) -> Tally:
        return self.tally((pairs if self.matrix else outcomes_of(pairs),), rows)

    @lazy
    def _scores_booleans(self) -> bool:
        """Whether both 0 and 1 are valid labels, and neither is ignored."""
        return self.ignore not in (0, 1) and (self.declared is None or (0 in self.declared and 1 in self.declared))

    def _count_scores(self, extras: Extras, y_true: ArrayLike, y_score: ArrayLike, *rule: Any) -> Tally:
        return self._count(*predict(extras, y_true, y_score, Rule(*rule), self.declared, self.ignore))

    def _count_logits(self, extras: Extras, y_true: ArrayLike, y_score: ArrayLike) -> Tally:
        return self._count_scores(extras, y_true, y_score, None, None, 1)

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
            return [Bounds(INT64_MIN, INT64_MAX, self.ignore)] * len(arrays)
        span = self.declared.span
        return [Bounds(span[0], span[-1], self.ignore)] * len(arrays) if span else None

    def looks_like_indicators(self, *sides: Array) -> bool:
        return find_indicators(sides, len(self.declared) if self.declared else None) is not None

    def _score_bounds(self, y_true: Array, y_score: Array, *rule: Any) -> list[Bounds] | None:
        threshold, class_axis, _ = rule
        span = self.declared.span if self.declared else range(y_score.shape[-1] if threshold is None else 2)
        if not span or y_true.ndim != 1 or class_axis not in (None, 1, -1) or (y_score.ndim == 1 and class_axis):
            return None
        return [Bounds(span[0], span[-1], self.ignore), ANY_SCORE]

    def _logit_bounds(self, y_true: Array, y_score: Array) -> list[Bounds] | None:
        has_all_classes = self.declared is None or len(self.declared) == y_score.shape[-1]
        return self._score_bounds(y_true, y_score, None, None, 1) if has_all_classes else None

    def _best_column_bounds(self, y_true: Array, best: Array, columns: int) -> list[Bounds] | None:
        span = self.declared.span if self.declared else range(columns)
        return [Bounds(span[0], span[-1], self.ignore), Bounds(0, columns - 1)] if span else None

    def totals(self, tally: Tally) -> SingleLabel:
        return SingleLabel(*self.class_totals(tally), tally.rows, self.declared, self.ignore)

    def class_totals(self, tally: Tally) -> tuple[Vocabulary, Array]:
        """The labels that occur, and an array (outcome, label) of their counts."""
        return class_totals(tally.tables[0]) if self.matrix else by_label(tally.tables[0])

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
