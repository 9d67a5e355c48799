"""scikit-learn's classification metrics, many times faster: `from streamf1.metrics import f1_score`.

Each function has the signature, results, warnings and errors of its namesake in `sklearn.metrics`, whose
documentation applies. The usual input is counted here. What is rare or invalid is handed to scikit-learn, and any
other name of `sklearn.metrics` is scikit-learn's own.

>>> f1_score(["cat", "dog", "dog"], ["cat", "dog", "cat"], average="macro")
0.6666666666666666
"""

from typing import Any, Literal

import numpy as np

from streamf1._scores import formulas
from streamf1._scores.counts import divide
from streamf1._types import Array, ArrayLike
from streamf1.metrics._counts import count, count_pairs, right_rows
from streamf1.metrics._inputs import is_flag, is_one_of, read_weights
from streamf1.metrics._report import report
from streamf1.metrics._scores import PRF, Averaged
from streamf1.metrics._sklearn import drop_in, expect, metrics

ZeroDivision = float | Literal["warn"]


@drop_in
def f1_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, labels: ArrayLike = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: ArrayLike = None, zero_division: ZeroDivision = "warn",
) -> Any:  # fmt: skip
    """F1, the harmonic mean of precision and recall. See `sklearn.metrics.f1_score`."""
    averaged = Averaged.of(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averaged.checked_score("f-score")


@drop_in
def fbeta_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, beta: float, labels: ArrayLike = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: ArrayLike = None, zero_division: ZeroDivision = "warn",
) -> Any:  # fmt: skip
    """The F-score in which recall weighs `beta` times as much as precision. See `sklearn.metrics.fbeta_score`."""
    averaged = Averaged.of(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averaged.checked_score("f-score", beta)


@drop_in
def precision_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, labels: ArrayLike = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: ArrayLike = None, zero_division: ZeroDivision = "warn",
) -> Any:  # fmt: skip
    """Precision, TP / (TP + FP). See `sklearn.metrics.precision_score`."""
    averaged = Averaged.of(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averaged.checked_score("precision")


@drop_in
def recall_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, labels: ArrayLike = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: ArrayLike = None, zero_division: ZeroDivision = "warn",
) -> Any:  # fmt: skip
    """Recall, TP / (TP + FN). See `sklearn.metrics.recall_score`."""
    averaged = Averaged.of(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averaged.checked_score("recall")


@drop_in
def jaccard_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, labels: ArrayLike = None, pos_label: Any = 1,
    average: str | None = "binary", sample_weight: ArrayLike = None, zero_division: ZeroDivision = "warn",
) -> Any:  # fmt: skip
    """The Jaccard index, TP / (TP + FP + FN). See `sklearn.metrics.jaccard_score`."""
    expect(zero_division in ("warn", 0, 1))
    averaged = Averaged.of(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    return averaged.checked_score("jaccard")


@drop_in
def precision_recall_fscore_support(
    y_true: ArrayLike, y_pred: ArrayLike, *, beta: float = 1.0, labels: ArrayLike = None, pos_label: Any = 1,
    average: str | None = None, warn_for: Any = PRF, sample_weight: ArrayLike = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[Any, Any, Any, Array | None]:  # fmt: skip
    """Precision, recall, F-score and support. See `sklearn.metrics.precision_recall_fscore_support`."""
    expect(isinstance(warn_for, list | tuple | set))
    averaged = Averaged.of(y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)
    precision, recall, f_score = (averaged.score(name, beta) for name in PRF)
    averaged.warn([name for name in PRF if name in warn_for])
    return precision, recall, f_score, averaged.counts.support if average is None else None


@drop_in
def classification_report(
    y_true: ArrayLike, y_pred: ArrayLike, *, labels: ArrayLike = None, target_names: ArrayLike = None,
    sample_weight: ArrayLike = None, digits: int = 2, output_dict: bool = False, zero_division: ZeroDivision = "warn",
) -> Any:  # fmt: skip
    """A table of precision, recall and F1 by class, as text or a dict. See `sklearn.metrics.classification_report`."""
    expect(type(digits) is int and 0 <= digits < 100 and is_flag(output_dict))
    return report(count(y_true, y_pred, sample_weight), labels, target_names, digits, output_dict, zero_division)


@drop_in
def confusion_matrix(
    y_true: ArrayLike, y_pred: ArrayLike, *, labels: ArrayLike = None, sample_weight: ArrayLike = None,
    normalize: str | None = None,
) -> Array:  # fmt: skip
    """Counts with a row for each true class and a column for each predicted. See `sklearn.metrics.confusion_matrix`."""
    expect(is_one_of(normalize, "true", "pred", "all", None))
    side, true, pred, counts = count_pairs(y_true, y_pred, sample_weight).matrix(labels)
    matrix = np.zeros((side, side), counts.dtype)
    matrix[true, pred] = counts
    if normalize is None:
        return matrix
    return divide(matrix, matrix.sum({"true": 1, "pred": 0, "all": None}[normalize], keepdims=True), 0.0)


@drop_in
def multilabel_confusion_matrix(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, labels: ArrayLike = None,
    samplewise: bool = False,
) -> Array:  # fmt: skip
    """A 2 x 2 confusion matrix for each class, or each row. See `sklearn.metrics.multilabel_confusion_matrix`."""
    expect(is_flag(samplewise))
    rows = count(y_true, y_pred, sample_weight)
    tp, fp, fn, tn = rows.by_row(labels) if samplewise else rows.by_class(labels)
    return np.column_stack([tn, fp, fn, tp]).reshape(-1, 2, 2)


@drop_in
def accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike = None
) -> float:
    """The share of rows that are wholly right, or their number. See `sklearn.metrics.accuracy_score`."""
    expect(is_flag(normalize))
    weights = read_weights(sample_weight)
    is_right = right_rows(y_true, y_pred, weights)
    if weights is None:
        return int(np.count_nonzero(is_right)) / (len(is_right) if normalize else 1)
    return float(np.average(is_right, weights=weights) if normalize else np.dot(is_right, weights))


@drop_in
def balanced_accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes. See `sklearn.metrics.balanced_accuracy_score`."""
    expect(is_flag(adjusted))
    pairs = count_pairs(y_true, y_pred, sample_weight)
    pairs.expect(np.bincount(pairs.true, pairs.counts, len(pairs.classes.codes)).all())
    counts = pairs.totals(pairs.matrix())
    score, chance = formulas.balanced_accuracy(counts), 1 / len(counts.tp)
    return (score - chance) / (1 - chance) if adjusted else score


@drop_in
def matthews_corrcoef(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None) -> float:
    """The correlation of truth and prediction, from -1 to 1. See `sklearn.metrics.matthews_corrcoef`."""
    pairs = count_pairs(y_true, y_pred, sample_weight)
    return formulas.mcc(pairs.totals(pairs.matrix()))


@drop_in
def cohen_kappa_score(
    y1: ArrayLike, y2: ArrayLike, *, labels: ArrayLike = None, weights: str | None = None,
    sample_weight: ArrayLike = None, replace_undefined_by: float = np.nan,
) -> float:  # fmt: skip
    """How far two labellings agree beyond chance. See `sklearn.metrics.cohen_kappa_score`."""
    expect(is_one_of(weights, "linear", "quadratic", None))
    expect(isinstance(replace_undefined_by, int | float) and not abs(replace_undefined_by) > 1)
    pairs = count_pairs(y1, y2, sample_weight)
    matrix = side, first, second, cells = pairs.matrix(labels)
    counts = pairs.totals(matrix)
    if weights is None:
        return formulas.kappa(counts)
    # A disagreement costs its distance, or the square of that. By chance, distances are the margins' convolution.
    power = 1 if weights == "linear" else 2
    by_distance = np.convolve(counts.support, (counts.tp + counts.fp)[::-1]) / cells.sum()
    by_chance = by_distance @ abs(np.arange(1 - side, side)) ** power
    return float(1 - cells.astype(np.float64) @ abs(first - second) ** power / by_chance)


def get_scorer(scoring: Any) -> Any:
    """The scorer of one of scikit-learn's names, such as "f1_macro", for `scoring=`. It calls the functions here."""
    make_scorer = metrics().make_scorer
    whole = {"accuracy": accuracy_score, "balanced_accuracy": balanced_accuracy_score}
    whole["matthews_corrcoef"] = matthews_corrcoef
    averaged = {"f1": f1_score, "precision": precision_score, "recall": recall_score, "jaccard": jaccard_score}
    name, _, average = scoring.partition("_") if isinstance(scoring, str) else ("", "", "")
    if name and scoring in whole:
        return make_scorer(whole[scoring])
    if name and scoring in averaged:
        return make_scorer(averaged[name], average="binary")
    if name in averaged and average in ("micro", "macro", "weighted", "samples"):
        return make_scorer(averaged[name], pos_label=None, average=average)
    return metrics().get_scorer(scoring)


def __getattr__(name: str) -> Any:
    """Any other name is scikit-learn's own, so that an import line can mix in `roc_auc_score`."""
    if (name.startswith("_") and name != "__all__") or not hasattr(metrics(), name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(metrics(), name)
