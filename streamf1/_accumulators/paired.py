"""PairedAccumulator: two models on the same rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from streamf1._accumulators import uncertainty
from streamf1._accumulators.confusion import ConfusionAccumulator, ConfusionKind
from streamf1._core.accumulator import Mergeable
from streamf1._core.kind import Axis, Kind, Update
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.settings import declaration
from streamf1._lock import lazy
from streamf1._scores import differences
from streamf1._scores.decisions import SingleLabel
from streamf1._scores.differences import NO_COMPARISON, Comparison
from streamf1._scores.distributions import critical_value
from streamf1._scores.table import Scope, Score
from streamf1._state.tables import project
from streamf1._state.tally import Tally
from streamf1._types import ArrayLike, Label

__all__ = ["Comparison", "PairedAccumulator"]  # Old pickles look for Comparison here.

A, B = 1, 2  # The axes of the two models.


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
        return Update(self._count, self.model.label_bounds, itemwise=True)

    def _count(self, extras: Extras, y_true: ArrayLike, y_pred_a: ArrayLike, y_pred_b: ArrayLike) -> Tally:
        columns = {"y_true": y_true, "y_pred_a": y_pred_a, "y_pred_b": y_pred_b}
        batch = Batch.of_labels(extras, columns, self.model.ignore)
        return self.batch_tally(batch, [self.model.joint_table(batch, self.model.declared, extras)])

    def side(self, tally: Tally, axis: int) -> Tally:
        """One model's tally."""
        return tally._replace(tables=(project(tally.tables[0], 0, axis),))

    def totals(self, tally: Tally) -> tuple[SingleLabel, SingleLabel]:
        return self.model.totals(self.side(tally, A)), self.model.totals(self.side(tally, B))

    def scores(self) -> Mapping[str, Score]:
        def of_side(score: Score, side: int) -> Score:
            name, title = f"{'ab'[side]}/{score.name}", f"{'ab'[side]}: {score.title}"
            return Score(name, title, lambda totals, scope: score.read(totals[side], scope))

        usual = [self.model.scores()[name] for name in ("f1_micro", "f1_macro", "f1_weighted")]
        return {own.name: own for own in (of_side(score, side) for score in usual for side in (0, 1))}

    def intervals(self, tally: Tally, scope: Scope, level: float) -> Mapping[str, tuple[float, float]]:
        sides = {"a": self.side(tally, A), "b": self.side(tally, B)}
        found = {side: self.model.intervals(own, scope, level) for side, own in sides.items()}
        return {name: found[name[0]][name[2:]] for name in self.reported()}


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
        name, scope, tally = uncertainty.score_name(average), Scope(labels, pos_label), self._store.read()
        z = critical_value(level)
        uncertainty.check_request("compare", name, tally, argument="average")
        uncertainty.check_seed(seed)
        a, b = self._kind.totals(tally)
        difference = self._kind.model.score(b, name, scope) - self._kind.model.score(a, name, scope)
        if math.isnan(difference):
            return NO_COMPARISON
        target, cells = uncertainty.Target.of(name, scope, a, b), tally.tables[0].cells()
        models = target.influence(a), target.influence(b)
        rows = target.rows(cells, A), target.rows(cells, B)
        return Comparison(difference, *differences.paired(difference, *models, *rows, z))

    def _side(self, axis: int) -> ConfusionAccumulator:
        model = ConfusionAccumulator()._of_kind(self._kind.model)
        return model._with_counts(self._kind.side(self._store.read(), axis))
