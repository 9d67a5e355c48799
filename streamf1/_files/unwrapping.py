"""Looking inside an accumulator of any kind, which may be grouped or clustered."""

from typing import Any

from streamf1._labels.paired import PairedAccumulator
from streamf1._types import Label
from streamf1._wrappers.grouped import GroupedAccumulator
from streamf1._wrappers.window import SlidingWindow


def innermost(accumulator: Any) -> Any:
    """The counts of all groups and clusters together."""
    while hasattr(accumulator, "total"):
        accumulator = accumulator.total()
    return accumulator


def ungrouped(accumulator: Any) -> Any:
    """The counts of all groups together. Any clusters are kept."""
    return accumulator.total() if isinstance(accumulator, GroupedAccumulator) else accumulator


def without_window(accumulator: Any) -> Any:
    """A window's total, which unlike the window can be added to others. Any other accumulator is itself."""
    return accumulator.total() if isinstance(accumulator, SlidingWindow) else accumulator


def labels_of(plain: Any) -> list[Label]:
    """The labels of an accumulator that is in no wrapper. Of two models, those of both."""
    if isinstance(plain, PairedAccumulator):
        return list({*plain.a.labels, *plain.b.labels})
    if hasattr(plain, "labels"):
        return list(plain.labels)
    return list(range(plain.settings.get("num_labels") or plain.settings.get("num_classes") or 0))
