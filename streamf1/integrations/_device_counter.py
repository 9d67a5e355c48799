"""DeviceCounter: counts that stay on a GPU, so that a training step never waits for them."""

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from streamf1 import ConfusionAccumulator
from streamf1._inputs import device
from streamf1._inputs.arrays import same_shape
from streamf1._inputs.floats import read_thresholds, rounded_values
from streamf1._inputs.one_hot import MANY_ROWS, warn_of_indicators
from streamf1._inputs.settings import whole_number
from streamf1._inputs.warning_log import WarningLog
from streamf1._limits import MAX_MATRIX_SIDE
from streamf1._types import INT64_MAX, Array


class DeviceCounter(torch.nn.Module):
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

    Examples
    --------
    >>> counter = DeviceCounter(3)
    >>> counter.update(torch.tensor([0, 1, 2, 2]), torch.tensor([0, 1, 2, 0])).read().f1("micro")
    0.75
    """

    def __init__(self, num_classes: int, *, ignore_index: int | None = None, matrix: bool = True) -> None:
        super().__init__()
        self.num_classes = whole_number("num_classes", num_classes, 1, INT64_MAX)
        self.ignore_index = ignore_index
        if ignore_index is not None:
            self.ignore_index = whole_number("ignore_index", ignore_index, -INT64_MAX - 1, INT64_MAX)
        self.matrix = ConfusionAccumulator(num_classes, matrix=matrix).settings["matrix"]
        if self.matrix and self.num_classes > MAX_MATRIX_SIDE:
            raise ValueError(
                f"A matrix of {self.num_classes:,} classes is past the limit of {MAX_MATRIX_SIDE:,}. Pass matrix=False."
            )
        # Stands for a fraction or a NaN. It is neither a class nor ignored, so it makes its batch bad.
        self._no_label = -2 if self.ignore_index == -1 else -1
        self._doubts = WarningLog()
        self._odd_shape: tuple[int, ...] | None = None  # The shape of any labels that had a column for each class.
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
        _check_shape("y_pred", pred, true)
        return self._add(true, self._labels(pred), mask)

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
        axis = _class_axis(tuple(true.shape), tuple(scores.shape), class_axis)
        if true.shape == scores.shape == (0,):
            return self._add(true, self._labels(true), mask)
        self._check_rule(1 if axis is None else scores.shape[axis], threshold, top_k)
        scores = scores if scores.is_floating_point() else scores.double()
        if axis is None or threshold is not None:
            reached = scores >= float(_in_precision(threshold, str(scores.dtype).removeprefix("torch.")))
            pred = reached.long().masked_fill(scores.isnan(), self._no_label)
        elif top_k == 1:
            best, pred = scores.max(axis)
            pred = pred.masked_fill(best.isnan(), self._no_label)
        else:
            pred = device.argmax(scores, axis, self._labels(true), top_k).long()
            pred = pred.masked_fill(pred < 0, self._no_label)
        return self._add(true, pred.reshape(-1), mask)

    def read(self, *, check: bool = True) -> ConfusionAccumulator:
        """A new accumulator of the counts so far. This waits for the device, and makes one transfer.

        Raises
        ------
        ValueError
            If any batch since the last `reset` was bad. `check=False` gives the counts of the others.
        """
        state = device.fetch(torch.cat([self._bad_updates, self._updates_before_bad, self._table])).numpy()
        if check and (fault := self._describe_fault(*state[:2])):
            raise ValueError(fault)
        table = state[2:].reshape(-1, self.num_classes + 1)
        if self.matrix:
            true, pred = np.nonzero(table)
            counts = table[true, pred]
        else:
            true, pred, counts = _pairs_with_totals(*table)
        if self.ignore_index is not None:
            pred = np.where(pred == self.num_classes, self.ignore_index, pred)
        if self._odd_shape and self._looks_like_indicators(true, pred, counts):
            warn_of_indicators(self._doubts, self._odd_shape, 1 if self._odd_shape[1] == self.num_classes else -1)
        acc = ConfusionAccumulator(self.num_classes, ignore_index=self.ignore_index, matrix=self.matrix)
        return acc.add_counts(true, pred, counts)

    def reset(self) -> Self:
        """Forget the counts and any bad batch. The tensors stay where they are, so a CUDA graph stays valid."""
        for tensor in (self._bad_updates, self._updates_before_bad, self._table):
            tensor.zero_()
        self._odd_shape = None
        return self

    def get_extra_state(self) -> Tensor:
        """For `state_dict`: the settings and the counts, as one tensor whose length never changes."""
        return torch.cat([self._settings(), self._bad_updates, self._updates_before_bad, self._table])

    def set_extra_state(self, state: Tensor) -> None:
        """For `load_state_dict`."""
        settings = self._settings().cpu()
        if state.dtype != torch.int64 or not torch.equal(state[: len(settings)].cpu(), settings):
            raise ValueError(f"The saved counts are not those of a DeviceCounter({self.extra_repr()}).")
        parts = torch.split(state[len(settings) :], [1, 1, len(self._table)])
        for tensor, part in zip((self._bad_updates, self._updates_before_bad, self._table), parts, strict=True):
            tensor.copy_(part)

    def extra_repr(self) -> str:
        """The settings, for printing a model."""
        return f"{self.num_classes}, ignore_index={self.ignore_index}, matrix={self.matrix}"

    def _add(self, y_true: Tensor, pred: Tensor, mask: Tensor | None) -> Self:
        """Every row adds 1 or 0 to a cell. Picking out the kept rows would have to wait, to learn how many."""
        classes, ignore, true = self.num_classes, self.ignore_index, self._labels(y_true)
        if not torch.compiler.is_compiling() and y_true.ndim > 1 and classes in (y_true.shape[1], y_true.shape[-1]):
            self._odd_shape = tuple(y_true.shape)
        row, column = true.clamp(0, classes - 1), pred.clamp(0, classes - 1)
        wrong = column != pred
        if ignore is not None and not 0 <= ignore < classes:
            predicts_ignored = pred == ignore
            column, wrong = column.masked_fill(predicts_ignored, classes), wrong ^ predicts_ignored
        wrong = wrong | (row != true)

        kept = None if ignore is None else true != ignore
        if mask is not None:
            mask = self._tensor("mask", mask)
            _check_shape("mask", mask, y_true)
            mask = mask.reshape(-1)
            kept = mask.bool() if kept is None else kept & mask.bool()
            if mask.dtype != torch.bool:
                wrong = wrong | (mask != 1)
        is_bad = (wrong if kept is None else wrong & kept).any()
        amounts = (~is_bad).long().expand(len(true)) if kept is None else (kept & ~is_bad).long()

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
            return torch.tensor(np.array(values), device=self._table.device)
        if values.device != self._table.device:
            raise ValueError(
                f"{name} is on {values.device}, but the counts are on {self._table.device}. "
                f"Move the metric, or the module that holds it, with .to('{values.device}')."
            )
        if values.is_complex():
            raise TypeError(f"{name} holds {values.dtype}. Pass real numbers.")
        return values.detach() if values.requires_grad else values

    def _labels(self, values: Tensor) -> Tensor:
        """Flat int64 labels, in which a value that int64 cannot hold exactly has become `_no_label`."""
        values = values.reshape(-1)
        labels = values.long()
        if values.is_floating_point():
            return labels.masked_fill(labels.to(values.dtype) != values, self._no_label)
        return labels.masked_fill(labels < 0, self._no_label) if values.dtype == torch.uint64 else labels

    def _check_rule(self, columns: int, threshold: float | None, top_k: int) -> None:
        if not 1 <= operator.index(top_k) <= max(columns, 1):
            raise ValueError(f"top_k is {top_k}, but it must be from 1 to the {columns} scores of a row.")
        if columns == 1 and threshold is None:
            raise ValueError("y_score has one score a row. Pass threshold=: 0.5 for probabilities, 0 for logits.")
        if columns != 1 and threshold is not None:
            raise ValueError(f"threshold is given, but y_score has {columns} scores a row. Leave it out.")
        if self.num_classes != (2 if columns == 1 else columns):
            raise ValueError(
                f"y_score has {columns} scores a row, but num_classes is {self.num_classes}. Pass one for each class."
            )

    def _looks_like_indicators(self, true: Array, pred: Array, counts: Array) -> bool:
        """Whether the counts are those of one-hot rows, or of multi-hot rows. Few rows could be so by chance."""
        rows, ones = counts.sum() / self.num_classes, [counts[side == 1].sum() for side in (true, pred)]
        if not all(ones) or not np.isin([true, pred], (0, 1)).all():
            return False
        if ones == [rows, rows]:
            return bool(self.num_classes > 2 or rows >= MANY_ROWS)
        return bool(self.num_classes > 2 and rows >= MANY_ROWS)

    def _fault(self) -> str | None:
        """The error that `read` would raise, if any."""
        return self._describe_fault(*torch.cat([self._bad_updates, self._updates_before_bad]).tolist())

    def _describe_fault(self, bad_updates: int, updates_before: int) -> str | None:
        if not bad_updates:
            return None
        others = f" So did {bad_updates - 1:,} more." if bad_updates > 1 else ""
        return (
            f"Since the last reset, update {updates_before + 1:,} (counting from 1) had a label that is not from 0 to "
            f"{self.num_classes - 1}, a NaN, or a mask that is not 0 or 1, and added nothing.{others} If it was "
            "padding, set ignore_index. Count that batch on the host to find the row, or call reset(). "
            "A DeviceCounter's read(check=False) gives the good batches."
        )

    def _forget_counts(self) -> None:
        """For a caller that has taken the counts over. A bad batch is still remembered."""
        self._table.zero_()

    def _settings(self) -> Tensor:
        settings = [self.num_classes, self.matrix, self.ignore_index is None, self.ignore_index or 0]
        return torch.tensor(settings, dtype=torch.int64, device=self._table.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow the module to another device, but never to another dtype, and never into uninitialised memory."""
        target = fn(self._bad_updates).device
        with torch.inference_mode(False):
            for name in ("_bad_updates", "_updates_before_bad", "_table"):
                tensor = getattr(self, name)
                setattr(self, name, torch.zeros_like(tensor, device=target) if tensor.is_meta else tensor.to(target))
        return self


