"""The totals that multilabel scores are read from."""

import math
from typing import ClassVar, Self

import numpy as np

from streamf1._lock import lazy
from streamf1._scores.averaging import PosLabel
from streamf1._scores.classes import Classes, Selection
from streamf1._scores.counts import ClassCounts
from streamf1._scores.decisions import Decisions
from streamf1._state.column import Column
from streamf1._state.outcomes import DROPPED, FN, FP, TP
from streamf1._state.tables import Cells
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array, ArrayLike

UNKNOWN_ROW = -1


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

    def knows_whole_rows(self, labels: ArrayLike) -> bool:
        return self.knows_rows and self.are_all(labels)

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
                "A ThresholdAccumulator and the Keras metric count each label apart, so these counts cannot tell "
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
