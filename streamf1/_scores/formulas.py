"""Every score, once: its formula, and the method that offers it. A new score touches only this file."""

import math
import numbers
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Literal, overload

import numpy as np

from streamf1._scores.averaging import Average, Formula, Snapshot, as_method, evaluate, mean, typed_by_average
from streamf1._scores.counts import ClassCounts, divide
from streamf1._text import quote
from streamf1._types import ArrayLike, FloatArray, Label


def fbeta(counts: ClassCounts, zero_division: float, beta: float = 1.0) -> FloatArray:
    """F-beta straight from the counts, so it is defined even where precision is not."""
    # Scaled so that neither factor exceeds one: beta=0 is precision and beta=inf is recall.
    miss, alarm = (beta**2, 1.0) if beta <= 1 else (1.0, (1 / beta) ** 2)
    hits = (miss + alarm) * counts.tp
    return divide(hits, hits + miss * counts.fn + alarm * counts.fp, zero_division)


def precision(counts: ClassCounts, zero_division: float) -> FloatArray:
    """Precision, TP / (TP + FP): how often a prediction of the class is right."""
    return divide(counts.tp, counts.tp + counts.fp, zero_division)


def recall(counts: ClassCounts, zero_division: float) -> FloatArray:
    """Recall, TP / (TP + FN): how much of the class is found."""
    return divide(counts.tp, counts.tp + counts.fn, zero_division)


def specificity(counts: ClassCounts, zero_division: float) -> FloatArray:
    """Specificity, TN / (TN + FP): how much of the other classes is left alone."""
    return divide(counts.tn, counts.tn + counts.fp, zero_division)


def jaccard(counts: ClassCounts, zero_division: float) -> FloatArray:
    """The Jaccard index, or intersection over union, TP / (TP + FP + FN)."""
    return divide(counts.tp, counts.tp + counts.fp + counts.fn, zero_division)


def balanced_accuracy(counts: ClassCounts) -> float:
    return mean(recall(counts.as_floats(), math.nan))


def _shares(counts: ClassCounts) -> tuple[ClassCounts, float]:
    """The counts as shares of all rows, and the covariance of truth and prediction.

    The textbook form subtracts two huge products. Summed class by class it keeps its digits.
    """
    total = counts.support.sum(dtype=np.float64)
    shares = ClassCounts(*(array / total for array in counts))
    return shares, float((shares.tp * shares.tn - shares.fp * shares.fn).sum())


def mcc(counts: ClassCounts) -> float:
    if not len(counts.tp):
        return math.nan
    (tp, fp, fn, tn), covariance = _shares(counts)
    spread = math.sqrt(((tp + fp) * (tn + fn)).sum() * ((tp + fn) * (tn + fp)).sum())
    return float(np.clip(covariance / spread, -1, 1)) if spread else 0.0


def kappa(counts: ClassCounts) -> float:
    (tp, _, fn, tn), covariance = _shares(counts)
    chance_misses = float(((tp + fn) * (tn + fn)).sum())
    return covariance / chance_misses if chance_misses else math.nan


def check_beta(beta: Any) -> float:
    if not isinstance(beta, numbers.Real) or not float(beta) >= 0:
        raise ValueError(f"beta is {quote(beta)}, but it must be a number from 0 up.")
    return float(beta)


def f_score(
    snapshot: Snapshot,
    average: str | None,
    labels: ArrayLike = None,
    pos_label: Label | None = None,
    zero_division: float = 0.0,
    beta: float = 1.0,
) -> Any:
    if average != "macro_harmonic":
        return evaluate(partial(fbeta, beta=beta), snapshot, average, labels, pos_label, zero_division)

    def macro(ratio: Formula) -> FloatArray:
        def by_class(counts: ClassCounts, unseen: float) -> FloatArray:
            """As for F1 itself, `zero_division` is the score only of a class that never occurs."""
            return np.where(counts.tp + counts.fp + counts.fn > 0, ratio(counts, 0.0), unseen)

        return np.array(evaluate(by_class, snapshot, "macro", labels, None, zero_division))

    p, r = macro(precision), macro(recall)
    # Counts whose precision is p and whose recall is r.
    return float(fbeta(ClassCounts(p * r, r * (1 - p), p * (1 - r), p), 0.0, beta))


class Scores(ABC):
    """The scores of any accumulator that can give a `Snapshot`."""

    @abstractmethod
    def _snapshot(self) -> Snapshot: ...

    precision = as_method(precision)
    recall = as_method(recall)
    specificity = as_method(specificity)
    jaccard = as_method(jaccard)

    @typed_by_average
    def f1(
        self,
        average: str | None,
        *,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
        zero_division: float = 0.0,
    ) -> Any:
        """F1, 2TP / (2TP + FP + FN), of all rows counted.

        Parameters
        ----------
        average : str or None
            "binary" (the class `pos_label`), "micro", "macro", "weighted", "macro_harmonic" (from macro
            precision and macro recall) or "samples" (multilabel only) give a float, which is NaN if no
            rows are counted. "classwise" gives a dict by label, and None an array.
        labels : sequence, optional
            The classes to score. By default an average runs over those seen, as true or as predicted.
        pos_label : int or str, optional
            The class of "binary". It defaults to 1 when the labels are within {0, 1} or {-1, 1}.
        zero_division : 0.0, 1.0 or NaN
            The score of a class where the formula divides by zero. NaN leaves it out of the mean.

        Examples
        --------
        >>> from streamf1 import ConfusionAccumulator
        >>> acc = ConfusionAccumulator().update(["cat", "cat", "dog", "dog"], ["cat", "cat", "cat", "dog"])
        >>> acc.f1("micro"), acc.f1("binary", pos_label="cat")
        (0.75, 0.8)
        """
        return f_score(self._snapshot(), average, labels, pos_label, zero_division)

    @overload
    def fbeta(
        self,
        beta: float,
        average: Average,
        *,
        labels: ArrayLike = ...,
        pos_label: Label | None = ...,
        zero_division: float = ...,
    ) -> float: ...
    @overload
    def fbeta(
        self,
        beta: float,
        average: Literal["classwise"],
        *,
        labels: ArrayLike = ...,
        pos_label: Label | None = ...,
        zero_division: float = ...,
    ) -> dict[Label, float]: ...
    @overload
    def fbeta(
        self,
        beta: float,
        average: None,
        *,
        labels: ArrayLike = ...,
        pos_label: Label | None = ...,
        zero_division: float = ...,
    ) -> FloatArray: ...
    @overload
    def fbeta(
        self,
        beta: float,
        average: str | None,
        *,
        labels: ArrayLike = ...,
        pos_label: Label | None = ...,
        zero_division: float = ...,
    ) -> Any: ...
    def fbeta(
        self,
        beta: float,
        average: str | None,
        *,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
        zero_division: float = 0.0,
    ) -> Any:
        """F-beta, in which recall matters `beta` times as much as precision. Otherwise it is as `f1`."""
        return f_score(self._snapshot(), average, labels, pos_label, zero_division, check_beta(beta))

    def accuracy(self) -> float:
        """The share of rows that are wholly right."""
        return self._snapshot().accuracy()

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur as true labels."""
        return balanced_accuracy(self._snapshot().partition())

    def mcc(self) -> float:
        """Matthews' correlation coefficient: 0 if either the true or the predicted labels never vary."""
        return mcc(self._snapshot().partition())

    def kappa(self) -> float:
        """Cohen's kappa, unweighted: NaN if only one class was seen."""
        return kappa(self._snapshot().partition())
