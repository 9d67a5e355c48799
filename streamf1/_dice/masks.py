"""Reading segmentation masks: an array whose first axis lists the cases, or a list of cases of any sizes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from streamf1 import _kernels
from streamf1._inputs.arrays import Shape, read_array
from streamf1._inputs.batch import Batch, Extras
from streamf1._inputs.device import is_tensor, on_device
from streamf1._inputs.one_hot import find_channels
from streamf1._inputs.predictions import Rule, predict
from streamf1._inputs.settings import whole_number
from streamf1._inputs.warning_log import WarningLog
from streamf1._state.column import Column
from streamf1._state.tables import EMPTY, Cells, Table
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array, ArrayLike

STACK_PIXELS = 2**17  # Small cases are counted together, up to so many pixels at a time.
OVERLAP_ADVICE = (
    "For regions that overlap, give each channel c a DiceAccumulator(2) of its own, with y_true[:, c] and "
    'y_pred[:, c]; the mean of their dice("macro", empty="skip_true") is MONAI\'s mean_batch.'
)


class Sides(NamedTuple):
    """The arrays of a batch, of some of its cases or of one case. `pred` holds labels or scores."""

    true: Any
    pred: Any
    mask: Any

    def take(self, cases: int | slice) -> "Sides":
        return Sides(self.true[cases], self.pred[cases], None if self.mask is None else self.mask[cases])


class CountedMasks(NamedTuple):
    """Stands for the masks of a batch that a device has checked and counted. It is what `CaseReader.read` gives."""

    cases: int
    pixels: Cells


class CaseReader(NamedTuple):
    """Counts the pixels of each case. With a `rule` the predictions are scores, and without one labels."""

    classes: Vocabulary
    ignore: int | None
    rule: Rule | None
    warnings: WarningLog | None

    @property
    def pred_name(self) -> str:
        return "y_pred" if self.rule is None else "y_score"

    def read(self, y_true: ArrayLike, y_pred: ArrayLike, mask: ArrayLike) -> tuple[int, Cells]:
        """The number of cases, and the table (case, true, predicted) of their kept pixels."""
        if isinstance(y_true, CountedMasks):
            return y_true
        true, pred = _listed("y_true", y_true), _listed(self.pred_name, y_pred)
        mask = None if mask is None else _listed("mask", mask)
        for name, cases in (self.pred_name, pred), ("mask", mask):
            if cases is not None and len(cases) != len(true):
                raise ValueError(f"{name} has {len(cases):,} cases, but y_true has {len(true):,}. Pass one for each.")
        kept = np.ones(len(true), bool)
        if mask is not None and len(mask) and not _shaped("mask", mask[0]).ndim:
            kept, mask = Batch(kept.shape, Extras(mask=mask)).kept(), None

        pieces = [np.zeros((4, 0), np.int64)]
        for first, table in self._tables(Sides(true, pred, mask), kept):
            if table.counts.size:
                cells = table.cells()
                *cases, true_labels, predicted = (column.codes for column in cells.columns)
                owners = cases[0].astype(np.int64) + first if cases else np.full(len(predicted), first)
                pieces.append(np.array([owners, true_labels, predicted, cells.counts], np.int64))
        *columns, counts = np.concatenate(pieces, 1)
        return len(kept), Cells(tuple(map(Column, columns)), counts)

    def _tables(self, sides: Sides, kept: Array) -> Iterator[tuple[int, Table]]:
        """The first case of each stack, and the stack's table. A lone case's has no column of cases."""
        is_array = not any(isinstance(side, list) for side in sides)
        step = STACK_PIXELS // max(math.prod(sides.true.shape[1:]), 1) if is_array else 1
        for first in range(0, len(kept), max(step, 1)):
            if step <= 1:
                yield first, self._one_case(sides, first) if kept[first] else EMPTY
                continue
            own = slice(first, first + step)
            try:
                yield first, self._table(sides.take(own), kept[own])
            except (TypeError, ValueError):
                for case in np.flatnonzero(kept[own]) + first:  # The case at fault raises under its own number.
                    self._one_case(sides, int(case))
                if kept[own].any():
                    raise

    def _one_case(self, sides: Sides, case: int) -> Table:
        with _blaming(case):
            true, pred, mask = sides.take(case)
            mask = None if mask is None else _shaped("mask", mask)
            return self._table(Sides(_shaped("y_true", true), _shaped(self.pred_name, pred), mask), None)

    def _table(self, sides: Sides, kept: Array | None) -> Table:
        """The pixels' table. `kept` marks the cases of a stack, and is None for one case with no axis of cases."""
        lead = int(kept is not None)  # How many axes come before those of a case.
        batch = self._batch(sides, kept)
        if not batch.size:
            return EMPTY
        columns = [column.stored().codes for column in batch.columns.values()]
        spans = [self.classes.span] * 2
        if kept is not None:
            each = batch.size // len(kept)
            columns.insert(0, np.repeat(np.arange(len(kept), dtype=np.int32), each))
            spans.insert(0, range(len(kept)))
        table = _kernels.counters.count_rows(columns, batch.keep, None, batch.ignore, lead, spans)
        is_text = table.counts.size and batch.columns["y_true"].kind == "strings"
        if is_text or not self.classes.covers(table, 2, self.ignore):
            why = (
                f", but num_classes={len(self.classes)} allows {self.classes}. Number the classes from 0, "
                "raise num_classes, or set ignore_index if this marks pixels to leave out."
            )
            batch.refuse_unknown(self.classes, self.ignore, why)
        if self.warnings:
            labels = [side.reshape((1,) * (1 - lead) + batch.shape) for side in columns[lead:]]
            if (axis := find_channels(labels, len(self.classes))) is not None:
                warn_of_channels(self.warnings, labels[0].shape, axis)
        return table

    def layout(self, sides: Sides, lead: int) -> tuple[int | None, Shape]:
        """The class axis and the shape of the pixels, of which `lead` axes list cases. It reads shapes alone."""
        true, pred, mask = sides
        if true.ndim <= lead:
            raise ValueError(
                "y_true is one label, but a case is a whole mask. The first axis lists the cases, "
                "so put a single mask in a list."
            )
        axis = self._class_axis(sides, lead)
        self._check_threshold(1 if axis is None else pred.shape[axis])
        pixels = tuple(pred.shape) if axis is None else (*pred.shape[:axis], *pred.shape[axis + 1 :])
        if not _are_alike(tuple(true.shape[lead:]), pixels[lead:]):
            raise ValueError(
                f"{self.pred_name} has shape {tuple(pred.shape[lead:])}, but y_true has {tuple(true.shape[lead:])}. "
                + self._advice_for_shapes()
            )
        if mask is not None and not _are_alike(tuple(mask.shape[lead:]), pixels[lead:]):
            raise ValueError(
                f"mask has shape {tuple(mask.shape[lead:])}, but y_true has {tuple(true.shape[lead:])}. "
                "Pass a flag for each pixel, or one for each case."
            )
        return axis, pixels

    def _batch(self, sides: Sides, kept: Array | None) -> Batch:
        """The pixels of a stack, or of one case, as a batch."""
        true, pred, mask = sides
        axis, pixels = self.layout(sides, int(kept is not None))
        if kept is not None and not kept.all():  # Then the mask was one of cases.
            mask = np.repeat(kept, math.prod(pixels[1:]))
        true, extras = true.reshape(pixels), Extras(mask=None if mask is None else mask.reshape(pixels))
        if self.rule is None:
            return Batch.of_labels(extras, {"y_true": true, "y_pred": pred}, self.ignore)
        return predict(extras, true, pred, self.rule._replace(class_axis=axis), self.classes, self.ignore)[0]

    def _class_axis(self, sides: Sides, lead: int) -> int | None:
        """Where the classes lie in these scores. `class_axis` counts the axis of cases, which a lone case lacks."""
        if self.rule is None or self.rule.class_axis is None:
            return None
        axes = sides.pred.ndim - lead
        axis = whole_number("class_axis", self.rule.class_axis, -axes, axes)
        if axis == 0:
            raise ValueError("class_axis is 0, which lists the cases, in a list too. For channels first, pass 1.")
        return int(axis % (axes + 1) - 1 + lead)

    def _check_threshold(self, channels: int) -> None:
        if self.rule is not None and self.rule.threshold is not None and (len(self.classes) > 2 or channels > 1):
            found = f"y_score has {channels} channels" if channels > 1 else f"num_classes is {len(self.classes)}"
            raise ValueError(
                f"threshold chooses between two classes by one score a pixel, but {found}. To take the best "
                f"channel, pass class_axis and no threshold. {OVERLAP_ADVICE}"
            )

    def _advice_for_shapes(self) -> str:
        one_hot = "If a side is one-hot, pass its argmax."
        if self.rule is None:
            return f"Pass two label maps of one shape, or for scores use update_scores. {one_hot}"
        if self.rule.class_axis is None:
            return "Say which axis holds the classes: class_axis=1 for channels first, class_axis=-1 for last."
        return f"Apart from class_axis={self.rule.class_axis}, the shapes must be equal. {one_hot}"


