"""Methods that several public classes have. Each class takes those that exist for it: `f1 = methods.f1`."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, cast, overload

import numpy as np

from streamf1._scores import formulas
from streamf1._scores.averaging import Average, Formula, evaluate, f_score
from streamf1._types import Array, ArrayLike, FloatArray, Label


class _ByAverage(Protocol):
    """A score's signature, for type checkers: the average decides the type of the result."""

    @overload
    def __call__(
        self, average: Average, *, labels: ArrayLike = ..., pos_label: Label | None = ..., zero_division: float = ...
    ) -> float: ...
    @overload
    def __call__(
        self, average: Literal["classwise"], *, labels: ArrayLike = ..., zero_division: float = ...
    ) -> dict[Label, float]: ...
    @overload
    def __call__(self, average: None, *, labels: ArrayLike = ..., zero_division: float = ...) -> FloatArray: ...
    @overload
    def __call__(
        self, average: str | None, *, labels: ArrayLike = ..., pos_label: Label | None = ..., zero_division: float = ...
    ) -> Any: ...


class _ByBetaAndAverage(Protocol):
    @overload
    def __call__(self, beta: float, average: Average, **options: Any) -> float: ...
    @overload
    def __call__(self, beta: float, average: Literal["classwise"], **options: Any) -> dict[Label, float]: ...
    @overload
    def __call__(self, beta: float, average: None, **options: Any) -> FloatArray: ...
    @overload
    def __call__(self, beta: float, average: str | None, **options: Any) -> Any: ...


def _by_average(method: Callable[..., Any]) -> _ByAverage:
    return cast(_ByAverage, method)


def _by_beta_and_average(method: Callable[..., Any]) -> _ByBetaAndAverage:
    return cast(_ByBetaAndAverage, method)


@_by_average
def f1(
    self: Any,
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
        precision and macro recall) or "samples" (the mean over rows) give a float, which is NaN if no
        rows are counted. "classwise" gives a dict by label, and None an array. An average that does not
        exist for this kind of accumulator raises.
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
    return f_score(self._totals(), average, labels, pos_label, zero_division)


@_by_beta_and_average
def fbeta(
    self: Any,
    beta: float,
    average: str | None,
    *,
    labels: ArrayLike = None,
    pos_label: Label | None = None,
    zero_division: float = 0.0,
) -> Any:
    """F-beta, in which recall matters `beta` times as much as precision. Otherwise it is as `f1`."""
    return f_score(self._totals(), average, labels, pos_label, zero_division, formulas.check_beta(beta))


def _from_formula(formula: Formula) -> _ByAverage:
    def method(
        self: Any,
        average: str | None,
        *,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
        zero_division: float = 0.0,
    ) -> Any:
        return evaluate(formula, self._totals(), average, labels, pos_label, zero_division)

    method.__name__ = method.__qualname__ = formula.__name__
    method.__doc__ = f"{formula.__doc__}\n\nThe arguments and the result are those of `f1`."
    return cast(_ByAverage, method)


precision = _from_formula(formulas.precision)
recall = _from_formula(formulas.recall)
specificity = _from_formula(formulas.specificity)
jaccard = _from_formula(formulas.jaccard)


def accuracy(self: Any) -> float:
    """The share of rows that are wholly right."""
    return float(self._totals().accuracy())


def balanced_accuracy(self: Any) -> float:
    """The mean recall of the classes that occur as true labels."""
    return formulas.balanced_accuracy(self._totals().partition())


def mcc(self: Any) -> float:
    """Matthews' correlation coefficient: 0 if either the true or the predicted labels never vary."""
    return formulas.mcc(self._totals().partition())


def kappa(self: Any) -> float:
    """Cohen's kappa, unweighted: NaN if only one class was seen."""
    return formulas.kappa(self._totals().partition())


def labels(self: Any) -> tuple[Label, ...]:
    """The declared labels in their order, or else those seen, sorted."""
    return tuple(self._totals().vocabulary.labels)


def one_vs_rest(self: Any) -> Array:
    """An array of shape (K, 2, 2): `[[TN, FP], [FN, TP]]` for each of `labels`."""
    tp, fp, fn, tn = self._totals().listed(None).counts
    return np.stack([tn, fp, fn, tp], 1).reshape(-1, 2, 2)
