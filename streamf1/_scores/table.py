"""The table of scores. `compute`, `score`, the report, intervals and gates all read it, by name."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from streamf1._scores import formulas
from streamf1._scores.averaging import Positive, PosLabel, Totals, evaluate, f_score
from streamf1._scores.classes import Classes
from streamf1._scores.decisions import Decisions
from streamf1._text import label_text, quote
from streamf1._types import ArrayLike, Label

SHARE, SIGNED, UNLIMITED = (0.0, 1.0), (-1.0, 1.0), (-math.inf, math.inf)
SHOWN_ROWS = 20  # Of a longer table, a terminal or a pull request shows the worst rows.


class Scope(NamedTuple):
    """What a caller asks of scores: which classes they are about, and for a report how to show them."""

    labels: ArrayLike = None  # The classes that averages run over.
    pos_label: PosLabel = None
    names: Mapping[str, str] | None = None  # Display names, by the text of the label.
    level: float | None = None  # Of the report's intervals.
    rows: int = SHOWN_ROWS  # How many classes or groups the report prints.
    zero_division: float = 0.0  # The score of 0 / 0. Gates ask for NaN, to tell an undefined score from a bad one.

    @property
    def positive(self) -> Label | None:
        """`pos_label` as a plain label."""
        return self.pos_label.label if isinstance(self.pos_label, Positive) else self.pos_label

    def show(self, label: object) -> str:
        """A label as text that is safe to show, under its display name if it has one."""
        return label_text(label, self.names)


class Score(NamedTuple):
    """One row of the table. `read(totals, scope)` gives a float, which is NaN where it is undefined."""

    name: str
    title: str
    read: Callable[[Any, Scope], float]
    needs: str = ""  # The average that the totals must have.
    has_negatives: bool = False  # Whether it reads true negatives.
    limits: tuple[float, float] = SHARE  # The range that it lies in, and so its interval too.
    why_undefined: str = "these counts do not give it"  # For the gate that it then fails.


_DIVISORS = {"f1": "true or predicted", "precision": "predicted", "recall": "true"}


def _averaged(name: str, title: str, average: str) -> Score:
    def read(totals: Totals, scope: Scope) -> float:
        if average == "samples" and not totals.knows_whole_rows(scope.labels):
            return math.nan
        arguments = totals, average, scope.labels, scope.pos_label, scope.zero_division
        return float(f_score(*arguments) if name == "f1" else evaluate(getattr(formulas, name), *arguments))

    score = Score(f"{name}_{average}", f"{title} {average.replace('_', ', ')}", read, average, name == "specificity")
    if name in _DIVISORS and average in ("binary", "micro"):
        return score._replace(why_undefined=f"nothing positive is {_DIVISORS[name]}")
    return score


def _of_decisions(name: str, title: str, limits: tuple[float, float] = SHARE) -> Score:
    formula = getattr(formulas, name)
    return Score(name, title, lambda totals, _: formula(totals.partition()), has_negatives=True, limits=limits)


def _accuracy(totals: Any, scope: Scope) -> float:
    return float(totals.accuracy()) if totals.knows_whole_rows(None) else math.nan


def _rows() -> Iterator[Score]:
    ratios = {"f1": "F1", "precision": "precision", "recall": "recall", "jaccard": "IoU", "specificity": "specificity"}
    for name, title in ratios.items():
        for average in ("micro", "macro", "weighted", "binary", "samples"):
            yield _averaged(name, title, average)
    yield _averaged("f1", "F1", "macro_harmonic")
    yield Score("accuracy", "accuracy", _accuracy)
    yield _of_decisions("balanced_accuracy", "balanced accuracy")
    yield _of_decisions("mcc", "MCC", SIGNED)
    yield _of_decisions("kappa", "kappa", SIGNED)


SCORES = {score.name: score for score in _rows()}
REPORTED_F1 = "f1_micro", "f1_macro", "f1_weighted", "f1_macro_harmonic", "f1_binary"
BINARY_SCORES = "f1_binary", "precision_binary", "recall_binary"


def scores_of(totals: type[Totals]) -> dict[str, Score]:
    """The rows of the table that exist for this type of totals."""

    def exists(score: Score) -> bool:
        if score.has_negatives and not issubclass(totals, Decisions):
            return False
        return score.needs in totals.averages if score.needs else hasattr(totals, "accuracy")

    return {name: score for name, score in SCORES.items() if exists(score)}


def class_scores(totals: Classes, scope: Scope) -> dict[str, float]:
    """Each class's F1, under the name `f1/<label>`."""
    scores = f_score(totals, "classwise", scope.labels, None, scope.zero_division)
    return {f"f1/{label}": score for label, score in scores.items()}


def find_score(scores: Mapping[str, Score], name: Any, totals: Any, owner: str) -> Score:
    """The score of this name. One class's F1 is NaN if labels are discovered, and that one has not occurred."""
    if isinstance(name, str) and name.startswith("f1/") and isinstance(totals, Classes):
        if totals.declared and name[3:] not in map(str, totals.declared.labels):
            raise ValueError(f"{quote(name)} names no class: the labels are {totals.declared}.")

        def read(own: Classes, scope: Scope) -> float:
            return class_scores(own, scope._replace(labels=None)).get(name, math.nan)

        return Score(name, f"F1 of {name[3:]}", read, why_undefined="no row has that label")
    if not isinstance(name, str) or name not in scores:
        raise ValueError(f"A {owner} has no score named {quote(name)}. Its scores are {', '.join(scores)}.")
    return scores[name]
