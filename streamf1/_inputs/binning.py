"""A batch for a ThresholdAccumulator: its scores become bins, a checked chunk at a time."""

from collections.abc import Iterator

import numpy as np

from streamf1._inputs import device
from streamf1._inputs.arrays import any_along, place, read_numbers, same_shape, widen
from streamf1._inputs.batch import Batch
from streamf1._inputs.floats import read_scores, rounded_values
from streamf1._inputs.indicators import matrix_shape
from streamf1._inputs.ruler import Ruler
from streamf1._types import Array, ArrayLike

CHUNK_CELLS = 2**18


class BinnedBatch:
    """True labels and scores as matrices (row, label); a binary problem has one label."""

    def __init__(
        self,
        ruler: Ruler,
        labels: int | None,
        y_true: ArrayLike,
        y_score: ArrayLike,
        groups: ArrayLike,
        sample_weight: ArrayLike,
        mask: ArrayLike,
    ) -> None:
        bins = None
        if device.on_device(y_score):
            bins = device.bins(y_score, rounded_values(ruler.edges, device.precision(y_score)), *ruler.bounds)
        bins, y_true, groups, sample_weight, mask = device.to_host(bins, y_true, groups, sample_weight, mask)
        true, true_hidden = read_numbers("y_true", y_true)
        scores, self._precision, score_hidden = read_scores(y_score) if bins is None else (bins.numpy(), None, None)
        if not same_shape(true.shape, scores.shape) or (labels and labels > 1 and true.shape != scores.shape):
            raise ValueError(
                f"y_score has shape {scores.shape}, but y_true has shape {true.shape}. Pass one score for each "
                "true label: of two columns of probabilities, the positive class's."
            )
        shape, hidden = true.shape, [true_hidden, score_hidden]
        if labels:
            shape, hidden = matrix_shape("y_true", shape, labels)[:1], [any_along(cells, -1) for cells in hidden]
        self.batch = Batch.of_rows(shape, groups, sample_weight, mask, hidden)
        self.nbytes, self._ruler, self._shape = scores.nbytes, ruler, true.shape
        self._true, self._scores = (array.reshape(self.batch.size, labels or 1) for array in (true, scores))

    def chunks(self, start: int, stop: int) -> Iterator[tuple[slice, Array, Array]]:
        """Some rows, the bins of their scores, and whether each label is truly present."""
        step = max(1, CHUNK_CELLS // self._true.shape[1])
        for first in range(start, stop, step):
            rows = slice(first, min(first + step, stop))
            yield rows, self._bins(rows), self._present(rows)

    def _bins(self, rows: slice) -> Array:
        scores = np.ascontiguousarray(widen(self._scores[rows]))
        bins = scores if self._precision is None else self._ruler.binner(self._precision)(scores)
        if bins.min() < 0:
            why = "a score must be a number. Correct it, or drop the row with mask=."
            if self._ruler.scale == "probability":
                why = 'a probability must be from 0 to 1. For logits, use scale="logit".'
            self._refuse("y_score", rows, bins < 0, None if self._precision is None else scores, why)
        return bins

    def _present(self, rows: slice) -> Array:
        true = widen(self._true[rows])
        present = true if true.dtype == bool else true == 1
        if true.dtype != bool and np.count_nonzero(true != 0) != np.count_nonzero(present):
            why = "a true label must be 0 or 1. For other labels, pass y_true == positive_label."
            self._refuse("y_true", rows, (true != 0) & ~present, true, why)
        return np.ascontiguousarray(present)

    def _refuse(self, name: str, rows: slice, wrong: Array, values: Array | None, why: str) -> None:
        if len(found := np.flatnonzero(wrong & self.batch.kept(rows)[:, None])):
            value = "NaN or out of range" if values is None else str(values.flat[found[0]]).replace("nan", "NaN")
            raise ValueError(
                f"{place(name, self._shape, rows.start * wrong.shape[1] + found[0])} is {value}, but {why}"
            )
