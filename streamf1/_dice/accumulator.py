"""DiceAccumulator: the F1 of each image or volume, averaged over the cases."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, overload

import numpy as np

from streamf1._base import methods
from streamf1._base.mergeable import Mergeable
from streamf1._core.kind import Axis, Kind, Update, index_axis
from streamf1._dice.masks import CaseReader
from streamf1._dice.report import DiceReporter
from streamf1._dice.scores import BASE, DICE_SCORES, DIGITS, NOT_TRUE, STEPS, Cases, as_digits
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.predictions import Rule
from streamf1._inputs.settings import whole_number
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._limits import MAX_DICE_CLASSES
from streamf1._lock import lazy
from streamf1._scores import formulas
from streamf1._scores.counts import ClassCounts
from streamf1._scores.table import Score
from streamf1._state.column import Column
from streamf1._state.outcomes import by_keys, outcomes_of
from streamf1._state.tables import EMPTY, Cells, Table, add_up, exact_sum
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import INT64_MAX, INT64_MIN, Array, ArrayLike, Label

Empty: TypeAlias = Literal["skip_both", "skip_true", "one"]


@dataclass(frozen=True, eq=False)
class DiceKind(Kind):
    """Three tables: pixels by (true, predicted), sums of scores by (class, digit), and cases by (class, step)."""

    classes: Vocabulary
    background: int | None
    ignore: int | None

    def settings(self) -> dict[str, Any]:
        return {"num_classes": len(self.classes), "background": self.background, "ignore_index": self.ignore}

    def axes(self) -> Sequence[Sequence[Axis]]:
        label, step = Axis(self.classes), index_axis(STEPS + 1, first=NOT_TRUE)
        return [(label, Axis(self.classes, self.ignore)), (label, index_axis(4)), (label, step)]

    def max_count(self, tables: Sequence[Table], rows: int) -> int:
        pixels = tables[0].counts  # Only a damaged file has floats, and `is_valid` refuses it.
        return rows * BASE + (exact_sum(pixels) if pixels.dtype.kind == "i" else 0)

    @lazy
    def by_cases(self) -> Update:
        return Update(self._count)

    def _count(self, extras: Extras, y_true: ArrayLike, y_pred: ArrayLike, rule: Rule | None) -> Tally:
        reader = CaseReader(self.classes, self.ignore, rule, extras.warnings)
        size, pixels = reader.read(y_true, y_pred, extras.mask)
        case, *pair = pixels.columns
        has_no_pixel = np.bincount(case.codes, minlength=size) == 0
        batch = Batch((size,), extras._replace(mask=None).to_host()[0], hidden=[has_no_pixel])
        if not pixels.counts.size:
            return self.batch_tally(batch, [EMPTY] * 3)
        tables = batch.cells(case.codes, pair, pixels.counts), *self._score_tables(batch, pixels)
        return self.batch_tally(batch, [add_up([table]) for table in tables])

    def _score_tables(self, batch: Batch, pixels: Cells) -> tuple[Cells, Cells]:
        case, label, counts = _by_case_and_class(pixels, self.ignore)
        dice, jaccard = (formula(counts.as_floats(), 0.0) for formula in DIGITS)
        digits = np.array([*as_digits(dice), *as_digits(jaccard)])
        digit, item = np.nonzero(digits)
        sums = batch.cells(case[item], [Column(label[item]), Column(digit)], digits[digit, item])
        step = np.where(counts.support > 0, np.rint(dice * STEPS).astype(np.int64), NOT_TRUE)
        return sums, batch.cells(case, [Column(label), Column(step)])

    def totals(self, tally: Tally) -> Cases:
        return Cases(tally, self.classes, self.background, self.ignore)

    def scores(self) -> Mapping[str, Score]:
        return DICE_SCORES

    def computed(self) -> Sequence[str]:
        return "f1_macro", "jaccard_macro"

    def is_valid(self, tally: Tally) -> bool:
        pixels = tally.tables[0].cells()
        if tally.is_weighted or tally.width is not None:
            return False
        if exact_sum(pixels.counts) < tally.rows or pixels.used(0).equals(self.ignore).any():
            return False
        cases = self.totals(tally)
        label, step, count = cases.steps
        counts = np.bincount(label, count, len(self.classes))
        is_seen = (cases.seen.find(self.classes.column) >= 0) & ~self.classes.column.equals(self.ignore)
        if counts.max() > tally.rows or not np.array_equal(counts > 0, is_seen):
            return False
        dice, jaccard = (cases.means(formula, "skip_both")[is_seen] for formula in DIGITS)
        rounded = np.bincount(label, count * np.maximum(step, 0), len(self.classes))[is_seen] / counts[is_seen]
        return bool(((abs(dice * STEPS - rounded) < 0.501) & (jaccard <= dice) & (dice <= 1)).all())


def _by_case_and_class(pixels: Cells, ignore: int | None) -> tuple[Array, Array, ClassCounts]:
    """The case, the class and the counts of each class that a case has on either side."""
    outcomes = outcomes_of(add_up([pixels])).cells()
    (case, label), counts = by_keys(outcomes.take(~outcomes.columns[1].equals(ignore)))
    return case.codes, label.codes, ClassCounts(*counts)


class DiceAccumulator(Mergeable, kind=DiceKind):
    """Scores each segmented image or volume by itself, and averages over these cases.

    A case's Dice for a class is the F1 of its pixels. Each case counts alike, however large its objects are.

    Parameters
    ----------
    num_classes : int
        Declares the labels 0 to `num_classes - 1`, with the background. A binary mask has 2.
    background : int or None
        This class is scored, but is in no mean over classes. None keeps every class in it.
    ignore_index : int, optional
        Pixels with this true label are dropped. A kept pixel that predicts it is a miss.

    Examples
    --------
    >>> acc = DiceAccumulator(2).update([[1, 1, 1, 1], [1, 0, 0, 0]], [[1, 1, 1, 1], [0, 0, 0, 1]])
    >>> acc.dice("macro"), acc.pooled().f1("binary")
    (0.5, 0.8)
    """

    _kind: DiceKind
    _REPORTER = DiceReporter

    labels = property(methods.labels)

    def __init__(self, num_classes: int, *, background: int | None = 0, ignore_index: int | None = None) -> None:
        if whole_number("num_classes", num_classes, 1, MAX_DICE_CLASSES) == 1:
            raise ValueError("num_classes is 1, but it includes the background. For a binary mask, pass 2.")
        if background is not None:
            background = whole_number("background", background, 0, num_classes - 1)
        if ignore_index is not None:
            ignore_index = whole_number("ignore_index", ignore_index, INT64_MIN, INT64_MAX)
        super().__init__(DiceKind(Vocabulary(range(num_classes)), background, ignore_index))

    def update(self, y_true: ArrayLike, y_pred: ArrayLike, *, mask: ArrayLike = None) -> Self:
        """Count whole cases, and return this accumulator. If it raises, nothing has changed.

        Parameters
        ----------
        y_true, y_pred : array-like of int, or list of them
            Label maps. The first axis lists the cases; in a list they may differ in size. Either side may
            have a channel axis of one, first or last.
        mask : array-like of bool, optional
            True for the pixels to keep, or one flag for each case. A case with no pixel left is not counted.
        """
        self._store.update(self._kind.by_cases, (y_true, y_pred), None, mask, (None,))
        return self

    def update_scores(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        threshold: float | None = None,
        class_axis: int | None = None,
        mask: ArrayLike = None,
    ) -> Self:
        """Count whole cases from logits or probabilities, and return this accumulator.

        Parameters
        ----------
        y_true, mask
            As in `update`.
        y_score : array-like of float, or list of them
            A channel for each class, of which the best is predicted; or, for two classes, one channel or none.
        threshold : float, optional
            Required for one score a pixel: class 1 means `score >= threshold`. Logits use 0.
        class_axis : int, optional
            Required for several channels: 1 if they come first and -1 if last, in a list of cases too.
        """
        self._store.update(self._kind.by_cases, (y_true, y_score), None, mask, (Rule(threshold, class_axis, 1),))
        return self

    @overload
    def f1(self, average: Literal["macro"], *, labels: ArrayLike = ..., empty: Empty = ...) -> float: ...
    @overload
    def f1(self, average: str | None, *, labels: ArrayLike = ..., empty: Empty = ...) -> Any: ...
    def f1(self, average: str | None, *, labels: ArrayLike = None, empty: Empty = "skip_both") -> Any:
        """Each class's mean Dice over the cases, or the mean of those. It is also named `dice`.

        Parameters
        ----------
        average : {"macro", "classwise", None}
            "macro" gives a float, "classwise" a dict by label, and None an array.
        labels : sequence of int, optional
            The classes to score. By default all, and for "macro" all but the background.
        empty : {"skip_both", "skip_true", "one"}
            "skip_both" leaves out a case where the class is on neither side, as nnU-Net does, and "skip_true"
            one where it is not in the truth, as MONAI does. "one" scores 1 where it is on neither side.
            A class with no case left is NaN, and is out of the mean.
        """
        return self._totals().score(formulas.fbeta, average, labels, empty)

    def jaccard(self, average: str | None, *, labels: ArrayLike = None, empty: Empty = "skip_both") -> Any:
        """As `f1`, of each case's intersection over union. It is also named `iou`."""
        return self._totals().score(formulas.jaccard, average, labels, empty)

    dice, iou = f1, jaccard

    def quantile(self, q: float, label: Label, *, empty: Empty = "skip_both") -> float:
        """A quantile of one class's Dice over the cases: 0.5 is the median, and 0.1 bounds the worst tenth.

        It is within 0.0005 of `np.quantile`, and NaN if the class has no case. `empty` is as in `f1`.
        """
        if not isinstance(q, numbers.Real) or not 0 <= float(q) <= 1:
            raise ValueError(f"q is {quote(q)}, but it must be a number from 0 to 1. The median is 0.5.")
        label = whole_number("label", label, 0, len(self._kind.classes) - 1)
        return float(self._totals().quantile(float(q), label, empty))

    def pooled(self) -> ConfusionAccumulator:
        """A new `ConfusionAccumulator` of the pixels of all cases. To it, the background is a class like any other."""
        pooled = ConfusionAccumulator(len(self._kind.classes), ignore_index=self._kind.ignore)
        pixels = self._store.read().tables[0]
        return pooled._with_counts(pooled._kind.tally([pixels], exact_sum(pixels.counts)))
