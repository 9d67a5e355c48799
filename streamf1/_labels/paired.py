"""PairedAccumulator: two models on the same rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from streamf1._base.mergeable import Mergeable
from streamf1._core import scoring
from streamf1._core.kind import Axis, Kind, Update
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.settings import declaration
from streamf1._intervals import differences, independent
from streamf1._intervals.differences import NO_COMPARISON, Comparison
from streamf1._intervals.distributions import critical_value
from streamf1._labels.accumulator import ConfusionAccumulator
from streamf1._labels.kind import ConfusionKind
from streamf1._lock import lazy
from streamf1._report.contents import Intervals
from streamf1._report.reporter import Reporter
from streamf1._scores.averaging import Positive, PosLabel
from streamf1._scores.decisions import SingleLabel
from streamf1._scores.table import BINARY_SCORES, Scope, Score
from streamf1._state.tables import project
from streamf1._state.tally import Tally
from streamf1._types import ArrayLike, Label

A, B = 1, 2  # The axes of the two models.
USUAL = "f1_micro", "f1_macro", "f1_weighted", *BINARY_SCORES


class Models(NamedTuple):
    """The totals of both models."""

    a: SingleLabel
    b: SingleLabel

    def checked_positive(self, pos_label: PosLabel) -> Positive | None:
        return self.a.checked_positive(pos_label)


@dataclass(frozen=True, eq=False)
class PairedKind(Kind):
    """One table: (true, a, b)."""

    model: ConfusionKind

    def settings(self) -> dict[str, Any]:
        return {**declaration("num_classes", self.model.declared), "ignore_index": self.model.ignore}

    def axes(self) -> Sequence[Sequence[Axis]]:
        return [[Axis(self.model.declared, self.model.ignore)] * 3]

    def renamed(self, labels: Mapping[Any, Label]) -> Self:
        return type(self)(self.model.renamed(labels))

    def is_valid(self, tally: Tally) -> bool:
        return self.model.is_valid(tally)

    @lazy
    def by_labels(self) -> Update:
        return Update(
            self._count, self.model.label_bounds, itemwise=True, needs_warning=self.model.looks_like_indicators
        )

    @lazy
    def by_counts(self) -> Update:
        return Update(self._count)

    def _count(
        self, extras: Extras, y_true: ArrayLike, y_pred_a: ArrayLike, y_pred_b: ArrayLike, counts: ArrayLike = None
    ) -> Tally:
        columns = {"y_true": y_true, "y_pred_a": y_pred_a, "y_pred_b": y_pred_b}
        batch = Batch.of_labels(extras, columns, self.model.ignore, counts)
        batch.check_for_indicators(self.model.declared)
        return self.batch_tally(batch, [self.model.joint_table(batch, self.model.declared)])

    def side(self, tally: Tally, axis: int) -> Tally:
        """One model's tally."""
        return tally._replace(tables=(project(tally.tables[0], 0, axis),))

    def totals(self, tally: Tally) -> Models:
        return Models(self.model.totals(self.side(tally, A)), self.model.totals(self.side(tally, B)))

    def scores(self) -> Mapping[str, Score]:
        """Each of a model's scores three times: "a/mcc", "b/mcc" and "difference/mcc"."""
        return {own.name: own for score in self.model.scores().values() for own in _of_both(score)}

    def computed(self) -> Sequence[str]:
        return [f"{side}/{name}" for name in USUAL for side in ("a", "b", "difference")]

    def check_scope(self, totals: Any, scope: Scope, classwise: bool = False) -> None:
        """Allow `labels`, which each model's scores take, but not `classwise`: there are two sets of classes."""
        if classwise:
            raise ValueError("A PairedAccumulator has no one list of classes. Ask its .a or .b for classwise scores.")

    def compare(self, tally: Tally, name: str, scope: Scope, level: float) -> Comparison:
        z = critical_value(level)
        a, b = self.totals(tally)
        difference = scoring.score(self.model, b, name, scope) - scoring.score(self.model, a, name, scope)
        if math.isnan(difference):
            return NO_COMPARISON
        target, cells = independent.RatioAverage.of(name, scope, a, b), tally.tables[0].cells()
        models = target.influence(a), target.influence(b)
        rows = target.rows(cells, A), target.rows(cells, B)
        return Comparison(difference, *differences.paired(difference, *models, *rows, z))


