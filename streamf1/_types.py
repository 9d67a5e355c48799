"""Type names shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Label: TypeAlias = int | str
Array: TypeAlias = NDArray[Any]
FloatArray: TypeAlias = NDArray[np.float64]

# Lists, numpy arrays, pandas, Polars and Arrow columns, torch tensors: they share no static type.
ArrayLike: TypeAlias = Any

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1
