"""The totals of classifiers. Each row is a decision about every class, so there are true negatives too."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from streamf1._inputs.settings import one_label
from streamf1._scores.averaging import Positive, PosLabel
from streamf1._scores.classes import Classes
from streamf1._scores.counts import ClassCounts
from streamf1._state.column import Column
from streamf1._state.outcomes import DROPPED, FN, FP, TP
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, Label
from streamf1._wording import OptionError, option_name


class Decisions(Classes):
    """What single-label and multilabel totals share: a positive class, accuracy, MCC and a majority baseline."""

    @abstractmethod
    def accuracy(self) -> float:
        """The share of rows that are wholly right."""

    @abstractmethod
    def partition(self) -> ClassCounts:
        """The counts as those of a single-label problem, which MCC and kappa need."""

    @abstractmethod
    def is_binary(self) -> bool:
        """Whether 1 is plainly the positive class."""

    @abstractmethod
    def _with_outcomes(self, seen: Vocabulary, outcomes: Array) -> Self:
        """The totals of another model on the same rows."""

    def terms(self, average: str, labels: ArrayLike, pos_label: PosLabel) -> tuple[ClassCounts, Array | None]:
        if average == "binary":
            position = self.seen.position(self.positive_label(pos_label))
            return self.counts.take(slice(position, position + 1 or None)), None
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

    def macro_terms(self) -> ClassCounts:
        """A training loop may read a macro score at every step, so this does not work out TN."""
        floats = (self.outcomes[:, self._scored] if self._has_ignored else self.outcomes).astype(np.float64)
        return ClassCounts(floats[TP], floats[FP], floats[FN], floats[DROPPED])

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
