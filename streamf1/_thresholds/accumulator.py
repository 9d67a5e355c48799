"""ThresholdAccumulator: every threshold in one pass."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Self, overload

import numpy as np

from streamf1._base.mergeable import Mergeable
from streamf1._core.kind import ANY_SCORE, BINARY, Axis, Bounds, Kind, Update, index_axis
from streamf1._inputs.batch import Extras
from streamf1._inputs.floats import read_thresholds
from streamf1._inputs.one_hot import find_indicators
from streamf1._inputs.settings import one_flag, whole_number
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._limits import MAX_CURVE_POINTS, MAX_THRESHOLD_LABELS
from streamf1._lock import lazy
from streamf1._multilabel.accumulator import MultilabelAccumulator
from streamf1._multilabel.totals import unknown_rows
from streamf1._scores import formulas
from streamf1._scores.table import Scope, Score
from streamf1._state.tables import Grid, exact_sum
from streamf1._state.tally import Tally
from streamf1._thresholds import curves, ranking
from streamf1._thresholds.binning import read_classes, read_indicators
from streamf1._thresholds.curves import Curve, Goal, OperatingPoint, ThresholdCounts, Value
from streamf1._thresholds.grid import ThresholdGrid
from streamf1._thresholds.histograms import RANKING_SCORES, Histograms
from streamf1._thresholds.ranking import Bounded
from streamf1._thresholds.report import ThresholdReporter
from streamf1._types import Array, ArrayLike, FloatArray


class BestThreshold(NamedTuple, Generic[Value]):
    """`score` is exact at `threshold`, and no threshold at all can beat `upper_bound`."""

    threshold: Value
    score: Value
    upper_bound: Value


@dataclass(frozen=True, eq=False)
class ThresholdKind(Kind):
    """One table: (label, bin, truth)."""

    labels: int | None
    grid: ThresholdGrid

    @property
    def width(self) -> int:
        """How many labels the table has. A binary problem has one."""
        return self.labels or 1

    def settings(self) -> dict[str, Any]:
        own = self.grid.edges.tolist() if self.grid.custom else None
        return {"num_labels": self.labels, "scale": self.grid.scale, "thresholds": own}

    def axes(self) -> Sequence[Sequence[Axis]]:
        return [[index_axis(size) for size in (self.width, self.grid.bins, 2)]]

    @lazy
    def by_scores(self) -> Update:
        update = Update(self._count, lambda *_: [BINARY, self._score_bounds()])
        if self.labels:
            return update
        return update._replace(itemwise=True, needs_warning=lambda true, _: find_indicators([true], 2) is not None)

    @lazy
    def by_classes(self) -> Update:
        classes = Bounds(0, self.width - 1)
        return Update(self._count_classes, lambda _true, _scores, softmax: [classes, self._score_bounds(softmax)])

    @lazy
    def by_counts(self) -> Update:
        return Update(self._count)

    def _count(self, extras: Extras, y_true: ArrayLike, y_score: ArrayLike, counts: ArrayLike = None) -> Tally:
        scored = read_indicators(self.grid, self.labels, extras, y_true, y_score, counts)
        return self.batch_tally(scored.batch, [scored.table()])

    def _count_classes(self, extras: Extras, y_true: ArrayLike, y_score: ArrayLike, softmax: bool) -> Tally:
        if self.width < 2:
            raise ValueError("update_classes needs two classes or more. Construct with their number as num_labels.")
        scored = read_classes(self.grid, self.width, extras, y_true, y_score, one_flag("softmax", softmax))
        return self.batch_tally(scored.batch, [scored.table()])

    def _score_bounds(self, softmax: bool = False) -> Bounds:
        return Bounds(0, 1, whole=False) if self.grid.scale == "probability" and not softmax else ANY_SCORE

    def is_valid(self, tally: Tally) -> bool:
        cells, labels = tally.tables[0].cells(), self.width
        if tally.width is not None or not len(cells.counts):
            return False
        totals = np.bincount(cells.columns[0].codes, cells.counts, labels)
        if cells.counts.dtype.kind == "f":
            return len(cells.counts) <= tally.rows * labels and np.allclose(totals, totals[0], 1e-9, 0)
        return exact_sum(cells.counts) == tally.rows * labels and np.allclose(totals, tally.rows, 1e-12, 0)

    def totals(self, tally: Tally) -> Histograms:
        return Histograms(tally.tables[0].cells(), self.labels, self.grid.edges, self.grid.scale)

    def scores(self) -> Mapping[str, Score]:
        return RANKING_SCORES

    def computed(self) -> Sequence[str]:
        micro = ("roc_auc_micro", "average_precision_micro") if self.labels else ()
        return "roc_auc", "average_precision", *micro, "best_f1", "best_threshold"

    def check_scope(self, totals: Any, scope: Scope, classwise: bool = False) -> None:
        """The scores check `labels` themselves."""
        super().check_scope(totals, scope._replace(labels=None), classwise)


class ThresholdAccumulator(Mergeable, Generic[Value], kind=ThresholdKind):
    """Bins scores in one pass, and gives ROC-AUC, average precision, and the scores at any threshold.

    Parameters
    ----------
    num_labels : int, optional
        Without it, there is one binary problem. With it, inputs have shape (rows, `num_labels`) and results
        are arrays with one item a label.
    scale : {"probability", "logit"}
        What the scores are. Any score without bounds, such as a margin, is a "logit".
    thresholds : sequence of float, optional
        The thresholds to try, in place of about ten thousand that are spaced evenly in logits.

    Examples
    --------
    >>> acc = ThresholdAccumulator(scale="probability").update([0, 0, 1, 1], [0.1, 0.2, 0.4, 0.9])
    >>> acc.best_threshold()
    BestThreshold(threshold=0.3, score=1.0, upper_bound=1.0)
    """

    _kind: ThresholdKind
    _REPORTER = ThresholdReporter

    @overload
    def __init__(
        self: "ThresholdAccumulator[float]",
        num_labels: None = ...,
        *,
        scale: Literal["probability", "logit"],
        thresholds: ArrayLike = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: "ThresholdAccumulator[FloatArray]",
        num_labels: int,
        *,
        scale: Literal["probability", "logit"],
        thresholds: ArrayLike = ...,
    ) -> None: ...
    def __init__(
        self, num_labels: int | None = None, *, scale: Literal["probability", "logit"], thresholds: ArrayLike = None
    ) -> None:
        labels = None if num_labels is None else whole_number("num_labels", num_labels, 1, MAX_THRESHOLD_LABELS)
        super().__init__(ThresholdKind(labels, ThresholdGrid.of(scale, thresholds)))

    def update(
        self, y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Bin a batch of scores for true labels of 0 and 1, and return this accumulator."""
        self._store.update(self._kind.by_scores, (y_true, y_score), sample_weight, mask)
        return self

    def update_classes(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        softmax: bool = False,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Self:
        """Bin a class a row with a score for each class, as each class against the rest, and return this accumulator.

        Parameters
        ----------
        y_true : array-like of int, of shape (rows,)
            From 0 to `num_labels - 1`.
        y_score : array-like of float, of shape (rows, `num_labels`)
        softmax : bool
            Whether to turn each row of logits into probabilities first; on the logit scale, into their log-odds.
        sample_weight, mask : array-like, optional
            One item a row.

        Examples
        --------
        >>> acc = ThresholdAccumulator(3, scale="probability")
        >>> acc.update_classes([0, 1, 2], [[4, 0, 1], [0, 3, 1], [0, 2, 1]], softmax=True).roc_auc("macro").estimate
        1.0
        """
        self._store.update(self._kind.by_classes, (y_true, y_score), sample_weight, mask, (softmax,))
        return self

    def add_counts(
        self, y_true: ArrayLike, y_score: ArrayLike, counts: ArrayLike, *, sample_weight: ArrayLike = None
    ) -> Self:
        """Bin rows that are already grouped: each stands for `counts` rows, whose total weight is `sample_weight`."""
        if counts is None:
            raise TypeError("counts is None. Pass the number of rows for each score, or use update.")
        self._store.update(self._kind.by_counts, (y_true, y_score, counts), sample_weight)
        return self

    def best_threshold(self, beta: float = 1.0) -> BestThreshold[Value]:
        """The threshold on the grid with the best F-beta, that score, and a bound on any threshold's."""
        beta, totals = formulas.check_beta(beta), self._histograms()
        return BestThreshold(*totals.by_label(lambda histogram: totals.best(histogram, beta)))

    def threshold_for(
        self, *, precision: float | None = None, recall: float | None = None, costs: ArrayLike = None
    ) -> OperatingPoint[Value]:
        """The threshold on the grid that best meets one goal, with the exact scores there.

        Parameters
        ----------
        precision : float, optional
            Gives the most recall at this precision or more.
        recall : float, optional
            Gives the most precision at this recall or more.
        costs : (float, float), optional
            The cost of a false positive and of a false negative. Gives the least total. If flagging nothing
            costs less than any threshold on the grid, the threshold is infinity.

        Returns
        -------
        OperatingPoint
            `(threshold, precision, recall, f1)`, all NaN if no threshold reaches the goal.

        Examples
        --------
        >>> acc = ThresholdAccumulator(scale="probability").update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        >>> acc.threshold_for(precision=0.9).recall
        0.5
        """
        goal, totals = Goal.checked(precision, recall, costs), self._histograms()
        return OperatingPoint(*totals.by_label(lambda histogram: totals.point(histogram, goal)))

    @overload
    def roc_auc(self, average: None = ...) -> Bounded[Value]: ...
    @overload
    def roc_auc(self, average: Literal["macro", "micro"]) -> Bounded[float]: ...
    def roc_auc(self, average: str | None = None) -> Bounded[Any]:
        """The area under the ROC curve, and bounds that hold its value on the unbinned scores.

        Parameters
        ----------
        average : {None, "macro", "micro"}
            With `num_labels`, None gives arrays. "macro" leaves out the labels whose area is NaN.

        Returns
        -------
        Bounded
            `(estimate, low, high)`, all NaN without both positives and negatives. The bounds are certain,
            and say nothing of sampling error: for that, use `ClusteredAccumulator`.

        Examples
        --------
        >>> ThresholdAccumulator(scale="probability").update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).roc_auc()
        Bounded(estimate=0.75, low=0.75, high=0.75)
        """
        return self._histograms().area(ranking.roc_auc, average)

    @overload
    def average_precision(self, average: None = ...) -> Bounded[Value]: ...
    @overload
    def average_precision(self, average: Literal["macro", "micro"]) -> Bounded[float]: ...
    def average_precision(self, average: str | None = None) -> Bounded[Any]:
        """The area under the precision-recall curve, as scikit-learn sums it. Otherwise it is as `roc_auc`."""
        return self._histograms().area(ranking.average_precision, average)

    def counts(self) -> ThresholdCounts:
        """TP, FP, FN and TN at every threshold on the grid."""
        return ThresholdCounts(*self._along_grid(curves.counts_at_thresholds))

    def curve(self) -> Curve:
        """Precision, recall and F1 at every threshold on the grid."""

        def scores(histogram: Array) -> tuple[Array, ...]:
            counts = curves.counts_at_thresholds(histogram).as_floats()
            return tuple(formula(counts, 0.0) for formula in (formulas.precision, formulas.recall, formulas.fbeta))

        return Curve(*self._along_grid(scores))

    @overload
    def at(self: "ThresholdAccumulator[float]", threshold: float) -> ConfusionAccumulator: ...
    @overload
    def at(self: "ThresholdAccumulator[FloatArray]", threshold: ArrayLike) -> MultilabelAccumulator: ...
    def at(self, threshold: ArrayLike) -> ConfusionAccumulator | MultilabelAccumulator:
        """A new accumulator of the counts at a threshold on the grid: one number, or one a label.

        Labels are binned apart, so a multilabel result has no "samples" average and no accuracy.
        """
        chosen = self._kind.grid.index(read_thresholds(threshold, self._kind.width))
        tally = self._store.read()
        cells = tally.tables[0].cells()
        counts = np.zeros((self._kind.width, 2, 2), cells.counts.dtype)
        if tally.rows:
            label, reached, true = (column.codes for column in cells.columns)
            predicted = reached > np.broadcast_to(chosen, len(counts))[label]
            np.add.at(counts, (label, true, predicted.astype(int)), cells.counts)
        if self._kind.labels is None:
            return ConfusionAccumulator(2)._with_counts(Tally((Grid((0, 0), counts[0]),), tally.rows))
        outcomes = Grid((0, 0), np.stack([counts[:, 1, 1], counts[:, 0, 1], counts[:, 1, 0]], 1))
        return MultilabelAccumulator(self._kind.labels)._with_counts(
            Tally((outcomes, unknown_rows(counts[0].sum())), tally.rows)
        )

    def _histograms(self) -> Histograms:
        return self._kind.totals(self._store.read())

    def _along_grid(self, read: Callable[[Array], tuple[Array, ...]]) -> list[Array]:
        """The thresholds, and then the arrays that `read` gives for each label."""
        shape: tuple[int, int] = self._kind.width, len(self._kind.grid.edges)
        if math.prod(shape) > MAX_CURVE_POINTS:
            raise ValueError(
                f"{shape[0]:,} curves of {shape[1]:,} points are past the limit of {MAX_CURVE_POINTS:,} points. "
                "Use best_threshold, or fewer thresholds."
            )
        return [self._kind.grid.edges.copy(), *self._histograms().by_label(read)]
