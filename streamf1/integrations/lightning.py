"""Lightning and TorchMetrics: F1 as a real `torchmetrics.Metric`, and any scores as a collection."""

# ruff: noqa: E402  (require comes before the imports, to name the extra that a missing one is in)

import contextlib
import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import streamf1
from streamf1 import Accumulator, ConfusionAccumulator
from streamf1._extras import require
from streamf1._inputs.predictions import Rule
from streamf1._text import quote
from streamf1.integrations import _trainers
from streamf1.integrations._predictions import base_prototype, checked_rule, count, empty_accumulator, is_wrapper

require("torchmetrics", "lightning")

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities.exceptions import TorchMetricsUserError
from torchmetrics.utilities.plot import plot_single_or_multi_val

from streamf1.integrations._collection import Scores
from streamf1.integrations._reading import check_counts, origin, own_rank, remembered
from streamf1.integrations._tensors import moved_to
from streamf1.integrations.torch import Deferred, DeviceCounter

__all__ = ["F1Metric", "scores"]

_NO_EPOCH = -1  # The epoch of counts that no Trainer saved. Below it, -2 marks those of rank 0 alone, and so on.


class F1Metric(Metric):
    """F1 for `self.log` and `MetricCollection`. It syncs across ranks, resets, and is kept in checkpoints.

    Parameters
    ----------
    num_classes : int, optional
        The labels are 0 to `num_classes - 1`. Left out, they are discovered.
    average, labels, pos_label, zero_division, empty
        As in the accumulator's `f1`. None or "none" gives a tensor of class scores, and "classwise" a dict.
    prototype : accumulator, optional
        Count with an empty copy of this: multilabel, spans or Dice. It gives the classes and `ignore_index`.
    ignore_index : int, optional
        Rows with this target are dropped.
    threshold, class_axis, top_k
        How scores become labels, as in the accumulator's `update_scores`.
    on_device : bool
        Count with a `DeviceCounter` or a `Deferred`, so that `update` does not wait for a GPU. A bad batch then
        raises in `compute`.
    persistent : bool
        If false, the counts stay out of `state_dict()`, as in TorchMetrics.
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
    __jit_ignored_attributes__ = [*Metric.__jit_ignored_attributes__, "_counter", "_deferred"]  # noqa: RUF012
    __jit_unused_properties__ = [*Metric.__jit_unused_properties__, "accumulator", "counts", "epoch"]  # noqa: RUF012

    # A default here also serves a pickle that lacks the attribute.
    _counter: Any = None  # A `DeviceCounter`, whose counts add to those of `_acc`.
    _deferred: Any = None  # Likewise a `Deferred`, for the batches that the counter cannot take.
    _softmax: bool | None = None
    _is_unplaced = False  # Whether the device is `meta`. Asking the device itself would slow each update.
    _fault: str | None = None  # The error of a bad batch on a device, from loaded counts or another rank's.
    _loaded_epoch: int | None = None
    _saved_on = -1  # The rank whose counts were loaded, if that was another rank.
    _gathered: Any = None  # The counts of all ranks in a Trainer's last checkpoint, by this metric's `id`.
    _batch: Any = None  # Where `forward` counts. It is kept, so that a warning comes once and not for each batch.

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        average: str | None,
        prototype: Accumulator | None = None,
        labels: Sequence[int | str] | None = None,
        pos_label: int | None = None,
        zero_division: float = 0.0,
        empty: str | None = None,
        ignore_index: int | None = None,
        threshold: float | Sequence[float] | None = None,
        class_axis: int | None = None,
        top_k: int = 1,
        on_device: bool = False,
        persistent: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.average = None if average == "none" else average
        self.compute_on_cpu = False  # The counts are read on the host in any case.
        options = {"labels": labels, "pos_label": pos_label, "zero_division": zero_division or None, "empty": empty}
        self._options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        self._acc = empty_accumulator(prototype, num_classes, ignore_index)
        self._rule = checked_rule(self._acc, threshold, class_axis, top_k)
        self._score(self._acc)  # A bad argument raises now rather than an epoch later.
        # A MetricCollection groups metrics whose states are equal, and NaN equals nothing. Passing the
        # counts on within a group would cost more than counting the batch again.
        self.add_state("ungrouped", torch.tensor(torch.nan), dist_reduce_fx="sum")
        self.add_state("counts", [], dist_reduce_fx=None, persistent=persistent)
        self._is_unplaced = torch.empty(0).is_meta  # Older TorchMetrics gives its own device as cpu there.
        if on_device:
            self._deferred = Deferred(self._acc)
            vars(self)["_counter"] = _device_counter(self._acc)  # As a submodule, it would be saved a second time.

    @property
    def accumulator(self) -> Any:
        """A copy of this rank's counts, for the report and other scores; within `sync_context()`, of all ranks'."""
        return self._checked_total().copy()

    @property
    def counts(self) -> list[Tensor]:
        """The state as TorchMetrics sees it: a list of saved states, which add up to the counts.

        It is made only when asked for, so an update serialises nothing. TorchMetrics syncs and merges a
        list by joining it to others and assigning the result, and the setter adds that up.
        """
        return [_State(self._rule, *self._total()).to_tensor().to(self.device)]

    @counts.setter
    def counts(self, tensors: list[Tensor]) -> None:
        states = [_State.from_tensor(tensor) for tensor in tensors]
        for rule, _, _ in states:
            if rule != self._rule:
                raise ValueError(f"This F1Metric reads scores by {self._rule}, and cannot take counts made by {rule}.")
        self._acc = self._acc.copy().reset().merge(*(state.acc for state in states))
        self._fault = next((state.fault for state in states if state.fault), None)
        for counter in self._on_device():
            counter._forget_counts()
        self._computed = None
        self._update_count = max(self._update_count, int(self._acc.n_samples > 0))

    @property
    def epoch(self) -> Tensor:
        """What is saved beside the counts where no Trainer gives its epoch: a negative number that names the rank."""
        return remembered(torch.tensor(_NO_EPOCH if self._is_synced else _NO_EPOCH - 1 - own_rank(), device="cpu"))

    def update(
        self,
        preds: Any,
        target: Any,
        *,
        sample_weight: Tensor | None = None,
        mask: Tensor | None = None,
        groups: Any = None,
        clusters: Any = None,
    ) -> None:
        """Count a batch. If it raises, the counts are as before.

        Parameters
        ----------
        preds : Tensor
            Labels, if they are integers in the shape of `target`. Floats are scores, and so is a tensor
            with one more axis. Sentences and cases of different sizes may be lists.
        target : Tensor
        sample_weight, mask : Tensor, optional
            As in the accumulator's `update`.
        groups, clusters : optional
            For a prototype that is grouped or clustered. The score is that of all rows in any case.
        """
        if self._is_synced:
            raise TorchMetricsUserError("The metric is synced, and unsync() would lose this batch. Call it first.")
        if self._loaded_epoch is not None:
            self._resume(self._loaded_epoch)
        if self._counter is not None and sample_weight is None:
            count(self._counter, target, preds, self._rule, mask=mask)
        else:
            extras = {"sample_weight": sample_weight, "mask": mask, "softmax": self._softmax}
            if is_wrapper(self._acc):
                extras.update(groups=groups, clusters=clusters)
            _count_uncompiled(self._acc, target, preds, self._rule, self._deferred, extras)
        if self._is_unplaced and not getattr(preds, "is_meta", False):
            self.to(getattr(preds, "device", "cpu"))  # Its model got its weights by assignment, which passed it by.

    @torch.jit.unused
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Count a batch as `update` does, and return that batch's own score. This always waits for the device."""
        # The inherited one resets the state before it reads the batch, so a bad batch would lose the counts.
        if self._loaded_epoch is not None:
            self._resume(self._loaded_epoch)
        attributes = vars(self)  # A Module takes microseconds to set each attribute.
        kept = {name: getattr(self, name) for name in ("_acc", "_counter", "_deferred", "_fault", "_saved_on")}
        batch = (self._acc.copy() if self._batch is None else self._batch).reset()
        attributes.update(_acc=batch, _batch=batch, _counter=None, _deferred=None, _fault=None, _saved_on=-1)
        try:
            self.update(*args, **kwargs)
            if self.dist_sync_on_step:
                with self.sync_context(self.dist_sync_fn):
                    score = type(self).compute(self)
            else:
                score = type(self).compute(self)  # The instance's own is wrapped, to sync and to cache.
            kept["_acc"].merge(batch)
        finally:
            attributes.update(kept, _computed=None)
        attributes["_forward_cache"] = score  # Lightning logs this for on_step=True.
        return score

    def compute(self) -> Any:
        """The score of all rows on all ranks since the last reset, in float64 where the device has it."""
        return _as_tensors(self._score(self._checked_total()), self.device)

    def reset(self) -> None:
        """Forget the counts."""
        self._forget()
        super().reset()

    def sync(self, *args: Any, **kwargs: Any) -> None:
        """Take the counts of all ranks, as every TorchMetrics metric does."""
        # A rank that has had no batch since it loaded a checkpoint still holds all that the checkpoint held.
        if self._loaded_epoch is not None and _trainers.drops_counts(self._loaded_epoch, is_sync=True):
            self._forget()
        super().sync(*args, **kwargs)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one score or a sequence of them, as every TorchMetrics metric does."""
        scores = self.compute() if val is None else val
        return plot_single_or_multi_val(scores, ax, True, lower_bound=0.0, upper_bound=1.0, name=type(self).__name__)

    def state_dict(  # type: ignore[override]
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """This rank's counts as one tensor of bytes. A Trainer's checkpoint gets all ranks' counts."""
        if self._is_unplaced:  # It has no counts, and `from_pretrained` would take any key for a parameter's.
            return {} if destination is None else destination
        state = super().state_dict(destination, prefix, keep_vars)
        if (counts := state.get(prefix + "counts")) is not None:
            state[prefix + "counts"], state[prefix + "epoch"] = self._for_trainer() or (counts[0], self.epoch)
        return state

    def _for_trainer(self) -> tuple[Tensor, Tensor] | None:
        """All ranks' counts and the epoch, if a Trainer is saving. Any other caller may be alone, so cannot sync."""
        trainer, is_on_all_ranks = _trainers.saving_trainer()
        if is_on_all_ranks:
            is_due = self.sync_on_compute and not self._is_synced
            with self.sync_context(self.dist_sync_fn, should_sync=is_due, should_unsync=is_due):
                self._gathered = {id(self): (self.counts[0], torch.tensor(trainer.current_epoch, device="cpu"))}
        return self._gathered.get(id(self)) if trainer and self._gathered else None

    def _score(self, acc: Any) -> Any:
        if not hasattr(acc := _of_all_rows(acc), "f1"):
            raise TypeError(f"prototype is a {type(acc).__name__}, which has no f1. For other scores, use scores().")
        score = acc.f1(self.average, **self._options)
        return {f"f1/{label}": f1 for label, f1 in score.items()} if isinstance(score, dict) else score

    def _on_device(self) -> list[DeviceCounter | Deferred[Any]]:
        has_counts = self._counter is not None and not self._counter._table.is_meta
        return [counter for counter in (self._counter if has_counts else None, self._deferred) if counter is not None]

    def _total(self) -> tuple[Any, str | None]:
        """The counts, and the error of any bad batch. Raising it on one rank alone would leave the others waiting."""
        total, fault = self._acc, self._fault
        for counter in self._on_device():
            acc, own_fault = counter._read()
            total, fault = total + acc, fault or own_fault
        return total, fault

    def _checked_total(self) -> Any:
        total, fault = self._total()
        check_counts(fault, self._saved_on)
        return total

    def _forget(self) -> None:
        self._acc.reset()
        self._fault, self._loaded_epoch, self._saved_on = None, None, -1
        for counter in self._on_device():
            counter.reset()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _resume(self, epoch: int) -> None:
        """At the first update after loading, keep the loaded counts or drop them."""
        if _trainers.drops_counts(epoch, is_sync=False):
            self._forget()
        self._loaded_epoch = None

    # TorchMetrics and torch have no public way to do what these four overrides do.

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        epoch = state_dict.pop(prefix + "epoch", _NO_EPOCH)
        if (saved := state_dict.pop(prefix + "counts", None)) is not None:
            if self._is_unplaced:
                self.to(saved.device)
            # Without rows the settings do not matter, and must not keep a model's weights from loading.
            _, acc, fault = _State.from_tensor(saved)
            self.counts, self._loaded_epoch = ([saved], int(epoch)) if acc.n_samples or fault else ([], None)
            self._saved_on = -1
            for counter in self._on_device():
                counter.reset()
            if acc.n_samples and self.sync_on_compute and not fault:
                self._saved_on, self._fault = origin(epoch, _NO_EPOCH - 1 - int(epoch))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _wrap_update(self, update: Callable[..., None]) -> Callable[..., None]:
        """The inherited wrapper costs more than the counting, which needs no gradient mode set."""
        if type(self).update is not F1Metric.update:
            return super()._wrap_update(update)

        @functools.wraps(update)
        def counted(*args: Any, **kwargs: Any) -> None:
            update(*args, **kwargs)
            if torch.compiler.is_compiling():  # Each new number would compile the step again.
                self._computed, self._update_count = None, self._update_count or 1
            else:
                vars(self).update(_computed=None, _update_count=self._update_count + 1)

        return counted

    def _wrap_compute(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        """The inherited wrapper costs more than the score. With no ranks to sync, and one number, it only caches."""
        inherited = super()._wrap_compute(compute)
        if type(self).compute is not F1Metric.compute:
            return inherited

        @functools.wraps(compute)
        def cached() -> Any:
            is_plain = self._update_count and self.average is not None and not self._is_synced
            if self._computed is not None or not is_plain or self.distributed_available_fn():
                return inherited()
            score = compute()
            if self.compute_with_cache:
                vars(self)["_computed"] = score
            return score

        return cached

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = ()) -> torch.nn.Module:
        """The counts are never cast, and a cached score is never rounded."""
        self._computed = None
        if self._is_unplaced:  # Nothing can be copied from `meta`.
            fn = functools.partial(torch.full_like, fill_value=torch.nan, device=moved_to(fn, self.device))
        super()._apply(fn, (*exclude_state, "counts"))
        self._is_unplaced = self.device.type == "meta"
        if self._counter is not None:
            self._counter.to(self.device)
        return self

    def __hash__(self) -> int:
        """The inherited one hashes the state's tensors, which are new at each look."""
        return id(self)


