"""From a formula and an average to one number."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from streamf1._scores.counts import ClassCounts
from streamf1._scores.formulas import fbeta, mean, precision, recall
from streamf1._text import quote
from streamf1._types import Array, ArrayLike, FloatArray, Label

Average: TypeAlias = Literal["binary", "micro", "macro", "weighted", "macro_harmonic", "samples"]
Formula: TypeAlias = Callable[[ClassCounts, float], FloatArray]


class Positive(NamedTuple):
    """A `pos_label` that is checked against all rows already, so that a group or a bucket need not have seen it."""

    label: Label


PosLabel: TypeAlias = Label | Positive | None


class Totals(ABC):
    """The counts that F1, precision and recall are read from."""

    averages: ClassVar[tuple[str, ...]]  # Those that exist. "classwise" stands for None too.
    rows: int

    @abstractmethod
    def terms(self, average: str, labels: ArrayLike, pos_label: PosLabel) -> tuple[ClassCounts, Array | None]:
        """The counts whose scores this average is the mean of, and their weights in it."""

    def macro_terms(self) -> ClassCounts:
        """The `terms` of the macro average over all classes, as floats, for a formula that does not read TN."""
        return self.terms("macro", None, None)[0].as_floats()

    def by_class(self, formula: Formula, labels: ArrayLike, zero_division: float) -> tuple[Array, FloatArray]:
        """The classes and their scores, if "classwise" is among the averages."""
        raise NotImplementedError

    def knows_whole_rows(self, labels: ArrayLike) -> bool:
        """Whether rows can be judged as wholes, over these labels, as "samples" and accuracy need."""
        return True

    def why_no(self, average: Any) -> str:
        """The message for an average that does not exist."""
        *choices, last = map(repr, (*self.averages, None) if "classwise" in self.averages else self.averages)
        return f"average={quote(average)} is not {', '.join(choices)} or {last}."


def evaluate(
    formula: Formula,
    totals: Totals,
    average: str | None,
    labels: ArrayLike = None,
    pos_label: PosLabel = None,
    zero_division: float = 0.0,
) -> Any:
    """A formula's score: a float, or for "classwise" a dict, or for None an array."""
    if isinstance(zero_division, str) or not (zero_division in (0, 1) or zero_division != zero_division):
        raise ValueError(f"zero_division is {quote(zero_division)}, but it must be 0.0, 1.0 or NaN.")
    if ("classwise" if average is None else average) not in totals.averages:
        raise ValueError(totals.why_no(average))
    if average == "macro_harmonic":
        raise ValueError("average='macro_harmonic' applies to f1 and fbeta only.")
    if average is None or average == "classwise":
        classes, scores = totals.by_class(formula, labels, zero_division)
        return scores if average is None else dict(zip(classes.tolist(), scores.tolist(), strict=True))
    if average == "macro" and labels is None and totals.rows and formula in (fbeta, precision, recall):
        return mean(formula(totals.macro_terms(), zero_division))
    counts, weights = totals.terms(average, labels, pos_label)
    return mean(formula(counts.as_floats(), zero_division), weights) if totals.rows else math.nan


def f_score(
    totals: Totals,
    average: str | None,
    labels: ArrayLike = None,
    pos_label: PosLabel = None,
    zero_division: float = 0.0,
    beta: float = 1.0,
) -> Any:
    """As `evaluate` for F-beta, which alone has the average "macro_harmonic"."""
    if average != "macro_harmonic" or average not in totals.averages:
        formula = fbeta if beta == 1 else partial(fbeta, beta=beta)
        return evaluate(formula, totals, average, labels, pos_label, zero_division)

    def macro(ratio: Formula) -> FloatArray:
        def by_class(counts: ClassCounts, unseen: float) -> FloatArray:
            """As for F1 itself, `zero_division` is the score only of a class that never occurs."""
            return np.where(counts.tp + counts.fp + counts.fn > 0, ratio(counts, 0.0), unseen)

        return np.array(evaluate(by_class, totals, "macro", labels, None, zero_division))

    p, r = macro(precision), macro(recall)
    # Counts whose precision is p and whose recall is r.
    return float(fbeta(ClassCounts(p * r, r * (1 - p), p * (1 - r), p), 0.0, beta))
