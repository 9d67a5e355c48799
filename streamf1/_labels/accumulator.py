"""ConfusionAccumulator: one true and one predicted label a row."""

from typing import Literal, Self

import numpy as np

from streamf1._base import methods
from streamf1._base.mergeable import Mergeable
from streamf1._core.kind import Kind
from streamf1._inputs.arrays import Shape
from streamf1._inputs.frames import matrix_labels
from streamf1._inputs.labels import read_count_matrix
from streamf1._inputs.predictions import best_columns
from streamf1._inputs.settings import whole_number
from streamf1._intervals import independent
from streamf1._intervals.differences import Comparison
from streamf1._intervals.formulas import Interval
from streamf1._intervals.independent import IntervalAverage
from streamf1._labels.kind import ConfusionKind
from streamf1._labels.report import ConfusionReporter, largest_mistakes
from streamf1._limits import MAX_MATRIX_SIDE
from streamf1._report import Confusion
from streamf1._scores.counts import divide
from streamf1._scores.decisions import SingleLabel
from streamf1._scores.table import Scope
from streamf1._state.tally import Tally
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._types import INT64_MAX, Array, ArrayLike, Label

# From so many rows or classes, it is quicker to find each row's best column before the store sees the batch.
_LONG, _WIDE = 2**13, 32