class _NamedScores(F1Metric):
    """Counts as `F1Metric` does, for all the members of a collection. It computes a dict of their scores."""

    def __init__(self, names: list[str], prototype: Accumulator, softmax: bool = False, **options: Any) -> None:
        vars(self).update(_names=names, _softmax=softmax or None)  # The base class tries the names at once.
        super().__init__(average=None, prototype=prototype, **options)
        if softmax and not hasattr(base_prototype(self._acc), "update_classes"):
            raise ValueError("softmax is given, but only a ThresholdAccumulator has a use for it. Leave it out.")

    def _score(self, acc: Any) -> dict[str, float]:
        acc = _of_all_rows(acc)
        return {name: self._one_score(acc, name) for name in vars(self)["_names"]}

    def _one_score(self, acc: Any, name: str) -> float:
        scope = {key: self._options.get(key) for key in ("labels", "pos_label")}
        score: float = acc.score(name, **scope)
        stem, _, average = name.partition("_")
        # `score` takes neither `zero_division` nor `empty`, so with those it is the ratio's own method that answers.
        rules = {key: value for key, value in self._options.items() if key not in scope}
        if rules and name.startswith("f1/"):
            return next((f1 for label, f1 in acc.f1("classwise", **rules).items() if name == f"f1/{label}"), score)
        if rules and stem in ("f1", "precision", "recall", "jaccard", "specificity"):
            used = "pos_label" if average == "binary" else "labels"
            score = getattr(acc, stem)(average, **rules, **{used: scope[used]})
        return score


