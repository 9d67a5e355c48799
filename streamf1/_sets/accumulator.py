"""SetAccumulator: F1 of open-ended items, such as extracted triples or the words of an answer."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from streamf1._base import methods
from streamf1._base.mergeable import Mergeable
from streamf1._core.kind import Axis, Kind, Update, counts_rows, index_axis
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.ragged import as_list
from streamf1._inputs.settings import one_flag
from streamf1._lock import lazy
from streamf1._report import Addition, Report, Section
from streamf1._report.reporter import Reporter, SegmentRow
from streamf1._report.section import amount_text
from streamf1._scores.averaging import PosLabel, Totals
from streamf1._scores.counts import ClassCounts
from streamf1._scores.table import SCORES, Scope, Score
from streamf1._sets.items import Overlap, match_answers, match_items
from streamf1._state.column import Column
from streamf1._state.tables import Cells, add_up
from streamf1._state.tally import Tally
from streamf1._types import Array, ArrayLike

_NAMES = [f"{name}_{average}" for name in ("f1", "precision", "recall") for average in ("micro", "samples")]
_SCORES = {name: SCORES[name] for name in _NAMES}
_SCORES["accuracy"] = SCORES["accuracy"]._replace(title="accuracy (whole rows)")


class Overlaps(Totals):
    """Each distinct (TP, FP, FN) of a single row, and how many rows had it."""

    averages: ClassVar[tuple[str, ...]] = ("micro", "samples")

    def __init__(self, cells: Cells, rows: int) -> None:
        tp, fp, fn = (column.astype(np.int64) for column in cells.integers(3))
        self.counts, self.amounts, self.rows = ClassCounts(tp, fp, fn, np.zeros_like(tp)), cells.counts, rows

    def terms(self, average: str, labels: ArrayLike, pos_label: PosLabel) -> tuple[ClassCounts, Array | None]:
        if labels is not None or pos_label is not None:
            raise ValueError("A SetAccumulator keeps no items to choose among. Leave labels and pos_label out.")
        amounts = self.amounts.astype(np.float64)
        if average == "samples":
            return self.counts, amounts
        return ClassCounts(*(counts * amounts for counts in self.counts)).summed(), None

    def accuracy(self) -> float:
        right = self.amounts[(self.counts.fp == 0) & (self.counts.fn == 0)]
        return right.sum().item() / self.amounts.sum().item() if self.rows else math.nan

    def why_no(self, average: Any) -> str:
        return f"{super().why_no(average)} Items are not kept; for F1 by label, use MultilabelAccumulator.update_sets."


@dataclass(frozen=True, eq=False)
class SetKind(Kind):
    """One table: the (TP, FP, FN) of single rows."""

    repeats: bool

    def settings(self) -> dict[str, Any]:
        return {"repeats": self.repeats}

    def axes(self) -> Sequence[Sequence[Axis]]:
        return [[index_axis(2**31)] * 3]

    @lazy
    def by_items(self) -> Update:
        return Update(self._count_items)

    @lazy
    def by_answers(self) -> Update:
        return Update(self._count_answers)

    def _count_items(self, extras: Extras, y_true: ArrayLike, y_pred: ArrayLike) -> Tally:
        match = partial(match_items, repeats=self.repeats, warnings=extras.warnings)
        return self._count(extras, match, y_true=y_true, y_pred=y_pred)

    def _count_answers(self, extras: Extras, references: ArrayLike, answers: ArrayLike) -> Tally:
        if not self.repeats:
            raise ValueError("update_answers counts a repeated word each time. Construct with repeats=True.")
        return self._count(extras, match_answers, references=references, answers=answers)

    def _count(self, extras: Extras, match: Callable[..., list[Overlap]], **sides: ArrayLike) -> Tally:
        extras, values = extras.to_host(*sides.values())
        (true_name, pred_name), (true, pred) = sides, map(as_list, sides, values)
        if len(true) != len(pred):
            raise ValueError(
                f"{pred_name} has {len(pred):,} rows, but {true_name} has {len(true):,}. Pass the same rows."
            )
        batch = Batch((len(true),), extras)
        rows = np.flatnonzero(batch.kept())
        counts = np.fromiter(chain.from_iterable(match(true, pred, rows.tolist())), np.int64, 3 * len(rows))
        return self.batch_tally(batch, [add_up([batch.cells(rows, map(Column, counts.reshape(-1, 3).T))])])

    def is_valid(self, tally: Tally) -> bool:
        return tally.width is None and counts_rows(tally.tables[0], tally.rows)

    def totals(self, tally: Tally) -> Overlaps:
        return Overlaps(tally.tables[0].cells(), tally.rows)

    def scores(self) -> Mapping[str, Score]:
        return _SCORES


class SetReporter(Reporter):
    def __init__(self, kind: SetKind, **options: Any) -> None:
        super().__init__(kind, **options)
        # Answers are scored by the mean over questions, and extracted items by micro F1.
        self.main = "f1_samples" if kind.repeats else "f1_micro"

    def segment(self, tally: Tally, scope: Scope) -> SegmentRow:
        row = super().segment(tally, scope)
        return {name: row[name] for name in ("f1_micro", "f1_samples", "accuracy")}

    def report(self, tally: Tally, scope: Scope) -> Report:
        report, totals = super().report(tally, scope), self.kind.totals(tally)
        # As Python's own numbers, which cannot overflow.
        tp, fp, fn = (np.dot(counts.astype(object), totals.amounts.astype(object)) for counts in totals.counts[:3])
        items = {"true": tp + fn, "predicted": tp + fp, "matched": tp}
        empty = totals.amounts[(totals.counts.support == 0) & (totals.counts.fp == 0)].sum().item()
        notes = []
        if empty:
            credit = empty / totals.amounts.sum().item()
            notes.append(
                f"{credit:.1%} of the rows are empty on both sides, and score 0 in F1 samples. With zero_division=1, "
                f"as in SQuAD 2, it is {report.scores['f1']['samples'] + credit:.3f}."
            )
        table = Section("Items", tuple(items), [tuple(map(amount_text, items.values()))], notes, 0)
        return dataclasses.replace(report, addition=Addition((table,), details={"items": items, "n_empty": empty}))


class SetAccumulator(Mergeable, kind=SetKind):
    """Counts rows of open-ended items. Items are compared within their row, and never stored.

    The averages are "micro", over all items, and "samples", the mean over rows. `accuracy` is the share of
    rows that match wholly.

    Parameters
    ----------
    repeats : bool
        Rows are bags: an item matches as often as both sides have it. Otherwise a repeated item counts once.

    Examples
    --------
    >>> acc = SetAccumulator().update([[("Oslo", "Norway"), ("Lima", "Peru")]], [[("Oslo", "Norway")]])
    >>> acc.precision("micro"), acc.recall("micro")
    (1.0, 0.5)
    >>> SetAccumulator(repeats=True).update_answers([["dog", "red cat sat"]], ["The red cat!"]).f1("samples")
    0.8
    """

    _kind: SetKind
    _REPORTER = SetReporter

    f1, fbeta, precision, recall = methods.f1, methods.fbeta, methods.precision, methods.recall
    accuracy = methods.accuracy

    def __init__(self, *, repeats: bool = False) -> None:
        super().__init__(SetKind(one_flag("repeats", repeats)))

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Count one collection of hashable items a row, and return this accumulator."""
        self._store.update(self._kind.by_items, (y_true, y_pred), sample_weight, mask)
        return self

    def update_answers(
        self, references: ArrayLike, answers: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Count the words of each answer against its best reference, as SQuAD does. It needs `repeats=True`.

        A row of `references` is a string, a list of strings, or SQuAD's `{"text": [...]}`. With none, the right
        answer is the empty one. SQuAD's F1 is then `f1("samples", zero_division=1)`.
        """
        self._store.update(self._kind.by_answers, (references, answers), sample_weight, mask)
        return self
