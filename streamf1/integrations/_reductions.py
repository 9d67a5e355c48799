"""What `Deferred` shrinks on the device: logits to their best class, and many pixels or tokens to counts.

Nothing here refuses a batch. One that does not fit is kept as it is, for the host to count or to say what is wrong.
"""

import contextlib
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamf1 import ConfusionAccumulator, DiceAccumulator, SpanAccumulator
from streamf1._dice.masks import CaseReader, CountedMasks, Sides, warn_of_channels
from streamf1._inputs import device
from streamf1._inputs.arrays import Shape
from streamf1._inputs.one_hot import channel_axis, find_in_counts, warn_if_indicators
from streamf1._inputs.predictions import Rule, class_axis_of
from streamf1._inputs.settings import whole_number
from streamf1._state.column import Column
from streamf1._state.tables import Cells
from streamf1._state.vocabulary import Vocabulary
from streamf1._types import Array
from streamf1.integrations._tensors import Classes, check_shape

FEW_ROWS = 2**12  # Up to so many, a copy takes fewer kernels than counting, and an error can name the row.
COPIES = 64  # Of a table, so that neighbouring pixels of one class do not queue for one cell on a GPU.
Reduction = Callable[..., "Call | None"]


class Call(NamedTuple):
    """An update for later: `add(accumulator, *arguments, **options)`, once their tensors are on the host."""

    add: Callable[..., object]
    arguments: tuple[Any, ...]
    options: dict[str, Any]


