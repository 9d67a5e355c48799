"""The totals of classifiers. Each row is a decision about every class, so there are true negatives too."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from streamf1._inputs.settings import one_label
from streamf1._lock import lazy
from streamf1._scores.averaging import Positive, PosLabel
from streamf1._scores.classes import Classes, Selection
from streamf1._scores.counts import ClassCounts
from streamf1._state.column import Column
from streamf1._state.outcomes import DROPPED, FN, FP, TP
from streamf1._state.tables import Cells
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label
from streamf1._wording import OptionError, option_name

UNKNOWN_ROW = -1


class Decisions(Classes):
    """What single-label and multilabel totals share: a positive class, accuracy, MCC and a majority baseline."""

    @abstractmethod
    def accuracy(self) -> float:
        """The share of rows that are wholly right."""

    @abstractmethod
    def partition(self) -> ClassCounts:
        """Classes among which each decision has one true and one predicted, as MCC and kappa need."""

    @abstractmethod
    def is_binary(self) -> bool:
        """Whether 1 is plainly the positive class."""

    @abstractmethod
    def _with_outcomes(self, seen: Vocabulary, outcomes: Array) -> Self:
        """The totals of another model on the same rows."""

    def terms(self, average: str, labels: ArrayLike, pos_label: PosLabel) -> tuple[ClassCounts, Array | None]:
        if average == "binary":
            return self.select(Column.of([self.positive_label(pos_label)])).counts, None
        return super().terms(average, labels, pos_label)

    def positive_label(self, pos_label: PosLabel) -> Label:
        """The class of a binary score."""
        if isinstance(pos_label, Positive):
            return pos_label.label
        known, option = self.vocabulary, option_name("pos_label")
        if pos_label is None and not self.is_binary():
            cause = f'average="binary" needs {option}, because the labels are {known}'
            raise OptionError(f"{cause}. Pass one of them.", "pos_label")
        label = 1 if pos_label is None else one_label("pos_label", pos_label)
        if label == self.ignore_index:
            cause = f"{option} is {quote(label)}, which is {option_name('ignore_index')}"
            raise OptionError(f"{cause}. Pass a class that is scored.", "pos_label")
        # While only one label has been seen, the other may be still to come.
        may_come = self.declared is None and len(known) < 2 and not self.is_other_kind(Column.of([label]))
        if label not in known and not may_come:
            raise OptionError(f"{option} is {quote(label)}, but the labels are {known}. Pass one of them.", "pos_label")
        return label

    def checked_positive(self, pos_label: PosLabel) -> Positive | None:
        """The label given, or else 1 if it is plainly the positive one of two."""
        if pos_label is None and not (self.is_binary() and len(self.vocabulary) > 1 and 1 in self.vocabulary):
            return None
        return Positive(self.positive_label(pos_label))

    def majority(self) -> tuple[Label, Self] | None:
        support = self.outcomes[TP] + self.outcomes[FN]
        if not support.any():
            return None
        occurs = np.flatnonzero(support)
        commonest, outcomes = support[occurs].argmax(), np.zeros_like(self.outcomes[:, occurs])
        outcomes[FN], outcomes[DROPPED] = support[occurs], self.outcomes[DROPPED, occurs]
        outcomes[TP, commonest], outcomes[FN, commonest] = outcomes[FN, commonest], 0
        negatives = self.counts.tn + self.counts.fp
        outcomes[FP, commonest] = negatives[occurs[commonest]]
        seen = Vocabulary(self.seen.column.take(occurs))
        return seen.values[commonest : commonest + 1].item(), self._with_outcomes(seen, outcomes)


class SingleLabel(Decisions):
    """The totals of rows that have one class each."""

    averages: ClassVar[tuple[str, ...]] = ("binary", *Classes.averages)

    def why_no(self, average: Any) -> str:
        if average == "samples":
            return 'average="samples" needs a MultilabelAccumulator. With one label a row, use "micro".'
        return super().why_no(average)

    def accuracy(self) -> float:
        total = (self.outcomes[TP] + self.outcomes[FN]).sum().item()
        return self.outcomes[TP].sum().item() / total if self.rows else math.nan

    def partition(self) -> ClassCounts:
        return self.counts.take(slice(len(self.seen)))

    def is_binary(self) -> bool:
        if len(self.vocabulary) > 3 or self.ignore_index == 1:
            return False
        labels = set(self.vocabulary.labels) - {self.ignore_index}
        return labels <= {0, 1} or labels <= {-1, 1}

    def _with_negatives(self, outcomes: Array) -> ClassCounts:
        tp, fp, fn = outcomes[TP], outcomes[FP], outcomes[FN]
        if outcomes.dtype.kind == "f":
            return ClassCounts.exclusive(tp, fp, fn)
        return ClassCounts(tp, fp, fn, self.rows - tp - fp - fn)

    def _with_outcomes(self, seen: Vocabulary, outcomes: Array) -> Self:
        return type(self)(seen, outcomes, self.rows, self.declared, self.ignore_index)


class Multilabel(Decisions):
    """The totals of rows that have any number of labels. `by_row` is the table (TP, FP, FN, DROPPED) of rows."""

    averages: ClassVar[tuple[str, ...]] = ("binary", "samples", *Classes.averages)
    nouns: ClassVar[tuple[str, str]] = ("label", "labels")

    def __init__(
        self, seen: Vocabulary, outcomes: Array, rows: int, declared: Vocabulary | None, by_row: Cells
    ) -> None:
        super().__init__(seen, outcomes, rows, declared)
        self._by_row = by_row
        self.knows_rows = not rows or int(by_row.columns[0].codes.min()) != UNKNOWN_ROW

    @lazy
    def total(self) -> float:
        """The number of rows, or their weight."""
        return self._by_row.counts.sum().item()  # type: ignore[no-any-return]

    def terms(self, average: str, labels: ArrayLike, pos_label: PosLabel) -> tuple[ClassCounts, Array | None]:
        return self._samples(labels) if average == "samples" else super().terms(average, labels, pos_label)

    def shown(self, labels: ArrayLike = None) -> Selection:
        return self.listed(labels)

    def averaged(self, labels: ArrayLike) -> ClassCounts:
        return self.listed(labels).counts

    def is_binary(self) -> bool:
        return False

    def are_all(self, labels: ArrayLike) -> bool:
        """Whether the argument `labels` leaves no label out."""
        return labels is None or set(self.picked(labels).labels) == set(self.vocabulary.labels)

    def accuracy(self) -> float:
        counts, weights = self._samples(None)
        return weights[counts.fp + counts.fn == 0].sum().item() / self.total if self.rows else math.nan

    def partition(self) -> ClassCounts:
        """Every cell is a decision between two classes: present and absent."""
        tp, fp, fn, tn = (counts.item() for counts in self.averaged(None).summed())
        both = ClassCounts(*np.array([[tp, tn], [fp, fn], [fn, fp], [tn, tp]]))
        return both.take(both.tp + both.fp + both.fn > 0)

    def _samples(self, labels: ArrayLike) -> tuple[ClassCounts, Array]:
        """Each distinct (TP, FP, FN, TN) of a single row, and how many rows had it."""
        if not self.are_all(labels):
            raise ValueError(
                'average="samples" cannot take labels=: each row was counted over all its labels. '
                "Count only the labels that you want."
            )
        if not self.knows_rows:
            raise ValueError(
                "These counts come from a ThresholdAccumulator, which bins each label apart and so cannot tell "
                "how whole rows fare. Count the rows with MultilabelAccumulator.update_scores at this threshold."
            )
        cells = self._by_row
        tp, fp, fn, dropped = (column.astype(np.int64) for column in cells.integers(4))
        return ClassCounts.among(len(self.vocabulary), tp, fp, fn, dropped), cells.counts

    def _with_negatives(self, outcomes: Array) -> ClassCounts:
        return ClassCounts.among(self.total, outcomes[TP], outcomes[FP], outcomes[FN], outcomes[DROPPED])

    def _with_outcomes(self, seen: Vocabulary, outcomes: Array) -> Self:
        return type(self)(seen, outcomes, self.rows, self.vocabulary, unknown_rows(self.total))


def unknown_rows(total: float) -> Cells:
    """The table of single rows where only their total is known."""
    return Cells(tuple(Column(np.array([UNKNOWN_ROW])) for _ in range(4)), np.array([total]))