def _of_both(score: Score) -> list[Score]:
    def difference(totals: Models, scope: Scope) -> float:
        return score.read(totals.b, scope) - score.read(totals.a, scope)

    def row(prefix: str, title: str, read: Callable[[Any, Scope], float]) -> Score:
        return score._replace(name=f"{prefix}/{score.name}", title=f"{score.title}, {title}", read=read)

    least, most = score.limits
    return [
        row("a", "a", lambda totals, scope: score.read(totals.a, scope)),
        row("b", "b", lambda totals, scope: score.read(totals.b, scope)),
        row("difference", "b minus a", difference)._replace(limits=(least - most, most - least)),
    ]


class PairedReporter(Reporter):
    kind: PairedKind

    def intervals(self, tally: Tally, scope: Scope, level: float) -> Intervals:
        kind, found = self.kind, {}
        for name in [score.name for score in scoring.scores_among(kind.model, USUAL, scope)]:
            for side, axis in {"a": A, "b": B}.items():
                own = independent.interval(kind.model, kind.side(tally, axis), name, scope, level, independent.REPORT)
                found[f"{side}/{name}"] = own[1:]
            found[f"difference/{name}"] = kind.compare(tally, name, scope, level)[1:3]
        return found


class PairedAccumulator(Mergeable, kind=PairedKind):
    """Counts the joint outcomes of two models, which is what telling them apart takes.

    The parameters are those of `ConfusionAccumulator`.

    Examples
    --------
    >>> pair = PairedAccumulator().update([0, 0, 1, 1], [0, 1, 1, 0], [0, 0, 1, 0])
    >>> pair.a.accuracy(), pair.b.accuracy()
    (0.5, 0.75)
    """

    _kind: PairedKind
    _REPORTER = PairedReporter

    def __init__(
        self, num_classes: int | None = None, *, labels: ArrayLike = None, ignore_index: Label | None = None
    ) -> None:
        super().__init__(PairedKind(ConfusionKind.of(num_classes, labels, ignore_index)))

    def update(
        self,
        y_true: ArrayLike,
        y_pred_a: ArrayLike,
        y_pred_b: ArrayLike,
        *,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Self:
        """Count both models' predictions for a batch, and return this accumulator."""
        self._store.update(self._kind.by_labels, (y_true, y_pred_a, y_pred_b), sample_weight, mask)
        return self

    def add_counts(self, y_true: ArrayLike, y_pred_a: ArrayLike, y_pred_b: ArrayLike, counts: ArrayLike) -> Self:
        """Add rows that are already grouped, as from GROUP BY: each triple stands for `counts` rows."""
        if counts is None:
            raise TypeError("counts is None. Pass the number of rows for each triple, or use update.")
        self._store.update(self._kind.by_counts, (y_true, y_pred_a, y_pred_b, counts))
        return self

    @property
    def a(self) -> ConfusionAccumulator:
        """A new accumulator of the first model's counts."""
        return self._side(A)

    @property
    def b(self) -> ConfusionAccumulator:
        """A new accumulator of the second model's counts."""
        return self._side(B)

    def compare(
        self,
        average: str,
        *,
        level: float = 0.95,
        labels: ArrayLike = None,
        pos_label: Label | None = None,
        seed: int = 0,
    ) -> Comparison:
        """By how much model b's score exceeds model a's, and whether chance could explain it.

        Parameters
        ----------
        average : str
            An average of F1, such as "macro", or a score name that `ConfusionAccumulator.interval` takes.
        level, labels, pos_label, seed : optional
            As in `ConfusionAccumulator.f1_interval`.

        Returns
        -------
        Comparison
            `(difference, low, high, p_value)`, all NaN if no rows are counted. The interval leaves out 0
            exactly when `p_value` is below `1 - level`.

        Raises
        ------
        ValueError
            If the counts are weighted.

        Examples
        --------
        >>> y_true = [0, 1] * 50
        >>> pair = PairedAccumulator().update(y_true, [0] * 20 + y_true[20:], y_true)
        >>> [round(x, 3) for x in pair.compare("micro")]
        [0.1, 0.035, 0.165, 0.003]
        """
        name, tally = independent.full_name(average), self._store.read()
        independent.check_request("compare", name, tally, argument="average")
        independent.check_seed(seed)
        return self._kind.compare(tally, name, Scope(labels, pos_label), level)

    def _side(self, axis: int) -> ConfusionAccumulator:
        model = ConfusionAccumulator()._of_kind(self._kind.model)
        return model._with_counts(self._kind.side(self._store.read(), axis))
