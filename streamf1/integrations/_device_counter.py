"""DeviceCounter: counts that stay on a GPU, so that a training step never waits for them."""

from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from streamf1 import ConfusionAccumulator
from streamf1._inputs import device
from streamf1._inputs.arrays import Shape
from streamf1._inputs.one_hot import warn_if_indicators
from streamf1._inputs.predictions import Rule, class_axis_of
from streamf1._inputs.settings import one_flag, whole_number
from streamf1._inputs.warning_log import WarningLog
from streamf1._limits import MAX_MATRIX_SIDE
from streamf1._types import INT64_MAX, Array
from streamf1.integrations._reading import CheckedLater, origin, own_rank, remembered
from streamf1.integrations._tensors import Classes, check_shape, describe_bad_updates, moved_to

_TENSORS = ("_bad_updates", "_updates_before_bad", "_table")


class DeviceCounter(torch.nn.Module, CheckedLater[ConfusionAccumulator]):
    """Counts labels on the device that they are on. An update reads no value on the host, so it never waits.

    An update cannot raise for a value that it has not read. A batch with a bad label or a NaN adds nothing, and
    `read` raises instead. Move the counter with `.to(device)`, or with the module that holds it.

    Parameters
    ----------
    num_classes : int
        The labels are 0 to `num_classes - 1`.
    ignore_index : int, optional
        Rows with this true label are dropped. A kept row that predicts it is a miss.
    matrix : bool
        If false, three totals a class are kept in place of the confusion matrix, which suits a vocabulary.
    persistent : bool
        If false, the counts stay out of `state_dict()`.

    Examples
    --------
    >>> counter = DeviceCounter(3)
    >>> counter.update(torch.tensor([0, 1, 2, 2]), torch.tensor([0, 1, 2, 0])).read().f1("micro")
    0.75
    """

    # A default here also serves a pickle that lacks the attribute.
    persistent = True
    _fault: str | None = None  # The error for reading counts that were loaded.

    def __init__(
        self, num_classes: int, *, ignore_index: int | None = None, matrix: bool = True, persistent: bool = True
    ) -> None:
        super().__init__()
        self.persistent = one_flag("persistent", persistent)
        self.num_classes = whole_number("num_classes", num_classes, 1, INT64_MAX)
        self.ignore_index = ignore_index
        if ignore_index is not None:
            self.ignore_index = whole_number("ignore_index", ignore_index, -INT64_MAX - 1, INT64_MAX)
        self.matrix = ConfusionAccumulator(num_classes, matrix=matrix).settings["matrix"]
        if self.matrix and self.num_classes > MAX_MATRIX_SIDE:
            raise ValueError(
                f"A matrix of {self.num_classes:,} classes is past the limit of {MAX_MATRIX_SIDE:,}. Pass matrix=False."
            )
        self._doubts = WarningLog()
        self._odd_shape: Shape | None = None  # The shape of any labels with several axes, which may be one-hot.
        # These are not buffers, which DistributedDataParallel would overwrite with those of the first rank.
        # The table's rows are true classes, or else totals of rows that are true, predicted and both. Its last
        # column is for predictions of an `ignore_index` that is not a class.
        with torch.inference_mode(False):
            cells = (self.num_classes if self.matrix else 3) * (self.num_classes + 1)
            self._table = torch.zeros(cells, dtype=torch.int64)
            self._bad_updates = torch.zeros(1, dtype=torch.int64)
            self._updates_before_bad = torch.zeros(1, dtype=torch.int64)

    def update(self, y_true: Tensor, y_pred: Tensor, *, mask: Tensor | None = None) -> Self:
        """Count a batch of labels as `ConfusionAccumulator.update` does, and return this counter."""
        true, pred = self._tensor("y_true", y_true), self._tensor("y_pred", y_pred)
        check_shape("y_pred", pred, true)
        return self._add(true, pred, mask, may_be_one_hot=True)

    def update_scores(
        self,
        y_true: Tensor,
        y_score: Tensor,
        *,
        threshold: float | None = None,
        class_axis: int | None = None,
        top_k: int = 1,
        mask: Tensor | None = None,
    ) -> Self:
        """Count a batch of scores as `ConfusionAccumulator.update_scores` does, and return this counter."""
        true, scores = self._tensor("y_true", y_true), self._tensor("y_score", y_score)
        rule = Rule(threshold, class_axis, top_k)
        axis = class_axis_of(tuple(true.shape), tuple(scores.shape), rule, self.num_classes)
        if not true.numel():
            return self._add(true, true, mask)
        # The host refuses integers that are too large to compare, even in rows that are dropped.
        is_bad = None if scores.is_floating_point() else device.floating(scores).isnan().any()
        return self._add(true, self._classes().predict(true, scores, axis, rule), mask, is_bad, axis is None)

    def reset(self) -> Self:
        """Forget the counts and any bad batch. The tensors stay where they are, so a CUDA graph stays valid."""
        for tensor in self._tensors():
            tensor.zero_()
        self._odd_shape, self._saved_on, self._fault = None, -1, None
        return self

    def get_extra_state(self) -> Tensor:
        """For `state_dict`: the settings and the counts, as one tensor whose length never changes."""
        head = self._table.new_tensor(self._settings(self._saved_on if self._fault else own_rank()))
        return remembered(torch.cat([head, *self._tensors()]))

    def set_extra_state(self, state: Tensor) -> None:
        """For `load_state_dict`."""
        settings = state[:4].tolist()
        rank = settings[1] // 2 - 1
        if state.dtype != torch.int64 or settings != self._settings(rank):
            raise ValueError(f"The saved counts are not those of a DeviceCounter({self.extra_repr()}).")
        self._leave_meta(state.device)
        for tensor, part in zip(self._tensors(), torch.split(state[4:], [1, 1, len(self._table)]), strict=True):
            tensor.copy_(part)
        self._saved_on, self._fault = origin(state, rank if rank >= 0 and self._table.any() else -1)

    def extra_repr(self) -> str:
        """The settings, for printing a model."""
        return f"{self.num_classes}, ignore_index={self.ignore_index}, matrix={self.matrix}"

    def _add(self, true: Tensor, pred: Tensor, mask: Any, is_bad: Any = None, may_be_one_hot: bool = False) -> Self:
        """Every row adds 1 or 0 to a cell. Picking out the kept rows would have to wait, to learn how many."""
        if mask is not None:
            mask = self._tensor("mask", mask)
            check_shape("mask", mask, true)
        if may_be_one_hot and not torch.compiler.is_compiling() and true.ndim > 1 and true.numel():
            vars(self)["_odd_shape"] = tuple(true.shape)  # A Module takes microseconds to set an attribute.
        classes = self.num_classes
        row, column, kept, wrong = self._classes().locate(true, pred, mask)
        is_bad = wrong.any() if is_bad is None else wrong.any() | is_bad
        amounts = (~is_bad).long().expand(len(row)) if kept is None else (kept & ~is_bad).long()
        if self.matrix:
            self._table.index_add_(0, torch.add(column, row, alpha=classes + 1), amounts)
        else:
            self._table.index_add_(0, row, amounts)
            self._table.index_add_(0, column + (classes + 1), amounts)
            self._table.index_add_(0, row + 2 * (classes + 1), amounts * (row == column))
        self._bad_updates.add_(is_bad)
        self._updates_before_bad.add_(self._bad_updates == 0)
        return self

    def _tensor(self, name: str, values: Any) -> Tensor:
        if not isinstance(values, Tensor):
            if type(values) not in (list, tuple, np.ndarray):
                raise TypeError(f"{name} is a {type(values).__name__}. Pass a tensor.")
            values = torch.tensor(np.array(values), device="cpu" if self._table.is_meta else self._table.device)
        self._leave_meta(values.device)
        if values.device != self._table.device:
            raise ValueError(
                f"{name} is on {values.device}, but the counts are on {self._table.device}. "
                f"Move the metric, or the module that holds it, with .to('{values.device}')."
            )
        if values.is_complex():
            raise TypeError(f"{name} holds {values.dtype}. Pass real numbers.")
        return cast(Tensor, values.detach() if values.requires_grad else values)

    def _classes(self) -> Classes:
        return Classes(self.num_classes, self.ignore_index)

    def _tensors(self) -> list[Tensor]:
        return [getattr(self, name) for name in _TENSORS]

    def _read(self) -> tuple[ConfusionAccumulator, str | None]:
        state, classes = device.fetch(torch.cat(self._tensors())).numpy(), self._classes()
        table = state[2:].reshape(-1, self.num_classes + 1)
        if self.matrix:
            true, columns = np.nonzero(table)
            counts = table[true, columns]
        else:
            true, columns, counts = _pairs_with_totals(*table)
        cells = true, classes.predicted(columns), counts
        warn_if_indicators(self._doubts, self._odd_shape or (), self.num_classes, *cells)
        acc = ConfusionAccumulator(self.num_classes, ignore_index=self.ignore_index, matrix=self.matrix)
        return acc.add_counts(*cells), describe_bad_updates(state[1] + 1, state[0], classes.why_bad()) or self._fault

    def _forget_counts(self) -> None:
        """For a caller that has taken the counts over. A bad batch is still remembered."""
        self._table.zero_()

    def _settings(self, rank: int) -> list[int]:
        """The rank shares a number with `matrix`, as a state that is loaded in place must keep its length."""
        return [self.num_classes, self.matrix + 2 * (rank + 1), self.ignore_index is None, self.ignore_index or 0]

    def _leave_meta(self, target: torch.device) -> None:
        """A model that is built on `meta` gets its weights by assignment, which passes the counts by."""
        if self._table.is_meta and target.type != "meta":
            self.to(target)

    def _save_to_state_dict(self, *args: Any) -> None:
        if self.persistent:
            super()._save_to_state_dict(*args)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if self.persistent or prefix + "_extra_state" in state_dict:
            super()._load_from_state_dict(state_dict, prefix, *args)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow the module to another device, but never to another dtype, nor into shared or uninitialised memory."""
        target = moved_to(fn, self._table.device)
        with torch.inference_mode(False):
            for name, tensor in zip(_TENSORS, self._tensors(), strict=True):
                setattr(self, name, torch.zeros_like(tensor, device=target) if tensor.is_meta else tensor.to(target))
        return self

    def __getstate__(self) -> dict[str, Any]:
        """The counts as arrays: `torch.multiprocessing` would share tensors between the processes that it starts."""
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        if self._table.is_meta:
            return state
        arrays = {name: state[name].numpy(force=True) for name in _TENSORS}
        return state | arrays | {"_place": self._table.new_empty(0)}  # It follows `torch.load(map_location=...)`.

    def __setstate__(self, state: dict[str, Any]) -> None:
        place = state.pop("_place", state["_table"]).device
        with torch.inference_mode(False):
            own = {name: torch.asarray(state[name], device=place, copy=True) for name in _TENSORS}
        super().__setstate__(state | own)  # type: ignore[no-untyped-call]


def _pairs_with_totals(true_totals: Array, pred_totals: Array, hits: Array) -> tuple[Array, Array, Array]:
    """Pairs (true, predicted, count) that have these totals, which are all that `matrix=False` keeps of them.

    The mistakes are laid round a circle twice, in the order of their true and of their predicted classes. The
    second lap is turned just far enough that no class meets itself. Each stretch of the circle is then a pair.
    """
    misses, alarms = true_totals - hits, pred_totals - hits
    miss_ends, alarm_ends = np.cumsum(misses), np.cumsum(alarms)
    length = max(miss_ends[-1], 1)
    turn = (miss_ends - (alarm_ends - alarms)).max()
    cuts = np.unique(np.concatenate([[0], miss_ends, (alarm_ends + turn) % length]))
    true = np.searchsorted(miss_ends, cuts[:-1], "right")
    pred = np.searchsorted(alarm_ends, (cuts[:-1] - turn) % length, "right")
    right = np.flatnonzero(hits)
    return np.concatenate([right, true]), np.concatenate([right, pred]), np.concatenate([hits[right], np.diff(cuts)])
