"""The totals of a DiceAccumulator, and its rows of the table of scores."""

import math
from typing import Any

import numpy as np

from streamf1._scores import formulas
from streamf1._scores.averaging import Formula
from streamf1._scores.classes import Classes, Selection
from streamf1._scores.counts import divide
from streamf1._scores.table import Scope, Score
from streamf1._state.column import Column
from streamf1._state.outcomes import class_totals
from streamf1._state.tables import Table
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, FloatArray

# Floats add up differently in each order, and integers do not. So a case's score is kept as two digits in this
# base, which hold 60 bits of it, and whose sums fit in int64 for billions of cases.
BASE = 2**30
DIGITS: dict[Formula, tuple[int, int]] = {formulas.fbeta: (0, 1), formulas.jaccard: (2, 3)}

STEPS = 1000  # For quantiles, cases are counted by their Dice in thousandths.
NOT_TRUE = -1  # In place of the step of a class that is predicted in a case, but is not in its truth.


def as_digits(scores: FloatArray) -> tuple[Array, Array]:
    """The high and the low digit of each score."""
    fraction, high = np.modf(scores * BASE)
    return high.astype(np.int64), (fraction * BASE).astype(np.int64)


class Cases(Classes):
    """Each class's scores over the cases. The counts that it inherits are those of the pooled pixels."""

    averages = ("macro", "classwise")

    def __init__(self, tally: Tally, classes: Vocabulary, background: int | None, ignore: int | None) -> None:
        pixels, sums, steps = tally.tables
        super().__init__(*class_totals(pixels), tally.rows, classes, ignore)
        self.background, self.steps = background, _rows_of(steps)
        label, digit, total = _rows_of(sums)
        self.digits = np.zeros((4, len(classes)))
        self.digits[digit, label] = total

    def cases(self, empty: str) -> Array:
        """How many cases each class's mean is over."""
        if empty not in ("skip_both", "skip_true", "one"):
            raise ValueError(f'empty is {quote(empty)}, but it must be "skip_both", "skip_true" or "one".')
        label, step, count = self.steps
        cases = np.zeros(len(self.vocabulary), np.int64)
        if empty == "one":
            return np.where(self.vocabulary.column.equals(self.ignore_index), cases, self.rows)
        np.add.at(cases, label, count * (step != NOT_TRUE) if empty == "skip_true" else count)
        return cases

    def means(self, formula: Formula, empty: str) -> FloatArray:
        """Every class's mean Dice or Jaccard index, or NaN if it has no case."""
        high, low = (self.digits[digit] for digit in DIGITS[formula])
        return divide((high + low / BASE) / BASE + self._perfect(empty), self.cases(empty), math.nan)

    def score(self, formula: Formula, average: str | None, labels: ArrayLike, empty: str) -> Any:
        if average == "macro":
            return formulas.mean(self.means(formula, empty)[self.chosen(labels)])
        if average not in ("classwise", None):
            raise ValueError(f"{self.why_no(average)} For scores of all pixels together, use pooled().")
        classes, scores = self.by_class(formula, labels, math.nan, empty)
        return scores if average is None else dict(zip(classes.tolist(), scores.tolist(), strict=True))

    def by_class(
        self, formula: Formula, labels: ArrayLike, zero_division: float, empty: str = "skip_both"
    ) -> tuple[Array, FloatArray]:
        classes, _, ignored = self.listed(labels)
        return classes, np.where(ignored, math.nan, self.means(formula, empty)[np.where(ignored, 0, classes)])

    def chosen(self, labels: ArrayLike) -> Array:
        """The classes of the macro mean: these, or else all but the background; never the ignored one."""
        column = (self.vocabulary if labels is None else self.picked(labels)).column
        unwanted = column.equals(self.ignore_index) | column.equals(self.background if labels is None else None)
        return column.values()[~unwanted]

    def shown(self, labels: ArrayLike = None) -> Selection:
        """The chosen classes; by default, only those that some case has."""
        chosen = Column(self.chosen(labels))
        return self.select(chosen.take(self.seen.find(chosen) >= 0) if labels is None else chosen)

    def pooled(self, classes: Array) -> FloatArray:
        """The Dice of all pixels together, for each of these classes."""
        return formulas.fbeta(self.select(Column(classes)).counts.as_floats(), math.nan)

    def quantile(self, q: float, label: int, empty: str) -> float:
        """As `np.quantile` of the cases' Dice, each rounded to a step."""
        labels, steps, counts = self.steps
        own = slice(*np.searchsorted(labels, [label, label + 1]))
        counts = counts[own] * (steps[own] != NOT_TRUE) if empty == "skip_true" else counts[own]
        histogram = np.bincount(np.maximum(steps[own], 0), counts, STEPS + 1).astype(np.float64)
        if empty != "skip_both":
            histogram[STEPS] += self._perfect(empty)[label]
        if not (cases := histogram.sum()):
            return math.nan
        rank = q * (cases - 1)
        below, above = np.searchsorted(histogram.cumsum(), [math.floor(rank), math.ceil(rank)], "right")
        return float(below + (above - below) * (rank % 1)) / STEPS

    def _perfect(self, empty: str) -> Array:
        """How many cases score 1 for each class because neither side has it."""
        return np.asarray(np.maximum(self.cases(empty) - self.cases("skip_both"), 0))


def _rows_of(table: Table) -> tuple[Array, Array, Array]:
    """The two columns and the counts of a table."""
    cells = table.cells()
    first, second = cells.integers(2)
    return first, second, cells.counts


def _macro(name: str, title: str, formula: Formula, empty: str) -> Score:
    return Score(name, title, lambda cases, scope: cases.score(formula, "macro", scope.labels, empty))


def _pooled(cases: Cases, scope: Scope) -> float:
    return formulas.mean(cases.pooled(cases.chosen(scope.labels)))


_ROWS = [
    _macro("f1_macro", "Dice", formulas.fbeta, "skip_both"),
    _macro("f1_macro_skip_true", "Dice, empty=skip_true", formulas.fbeta, "skip_true"),
    _macro("f1_macro_one", "Dice, empty=one", formulas.fbeta, "one"),
    Score("f1_pooled", "Dice, pooled", _pooled),
    _macro("jaccard_macro", "IoU", formulas.jaccard, "skip_both"),
]
DICE_SCORES = {score.name: score for score in _ROWS}
