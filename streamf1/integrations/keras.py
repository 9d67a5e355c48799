"""Keras 3: F1 as a metric for `compile`, on the TensorFlow, JAX and torch back ends."""

import math
from typing import Any, Literal

import numpy as np

from streamf1 import ConfusionAccumulator, MultilabelAccumulator
from streamf1._extras import require
from streamf1._inputs.floats import read_thresholds
from streamf1._inputs.settings import whole_number
from streamf1._multilabel.totals import unknown_rows
from streamf1._state.tables import Grid
from streamf1._state.tally import Tally
from streamf1._text import quote

try:
    require("keras", "keras")
except ModuleNotFoundError as error:
    if (back_end := (error.name or "").partition(".")[0]) not in ("tensorflow", "jax", "torch"):
        raise
    raise ModuleNotFoundError(
        f"Keras is set to run on {back_end}, which is not installed. Install it, or set KERAS_BACKEND to one of "
        "tensorflow, jax and torch that you have.",
        name=error.name,
    ) from error.__cause__

import keras
from keras import ops
from keras.src.backend.common.masking import get_keras_mask  # No public function reads the mask of an output.

from streamf1.integrations import _keras_table

# The table is flat: four cells for rows that are not counted, each outcome of each class, and then the matrix.
_SKIPPED, _BAD_LABEL, _BAD_SCORE, _BAD_WEIGHT, _FIRST = range(5)
_TN, _FP, _FN, _TP, _DROPPED = _OUTCOMES = range(5)  # The first four are 2 * true + predicted.
_FAULTS = {
    _BAD_LABEL: "y_true held a bad label. Pass classes from 0 to {last} or one-hot rows, or 0 or 1 for each of "
    "several labels. If it marks padding, set ignore_index.",
    _BAD_SCORE: "y_pred held NaN. The model may have diverged.",
    _BAD_WEIGHT: "sample_weight held a bad weight. Pass numbers from 0 to 1e25.",
}
_MAX_MATRIX = 256  # Each step rewrites the whole table, so the matrix of more classes would slow it.
_TINY = 1e-37  # Added to a divisor, it turns 0 / 0 into 0 and changes nothing else.


