"""The accumulator that an engine counts into, and the ids that its wrappers take."""

from collections.abc import Mapping
from typing import Any

from streamf1 import ClusteredAccumulator, ConfusionAccumulator, GroupedAccumulator
from streamf1.integrations._predictions import is_wrapper


def checked_into(into: Any, ids: Mapping[str, Any]) -> Any:
    """`into`, or a new accumulator that fits the ids: the caller's keywords for clusters and for groups, in order."""
    layers = [into]
    while is_wrapper(layers[-1]):
        layers.append(layers[-1].prototype)
    new: Any = ConfusionAccumulator()
    for (keyword, value), wrapper in zip(ids.items(), (ClusteredAccumulator, GroupedAccumulator), strict=True):
        is_wanted = any(isinstance(layer, wrapper) for layer in layers)
        if into is None:
            new = new if value is None else wrapper(new)
        elif is_wanted and value is None:
            raise ValueError(f"into has a {wrapper.__name__}, which needs an id for each row. Pass {keyword}=.")
        elif value is not None and not is_wanted:
            raise ValueError(f"{keyword} is given, but into has no place for it. Pass {wrapper.__name__}(into).")
    return new if into is None else into
