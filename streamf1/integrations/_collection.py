"""The `MetricCollection` of `lightning.scores`: one metric counts, and each member reads one score from it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric, MetricCollection


class SharedCounts:
    """The metric that counts, whose `compute` gives a dict of all the scores, and who has had its last batch."""

    def __init__(self, metric: Any) -> None:
        self.metric = metric
        self.given_to: set[str] = set()

    def is_new_batch(self, name: str) -> bool:
        """Another collection hands a batch to each member in turn, so it is new when a member gets a second one."""
        is_new = not self.given_to or name in self.given_to
        self.given_to = {name} if is_new else self.given_to | {name}
        return is_new


class Score(Metric):
    """One score of the shared counts. Lightning logs, computes and resets each member by itself."""

    is_differentiable = False
    higher_is_better = True
    full_state_update = False

    def __init__(self, name: str, shared: SharedCounts, is_first: bool) -> None:
        with torch.device("cpu"):  # It has no tensors, but TorchMetrics cannot move a metric that is made on `meta`.
            super().__init__()
        self._name, self._shared = name, shared
        if is_first:  # As a submodule, the metric moves and is saved with the model, and only once.
            self.shared = shared.metric

    def update(self, preds: Any, target: Any, **options: Any) -> None:
        """Count a batch for all the members, unless another of them has just done so."""
        self._count(self._shared.metric.update, preds, target, options)

    @torch.jit.unused
    def forward(self, preds: Any, target: Any, **options: Any) -> Any:
        """As `update`, and return that batch's own score."""
        self._count(self._shared.metric, preds, target, options)
        vars(self)["_forward_cache"] = score = self._shared.metric._forward_cache[self._name]
        return score

    def compute(self) -> Tensor:
        """This score of all rows on all ranks. The ranks exchange their counts once for all the members."""
        score: Tensor = self._shared.metric.compute()[self._name]
        return score

    def reset(self) -> None:
        """Forget the counts of all the members."""
        self._shared.given_to = set()
        self._shared.metric.reset()
        super().reset()

    def persistent(self, mode: bool = False) -> None:
        """Say whether the shared counts are in `state_dict()`."""
        self._shared.metric.persistent(mode)

    def merge_state(self, incoming_state: Any) -> None:
        """Raises: merging each member in turn would add the same counts several times."""
        raise TypeError("The members of scores() share their counts. Add up the collections' accumulators instead.")

    def _count(self, method: Callable[..., Any], preds: Any, target: Any, options: dict[str, Any]) -> None:
        try:
            if self._shared.is_new_batch(self._name):
                method(preds, target, **self._shared.metric._filter_kwargs(**options))
        except BaseException:
            self._shared.given_to = set()
            raise

    def _wrap_compute(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        """The shared metric syncs and caches."""
        return compute


class Scores(MetricCollection):
    """Several scores of one accumulator. `streamf1.integrations.lightning.scores` makes it."""

    __jit_unused_properties__ = [*MetricCollection.__jit_unused_properties__, "accumulator"]  # noqa: RUF012

    def __init__(self, metric: Metric, names: Sequence[str], prefix: str | None) -> None:
        shared = SharedCounts(metric)
        members: dict[str, Any] = {name: Score(name, shared, name == min(names)) for name in names}
        super().__init__(members, prefix=prefix)
        self._shared, self._size = shared, len(members)

    @property
    def accumulator(self) -> Any:
        """A copy of this rank's counts, for the report and other scores. `all_reduce` adds up those of all ranks."""
        return self._shared.metric.accumulator

    @torch.jit.unused
    def forward(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """As `update`, and return that batch's own scores."""
        self._shared.given_to = set()
        if len(self._modules) == self._size:  # The members would drop a misspelt keyword, as another metric's.
            self._shared.metric(*args, **kwargs)
            self._shared.given_to = {""}  # Counted, though no member has had it yet.
        return super().forward(*args, **kwargs)

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Count a batch once, as `F1Metric.update` does."""
        self._shared.given_to = set()
        if len(self._modules) == self._size:
            self._shared.metric.update(*args, **kwargs)
        else:  # Other metrics have been added.
            super().update(*args, **kwargs)
