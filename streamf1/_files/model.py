"""What counting gives for each model."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Model(NamedTuple):
    """One model's counts."""

    name: str
    counts: Any  # Where models are compared, a ClusteredAccumulator, unless the rows are independent labels.
    paired: Any  # For independent labels, a PairedAccumulator of the first model and this one; else None.
    names: Mapping[Any, str] | None = None  # For a report, where the accumulator knows its labels only by position.
    n_unmatched: int | None = None  # With `extract`, how many answers had no match.
