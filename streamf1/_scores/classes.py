"""The totals of each class, and which classes a score runs over."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamf1._inputs.settings import distinct_labels
from streamf1._lock import lazy
from streamf1._scores.averaging import Formula, PosLabel, Totals
from streamf1._scores.counts import ClassCounts
from streamf1._state.column import Column
from streamf1._state.outcomes import DROPPED, FN, FP, TP
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, FloatArray, Label


class Selection(NamedTuple):
    """Some classes and their counts. `ignored` marks the class of `ignore_index`, if it is among them."""

    labels: Array
    counts: ClassCounts
    ignored: Array


class Classes(Totals):
    """TP, FP and FN by class. That is all that there is for things without true negatives, such as entities.

    Parameters
    ----------
    seen, outcomes
        The classes that occur, and an array (outcome, class) of their counts, as `outcomes.by_label` gives them.
    rows : int
        The number of samples.
    declared : Vocabulary, optional
        All classes in their order, if they are declared.
    ignore_index : label, optional
        A class that is in no average.
    """

    averages: ClassVar[tuple[str, ...]] = ("micro", "macro", "weighted", "macro_harmonic", "classwise")
    nouns: ClassVar[tuple[str, str]] = ("class", "classes")

    def __init__(
        self,
        seen: Vocabulary,
        outcomes: Array,
        rows: int,
        declared: Vocabulary | None = None,
        ignore_index: Label | None = None,
    ) -> None:
        self.seen, self.outcomes, self.rows = seen, outcomes, rows
        self.declared, self.ignore_index = declared, ignore_index

    @lazy
    def counts(self) -> ClassCounts:
        """TP, FP, FN and TN of each seen class. An extra last entry serves unseen classes, at index -1."""
        padded = np.zeros((len(self.outcomes), len(self.seen) + 1), self.outcomes.dtype)
        padded[:, :-1] = self.outcomes
        return self._with_negatives(padded)

    @lazy
    def vocabulary(self) -> Vocabulary:
        """All labels, as `acc.labels` lists them."""
        return self.declared or (Vocabulary(self.seen.column.take(self._scored)) if self._has_ignored else self.seen)

    def terms(self, average: str, labels: ArrayLike, pos_label: PosLabel) -> tuple[ClassCounts, Array | None]:
        counts = self.averaged(labels)
        if average == "micro" and len(counts.tp):
            return counts.summed(), None
        return counts, counts.support if average == "weighted" else None

    def by_class(self, formula: Formula, labels: ArrayLike, zero_division: float) -> tuple[Array, FloatArray]:
        selection = self.listed(labels)
        scores = formula(selection.counts.as_floats(), zero_division)
        scores[selection.ignored] = math.nan
        return selection.labels, scores

    def listed(self, labels: ArrayLike) -> Selection:
        """These classes, or else all."""
        return self.select((self.vocabulary if labels is None else self.picked(labels)).column)

    def averaged(self, labels: ArrayLike) -> ClassCounts:
        """The counts of these classes, or else of those seen; never of the ignored one."""
        if labels is None:
            return self._averaged
        selection = self.listed(labels)
        return selection.counts.take(~selection.ignored)

    def shown(self, labels: ArrayLike = None) -> Selection:
        """The classes that the averages run over, in the order of `labels`, or else of `acc.labels`."""
        if labels is not None:
            column = self.picked(labels).column
            return self.select(column.take(~column.equals(self.ignore_index)))
        column = self.seen.column.take(self._scored)
        return self.select(column.take(np.argsort(self.declared.find(column))) if self.declared else column)

    def select(self, column: Column) -> Selection:
        counts = self.counts.take(self.seen.find(column))
        return Selection(column.values(), counts, column.equals(self.ignore_index))

    def picked(self, labels: ArrayLike) -> Vocabulary:
        """The argument `labels`, checked against these classes."""
        if isinstance(labels, tuple | list) and not labels and not self.vocabulary:
            return self.vocabulary  # This is `labels=acc.labels` before any row.
        picked = distinct_labels(labels)
        if self.is_other_kind(picked.column):
            raise TypeError(f"labels holds {picked.kind} ({picked}), but the labels are {self.vocabulary}.")
        if self.declared and not self.declared.holds(picked.column, self.ignore_index):
            unknown = next(x for x in picked.labels if x not in self.declared and x != self.ignore_index)
            raise ValueError(f"labels holds {quote(unknown)}, but the declared labels are {self.declared}.")
        return picked

    def is_other_kind(self, column: Column) -> bool:
        """Whether one side holds strings and the other numbers."""
        return len(self.vocabulary) > 0 and column.kind != self.vocabulary.kind

    def majority(self) -> Any:
        """The commonest true class and the totals of a model that always predicts it, where there can be one."""
        return None

    def _with_negatives(self, outcomes: Array) -> ClassCounts:
        """No score of these classes reads TN, so the spare row of zeros stands in for it."""
        return ClassCounts(outcomes[TP], outcomes[FP], outcomes[FN], outcomes[DROPPED])

    @property
    def _has_ignored(self) -> bool:
        """Whether the ignored class is among those seen: a row may have predicted it."""
        return self.ignore_index is not None and self.ignore_index in self.seen

    @lazy
    def _averaged(self) -> ClassCounts:
        return self.counts.take(self._scored) if self._has_ignored else self._with_negatives(self.outcomes)

    @lazy
    def _scored(self) -> Array | slice:
        """The positions of the classes seen, without the ignored one."""
        if not self._has_ignored:
            return slice(len(self.seen))
        return np.flatnonzero(~self.seen.column.equals(self.ignore_index))