def _check_shape(name: str, values: Tensor, true: Tensor) -> None:
    if not same_shape(tuple(values.shape), tuple(true.shape)):
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but y_true has shape {tuple(true.shape)}. They must be equal."
        )


def _class_axis(true: tuple[int, ...], scores: tuple[int, ...], axis: int | None) -> int | None:
    """The axis of the scores that lists the classes, or None if there is one score a row."""
    if axis is None:
        if same_shape(true, scores):
            return None
        if len(scores) > 2:
            raise ValueError(
                f"y_score has shape {scores} and y_true {true}. Say which axis holds the classes: "
                "class_axis=1 for images, class_axis=-1 for tokens."
            )
        axis = -1
    if not -len(scores) <= axis < len(scores):
        raise ValueError(f"class_axis is {axis}, but y_score has shape {scores}.")
    axis %= len(scores)
    before, after = scores[:axis], scores[axis + 1 :]
    if not (same_shape(true, before + after) or true == (*before, 1, *after)):
        raise ValueError(f"y_score has shape {scores}, which does not fit y_true's {true} with classes on axis {axis}.")
    return axis


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _in_precision(threshold: float | None, precision: str) -> str:
    """The threshold rounded as on the host, so that a score which ties with it there ties here.

    It is returned as text, which loses nothing, because torch 2.6 fails to compile a constant float.
    """
    return repr(float(rounded_values(read_thresholds(threshold), precision)[0]))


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