def reduced(base: Any, method: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Call:
    """This update in its smallest form. `base` is the prototype inside any wrappers."""
    for reduction in _REDUCTIONS.get(getattr(type(base), method, None), ()):
        with contextlib.suppress(TypeError, ValueError):
            if call := reduction(base.settings, *arguments, **options):
                return call
    return Call(partial(_call, method), arguments, options)


def _call(method: str, acc: Any, /, *arguments: Any, **options: Any) -> None:
    getattr(acc, method)(*arguments, **options)


def _best_classes(settings: dict[str, Any], y_true: Any, y_score: Any, **options: Any) -> Call | None:
    """Each row's best class, in place of its scores."""
    if not _are_scores(y_score) or not y_score.numel() or options.get("threshold") is not None:
        return None
    given, top_k, true = options.get("class_axis"), whole_number("top_k", options.get("top_k", 1), 1, 2**31), None
    axis = whole_number("class_axis", -1 if given is None else given, -y_score.ndim, y_score.ndim - 1)
    if top_k > 1:
        if settings.get("labels") is not None or not _are_together(y_true, y_score):
            return None
        class_axis_of(tuple(y_true.shape), tuple(y_score.shape), Rule(None, given, top_k), None)
        true = y_true.long()
    best = device.argmax(y_score, axis, true, top_k)
    return Call(partial(_add_best_classes, axis, tuple(y_score.shape)), (y_true, best), options)


def _add_best_classes(axis: int, shape: Shape, acc: Any, y_true: Any, best: Tensor, /, **options: Any) -> None:
    acc.update_scores(y_true, device.BestClasses(np.broadcast_to(np.expand_dims(best.numpy(), axis), shape)), **options)


def _of_labels(count: Reduction, settings: dict[str, Any], /, y_true: Any, y_pred: Any, **options: Any) -> Call | None:
    return count(settings, Sides(y_true, y_pred, options.pop("mask", None)), None, options)


def _of_scores(count: Reduction, settings: dict[str, Any], /, y_true: Any, y_score: Any, **options: Any) -> Call | None:
    rule = Rule(options.pop("threshold", None), options.pop("class_axis", None), options.get("top_k", 1))
    return count(settings, Sides(y_true, y_score, options.pop("mask", None)), rule, options)


def _pairs(settings: dict[str, Any], batch: Sides, rule: Rule | None, ids: dict[str, Any]) -> Call | None:
    """A confusion matrix in place of many rows; with groups or clusters, one for each item of the first axis."""
    true, pred, mask = batch
    if not _can_count(batch, rule) or true.numel() <= FEW_ROWS or settings["labels"] is not None:
        return None
    if rule is not None:
        ids.pop("top_k", None)
    # Weights that a device had added up would be rounded in another order than on the host.
    are_ids = ids.pop("sample_weight", None) is None and ids.keys() <= {"groups", "clusters"}
    if not are_ids or any(np.shape(column) != true.shape[:1] for column in ids.values()):
        return None
    axis, size = None, settings["num_classes"]
    if rule is None:
        check_shape("y_pred", pred, true)
    else:
        axis = class_axis_of(tuple(true.shape), tuple(pred.shape), rule, size)
        size = 2 if axis is None else pred.shape[axis]
    if mask is not None:
        check_shape("mask", mask, true)
    cases, ignore = len(true) if ids else 1, settings["ignore_index"]
    if size is None or cases * size * size > true.numel():
        return None
    classes = Classes(size, ignore if isinstance(ignore, int) else None)
    table = _table(classes, cases, true, pred if rule is None else classes.predict(true, pred, axis, rule), mask)
    shape = tuple(true.shape) if axis is None else ()  # Labels beside a score for each class are not one-hot.
    return Call(partial(_add_pairs, classes, shape, settings["num_classes"]), (table,), ids)


def _add_pairs(classes: Classes, shape: Shape, declared: int | None, acc: Any, table: Tensor, /, **ids: Any) -> None:
    cells = _cells(classes, table)
    warn_if_indicators(acc._store.warnings, shape, declared, *cells)
    acc.add_counts(*(column[:, None] for column in cells), **ids)  # On two axes, 0 and 1 would pass for multi-hot rows.


def _cases(settings: dict[str, Any], batch: Sides, rule: Rule | None, ids: dict[str, Any]) -> Call | None:
    """A confusion matrix for each case, in place of its pixels."""
    classes, stacks = Classes(settings["num_classes"], settings["ignore_index"]), [batch]
    if len({len(side) for side in batch if side is not None}) > 1:
        return None
    if any(isinstance(side, list | tuple) for side in batch):  # Cases of different sizes are stacks of one.
        cases = map(batch.take, range(len(batch.true)))
        stacks = [Sides(*(side[None] if isinstance(side, Tensor) else side for side in case)) for case in cases]
    if not all(_can_count(stack, rule) and stack.true.numel() for stack in stacks):
        return None
    if sum(stack.true.numel() for stack in stacks) <= max(FEW_ROWS, len(batch.true) * classes.size**2):
        return None
    reader, tables, shapes = CaseReader(Vocabulary(range(classes.size)), classes.ignore, rule, None), [], []
    for true, pred, mask in stacks:
        has_a_flag_a_case = mask is not None and mask.ndim == 1
        axis, pixels = reader.layout(Sides(true, pred, None if has_a_flag_a_case else mask), 1)
        if has_a_flag_a_case:
            mask = mask[:, None].expand(len(true), true[0].numel())
        if rule is not None:
            axis = class_axis_of(pixels, tuple(pred.shape), rule._replace(class_axis=axis), classes.size)
            pred = classes.predict(true, pred, axis, rule)
        tables.append(_table(classes, len(true), true, pred, mask))
        shapes.append(pixels)
    return Call(partial(_add_cases, classes, shapes), tuple(tables), ids)


def _add_cases(classes: Classes, shapes: list[Shape], acc: Any, /, *tables: Tensor, **ids: Any) -> None:
    for shape, table in zip(shapes, tables, strict=True):
        if axis := find_in_counts(channel_axis, shape, classes.size, *_cells(classes, table)):
            warn_of_channels(acc._store.warnings, shape, axis)
    true, pred, counts = _cells(classes, torch.cat(tables))
    used = counts.nonzero()
    columns = Column(used[0]), Column(true[used]), Column(pred[used])
    acc.update(CountedMasks(len(counts), Cells(columns, counts[used])), None, **ids)


def _table(classes: Classes, cases: int, true: Tensor, pred: Tensor, mask: Tensor | None) -> Tensor:
    """A row for each case: its matrix laid flat, then how many samples were dropped, and how many were wrong."""
    row, column, kept, wrong = classes.locate(true, pred, mask)
    width, each = classes.size * (classes.size + 1) + 2, len(row) // cases
    cell = torch.add(column, row, alpha=classes.size + 1)
    if kept is not None:
        cell.masked_fill_(~kept, width - 2)
    cell = cell.masked_fill_(wrong, width - 1).view(cases, each)
    copies = max(1, min(COPIES, each // width))
    cell.add_(torch.arange(each, device=cell.device) % copies, alpha=width)
    table = cell.new_zeros(cases, copies * width).scatter_add_(1, cell, cell.new_ones(()).expand(cases, each))
    return table.view(cases, copies, width).sum(1)


def _cells(classes: Classes, table: Tensor) -> tuple[Array, ...]:
    """The true label, the predicted label and the count of each cell of each case. It raises if a sample was wrong."""
    counts = table.numpy()
    if counts[:, -1].any():
        raise ValueError(classes.why_bad())
    true, columns = np.divmod(np.arange(counts.shape[1] - 2), classes.size + 1)
    return np.broadcast_arrays(true, classes.predicted(columns), counts[:, :-2])


def _can_count(sides: Sides, rule: Rule | None) -> bool:
    """Whether these are tensors that a device can count with nothing more from the host."""
    is_on_one_device = _are_together(sides.true, sides.pred, *([] if sides.mask is None else [sides.mask]))
    return is_on_one_device and (rule is None or (_are_scores(sides.pred) and isinstance(rule.threshold, Real | None)))


def _are_together(*values: Any) -> bool:
    """Whether these are dense tensors of real numbers, on one device."""
    are_dense = all(isinstance(value, Tensor) and value.layout == torch.strided for value in values)
    return are_dense and all(not value.is_complex() and value.device == values[0].device for value in values)


def _are_scores(values: Any) -> bool:
    """Whether these are floats of 16 bits or more. The host has its own rules for any other scores."""
    return _are_together(values) and values.is_floating_point() and values.element_size() > 1


# By the function and not by its name, so that a subclass's own update is given its arguments as they came.
_REDUCTIONS: dict[Any, tuple[Reduction, ...]] = {
    ConfusionAccumulator.update: (partial(_of_labels, _pairs),),
    ConfusionAccumulator.update_scores: (partial(_of_scores, _pairs), _best_classes),
    DiceAccumulator.update: (partial(_of_labels, _cases),),
    DiceAccumulator.update_scores: (partial(_of_scores, _cases), _best_classes),
    SpanAccumulator.update_scores: (_best_classes,),
}
