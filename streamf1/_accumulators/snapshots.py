"""Per-class counts with their labels: which classes a score is about."""

import math

import numpy as np

from streamf1._inputs.settings import distinct_labels, one_label
from streamf1._lock import lazy
from streamf1._scores.averaging import Selection, Snapshot
from streamf1._scores.counts import ClassCounts
from streamf1._state.column import Column
from streamf1._state.outcomes import DROPPED, FN, FP, TP
from streamf1._state.tables import Cells
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label

UNKNOWN_ROW = -1


class Classes(Snapshot):
    """The classes of single-label data."""

    multilabel = False
    knows_rows = True

    def __init__(
        self, seen: Vocabulary, totals: Array, rows: int, declared: Vocabulary | None, ignore_index: Label | None
    ) -> None:
        self.seen, self.rows, self.declared, self.ignore_index = seen, rows, declared, ignore_index
        self.totals = totals
        # A group's `pos_label` is judged by the labels of all groups.
        self.whole: Classes = self

    @lazy
    def total(self) -> float:
        """The number of rows, or their weight."""
        return (self.totals[TP] + self.totals[FN]).sum().item()  # type: ignore[no-any-return]

    @lazy
    def counts(self) -> ClassCounts:
        """Of each class seen, and last of any class that was not, which is what position -1 finds."""
        tp, fp, fn, dropped = np.concatenate([self.totals, np.zeros_like(self.totals, shape=(4, 1))], 1)
        if self.multilabel:
            return ClassCounts.among(self.total, tp, fp, fn, dropped)
        return ClassCounts.exclusive(tp, fp, fn)

    @lazy
    def _scored(self) -> Array:
        """The positions of the classes seen, without the ignored one: a row may have predicted it."""
        return np.flatnonzero(~self.seen.column.equals(self.ignore_index))

    @lazy
    def vocabulary(self) -> Vocabulary:
        """All labels, as `acc.labels` lists them."""
        return self.declared or Vocabulary(self.seen.column.take(self._scored))

    def shown(self) -> Selection:
        """The classes that averages run over, in the order of `acc.labels`."""
        column = self.seen.column.take(self._scored)
        if self.declared:
            column = column.take(np.argsort(self.declared.find(column)))
        return self._select(column)

    def listed(self, labels: ArrayLike) -> Selection:
        return self._select((self.vocabulary if labels is None else self._picked(labels)).column)

    def averaged(self, labels: ArrayLike) -> ClassCounts:
        if labels is None:
            return self.counts.take(self._scored)
        selection = self.listed(labels)
        return selection.counts.take(~selection.ignored)

    def positive(self, pos_label: Label | None) -> ClassCounts:
        return self._select(Column.of([self.whole.positive_label(pos_label)])).counts

    def positive_label(self, pos_label: Label | None) -> Label:
        known = self.vocabulary
        if pos_label is None and not self.is_binary():
            raise ValueError(f'average="binary" needs pos_label, because the labels are {known}. Pass one of them.')
        label = 1 if pos_label is None else one_label("pos_label", pos_label)
        if label == self.ignore_index:
            raise ValueError(f"pos_label is {quote(label)}, which is ignore_index. Pass a class that is scored.")
        # While only one label has been seen, the other may be still to come.
        may_come = self.declared is None and len(known) < 2 and not self._other_kind(Column.of([label]))
        if label not in known and not may_come:
            raise ValueError(f"pos_label is {quote(label)}, but the labels are {known}. Pass one of them.")
        return label

    def is_binary(self) -> bool:
        """Whether 1 is plainly the positive class."""
        if len(self.vocabulary) > 3 or self.ignore_index == 1:
            return False
        labels = set(self.vocabulary.labels) - {self.ignore_index}
        return labels <= {0, 1} or labels <= {-1, 1}

    def samples(self, labels: ArrayLike) -> tuple[ClassCounts, Array]:
        raise ValueError('average="samples" needs a MultilabelAccumulator. With one label a row, use "micro".')

    def partition(self) -> ClassCounts:
        return self.counts.take(np.arange(len(self.seen)))

    def accuracy(self) -> float:
        return self.totals[TP].sum().item() / self.total if self.rows else math.nan

    def majority(self) -> tuple[Label, "Classes"] | None:
        """The commonest true class, and the counts of a model that always predicts it."""
        support = self.totals[TP] + self.totals[FN]
        if not support.any():
            return None
        occurs = np.flatnonzero(support)
        commonest, totals = support[occurs].argmax(), np.zeros_like(self.totals[:, occurs])
        totals[FN], totals[DROPPED] = support[occurs], self.totals[DROPPED, occurs]
        totals[TP, commonest], totals[FN, commonest] = totals[FN, commonest], 0
        negatives = self.counts.tn + self.counts.fp
        totals[FP, commonest] = negatives[occurs[commonest]]
        seen = Vocabulary(self.seen.column.take(occurs))
        baseline = self._with(seen, totals)
        baseline.whole = self.whole
        return seen.values[commonest : commonest + 1].item(), baseline

    def _with(self, seen: Vocabulary, totals: Array) -> "Classes":
        return Classes(seen, totals, self.rows, self.declared, self.ignore_index)

    def _select(self, column: Column) -> Selection:
        counts = self.counts.take(self.seen.find(column))
        return Selection(column.values(), counts, column.equals(self.ignore_index))

    def _picked(self, labels: ArrayLike) -> Vocabulary:
        if isinstance(labels, tuple | list) and not labels and not self.vocabulary:
            return self.vocabulary  # This is `labels=acc.labels` before any row.
        picked = distinct_labels(labels)
        if self._other_kind(picked.column):
            raise TypeError(f"labels holds {picked.kind} ({picked}), but the labels are {self.vocabulary}.")
        if self.declared and not self.declared.holds(picked.column, self.ignore_index):
            unknown = next(x for x in picked.labels if x not in self.declared and x != self.ignore_index)
            raise ValueError(f"labels holds {quote(unknown)}, but the declared labels are {self.declared}.")
        return picked

    def _other_kind(self, column: Column) -> bool:
        return len(self.vocabulary) > 0 and column.kind != self.vocabulary.kind


