"""Scores as the bits of floats, so that kernels compare every format exactly and copy none."""

from typing import Any, NamedTuple

import numpy as np

from streamf1._inputs.arrays import BFLOAT16, read_numbers, widen
from streamf1._text import quote
from streamf1._types import Array, ArrayLike

_INFINITY: dict[str, Any] = {
    "float16": np.int16(0x7C00),
    "bfloat16": np.int16(0x7F80),
    "float32": np.int32(0x7F800000),
    "float64": np.int64(0x7FF << 52),
}
_PRECISION = {BFLOAT16: "bfloat16"} | {np.dtype(name): name for name in ("float16", "float32", "float64")}
INFINITY_OF = {dtype: _INFINITY[name] for dtype, name in _PRECISION.items()}


class Floats(NamedTuple):
    array: Array
    precision: str
    hidden: Array | None

    @property
    def infinity(self) -> Any:
        return _INFINITY[self.precision]

    @property
    def bits(self) -> Array:
        return np.asarray(self.array.view(self.infinity.dtype))


def read_scores(values: ArrayLike) -> Floats:
    array, hidden = read_numbers("y_score", values)
    if array.dtype not in _PRECISION:
        wide = array.astype(np.float64)
        exact = np.abs(wide) < 2**53 if array.dtype.kind != "f" else (wide == array) | np.isnan(array)
        if not exact.all():
            raise ValueError(f"y_score holds {array.dtype} values that float64 cannot tell apart. Convert them.")
        array = wide
    return Floats(array, _PRECISION[array.dtype], hidden)


def rounded(thresholds: Array, precision: str) -> Floats:
    """Thresholds in the scores' own precision, so that a float32 0.7 reaches the threshold 0.7."""
    with np.errstate(over="ignore", under="ignore"):
        if precision != "bfloat16":
            return Floats(thresholds.astype(precision), precision, None)
        bits = thresholds.astype(np.float32).view(np.uint32)
    nearest_even = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16
    return Floats(nearest_even.astype(np.uint16).view(BFLOAT16), precision, None)


def rounded_values(thresholds: Array, precision: str) -> Array:
    return widen(rounded(thresholds, precision).array)


def read_thresholds(threshold: ArrayLike, labels: int = 1) -> Array:
    """One threshold, or one for each of `labels` labels, as a flat array."""
    array = widen(read_numbers("threshold", threshold).array).astype(np.float64)
    if array.shape not in ((), (1,), (labels,)):
        wanted = "one number" + (f", or one for each of the {labels} labels" if labels > 1 else "")
        raise ValueError(f"threshold has shape {array.shape}, but it must be {wanted}.")
    if np.isnan(array).any():
        raise ValueError(f"threshold is {quote(threshold)}. Pass a number: 0.5 for probabilities, 0 for logits.")
    return array.reshape(-1)
