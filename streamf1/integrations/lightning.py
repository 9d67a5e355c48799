"""Lightning and TorchMetrics: F1 as a real `torchmetrics.Metric`."""

# ruff: noqa: E402  (require comes before the imports, to name the extra that a missing one is in)

import functools
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

import streamf1
from streamf1 import ConfusionAccumulator
from streamf1._extras import require
from streamf1._inputs.predictions import Rule
from streamf1.integrations._predictions import checked_rule, count

require("torchmetrics", "lightning")

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities.exceptions import TorchMetricsUserError

__all__ = ["F1Metric"]


class F1Metric(Metric):
    """F1 for `self.log` and `MetricCollection`. It syncs across ranks, resets, and is kept in checkpoints.

    Parameters
    ----------
    num_classes : int or None
        The labels are 0 to `num_classes - 1`. With None they are discovered.
    average, labels, pos_label, zero_division
        As in `ConfusionAccumulator.f1`. None gives a tensor of class scores, and "classwise" a dict.
    ignore_index : int, optional
        Rows with this target are dropped.
    threshold, class_axis, top_k
        How scores become labels, as in `ConfusionAccumulator.update_scores`.
    **kwargs
        Those of `torchmetrics.Metric`, such as `dist_sync_on_step` and `process_group`.

    Examples
    --------
    >>> metric = F1Metric(3, average="micro")
    >>> metric.update(torch.tensor([0, 1, 1]), torch.tensor([0, 1, 2]))
    >>> metric.update(torch.tensor([[0.1, 0.2, 0.7]]), torch.tensor([2]))
    >>> metric.compute().item()
    0.75
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0
    __jit_unused_properties__ = [*Metric.__jit_unused_properties__, "accumulator", "counts"]  # noqa: RUF012

    def __init__(
        self,
        num_classes: int | None,
        *,
        average: str | None,
        labels: Sequence[int] | None = None,
        pos_label: int | None = None,
        zero_division: float = 0.0,
        ignore_index: int | None = None,
        threshold: float | None = None,
        class_axis: int | None = None,
        top_k: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.average = average
        self._options: dict[str, Any] = {"labels": labels, "pos_label": pos_label, "zero_division": zero_division}
        self._rule = checked_rule(threshold, class_axis, top_k)
        self._empty = ConfusionAccumulator(num_classes, ignore_index=ignore_index)
        self._empty.f1(average, **self._options)  # A bad argument raises now rather than an epoch later.
        self._acc = self._empty.copy()
        self._loaded_epoch: int | None = None
        # A MetricCollection groups metrics whose states are equal, and NaN equals nothing. Passing the
        # counts on within a group would cost more than counting the batch again.
        self.add_state("ungrouped", torch.tensor(torch.nan), dist_reduce_fx="sum")
        self.add_state("counts", [], dist_reduce_fx=None, persistent=True)

    @property
    def accumulator(self) -> ConfusionAccumulator:
        """A copy of this rank's counts, for the report and other scores; within `sync_context()`, of all ranks'."""
        return self._acc.copy()

    @property
    def counts(self) -> list[Tensor]:
        """The state as TorchMetrics sees it: a list of saved states, which add up to the counts.

        It is made only when asked for, so an update serialises nothing. TorchMetrics syncs and merges a
        list by joining it to others and assigning the result, and the setter adds that up.
        """
        data = bytearray(json.dumps(self._rule).encode() + b"\n" + self._acc.to_bytes())
        return [torch.frombuffer(data, dtype=torch.uint8).to(self.device)]

    @counts.setter
    def counts(self, states: list[Tensor]) -> None:
        total = self._empty.copy()
        for rule, acc in map(_read_state, states):
            if rule != self._rule:
                raise ValueError(f"This F1Metric reads scores by {self._rule}, and cannot take counts made by {rule}.")
            total.merge(acc)
        self._acc, self._computed = total, None
        self._update_count = max(self._update_count, int(total.n_samples > 0))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def update(
        self, preds: Tensor, target: Tensor, *, sample_weight: Tensor | None = None, mask: Tensor | None = None
    ) -> None:
        """Count a batch. If it raises, the counts are as before.

        Parameters
        ----------
        preds : Tensor
            Labels, if they are integers in the shape of `target`. Floats are scores, and so is a tensor
            with one more axis.
        target : Tensor
        sample_weight, mask : Tensor, optional
            As in `ConfusionAccumulator.update`.
        """
        if self._is_synced:
            raise TorchMetricsUserError("The metric is synced, and unsync() would lose this batch. Call it first.")
        self._resume()
        try:
            count(self._acc, target, preds, self._rule, sample_weight, mask)
        except (TypeError, ValueError) as error:
            error.add_note("In F1Metric's (preds, target), target is y_true, and preds is y_pred or y_score.")
            raise

    @torch.jit.unused
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Count a batch as `update` does, and return that batch's own score."""
        # The inherited one resets the state before it reads the batch, so a bad batch would lose the counts.
        self._resume()
        total, self._acc = self._acc, self._empty.copy()
        try:
            self.update(*args, **kwargs)
            total.merge(self._acc)
            self._to_sync = self.dist_sync_on_step
            self._forward_cache = self.compute()
        finally:
            self._acc, self._to_sync, self._computed = total, self.sync_on_compute, None
        return self._forward_cache

    def compute(self) -> Any:
        """The score of all rows on all ranks since the last reset, in float64 where the device has it."""
        score = self._acc.f1(self.average, **self._options)
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        if isinstance(score, dict):
            return {f"f1/{label}": torch.tensor(f1, dtype=dtype, device=self.device) for label, f1 in score.items()}
        return torch.tensor(score, dtype=dtype, device=self.device)

    def reset(self) -> None:
        """Forget the counts."""
        super().reset()
        self._acc, self._loaded_epoch = self._empty.copy(), None

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one score or a sequence of them, as every TorchMetrics metric does."""
        return self._plot(val, ax)

    def state_dict(  # type: ignore[override]
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """This rank's counts as one tensor of bytes. A Trainer's checkpoint gets all ranks' counts."""
        # A Trainer saves on all ranks and writes only the first's. Any other caller may be alone, so cannot sync.
        trainer = _calling_trainer("save_checkpoint") if self._persistent["counts"] else None
        sync = trainer is not None and self.sync_on_compute and not self._is_synced
        with self.sync_context(self.dist_sync_fn, should_sync=sync, should_unsync=sync):
            state = super().state_dict(destination, prefix, keep_vars)
        if self._persistent["counts"]:
            (state[prefix + "counts"],) = state[prefix + "counts"]
            state[prefix + "epoch"] = torch.tensor(-1 if trainer is None else trainer.current_epoch)
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        epoch = int(state_dict.pop(prefix + "epoch", -1))
        if (saved := state_dict.pop(prefix + "counts", None)) is not None:
            # Without rows the settings do not matter, and must not keep a model's weights from loading.
            self.counts = [saved] if _read_state(saved)[1].n_samples else []
            self._loaded_epoch = epoch
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _resume(self) -> None:
        """Under a Trainer, loaded counts go on only in the training epoch they were saved in, and on one rank.

        Lightning writes a checkpoint before it resets the metrics, and loads it on every rank. Kept, those
        counts would leak into the next epoch or test run, once for each rank.
        """
        if self._loaded_epoch is None:
            return
        epoch, self._loaded_epoch = self._loaded_epoch, None
        if (trainer := _calling_trainer("_run")) is not None:
            within = trainer.training and trainer.current_epoch == epoch and trainer.fit_loop.batch_idx > 0
            if not (within and trainer.is_global_zero):
                self._acc = self._empty.copy()

    def _wrap_update(self, update: Callable[..., None]) -> Callable[..., None]:
        """The inherited wrapper costs more than the counting, which needs no gradient mode set."""
        if type(self).update is not F1Metric.update:
            return super()._wrap_update(update)

        @functools.wraps(update)
        def counted(*args: Any, **kwargs: Any) -> None:
            update(*args, **kwargs)
            self.__dict__.update(_computed=None, _update_count=self._update_count + 1)

        return counted

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = ()) -> torch.nn.Module:
        """The counts stay on the host whatever the device and dtype, and a cached score is never rounded."""
        self._computed = None
        return super()._apply(fn, (*exclude_state, "counts"))

    def _move_list_states_to_cpu(self) -> None:
        """The counts are there already."""

    def __hash__(self) -> int:
        """The inherited one hashes the state's tensors, which are new at each look."""
        return id(self)


def _read_state(state: Tensor) -> tuple[Rule, ConfusionAccumulator]:
    if not isinstance(state, Tensor):
        raise TypeError(f"An F1Metric's counts are tensors of bytes, but this is a {type(state).__name__}.")
    rule, _, saved = state.to("cpu", torch.uint8).numpy().tobytes().partition(b"\n")
    acc = streamf1.from_bytes(saved)
    return Rule(*json.loads(rule)), acc


def _calling_trainer(method: str) -> Any:
    """The Trainer whose method led to this call, if any. Lightning gives a metric no other way to it."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == method and hasattr(trainer := frame.f_locals.get("self"), "fit_loop"):
            return trainer
    return None
