"""Hugging Face Transformers: F1 for `Trainer(compute_metrics=...)`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamf1 import (
    Accumulator,
    ConfusionAccumulator,
    MultilabelAccumulator,
    Report,
    SetAccumulator,
    ThresholdAccumulator,
)
from streamf1._extras import require
from streamf1._inputs.device import is_tensor
from streamf1._text import quote
from streamf1._warnings import warn
from streamf1.integrations._predictions import (
    checked_rule,
    count,
    empty_accumulator,
    is_floating,
    is_wrapper,
    shape_of,
)

require("transformers", "transformers")

__all__ = ["ComputeF1"]

_PADDING = -100  # What Trainer fills labels with to join batches of different lengths.
_JOINED_ROWS = (
    "With eval_use_gather_object=True, Trainer joins the rows of all batches by their place in the batch, and loses "
    "those beyond the size of the last batch. Set batch_eval_metrics=True or eval_do_concat_batches=False."
)


class ComputeF1:
    """`compute_metrics` for sequence and token classification, with or without `batch_eval_metrics`.

    It gives the dict of the accumulator's `compute`. Trainer has already gathered the ranks' rows.

    Parameters
    ----------
    num_classes : int, optional
        The labels are 0 to `num_classes - 1`. Left out, they are discovered.
    prototype : accumulator, optional
        Count with an empty copy of this: multilabel, spans or Dice. It gives the classes and `ignore_index`.
    names : mapping, optional
        A model's `id2label`. It names the classes in `f1/<label>` and in `report`, and is the `tags` of a
        `SpanAccumulator` that has none.
    ignore_index : int, optional
        Rows with this label are dropped. So are those with -100, always: it is Trainer's padding.
    pos_label, classwise
        Add `f1_binary` and `f1/<label>`.
    threshold, class_axis, top_k
        How logits become labels, as in the accumulator's `update_scores`. Integer predictions in the
        shape of the labels, as from `preprocess_logits_for_metrics`, are labels already.

    Attributes
    ----------
    accumulator : accumulator
        The counts of the last finished evaluation.

    Examples
    --------
    >>> ComputeF1()((np.array([[2.0, 1.0], [0.0, 3.0], [1.0, 0.0]]), np.array([0, 0, -100])))["f1_micro"]
    0.5
    """

    # A default here also serves a pickle that lacks the attribute.
    _names: Mapping[int, str] | None = None
    _warned: frozenset[str] = frozenset()

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        prototype: Accumulator | None = None,
        names: Mapping[Any, str] | None = None,
        ignore_index: int | None = _PADDING,
        pos_label: int | None = None,
        classwise: bool = False,
        threshold: Any = None,
        class_axis: int = -1,
        top_k: int = 1,
    ) -> None:
        if is_wrapper(prototype):
            raise TypeError(f"prototype is a {type(prototype).__name__}, but Trainer passes on no ids. Leave it out.")
        if ignore_index in (None, _PADDING):
            ignore_index = _PADDING if prototype is None else None
        self._names = None if names is None else _checked_names(names)
        self.accumulator = _completed(empty_accumulator(prototype, num_classes, ignore_index), self._names)
        self._ignore = self.accumulator.settings.get("ignore_index")
        self._options: dict[str, Any] = {"pos_label": pos_label, "classwise": classwise}
        self._rule = checked_rule(self.accumulator, threshold, class_axis, top_k)
        self.accumulator.compute(**self._options)  # A bad argument raises now rather than an epoch later.
        self._running = self.accumulator.copy()

    def __call__(self, eval_pred: Any, compute_result: bool = True) -> dict[str, float]:
        """Count an `EvalPrediction`. With `compute_result`, give the scores and start afresh; else give `{}`."""
        try:
            for predictions, labels in self._batches(eval_pred[0], eval_pred[1]):
                self._count(predictions, labels)
        except BaseException:
            self.reset()  # The error ends this evaluation, whose rows must not join the next.
            raise
        if not compute_result:
            return {}
        self.accumulator = self._running.copy()
        self.reset()
        keys = {f"f1/{label}": f"f1/{name}" for label, name in (self._names or {}).items()}
        return {keys.get(key, key): score for key, score in self.accumulator.compute(**self._options).items()}

    def report(self) -> Report:
        """The report of the last finished evaluation, with the classes' names."""
        report: Report = self.accumulator.report(pos_label=self._options["pos_label"], names=self._names)
        return report

    def reset(self) -> None:
        """Forget the batches of an evaluation that was interrupted."""
        self._running.reset()

    def _batches(self, predictions: Any, labels: Any) -> Iterator[tuple[Any, Any]]:
        """Trainer gives one batch, a list of batches (`eval_do_concat_batches=False`), or lists of single rows."""
        if not isinstance(labels, list):
            yield predictions, labels
        elif labels and (is_tensor(labels[0]) or getattr(labels[0], "ndim", None) == 0):
            yield from _rows(predictions, labels)
        else:
            for part, true in _pairs(predictions, labels):
                if isinstance(true, list):
                    yield from _rows(part, true)
                else:
                    yield self._unjoined(part, true), true

    def _unjoined(self, predictions: Any, labels: Any) -> Any:
        """The logits of rows that Trainer has joined end to end, as a matrix again. Anything else is unchanged."""
        if getattr(labels, "ndim", None) != 1 or not hasattr(predictions, "ndim"):
            return predictions
        if not isinstance(self._running, ConfusionAccumulator | ThresholdAccumulator):
            raise ValueError(_JOINED_ROWS)  # Where each sentence or row of labels ended is lost.
        if predictions.ndim == 1 and len(predictions) > len(labels) > 0 and len(predictions) % len(labels) == 0:
            self._warn("joined", _JOINED_ROWS)
            return predictions.reshape(len(labels), -1)
        return predictions

    def _count(self, predictions: Any, labels: Any) -> None:
        # Hidden states and attentions follow the logits.
        predictions = predictions[0] if isinstance(predictions, tuple | list) and predictions else predictions
        if isinstance(labels, tuple):
            raise ValueError(f"label_ids holds {len(labels)} sets of labels. Set label_names to the one to score.")
        shape, acc, mask = shape_of("label_ids", labels), self._running, None
        if shape_of("predictions", predictions) == shape and shape[1:] > (1,) and isinstance(acc, ConfusionAccumulator):
            self._check_one_label_a_row(predictions, labels)
        # Compared with an unsigned tensor, -100 would wrap round to a real class.
        if self._ignore != _PADDING and not any(word in str(labels.dtype) for word in ("uint", "bool")):
            if isinstance(acc, MultilabelAccumulator):  # Its mask drops whole rows, and its ignore_index cells.
                labels = labels + (labels == _PADDING) * (self._ignore - _PADDING)
            elif isinstance(acc, SetAccumulator) and not is_floating(predictions):
                sides = labels, predictions
                labels, predictions = ([row[row != _PADDING].tolist() for row in side] for side in sides)
            elif isinstance(acc, ThresholdAccumulator) and acc.settings["num_labels"] and labels.ndim > 1:
                mask = (labels != _PADDING).any(-1)  # It can drop only whole rows, so a single cell of -100 raises.
            else:
                mask = labels != _PADDING
        count(acc, labels, predictions, self._rule, mask=mask)

    def _check_one_label_a_row(self, predictions: Any, labels: Any) -> None:
        """Transformers takes rows of floats for multilabel tasks, and integers for classes."""
        message = (
            f"predictions and label_ids both have shape {tuple(labels.shape)}, as with several labels a row: count "
            "those with prototype=MultilabelAccumulator(). For one a token, give predictions a last axis of one."
        )
        if is_floating(predictions):
            raise ValueError(message)
        if labels.ndim > 2:  # The masks of images are often floats.
            return
        if is_floating(labels) and ((labels == 0) | (labels == 1) | (labels == _PADDING)).all():
            if not (labels == _PADDING).any():
                raise ValueError(message)
            self._warn("multilabel", message)  # These may be padded tokens, or labels that are not known.
        elif "bool" in str(predictions.dtype) and ((labels == 0) | (labels == 1)).all():
            self._warn("multilabel", message)  # As from logits > 0. Tokens would have some padding.

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            warn(message)
            self._warned |= {topic}


