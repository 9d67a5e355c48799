"""PairedAccumulator: two models on the same rows."""

import math
from typing import Any, NamedTuple, Self

from streamf1._accumulators.confusion import ConfusionAccumulator
from streamf1._accumulators.mergeable import Axis, Mergeable
from streamf1._accumulators.uncertainty import IntervalAverage, checked_request, counts_of, rows_of, scored_among
from streamf1._inputs.batch import Batch, with_groups
from streamf1._inputs.settings import declaration, why_undeclared
from streamf1._scores import differences
from streamf1._scores.formulas import f_score
from streamf1._scores.influence import Influence
from streamf1._state.column import union
from streamf1._state.tables import project
from streamf1._state.tally import Tally
from streamf1._types import ArrayLike, Label


class Comparison(NamedTuple):
    """The F1 of model b minus that of model a, its confidence interval, and the two-sided p-value."""

    difference: float
    low: float
    high: float
    p_value: float


class PairedAccumulator(Mergeable, kind="PairedAccumulator"):
    """Counts the joint outcomes of two models, which is what telling them apart takes.

    The parameters are those of `ConfusionAccumulator`.

    Examples
    --------
    >>> pair = PairedAccumulator().update([0, 0, 1, 1], [0, 1, 1, 0], [0, 0, 1, 0])
    >>> pair.a.accuracy(), pair.b.accuracy()
    (0.5, 0.75)
    """

    def __init__(
        self, num_classes: int | None = None, *, labels: ArrayLike = None, ignore_index: Label | None = None
    ) -> None:
        self._model = ConfusionAccumulator(num_classes, labels=labels, ignore_index=ignore_index)
        self._declared, self._ignore = self._model._declared, self._model._ignore
        super().__init__([Axis(self._declared, self._ignore)] * 3)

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
        return self._add(self._count_update(y_true, y_pred_a, y_pred_b, sample_weight=sample_weight, mask=mask))

    @property
    def a(self) -> ConfusionAccumulator:
        """A new accumulator of the first model's counts."""
        return self._side(self._read(), 1)

    @property
    def b(self) -> ConfusionAccumulator:
        """A new accumulator of the second model's counts."""
        return self._side(self._read(), 2)

    def compare(
        self, average: IntervalAverage, *, level: float = 0.95, pos_label: Label | None = None, seed: int = 0
    ) -> Comparison:
        """By how much model b's F1 exceeds model a's, and whether chance could explain it.

        The arguments are those of `ConfusionAccumulator.f1_interval`.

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
        tally = self._read()
        z = checked_request("compare", tally, average, level, seed)
        a, b = (self._side(tally, axis)._snapshot() for axis in (1, 2))
        difference = f_score(b, average, pos_label=pos_label) - f_score(a, average, pos_label=pos_label)
        if math.isnan(difference):
            return Comparison(math.nan, math.nan, math.nan, math.nan)
        scored, cells = (
            scored_among(union([a.seen.column, b.seen.column]), a, average, pos_label),
            tally.tables[0].cells(),
        )
        f1_a, f1_b = (Influence(counts_of(scored, model), average) for model in (a, b))
        rows_a, rows_b = (rows_of(scored, cells, axis) for axis in (1, 2))
        return Comparison(difference, *differences.paired(difference, f1_a, f1_b, rows_a, rows_b, z))

    def _side(self, tally: Tally, axis: int) -> ConfusionAccumulator:
        return self._model._holding([Tally((project(tally.tables[0], 0, axis),), tally.rows, tally.learned)])

    def _settings(self) -> dict[str, Any]:
        return {**declaration("num_classes", self._declared), "ignore_index": self._ignore}

    def _count_update(
        self,
        y_true: ArrayLike,
        y_pred_a: ArrayLike,
        y_pred_b: ArrayLike,
        *,
        groups: ArrayLike = None,
        sample_weight: ArrayLike = None,
        mask: ArrayLike = None,
    ) -> Tally:
        columns = with_groups(groups, y_true=y_true, y_pred_a=y_pred_a, y_pred_b=y_pred_b)
        batch = Batch.of_labels(columns, sample_weight, mask, self._ignore)
        joint = batch.table([*batch.groups, *batch.labels], batch.amounts())
        if self._declared and not self._declared.covers(joint, 3, self._ignore):
            batch.refuse_unknown(self._declared, self._ignore, why_undeclared("num_classes", self._declared))
        return self._batch_tally(batch, [joint])

    def _consistent(self, tally: Tally) -> bool:
        return self._model._consistent(tally)
