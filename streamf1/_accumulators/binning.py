"""From a batch of scores to the table (label, bin, truth) of a ThresholdAccumulator."""

import math
from functools import cache
from typing import Any

import numpy as np

from streamf1 import _kernels
from streamf1._inputs import device
from streamf1._inputs.arrays import place, read_numbers, same_shape, widen
from streamf1._inputs.batch import Batch
from streamf1._inputs.floats import read_scores, rounded_values
from streamf1._inputs.indicators import matrix_shape
from streamf1._limits import MAX_THRESHOLDS
from streamf1._scores.thresholds import default_grid
from streamf1._state.column import Column
from streamf1._state.tables import Grid, Table, add_up
from streamf1._state.tally import Sum
from streamf1._text import quote
from streamf1._types import Array, ArrayLike

CHUNK_CELLS = 2**18


class Ruler:
    """The thresholds. Bin `b` holds the scores that reach exactly `b` of them."""

    def __init__(self, scale: str, edges: Array, custom: bool) -> None:
        self.scale, self.edges, self.custom, self.bins = scale, edges, custom, len(edges) + 1
        self.bounds = (0.0, 1.0) if scale == "probability" else (-math.inf, math.inf)
        self.binner = cache(lambda precision: _kernels.bins.Binner(rounded_values(edges, precision), scale != "logit"))

    @staticmethod
    def of(scale: Any, thresholds: ArrayLike) -> "Ruler":
        if scale not in ("probability", "logit"):
            raise ValueError(f'scale is {quote(scale)}, but it must be "probability" or "logit".')
        if thresholds is None:
            return _default_ruler(scale)
        edges = widen(read_numbers("thresholds", thresholds).array).astype(np.float64)
        if edges.ndim != 1 or not 0 < len(edges) <= MAX_THRESHOLDS:
            raise ValueError(f"thresholds has shape {edges.shape}. Pass a list of 1 to {MAX_THRESHOLDS:,} numbers.")
        valid = (edges >= 0) & (edges <= 1) if scale == "probability" else np.isfinite(edges)
        if not valid.all():
            wanted = "from 0 to 1" if scale == "probability" else "finite"
            raise ValueError(f"thresholds holds {edges[~valid][0]}, but on the {scale} scale each must be {wanted}.")
        return Ruler(scale, np.unique(edges + 0.0), custom=True)

    def index(self, thresholds: Array) -> Array:
        """Where these thresholds are on the grid. A rounding error away is near enough, as in `0.1 * 3`."""
        above = np.searchsorted(self.edges, thresholds).clip(max=len(self.edges) - 1)
        below = (above - 1).clip(0)
        nearest = np.where(thresholds - self.edges[below] < self.edges[above] - thresholds, below, above)
        if len(off := np.flatnonzero(~np.isclose(self.edges[nearest], thresholds, 1e-15, 0))):
            raise ValueError(
                f"threshold {thresholds[off[0]]} is not on the grid; the nearest is {self.edges[nearest[off[0]]]}. "
                "Use that, or pass your own thresholds to the constructor."
            )
        return nearest


@cache
def _default_ruler(scale: str) -> Ruler:
    return Ruler(scale, default_grid(scale), custom=False)


def histogram(
    ruler: Ruler,
    labels: int | None,
    y_true: ArrayLike,
    y_score: ArrayLike,
    groups: ArrayLike,
    sample_weight: ArrayLike,
    mask: ArrayLike,
) -> tuple[Batch, Table]:
    binned = None
    if device.on_device(y_score):
        binned = device.bins(y_score, rounded_values(ruler.edges, device.precision(y_score)), *ruler.bounds)
    binned, y_true, groups, sample_weight, mask = device.to_host(binned, y_true, groups, sample_weight, mask)
    true, true_hidden = read_numbers("y_true", y_true.toarray() if hasattr(y_true, "toarray") else y_true)
    scores, precision, hidden = read_scores(y_score) if binned is None else (binned.numpy(), "", None)
    shape, masked = true.shape, [true_hidden, hidden]
    if not same_shape(shape, scores.shape) or (labels and shape != scores.shape):
        raise ValueError(
            f"y_score has shape {scores.shape}, but y_true has shape {shape}. Pass one score for each true "
            "label: with two columns of probabilities, the positive class's."
        )
    if labels:
        shape = matrix_shape("y_true", shape, labels)[:1]
        masked = [None if cells is None else cells.any(1) for cells in masked]
    batch = Batch.of_rows(shape, groups, sample_weight, mask, masked)
    truths, values = (array.reshape(batch.size, labels or 1) for array in (widen(true), scores))
    step, volume = max(1, CHUNK_CELLS // (labels or 1)), (labels or 1, ruler.bins, 2)

    def chunk(rows: slice) -> tuple[Array, Array]:
        """The checked bins and truths of some rows."""
        part, truth = np.ascontiguousarray(widen(values[rows])), truths[rows]
        bins = ruler.binner(precision)(part) if binned is None else part
        if bins.min() < 0:
            within = "a number" if ruler.scale == "logit" else 'from 0 to 1. For logits, use scale="logit"'
            shown = part if binned is None else None
            refuse("y_score", rows, bins < 0, shown, f"a {ruler.scale} must be {within}.")
        present = truth if truth.dtype == bool else truth == 1
        if np.count_nonzero(truth != 0) != np.count_nonzero(present):
            why = "a true label must be 0 or 1. For other labels, pass y_true == positive_label."
            refuse("y_true", rows, (truth != 0) & ~present, truth, why)
        return bins, np.ascontiguousarray(present)

    def refuse(name: str, rows: slice, wrong: Array, shown: Array | None, why: str) -> None:
        if len(found := np.flatnonzero(wrong & batch.kept(rows)[:, None])):
            value = "out of range" if shown is None else shown.flat[found[0]]
            raise ValueError(f"{place(name, true.shape, rows.start * (labels or 1) + found[0])} is {value}, but {why}")

    def work(start: int, stop: int) -> Table:
        spans = [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
        if not batch.groups and 4 * (stop - start) >= ruler.bins:
            table = np.zeros(volume, np.int64 if batch.weights is None else np.float64)
            for rows in spans:
                _kernels.bins.scatter(
                    table, *chunk(rows), *(a if a is None else a[rows] for a in (batch.keep, batch.weights))
                )
            return Grid((0, 0, 0), table)
        total = Sum()
        for rows in spans:
            kept = np.flatnonzero(batch.kept(rows))
            owners, label = np.repeat(kept + rows.start, volume[0]), np.tile(np.arange(volume[0]), len(kept))
            columns = [Column(label), *(Column(array[kept].astype(np.int32).ravel()) for array in chunk(rows))]
            total.add(batch.cells(owners, columns))
        return total.table()

    tables = _kernels.threads.in_pieces(work, batch.size, values.nbytes, rounds=batch.weights is not None)
    return batch, tables[0] if len(tables) == 1 else add_up(tables)
