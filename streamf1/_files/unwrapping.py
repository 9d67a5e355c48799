"""Looking inside an accumulator of any kind, which may be grouped or clustered."""

from typing import Any

import streamf1
from streamf1._types import Label


def innermost(accumulator: Any) -> Any:
    """The counts of all groups and clusters together."""
    while hasattr(accumulator, "total"):
        accumulator = accumulator.total()
    return accumulator


def ungrouped(accumulator: Any) -> Any:
    """The counts of all groups together. Any clusters are kept."""
    return accumulator.total() if isinstance(accumulator, streamf1.GroupedAccumulator) else accumulator


def labels_of(plain: Any) -> list[Label]:
    """The labels of an accumulator that is in no wrapper. Of two models, those of both."""
    if isinstance(plain, streamf1.PairedAccumulator):
        return list({*plain.a.labels, *plain.b.labels})
    if hasattr(plain, "labels"):
        return list(plain.labels)
    return list(range(plain.settings.get("num_labels") or plain.settings.get("num_classes") or 0))
