"""The totals of a ThresholdAccumulator, and its rows of the table of scores."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from streamf1._inputs.settings import distinct_labels
from streamf1._lock import lazy
from streamf1._scores.formulas import mean
from streamf1._scores.table import UNLIMITED, Scope, Score
from streamf1._state.column import Column
from streamf1._state.tables import Cells
from streamf1._state.vocabulary import Vocabulary
from streamf1._text import quote
from streamf1._thresholds import curves, figures, ranking
from streamf1._thresholds.curves import Goal, OperatingPoint
from streamf1._thresholds.ranking import Bounded
from streamf1._types import Array, ArrayLike, FloatArray, Label

Area: TypeAlias = Callable[[Array], Bounded[float]]


class Histograms:
    """For each label, the counts by (bin, truth). `labels` is None for one binary problem.

    Iterating makes one label's histogram at a time, so that many labels take little memory.
    """

    plots = figures.precision_recall, figures.roc, figures.threshold_curve  # What a report draws of them.

    def __init__(self, cells: Cells, labels: int | None, edges: FloatArray, scale: str) -> None:
        self.labels, self.edges, self.scale, self._counts = labels, edges, scale, cells.counts
        self._label, self._bin, self._truth = cells.integers(3)
        self.listed: Sequence[Label] = range(labels or 1)  # The label of each histogram.

    def among(self, labels: ArrayLike) -> "Histograms":
        """Only those of the argument `labels`, in its order."""
        if labels is None:
            return self
        picked = distinct_labels(labels)
        if not Vocabulary(range(self.labels or 0)).holds(picked.column):
            choice = f"the labels are 0 to {self.labels - 1}" if self.labels else "there is one binary problem"
            raise ValueError(f"labels holds {picked}, but {choice}. It chooses among the columns of num_labels.")
        places = picked.find(Column(self._label))
        order = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
        cells = Cells((Column(places), Column(self._bin), Column(self._truth)), self._counts).take(order)
        chosen = Histograms(cells, len(picked), self.edges, self.scale)
        chosen.listed = picked.labels
        return chosen

    def __iter__(self) -> Iterator[Array]:
        starts = np.searchsorted(self._label, np.arange((self.labels or 1) + 1))
        for own in map(slice, starts, starts[1:]):
            histogram = np.zeros((len(self.edges) + 1, 2), self._counts.dtype)
            histogram[self._bin[own], self._truth[own]] = self._counts[own]
            yield histogram

    @lazy
    def pooled(self) -> Array:
        """The histogram of all labels together."""
        cells = 2 * self._bin.astype(np.int64) + self._truth
        return np.bincount(cells, self._counts, 2 * len(self.edges) + 2).reshape(-1, 2)

    def by_label(self, read: Callable[[Array], tuple[Any, ...]]) -> list[Any]:
        """The fields of what `read` gives for each histogram. With labels, each field gains a first axis for them."""
        results = map(read, self)
        return [np.array(field) for field in zip(*results, strict=True)] if self.labels else list(next(results))

    def area(self, formula: Area, average: str | None) -> Bounded[Any]:
        """ROC-AUC or average precision. "macro" leaves out the labels for which it is undefined."""
        if average == "micro":
            return formula(self.pooled)
        if average == "macro":
            return Bounded(*(mean(np.atleast_1d(field)) for field in self.by_label(formula)))
        if average is not None:
            raise ValueError(f'average is {quote(average)}, but it must be None, "macro" or "micro".')
        return Bounded(*self.by_label(formula))

    def best(self, histogram: Array, beta: float = 1.0) -> tuple[float, float, float]:
        """The threshold with the best F-beta, that score, and a bound on any threshold's."""
        if not histogram.any():
            return math.nan, math.nan, math.nan
        index, score, bound = curves.best(histogram, beta)
        return float(self.edges[index]), score, bound

    def point(self, histogram: Array, goal: Goal | None) -> OperatingPoint[float]:
        """The threshold that best meets a goal, or else that has the best F1, and the scores there."""
        index = None
        if histogram.any():
            index = curves.choose(histogram, goal) if goal else curves.best(histogram, 1.0)[0]
        return curves.point_at(histogram, self.edges, index)


AREAS: dict[str, tuple[str, Area]] = {
    "roc_auc": ("ROC-AUC", ranking.roc_auc),
    "average_precision": ("average precision", ranking.average_precision),
}


def _rows() -> Iterator[Score]:
    def area(name: str, title: str, formula: Area, average: str) -> Score:
        return Score(name, title, lambda totals, scope: totals.among(scope.labels).area(formula, average).estimate)

    def best(totals: Histograms, scope: Scope) -> tuple[float, float, float]:
        return totals.best(totals.among(scope.labels).pooled)

    for name, (title, formula) in AREAS.items():
        yield area(name, title, formula, "macro")
        for average in ("macro", "micro"):
            yield area(f"{name}_{average}", f"{title} {average}", formula, average)
    # With several labels, these two are of the one threshold for all that gives the best micro F1.
    yield Score("best_f1", "best F1", lambda totals, scope: best(totals, scope)[1])
    yield Score("best_threshold", "best threshold", lambda totals, scope: best(totals, scope)[0], limits=UNLIMITED)


RANKING_SCORES = {
    score.name: score._replace(why_undefined="it needs both positive and negative rows") for score in _rows()
}