class Columns(Classes):
    """The labels of multilabel data. `row_counts` is the table (TP, FP, FN, DROPPED) of single rows."""

    multilabel = True

    def __init__(
        self, seen: Vocabulary, totals: Array, rows: int, declared: Vocabulary | None, row_counts: Cells
    ) -> None:
        super().__init__(seen, totals, rows, declared, None)
        self._row_counts = row_counts
        self.knows_rows = not rows or int(row_counts.columns[0].codes.min()) != UNKNOWN_ROW

    @lazy
    def total(self) -> float:
        return self._row_counts.counts.sum().item()  # type: ignore[no-any-return]

    def shown(self) -> Selection:
        return self.listed(None)

    def averaged(self, labels: ArrayLike) -> ClassCounts:
        return self.listed(labels).counts

    def is_binary(self) -> bool:
        return False

    def samples(self, labels: ArrayLike) -> tuple[ClassCounts, Array]:
        if labels is not None and set(self._picked(labels).labels) != set(self.vocabulary.labels):
            raise ValueError(
                'average="samples" cannot take labels=: each row was counted over all its labels. '
                "Count only the labels that you want."
            )
        if not self.knows_rows:
            raise ValueError(
                "These counts come from a ThresholdAccumulator, which bins each label apart and so cannot tell "
                "how whole rows fare. Count the rows with MultilabelAccumulator.update_scores at this threshold."
            )
        cells = self._row_counts
        tp, fp, fn, dropped = [column.codes.astype(np.int64) for column in cells.columns] or [cells.counts] * 4
        return ClassCounts.among(len(self.vocabulary), tp, fp, fn, dropped), cells.counts

    def partition(self) -> ClassCounts:
        """Every cell is a decision between two classes: present and absent."""
        tp, fp, fn, tn = (counts.item() for counts in self.averaged(None).summed())
        both = ClassCounts(*np.array([[tp, tn], [fp, fn], [fn, fp], [tn, tp]]))
        return both.take(both.tp + both.fp + both.fn > 0)

    def accuracy(self) -> float:
        counts, weights = self.samples(None)
        return weights[counts.fp + counts.fn == 0].sum().item() / self.total if self.rows else math.nan

    def _with(self, seen: Vocabulary, totals: Array) -> "Columns":
        return Columns(seen, totals, self.rows, self.vocabulary, unknown_rows(self.total))


def unknown_rows(total: float) -> Cells:
    """The table of single rows where only their total is known."""
    return Cells(tuple(Column(np.array([UNKNOWN_ROW])) for _ in range(4)), np.array([total]))