@keras.saving.register_keras_serializable("streamf1")
class F1(keras.metrics.Metric):
    """F1 over all batches, from exact counts. It is NaN before any row, and after a bad label, score or weight.

    Parameters
    ----------
    num_classes : int
        The number of classes, or of labels. True classes are integers or one-hot rows.
    average : {"binary", "micro", "macro", "weighted", None}
    threshold : float, optional
        A score that reaches it is positive. The last axis then holds one score, or one for each label.
        Without it, the best class along the last axis is predicted.
    ignore_index : int, optional
        Rows with this true class are dropped; of several labels a row, only that cell is.
    name : str, optional
        By default "f1_macro" and so on.
    """

    def __init__(
        self, num_classes: int, *, average: Literal["binary", "micro", "macro", "weighted"] | None,
        threshold: float | None = None, ignore_index: int | None = None, name: str | None = None,
    ) -> None:  # fmt: skip
        if average not in ("binary", "micro", "macro", "weighted", None):
            raise ValueError(f"average={quote(average)} is not 'binary', 'micro', 'macro', 'weighted' or None.")
        super().__init__(name=name or ("f1" if average is None else f"f1_{average}"), dtype="float32")
        classes = whole_number("num_classes", num_classes, 2 if threshold is None else 1, 2**24)
        ignore = None if ignore_index is None else whole_number("ignore_index", ignore_index, -(2**24), 2**24)
        if average == "binary" and (classes > 2 or ignore == 1):
            raise ValueError('average="binary" scores class 1 of two, which cannot be ignored. Use "macro" or None.')
        self.num_classes, self.average, self.ignore_index = classes, average, ignore
        self.threshold = None if threshold is None else read_thresholds(threshold).item()
        self._direction = "up"  # EarlyStopping and ModelCheckpoint read this.
        self._ignores_a_class = ignore is not None and 0 <= ignore < (classes if threshold is None else 2)
        self._has_matrix = classes <= _MAX_MATRIX if threshold is None else classes == 2
        self._matrix_start = _FIRST + len(_OUTCOMES) * classes
        self._table = _keras_table.new(self._matrix_start + classes**2 * self._has_matrix)

    def get_config(self) -> dict[str, Any]:
        """The arguments, for `model.save`."""
        return {key: getattr(self, key) for key in ("num_classes", "average", "threshold", "ignore_index", "name")}

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Count a batch. Weights have the leading axes of `y_pred`. Rows that Keras has masked are dropped."""
        mask, scores, classes = get_keras_mask(y_pred), ops.convert_to_tensor(y_pred), self.num_classes
        scores = scores if keras.backend.is_float_dtype(scores.dtype) else ops.cast(scores, "float32")
        scores = scores[:, None] if len(scores.shape) == 1 else scores
        true, width = _by_row("y_true", y_true, scores, classes), scores.shape[-1]
        if self.threshold is not None and width == classes == true.shape[-1]:
            cells, labels = self._cells_of_labels(true, scores), true
        elif width == classes if self.threshold is None else (width, classes) == (1, 2):
            cells, labels = self._cells_of_classes(true, scores)
        else:
            raise ValueError(
                f"y_pred has shape {tuple(scores.shape)} and y_true {tuple(true.shape)}, but num_classes is "
                f"{classes}. Without threshold, the last axis needs a score for each class. With it, one score for "
                "num_classes=2, or a score and a true 0 or 1 for each label."
            )
        weights = None if sample_weight is None else _by_row("sample_weight", sample_weight, scores)
        if weights is not None:
            is_valid, is_kept = (weights > 0) & (weights <= 1e25), weights != 0
            cells = ops.where(is_valid, cells, ops.cast(is_kept, "int32") * _BAD_WEIGHT)  # Or _SKIPPED, which is 0.
            weights = ops.where(is_valid, weights, ops.cast(is_kept, "float32"))
        if self.ignore_index is not None:
            cells = ops.where(ops.all(labels == self.ignore_index, -1, keepdims=True), _SKIPPED, cells)
        if mask is not None:
            cells = ops.where(_by_row("The mask", mask, scores) == 0, _SKIPPED, cells)
        _keras_table.add(self._table, cells, weights)

    def _cells_of_classes(self, true: Any, scores: Any) -> tuple[Any, Any]:
        """The cells that each row of one class adds to, and its true label."""
        classes = self.num_classes
        if true.shape[-1] > 1:
            is_class = (ops.sum(abs(true), -1, keepdims=True) == 1) & (ops.max(true, -1, keepdims=True) == 1)
            true = ops.round(ops.sum(true * ops.arange(classes, dtype="float32"), -1, keepdims=True))
            true = true if self.ignore_index is None else ops.where(is_class, true, math.nan)
        else:
            is_class = (ops.floor(true) == true) & (true >= 0) & (true < classes)
        if self.threshold is not None:
            pred = scores >= self.threshold
        elif keras.backend.backend() == "torch":
            pred = ops.argmax(scores, -1)[..., None]
        else:  # On a CPU, XLA's argmax takes many times as long as two passes. `initial` is for an empty batch.
            is_beaten = scores < ops.max(scores, -1, True, initial=-math.inf)
            pred = ops.min(ops.where(is_beaten, classes, ops.arange(classes, dtype="int32")), -1, True, initial=classes)
        index, pred = ops.cast(true, "int32"), ops.cast(pred, "int32")
        # A miss is a FN of the true class and a FP of the predicted. A hit is a TP, and a TN that is never read.
        hit = ops.cast(index == pred, "int32") * classes
        cells = [index + hit + (_FIRST + _FN * classes), pred - hit + (_FIRST + _FP * classes)]
        if self._has_matrix:
            cells.append(index * classes + pred + self._matrix_start)
        size = ops.sum(abs(scores), -1, keepdims=True)  # It is NaN if any score is.
        return ops.where(is_class, ops.where(size == size, ops.concatenate(cells, -1), _BAD_SCORE), _BAD_LABEL), true

    def _cells_of_labels(self, true: Any, scores: Any) -> Any:
        """The cell that each label of each row adds to."""
        labels = self.num_classes
        if self._ignores_a_class:
            raise ValueError(f"ignore_index is {self.ignore_index}, which means absent or present. Use -1 or -100.")
        first = ops.arange(_FIRST, _FIRST + labels, dtype="int32")
        outcomes = 2 * ops.cast(true, "int32") + ops.cast(scores >= self.threshold, "int32")
        cells = ops.where(scores == scores, first + outcomes * labels, _BAD_SCORE)
        cells = ops.where((true == 0) | (true == 1), cells, _BAD_LABEL)
        if self.ignore_index is None:
            return cells
        return ops.where(true == self.ignore_index, first + _DROPPED * labels, cells)

    def result(self) -> Any:
        """The F1 of all rows so far, in float32."""
        totals = _keras_table.first_weights(self._table, self._matrix_start)
        outcomes = ops.reshape(totals[_FIRST:], (len(_OUTCOMES), self.num_classes))
        is_defined = (ops.sum(totals[_BAD_LABEL:_FIRST]) == 0) & (ops.sum(outcomes) > 0)
        if self._ignores_a_class:
            is_scored = ops.arange(self.num_classes) != self.ignore_index
            outcomes = outcomes * ops.cast(is_scored, "float32")
            is_defined = is_defined & is_scored if self.average is None else is_defined
        if self.average in ("binary", "micro"):
            outcomes = outcomes[:, -1] if self.average == "binary" else ops.sum(outcomes, 1)
        hits = outcomes[_TP]
        support = hits + outcomes[_FN]
        score = (hits + hits) / (hits + support + outcomes[_FP] + _TINY)
        if self.average in ("macro", "weighted"):
            weights = ops.sign(ops.sum(outcomes, 0)) if self.average == "macro" else support
            score = ops.sum(score * weights) / (ops.sum(weights) + _TINY)
        return ops.where(is_defined, score, math.nan)

    @property
    def accumulator(self) -> ConfusionAccumulator | MultilabelAccumulator:
        """A new accumulator of the counts so far. It raises if there was a bad label, score or weight."""
        (rows, weights), classes, start = _keras_table.to_numpy(self._table), self.num_classes, self._matrix_start
        for cell, fault in _FAULTS.items():
            if rows[cell]:
                raise ValueError(f"{self.name} has no score: {fault.format(last=classes - 1)}")
        counts = rows.astype(np.int64) if np.array_equal(rows[_FIRST:], weights[_FIRST:]) else weights
        row_outcomes, outcomes = (table[_FIRST:start].reshape(-1, classes) for table in (rows, counts))
        by_class = outcomes[[_TP, _FP, _FN, _DROPPED]].T.copy()
        is_one_of_two = self._has_matrix and (rows[start:].any() or not row_outcomes.any())
        if self.threshold is not None and not is_one_of_two:
            tally = Tally((Grid((0, 0), by_class), unknown_rows(outcomes.sum(0).max())), int(row_outcomes[:, 0].sum()))
            return MultilabelAccumulator(classes, ignore_index=self.ignore_index)._with_counts(tally)
        table = counts[start:].reshape(classes, classes) if self._has_matrix else by_class[:, :-1].copy()
        tally = Tally((Grid((0, 0), table),), int(row_outcomes[[_TP, _FN]].sum()))
        empty = ConfusionAccumulator(classes, ignore_index=self.ignore_index, matrix=self._has_matrix)
        return empty._with_counts(tally)


def _by_row(name: str, values: Any, scores: Any, width: int = 1) -> Any:
    """These values as float32, with as many axes as the scores. The last has one item, or `width`."""
    values = ops.convert_to_tensor(values, "float32")
    given, wanted = tuple(values.shape), tuple(scores.shape)
    for _ in wanted[len(given) :]:
        values = values[..., None]
    # A size that is known only when the step runs is no int.
    sizes = zip(given[: len(wanted) - 1], wanted, strict=False)
    differs = any(isinstance(ours, int) and isinstance(theirs, int) and ours != theirs for ours, theirs in sizes)
    lacks_axes = width > 1 and len(given) < len(wanted) - 1
    if differs or lacks_axes or len(given) > len(wanted) or values.shape[-1] not in (1, width):
        raise ValueError(
            f"{name} has shape {given}. Pass one for each row of y_pred's {wanted}: all but its last axis."
        )
    return values