@contextmanager
def _blaming(case: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"In case {case}, {error}") from None


def _listed(name: str, values: ArrayLike) -> Any:
    """A list of cases, or an array or a tensor whose first axis lists them."""
    if isinstance(values, list | tuple):
        return list(values)
    array = _shaped(name, values)
    if not array.ndim:
        raise ValueError(f"{name} is a single value. Pass a list of cases, or an array whose first axis lists them.")
    return list(array) if array.ndim == 1 and array.dtype == object else array


def _shaped(name: str, values: ArrayLike) -> Any:
    """Something that has a shape. A tensor stays where it is, and a masked array keeps its mask."""
    if isinstance(values, np.ndarray) or is_tensor(values) or on_device(values):
        return values
    return read_array(name, values).array


def _are_alike(a: Shape, b: Shape) -> bool:
    """Whether two cases have one shape, apart from a channel axis of one, first or last."""

    def forms(shape: Shape) -> set[Shape]:
        return {shape, (1, *shape), (*shape, 1)}

    return a == b or not forms(a).isdisjoint(forms(b))


def warn_of_channels(warnings: WarningLog, shape: Shape, axis: int) -> None:
    """The warning for masks in which this axis seems to hold a channel for each class."""
    warnings.warn(
        "channels",
        f"A case of y_true has shape {shape[1:]} and looks like a channel for each class, but its 0s and "
        f"1s are counted as the pixels of one mask. If it is one-hot, pass argmax({1 if axis == 1 else -1}) of "
        f"the batch. {OVERLAP_ADVICE} If it is one mask, flatten each case.",
    )