class ConfusionAccumulator(Mergeable, kind=ConfusionKind):
    """Counts true against predicted labels batch by batch, merges across shards, and gives every F1.

    Parameters
    ----------
    num_classes : int, optional
        Declares the labels 0 to `num_classes - 1`; any other then raises.
    labels : sequence of int or str, optional
        Declares these labels, in this order. With neither, labels are discovered and kept sorted.
    ignore_index : int or str, optional
        Rows with this true label are dropped. A kept row that predicts it is a miss.
    matrix : bool
        If false, only per-class totals are kept, and calls that need the matrix's cells raise.

    Examples
    --------
    >>> acc = ConfusionAccumulator()
    >>> acc.update([0, 0, 1], [0, 1, 1]).merge(ConfusionAccumulator().update([2], [2]))
    <ConfusionAccumulator(), n_samples=4>
    >>> acc.f1("micro"), acc.labels
    (0.75, (0, 1, 2))
    """

    _kind: ConfusionKind
    _REPORTER = ConfusionReporter

    labels = property(methods.labels)
    f1, fbeta, precision, recall = methods.f1, methods.fbeta, methods.precision, methods.recall
    specificity, jaccard, one_vs_rest = methods.specificity, methods.jaccard, methods.one_vs_rest
    accuracy, balanced_accuracy, mcc, kappa = methods.accuracy, methods.balanced_accuracy, methods.mcc, methods.kappa

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        labels: ArrayLike = None,
        ignore_index: Label | None = None,
        matrix: bool = True,
    ) -> None:
        if not isinstance(matrix, bool | np.bool_):
            raise TypeError(f"matrix is {quote(matrix)}, but must be True or False. For counts, use from_matrix.")
        super().__init__(ConfusionKind.of(num_classes, labels, ignore_index, bool(matrix)))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, *, labels: ArrayLike = None) -> Self:
        """An accumulator that holds a square matrix of counts, whose rows are true and columns predicted.

        A pandas table, such as `crosstab` makes, brings its own labels.
        """
        counts, labels = read_count_matrix(matrix), matrix_labels(matrix, labels)
        if labels is not None and len(labels) != len(counts):
            raise ValueError(f"labels has {len(labels)} items, but matrix has {len(counts)} rows. Pass one a row.")
        accumulator = cls(len(counts), labels=labels)
        classes = accumulator._kind.declared or Vocabulary(range(len(counts)))
        true, pred = (classes.at(positions).values() for positions in np.nonzero(counts))
        return accumulator.add_counts(true, pred, counts[counts != 0])

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Count a batch of labels, and return this accumulator. If it raises, nothing has changed.

        Parameters
        ----------
        y_true, y_pred : array-like of int or str
            Of one shape, any shape; each item is a sample.
        sample_weight : array-like, optional
            Finite and not negative. A row of weight 0 is absent.
        mask : array-like of bool, optional
            True for the rows to keep. The others are not validated.
        """
        self._store.update(self._kind.by_labels, (y_true, y_pred), sample_weight, mask)
        return self

    def update_scores(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        threshold: float | None = None,
        class_axis: int | None = None,
        top_k: int = 1,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Self:
        """Count a batch of logits or probabilities, and return this accumulator. Shapes alone decide how.

        Parameters
        ----------
        y_true : array-like of int or str
        y_score : array-like of float
            With one more axis than `y_true`, the best class is predicted (the first, on ties); column `j`
            is `labels[j]`, or else `j`. With the same shape, it scores the second declared label, or else 1.
        threshold : float, optional
            Required for one score a row: positive means `score >= threshold`. Logits use 0.
        class_axis : int, optional
            Required above two dimensions.
        top_k : int
            The true class counts as predicted if it is among the best `top_k`.
        sample_weight, mask : array-like, optional
            As in `update`.
        """
        kind = self._kind
        shape: Shape = getattr(y_score, "shape", ())
        is_argmax = threshold is None and type(top_k) is int and top_k == 1
        if is_argmax and class_axis is None and len(shape) == 2 and shape[0] < _LONG and 1 < shape[1] < _WIDE:
            self._store.update(kind.by_logits, (y_true, y_score), sample_weight, mask)
        elif is_argmax and (best := best_columns(y_true, y_score, class_axis, kind.declared)):
            arrays, columns = best
            self._store.update(kind.by_best_columns, arrays, sample_weight, mask, (columns,))
        else:
            self._store.update(kind.by_scores, (y_true, y_score), sample_weight, mask, (threshold, class_axis, top_k))
        return self

    def add_counts(
        self, y_true: ArrayLike, y_pred: ArrayLike, counts: ArrayLike, *, sample_weight: ArrayLike = None
    ) -> Self:
        """Add rows that are already grouped, as from GROUP BY: each pair stands for `counts` rows.

        `sample_weight` is the total weight of each pair's rows, as from SUM.
        """
        if counts is None:
            raise TypeError("counts is None. Pass the number of rows for each pair, or use update.")
        self._store.update(self._kind.by_counts, (y_true, y_pred, counts), sample_weight)
        return self

    def confusion_matrix(self, normalize: Literal["true", "pred", "all"] | None = None) -> Array:
        """A new K by K array in the order of `labels`, whose rows are true and columns predicted.

        `normalize` divides by the rows of each true class ("true"), each predicted class ("pred") or all ("all").
        """
        if normalize not in (None, "true", "pred", "all"):
            raise ValueError(f'normalize is {quote(normalize)}, but it must be "true", "pred", "all" or None.')
        tally = self._store.read()
        cells, classes = self._kind.cells(tally, "confusion_matrix"), self._kind.totals(tally).vocabulary
        if len(classes) > MAX_MATRIX_SIDE:
            raise ValueError(
                f"A dense matrix of {len(classes):,} classes is past the limit of {MAX_MATRIX_SIDE:,}. "
                "Use confusion_pairs or top_confusions."
            )
        true, pred = map(classes.find, cells.columns)
        matrix = np.zeros((len(classes), len(classes)), cells.counts.dtype)
        matrix[true[pred >= 0], pred[pred >= 0]] = cells.counts[pred >= 0]
        if normalize is None:
            return matrix
        # A row that predicted an undeclared `ignore_index` is in no cell, but is still one of its class.
        support = np.bincount(true, cells.counts, len(classes))[:, None]
        sums = {"true": support, "pred": matrix.sum(0), "all": support.sum(keepdims=True)}
        return divide(matrix, sums[normalize], 0.0)

    def confusion_pairs(self) -> tuple[Array, Array, Array]:
        """The cells that are not zero, as three new arrays: true label, predicted label and count."""
        cells = self._kind.cells(self._store.read(), "confusion_pairs")
        true, pred = (c.codes.astype(np.int64) if c.names is None else c.values() for c in cells.columns)
        return true, pred, cells.counts.copy()

    def top_confusions(self, n: int = 10) -> list[Confusion]:
        """The `n` largest mistakes as `(true, predicted, count)`, largest first."""
        cells = self._kind.cells(self._store.read(), "top_confusions")
        return largest_mistakes(cells, whole_number("n", n, 0, INT64_MAX))

    def interval(
        self, name: str, *, level: float = 0.95, labels: ArrayLike = None, pos_label: Label | None = None
    ) -> Interval:
        """A score with a confidence interval, for rows that are independent draws from one source.

        Parameters
        ----------
        name : str
            "accuracy", "balanced_accuracy", or F1, precision or recall with an average, as in "recall_macro".
        level : float
            How often such an interval should hold the score of the source.
        labels, pos_label : optional
            As in `score`.

        Returns
        -------
        Interval
            `(estimate, low, high)`, all NaN if no rows are counted.

        Raises
        ------
        ValueError
            For weighted counts and other scores. `ClusteredAccumulator` serves those.

        Examples
        --------
        >>> acc = ConfusionAccumulator.from_matrix([[86, 4], [6, 4]])
        >>> [round(x, 3) for x in acc.interval("recall_binary")]
        [0.4, 0.168, 0.687]
        """
        name, scope = independent.full_name(name), Scope(labels, pos_label)
        return independent.interval(self._kind, self._store.read(), name, scope, level)

    def compare_unpaired(
        self,
        other: "ConfusionAccumulator",
        name: str,
        *,
        level: float = 0.95,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
    ) -> Comparison:
        """The score of `other` minus this one's, where the two have counted different rows.

        The other arguments are those of `interval`. For two models on the same rows, `PairedAccumulator`
        finds much smaller differences.

        Examples
        --------
        >>> last_week = ConfusionAccumulator.from_matrix([[450, 50], [50, 450]])
        >>> this_week = ConfusionAccumulator.from_matrix([[430, 70], [70, 430]])
        >>> [round(x, 3) for x in last_week.compare_unpaired(this_week, "accuracy")]
        [-0.04, -0.069, -0.012, 0.006]
        """
        if not isinstance(other, ConfusionAccumulator):
            raise TypeError(f"other is {quote(other)}, but compare_unpaired needs another ConfusionAccumulator.")
        sides: list[tuple[Kind, Tally]] = [(side._kind, side._store.read()) for side in (self, other)]
        return independent.compare_unpaired(sides, independent.full_name(name), Scope(labels, pos_label), level)

    def f1_interval(
        self,
        average: IntervalAverage,
        *,
        level: float = 0.95,
        method: Literal["auto", "delta"] = "auto",
        labels: ArrayLike = None,
        pos_label: Label | None = None,
        seed: int = 0,
    ) -> Interval:
        """`interval` for the F1 of an average, with a choice of method.

        Parameters
        ----------
        average : {"binary", "micro", "macro", "weighted"}
        level : float
            How often such an interval should hold the F1 of the source.
        method : {"auto", "delta"}
            "auto" holds its level on small, imbalanced samples. "delta" is the large-sample method of
            Takahashi et al. (2022).
        labels, pos_label : optional
            As in `f1`.
        seed : int
            Neither method draws random numbers, so every seed gives the same result.

        Returns
        -------
        Interval
            `(estimate, low, high)`, all NaN if no rows are counted. `estimate` is what `f1` gives.

        Raises
        ------
        ValueError
            If the counts are weighted, or the interval needs cells that `matrix=False` does not keep.

        Examples
        --------
        >>> acc = ConfusionAccumulator.from_matrix([[2, 5, 0], [2, 70, 2], [2, 2, 15]])
        >>> [round(x, 3) for x in acc.f1_interval("macro", method="delta")]
        [0.689, 0.562, 0.817]
        """
        scope = Scope(labels, pos_label)
        return independent.f1_interval(self._kind, self._store.read(), average, scope, level, method, seed)

    def _totals(self) -> SingleLabel:
        kind = self._kind
        (seen, outcomes), rows = self._store.class_totals(kind.class_totals)
        return SingleLabel(seen, outcomes, rows, kind.declared, kind.ignore)
