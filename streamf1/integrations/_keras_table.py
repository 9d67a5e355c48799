"""A table of exact counts in Keras variables. Its first row counts the rows in each cell, and its second their weight.

It is one float64 variable where the back end has that type. JAX and Apple's GPUs do not, so there a count is
high * 2**16 + low + rounding, in float32. Either way, the tables of several devices add up variable by variable.
"""

import sys
from typing import Any

import keras
import numpy as np
from keras import ops

from streamf1._types import Array

_BASE = 2**16
_BACKEND = keras.backend.backend()
HAS_FLOAT64 = _BACKEND == "tensorflow" or (_BACKEND == "torch" and not sys.modules["torch"].backends.mps.is_available())


def new(size: int) -> list[Any]:
    dtype, names = ("float64", ["counts"]) if HAS_FLOAT64 else ("float32", ["high", "low", "rounding"])
    options = {"trainable": False, "autocast": False, "aggregation": "sum", "synchronization": "on_read"}
    return [keras.Variable("zeros", (2, size), dtype, name=name, **options) for name in names]


def add(table: list[Any], cells: Any, weights: Any) -> None:
    """Add one row to each of these cells, and its weight. The weights broadcast to the cells, or are None."""
    if weights is not None:
        weights = ops.reshape(ops.broadcast_to(weights, ops.shape(cells)), (-1,))
    add_to: Any = _add_in_float64 if len(table) == 1 else _add_in_float32
    add_to(*table, ops.reshape(cells, (-1,)), weights)


def first_weights(table: list[Any], cells: int) -> Any:
    """The weight in so many of the first cells, as a float32 tensor."""
    return ops.cast(_joined([part.value[1, :cells] for part in table]), "float32")


def to_numpy(table: list[Any]) -> Array:
    return np.asarray(_joined([part.numpy().astype(np.float64) for part in table]))


def _joined(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else parts[0] * _BASE + parts[1] + parts[2]


def _add_in_float64(counts: Any, cells: Any, weights: Any) -> None:
    def by_cell(values: Any) -> Any:
        if _BACKEND == "torch":  # There Keras' own functions work in float32.
            return values.new_zeros(counts.shape[1]).index_add_(0, cells, values)
        return ops.segment_sum(values, cells, counts.shape[1])

    sums = by_cell(ops.cast(ops.ones_like(cells), "float64"))
    if weights is not None:
        stack = sys.modules["torch"].stack if _BACKEND == "torch" else ops.stack
        sums = stack([sums, by_cell(ops.cast(weights, "float64"))])
    counts.assign(counts.value + sums)


def _add_in_float32(high: Any, low: Any, rounding: Any, cells: Any, weights: Any) -> None:
    def by_cell(values: Any) -> Any:
        return ops.scatter(cells[:, None], values, high.shape[1:])

    rows = by_cell(ops.ones_like(cells, "int32"))
    more_high, more_low = ops.cast(rows // _BASE, "float32"), ops.cast(rows % _BASE, "float32")
    if weights is not None:
        sums = 0.0
        for _ in range(2):  # float32 would drift within a large batch, so the leading digits are added as integers.
            unit = 2.0 ** (ops.ceil(ops.log2(ops.sum(weights) + 1e-25)) - 30)
            units = ops.floor(weights / unit)
            sums += ops.cast(by_cell(ops.cast(units, "int32")), "float32") * unit
            weights = weights - units * unit
        sums += by_cell(weights)
        carry = ops.floor(sums / _BASE)
        more_high, more_low = ops.stack([more_high, carry]), ops.stack([more_low, sums - carry * _BASE])
    total = low.value + more_low
    if weights is not None:
        rounding.assign(rounding.value + (more_low - (total - low.value)))
    carry = ops.floor(total / _BASE)
    high.assign(high.value + more_high + carry)
    low.assign(total - carry * _BASE)