def scores(prototype: Accumulator, names: Sequence[str], *, prefix: str | None = None, **options: Any) -> Scores:
    """A `MetricCollection` of these scores, for `self.log_dict`. It counts each batch once, for all of them.

    Parameters
    ----------
    prototype : accumulator
        Count with an empty copy of this. The collection's `accumulator` has the counts.
    names : sequence of str
        Those that the accumulator's `score` takes, such as "f1_macro", "mcc" or "roc_auc".
    prefix : str, optional
        Goes before each name, as in "val_".
    **options
        Those of `F1Metric`, but `persistent` is false by default. For a `ThresholdAccumulator` that is given a class
        a row, `softmax` is as in its `update_classes`.

    Examples
    --------
    >>> val = scores(ConfusionAccumulator(3), ["accuracy", "f1_micro"], prefix="val_")
    >>> val.update(torch.tensor([0, 1, 1, 2]), torch.tensor([0, 1, 2, 2]))
    >>> {name: score.item() for name, score in val.compute().items()}
    {'val_accuracy': 0.75, 'val_f1_micro': 0.75}
    """
    if isinstance(names, str) or not (names := list(names)):
        raise TypeError(f'names is {quote(names)}. Pass a list of one score name or more, such as ["f1_macro"].')
    return Scores(_NamedScores(names, prototype, **{"persistent": False, **options}), names, prefix)


