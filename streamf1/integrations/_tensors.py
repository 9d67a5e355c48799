"""What `DeviceCounter` and `Deferred` share: finding each row's cell on a device, with no value read on the host."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamf1._inputs import device
from streamf1._inputs.arrays import same_shape
from streamf1._inputs.floats import read_thresholds, rounded_values
from streamf1._inputs.predictions import Rule
from streamf1._types import Array


class Classes(NamedTuple):
    """The labels 0 to `size - 1`. Their table has one more column, for predictions of an `ignore` that is no class."""

    size: int
    ignore: int | None

    def predict(self, true: Tensor, scores: Tensor, axis: int | None, rule: Rule) -> Tensor:
        """The labels that these scores predict. `axis` is what `class_axis_of` gives for their shapes."""
        if axis is None:
            scores = device.floating(scores)
            reached: Tensor = scores >= float(_in_precision(rule.threshold, device.precision(scores)))
            return reached.long().masked_fill(scores.isnan(), self._no_label())
        pred: Tensor = device.argmax(scores, axis, self.labels(true) if rule.top_k > 1 else None, rule.top_k)
        return pred.masked_fill(pred < 0, self._no_label()) if self.ignore == -1 else pred

    def labels(self, values: Tensor) -> Tensor:
        """Flat int64 labels, in which a value that int64 cannot hold exactly is neither a class nor ignored."""
        values = values.reshape(-1)
        labels = values.long()
        if values.is_floating_point():
            return labels.masked_fill(labels.to(values.dtype) != values, self._no_label())
        return labels.masked_fill(labels < 0, self._no_label()) if values.dtype == torch.uint64 else labels

    def locate(self, true: Tensor, pred: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        """Each sample's row and column, whether it is kept (None if all are), and whether the host would refuse it."""
        true, pred, ignore = self.labels(true), self.labels(pred), self.ignore
        row, column = true.clamp(0, self.size - 1), pred.clamp(0, self.size - 1)
        wrong = column != pred
        if ignore is not None and not 0 <= ignore < self.size:
            predicts_ignored = pred == ignore
            column, wrong = column.masked_fill(predicts_ignored, self.size), wrong ^ predicts_ignored
        wrong = wrong | (row != true)

        kept = None if ignore is None else true != ignore
        if mask is not None:
            mask = mask.reshape(-1)
            kept = mask.bool() if kept is None else kept & mask.bool()
        if kept is not None:
            wrong = wrong & kept
        if mask is not None and mask.dtype != torch.bool:
            wrong = wrong | (mask.bool() & (mask != 1))
        return row, column, kept, wrong

    def predicted(self, columns: Array) -> Array:
        """The predicted label of each of these columns of the table. Without an `ignore`, the last one is empty."""
        return np.where(columns == self.size, self.ignore or 0, columns)

    def why_bad(self) -> str:
        """Why a batch with a wrong sample was refused. The device does not keep which sample it was."""
        return (
            f"It had a label that is not from 0 to {self.size - 1}, a score that is NaN or an integer beyond 2**53, or "
            "a mask that is not 0 or 1. If that was padding, set ignore_index. To find the row, count it on the host."
        )

    def _no_label(self) -> int:
        return -2 if self.ignore == -1 else -1


def check_shape(name: str, values: Tensor, true: Tensor) -> None:
    """Raise unless there is one of these values for each true label."""
    if not same_shape(tuple(values.shape), tuple(true.shape)):
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but y_true has shape {tuple(true.shape)}. They must be equal."
        )


def describe_bad_updates(first: int, count: int, why: str) -> str | None:
    """The error of `read`, if any: the number of the first bad update, how many there were, and the first's cause."""
    if not count:
        return None
    others = f" So did {count - 1:,} more." if count > 1 else ""
    return (
        f"Since the last reset, update {first:,} (counting from 1) was bad and added nothing.{others} "
        f"{why.removesuffix('.')}. Call reset() to go on. On a Deferred or a DeviceCounter, read(check=False) gives "
        "the good batches."
    )


def moved_to(move: Callable[[Tensor], Tensor], start: torch.device) -> torch.device:
    """The device to which a module's `to`, `cuda` or `half` takes a tensor. There is nothing to lose on `meta`."""
    try:
        return move(torch.zeros(1, device=start)).device
    except NotImplementedError:
        return move(torch.zeros(1, device="cpu")).device


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _in_precision(threshold: float | None, precision: str) -> str:
    """The threshold rounded as on the host, so that a score which ties with it there ties here.

    It is returned as text, which loses nothing, because torch 2.6 fails to compile a constant float.
    """
    return repr(float(rounded_values(read_thresholds(threshold), precision)[0]))
