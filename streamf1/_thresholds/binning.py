"""A batch for a ThresholdAccumulator: its scores are checked, and counted by bin."""

import math
from typing import NoReturn

import numpy as np

from streamf1._inputs import device
from streamf1._inputs.arrays import any_along, for_kernels, place, read_numbers, same_shape
from streamf1._inputs.batch import Batch, Extras, with_names
from streamf1._inputs.floats import read_scores, rounded_values
from streamf1._inputs.frames import check_column_order, column_names
from streamf1._inputs.indicators import matrix_shape
from streamf1._inputs.labels import read_labels
from streamf1._inputs.one_hot import find_indicators
from streamf1._state.column import Column
from streamf1._state.tables import Cells, Table
from streamf1._state.tally import Sum
from streamf1._thresholds.grid import Ruler
from streamf1._types import Array, ArrayLike

CHUNK_CELLS = 2**19


class BinnedBatch:
    """True labels and scores as matrices (row, label); a binary problem has one label."""

    def __init__(
        self,
        ruler: Ruler,
        labels: int | None,
        extras: Extras,
        y_true: ArrayLike,
        y_score: ArrayLike,
        counts: ArrayLike = None,
    ) -> None:
        check_column_order("y_score", y_score, column_names(y_true))
        if labels and labels > 1 and extras.warnings:
            extras.warnings.check_columns(None, y_true=y_true, y_score=y_score)
        bins = None
        self._precision: str | None
        if device.on_device(y_score):
            bins = device.bins(y_score, rounded_values(ruler.edges, device.precision(y_score)), *ruler.bounds)
        extras, (bins, y_true) = extras.to_host(bins, y_true)
        true, true_hidden = read_numbers("y_true", y_true, "Pass y_true == positive_label.")
        scores, self._precision, score_hidden = read_scores(y_score) if bins is None else (bins.numpy(), None, None)
        if not same_shape(true.shape, scores.shape) or (labels and labels > 1 and true.shape != scores.shape):
            raise ValueError(
                f"y_score has shape {scores.shape}, but y_true has shape {true.shape}. Pass one score for each "
                "true label: of two columns of probabilities, the positive class's."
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
        repeats = None if counts is None else read_labels("counts", counts)
        self.batch = Batch(shape, extras, hidden=hidden, counts=repeats)
        self._ruler, self._shape = ruler, true.shape
        self._true, self._scores = (array.reshape(self.batch.size, labels or 1) for array in (true, scores))

    @property
    def binned(self) -> bool:
        """Whether a device has binned the scores already."""
        return self._precision is None

    def table(self) -> Table:
        """The table (*keys, label, bin, truth)."""
        batch = self.batch
        if batch.size and batch.counts is None and not self.binned:
            codes, names = [key.codes for key in batch.keys], [key.names for key in batch.keys]
            binner = self._ruler.binner(self._precision)
            table = binner.table(self._scores, self._true, batch.keep, batch.weights, codes, batch.key_spans)
            if table is not None:  # Otherwise the general way finds the wrong cell, and names it.
                return with_names(table, names)
        total, step = Sum(), max(1, CHUNK_CELLS // self._true.shape[1])
        for start in range(0, batch.size, step):
            total.add(self._cells(np.flatnonzero(batch.kept(slice(start, start + step))) + start))
        return total.table()

    def _cells(self, kept: Array) -> Cells:
        """These rows as cells (*keys, label, bin, truth), one for each score."""
        batch, (scores, true) = self.batch, self._values(kept)
        low, high = (0, math.inf) if self.binned else self._ruler.bounds
        if not ((scores >= low) & (scores <= high) & ((true == 0) | (true == 1))).all():
            self._refuse(kept)
        bins = scores.ravel()
        if self._precision is not None:
            bins = np.searchsorted(rounded_values(self._ruler.edges, self._precision), bins, "right")
        owners = np.repeat(kept, true.shape[1])
        columns = np.tile(np.arange(true.shape[1]), len(kept)), bins, (true == 1).ravel()
        counts = None if batch.counts is None or batch.weights is not None else batch.counts[owners]
        return batch.cells(owners, map(Column, columns), counts)

    def _values(self, rows: Array) -> tuple[Array, Array]:
        return for_kernels(self._scores[rows]), for_kernels(self._true[rows])

    def _refuse(self, kept: Array) -> NoReturn:
        """Name the first wrong cell in rows that have been found to hold one."""
        (scores, true), (low, high) = self._values(kept), (0, math.inf) if self.binned else self._ruler.bounds
        name, values, wrong = "y_score", scores, ~((scores >= low) & (scores <= high))
        why = "a score must be a number. Correct it, or drop the row with mask=."
        if self._ruler.scale == "probability":
            why = 'a probability must be from 0 to 1. For logits, use scale="logit".'
        if not wrong.any():
            name, values, wrong = "y_true", true, (true != 0) & (true != 1)
            why = "a true label must be 0 or 1. For other labels, pass y_true == positive_label."
        row, label = np.unravel_index(wrong.argmax(), wrong.shape)
        value = "NaN or out of range" if self.binned and values is scores else str(values[row, label])
        where = place(name, self._shape, kept[row] * wrong.shape[1] + label)
        raise ValueError(f"{where} is {value.replace('nan', 'NaN')}, but {why}")
