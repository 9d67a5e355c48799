"""A batch for a ThresholdAccumulator: its scores are checked, and counted by bin."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

from streamf1._inputs import device
from streamf1._inputs.arrays import Shape, any_along, for_kernels, place, read_numbers, same_shape
from streamf1._inputs.batch import Batch, Extras, with_names
from streamf1._inputs.floats import read_scores, rounded_values
from streamf1._inputs.frames import check_column_order, column_names
from streamf1._inputs.labels import read_labels
from streamf1._inputs.one_hot import find_indicators
from streamf1._multilabel.matrices import matrix_shape
from streamf1._state.column import Column
from streamf1._state.tables import Cells, Table
from streamf1._state.tally import Sum
from streamf1._state.vocabulary import Vocabulary
from streamf1._thresholds.grid import ThresholdGrid
from streamf1._types import Array, ArrayLike

CHUNK_CELLS = 2**19


class ScoredBatch(NamedTuple):
    """True labels and scores as matrices (row, label), not yet checked. A binary problem has one label."""

    batch: Batch
    grid: ThresholdGrid
    true: Array
    scores: Array
    precision: str | None  # None if a device has turned the scores into bins already.
    shape: Shape  # As the scores were given, for messages.

    def table(self) -> Table:
        """The table (*keys, label, bin, truth)."""
        batch = self.batch
        if batch.size and batch.counts is None and self.precision:
            codes, names = [key.codes for key in batch.keys], [key.names for key in batch.keys]
            binner = self.grid.binner(self.precision)
            table = binner.table(self.scores, self.true, batch.keep, batch.weights, codes, batch.key_spans)
            if table is not None:  # Otherwise the general way finds the wrong cell, and names it.
                return with_names(table, names)
        total, step = Sum(), max(1, CHUNK_CELLS // self.true.shape[1])
        for start in range(0, batch.size, step):
            total.add(self._cells(np.flatnonzero(batch.kept(slice(start, start + step))) + start))
        return total.table()

    def _cells(self, kept: Array) -> Cells:
        """These rows as cells (*keys, label, bin, truth), one for each score."""
        batch, scores, true = self.batch, for_kernels(self.scores[kept]), for_kernels(self.true[kept])
        low, high = self.grid.bounds if self.precision else (0, math.inf)
        if (wrong := ~((scores >= low) & (scores <= high))).any():
            why = "a score must be a number. Correct it, or drop the row with mask=."
            if self.grid.scale == "probability":
                why = 'a probability must be from 0 to 1. For logits, use scale="logit".'
            self._refuse(
                "y_score", kept, wrong, str(scores[wrong][0]) if self.precision else "NaN or out of range", why
            )
        if (wrong := (true != 0) & (true != 1)).any():
            why = "a true label must be 0 or 1. For other labels, pass y_true == positive_label."
            self._refuse("y_true", kept, wrong, str(true[wrong][0]), why)
        bins = scores.ravel()
        if self.precision:
            bins = np.searchsorted(rounded_values(self.grid.edges, self.precision), bins, "right")
        owners = np.repeat(kept, true.shape[1])
        columns = np.tile(np.arange(true.shape[1]), len(kept)), bins, (true == 1).ravel()
        counts = None if batch.counts is None or batch.weights is not None else batch.counts[owners]
        return batch.cells(owners, map(Column, columns), counts)

    def _refuse(self, name: str, kept: Array, wrong: Array, value: str, why: str) -> NoReturn:
        """Name the first wrong cell among the kept rows."""
        row, label = np.unravel_index(wrong.argmax(), wrong.shape)
        where = place(name, self.shape, kept[row] * wrong.shape[1] + label)
        raise ValueError(f"{where} is {value.replace('nan', 'NaN')}, but {why}")


def read_indicators(
    grid: ThresholdGrid, labels: int | None, extras: Extras, y_true: ArrayLike, y_score: ArrayLike, counts: ArrayLike
) -> ScoredBatch:
    """A batch that has a true label of 0 or 1 for each score."""
    check_column_order("y_score", y_score, column_names(y_true))
    if labels and labels > 1 and extras.warnings:
        extras.warnings.check_columns(None, y_true=y_true, y_score=y_score)
    bins = None
    if device.on_device(y_score):
        bins = device.bins(y_score, rounded_values(grid.edges, device.precision(y_score)), *grid.bounds)
    extras, (bins, y_true) = extras.to_host(bins, y_true)
    true, true_hidden = read_numbers("y_true", y_true, "Pass y_true == positive_label.")
    scores, precision, score_hidden = read_scores(y_score) if bins is None else (bins.numpy(), None, None)
    if not same_shape(true.shape, scores.shape) or (labels and labels > 1 and true.shape != scores.shape):
        advice = "For a class a row, use update_classes." if labels else "Of two columns, pass the positive class's."
        raise ValueError(
            f"y_score has shape {scores.shape}, but y_true has shape {true.shape}. Pass one score for each "
            f"true label. {advice}"
        )
    shape, hidden = true.shape, [true_hidden, score_hidden]
    if labels:
        shape, hidden = matrix_shape("y_true", shape, labels)[:1], [any_along(cells, -1) for cells in hidden]
    elif extras.warnings and true.dtype.kind != "V" and (axis := find_indicators([true], 2)):
        extras.warnings.warn(
            "indicators",
            f"y_true has shape {shape} and looks like one-hot rows, but each 0 and 1 is counted as a sample "
            f"of one binary problem. Construct with num_labels={shape[axis]}, or pass only the positive "
            "class's column of both sides. If each item is a sample, flatten the arrays.",
        )
    batch = Batch(shape, extras, hidden=hidden, counts=None if counts is None else read_labels("counts", counts))
    matrix = batch.size, labels or 1
    return ScoredBatch(batch, grid, true.reshape(matrix), scores.reshape(matrix), precision, true.shape)


def read_classes(
    grid: ThresholdGrid, classes: int, extras: Extras, y_true: ArrayLike, y_score: ArrayLike, softmax: bool
) -> ScoredBatch:
    """A batch that has a class a row, as one that scores each class against the rest."""
    known = Vocabulary(range(classes))
    check_column_order("y_score", y_score, known)
    if extras.warnings:
        extras.warnings.check_columns(None, y_score=y_score)
    extras, (y_true, y_score) = extras.to_host(y_true, y_score)
    labels, (scores, precision, hidden) = read_labels("y_true", y_true), read_scores(y_score)
    shape = (0, classes) if scores.shape == (0,) else scores.shape
    if shape[1:] != (classes,) or not same_shape(labels.shape, shape[:1]):
        raise ValueError(
            f"y_true has shape {labels.shape} and y_score {shape}, but they must be (rows,) and (rows, {classes}). "
            "Flatten tokens or pixels into rows. For one-hot rows, use update."
        )
    batch = Batch(shape[:1], extras, {"y_true": labels}, hidden=[any_along(hidden, -1)])
    positions = known.find(batch.columns["y_true"])
    if (positions < 0).any():
        why = f", but num_labels={classes} allows {known}. Pass each class's column number, or drop the row with mask=."
        batch.refuse("y_true", positions < 0, batch.columns["y_true"].values(), why)
    scores = scores.reshape(shape)
    if softmax:
        scores, precision = _softmax(for_kernels(scores).astype(np.float64), grid.scale), "float64"
    return ScoredBatch(batch, grid, positions[:, None] == np.arange(classes), scores, precision, shape)


def _softmax(logits: Array, scale: str) -> Array:
    """Each class's probability, or on the logit scale its log-odds. A NaN stays where it is."""
    with np.errstate(all="ignore"):
        best = np.fmax.reduce(logits, 1, keepdims=True)
        shifted = np.where(logits == best, 0, logits - best)  # Infinity less infinity would be NaN.
        odds = np.exp(shifted)
        total = np.nansum(odds, 1, keepdims=True)
        if scale == "probability":
            return np.asarray(odds / total)
        # For the best class, `total - odds` would round the others' small share to zero.
        is_best = shifted == 0
        rest_of_best = np.nansum(odds * ~is_best, 1, keepdims=True) + (is_best.sum(1, keepdims=True) - 1)
        return np.asarray(shifted - np.log(np.where(is_best, rest_of_best, total - odds)))
