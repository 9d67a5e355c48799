"""How one formula becomes a method with every average."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, cast, get_args, overload

import numpy as np

from streamf1._scores.counts import ClassCounts
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, FloatArray, Label

Average: TypeAlias = Literal["binary", "micro", "macro", "weighted", "macro_harmonic", "samples"]
Formula: TypeAlias = Callable[[ClassCounts, float], FloatArray]
Result: TypeAlias = float | dict[Label, float] | FloatArray


class Selection(NamedTuple):
    """Some classes and their counts. `ignored` marks the class of `ignore_index`, if it is among them."""

    labels: Array
    counts: ClassCounts
    ignored: Array


class Snapshot(ABC):
    """An accumulator's counts at one moment, as the scores ask for them."""

    rows: int

    @abstractmethod
    def listed(self, labels: ArrayLike) -> Selection:
        """These classes, or else all."""

    @abstractmethod
    def averaged(self, labels: ArrayLike) -> ClassCounts:
        """These classes, or else those that an average runs over; never the ignored one."""

    @abstractmethod
    def positive(self, pos_label: Label | None) -> ClassCounts:
        """The one class of a binary score."""

    @abstractmethod
    def samples(self, labels: ArrayLike) -> tuple[ClassCounts, Array]:
        """The distinct counts that single rows came to, and how much each occurred."""

    @abstractmethod
    def partition(self) -> ClassCounts:
        """Classes among which each decision has one true and one predicted."""

    @abstractmethod
    def accuracy(self) -> float:
        """The share of rows that are wholly right."""


def mean(scores: FloatArray, weights: Array | None = None) -> float:
    """The mean of the scores that are not NaN. As in scikit-learn, weights that are all zero are unused."""
    defined = ~np.isnan(scores)
    if not defined.any():
        return math.nan
    if weights is None or not weights[defined].any():
        return float(scores[defined].mean())
    return float((scores[defined] * weights[defined]).sum() / weights[defined].sum(dtype=np.float64))


def evaluate(
    formula: Formula,
    snapshot: Snapshot,
    average: str | None,
    labels: ArrayLike = None,
    pos_label: Label | None = None,
    zero_division: float = 0.0,
) -> Any:
    if isinstance(zero_division, str) or not (zero_division in (0, 1) or zero_division != zero_division):
        raise ValueError(f"zero_division is {quote(zero_division)}, but it must be 0.0, 1.0 or NaN.")
    if average is None or average == "classwise":
        selection = snapshot.listed(labels)
        scores = formula(selection.counts.as_floats(), zero_division)
        scores[selection.ignored] = math.nan
        return scores if average is None else dict(zip(selection.labels.tolist(), scores.tolist(), strict=True))

    weights = None
    if average == "binary":
        counts = snapshot.positive(pos_label)
    elif average == "samples":
        counts, weights = snapshot.samples(labels)
    elif average in ("micro", "macro", "weighted"):
        counts = snapshot.averaged(labels)
        weights = counts.support if average == "weighted" else None
        counts = counts.summed() if average == "micro" and len(counts.tp) else counts
    else:
        choices = ", ".join(map(repr, [*get_args(Average), "classwise"]))
        why = "applies to f1 and fbeta only" if average == "macro_harmonic" else f"is not {choices} or None"
        raise ValueError(f"average={quote(average)} {why}.")
    return mean(formula(counts.as_floats(), zero_division), weights) if snapshot.rows else math.nan


class Score(Protocol):
    """A score's signature, for type checkers: the average decides the type of the result."""

    @overload
    def __call__(
        self, average: Average, *, labels: ArrayLike = ..., pos_label: Label | None = ..., zero_division: float = ...
    ) -> float: ...
    @overload
    def __call__(
        self,
        average: Literal["classwise"],
        *,
        labels: ArrayLike = ...,
        pos_label: Label | None = ...,
        zero_division: float = ...,
    ) -> dict[Label, float]: ...
    @overload
    def __call__(
        self, average: None, *, labels: ArrayLike = ..., pos_label: Label | None = ..., zero_division: float = ...
    ) -> FloatArray: ...
    @overload
    def __call__(
        self,
        average: str | None,
        *,
        labels: ArrayLike = ...,
        pos_label: Label | None = ...,
        zero_division: float = ...,
    ) -> Any: ...


def as_method(formula: Formula) -> Score:
    """The method that gives a formula's score under any average."""

    def method(
        self: Any,
        average: str | None,
        *,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
        zero_division: float = 0.0,
    ) -> Any:
        return evaluate(formula, self._snapshot(), average, labels, pos_label, zero_division)

    method.__name__ = method.__qualname__ = formula.__name__
    method.__doc__ = f"{formula.__doc__}\n\nThe arguments and the result are those of `f1`."
    return cast(Score, method)


def typed_by_average(method: Callable[..., Any]) -> Score:
    return cast(Score, method)
