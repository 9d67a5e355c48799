"""PairedAccumulator: two models on the same rows."""

from typing import Any, Self

from streamf1._accumulators.confusion import ConfusionAccumulator
from streamf1._accumulators.mergeable import Axis, Mergeable
from streamf1._inputs.batch import Batch, with_groups
from streamf1._inputs.settings import declaration, why_undeclared
from streamf1._state.tables import project
from streamf1._state.tally import Tally
from streamf1._types import ArrayLike, Label


class PairedAccumulator(Mergeable, kind="PairedAccumulator"):
    """Counts the joint outcomes of two models, which is what telling them apart takes.

    The parameters are those of `ConfusionAccumulator`.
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
