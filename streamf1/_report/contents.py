"""The numbers that a report holds. Its text, its page and its figures are all made from these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamf1._report.section import Section
from streamf1._report.segments import Segments
from streamf1._scores.table import Scope
from streamf1._state.tables import Cells
from streamf1._types import Array, FloatArray, Label

Confusion: TypeAlias = tuple[Label, Label, float]
Intervals: TypeAlias = Mapping[str, tuple[float, float]]  # The low and the high end, by the score's name.


class ClassScores(NamedTuple):
    label: Array
    precision: Array
    recall: Array
    f1: Array
    support: Array


class ByClass(NamedTuple):
    """The part of a report that is about classes. It is empty for a kind that has none."""

    nouns: tuple[str, str] | None = None  # What one class and several are called.
    classes: ClassScores = ClassScores(*[np.zeros(0)] * len(ClassScores._fields))
    unseen: int = 0  # How many declared classes never occurred.
    baseline: tuple[Label, dict[str, Any]] | None = None  # The commonest class, and the scores of always predicting it.
    confusions: list[Confusion] = []  # noqa: RUF012 (never changed)
    cells: Cells | None = None  # The table (true, predicted), for the confusion matrix.
    n_invalid: float | None = None  # With `labels`, the rows that predict another.
    invalid_share: float = 0.0
    n_unmatched: int | None = None  # With `extract`, the answers that had no match.

    def bad_answers(self) -> dict[str, float]:
        """`n_invalid` and `n_unmatched`, as far as they were asked for."""
        counts = {"n_invalid": self.n_invalid, "n_unmatched": self.n_unmatched}
        return {name: count for name, count in counts.items() if count is not None}


class Addition(NamedTuple):
    """What a feature adds to the standard report."""

    tables: tuple[Section, ...] = ()  # Shown after the scores.
    class_table: Section | None = None  # In place of the standard one.
    details: Mapping[str, Any] | None = None  # More keys for `to_dict`.
    figures: tuple[Callable[..., Any], ...] = ()  # Functions of the report and a `Canvas`, the main one first.
    totals: Any = None  # What those figures are drawn from.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Contents:
    """What every report has, and the parts that only some kinds fill."""

    n_samples: int
    weighted: bool
    scores: dict[str, Any]  # As the report's dict has them: `f1_macro` is `["f1"]["macro"]`.
    titles: Mapping[str, str]  # What to call each score, by its name.
    headline: str  # The name of the main score.
    scope: Scope
    intervals: Intervals | None = None
    warnings: tuple[str, ...] = ()

    by_class: ByClass = ByClass()  # noqa: RUF009 (a tuple)
    addition: Addition = Addition()  # noqa: RUF009
    groups: Mapping[Label, Any] | None = None  # Each group's own report.
    segments: Segments | None = None  # The main scores of all groups.


def by_name(scores: Mapping[str, Any]) -> dict[str, float]:
    """A report's scores under their names: `["f1"]["macro"]` is `f1_macro`."""
    f1 = {f"f1_{average}": score for average, score in scores.get("f1", {}).items()}
    return {name: score for name, score in scores.items() if name != "f1"} | f1


def title_of(report: Contents, name: str) -> str:
    """What to call a score."""
    if name == "f1_binary":
        return f"F1 binary ({report.scope.show(report.scope.positive)})"
    return report.titles.get(name, name)


def group_intervals(report: Contents, positions: Array) -> FloatArray:
    """The low and the high ends of the main score, for these rows of the segments. NaN where it is undefined."""
    assert report.segments is not None
    assert report.groups is not None
    found = [report.groups[group].intervals or {} for group in report.segments.groups[positions].tolist()]
    ends = np.reshape([own.get(report.headline, (np.nan, np.nan)) for own in found], (-1, 2)).T
    return np.where(np.isnan(report.segments.columns[report.segments.main][positions]), np.nan, ends)
