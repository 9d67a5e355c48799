"""The formulas: pure functions from counts to numbers."""

import math
import numbers
from typing import Any

import numpy as np

from streamf1._scores.counts import ClassCounts, divide
from streamf1._text import quote
from streamf1._types import Array, FloatArray


def mean(scores: FloatArray, weights: Array | None = None) -> float:
    """The mean of the scores that are not NaN. As in scikit-learn, weights that are all zero are unused."""
    if weights is None and scores.size and not math.isnan(total := np.add.reduce(scores, None)):
        return float(total) / scores.size
    defined = ~np.isnan(scores)
    if not defined.any():
        return math.nan
    if weights is None or not weights[defined].any():
        return float(scores[defined].mean())
    return float((scores[defined] * weights[defined]).sum() / weights[defined].sum(dtype=np.float64))


def fbeta(counts: ClassCounts, zero_division: float, beta: float = 1.0) -> FloatArray:
    """F-beta straight from the counts, so it is defined even where precision is not."""
    if beta == 1:
        hits = counts.tp + counts.tp
        return divide(hits, hits + counts.fn + counts.fp, zero_division)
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