def _rows(predictions: Any, labels: list[Any]) -> Iterator[tuple[Any, Any]]:
    """With `eval_use_gather_object=True`, a batch is a list of its rows, which may be on different devices."""
    return ((row[None], true[None]) for row, true in _pairs(predictions, labels))


def _pairs(predictions: Any, labels: list[Any]) -> Iterator[tuple[Any, Any]]:
    if not isinstance(predictions, list | tuple) or not all(map(_is_output, labels)):
        raise TypeError("label_ids is a list, but not of Trainer's batches. Pass a tensor or an array.")
    if len(predictions) != len(labels):
        raise ValueError(
            f"predictions has {len(predictions)} items and label_ids {len(labels)}. With eval_use_gather_object=True, "
            "the model must return its logits alone: pick them in preprocess_logits_for_metrics."
        )
    return zip(predictions, labels, strict=True)


def _is_output(value: Any) -> bool:
    return isinstance(value, np.ndarray | list | tuple) or is_tensor(value)


def _checked_names(names: Mapping[Any, str]) -> dict[int, str]:
    """In a model's config.json, the ids are text."""
    if not isinstance(names, Mapping) or not all(str(label).removeprefix("-").isdecimal() for label in names):
        raise TypeError(f"names is {quote(names)}. Pass a mapping from ids to names, such as model.config.id2label.")
    checked = {int(label): str(name) for label, name in names.items()}
    # Two classes of one name, like ImageNet's two cranes, must not share a key.
    uses = Counter(checked.values())
    return {label: name if uses[name] == 1 else f"{name} ({label})" for label, name in checked.items()}


def _completed(acc: Any, names: Mapping[int, str] | None) -> Any:
    """The accumulator with the settings that it lacks and that are known here: the tags, and Trainer's padding."""
    settings = acc.settings
    if names and "tags" in settings and settings["tags"] is None:
        if sorted(names) != list(range(len(names))):
            raise ValueError(f"names has the ids {quote(sorted(names))}, but those of tags run from 0 with no gap.")
        return type(acc)(**settings | {"tags": [names[label] for label in range(len(names))]})
    if isinstance(acc, MultilabelAccumulator) and settings["ignore_index"] is None:
        return type(acc)(**settings | {"ignore_index": _PADDING})
    return acc