class _State(NamedTuple):
    """What the tensor of counts holds: a line of JSON, then an accumulator in the saved format."""

    rule: Rule
    acc: Any
    fault: str | None

    def to_tensor(self) -> Tensor:
        line = json.dumps([*self.rule, self.fault] if self.fault else self.rule)
        return torch.frombuffer(bytearray(line.encode() + b"\n" + self.acc.to_bytes()), dtype=torch.uint8)

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> "_State":
        if not isinstance(tensor, Tensor):
            raise TypeError(f"An F1Metric's counts are tensors of bytes, but this is a {type(tensor).__name__}.")
        line, _, saved = tensor.to("cpu", torch.uint8).numpy().tobytes().partition(b"\n")
        acc = streamf1.from_bytes(saved)
        threshold, class_axis, top_k, *fault = json.loads(line)
        return cls(Rule(threshold, class_axis, top_k), acc, fault[0] if fault else None)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _count_uncompiled(acc: Any, true: Any, pred: Any, rule: Rule, into: Any, extras: dict[str, Any]) -> None:
    try:
        count(acc, true, pred, rule, into, **extras)
    except (TypeError, ValueError) as error:
        error.add_note("In F1Metric's (preds, target), target is y_true, and preds is y_pred or y_score.")
        raise


def _device_counter(acc: Any) -> DeviceCounter | None:
    """A counter for plain labels of a known number of classes. Unlike a `Deferred`, it compiles and never waits."""
    updates = "update", "update_scores"  # A subclass may have its own.
    if all(getattr(type(acc), name, None) is getattr(ConfusionAccumulator, name) for name in updates):
        with contextlib.suppress(TypeError, ValueError):  # No classes, too many, or a string to ignore.
            return DeviceCounter(**{name: acc.settings[name] for name in ("num_classes", "ignore_index", "matrix")})
    return None


def _of_all_rows(acc: Any) -> Any:
    return _of_all_rows(acc.total()) if is_wrapper(acc) else acc


def _as_tensors(score: Any, device: torch.device) -> Any:
    if isinstance(score, dict):
        return {name: _as_tensors(each, device) for name, each in score.items()}
    dtype = torch.float32 if device.type == "mps" else torch.float64
    if isinstance(score, float):
        return torch.full((), score, dtype=dtype, device=device)  # It takes a fraction of `tensor`'s time.
    return torch.tensor(score, dtype=dtype, device=device)
